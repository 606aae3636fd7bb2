/* Reads a world's log, and plays it again. */
#include <string.h>

#include "world/operations.h"
#include "world/rules.h"

#define INPUTS_FORMAT 1
#define ENTRIES_PER_SLICE 256

json_t *log_get(struct world *world, json_t *parameters, struct error *err)
{
    const json_t *limit = json_object_get(parameters, "limit");
    size_t count;
    AUTO_FREE const struct entry **entries =
        log_list(world->log, (uint64_t)json_integer_value(json_object_get(parameters, "after")), &count);
    json_t *list = json_array();

    (void)err;
    for (size_t i = 0; i < count && (!limit || i < (size_t)json_integer_value(limit)); i++) {
        json_array_append_new(list, entry_to_json(entries[i]));
        if ((i + 1) % ENTRIES_PER_SLICE == 0)
            fiber_yield();
    }
    return json_pack("{s:o, s:I}", "entries", list, "start", (json_int_t)world->start_number);
}

bool entry_is_input(const struct entry *entry)
{
    return entry->kind != ENTRY_EVENT && !(entry->source && strcmp(entry->source, SOURCE_TRIGGER) == 0);
}

static json_t *input_of(const struct entry *entry)
{
    const char *text = entry->arguments ? entry->arguments : "{}";
    char time[MOMENT_SIZE];
    struct error ignored;
    json_t *arguments = json_parse(text, strlen(text), "", 1, &ignored);

    moment_format(entry->time, time);
    if (entry->kind == ENTRY_CONTROL)
        return json_pack("{s:s, s:s, s:o?}", "time", time, "control", entry->name, "parameters", arguments);
    return json_pack("{s:s, s:o, s:o?, s:o, s:o, s:o}", "time", time, "tool", json_from_text(entry->name),
                     "arguments", arguments, "role", json_from_text(entry->role), "user",
                     json_from_text(entry->user), "source", json_from_text(entry->source));
}

json_t *log_inputs(struct world *world, json_t *parameters, struct error *err)
{
    size_t count;
    AUTO_FREE const struct entry **entries = log_list(world->log, 0, &count);
    AUTO_FREE char *seed = format_string("%ju", (uintmax_t)world->seed);
    json_t *inputs = json_array();
    char time[MOMENT_SIZE];

    (void)parameters;
    (void)err;
    for (size_t i = 0; i < count; i++) {
        const struct entry *entry = entries[i];

        if (entry_is_input(entry))
            json_array_append_new(inputs, input_of(entry));
        if ((i + 1) % ENTRIES_PER_SLICE == 0)
            fiber_yield();
    }
    moment_format(rules_now(world->rules), time);
    /* The seed is text, as it may not fit a JSON reader's numbers. */
    return json_pack("{s:i, s:s, s:s, s:s, s:o}", "format", INPUTS_FORMAT, "world",
                     world->shape->plan->identity, "seed", seed, "time", time, "inputs", inputs);
}

static int repeat(struct world *world, const json_t *input, struct error *err)
{
    const char *operation = json_member_string(input, "control");
    const char *role = json_member_string(input, "role");
    const struct call call = {
        .role = role ? role : DEFAULT_ROLE,
        .user = json_member_string(input, "user"),
        .tool = json_member_string(input, "tool"),
        .arguments = json_object_get(input, "arguments"),
        .source = json_member_string(input, "source"),
    };
    AUTO_WORLD_REPLY struct reply reply = {0};
    moment_t time;

    if (!moment_parse(json_member_string(input, "time"), &time) || (!operation && !call.tool))
        return error_set(err, ERROR_INPUT, "it needs a time, and a tool or a control");
    if (!operation)
        return world_call_at(world, &call, &time, &reply, err);

    AUTO_JSON json_t *result =
        world_control_at(world, operation, json_object_get(input, "parameters"), &time, err);

    return result ? 0 : -1;
}

static int repeat_all(struct world *world, const json_t *record, struct error *err)
{
    const json_t *inputs = json_object_get(record, "inputs");
    AUTO_TURN struct turn turn = {0};
    moment_t end;

    for (size_t i = 0; i < json_array_size(inputs); i++) {
        if (repeat(world, json_array_get(inputs, i), err) < 0)
            return error_wrap(err, "input %zu", i + 1);
        if ((i + 1) % 16 == 0)
            fiber_yield();
    }
    if (!moment_parse(json_member_string(record, "time"), &end))
        return 0;
    return turn_take(&turn, world, err) < 0 ? -1 : rules_catch_up(world, &end, err);
}

int world_check_origin(const struct world *model, const json_t *record, int format, uint64_t *seed,
                       struct error *err)
{
    const char *identity = json_member_string(record, "world");
    const char *digits = json_member_string(record, "seed");
    double given = json_member_number(record, "format", 0);

    if (given > format)
        return error_set(err, ERROR_INPUT, "it has format %g, and this release reads up to %d", given,
                         format);
    if (given < 1 || !identity || !digits)
        return error_set(err, ERROR_INPUT, "it lacks its format, world or seed");
    if (strcmp(identity, model->shape->plan->identity) != 0)
        return error_set(err, ERROR_INPUT, "it is of another world than %s, or of another version of it",
                         model->shape->plan->name);
    *seed = strtoull(digits, NULL, 10);
    return 0;
}

struct world *world_replay(struct world *model, const json_t *inputs, struct error *err)
{
    uint64_t seed;
    struct world *world = world_check_origin(model, inputs, INPUTS_FORMAT, &seed, err) < 0
                              ? NULL
                              : world_start(model, seed, err);

    if (world && repeat_all(world, inputs, err) == 0)
        return world;
    world_free(world);
    error_prefix(err, "cannot replay");
    return NULL;
}
