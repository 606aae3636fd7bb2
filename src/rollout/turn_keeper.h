/* Plays an episode with the turn points that its run asks for, and goes on from one after an interruption. */
#pragma once

#include "rollout/options.h"
#include "task/runner.h"

/* Set the first members, which are borrowed. */
struct turn_keeper {
    const struct run_options *options;
    const struct episode_store *store;
    size_t agent;      /* Which of the run's. */
    bool is_resumable; /* Another episode would take its place if it were lost. */
    bool has_past;     /* It may be taking the place of one. */
    /* Or NULL. Its points go by this name and its place after `first_repeat`, and not by its run. */
    const char *lineage;
    uint64_t first_repeat;
    /* Or NULL. It is given the points that it asks for, which are not stored for that. */
    const struct turn_listener *asker;

    struct episode *episode;
    char *resumes;
    int64_t last_stored;
    bool has_stored;
};

/* As runner_play(). */
void turn_keeper_play(struct turn_keeper *keeper, const struct runner *runner, const struct task *task,
                      const struct task_images *images, struct episode *episode);
/* For an episode that left `has_stored` set, and whose place no other will take after all. */
void turn_keeper_retire(const struct turn_keeper *keeper, const char *run, const char *task, uint64_t repeat);
