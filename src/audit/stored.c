#include "audit/stored.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/id.h"
#include "base/shell_word.h"

#define MOST_AUDITS 200
#define MOST_BYTES (256 * MIB)

#define COLUMNS                                                                                     \
    "number, id, created, folder, targets, against, seconds, is_complete, flawed, unknown, sound, " \
    "findings"

enum column {
    COLUMN_NUMBER,
    COLUMN_ID,
    COLUMN_CREATED,
    COLUMN_FOLDER,
    COLUMN_TARGETS,
    COLUMN_AGAINST,
    COLUMN_SECONDS,
    COLUMN_IS_COMPLETE,
    COLUMN_FLAWED,
    COLUMN_UNKNOWN,
    COLUMN_SOUND,
    COLUMN_FINDINGS,
};

/* As text, which takes a fraction of a tree's memory. */
struct recorded_report {
    enum soundness soundness;
    char *task;
    char *json;
};

void audit_record_add(struct audit_record *record, const json_t *report)
{
    const json_t *sound = json_object_get(report, "sound");
    const struct recorded_report recorded = {
        .soundness = json_is_false(sound)  ? SOUNDNESS_FLAWED
                     : json_is_true(sound) ? SOUNDNESS_SOUND
                                           : SOUNDNESS_UNKNOWN,
        .task = copy_string(json_member_string(report, "task")),
        .json = json_to_string(report),
    };

    record->tasks[recorded.soundness]++;
    record->findings += json_array_size(json_object_get(report, "findings"));
    record->size += strlen(recorded.json);
    record->reports = grow_array(record->reports, record->report_count, sizeof *record->reports);
    record->reports[record->report_count++] = recorded;
}

void audit_record_free(struct audit_record *record)
{
    for (size_t i = 0; i < record->report_count; i++) {
        free(record->reports[i].task);
        free(record->reports[i].json);
    }
    free(record->reports);
    *record = (struct audit_record){0};
}

struct storing {
    struct catalog *catalog;
    const struct audit_record *record;
};

static char *list_to_text(const struct string_list *list)
{
    AUTO_JSON json_t *array = json_from_strings(list);

    return json_to_string(array);
}

/* Returns its number, or -1. */
static int64_t insert_audit(struct catalog *catalog, const struct audit_record *record, struct error *err)
{
    AUTO_FREE char *folder = realpath(".", NULL);
    AUTO_FREE char *targets = list_to_text(record->targets);
    AUTO_FREE char *against = list_to_text(record->against);
    char id[ID_SIZE];

    id_generate(id);

    AUTO_QUERY sqlite3_stmt *row = catalog_query(
        catalog, err,
        "INSERT INTO audits (" COLUMNS ", size) VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        " RETURNING number",
        "sisssdiiiiii", id, clock_wall(), folder, targets, against,
        round(clock_seconds_since(record->start) * 1e3) / 1e3, (int64_t)record->is_complete,
        record->tasks[SOUNDNESS_FLAWED], record->tasks[SOUNDNESS_UNKNOWN], record->tasks[SOUNDNESS_SOUND],
        record->findings, record->size);

    return catalog_step(catalog, row, err) < 0 ? -1 : sqlite3_column_int64(row, 0);
}

static int drop_oldest(struct catalog *catalog, struct error *err)
{
    return catalog_change(catalog, err,
                          "DELETE FROM audits WHERE number IN (SELECT number FROM ("
                          "  SELECT number, count(*) OVER newer AS place, sum(size) OVER newer AS bytes"
                          "  FROM audits WINDOW newer AS (ORDER BY number DESC)"
                          ") WHERE place > ? OR (place > 1 AND bytes > ?))",
                          "ii", (int64_t)MOST_AUDITS, (int64_t)MOST_BYTES);
}

static int store(void *argument, struct error *err)
{
    const struct storing *storing = argument;
    const struct audit_record *record = storing->record;
    int64_t number = insert_audit(storing->catalog, record, err);

    /* The old ones go first, so that the new reports take their pages. */
    if (number < 0 || drop_oldest(storing->catalog, err) < 0)
        return -1;
    for (size_t i = 0; i < record->report_count; i++) {
        const struct recorded_report *report = &record->reports[i];

        if (catalog_change(storing->catalog, err, "INSERT INTO audit_reports VALUES (?, ?, ?, ?)", "iiss",
                           number, (int64_t)report->soundness, report->task, report->json) < 0)
            return -1;
    }
    return 0;
}

int audits_store(struct catalog *catalog, const struct audit_record *record, struct error *err)
{
    return catalog_transaction(catalog, store, &(struct storing){catalog, record}, err);
}

static const char *column_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

static json_t *column_json(sqlite3_stmt *row, int column, struct error *err)
{
    const char *text = column_text(row, column);
    json_t *value = json_parse(text, strlen(text), "a stored audit", 1, err);

    if (!value)
        error_blame(err, ERROR_SYSTEM);
    return value;
}

/* To SQLite a negative limit is none, and a negative offset is 0. */
static int64_t as_integer(uint64_t count)
{
    return count > INT64_MAX ? INT64_MAX : (int64_t)count;
}

