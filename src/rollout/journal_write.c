#include "rollout/journal.h"

#include <math.h>
#include <string.h>

#include "base/redaction.h"
#include "episode/trajectory_json.h"
#include "rollout/bucket_journal.h"

struct new_run {
    struct catalog *catalog;
    struct run_record *run;
};

struct append {
    struct catalog *catalog;
    const struct run_record *run;
    const struct journal_entry *entries;
    size_t count;
    struct outcome_lines lines;

    /* The last manifest stored. Neighbouring episodes mostly share it. */
    json_t *files;
    int64_t manifest;
};

void run_record_free(struct run_record *run)
{
    string_list_free(&run->options);
}

void journal_entry_free(struct journal_entry *entry)
{
    episode_free(&entry->episode);
    json_decref(take_pointer(&entry->manifest));
}

void outcome_lines_free(struct outcome_lines *lines)
{
    for (size_t i = 0; i < lines->count; i++)
        free(lines->items[i].json);
    free(lines->items);
    *lines = (struct outcome_lines){0};
}

/* Runs a query that gives one integer. */
static int take_number(struct catalog *catalog, sqlite3_stmt *prepared, int64_t *number, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = prepared;
    int found = catalog_step(catalog, query, err);

    if (found <= 0)
        return found < 0 ? -1
                         : error_set(err, ERROR_SYSTEM, "the catalog has lost a row that was just stored");
    *number = sqlite3_column_int64(query, 0);
    return 0;
}

static int last_row_number(struct catalog *catalog, int64_t *number, struct error *err)
{
    return take_number(catalog, catalog_query(catalog, err, "SELECT last_insert_rowid()", ""), number, err);
}

int journal_insert_run(struct catalog *catalog, struct run_record *run, struct error *err)
{
    if (catalog_change(catalog, err, "INSERT INTO runs (id, created, planned) VALUES (?, ?, ?)", "sii",
                       run->id, run->created, (int64_t)run->planned) < 0 ||
        last_row_number(catalog, &run->number, err) < 0 || unsent_add(catalog, &sent_runs, run->id, err) < 0)
        return -1;
    for (size_t i = 0; i < run->options.count; i++) {
        const char *entry = run->options.items[i];
        AUTO_FREE char *name = copy_bytes(entry, strcspn(entry, "="));

        if (catalog_change(catalog, err,
                           "INSERT INTO run_options (run, position, name, value) VALUES (?, ?, ?, ?)", "iiss",
                           run->number, (int64_t)i, name, entry + strlen(name) + 1) < 0)
            return -1;
    }
    return 0;
}

static int insert_run(void *argument, struct error *err)
{
    const struct new_run *new_run = argument;

    return journal_insert_run(new_run->catalog, new_run->run, err);
}

int journal_add_run(struct catalog *catalog, struct run_record *run, struct error *err)
{
    if (catalog_transaction(catalog, insert_run, &(struct new_run){catalog, run}, err) < 0)
        return error_wrap(err, "cannot write the journal");
    return 0;
}

int journal_set_planned(struct catalog *catalog, struct run_record *run, uint64_t planned, struct error *err)
{
    if (planned != run->planned &&
        catalog_change(catalog, err, "UPDATE runs SET planned = ? WHERE number = ?", "ii", (int64_t)planned,
                       run->number) < 0)
        return error_wrap(err, "cannot write the journal");
    run->planned = planned;
    return 0;
}

static int insert_manifest(struct append *append, json_t *manifest, struct error *err)
{
    struct catalog *catalog = append->catalog;
    AUTO_JSON json_t *files = manifest ? json_copy(manifest) : json_object();

    json_object_del(files, MANIFEST_ROW);
    if (json_equal(files, append->files))
        return 0;

    AUTO_FREE char *text = json_to_string(files);
    char hash[HASH_SIZE];

    json_decref(append->files);
    append->files = json_incref(files);
    hash_bytes(text, strlen(text), hash);
    if (catalog_change(catalog, err, "INSERT OR IGNORE INTO manifests (hash, files) VALUES (?, ?)", "ss",
                       hash, text) < 0)
        return -1;
    return take_number(catalog,
                       catalog_query(catalog, err, "SELECT number FROM manifests WHERE hash = ?", "s", hash),
                       &append->manifest, err);
}

