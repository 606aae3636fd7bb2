/* What the journal holds of each task of a run. Calls block. */
#pragma once

#include "rollout/journal.h"

/* Of one agent's last attempts at a task. */
struct task_tally {
    char *task;
    uint64_t episodes;
    uint64_t scored;
    uint64_t solved; /* With a reward of 1 or more, as for pass@k. */
    double lowest;   /* These two are 0 if none was scored. */
    double highest;
};

struct task_tallies {
    struct task_tally *items;
    size_t count;
};

/* Fills a zeroed struct with the next few hundred tasks, by name, after the name `after`; none at the end. */
int task_tallies_read(struct task_tallies *tallies, struct catalog *catalog, const struct run_record *run,
                      size_t agent, const char *after, struct error *err);
void task_tallies_free(struct task_tallies *tallies);

/* Whether an episode's task had a file of this name, in any folder, under environment/. Returns 1, 0 or -1.
 */
int task_gave_file(struct catalog *catalog, const char *episode, const char *name, struct error *err);
