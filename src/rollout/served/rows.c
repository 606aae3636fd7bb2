#include "rollout/served/rows.h"

#include <stdio.h>
#include <string.h>

/* What one piece of work off the loop is given, and gives back. */
struct row_job {
    struct served_run *run;
    const struct served_group *group;
    struct served_group **groups;
    size_t count;
    struct journal_entry *entry;
    const char *text;
    const json_t *names;
    uint64_t number;

    json_t *found;
    char *id;
};

static const char *text_at(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

static json_t *json_at(sqlite3_stmt *row, int column, struct error *err)
{
    json_t *value = json_parse(text_at(row, column), (size_t)sqlite3_column_bytes(row, column),
                               "a row of a served run", 1, err);

    if (!value)
        error_blame(err, ERROR_SYSTEM);
    return value;
}

static int find_run(struct catalog *catalog, void *argument, struct error *err)
{
    struct row_job *job = argument;
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err, "SELECT id FROM served_runs JOIN runs ON run = number WHERE id = ?1 OR name = ?1", "s",
        job->text);
    int found = catalog_step(catalog, query, err);

    if (found > 0)
        snprintf(job->id, ID_SIZE, "%s", text_at(query, 0));
    return found;
}

int served_rows_find(struct catalog_queue *queue, const char *id_or_name, char id[ID_SIZE], struct error *err)
{
    return catalog_queue_read(queue, find_run, &(struct row_job){.text = id_or_name, .id = id}, err);
}

static int add_run(struct catalog *catalog, void *argument, struct error *err)
{
    struct served_run *run = argument;
    AUTO_FREE char *terms = json_to_string(run->stored_terms);

    if (journal_insert_run(catalog, &run->run.record, err) < 0)
        return -1;
    return catalog_change(catalog, err,
                          "INSERT INTO served_runs (run, name, request, terms) VALUES (?, ?, ?, ?)", "isss",
                          run->run.record.number, run->name, run->request, terms);
}

int served_rows_add_run(struct served_run *run, struct error *err)
{
    return catalog_queue_write(run->queue, add_run, run, err);
}

int served_rows_read_run(struct catalog *catalog, struct served_run *run, const char *id, struct error *err)
{
    if (journal_read_run(catalog, id, &run->run.record, err) < 0)
        return -1;

    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT name, request, terms, acknowledged,"
        " (SELECT max(position) FROM served_groups WHERE run = ?1) FROM served_runs WHERE run = ?1",
        "i", run->run.record.number);
    int found = catalog_step(catalog, query, err);

    if (found <= 0)
        return found < 0 ? -1 : error_set(err, ERROR_SYSTEM, "the catalog has lost the run %s", id);
    run->name = copy_string(text_at(query, 0));
    snprintf(run->request, HASH_SIZE, "%s", text_at(query, 1));
    run->stored_terms = json_at(query, 2, err);
    run->taken = run->acknowledged = (uint64_t)sqlite3_column_int64(query, 3);
    run->finished = (uint64_t)sqlite3_column_int64(query, 4);
    return run->stored_terms ? 0 : -1;
}

static int read_strikes(struct catalog *catalog, struct served_run *run, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err, "SELECT task, strikes FROM task_strikes WHERE run = ?", "i", run->run.record.number);
    int found;

    while ((found = catalog_step(catalog, query, err)) > 0) {
        struct served_task *task = served_find_task(run, text_at(query, 0), err);

        if (task)
            task->strikes = (uint64_t)sqlite3_column_int64(query, 1);
    }
    return found;
}

/* Nothing on the loop uses the run yet. */
static int read_work(struct catalog *catalog, void *argument, struct error *err)
{
    struct served_run *run = argument;
    AUTO_QUERY sqlite3_stmt *query = catalog_query(catalog, err,
                                                   "SELECT wish, first_repeat FROM served_groups WHERE run = "
                                                   "? AND position IS NULL ORDER BY first_repeat",
                                                   "i", run->run.record.number);
    int found;

    while ((found = catalog_step(catalog, query, err)) > 0) {
        json_t *wish = json_at(query, 0, err);

        if (!wish)
            return -1;

        struct served_group *group = served_group_new(run, wish, (uint64_t)sqlite3_column_int64(query, 1));

        group->has_past = true;
        TAILQ_INSERT_TAIL(&run->waiting, group, siblings);
        run->waiting_count++;
    }
    return found < 0 ? -1 : read_strikes(catalog, run, err);
}