static int insert_outcome(const struct append *append, const struct journal_entry *entry,
                          const struct outcome_line *line, struct error *err)
{
    const struct outcome *outcome = &entry->episode.outcome;
    const struct usage *usage = &outcome->usage;
    /* SQLite stores NAN as NULL. */
    double reward = outcome->status == STATUS_SCORED ? outcome->reward : NAN;
    AUTO_FREE char *error = copy_string(outcome->error);

    redact_string(&error);
    return catalog_change(
        append->catalog, err,
        "INSERT INTO episodes (id, run, position, task, task_version, repeat, attempt, manifest, row_hash,"
        " script_hash, status, reward, stop, fault, error, turns, input_tokens, cached_tokens, output_tokens,"
        " cost, outcome, agent) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        "siissiiisssdsssiiiidsi", outcome->episode, append->run->number, (int64_t)line->position,
        outcome->task, outcome->task_version, (int64_t)outcome->repeat, (int64_t)outcome->attempt,
        append->manifest, json_member_string(entry->manifest, MANIFEST_ROW), entry->script_hash,
        status_name(outcome->status), reward, stop_name(outcome->stop), fault_name(outcome->fault), error,
        (int64_t)usage->turns, (int64_t)usage->input_tokens, (int64_t)usage->cached_tokens,
        (int64_t)usage->output_tokens, isfinite(usage->cost) ? usage->cost : 0.0, line->json,
        (int64_t)entry->agent);
}

static int insert_entries(void *argument, struct error *err)
{
    struct append *append = argument;
    AUTO_BUFFER struct buffer events = {0};

    for (size_t i = 0; i < append->count; i++) {
        const struct journal_entry *entry = &append->entries[i];

        buffer_resize(&events, 0);
        trajectory_write(&entry->episode.trajectory, &events);
        if (insert_manifest(append, entry->manifest, err) < 0 ||
            insert_outcome(append, entry, &append->lines.items[i], err) < 0 ||
            catalog_change(append->catalog, err,
                           "INSERT INTO trajectories (episode, events) VALUES (last_insert_rowid(), ?)", "b",
                           events.data, events.size) < 0 ||
            unsent_add(append->catalog, &sent_episodes, entry->episode.outcome.episode, err) < 0)
            return -1;
    }
    return 0;
}

static struct outcome_line write_line(const struct journal_entry *entry, uint64_t position)
{
    const struct outcome *outcome = &entry->episode.outcome;
    AUTO_JSON json_t *object = outcome_to_json(outcome);

    return (struct outcome_line){position, outcome->status, json_to_string(object)};
}

int journal_insert_episode(struct catalog *catalog, struct run_record *run, const struct journal_entry *entry,
                           struct error *err)
{
    struct outcome_line line = write_line(entry, run->outcomes++);
    struct append append = {catalog, run, entry, 1, .lines = {&line, 1}};
    int result = insert_entries(&append, err);

    json_decref(append.files);
    free(line.json);
    return result;
}

int journal_append(struct catalog *catalog, struct run_record *run, const struct journal_entry *entries,
                   size_t count, struct outcome_lines *lines, struct error *err)
{
    struct append append = {.catalog = catalog, .run = run, .entries = entries, .count = count};

    append.lines = (struct outcome_lines){reallocate(NULL, count, sizeof *lines->items), count};
    for (size_t i = 0; i < count; i++)
        append.lines.items[i] = write_line(&entries[i], run->outcomes + i);

    int result = catalog_transaction(catalog, insert_entries, &append, err);

    json_decref(append.files);
    if (result < 0) {
        outcome_lines_free(&append.lines);
        return error_wrap(err, "cannot write the journal");
    }
    run->outcomes += count;
    *lines = append.lines;
    return 0;
}
