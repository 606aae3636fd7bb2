/* Plays a task's steps as one episode. */
#pragma once

#include "agent/agent.h"
#include "episode/turn_point.h"
#include "grade/tools.h"
#include "task/stage.h"
#include "task/watcher.h"

#define PASSING_REWARD 1

/* Is offered a turn point before each turn of the run's agent at which one can be taken. */
struct turn_listener {
    bool (*wants)(void *context, uint64_t turn);
    /* It may take over what the point holds. */
    int (*take)(void *context, struct turn_point *point, struct error *err);
    void *context;
    struct checkpoints *checkpoints;
};

/* What episodes run with. All of it is borrowed. */
struct runner {
    const struct settings *settings;
    struct image_store *images;
    struct task_builds *builds; /* See task/images.h. */
    struct provider *provider;  /* NULL if no task needs one. */
    struct agent *agent;
    struct casting *casting; /* Or NULL. */
    struct stages *stages;
    struct groups *groups; /* See task/group.h. */
    struct grading_tools grading;
    uint64_t seed;    /* The run's. */
    bool is_driver;   /* It only checks tasks, and others have their images. */
    bool skips_files; /* Nobody will read which files its agents changed. */

    const struct episode_store *store;       /* NULL if runner_needs_store() was false of every task. */
    const struct episode_store *kept;        /* Where each episode's checkpoint goes, or NULL. */
    const struct episode_checkpoint *origin; /* What episodes start from, or NULL. */
    const struct watcher *watcher;           /* Or NULL. */
    const struct turn_listener *turns;       /* Or NULL. */
    const struct turn_point
        *point;       /* What episodes go on from, or NULL. It must last until their agents have. */
    bool is_resuming; /* From that, in the place of its episode. Otherwise they are forks of it. */
};

/* The images of a task's sandbox steps, in their order, each of them held. A zeroed struct has none. */
struct task_images {
    const struct image **items;
    size_t count;
};

/* What an agent has done. All of it is borrowed. */
struct past {
    const struct episode *episode;
    const struct episode_checkpoint *checkpoint; /* Taken when it stopped, or NULL. */
};

/* Whether the task, its world or its code needs a provider. */
bool runner_needs_sandboxes(const struct task *task);
/* Whether it has a world, or a type of step that is a program. */
bool runner_needs_stages(const struct task *task);
/* Whether its steps take checkpoints. */
bool runner_needs_store(const struct task *task);
/*
 * These check a task before a run starts, and what is wrong with it is ERROR_INPUT. The first fetches and
 * runs nothing: it finds an image that is sure to fail, and, without a world, that the agent cannot play the
 * task. The second does the rest for a task with a world, which it builds.
 */
int runner_check(const struct runner *runner, const struct task *task, struct error *err);
int runner_check_world(const struct runner *runner, const struct task *task, struct error *err);

/*
 * Runs in the calling fiber and always leaves exactly one outcome, `cancelled` if the fiber is. The caller
 * has filled the outcome's run, episode, task, task_version, agent, repeat, attempt and seed. No sandbox
 * remains on return.
 */
void runner_play(const struct runner *runner, const struct task *task, const struct task_images *images,
                 struct episode *episode);
/* In its place, for an episode whose images could not be had. */
void runner_give_up(const struct task *task, const struct error *failure, struct episode *episode);
/*
 * As runner_play(), but no agent acts: the task's later steps grade what `past` left. The caller has also
 * filled the outcome's stop. If the past is not enough for that, the episode ends as by runner_refuse().
 */
void runner_regrade(const struct runner *runner, const struct task *task, const struct task_images *images,
                    const struct past *past, struct episode *episode);
/* Ends an episode that cannot be regraded, as an error that is nobody's fault. */
void runner_refuse(const char *reason, struct episode *episode);
