#include "task/variant.h"

#include <inttypes.h>
#include <string.h>

#include "task/placeholders.h"
#include "task/world_files.h"
#include "world/rules.h"

#define MEMBERS "parameters, instruction, data, settings, users, start and triggers"

static const struct {
    const char *name;
    json_type type;
    const char *wording;
} members[] = {
    {"parameters", JSON_OBJECT, "values by name"},
    {"instruction", JSON_STRING, "text"},
    {"data", JSON_OBJECT, "collections by the name of their instance"},
    {"settings", JSON_OBJECT, "tables by the name of their instance"},
    {"users", JSON_OBJECT, "users by the name of their role"},
    {"start", JSON_STRING, "text"},
    {"triggers", JSON_ARRAY, "a list"},
};

/* Lua cannot tell an empty object from an empty list. */
static bool is_nothing(const json_t *value)
{
    return !value || json_is_null(value) || (json_is_array(value) && json_array_size(value) == 0);
}

static json_t *member(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);

    return is_nothing(value) ? NULL : value;
}

static int check_member(const char *key, const json_t *value, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        if (strcmp(members[i].name, key) != 0)
            continue;
        if (is_nothing(value) || json_typeof(value) == members[i].type)
            return 0;
        return error_set(err, ERROR_INPUT, "its %s must be %s", key, members[i].wording);
    }
    return error_set(err, ERROR_INPUT, "it returned \"%s\", and may return only " MEMBERS, key);
}

static json_t *run_generator(struct program *program, const struct function *generator,
                             const struct world_step *step, const struct settings *settings,
                             struct error *err)
{
    struct allowance allowance = allowance_new(&settings->world);
    struct dice dice = dice_new(step->variant, "generator");
    const struct surroundings around = {
        .allowance = &allowance, .dice = &dice, .now = rules_start_time(step->plan->rules)};
    AUTO_JSON json_t *arguments = json_pack("{s:I}", "index", (json_int_t)step->variant);
    AUTO_WORLD_REPLY struct reply reply = {0};

    if (program_run(program, generator, arguments, &around, &reply, err) < 0)
        return NULL;
    if (!reply.code)
        return reply_value(&reply);
    error_fill(err, ERROR_INPUT, "%s", buffer_string(&reply.text));
    return NULL;
}

static int check_generated(json_t *result, struct error *err)
{
    const char *key;
    json_t *value;

    if (!json_is_object(result) && !(json_is_array(result) && is_nothing(result)))
        return error_set(err, ERROR_INPUT, "it must return a table with any of " MEMBERS);
    json_object_foreach (result, key, value) {
        if (check_member(key, value, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < json_array_size(member(result, "triggers")); i++) {
        if (!json_is_object(json_array_get(member(result, "triggers"), i)))
            return error_set(err, ERROR_INPUT, "its trigger %zu must be a table", i + 1);
    }
    json_object_foreach (member(result, "data"), key, value) {
        if (!json_is_object(value) && !is_nothing(value))
            return error_set(err, ERROR_INPUT,
                             "its data for %s must be lists of rows by the name of their collection", key);
    }
    json_object_foreach (member(result, "settings"), key, value) {
        if (!json_is_object(value) && !is_nothing(value))
            return error_set(err, ERROR_INPUT, "its settings for %s must be values by name", key);
    }
    return world_check_parameters(member(result, "parameters"), err);
}

static int write_instruction(struct variant *variant, const json_t *given, const struct task *task,
                             size_t limit, struct error *err)
{
    const struct step *step = task_find_step(task, STEP_AGENT);

    /* A graph's steps may have instructions of their own. */
    if (!given && (!step || (step->fields && !step->agent.instruction)))
        return 0;

    const struct agent_step *agent = step ? &step->agent : &(struct agent_step){0};
    AUTO_BUFFER struct buffer text = {0};
    size_t line = agent->instruction_line;

    if (given)
        column_append(&text, given);
    else if (!agent->instruction)
        return error_set(err, ERROR_INPUT, "it gave no instruction, and the task has no instruction.md");
    else if (placeholders_fill(agent->instruction, variant->parameters, limit, &text, &line, err) < 0)
        return error_wrap(err, "instruction.md:%zu", line);
    if (strlen(buffer_string(&text)) < text.size)
        return error_set(err, ERROR_INPUT, "a NUL character cannot be part of an instruction");
    variant->instruction = buffer_take(&text);
    return 0;
}

static int extend_world(struct variant *variant, struct world_plan *base, const json_t *result,
                        const char *place, struct error *err)
{
    const struct plan_extension extension = {
        .data = member(result, "data"),
        .settings = member(result, "settings"),
        .users = member(result, "users"),
        .triggers = member(result, "triggers"),
        .start = json_string_value(member(result, "start")),
        .place = place,
    };

    if (!extension.data && !extension.settings && !extension.users && !extension.triggers && !extension.start)
        return 0;
    variant->plan = plan_extend(base, &extension, err);
    return variant->plan ? 0 : -1;
}

int variant_generate(struct variant *variant, const struct task *task, struct program *program,
                     const struct function *generator, const struct settings *settings, struct error *err)
{
    const struct world_step *step = &task_find_step(task, STEP_WORLD)->world;
    AUTO_FREE char *place =
        format_string("%s/%s: the generator of variant %" PRIu64, step->folder, step->main, step->variant);
    AUTO_JSON json_t *result = run_generator(program, generator, step, settings, err);

    if (!result || check_generated(result, err) < 0)
        return error_wrap(err, "%s", place);
    variant->parameters =
        member(result, "parameters") ? json_incref(member(result, "parameters")) : json_object();
    if (write_instruction(variant, member(result, "instruction"), task, settings->file_size, err) < 0)
        return error_wrap(err, "%s", place);
    return extend_world(variant, step->plan, result, place, err) < 0 ? error_wrap(err, "%s", place) : 0;
}

void variant_free(struct variant *variant)
{
    json_decref(variant->parameters);
    free(variant->instruction);
    plan_release(variant->plan);
}
