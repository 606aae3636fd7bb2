/* One stored episode, and those that are related to it. */
#include <string.h>

#include "audit/conduct.h"
#include "episode/trajectory_json.h"
#include "explorer/questions.h"
#include "explorer/rows.h"

#define MOST_IN_GROUP 64
#define MOST_IN_FAMILY 200

json_t *ask_episode(const struct records *records, const void *prefix, struct error *err)
{
    AUTO(episode_free) struct episode episode = {0};
    char id[ID_SIZE];
    int64_t number;

    if (row_find_episode(records->catalog, prefix, &number, id, err) < 0 ||
        journal_read_episode(records->catalog, id, &episode, err) < 0)
        return NULL;

    json_t *flags = conduct_flags(records->catalog, &episode, err);

    if (!flags)
        return NULL;

    json_t *events = json_array();

    for (size_t i = 0; i < episode.trajectory.count; i++) {
        json_object_del(episode.trajectory.events[i].data, "tokens");
        json_object_del(episode.trajectory.events[i].data, "raw_base64");
        json_array_append_new(events, event_to_json(&episode.trajectory, i));
    }
    return json_pack("{s:o, s:o, s:o}", "outcome", outcome_to_json(&episode.outcome), "flags", flags,
                     "events", events);
}

/* Adds the episode in the first column of each row, up to `most`. Returns how many rows there were. */
static int64_t add_rows(json_t *rows, size_t most, struct catalog *catalog, sqlite3_stmt *prepared,
                        struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = prepared;
    int64_t count = 0;
    int found = 0;

    for (; (found = catalog_step(catalog, query, err)) > 0; count++) {
        if (json_array_size(rows) < most &&
            row_add_episode(rows, catalog, sqlite3_column_int64(query, 0), err) < 0)
            return -1;
    }
    return found < 0 ? -1 : count;
}

/* The nearest repeats come first, so that a large group shows this episode's own part of it. */
static int64_t add_group(json_t *rows, struct catalog *catalog, int64_t number, struct error *err)
{
    return add_rows(
        rows, MOST_IN_GROUP, catalog,
        catalog_query(
            catalog, err,
            "SELECT other.number FROM episodes JOIN digests AS own"
            " USING (run, task, repeat, agent, attempt) CROSS JOIN digests AS other"
            " WHERE episodes.number = ? AND other.run = own.run AND other.task = own.task"
            " AND other.group_key IS own.group_key AND (other.is_latest OR other.number = own.number)"
            " ORDER BY abs(other.repeat - own.repeat)",
            "i", number),
        err);
}

/* An origin may not be stored, as when a fork ends before the episode that it came from. */
static int climb(struct catalog *catalog, char id[ID_SIZE], struct error *err)
{
    for (int steps = 0; steps < MOST_IN_FAMILY; steps++) {
        AUTO_QUERY sqlite3_stmt *query =
            catalog_query(catalog, err, "SELECT outcome FROM episodes WHERE id = ?", "s", id);
        AUTO(outcome_free) struct outcome outcome = {0};
        int found = catalog_step(catalog, query, err);

        if (found < 0 || (found && outcome_parse(&outcome, catalog_text(query, 0), err) < 0))
            return -1;
        if (!found || !outcome_origin(&outcome, id))
            break;
    }
    return 0;
}

static int64_t add_children(json_t *rows, struct catalog *catalog, const char *id, struct error *err)
{
    return add_rows(rows, MOST_IN_FAMILY, catalog,
                    catalog_query(catalog, err, "SELECT number FROM origins WHERE origin = ?", "s", id), err);
}

/* Parents come before their children. Returns how many episodes were met. */
static int64_t add_family(json_t *rows, struct catalog *catalog, char id[ID_SIZE], struct error *err)
{
    if (climb(catalog, id, err) < 0)
        return -1;

    int64_t met =
        add_rows(rows, 1, catalog,
                 catalog_query(catalog, err, "SELECT number FROM episodes WHERE id = ?", "s", id), err);

    if (met == 0)
        met = add_children(rows, catalog, id, err);
    for (size_t i = 0; met >= 0 && i < json_array_size(rows); i++) {
        int64_t more =
            add_children(rows, catalog, json_member_string(json_array_get(rows, i), "episode"), err);

        met = more < 0 ? -1 : met + more;
    }
    return met;
}

json_t *ask_relatives(const struct records *records, const void *prefix, struct error *err)
{
    AUTO_JSON json_t *group = json_array();
    AUTO_JSON json_t *family = json_array();
    char id[ID_SIZE];
    int64_t number;

    if (row_find_episode(records->catalog, prefix, &number, id, err) < 0)
        return NULL;

    int64_t group_size = add_group(group, records->catalog, number, err);
    int64_t family_size = group_size < 0 ? -1 : add_family(family, records->catalog, id, err);

    if (family_size < 0)
        return NULL;
    return json_pack("{s:O, s:I, s:O, s:I}", "group", group, "group_size", (json_int_t)group_size, "family",
                     family, "family_size", (json_int_t)family_size);
}