int served_rows_read_work(struct served_run *run, struct error *err)
{
    return catalog_queue_read(run->queue, read_work, run, err);
}

static int set_strikes(struct catalog *catalog, const struct served_run *run, const char *task,
                       uint64_t strikes, struct error *err)
{
    if (strikes == 0)
        return catalog_change(catalog, err, "DELETE FROM task_strikes WHERE run = ? AND task = ?", "is",
                              run->run.record.number, task);
    return catalog_change(catalog, err, "INSERT OR REPLACE INTO task_strikes VALUES (?, ?, ?)", "isi",
                          run->run.record.number, task, (int64_t)strikes);
}

static int set_terms(struct catalog *catalog, void *argument, struct error *err)
{
    const struct row_job *job = argument;

    for (size_t i = 0; i < json_array_size(job->names); i++) {
        if (set_strikes(catalog, job->run, json_string_value(json_array_get(job->names, i)), 0, err) < 0)
            return -1;
    }
    return catalog_change(catalog, err, "UPDATE served_runs SET terms = ? WHERE run = ?", "si", job->text,
                          job->run->run.record.number);
}

int served_rows_set_terms(struct served_run *run, const json_t *released, struct error *err)
{
    AUTO_FREE char *text = json_to_string(run->stored_terms);

    return catalog_queue_write(run->queue, set_terms, &(struct row_job){run, .text = text, .names = released},
                               err);
}

static int acknowledge(struct catalog *catalog, void *argument, struct error *err)
{
    const struct row_job *job = argument;

    return catalog_change(catalog, err,
                          "UPDATE served_runs SET acknowledged = max(acknowledged, ?) WHERE run = ?", "ii",
                          (int64_t)job->number, job->run->run.record.number);
}

int served_rows_acknowledge(struct served_run *run, uint64_t position, struct error *err)
{
    return catalog_queue_write(run->queue, acknowledge, &(struct row_job){run, .number = position}, err);
}

/* The run's count of planned episodes is also its next repeat. */
static int take_repeats(struct catalog *catalog, const struct served_run *run, uint64_t count,
                        uint64_t *first, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err, "UPDATE runs SET planned = planned + ?1 WHERE number = ?2 RETURNING planned - ?1", "ii",
        (int64_t)count, run->run.record.number);

    if (catalog_step(catalog, query, err) < 0)
        return -1;
    *first = (uint64_t)sqlite3_column_int64(query, 0);
    return 0;
}

static int add_group(struct catalog *catalog, struct served_group *group, struct error *err)
{
    int64_t run = group->run->run.record.number;
    const char *key = json_member_string(group->wish, "key");
    AUTO_FREE char *wish = json_to_string(group->wish);
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, "SELECT 1 FROM served_groups WHERE run = ? AND key = ?", "is", run, key);
    int found = catalog_step(catalog, query, err);

    group->first_repeat = SEEN_BEFORE;
    if (found != 0)
        return found < 0 ? -1 : 0;
    if (take_repeats(catalog, group->run, group->member_count, &group->first_repeat, err) < 0)
        return -1;
    return catalog_change(catalog, err,
                          "INSERT INTO served_groups (run, first_repeat, key, wish) VALUES (?, ?, ?, ?)",
                          "iiss", run, (int64_t)group->first_repeat, key, wish);
}

static int add_groups(struct catalog *catalog, void *argument, struct error *err)
{
    const struct row_job *job = argument;

    for (size_t i = 0; i < job->count; i++) {
        if (add_group(catalog, job->groups[i], err) < 0)
            return -1;
    }
    return 0;
}

int served_rows_add_groups(struct served_run *run, struct served_group **groups, size_t count,
                           struct error *err)
{
    return catalog_queue_write(run->queue, add_groups, &(struct row_job){.groups = groups, .count = count},
                               err);
}

static int read_outcomes(struct catalog *catalog, void *argument, struct error *err)
{
    const struct row_job *job = argument;
    const struct served_group *group = job->group;
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT outcome FROM episodes WHERE run = ?1 AND agent = 0 AND task = ?2 AND repeat >= ?3"
        " AND repeat < ?3 + ?4 ORDER BY +position",
        "isii", group->run->run.record.number, json_member_string(group->wish, "task"),
        (int64_t)group->first_repeat, (int64_t)group->member_count);
    int found;

    while ((found = catalog_step(catalog, query, err)) > 0) {
        if (json_array_append_new(job->found, json_at(query, 0, err)) < 0)
            return -1;
    }
    return found;
}

