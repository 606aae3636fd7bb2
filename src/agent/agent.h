/* Agents: whatever acts in an episode. One agent serves all the episodes of a run at once. */
#pragma once

#include "base/file_tree.h"
#include "episode/episode.h"
#include "sandbox/sandbox.h"
#include "world/program.h"
#include "world/world.h"

/* From the command line. Strings are borrowed. A NULL string, a NAN or a count of 0 means not given. */
struct agent_options {
    const char *name; /* As --agent spells it. */

    const struct string_list *places; /* Absolute folders, in whose bundles a name is looked for. Or NULL. */

    const char *model; /* For an agent whose name gives none. */
    const char *base_url;
    const char *api; /* Otherwise it follows from the model's name and the variables. */
    const char *system_prompt;
    const char *extra_body; /* A JSON object to merge into each request. */
    double temperature;
    double top_p;
    uint64_t top_k;
    uint64_t max_output_tokens; /* Per reply. */
    bool send_seed;
    bool tokens; /* Keep the ids and log-probabilities that the server reports. */

    /* Budgets for an episode. */
    uint64_t max_turns;
    uint64_t max_tokens;
    double max_cost;
    double input_price; /* US dollars for a million tokens. */
    double output_price;

    double max_retries;     /* Per model call; 0 is a value here. */
    double request_timeout; /* Seconds. */

    bool is_cast;    /* It is not the run's agent. */
    bool is_stepped; /* A caller is there to take the turns of the agent `step`. */

    const char *a2a_listen; /* HOST:PORT, where an A2A agent finds its tools. */
};

/* A task's reference solution: a script for its sandbox, and then calls or a function. Each may be NULL. */
struct solution {
    const struct file_tree *files; /* Holds an executable solve.sh, or is empty. */
    const struct string_list *env;
    const json_t *calls; /* From calls_parse(). */
    struct program *program;
    const struct function *function;
    json_t *parameters;
    bool is_player;          /* The function is run for every message, and not only the first. */
    const json_t *rules;     /* A speaker's, in place of all the above. */
    bool is_for_one_message; /* Otherwise each message plays what the earlier ones have left of it. */
};

/* What a task has for an agent, known before any episode. All of it is borrowed. */
struct offer {
    const char *task;
    bool has_sandbox;
    const struct world *world; /* Or NULL. */
    const char *role;
    struct solution solution;
    bool needs_no_solution; /* Its messages bring their own. */
    bool is_recalled;       /* It may get more than one. */
    bool has_peers;
    bool has_skills;
    const json_t *mcp_servers; /* As in an assignment, or NULL. */
};

/* The agents that one can ask. */
struct peers {
    const json_t *ids;
    /* Sets `*answer` to a new string, or NULL if there was none. It fails as agent_run() does. */
    int (*ask)(void *context, const char *id, const char *text, deadline_t deadline, json_t **answer,
               struct error *err);
    void *context;
};

/* What an agent keeps between two messages that is not data, such as a server. A zeroed struct is empty. */
struct resident {
    void *state;
    void (*release)(void *state);
};

/* Call it before the agent's sandbox is destroyed. */
void resident_release(struct resident *resident);

/* Through these an agent lets its task take a turn point. */
struct boundaries {
    bool (*is_wanted)(void *context);
    /* `progress` is all that the agent needs to go on. It stands for so many processes, such as its shell. */
    int (*take)(void *context, json_t *progress, size_t processes, struct error *err);
    void *context;
};

struct task_servers;

/* What an agent is given with one message. All of it is borrowed. */
struct assignment {
    struct episode *episode;
    struct sandbox *box; /* Or NULL. */
    const char *user;    /* Or NULL. */
    struct world *world; /* Or NULL. */
    const char *role;
    const char *instruction;
    deadline_t deadline;
    struct solution solution; /* For the oracle, and a script that asks for its solve.sh. */

    /* Each of these may be NULL. */
    json_t *memory; /* An object that lasts from one prompt to the next. It has all that the agent needs to go
                       on. */
    const char *system_prompt;      /* The task's, which comes after the user's own. */
    const struct file_tree *skills; /* A folder for each, with a SKILL.md. */
    const char *skills_folder;      /* One in the sandbox, which agent_run() reads into `skills`. */
    /* As the sandbox reaches them: [{name, transport, url?, headers?, command?, args?}]. */
    const json_t *mcp_servers;
    struct task_servers *servers; /* The same, which agent_run() connects to unless the agent does. */
    const json_t *images;         /* With the instruction: [{mime_type, base64}]. */
    const struct peers *peers;
    bool is_asked;             /* The message is from another agent, which waits. */
    struct resident *resident; /* It lasts as `memory` does, but is never copied. A type always gets one. */
    struct sandbox *lodging; /* One that was made for its program. It is `box` too if the task gives none. */
    struct world *watched_world; /* Whose triggers a scripted speaker may hear of, with or without a role. */
    const struct boundaries *boundaries;
    const json_t *progress; /* From a turn point, at which the agent was working on this message. */
};

struct agent;

/* Call it in a fiber. Bad options and unreadable scripts are ERROR_INPUT. Borrows `settings`. */
struct agent *agent_open(const struct agent_options *options, const struct settings *settings,
                         struct error *err);
/* A script agent for an array of a script's lines, which it shares. They are not checked. */
struct agent *agent_from_script(json_t *lines, const struct settings *settings);
void agent_close(struct agent *agent);
/* Installs what it runs in sandboxes, if anything. Call it before the first episode. `images` holds that. */
int agent_prepare(struct agent *agent, struct image_store *images, struct error *err);
/* What each sandbox that it works in must have as `added_layers`, or NULL. */
const struct string_list *agent_layers(const struct agent *agent);
/* The image that its program must run in, whatever sandbox the task has. Or NULL. */
const struct image *agent_image(const struct agent *agent);
/* Whether it is a program, which must be given a sandbox even by a task that has none. */
bool agent_needs_sandbox(const struct agent *agent);
/* Whether it is data between its turns, and not only between messages. */
bool agent_has_turn_points(const struct agent *agent);
/* Fails with ERROR_INPUT if it cannot play such a task. */
int agent_check(struct agent *agent, const struct offer *offer, struct error *err);

/*
 * Lets the agent work, recording the instruction and all that follows in the trajectory, and sets the
 * outcome's `stop` and `usage`. Running out of time or budget is a stop, not a failure, and the work is then
 * graded. Failures are ERROR_MODEL, ERROR_LOST, ERROR_CANCELLED, or ERROR_INPUT when the task gives the agent
 * nothing to work with. Background processes that the agent started stay alive.
 */
int agent_run(struct agent *agent, const struct assignment *given, struct error *err);

/* As agent_check() and agent_run() for the oracle, through which a task plays its own parts. */
int agent_check_solution(const struct offer *offer, struct error *err);
int agent_run_solution(const struct settings *settings, const struct assignment *assignment,
                       struct error *err);
