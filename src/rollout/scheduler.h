/* Plays a plan's episodes on worker fibers and journals them. It keeps nothing for an episode that is over.
 */
#pragma once

#include "rollout/live/flights.h"
#include "rollout/options.h"
#include "rollout/plan.h"

/* Is given a run's outcomes in order, once they are durable. It may suspend; the run then slows to its pace.
 */
struct listener {
    int (*deliver)(void *context, const struct outcome_lines *lines, struct error *err);
    void *context;
};

/* Counts only the episodes that this process plays. */
struct progress {
    uint64_t ended;
    uint64_t by_status[STATUS_COUNT];
    uint64_t fetching; /* Tasks whose images are on their way. */
};

/* All of it is borrowed. */
struct schedule {
    const struct runner *runner;
    const struct run_options *options;
    const struct episode_store *store;
    struct plan *plan;
    uint64_t workers;
    struct catalog *journal;
    struct run_record *run;
    struct listener listener;
    struct progress *progress;
    struct flights *flights;
};

/*
 * Returns when every episode that began has been dealt with. Cancelling the calling fiber, or a failure of
 * the journal or the listener, cancels the running episodes. If a task no longer loads, they finish.
 */
int scheduler_play(const struct schedule *schedule, struct error *err);

/* Before and after each episode, wherever it is played. `agents` are as the run stores their names. */
struct journal_entry schedule_begin_entry(const struct schedule *schedule, const struct ticket *ticket,
                                          const struct string_list *agents);
void schedule_end_entry(const struct schedule *schedule, struct journal_entry *entry);
