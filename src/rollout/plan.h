/*
 * Which episodes a run has still to play. The tasks are read twice, a batch at a time: once to check and
 * count them all before anything runs, and once more just ahead of the workers. If any has a
 * world, a pass between those builds each one.
 */
#pragma once

#include "rollout/changes.h"
#include "task/runner.h"
#include "task/source.h"

#define BATCH_TASKS 32
#define BATCH_TICKETS 256

/* One of a run's agents. */
struct player {
    struct agent *agent;
    const char *script;          /* Its file, or NULL. */
    char script_hash[HASH_SIZE]; /* Or "". */
    bool script_changed;         /* Since an earlier episode, as the first pass found. */
};

/* One episode to play. */
struct ticket {
    struct task *task; /* A reference of its own. */
    uint64_t repeat;
    uint64_t attempt;
    size_t player;
};

struct ticket_batch {
    struct ticket tickets[BATCH_TICKETS];
    size_t count;
};

/* What the first pass found. */
struct survey {
    uint64_t tasks;
    uint64_t pending;     /* Episodes to play. */
    uint64_t unattempted; /* Those of them that have no outcome at all. */
    uint64_t outdated;    /* Finished episodes whose task or script has changed since. */
    bool has_worlds;
    bool needs_sandboxes;
    bool needs_store;
    bool needs_judge;
    bool needs_math;
    struct changes changes;
};

struct plan {
    /* Set by the caller, and borrowed. */
    struct task_source *source;
    uint64_t repeats;
    struct player *players; /* Set by engine_open(). */
    size_t player_count;
    struct catalog *history; /* A connection of the plan's own when a run is resumed, and otherwise NULL. */
    const struct run_record *run;
    bool rerun_changed;

    struct survey survey;

    /* The tasks in hand, and the next episode among them. */
    struct task *tasks[BATCH_TASKS];
    size_t task_count;
    size_t next_task;
    uint64_t next_repeat;
    size_t next_player;
    bool source_ended;
};

/* The first pass. A bad task, or none at all, is ERROR_INPUT. These three suspend the calling fiber. */
int plan_survey(struct plan *plan, const struct runner *runner, struct error *err);
/* The pass between, once the runner has its stages. */
int plan_check_worlds(struct plan *plan, const struct runner *runner, struct error *err);
/* The second pass: fills the batch, which stays empty only at the end or on failure. */
int plan_next(struct plan *plan, struct ticket_batch *batch, struct error *err);
/* `runner` with that player's agent. */
struct runner plan_runner(const struct plan *plan, const struct runner *runner, size_t player);
/* The entry of a new episode, with what its outcome has before it begins. `agent` is the player's name. */
struct journal_entry plan_begin_entry(const struct plan *plan, const struct ticket *ticket, const char *run,
                                      const char *agent, uint64_t seed);
void plan_free(struct plan *plan);
