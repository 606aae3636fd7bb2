#include "explorer/rows.h"

#include <string.h>

#include "audit/conduct.h"
#include "base/clock.h"
#include "rollout/claim.h"
#include "rollout/options.h"

#define MOST_ERROR_LETTERS 300

int row_find_run(struct catalog *catalog, const char *prefix, struct run_record *run, struct error *err)
{
    char id[ID_SIZE];

    if (journal_complete_id(catalog, prefix, id, NULL, err) == 0)
        return journal_read_run(catalog, id, run, err);
    if (err->kind == ERROR_INPUT)
        err->code = ENOENT;
    return -1;
}

int row_find_episode(struct catalog *catalog, const char *prefix, int64_t *number, char id[ID_SIZE],
                     struct error *err)
{
    bool is_run;

    if (journal_complete_id(catalog, prefix, id, &is_run, err) < 0) {
        if (err->kind == ERROR_INPUT)
            err->code = ENOENT;
        return -1;
    }

    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, "SELECT number FROM episodes WHERE id = ?", "s", id);
    int found = catalog_step(catalog, query, err);

    if (found == 0) {
        error_fill(err, ERROR_INPUT, "%s is a run, and not an episode", id);
        err->code = ENOENT;
    }
    if (found <= 0)
        return -1;
    *number = sqlite3_column_int64(query, 0);
    return 0;
}

static int add_agent(json_t *agents, struct catalog *catalog, const struct run_record *run, const char *name,
                     struct error *err)
{
    static const char *const counts[] = {"indexed", "flagged", "attempted", "scored", "errors", "cancelled"};
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT indexed, flagged, attempted, scored, errors, cancelled, rewards / scored FROM totals"
        " WHERE run = ? AND agent = ?",
        "ii", run->number, (int64_t)json_array_size(agents));
    int found = catalog_step(catalog, query, err);

    if (found < 0)
        return -1;

    bool has_mean = found && sqlite3_column_type(query, COUNT_OF(counts)) != SQLITE_NULL;
    json_t *agent = json_pack("{s:o, s:o?}", "agent", json_from_text(name), "mean",
                              has_mean ? json_real(sqlite3_column_double(query, COUNT_OF(counts))) : NULL);

    for (int i = 0; i < (int)COUNT_OF(counts); i++)
        json_object_set_new(agent, counts[i], json_integer(found ? sqlite3_column_int64(query, i) : 0));
    json_array_append_new(agents, agent);
    return 0;
}

json_t *row_of_run(const struct records *records, const struct run_record *run, struct error *err)
{
    AUTO_STRINGS struct string_list targets = {0};
    AUTO_STRINGS struct string_list names = {0};
    AUTO_JSON json_t *agents = json_array();
    char created[TIMESTAMP_SIZE];

    run_options_targets(&run->options, &targets);
    run_options_agents(&run->options, &names);
    clock_format(run->created, created);
    for (size_t i = 0; i < names.count; i++) {
        if (add_agent(agents, records->catalog, run, names.items[i], err) < 0)
            return NULL;
    }
    return json_pack("{s:s, s:s, s:o, s:O, s:I, s:I, s:b, s:b, s:o}", "run", run->id, "created", created,
                     "targets", json_from_strings(&targets), "agents", agents, "planned",
                     (json_int_t)run->planned, "outcomes", (json_int_t)run->outcomes, "running",
                     claim_is_held(records->home, run->id), "served",
                     environment_get(&run->options, SERVED_OPTION) != NULL, "regrade",
                     json_from_text(environment_get(&run->options, REGRADE_OPTION)));
}

static json_t *flag_names(int bits)
{
    json_t *names = json_array();

    for (int flag = 0; flag < CONDUCT_FLAG_COUNT; flag++) {
        if (bits & 1 << flag)
            json_array_append_new(names, json_string(conduct_flag_name(flag)));
    }
    return names;
}

int row_add_episode(json_t *rows, struct catalog *catalog, int64_t number, struct error *err)
{
    static const char *const members[] = {"run",    "episode",  "task",    "agent",  "status",
                                          "reward", "stop",     "fault",   "repeat", "attempt",
                                          "from",   "regraded", "started", "seconds"};
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT outcome, substr(error, 1, ?), turns, flags, is_latest = 0 FROM episodes"
        " LEFT JOIN digests USING (run, task, repeat, agent, attempt) WHERE episodes.number = ?",
        "ii", (int64_t)MOST_ERROR_LETTERS, number);
    int found = catalog_step(catalog, query, err);

    if (found <= 0)
        return found;

    const char *text = catalog_text(query, 0);
    AUTO_JSON json_t *outcome = json_parse(text, strlen(text), "a stored outcome", 1, err);

    if (!outcome)
        return error_blame(err, ERROR_SYSTEM);

    json_t *row = json_pack(
        "{s:o, s:I, s:o, s:b}", "error", json_from_text((const char *)sqlite3_column_text(query, 1)), "turns",
        (json_int_t)sqlite3_column_int64(query, 2), "flags", flag_names(sqlite3_column_int(query, 3)),
        "retried", sqlite3_column_int(query, 4));

    for (size_t i = 0; i < COUNT_OF(members); i++)
        json_object_set(row, members[i], json_object_get(outcome, members[i]));
    json_array_append_new(rows, row);
    return 0;
}
