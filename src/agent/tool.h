/*
 * The tools that agents call: a world's, and the engine's own. Each of the latter is declared once; its JSON
 * Schema and its checks both come from that.
 */
#pragma once

#include "agent/record.h"
#include "sandbox/shell.h"

/* How long a call may take when it does not say. */
#define DEFAULT_TOOL_SECONDS 300

/* What one agent's calls share in one episode. */
struct toolbox {
    const struct assignment *assignment;
    const struct settings *settings;
    size_t output_limit; /* Bytes kept of a command's output or of a file. */
    deadline_t deadline; /* The agent's. */
    struct shell *shell; /* Made on first use. */
};

enum parameter_type {
    PARAMETER_TEXT,
    PARAMETER_FILLED_TEXT,
    PARAMETER_SECONDS,
    PARAMETER_COUNT,
    PARAMETER_FLAG,
};

struct parameter {
    const char *name;
    enum parameter_type type;
    bool required;
    const char *doc;
};

struct tool {
    const char *name;
    const char *doc;
    const struct parameter *parameters; /* Ends with a row that has no name. */
    /* The arguments have been checked. The agent is shown an ERROR_INPUT or ERROR_TIMEOUT, and goes on. */
    int (*run)(struct toolbox *toolbox, const json_t *arguments, struct observation *observation,
               struct error *err);
    /* Adds what this agent's differs in. Or NULL. */
    void (*finish_doc)(const struct assignment *assignment, struct buffer *doc);
    bool fails_for_good; /* No failure of `run` is the agent's to see. */
};

extern const struct tool ask_agent_tool;
extern const struct tool bash_tool;
extern const struct tool read_file_tool;
extern const struct tool write_file_tool;
extern const struct tool edit_file_tool;

/* What the agent may call now, as [{name, description, parameters}], the last being a JSON Schema. */
json_t *tools_describe(const struct assignment *assignment);
/* Fails if the world lacks the role, or has a tool with the name of one of the sandbox's. */
int tools_check_offer(const struct offer *offer, struct error *err);
/* Whether it is the tool for peers or for skills, and the task gives the agent those. */
bool tool_is_granted(const char *name, bool has_peers, bool has_skills);
/* Whether a sandbox has a tool of this name. */
bool tool_is_built_in(const char *name);
/* Returns a sandbox's tool if there is one of this name that takes these arguments. Otherwise it is
 * ERROR_INPUT. */
const struct tool *tool_check(const char *name, const json_t *arguments, struct error *err);
/* A text argument that the system will take as a C string. One that holds a NUL is ERROR_INPUT. */
const char *tool_string(const json_t *arguments, const char *name, struct error *err);

/* What a model is shown of one output, so that one command cannot fill its context. */
size_t shown_output_limit(const struct settings *settings);

#define AUTO_TOOLBOX AUTO(toolbox_free)

struct toolbox toolbox_new(const struct assignment *assignment, const struct settings *settings,
                           size_t output_limit);
/*
 * Checks and makes a call. Afterwards the outcome's `stop` is set if the agent has run out of time, memory or
 * disk, or a referee has ended its work. Fails only when the episode cannot go on.
 */
int toolbox_call(struct toolbox *toolbox, const char *name, json_t *arguments,
                 struct observation *observation, struct error *err);
/* The same for a tool of the world, whose whole reply is given too. */
int toolbox_call_world(struct toolbox *toolbox, const char *name, json_t *arguments, struct reply *reply,
                       struct observation *observation, struct error *err);
void toolbox_free(struct toolbox *toolbox);
