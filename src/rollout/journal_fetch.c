#include "rollout/journal_fetch.h"

#include <sys/param.h>

#include "base/log.h"
#include "rollout/claim.h"
#include "rollout/journal.h"
#include "store/bucket/rows.h"

#define EPISODES_AT_ONCE 64
#define OF_RUN "(SELECT number FROM runs WHERE id = :run)"
#define SAME_PLAY \
    "FROM episodes WHERE run = " OF_RUN " AND agent = :agent AND task = :task AND repeat = :repeat"
#define SHARED_COLUMNS(mark)                                                                              \
    mark "id, " mark "agent, " mark "task, " mark "task_version, " mark "repeat, " mark "row_hash, " mark \
         "script_hash, " mark "status, " mark "reward, " mark "stop, " mark "fault, " mark "error, " mark \
         "turns, " mark "input_tokens, " mark "cached_tokens, " mark "output_tokens, " mark "cost, " mark \
         "outcome"

/* Some episodes of one run. */
struct batch {
    struct catalog *catalog;
    char *const *ids;
    size_t count;
    struct bucket_record records[EPISODES_AT_ONCE];
};

static void batch_free(struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        bucket_record_free(&batch->records[i]);
}

/* Returns 1, 0 or -1. */
static int has_row(struct catalog *catalog, const char *sql, const char *id, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(catalog, err, sql, "s", id);

    return catalog_step(catalog, query, err);
}

static int has_run(struct catalog *catalog, const char *id, struct error *err)
{
    return has_row(catalog, "SELECT 1 FROM runs WHERE id = ?", id, err);
}

static int has_episode(struct catalog *catalog, const char *id, struct error *err)
{
    return has_row(catalog, "SELECT 1 FROM episodes WHERE id = ?", id, err);
}

static int write_run(void *argument, struct error *err)
{
    const struct batch *batch = argument;
    json_t *run = json_object_get(batch->records[0].head, "run");
    const json_t *options = json_object_get(batch->records[0].head, "options");
    int found = has_run(batch->catalog, batch->ids[0], err);

    if (found != 0)
        return found;
    if (record_row_write(batch->catalog,
                         "INSERT INTO runs (id, created, planned) VALUES (:id, :created, :planned)", run,
                         err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(options); i++) {
        json_object_set(json_array_get(options, i), "run", json_object_get(run, "id"));
        if (record_row_write(batch->catalog,
                             "INSERT INTO run_options (run, position, name, value)"
                             " VALUES (" OF_RUN ", :position, :name, :value)",
                             json_array_get(options, i), err) < 0)
            return -1;
    }
    return record_row_write(batch->catalog, "INSERT INTO fetched_runs (id) VALUES (:id)", run, err);
}

/* Returns 1 if the home now has the run, 0 or -1. */
static int get_run(struct catalog *catalog, const char *id, struct error *err)
{
    AUTO(batch_free) struct batch batch = {catalog, (char *[]){(char *)id}, .count = 1};
    AUTO_FREE char *key = format_string("runs/%s", id);
    int found = has_run(catalog, id, err);

    if (found != 0)
        return found;
    found = is_id(id) ? bucket_record_get(key, &batch.records[0], err) : 0;
    if (found > 0 && !record_row_has(json_object_get(batch.records[0].head, "run"), "id", id))
        return bucket_damaged(key, "is of another run", err);
    return found > 0 && catalog_transaction(catalog, write_run, &batch, err) < 0 ? -1 : found;
}

/* Positions are the home's own. If two homes played the same attempt, the one that comes second is the next.
 */
static int write_episode(struct catalog *catalog, const struct bucket_record *record, struct error *err)
{
    static const char *const statements[] = {
        "UPDATE runs SET planned = max(planned, :planned) WHERE id = :run",
        "INSERT OR IGNORE INTO manifests (hash, files) VALUES (:manifest, :files)",
        "INSERT INTO episodes (run, position, manifest, attempt, " SHARED_COLUMNS(
            "") ") VALUES (" OF_RUN ", (SELECT ifnull(max(position) + 1, 0) FROM episodes WHERE run = " OF_RUN
                ")"
                ", (SELECT number FROM manifests WHERE hash = :manifest)"
                ", iif(EXISTS (SELECT 1 " SAME_PLAY
                " AND attempt = :attempt), (SELECT max(attempt) + 1 " SAME_PLAY
                "), :attempt), " SHARED_COLUMNS(":") ")",
    };

    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        if (record_row_write(catalog, statements[i], record->head, err) < 0)
            return -1;
    }
    return catalog_change(catalog, err,
                          "INSERT INTO trajectories (episode, events) VALUES (last_insert_rowid(), ?)", "b",
                          record->rest.data, record->rest.size);
}

