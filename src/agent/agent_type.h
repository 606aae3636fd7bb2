/* What each type of agent provides. agent.c has the table of them. */
#pragma once

#include "agent/agent.h"

struct agent_type {
    const char *name;
    const char *argument; /* What follows the colon, as usage spells it, or NULL if nothing does. */

    /* Returns the state that all episodes share. Both are NULL in a type that has none. */
    void *(*open)(const char *argument, const struct agent_options *options, const struct settings *settings,
                  struct error *err);
    void (*close)(void *state);

    /* As agent_prepare(), adding to the agent's layers. Or NULL. */
    int (*prepare)(void *state, struct image_store *images, struct string_list *layers, struct error *err);
    const struct image *(*image)(const void *state); /* As agent_image(), or NULL. */
    /* Whether it connects to a task's MCP servers by itself. NULL if it never does. */
    bool (*has_mcp_client)(const void *state);
    bool needs_sandbox;
    bool is_blind; /* It looks at no skills and no list of tools. */

    /* As agent_check(), or NULL. */
    int (*check)(void *state, const struct offer *offer, struct error *err);
    /* As agent_run(). An agent that sets no stop reason is done. */
    int (*run)(void *state, const struct settings *settings, const struct assignment *assignment,
               struct error *err);
};

extern const struct agent_type oracle_agent;
extern const struct agent_type nop_agent;
extern const struct agent_type script_agent;
extern const struct agent_type model_agent;
extern const struct agent_type step_agent;
extern const struct agent_type command_agent;
extern const struct agent_type a2a_agent;
extern const struct agent_type human_agent;
/* Any other NAME or NAME:MODEL, which a declaration may have. */
extern const struct agent_type declared_agent;

/* The state of a script agent. Takes over `calls`. A `max_turns` of 0 is no limit. */
void *script_state(json_t *calls, uint64_t max_turns);

/* Fills `err` for a name that no agent has. */
void agent_refuse_name(const char *name, struct error *err);
