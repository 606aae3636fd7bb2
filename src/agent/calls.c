#include "agent/calls.h"

#include <string.h>

#include "agent/solve_script.h"
#include "agent/task_servers.h"
#include "base/text.h"

#define EXAMPLE "{\"tool\":\"bash\",\"arguments\":{\"command\":\"ls\"}}"
#define INCOMPLETE "a call needs \"tool\" and \"arguments\", as in " EXAMPLE

static int check_form(json_t *call, struct error *err)
{
    const char *key;
    json_t *value;

    if (json_object_size(call) == 1 && json_object_get(call, "answer"))
        return json_member_string(call, "answer") ? 0
                                                  : error_set(err, ERROR_INPUT, "an answer must be a string");
    if (json_object_size(call) == 1 && json_object_get(call, "solution"))
        return text_is_among(json_member_string(call, "solution"), (const char *[]){SOLUTION_SCRIPT, NULL})
                   ? 0
                   : error_set(err, ERROR_INPUT, "a solution must be \"" SOLUTION_SCRIPT "\"");
    if (!json_member_string(call, "tool"))
        return error_set(err, ERROR_INPUT, INCOMPLETE);
    json_object_foreach (call, key, value) {
        if (strcmp(key, "tool") != 0 && strcmp(key, "arguments") != 0)
            return error_set(err, ERROR_INPUT, "unknown member \"%s\"; a call looks like " EXAMPLE, key);
    }
    return tool_string(call, "tool", err) ? 0 : -1;
}

static int add_call(json_t *calls, const char *line, const char *path, size_t number, struct error *err)
{
    AUTO_JSON json_t *call = json_parse(line, strlen(line), path, number, err);
    AUTO_FREE char *place = format_string("%s:%zu", path, number);

    if (!call)
        return -1;
    if (check_form(call, err) < 0)
        return error_wrap(err, "%s", place);
    json_object_set_new(call, "place", json_from_text(place));
    json_array_append(calls, call);
    return 0;
}

json_t *calls_parse(const char *text, const char *path, struct error *err)
{
    AUTO_JSON json_t *calls = json_array();
    AUTO_FREE char *copy = copy_string(text);
    char *rest = copy;

    for (size_t number = 1; rest; number++) {
        const char *line = strsep(&rest, "\n");

        if (line[strspn(line, " \t\r")] != '\0' && add_call(calls, line, path, number, err) < 0)
            return NULL;
    }
    return take_pointer(&calls);
}

/* The role's, and those that it is refused now: a trigger may grant one, and a refusal is an observation. */
static json_t *list_world_tools(const struct offer *offer)
{
    AUTO_JSON json_t *all = world_tools(offer->world, NULL);
    AUTO_JSON json_t *own = world_tools(offer->world, offer->role);
    json_t *names = json_object();
    size_t index;
    json_t *listing;

    json_array_foreach (all, index, listing)
        json_object_set_new(names, json_member_string(listing, "name"), json_true());
    json_array_foreach (own, index, listing)
        json_object_set_new(names, json_member_string(listing, "name"), json_true());
    return names;
}

static int refuse_tool(const char *name, const struct offer *offer, json_t *known, struct error *err)
{
    AUTO_BUFFER struct buffer names = {0};
    const char *other;
    json_t *value;

    if (tool_is_built_in(name))
        return error_set(err, ERROR_INPUT, "%s needs a sandbox, and task %s has none", name, offer->task);
    json_object_foreach (known, other, value)
        buffer_printf(&names, "%s%s", names.size > 0 ? ", " : "", other);
    return error_set(err, ERROR_INPUT, "unknown tool \"%.200s\"; the world of task %s has %s", name,
                     offer->task, names.size > 0 ? names.data : "none");
}

