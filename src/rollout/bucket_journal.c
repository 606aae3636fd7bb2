#include "rollout/bucket_journal.h"

#include <inttypes.h>
#include <pthread.h>

#include "base/fiber.h"
#include "store/bucket/rows.h"

#define EPISODES_AT_ONCE 64
#define RUNS_REMEMBERED 256

/* The runs whose records this process has sent. */
static struct {
    pthread_mutex_t lock;
    struct string_list ids;
} known = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool is_known(const char *run)
{
    pthread_mutex_lock(&known.lock);

    bool has_it = string_list_has(&known.ids, run);

    pthread_mutex_unlock(&known.lock);
    return has_it;
}

static int send_run(struct catalog *catalog, const char *id, struct error *err)
{
    AUTO_JSON json_t *runs = record_rows_read(
        catalog, catalog_query(catalog, err, "SELECT id, created, planned FROM runs WHERE id = ?", "s", id),
        err);
    AUTO_JSON json_t *options =
        runs ? record_rows_read(catalog,
                                catalog_query(catalog, err,
                                              "SELECT position, name, value FROM run_options"
                                              " JOIN runs ON run = number WHERE id = ? ORDER BY position",
                                              "s", id),
                                err)
             : NULL;

    if (!options || json_array_size(runs) == 0)
        return options ? 0 : -1;

    AUTO_BUCKET_RECORD struct bucket_record record = {
        .head = json_pack("{s:O, s:O}", "run", json_array_get(runs, 0), "options", options)};
    AUTO_FREE char *key = format_string("runs/%s", id);

    if (bucket_record_put(key, &record, err) < 0)
        return -1;
    pthread_mutex_lock(&known.lock);
    if (known.ids.count == RUNS_REMEMBERED)
        string_list_free(&known.ids);
    string_list_add(&known.ids, id);
    pthread_mutex_unlock(&known.lock);
    return 0;
}

static int send_runs(struct catalog *catalog, const struct string_list *ids, struct error *err)
{
    return send_run(catalog, ids->items[0], err);
}

const struct sent_kind sent_runs = {"run", "SELECT id FROM runs", .send = send_runs};

struct shipment {
    const struct string_list *ids;
    pthread_mutex_t lock; /* For the connection. */
    struct catalog *catalog;
};

static int read_events(struct catalog *catalog, const char *id, struct buffer *events, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err, "SELECT events FROM episodes JOIN trajectories ON episode = number WHERE id = ?", "s",
        id);
    int found = catalog_step(catalog, query, err);

    if (found > 0) {
        const void *bytes = sqlite3_column_blob(query, 0);

        buffer_append(events, bytes, (size_t)sqlite3_column_bytes(query, 0));
    }
    return found;
}

/* Returns 1, 0 or -1. The run's record goes first, so that no reader finds an episode without its run. */
static int pack_episode(struct catalog *catalog, const char *id, struct bucket_record *record,
                        struct error *err)
{
    AUTO_JSON json_t *rows = record_rows_read(
        catalog,
        catalog_query(
            catalog, err,
            "SELECT episodes.id AS id, runs.id AS run, planned, position, agent, task, task_version,"
            " repeat, attempt, row_hash, script_hash, status, reward, stop, fault, error, turns,"
            " input_tokens, cached_tokens, output_tokens, cost, outcome, hash AS manifest, files"
            " FROM episodes JOIN runs ON run = runs.number"
            " JOIN manifests ON manifest = manifests.number WHERE episodes.id = ?",
            "s", id),
        err);
    const char *run = json_member_string(json_array_get(rows, 0), "run");

    if (!run)
        return rows ? 0 : -1;
    record->head = json_incref(json_array_get(rows, 0));
    if (!is_known(run) && send_run(catalog, run, err) < 0)
        return -1;
    return read_events(catalog, id, &record->rest, err);
}

static int send_episode(void *argument, size_t index, struct error *err)
{
    struct shipment *shipment = argument;
    const char *id = shipment->ids->items[index];
    AUTO_BUCKET_RECORD struct bucket_record record = {0};

    pthread_mutex_lock(&shipment->lock);

    int found = pack_episode(shipment->catalog, id, &record, err);

    pthread_mutex_unlock(&shipment->lock);
    if (found <= 0)
        return found;

    AUTO_FREE char *key = bucket_spread_key("episodes", id);
    AUTO_FREE char *place =
        format_string("outcomes/%s/%012" PRIu64 "-%s", json_member_string(record.head, "run"),
                      (uint64_t)json_member_number(record.head, "position", 0), id);

    if (bucket_record_put(key, &record, err) < 0)
        return -1;
    return bucket_put(place, &(struct bucket_body){"\n", .size = 1}, err);
}

static int send_episodes(struct catalog *catalog, const struct string_list *ids, struct error *err)
{
    return bucket_each(ids->count, send_episode, &(struct shipment){ids, PTHREAD_MUTEX_INITIALIZER, catalog},
                       err);
}

const struct sent_kind sent_episodes = {"episode", "SELECT id FROM episodes", send_episodes,
                                        EPISODES_AT_ONCE};

/* Whoever finds no batch under way sends all that have gathered. */
static struct {
    struct string_list gathered;
    uint64_t begun;
    uint64_t ended;
    struct condition changed;
} batches;

static void send_gathered(void *unused)
{
    AUTO_STRINGS struct string_list ids = batches.gathered;
    struct error err;

    (void)unused;
    batches.gathered = (struct string_list){0};
    if (unsent_send(&sent_episodes, &ids, &err) < 0)
        unsent_warn(&err);
}

void bucket_journal_offer(const struct string_list *episodes)
{
    uint64_t own = batches.begun + 1;

    string_list_extend(&batches.gathered, episodes);
    while (batches.ended < own) {
        if (batches.begun > batches.ended) {
            condition_wait_shielded(&batches.changed, NO_DEADLINE);
            continue;
        }
        batches.begun++;
        fiber_join(fiber_start(send_gathered, NULL));
        batches.ended++;
        condition_wake_all(&batches.changed);
    }
}