static int write_episodes(void *argument, struct error *err)
{
    const struct batch *batch = argument;

    for (size_t i = 0; i < batch->count; i++) {
        int skips = batch->records[i].head ? has_episode(batch->catalog, batch->ids[i], err) : 1;

        if (skips < 0 || (!skips && write_episode(batch->catalog, &batch->records[i], err) < 0))
            return -1;
    }
    return 0;
}

/* One that is missing is passed over, since a bucket's own rules may expire trajectories. */
static int get_episode(void *argument, size_t index, struct error *err)
{
    struct batch *batch = argument;
    AUTO_FREE char *key = bucket_spread_key("episodes", batch->ids[index]);
    int found = is_id(batch->ids[index]) ? bucket_record_get(key, &batch->records[index], err) : 0;
    const json_t *row = batch->records[index].head;

    if (found > 0 &&
        (!record_row_has(row, "id", batch->ids[index]) || !is_id(json_member_string(row, "run"))))
        return bucket_damaged(key, "is of another episode", err);
    return found;
}

/* Adds them under the run's claim, since whoever plays a run counts its positions in memory. */
static int add_episodes(struct catalog *catalog, char *const *ids, size_t count, uint64_t *added,
                        struct error *err)
{
    AUTO(batch_free) struct batch batch = {catalog, ids, .count = count};
    const char *run = NULL;

    if (bucket_each(count, get_episode, &batch, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        run = run ? run : json_member_string(batch.records[i].head, "run");
        if (batch.records[i].head && !record_row_has(batch.records[i].head, "run", run))
            return bucket_damaged("an episode", "is of another run", err);
        *added += batch.records[i].head != NULL;
    }

    int found = run ? get_run(catalog, run, err) : 0;

    if (found <= 0)
        return found < 0 || !run ? found : bucket_damaged("an episode's run", "is missing", err);

    struct claim *claim = claim_take(bucket_settings()->home, run, err);
    int result = claim ? catalog_transaction(catalog, write_episodes, &batch, err) : -1;

    claim_release(claim);
    return result;
}

static int fetch_run(struct catalog *catalog, const char *id, uint64_t *count, struct error *err)
{
    AUTO_FREE char *prefix = format_string("outcomes/%s/", id);
    AUTO_LISTING struct bucket_listing listing = {0};
    AUTO_STRINGS struct string_list missing = {0};
    int found = get_run(catalog, id, err);

    if (found <= 0 || claim_is_held(bucket_settings()->home, id))
        return found < 0 ? -1 : 0;
    if (bucket_list(prefix, &listing, err) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++) {
        const char *dash = strrchr(listing.entries[i].key, '-');

        found = dash ? has_episode(catalog, dash + 1, err) : 1;
        if (found < 0)
            return -1;
        if (!found)
            string_list_add(&missing, dash + 1);
    }
    for (size_t i = 0; i < missing.count; i += EPISODES_AT_ONCE) {
        if (add_episodes(catalog, missing.items + i, MIN(EPISODES_AT_ONCE, missing.count - i), count, err) <
            0)
            return -1;
    }
    return 0;
}

static int add_ids(const char *prefix, struct string_list *ids, struct error *err)
{
    AUTO_LISTING struct bucket_listing listing = {0};

    if (bucket_list(prefix, &listing, err) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++)
        string_list_add(ids, strrchr(listing.entries[i].key, '/') + 1);
    return 0;
}

static int oldest_first(const void *one, const void *other)
{
    int64_t first = ((const struct bucket_entry *)one)->written_at;
    int64_t second = ((const struct bucket_entry *)other)->written_at;

    return (first > second) - (first < second);
}

/* The home lists its runs in the order in which it got them. */
int journal_fetch_all(struct catalog *catalog, uint64_t *count, struct error *err)
{
    AUTO_LISTING struct bucket_listing runs = {0};

    if (bucket_list("runs/", &runs, err) < 0)
        return -1;
    if (runs.count > 0)
        qsort(runs.entries, runs.count, sizeof *runs.entries, oldest_first);
    for (size_t i = 0; i < runs.count; i++) {
        if (fetch_run(catalog, strrchr(runs.entries[i].key, '/') + 1, count, err) < 0)
            return -1;
    }
    return 0;
}

static int fetch_by_start(struct catalog *catalog, const char *start, bool may_be_episode, uint64_t *count,
                          struct error *err)
{
    AUTO_FREE char *of_runs = format_string("runs/%s", start);
    AUTO_FREE char *of_episodes = bucket_spread_key("episodes", start);
    AUTO_STRINGS struct string_list ids = {0};

