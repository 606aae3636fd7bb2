#include "audit/recital.h"

#include "agent/solve_script.h"
#include "audit/script.h"
#include "base/text.h"
#include "rollout/journal.h"

#define STORED_PASSES 3
#define MCP_PREFIX "mcp__"

/* The tools of command agents that have a twin among ours. `keys` pairs their arguments with our names. */
static const struct {
    const char *name;
    const char *ours;
    const char *keys[9];
} foreign_tools[] = {
    {"Bash", "bash", {"command", "command"}},
    {"Write", "write_file", {"file_path", "path", "content", "content"}},
    {"Edit",
     "edit_file",
     {"file_path", "path", "old_string", "old_text", "new_string", "new_text", "replace_all", "replace_all"}},
    {"exec_command", "bash", {"cmd", "command"}},
    {"shell_command", "bash", {"command", "command"}},
};

static json_t *line_of(const char *name, json_t *arguments)
{
    const char *command = json_member_string(arguments, "command");
    const char *unprefixed = starts_with(name, MCP_PREFIX) ? strstr(name + strlen(MCP_PREFIX), "__") : NULL;

    if (command && strcmp(command, SOLUTION_COMMAND) == 0)
        return json_pack("{s:s}", "solution", SOLUTION_SCRIPT);
    for (size_t i = 0; i < COUNT_OF(foreign_tools); i++) {
        if (strcmp(name, foreign_tools[i].name) != 0)
            continue;

        json_t *renamed = json_object();

        for (const char *const *key = foreign_tools[i].keys; *key; key += 2)
            json_object_set(renamed, key[1], json_object_get(arguments, key[0]));
        return line_call(foreign_tools[i].ours, renamed);
    }
    return line_call(unprefixed ? unprefixed + 2 : name, json_incref(arguments));
}

static void add_message(json_t *script, const json_t *message)
{
    const json_t *calls = json_object_get(message, "tool_calls");
    size_t index;
    json_t *call;

    json_array_foreach (calls, index, call) {
        const char *name = json_member_string(call, "name");
        json_t *arguments = json_object_get(call, "arguments");

        if (name && json_is_object(arguments))
            json_array_append_new(script, line_of(name, arguments));
    }
    if (json_array_size(calls) == 0 && json_member_string(message, "text"))
        json_array_append_new(script, line_answer(json_member_string(message, "text")));
}

json_t *recital_of(const struct trajectory *trajectory)
{
    json_t *script = json_array();
    const struct event *first = NULL;
    bool owes_answer = false;

    for (const struct event *event = trajectory->events; event < trajectory->events + trajectory->count;
         event++) {
        if (event->kind != EVENT_MESSAGE || event->is_supporting || json_object_get(event->data, "copied"))
            continue;
        first = first ? first : event;
        /* Each agent plays a script from its first line, so only the first one's part can be in it. */
        if (event->agent != first->agent && !json_equal(event->agent, first->agent))
            continue;
        if (event->role == ROLE_USER && owes_answer)
            json_array_append_new(script, line_answer(""));
        if (event->role == ROLE_AGENT)
            add_message(script, event->data);
        owes_answer = event->role == ROLE_AGENT && !script_answer(script);
    }
    return script;
}

/* Offloaded. One pass over the journal serves every task. */
static int list_passes(struct catalog *catalog, void *passes, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT task, id FROM episodes WHERE status = 'scored' AND reward >= 1 ORDER BY number DESC", "");
    int found;

    while ((found = catalog_step(catalog, query, err)) > 0) {
        const char *task = (const char *)sqlite3_column_text(query, 0);

        if (!json_object_get(passes, task))
            json_object_set_new_nocheck(passes, task, json_array());
        if (json_array_size(json_object_get(passes, task)) < STORED_PASSES)
            json_array_append_new(json_object_get(passes, task),
                                  json_string((const char *)sqlite3_column_text(query, 1)));
    }
    return found;
}

struct reading {
    const char *id;
    struct episode episode;
};

/* Offloaded. */
static int read_episode(struct catalog *catalog, void *argument, struct error *err)
{
    struct reading *reading = argument;

    return journal_read_episode(catalog, reading->id, &reading->episode, err);
}

json_t *recitals_of_stored_passes(struct auditor *auditor, const char *task, struct error *err)
{
    AUTO_JSON json_t *recitals = json_array();
    AUTO_JSON json_t *passes = auditor->stored_passes ? NULL : json_object();
    size_t index;
    json_t *id;

    if (passes && catalog_queue_read(auditor->store->queue, list_passes, passes, err) < 0)
        return NULL;
    if (!auditor->stored_passes)
        auditor->stored_passes = take_pointer(&passes);
    json_array_foreach (json_object_get(auditor->stored_passes, task), index, id) {
        struct reading reading = {.id = json_string_value(id)};
        int result = catalog_queue_read(auditor->store->queue, read_episode, &reading, err);

        if (result == 0)
            json_array_append_new(recitals, json_pack("{s:O, s:o}", "episode", id, "script",
                                                      recital_of(&reading.episode.trajectory)));
        episode_free(&reading.episode);
        if (result < 0)
            return NULL;
    }
    return take_pointer(&recitals);
}
