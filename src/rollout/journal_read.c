#include "rollout/journal.h"

#include <stdio.h>
#include <string.h>

#include "episode/trajectory_json.h"

#define LINES_PER_PAGE 256

static int require_row(struct catalog *catalog, sqlite3_stmt *query, const char *what, struct error *err)
{
    int found = catalog_step(catalog, query, err);

    if (found == 0)
        return error_set(err, ERROR_SYSTEM, "the journal has lost %s", what);
    return found < 0 ? -1 : 0;
}

int journal_complete_id(struct catalog *catalog, const char *prefix, char id[ID_SIZE], bool *is_run,
                        struct error *err)
{
    /* A range can use the indexes, and gives no character a special meaning as LIKE would. */
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err,
                      "SELECT id, 1 FROM runs WHERE id >= ?1 AND id < ?1 || '~' UNION ALL "
                      "SELECT id, 0 FROM episodes WHERE ?2 AND id >= ?1 AND id < ?1 || '~' LIMIT 2",
                      "si", prefix, (int64_t)(is_run != NULL));
    int found = catalog_step(catalog, query, err);

    if (found == 0)
        return error_set(err, ERROR_INPUT,
                         "no run%s has an id that starts with \"%s\"; `rollcage runs` lists the runs",
                         is_run ? " or episode" : "", prefix);
    if (found < 0)
        return -1;
    snprintf(id, ID_SIZE, "%s", catalog_text(query, 0));
    if (is_run)
        *is_run = sqlite3_column_int(query, 1);
    found = catalog_step(catalog, query, err);
    if (found > 0)
        return error_set(err, ERROR_INPUT,
                         "more than one id starts with \"%s\", such as %s and %s; give more of it", prefix,
                         id, catalog_text(query, 0));
    return found;
}

int journal_list_runs(struct catalog *catalog, uint64_t limit, struct string_list *ids, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, "SELECT id FROM runs ORDER BY number DESC LIMIT ?", "i", (int64_t)limit);
    int found = 0;

    while ((found = catalog_step(catalog, query, err)) > 0)
        string_list_add(ids, catalog_text(query, 0));
    return found;
}

static int read_options(struct catalog *catalog, struct run_record *run, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, "SELECT name, value FROM run_options WHERE run = ? ORDER BY position",
                      "i", run->number);
    int found = 0;

    while ((found = catalog_step(catalog, query, err)) > 0)
        string_list_addf(&run->options, "%s=%s", catalog_text(query, 0), catalog_text(query, 1));
    return found;
}

int journal_read_run(struct catalog *catalog, const char *id, struct run_record *run, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT number, created, planned, (SELECT max(position) FROM episodes WHERE run = runs.number) + 1"
        " FROM runs WHERE id = ?",
        "s", id);

    if (require_row(catalog, query, "the run", err) < 0)
        return -1;
    snprintf(run->id, sizeof run->id, "%s", id);
    run->number = sqlite3_column_int64(query, 0);
    run->created = sqlite3_column_int64(query, 1);
    run->planned = (uint64_t)sqlite3_column_int64(query, 2);
    run->outcomes = (uint64_t)sqlite3_column_int64(query, 3);
    return read_options(catalog, run, err);
}

int journal_read_episode(struct catalog *catalog, const char *id, struct episode *episode, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT outcome, events FROM episodes JOIN trajectories ON episode = number WHERE id = ?", "s", id);

    if (require_row(catalog, query, "the trajectory", err) < 0 ||
        outcome_parse(&episode->outcome, catalog_text(query, 0), err) < 0)
        return error_wrap(err, "episode %s", id);

    const char *events = sqlite3_column_blob(query, 1);

    if (trajectory_parse(&episode->trajectory, events, (size_t)sqlite3_column_bytes(query, 1), err) < 0)
        return error_wrap(err, "episode %s", id);
    return 0;
}

int journal_read_lines(struct catalog *catalog, const struct run_record *run, uint64_t first,
                       bool latest_only, struct outcome_lines *lines, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err,
                      "SELECT position, status, outcome FROM episodes WHERE run = ? AND position >= ?"
                      " AND (NOT ? OR " IS_LATEST_ATTEMPT ") ORDER BY position LIMIT ?",
                      "iiii", run->number, (int64_t)first, (int64_t)latest_only, (int64_t)LINES_PER_PAGE);
    int found = 0;

    while ((found = catalog_step(catalog, query, err)) > 0) {
        lines->items = grow_array(lines->items, lines->count, sizeof *lines->items);
        lines->items[lines->count++] = (struct outcome_line){
            .position = (uint64_t)sqlite3_column_int64(query, 0),
            .status = status_from_name(catalog_text(query, 1)),
            .json = copy_string(catalog_text(query, 2)),
        };
    }
    return found;
}

int journal_last_attempt(struct catalog *catalog, const struct run_record *run, size_t agent,
                         const char *task, uint64_t repeat, struct last_attempt *last, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT attempt, status, manifest, task_version, row_hash, script_hash FROM episodes"
        " WHERE run = ? AND agent = ? AND task = ? AND repeat = ? ORDER BY attempt DESC LIMIT 1",
        "iisi", run->number, (int64_t)agent, task, (int64_t)repeat);
    int found = catalog_step(catalog, query, err);

    if (found <= 0)
        return found;
    last->attempt = (uint64_t)sqlite3_column_int64(query, 0);
    last->status = status_from_name(catalog_text(query, 1));
    last->manifest = sqlite3_column_int64(query, 2);
    snprintf(last->task_version, HASH_SIZE, "%s", catalog_text(query, 3));
    snprintf(last->row_hash, HASH_SIZE, "%s", catalog_text(query, 4));
    snprintf(last->script_hash, HASH_SIZE, "%s", catalog_text(query, 5));
    return 1;
}

int journal_count_attempted(struct catalog *catalog, const struct run_record *run, uint64_t *count,
                            struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err, "SELECT count(*) FROM episodes WHERE run = ? AND attempt = 0", "i", run->number);

    if (require_row(catalog, query, "the run", err) < 0)
        return -1;
    *count = (uint64_t)sqlite3_column_int64(query, 0);
    return 0;
}

json_t *journal_read_manifest(struct catalog *catalog, const struct last_attempt *last, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, "SELECT files FROM manifests WHERE number = ?", "i", last->manifest);

    if (require_row(catalog, query, "a task's manifest", err) < 0)
        return NULL;

    const char *text = catalog_text(query, 0);
    json_t *manifest = json_parse(text, strlen(text), "a stored manifest", 1, err);

    if (manifest && last->row_hash[0])
        json_object_set_new(manifest, MANIFEST_ROW, json_from_text(last->row_hash));
    return manifest;
}
