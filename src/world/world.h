/*
 * Worlds: instances of apps, their data and their rules. A world takes one call or operation at a time, in
 * the order of arrival, so any function here that takes an error may suspend the fiber.
 */
#pragma once

#include "world/means.h"
#include "world/moment.h"
#include "world/plan.h"
#include "world/reply.h"

#define DEFAULT_ROLE "default"
#define SOURCE_TRIGGER "trigger"

struct world;

/* Keeps the apps and the included worlds that have been built, so that worlds share them. */
struct library;

/* Copies `means`. */
struct library *library_open(const struct world_means *means);
/* Its worlds must have been freed. Accepts NULL. */
void library_close(struct library *library);

/* Loads a plan's apps and data. What is wrong with them, such as a clash of tool names, is ERROR_INPUT. */
struct world *world_build(struct library *library, struct world_plan *plan, struct error *err);
/* A copy of what world_build() gave, with randomness of its own. It does not depend on `built` afterwards. */
struct world *world_start(struct world *built, uint64_t seed, struct error *err);
/* A copy that goes on as the source would: data, clock, triggers, access, randomness and log. */
struct world *world_fork(struct world *source, struct error *err);
/* Nothing may be waiting on it. Accepts NULL. */
void world_free(struct world *world);

const struct world_plan *world_plan_of(const struct world *world);
/* The time of its last call or operation. */
moment_t world_now(const struct world *world);
/* Whether an outside server is among its apps, so that the same calls may give other bytes. */
bool world_has_outside_apps(const struct world *world);
/* Whether the instance of this name is an outside AgentEnv server, with a card of its own. */
bool world_serves_card(const struct world *world, const char *instance);
/* Fails if an outside server does not start, through no fault of any caller, or if a referee has failed. */
int world_check_servers(const struct world *world, struct error *err);
/* [{name, app, description, outside, tools: [NAME]}], one for each instance. */
json_t *world_apps(const struct world *world);
/* {INSTANCE: {TABLE: [COLUMN]}}, for the instances that have a database. */
json_t *world_tables(const struct world *world);
/* The names of its roles, DEFAULT_ROLE first. */
void world_roles(const struct world *world, struct string_list *names);
/*
 * The tools that a role may call now, or with NULL all of them, in MCP's shape:
 * [{name, description, inputSchema, annotations?, outputSchema?}]. The items are shared: do not change them.
 */
json_t *world_tools(const struct world *world, const char *role);

struct call {
    const char *role;
    const char *user; /* NULL for the role's own. Only a harness or a trigger may set it. */
    const char *tool;
    json_t *arguments;  /* Borrowed. NULL is an empty object. */
    const char *source; /* How it came, for the log: "mcp", "step_api", "agent", "trigger". */
};

/*
 * Makes a call, with the triggers that it sets off. A call that is refused or fails is a failed reply, and
 * changes no data. It returns -1 only when it is cancelled, or the machine or a referee fails.
 */
int world_call(struct world *world, const struct call *call, struct reply *reply, struct error *err);

/*
 * An operation of the harness, such as "data/add" or "clock/set": control.c has the table. `parameters` is
 * an object or NULL. An unknown name is ERROR_INPUT with the code ENOSYS.
 */
json_t *world_control(struct world *world, const char *operation, json_t *parameters, struct error *err);
/* How many rows calls have changed so far. */
uint64_t world_change_count(const struct world *world);

/* Gives an object the members `clock`, `firings` and `more_firings`, which docs/outcomes.md describes. */
void world_add_timeline(const struct world *world, json_t *record);

/* Appends a checkpoint: all that world_fork() copies, as bytes that another process can read. */
int world_save(struct world *world, struct buffer *bytes, struct error *err);
/* `model` is any world of the same plan. A checkpoint of another version of it is ERROR_INPUT. */
struct world *world_restore(struct world *model, const char *bytes, size_t size, struct error *err);
/* Starts a world of the same plan as `model`, and repeats what the operation "log/inputs" gave. */
struct world *world_replay(struct world *model, const json_t *inputs, struct error *err);