static json_t *audit_to_json(sqlite3_stmt *row, struct error *err)
{
    AUTO_JSON json_t *targets = column_json(row, COLUMN_TARGETS, err);
    AUTO_JSON json_t *against = targets ? column_json(row, COLUMN_AGAINST, err) : NULL;
    json_int_t sound = sqlite3_column_int64(row, COLUMN_SOUND);
    json_int_t flawed = sqlite3_column_int64(row, COLUMN_FLAWED);
    json_int_t unknown = sqlite3_column_int64(row, COLUMN_UNKNOWN);
    char created[TIMESTAMP_SIZE];

    if (!against)
        return NULL;
    clock_format(sqlite3_column_int64(row, COLUMN_CREATED), created);
    return json_pack("{s:o, s:s, s:O, s:O, s:o, s:f, s:b, s:I, s:I, s:I, s:I, s:I}", "audit",
                     json_from_text(column_text(row, COLUMN_ID)), "created", created, "targets", targets,
                     "against", against, "folder", json_from_text(column_text(row, COLUMN_FOLDER)), "seconds",
                     sqlite3_column_double(row, COLUMN_SECONDS), "complete",
                     sqlite3_column_int(row, COLUMN_IS_COMPLETE), "tasks", sound + flawed + unknown, "sound",
                     sound, "flawed", flawed, "unknown", unknown, "findings",
                     sqlite3_column_int64(row, COLUMN_FINDINGS));
}

json_t *audits_list(struct catalog *catalog, uint64_t offset, uint64_t limit, struct error *err)
{
    /* While this row is open, the next query sees the same catalog. */
    AUTO_QUERY sqlite3_stmt *total = catalog_query(catalog, err, "SELECT count(*) FROM audits", "");

    if (catalog_step(catalog, total, err) < 0)
        return NULL;

    AUTO_QUERY sqlite3_stmt *row =
        catalog_query(catalog, err, "SELECT " COLUMNS " FROM audits ORDER BY number DESC LIMIT ? OFFSET ?",
                      "ii", as_integer(limit), as_integer(offset));
    AUTO_JSON json_t *audits = json_array();
    int found;

    while ((found = catalog_step(catalog, row, err)) > 0) {
        if (json_array_append_new(audits, audit_to_json(row, err)) < 0)
            return NULL;
    }
    return found < 0 ? NULL
                     : json_pack("{s:I, s:O}", "total", sqlite3_column_int64(total, 0), "audits", audits);
}

/* Targets and flags are as they were typed, and even a bare name may mean something in the working folder. */
static void anchor_replays(json_t *findings, const char *folder)
{
    AUTO_FREE char *word = shell_word(folder);
    size_t index;
    json_t *finding;

    json_array_foreach (findings, index, finding) {
        const char *replay = json_member_string(finding, "replay");
        AUTO_FREE char *command = replay ? format_string("cd %s && %s", word, replay) : NULL;

        if (command)
            json_object_set_new(finding, "replay", json_from_text(command));
    }
}

/* Takes over `query`. `folder` may be NULL. */
static json_t *read_reports(struct catalog *catalog, sqlite3_stmt *query, const char *folder,
                            struct error *err)
{
    AUTO_QUERY sqlite3_stmt *row = query;
    AUTO_JSON json_t *reports = json_array();
    int found;

    while ((found = catalog_step(catalog, row, err)) > 0) {
        json_t *report = column_json(row, 0, err);

        if (!report)
            return NULL;
        if (folder) {
            anchor_replays(json_object_get(report, "findings"), folder);
            anchor_replays(json_object_get(report, "waived"), folder);
        }
        json_array_append_new(reports, report);
    }
    return found < 0 ? NULL : json_incref(reports);
}

json_t *audits_read(struct catalog *catalog, const char *id, bool flawed_only, uint64_t offset,
                    uint64_t limit, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *row =
        catalog_query(catalog, err, "SELECT " COLUMNS " FROM audits WHERE id = ?", "s", id);
    int found = catalog_step(catalog, row, err);

    if (found == 0) {
        error_fill(err, ERROR_INPUT, "there is no audit \"%.100s\"; only the newest are kept", id);
        err->code = ENOENT;
    }
    if (found <= 0)
        return NULL;

    int64_t number = sqlite3_column_int64(row, COLUMN_NUMBER);
    int64_t last = flawed_only ? SOUNDNESS_FLAWED : SOUNDNESS_SOUND;
    AUTO_QUERY sqlite3_stmt *total =
        catalog_query(catalog, err, "SELECT count(*) FROM audit_reports WHERE audit = ? AND soundness <= ?",
                      "ii", number, last);
    AUTO_JSON json_t *audit = catalog_step(catalog, total, err) < 0 ? NULL : audit_to_json(row, err);

    if (!audit)
        return NULL;

    json_t *reports =
        read_reports(catalog,
                     catalog_query(catalog, err,
                                   "SELECT report FROM audit_reports WHERE audit = ? AND soundness <= ?"
                                   " ORDER BY soundness, task, rowid LIMIT ? OFFSET ?",
                                   "iiii", number, last, as_integer(limit), as_integer(offset)),
                     column_text(row, COLUMN_FOLDER), err);

    return reports ? json_pack("{s:O, s:I, s:o}", "audit", audit, "total", sqlite3_column_int64(total, 0),
                               "reports", reports)
                   : NULL;
}