    if (add_ids(of_runs, &ids, err) < 0)
        return -1;

    size_t runs = ids.count;

    if (may_be_episode && add_ids(of_episodes, &ids, err) < 0)
        return -1;
    if (ids.count > 1)
        return error_set(
            err, ERROR_INPUT,
            "more than one id in the store starts with \"%s\", such as %s and %s; give more of it", start,
            ids.items[0], ids.items[1]);
    if (ids.count == 0)
        return 0;
    return runs ? fetch_run(catalog, ids.items[0], count, err)
                : add_episodes(catalog, ids.items, 1, count, err);
}

/* Returns 1 if the home had it already, 0 if it has been fetched whole, or -1. */
static int find(struct catalog *catalog, const char *prefix, char id[ID_SIZE], bool *is_run, uint64_t *count,
                struct error *err)
{
    id[0] = '\0';
    if (journal_complete_id(catalog, prefix, id, is_run, err) == 0)
        return 1;
    if (!bucket_is_set() || id[0] || err->kind != ERROR_INPUT ||
        fetch_by_start(catalog, prefix, is_run != NULL, count, err) < 0)
        return -1;
    return journal_complete_id(catalog, prefix, id, is_run, err);
}

static bool was_fetched(struct catalog *catalog, const char *id)
{
    struct error ignored;

    return has_row(catalog, "SELECT 1 FROM fetched_runs WHERE id = ?", id, &ignored) != 0;
}

int journal_find_id(struct catalog *catalog, const char *prefix, char id[ID_SIZE], bool *is_run,
                    struct error *err)
{
    uint64_t count = 0;
    int had_it = find(catalog, prefix, id, is_run, &count, err);

    if (had_it > 0 && bucket_is_set() && was_fetched(catalog, id) && fetch_run(catalog, id, &count, err) < 0)
        log_warning("this home may have only a part of the run %s: %s", id, err->message);
    return had_it < 0 ? -1 : 0;
}

int journal_catch_up(struct catalog *catalog, const char *prefix, char id[ID_SIZE], struct error *err)
{
    uint64_t count = 0;
    int had_it = find(catalog, prefix, id, NULL, &count, err);

    if (had_it <= 0 || !bucket_is_set())
        return had_it < 0 ? -1 : 0;
    if (fetch_run(catalog, id, &count, err) < 0) {
        if (err->code != BUCKET_FAILED || was_fetched(catalog, id))
            return -1;
        log_warning("whatever other homes played of this run is played again: %s", err->message);
    }
    return 0;
}

int journal_fetch_run(struct catalog *catalog, const char *prefix, uint64_t *count, struct error *err)
{
    char id[ID_SIZE];
    int had_it = find(catalog, prefix, id, NULL, count, err);

    return had_it > 0 ? fetch_run(catalog, id, count, err) : had_it;
}
