/* One pass through a task's steps, and what its steps share. */
#pragma once

#include "base/fiber.h"
#include "grade/reward.h"
#include "sandbox/files.h"
#include "task/door.h"
#include "task/runner.h"
#include "task/values.h"

/* What became of connections and look-ups. A zeroed struct is empty. */
struct traffic {
    struct network_failures failures;
    struct string_list successes;
};

enum slot_state {
    SLOT_WAITING,
    SLOT_RUNNING,
    SLOT_DONE, /* Or skipped, or failed and tolerated. */
};

/* What one step has come to. A fork copies the sandbox's files, `value` and `memory`. */
struct slot {
    enum slot_state state;
    int64_t started; /* clock_now(), when it began to run. */
    uint64_t retries;
    bool is_past;       /* The play's past stands for it, so it does not run. */
    bool follows_agent; /* It ended after an agent had acted. */
    json_t *value;      /* An object that later steps can read, or NULL. */
    json_t *memory;     /* The same, for its own kind alone. */

    /* Of a sandbox step. */
    struct sandbox *box;
    struct entrypoint *entrypoint;
    struct member *member; /* Its place in the play's subnet, if that has one. */
    bool was_worked_in;    /* By an agent. */
    bool is_swayed;        /* It has been given an agent's files, or values that an agent may have chosen. */
    bool is_being_graded;
    struct condition was_graded;
    struct doorway doorway;

    /* Of the steps that involve agents. */
    bool is_busy; /* This step's agent is at work. */
    struct condition freed;
    struct resident resident;
    bool support_failed; /* A supporting agent broke down in this step, which is never the run's agent's
                            doing. */
};

/* A server that died during a play. */
struct casualty {
    size_t step;
    double lived;          /* Seconds. */
    bool was_within_reach; /* Of an agent. */
    struct error cause;
};

struct play {
    const struct runner *runner;
    const struct task *task;
    struct episode *episode;
    const struct task_images *images;
    const struct stage *stage; /* Or NULL. */
    bool without_agent;        /* The pass that grades the untouched start state. */
    bool is_shared_part;       /* The pass that runs a group's shared steps, and no others. */
    bool stops_before_agent;
    /* The runner's five, in the episode's own pass alone. */
    const struct episode_store *kept;
    const struct episode_checkpoint *origin;
    const struct watcher *watcher;
    const struct turn_listener *turns;
    const struct turn_point *point;
    const struct step *resumed_step; /* The one that was under way at that, until its agent goes on. */
    const struct past *past;         /* See task/past.h. Or NULL. */
    bool is_refused;                 /* That is not enough to grade. */

    struct world *world;           /* Or NULL. */
    struct slot *slots;            /* One for each step. */
    struct group *group;           /* Held while its sandboxes last, or NULL. */
    struct subnet *subnet;         /* NULL unless the task has services. */
    struct shared_volume *volumes; /* Likewise, until one is used. */
    struct casualty *casualty;     /* Or NULL. It outlasts the slots. */
    bool agent_has_acted;
    bool is_cut_short;      /* A grade was under its thresholds. */
    json_t *grades;         /* What each grade step has scored, by its id; or NULL. */
    struct verdict verdict; /* Set once all the steps have run. */
    struct traffic grading_traffic;
    struct string_list successes; /* As in that, but of every step. */
    bool failed_to_prepare;
};

/* Gives it its slots. */
void play_begin(struct play *play);
/* Destroys its sandboxes, its world and its slots. The verdict and the traffic stay. */
void play_end(struct play *play);
/* Frees those too. */
void play_free(struct play *play);

struct slot *play_slot(const struct play *play, const struct step *step);
struct slot *play_slot_named(const struct play *play, const char *id);
/* The sandbox that a step acts on, or NULL. */
struct sandbox *play_sandbox(const struct play *play, const struct step *step);
/* Its files, as the step's user and within the step's time, or an hour if that has no limit. */
struct file_access play_files(const struct play *play, const struct step *step);
/* The image of a sandbox step. */
const struct image *play_image(const struct play *play, const struct step *start);
/* Destroys the sandbox that the step at this index made, if it still has one. */
void play_end_sandbox(struct play *play, size_t index);
/* Ends its sandbox, and drops its value and its memory. */
void play_clear_slot(struct play *play, size_t index);

/* Whether an agent has had a hand in what a sandbox holds. */
bool slot_bears_agents_work(const struct slot *place);

/* Whether the first agent step has begun, even in a pass without the agent. */
bool play_has_met_agent(const struct play *play);

/* The row's columns or the variant's parameters, or NULL. Borrowed. */
json_t *play_parameters(const struct play *play);
/* Those, and the values of its steps. */
struct value_source play_values(const struct play *play);
/* A new object with the step's fields, in which placeholders are filled as each field's type says. */
json_t *play_fields(const struct play *play, const struct step *step, struct error *err);
/* The same for any value, as for a FIELD_VALUE. */
json_t *play_fill(const struct play *play, json_t *template, struct error *err);
/* Sets the step's value, an object that it takes over. */
void play_give(struct play *play, const struct step *step, json_t *value);

/* Tells its watcher, if it has one. `scores` may be NULL. */
void play_show(struct play *play, const struct step *step, enum step_moment moment, json_t *scores);
PRINTF_LIKE(2) void play_note(struct play *play, const char *format, ...);
/* Makes a limit that a sandbox has met the agent's reason for stopping. Returns whether it had met one. */
bool play_note_exhaustion(struct play *play, struct sandbox *box);
