#include "agent/tool.h"

#include <math.h>
#include <string.h>

#include "agent/skills.h"
#include "agent/task_servers.h"
#include "base/fiber.h"
#include "base/redaction.h"

/* About 8,000 tokens. */
#define SHOWN_OUTPUT_LIMIT (32 * KIB)

static const struct tool *const tools[] = {&bash_tool, &read_file_tool, &write_file_tool, &edit_file_tool};

static bool is_text(const json_t *value)
{
    return json_is_string(value);
}

static bool is_filled_text(const json_t *value)
{
    return json_string_length(value) > 0;
}

static bool is_seconds(const json_t *value)
{
    return json_number_value(value) > 0;
}

static bool is_count(const json_t *value)
{
    double number = json_number_value(value);

    return number >= 1 && number == floor(number);
}

static bool is_flag(const json_t *value)
{
    return json_is_boolean(value);
}

static const struct {
    const char *schema_type;
    const char *bound_keyword;
    int bound;
    bool (*accepts)(const json_t *value);
    const char *wording;
} parameter_types[] = {
    [PARAMETER_TEXT] = {"string", NULL, 0, is_text, "a string"},
    [PARAMETER_FILLED_TEXT] = {"string", "minLength", 1, is_filled_text, "a string that is not empty"},
    [PARAMETER_SECONDS] = {"number", "exclusiveMinimum", 0, is_seconds, "a number of seconds above 0"},
    [PARAMETER_COUNT] = {"integer", "minimum", 1, is_count, "a whole number from 1 up"},
    [PARAMETER_FLAG] = {"boolean", NULL, 0, is_flag, "true or false"},
};

static json_t *schema_of(const struct tool *tool)
{
    json_t *properties = json_object();
    json_t *required = json_array();

    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
        const char *keyword = parameter_types[parameter->type].bound_keyword;
        json_t *property = json_pack("{s:s, s:s}", "type", parameter_types[parameter->type].schema_type,
                                     "description", parameter->doc);

        if (keyword)
            json_object_set_new(property, keyword, json_integer(parameter_types[parameter->type].bound));
        json_object_set_new(properties, parameter->name, property);
        if (parameter->required)
            json_array_append_new(required, json_string(parameter->name));
    }
    return json_pack("{s:s, s:o, s:o, s:b}", "type", "object", "properties", properties, "required", required,
                     "additionalProperties", false);
}

static void describe_world_tools(json_t *list, const struct assignment *assignment)
{
    AUTO_JSON json_t *listings = world_tools(assignment->world, assignment->role);
    size_t index;
    json_t *listing;

    json_array_foreach (listings, index, listing) {
        const char *description = json_member_string(listing, "description");

        json_array_append_new(list, json_pack("{s:O, s:s, s:O}", "name", json_object_get(listing, "name"),
                                              "description", description ? description : "", "parameters",
                                              json_object_get(listing, "inputSchema")));
    }
}

static void describe(json_t *list, const struct tool *tool, const struct assignment *assignment)
{
    AUTO_BUFFER struct buffer doc = {0};

    buffer_append_string(&doc, tool->doc);
    if (tool->finish_doc)
        tool->finish_doc(assignment, &doc);
    json_array_append_new(list, json_pack("{s:s, s:o, s:o}", "name", tool->name, "description",
                                          json_from_text(doc.data), "parameters", schema_of(tool)));
}

json_t *tools_describe(const struct assignment *assignment)
{
    json_t *list = json_array();

    for (size_t i = 0; assignment->box && i < COUNT_OF(tools); i++)
        describe(list, tools[i], assignment);
    if (assignment->peers)
        describe(list, &ask_agent_tool, assignment);
    if (assignment->skills)
        describe(list, &read_skill_tool, assignment);
    if (assignment->servers)
        task_servers_describe(assignment->servers, list);
    if (assignment->world)
        describe_world_tools(list, assignment);
    return list;
}

static const struct tool *find_granted(const char *name, bool has_peers, bool has_skills)
{
    if (has_peers && strcmp(name, ask_agent_tool.name) == 0)
        return &ask_agent_tool;
    return has_skills && strcmp(name, read_skill_tool.name) == 0 ? &read_skill_tool : NULL;
}

bool tool_is_granted(const char *name, bool has_peers, bool has_skills)
{
    return find_granted(name, has_peers, has_skills) != NULL;
}

bool tool_is_built_in(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (strcmp(tools[i]->name, name) == 0)
            return true;
    }
    return false;
}

