#include "explorer/digest.h"

#include <math.h>
#include <string.h>

#include "audit/conduct.h"
#include "explorer/words.h"
#include "rollout/journal.h"

/* Returns 1, 0 if there is no such episode, or -1. One that cannot be read is still listed, with no words. */
static int read_episode(struct catalog *catalog, int64_t number, struct episode *episode, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, "SELECT id FROM episodes WHERE number = ?", "i", number);
    int found = catalog_step(catalog, query, err);
    struct error ignored;

    if (found > 0)
        journal_read_episode(catalog, catalog_text(query, 0), episode, &ignored);
    return found;
}

static int64_t flag_bits(const json_t *flags)
{
    int64_t bits = 0;

    for (size_t i = 0; i < json_array_size(flags); i++)
        bits |= 1 << conduct_flag_from_name(json_member_string(json_array_get(flags, i), "flag"));
    return bits;
}

static int add_row(struct catalog *catalog, int64_t number, const struct episode *episode, struct error *err)
{
    const struct outcome *outcome = &episode->outcome;
    AUTO_JSON json_t *flags = outcome->agent ? conduct_flags(catalog, episode, err) : json_array();

    if (!flags)
        return -1;
    if (outcome->attempt > 0 &&
        catalog_change(
            catalog, err,
            "UPDATE digests SET is_latest = 0 WHERE is_latest AND attempt < ? AND"
            " (run, task, repeat, agent) = (SELECT run, task, repeat, agent FROM episodes WHERE number = ?)",
            "ii", (int64_t)outcome->attempt, number) < 0)
        return -1;
    /* SQLite stores NAN as NULL. */
    return catalog_change(
        catalog, err,
        "INSERT INTO digests SELECT run, task, repeat, agent, attempt, number, " IS_LATEST_ATTEMPT
        ", status, reward, stop, fault, ?, ?, ?, ?, ?, substr(task_version, 1, 12)"
        " FROM episodes WHERE number = ?",
        "iiddsi", flag_bits(flags), outcome->started, outcome->seconds,
        json_member_number(outcome->policy, "oldest_version", NAN), outcome->group, number);
}

static int add_origin(struct catalog *catalog, int64_t number, const struct outcome *outcome,
                      struct error *err)
{
    char origin[ID_SIZE];

    if (!outcome_origin(outcome, origin))
        return 0;
    return catalog_change(catalog, err, "INSERT INTO origins VALUES (?, ?)", "si", origin, number);
}

/* A fork also holds steps that it did not take itself. */
static int add_phases(struct catalog *catalog, const struct episode *episode, struct error *err)
{
    const struct trajectory *trajectory = &episode->trajectory;

    for (size_t i = 0; i < trajectory->count; i++) {
        const struct event *event = &trajectory->events[i];
        const char *type = json_member_string(event->data, "type");

        if (event->kind != EVENT_STEP || !type || event->time < episode->outcome.started)
            continue;
        if (catalog_change(catalog, err,
                           "INSERT INTO phases SELECT number, ?, ? FROM runs WHERE id = ?"
                           " ON CONFLICT DO UPDATE SET seconds = seconds + excluded.seconds",
                           "sds", type, json_member_number(event->data, "seconds", 0),
                           episode->outcome.run) < 0)
            return -1;
    }
    return 0;
}

int digest_add(struct catalog *catalog, int64_t number, struct error *err)
{
    AUTO(episode_free) struct episode episode = {0};
    int found = read_episode(catalog, number, &episode, err);

    if (found <= 0)
        return found;
    if (add_row(catalog, number, &episode, err) < 0 ||
        add_origin(catalog, number, &episode.outcome, err) < 0 || add_phases(catalog, &episode, err) < 0)
        return -1;
    return words_add(catalog, number, &episode, err);
}
