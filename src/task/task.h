/* A task is a graph of steps. Every task format is read into this one shape, which is then only read. */
#pragma once

#include "base/file_tree.h"
#include "base/json.h"
#include "base/settings.h"
#include "grade/check.h"
#include "grade/scores.h"
#include "sandbox/network.h"
#include "task/service.h"
#include "world/plan.h"

#define SETUP_FOLDER "/rollcage-setup"
#define TESTS_CHECK "tests"
#define MANIFEST_WORLD "(world)"

/* Starts a sandbox. Later steps refer to it by this step's id. */
struct sandbox_step {
    char *image;          /* NULL when the image is built from `context`. */
    char *context;        /* An absolute folder that holds a Dockerfile, or NULL. */
    double build_timeout; /* Seconds, or INFINITY. */
    double
        entrypoint_wait; /* How many seconds the image's ENTRYPOINT may take before the next step starts. */
    struct resource_limits limits;
    struct string_list env;
    char *workdir; /* Or NULL. */
    bool graded;
    bool tests_in_image;
    char *copy_of;           /* The id of the sandbox whose files it starts with, or NULL. */
    struct service *service; /* Or NULL. */
    char *leader;            /* In a Compose project, the id of its `main`. Otherwise NULL. */
};

/* Starts the episode's world. A task has at most one, and task/stage.h builds it. */
struct world_step {
    struct world_plan *plan;
    char *folder;                   /* The task's, for messages. */
    char folder_version[HASH_SIZE]; /* Equal in all the rows or variants of one folder. */
    struct file_tree code;
    const char *main; /* "task.lua", "task.py" or NULL. Not owned. */
    uint64_t variant; /* From 1, or 0 if the task has no generator. */
};

/* Copies files from the task into a sandbox, owned by `user`. */
struct load_step {
    struct file_tree files;
    char *folder; /* NULL for the sandbox's workdir. */
};

/* Runs SETUP_FOLDER/setup.sh, which must succeed, and then removes that folder. */
struct setup_step {
    const char *role; /* The script's argument: "agent" or "grader". Not owned. */
};

/* Brings in an agent, or prompts those that have been brought in. */
struct agent_step {
    char *instruction; /* In a variant it is still a template, and may be NULL. */
    size_t instruction_line;
    char *role;                /* In the world, or NULL if there is none. */
    json_t *solution_calls;    /* Or NULL. */
    struct file_tree solution; /* With an executable solve.sh, or empty. */
    struct string_list solution_env;
    json_t *rules;         /* What a scripted speaker says, or NULL. */
    char *function;        /* The player in the task's code that is its solution, or NULL. */
    bool has_own_solution; /* The above are not the task's. */

    /* The ids of the agents that it may prompt or copy. A prompt's first gets the message; a second is the
     * user. */
    struct string_list others;
    json_t *images; /* A prompt's: [{mime_type, base64}], or NULL. */

    /* Of an agent step alone. */
    bool waits; /* It has no first message. */
    bool is_supporting;
    struct file_tree skills;
    char *skills_folder; /* One in its sandbox, in place of those. Or NULL. */
    json_t *mcp_servers; /* As in an assignment, or NULL. */
};

struct artifact {
    char *path;                 /* Absolute, or relative to the source sandbox's workdir. It may not exist. */
    struct string_list exclude; /* Patterns, as tar's --exclude takes them. */
};

/* Copies artifacts from the sandbox `from` to the same paths. */
struct collect_step {
    char *from;       /* With NULL, they are read from the step's sandbox into its value. */
    bool ends_source; /* Its processes are stopped first, and it is destroyed afterwards. */
    struct artifact *artifacts;
    size_t artifact_count;
};

/* A type of step that a task or its bundle brings: a program, or else an executable. */
struct custom_step {
    struct file_tree files;
    char *name;
    char *main;  /* A path among them. */
    char *label; /* Their folder, for messages. */
    char *place; /* Of the step's arguments, likewise. */
    char version[HASH_SIZE];
};