json_t *served_rows_read_outcomes(const struct served_group *group, struct error *err)
{
    AUTO_JSON json_t *outcomes = json_array();
    struct row_job job = {.group = group, .found = outcomes};

    return catalog_queue_read(group->run->queue, read_outcomes, &job, err) < 0 ? NULL
                                                                               : take_pointer(&outcomes);
}

struct finishing {
    const struct served_group *group;
    const char *result;
    uint64_t strikes;
    uint64_t position;
};

static int finish_group(struct catalog *catalog, void *argument, struct error *err)
{
    struct finishing *job = argument;
    const struct served_group *group = job->group;

    if (set_strikes(catalog, group->run, json_member_string(group->wish, "task"), job->strikes, err) < 0)
        return -1;

    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "UPDATE served_groups SET result = ?1, position = 1 + (SELECT ifnull(max(position), 0)"
        " FROM served_groups WHERE run = ?2) WHERE run = ?2 AND first_repeat = ?3 RETURNING position",
        "sii", job->result, group->run->run.record.number, (int64_t)group->first_repeat);

    if (catalog_step(catalog, query, err) < 0)
        return -1;
    job->position = (uint64_t)sqlite3_column_int64(query, 0);
    return 0;
}

int served_rows_finish_group(const struct served_group *group, const json_t *result, uint64_t strikes,
                             uint64_t *position, struct error *err)
{
    AUTO_FREE char *text = json_to_string(result);
    struct finishing job = {group, text, strikes, 0};

    if (catalog_queue_write(group->run->queue, finish_group, &job, err) < 0)
        return -1;
    *position = job.position;
    return 0;
}

static int read_results(struct catalog *catalog, void *argument, struct error *err)
{
    const struct row_job *job = argument;
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT result, position FROM served_groups WHERE run = ? AND position > ? ORDER BY position LIMIT ?",
        "iii", job->run->run.record.number, (int64_t)job->number, (int64_t)job->count);
    int found;

    while ((found = catalog_step(catalog, query, err)) > 0) {
        json_t *result = json_at(query, 0, err);

        if (!result)
            return -1;
        json_object_set_new(result, "position", json_integer(sqlite3_column_int64(query, 1)));
        json_array_append_new(job->found, result);
    }
    return found;
}

int served_rows_read_results(struct served_run *run, uint64_t after, size_t most, json_t *results,
                             struct error *err)
{
    struct row_job job = {run, .count = most, .number = after, .found = results};

    return catalog_queue_read(run->reader, read_results, &job, err);
}

static int add_episode(struct catalog *catalog, void *argument, struct error *err)
{
    const struct row_job *job = argument;
    struct outcome *outcome = &job->entry->episode.outcome;

    if (!outcome->group && take_repeats(catalog, job->run, 1, &outcome->repeat, err) < 0)
        return -1;
    return journal_insert_episode(catalog, &job->run->run.record, job->entry, err);
}

int served_rows_add_episode(struct served_run *run, struct journal_entry *entry, struct error *err)
{
    if (catalog_queue_write(run->queue, add_episode, &(struct row_job){run, .entry = entry}, err) < 0)
        return error_wrap(err, "cannot write the journal");
    return 0;
}

static int read_outcome(struct catalog *catalog, void *argument, struct error *err)
{
    struct row_job *job = argument;
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, "SELECT outcome FROM episodes WHERE id = ? AND run = ?", "si", job->text,
                      job->run->run.record.number);
    int found = catalog_step(catalog, query, err);

    if (found == 0) {
        error_fill(err, ERROR_INPUT, "the run has no episode %.100s; one in progress ends with its server",
                   job->text);
        err->code = ENOENT;
    }
    if (found > 0)
        job->found = json_at(query, 0, err);
    return job->found ? 0 : -1;
}

json_t *served_rows_read_outcome(struct served_run *run, const char *episode, struct error *err)
{
    struct row_job job = {run, .text = episode};

    catalog_queue_read(run->reader, read_outcome, &job, err);
    return job.found;
}