static int check_role(const struct offer *offer, struct error *err)
{
    AUTO_STRINGS struct string_list roles = {0};
    AUTO_BUFFER struct buffer known = {0};

    world_roles(offer->world, &roles);
    if (string_list_has(&roles, offer->role))
        return 0;
    for (size_t i = 0; i < roles.count; i++)
        buffer_printf(&known, "%s%s", i > 0 ? ", " : "", roles.items[i]);
    return error_set(err, ERROR_INPUT, "the world has no role \"%s\"; its roles are %s", offer->role,
                     buffer_string(&known));
}

int tools_check_offer(const struct offer *offer, struct error *err)
{
    if (!offer->world)
        return 0;

    AUTO_JSON json_t *listings =
        offer->has_sandbox || offer->has_peers || offer->has_skills ? world_tools(offer->world, NULL) : NULL;

    for (size_t i = 0; i < json_array_size(listings); i++) {
        const char *name = json_member_string(json_array_get(listings, i), "name");

        if (tool_is_granted(name, offer->has_peers, offer->has_skills))
            return error_set(err, ERROR_INPUT,
                             "the world has a tool named %s too; give its app another prefix", name);
        if (offer->has_sandbox && tool_is_built_in(name))
            return error_set(
                err, ERROR_INPUT,
                "the world and the sandbox both have a tool named %s; give its app another prefix", name);
    }
    return check_role(offer, err);
}

static const struct tool *find_tool(const char *name, struct error *err)
{
    AUTO_BUFFER struct buffer known = {0};

    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (strcmp(tools[i]->name, name) == 0)
            return tools[i];
    }
    for (size_t i = 0; i < COUNT_OF(tools); i++)
        buffer_printf(&known, "%s%s", i > 0 ? ", " : "", tools[i]->name);
    error_fill(err, ERROR_INPUT, "unknown tool \"%.200s\"; the tools are %s", name, buffer_string(&known));
    return NULL;
}

static int check_name(const struct tool *tool, const char *name, struct error *err)
{
    AUTO_BUFFER struct buffer known = {0};

    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
        if (strcmp(parameter->name, name) == 0)
            return 0;
        buffer_printf(&known, "%s%s", known.size > 0 ? ", " : "", parameter->name);
    }
    return error_set(err, ERROR_INPUT, "%s has no argument \"%.200s\"; its arguments are %s", tool->name,
                     name, buffer_string(&known));
}

static int check_arguments(const struct tool *tool, json_t *arguments, struct error *err)
{
    const char *name;
    json_t *value;

    if (!json_is_object(arguments))
        return error_set(err, ERROR_INPUT, "the arguments of %s must be a JSON object", tool->name);
    json_object_foreach (arguments, name, value) {
        if (check_name(tool, name, err) < 0)
            return -1;
    }
    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
        value = json_object_get(arguments, parameter->name);

        /* Models often write null for an argument that they mean to leave out. */
        bool given = value && !json_is_null(value);

        if (!given && parameter->required)
            return error_set(err, ERROR_INPUT, "%s needs the argument \"%s\"", tool->name, parameter->name);
        if (given && !parameter_types[parameter->type].accepts(value))
            return error_set(err, ERROR_INPUT, "the argument \"%s\" of %s must be %s", parameter->name,
                             tool->name, parameter_types[parameter->type].wording);
    }
    return 0;
}

const struct tool *tool_check(const char *name, const json_t *arguments, struct error *err)
{
    const struct tool *tool = find_tool(name, err);

    return tool && check_arguments(tool, (json_t *)arguments, err) == 0 ? tool : NULL;
}

const char *tool_string(const json_t *arguments, const char *name, struct error *err)
{
    const json_t *value = json_object_get(arguments, name);

    if (strlen(json_string_value(value)) == json_string_length(value))
        return json_string_value(value);
    error_fill(err, ERROR_INPUT, "a %s cannot hold a NUL byte", name);
    return NULL;
}

size_t shown_output_limit(const struct settings *settings)
{
    return settings->output_size < SHOWN_OUTPUT_LIMIT ? settings->output_size : SHOWN_OUTPUT_LIMIT;
}

struct toolbox toolbox_new(const struct assignment *assignment, const struct settings *settings,
                           size_t output_limit)
{
    return (struct toolbox){
        .assignment = assignment,
        .settings = settings,
        .output_limit = output_limit,
        .deadline = assignment->deadline,
    };
}

static void end_call(struct toolbox *toolbox, struct observation *observation)
{
    redact_buffer(&observation->text);
    if (clock_now() >= toolbox->deadline)
        toolbox->assignment->episode->outcome.stop = STOP_TIMEOUT;
    observe_exhaustion(observation, toolbox->assignment);
}