/* Runs checks. See task/reward.h for what becomes of their scores. */
struct grade_step {
    struct check_list checks;
    struct string_list env;
    enum combination combine;
    /* The least that each named reward of its test.sh must be, or the steps that are left are skipped. Or
     * NULL. */
    json_t *thresholds;
    bool ends_sandbox;  /* And its sidecars. */
    bool counts_as_one; /* Beside other steps' scores, in place of its checks. */
};

struct scoring {
    enum combination combine;
    char *reward_key;         /* The one score that is the reward, or NULL. */
    double floor;             /* The reward of an agent that keeps a grader from giving one. */
    bool reports_reward_file; /* The outcome's `rewards` is what TESTS_CHECK wrote, and not the named scores.
                               */
};

enum step_type {
    STEP_WORLD,
    STEP_SANDBOX,
    STEP_LOAD,
    STEP_SETUP,
    STEP_HEALTH,
    STEP_AGENT,
    STEP_PROMPT,
    STEP_TURNS,
    STEP_RUN,
    STEP_COLLECT,
    STEP_GRADE,
    STEP_CLOCK,
    STEP_TRIGGERS,
    STEP_ACCESS,
    STEP_CALL,
    STEP_CHECKPOINT,
    STEP_FORK,
    STEP_REVIEW,
    STEP_CHECK,
    STEP_CUSTOM,
    STEP_TYPE_COUNT,
};

struct step {
    char *id;
    enum step_type type;
    size_t *needs; /* The indexes of the steps that must finish first, each below its own. */
    size_t need_count;
    char *sandbox;                 /* The id of the sandbox step that it acts on. NULL if there is none. */
    char *user;                    /* Whom it acts as. NULL for the image's user. */
    double timeout;                /* Seconds, or INFINITY. */
    struct network_policy network; /* Of its sandbox, from this step on. */

    json_t *fields;   /* Its kind's keys, with their placeholders unfilled; see play_fields(). Or NULL. */
    json_t *when;     /* It is skipped if this comes to nothing. Or NULL. */
    bool tolerated;   /* The episode goes on after a failure of the step's own. */
    uint64_t retries; /* How often a failure goes back to the step at the index `retry_from`. */
    size_t retry_from;
    bool is_shared; /* It comes before the fork, and so runs once for a group. */
    union {
        struct world_step world;
        struct sandbox_step start;
        struct load_step load;
        struct setup_step setup;
        struct image_healthcheck health; /* With no test, it waits for the sandbox's own check. */
        struct agent_step agent;
        struct collect_step collect;
        struct custom_step custom;
        struct grade_step grade;
    };
};

struct task {
    char *name;
    char version[HASH_SIZE]; /* A hash of `manifest`. */
    json_t
        *manifest; /* Each file's path in the task folder, "(row)" or "(world)", to a hash of its content. */
    json_t *versions;            /* From version_to_json(). Shared by a folder's tasks, and never changed. */
    struct string_list warnings; /* Recorded in each outcome. */
    struct step *steps;          /* Each comes after those that it needs. */
    size_t step_count;
    struct scoring scoring;
    bool has_rounds; /* Agents and graders take turns, and each turn starts from the last one's work. */
    json_t *waivers; /* For the audit: [{finding, reason, tasks?}], or NULL. */
    json_t *row;     /* A data set's, or NULL. */
    unsigned references;
};

void custom_step_free(struct custom_step *custom);

/* An empty task with one reference. */
struct task *task_new(const char *name);
/* Appends a zeroed step with no timeout, which needs the step before it. The next call may move it. */
struct step *task_add_step(struct task *task, enum step_type type, const char *id);
/* The first of its type, or NULL. */
const struct step *task_find_step(const struct task *task, enum step_type type);
/* Whether its member of the union is `agent`. */
bool step_involves_agents(const struct step *step);
/* The index of the step with this id, which must exist. */
size_t task_step_index(const struct task *task, const char *id);
/* A new array with the ids of the steps that it waits for, less those that another of them waits for. */
json_t *task_needs_to_json(const struct task *task, const struct step *step);
/* Sets `marks[i]` for the step at `index` and for each step that it needs, however indirectly. */
void task_mark_ancestors(const struct task *task, size_t index, bool *marks);
struct task *task_retain(struct task *task);
/* Frees it with the last reference. Accepts NULL. */
void task_release(struct task *task);