static int check_call(const json_t *call, const struct offer *offer, json_t *known, struct error *err)
{
    const char *name = json_member_string(call, "tool");
    const json_t *arguments = json_object_get(call, "arguments");

    if (json_object_get(call, "solution") && !(offer->has_sandbox && solve_script_exists(&offer->solution)))
        return error_set(err, ERROR_INPUT, "task %s has no solution/" SOLUTION_SCRIPT, offer->task);
    if (!name || tool_is_granted(name, offer->has_peers, offer->has_skills) ||
        task_servers_may_have(offer->mcp_servers, name))
        return 0;
    if (!offer->world && !offer->has_sandbox)
        return error_set(err, ERROR_INPUT, "task %s gives the agent no tool \"%.200s\"", offer->task, name);
    if (!offer->world || (offer->has_sandbox && tool_is_built_in(name))) {
        if (!arguments)
            return error_set(err, ERROR_INPUT, INCOMPLETE);
        return tool_check(name, arguments, err) ? 0 : -1;
    }
    if (!json_object_get(known, name))
        return refuse_tool(name, offer, known, err);
    if (arguments && !json_is_object(arguments))
        return error_set(err, ERROR_INPUT, "the arguments of %s must be a JSON object", name);
    return 0;
}

int calls_check(const json_t *calls, const struct offer *offer, struct error *err)
{
    AUTO_JSON json_t *known = offer->world ? list_world_tools(offer) : NULL;
    size_t index;
    json_t *call;

    json_array_foreach (calls, index, call) {
        if (!offer->is_recalled && json_object_get(json_array_get(calls, index - 1), "answer"))
            return error_set(err, ERROR_INPUT,
                             "%s: nothing may follow the answer, as the agent gets only one message",
                             json_member_string(call, "place"));
        if (check_call(call, offer, known, err) < 0)
            return error_wrap(err, "%s", json_member_string(call, "place"));
    }
    return 0;
}

static int make_call(struct toolbox *toolbox, const json_t *call, struct error *err)
{
    struct episode *episode = toolbox->assignment->episode;
    const char *tool = json_member_string(call, "tool");
    json_t *given = json_object_get(call, "arguments");
    AUTO_JSON json_t *arguments = given ? json_incref(given) : json_object();
    AUTO_OBSERVATION struct observation observation = {0};
    char id[CALL_ID_SIZE];

    record_call(episode, tool, arguments, id);
    if (toolbox_call(toolbox, tool, arguments, &observation, err) < 0)
        return -1;
    record_result(episode, id, tool, &observation);
    return 0;
}

/* Like any other command of a script, it may fail. */
static int play_solve_script(struct toolbox *toolbox, struct error *err)
{
    const struct assignment *assignment = toolbox->assignment;
    struct outcome *outcome = &assignment->episode->outcome;

    if (!assignment->box || !solve_script_exists(&assignment->solution))
        return 0;
    if (solve_script_run(assignment, toolbox->output_limit, err) < 0)
        return -1;
    if (outcome->stop == STOP_CRASH)
        outcome->stop = STOP_NONE;
    return 0;
}

int calls_play(const json_t *calls, struct toolbox *toolbox, uint64_t max_turns, json_t *memory,
               struct error *err)
{
    struct episode *episode = toolbox->assignment->episode;
    size_t next = (size_t)json_member_number(memory, "next_call", 0);

    while (next < json_array_size(calls) && episode->outcome.stop == STOP_NONE) {
        const json_t *call = json_array_get(calls, next);
        json_t *answer = json_object_get(call, "answer");

        if (next >= max_turns) {
            episode->outcome.stop = STOP_MAX_TURNS;
            break;
        }
        next++;
        if (answer) {
            record_answer(episode, answer);
            break;
        }
        if (json_object_get(call, "solution") ? play_solve_script(toolbox, err) < 0
                                              : make_call(toolbox, call, err) < 0)
            return -1;
    }
    if (memory)
        json_object_set_new(memory, "next_call", json_integer((json_int_t)next));
    return 0;
}