struct timed_call {
    struct world *world;
    const struct call *call;
    struct reply *reply;
    struct error *err;
    int result;
    bool has_ended;
    struct condition ended;
};

static void run_timed_call(void *argument)
{
    struct timed_call *timed = argument;

    timed->result = world_call(timed->world, timed->call, timed->reply, timed->err);
    timed->has_ended = true;
    condition_wake_all(&timed->ended);
}

/* A call's triggers can run far longer than its tool may. Cancelling it undoes it all. */
static int call_world_until(struct world *world, const struct call *call, deadline_t deadline,
                            struct reply *reply, struct error *err)
{
    if (deadline == NO_DEADLINE)
        return world_call(world, call, reply, err);

    struct timed_call timed = {.world = world, .call = call, .reply = reply, .err = err};
    struct fiber *fiber = fiber_start(run_timed_call, &timed);
    struct error unused;

    condition_wait(&timed.ended, deadline, &unused);
    if (!timed.has_ended)
        fiber_cancel(fiber);
    fiber_join(fiber);
    if (timed.result == 0 || err->kind != ERROR_CANCELLED || fiber_cancelled())
        return timed.result;
    reply_fail(reply, CODE_LIMIT, "time ran out, so the call was stopped");
    return 0;
}

/* A referee's word comes before the clock's, since the call that ended the work did finish. */
static void follow_ruling(struct outcome *outcome, const struct reply *reply)
{
    if (json_object_get(reply->ruling, "terminated"))
        outcome->stop = reply->code ? STOP_CRASH : STOP_DONE;
    else if (json_object_get(reply->ruling, "truncated"))
        outcome->stop = STOP_MAX_TURNS;
}

int toolbox_call_world(struct toolbox *toolbox, const char *name, json_t *arguments, struct reply *reply,
                       struct observation *observation, struct error *err)
{
    const struct assignment *assignment = toolbox->assignment;
    const struct call call = {
        .role = assignment->role, .tool = name, .arguments = arguments, .source = "agent"};

    if (call_world_until(assignment->world, &call, toolbox->deadline, reply, err) < 0)
        return -1;
    observe_reply(observation, reply, toolbox->output_limit);
    end_call(toolbox, observation);
    follow_ruling(&assignment->episode->outcome, reply);
    return 0;
}

static const struct tool *choose_tool(const struct tool *granted, const struct assignment *assignment,
                                      const char *name, json_t *arguments, struct error *err)
{
    if (granted)
        return check_arguments(granted, arguments, err) == 0 ? granted : NULL;
    if (assignment->box)
        return tool_check(name, arguments, err);
    error_fill(err, ERROR_INPUT, "unknown tool \"%.200s\"", name);
    return NULL;
}

static int call_server(struct toolbox *toolbox, const char *name, json_t *arguments,
                       struct observation *observation, struct error *err)
{
    AUTO_WORLD_REPLY struct reply reply = {0};

    if (task_servers_call(toolbox->assignment->servers, name, arguments, toolbox->deadline, &reply, err) < 0)
        return -1;
    observe_reply(observation, &reply, toolbox->output_limit);
    end_call(toolbox, observation);
    return 0;
}

int toolbox_call(struct toolbox *toolbox, const char *name, json_t *arguments,
                 struct observation *observation, struct error *err)
{
    const struct assignment *assignment = toolbox->assignment;
    const struct tool *granted = find_granted(name, assignment->peers, assignment->skills);

    if (assignment->servers && task_servers_may_have(assignment->mcp_servers, name))
        return call_server(toolbox, name, arguments, observation, err);
    if (!granted && assignment->world && !(assignment->box && tool_is_built_in(name))) {
        AUTO_WORLD_REPLY struct reply reply = {0};

        return toolbox_call_world(toolbox, name, arguments, &reply, observation, err);
    }

    const struct tool *tool = choose_tool(granted, assignment, name, arguments, err);

    if (!tool || tool->run(toolbox, arguments, observation, err) < 0) {
        if ((tool && tool->fails_for_good) || (err->kind != ERROR_INPUT && err->kind != ERROR_TIMEOUT))
            return -1;
        observe_error(observation, err->message);
    }
    end_call(toolbox, observation);
    return 0;
}

void toolbox_free(struct toolbox *toolbox)
{
    if (!toolbox->shell)
        return;
    shell_abandon_call(toolbox->shell);
    shell_free(take_pointer(&toolbox->shell));
}
