#include "rollout/recorder.h"

#include "base/fiber.h"
#include "rollout/bucket_journal.h"
#include "rollout/live/flights.h"

/* Under load, commits start this far apart, so that one flush to the disk serves many episodes. */
#define COMMIT_INTERVAL (100 * MILLISECOND)

/* The queue's bounds. As much again may be in the batch that is being committed. */
#define MOST_ENTRIES 256
#define MOST_BYTES (16 * MIB)

/* Roughly what jansson spends on a value besides its text. */
#define VALUE_OVERHEAD 80

struct entry_queue {
    struct journal_entry *entries;
    size_t count;
    size_t bytes;
};

struct recorder {
    struct catalog *catalog;
    struct run_record *run;
    struct recorder_hooks hooks;
    struct fiber *fiber;

    struct entry_queue waiting;
    struct condition has_work;
    struct condition has_room;
    bool finishing;
    bool journal_failed;
    bool delivery_failed;
};

struct commit {
    struct recorder *recorder;
    struct entry_queue batch;
    struct outcome_lines lines;
};

static size_t weigh(json_t *value)
{
    size_t bytes = VALUE_OVERHEAD + json_string_length(value);

    for (size_t i = 0; i < json_array_size(value); i++)
        bytes += weigh(json_array_get(value, i));
    for (void *member = json_object_iter(value); member; member = json_object_iter_next(value, member))
        bytes += json_object_iter_key_len(member) + weigh(json_object_iter_value(member));
    return bytes;
}

static bool is_full(const struct entry_queue *queue)
{
    return queue->count >= MOST_ENTRIES || queue->bytes >= MOST_BYTES;
}

void recorder_add(struct recorder *recorder, const struct journal_entry *entry)
{
    struct entry_queue *queue = &recorder->waiting;

    flight_land(entry->flight);
    while (is_full(queue))
        condition_wait_shielded(&recorder->has_room, NO_DEADLINE);
    queue->entries = grow_array(queue->entries, queue->count, sizeof *queue->entries);
    queue->entries[queue->count++] = *entry;
    queue->bytes += weigh(entry->episode.outcome.rewards) + weigh(entry->manifest);
    for (size_t i = 0; i < entry->episode.trajectory.count; i++)
        queue->bytes += weigh(entry->episode.trajectory.events[i].data);
    if (queue->count == 1 || is_full(queue))
        condition_wake_all(&recorder->has_work);
}

/* Offloaded. */
static int commit_batch(void *argument, struct error *err)
{
    struct commit *commit = argument;
    struct recorder *recorder = commit->recorder;
    struct entry_queue *batch = &commit->batch;

    if (recorder->journal_failed)
        return 0;
    return journal_append(recorder->catalog, recorder->run, batch->entries, batch->count, &commit->lines,
                          err);
}

/* Offloaded. */
static int free_batch(void *argument, struct error *err)
{
    struct entry_queue *batch = argument;

    (void)err;
    for (size_t i = 0; i < batch->count; i++)
        journal_entry_free(&batch->entries[i]);
    free(batch->entries);
    return 0;
}

static void offer_batch(const struct entry_queue *batch)
{
    AUTO_STRINGS struct string_list ids = {0};

    for (size_t i = 0; i < batch->count; i++)
        string_list_add(&ids, batch->entries[i].episode.outcome.episode);
    bucket_journal_offer(&ids);
}

static void commit_waiting(struct recorder *recorder)
{
    const struct recorder_hooks *hooks = &recorder->hooks;
    struct commit commit = {.recorder = recorder, .batch = recorder->waiting};
    struct error err;

    recorder->waiting = (struct entry_queue){0};
    condition_wake_all(&recorder->has_room);
    if (fiber_offload(commit_batch, &commit, &err) < 0) {
        recorder->journal_failed = true;
        hooks->failed(hooks->context, &err);
    }
    /* Watchers read the episodes until now, when the journal has them. */
    for (size_t i = 0; i < commit.batch.count; i++)
        flight_end(commit.batch.entries[i].flight);
    if (bucket_is_set())
        offer_batch(&commit.batch);
    fiber_offload(free_batch, &commit.batch, &err);
    if (commit.lines.count > 0 && !recorder->delivery_failed &&
        hooks->durable(hooks->context, &commit.lines, &err) < 0) {
        recorder->delivery_failed = true;
        hooks->failed(hooks->context, &err);
    }
    outcome_lines_free(&commit.lines);
}

static void record(void *argument)
{
    struct recorder *recorder = argument;
    deadline_t next_commit = 0;

    while (recorder->waiting.count > 0 || !recorder->finishing) {
        if (recorder->waiting.count == 0) {
            condition_wait_shielded(&recorder->has_work, NO_DEADLINE);
        } else if (clock_now() < next_commit && !recorder->finishing && !is_full(&recorder->waiting)) {
            condition_wait_shielded(&recorder->has_work, next_commit);
        } else {
            next_commit = clock_now() + COMMIT_INTERVAL;
            commit_waiting(recorder);
        }
    }
}

struct recorder *recorder_start(struct catalog *catalog, struct run_record *run, struct recorder_hooks hooks)
{
    struct recorder *recorder = allocate(sizeof *recorder);

    *recorder = (struct recorder){.catalog = catalog, .run = run, .hooks = hooks};
    recorder->fiber = fiber_start(record, recorder);
    return recorder;
}

void recorder_finish(struct recorder *recorder)
{
    recorder->finishing = true;
    condition_wake_all(&recorder->has_work);
    fiber_join(recorder->fiber);
    free(recorder);
}
