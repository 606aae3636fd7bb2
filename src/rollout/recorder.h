/*
 * Takes finished episodes from the workers, so that none of them waits for the disk. One fiber commits them
 * to the journal in batches, off the loop, and only then passes their outcomes on.
 */
#pragma once

#include "rollout/journal.h"

/* Called in the recorder's fiber. */
struct recorder_hooks {
    /* Is given outcomes once they are durable. While it waits, the queue fills and then the workers wait. */
    int (*durable)(void *context, const struct outcome_lines *lines, struct error *err);
    /* After a failure of `durable`, episodes are still journaled. After one of the journal they are dropped.
     */
    void (*failed)(void *context, const struct error *err);
    void *context;
};

struct recorder;

/* Has the sole use of `catalog`, and advances `run->outcomes`, until it is finished. */
struct recorder *recorder_start(struct catalog *catalog, struct run_record *run, struct recorder_hooks hooks);
/* Takes over what the entry holds, its flight too. Waits while the queue is full, even in a cancelled fiber.
 */
void recorder_add(struct recorder *recorder, const struct journal_entry *entry);
/* Waits until all that was added has been dealt with, and frees the recorder. */
void recorder_finish(struct recorder *recorder);
