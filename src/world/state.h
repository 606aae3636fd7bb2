/* The inside of a world, for the files of this folder. */
#pragma once

#include "base/fiber.h"
#include "world/app.h"
#include "world/log.h"
#include "world/world.h"

/* An instance of an app, in all worlds of one plan. */
struct instance {
    char *name;
    char *prefix;
    char *place; /* Where it was declared. */
    struct app *app;
    json_t *settings;
    bool is_added_to;              /* By a world that includes the one that declared it. */
    struct pages *built;           /* Its data when the world was built. */
    struct outside *built_outside; /* Or NULL. */
};

struct world_tool {
    const char *name;
    size_t instance;
    const struct function *function;
    json_t *listing; /* As world_tools() gives it. */
};

/* What all worlds of one plan share. It never changes. */
struct shape {
    struct library *library;
    const struct world_means *means;
    struct world_plan *plan;
    struct instance *instances;
    size_t instance_count;
    struct world_tool *tools;
    size_t tool_count;
    json_t *tool_indexes; /* By name. */
    struct rules *rules;  /* As each world starts with them. Made with the first. */
    unsigned references;
};

/* What one world has of an instance. */
struct holding {
    struct pages *pages;
    struct pages *start; /* What differences are from: the pages after the last load. */
    struct dice dice;
    struct outside *outside; /* Or NULL. */
};

struct world {
    struct shape *shape;
    struct holding *holdings; /* One for each instance. */
    struct rules *rules;
    struct entry *log;
    uint64_t start_number; /* Of the last entry before the start. */
    uint64_t seed;

    /* Whose turn it is. */
    struct turn *first_turn;
    struct turn *last_turn;
};

/* A place in the queue for a world. It lives on the stack: `AUTO_TURN struct turn turn = {0};` */
struct turn {
    struct world *world;
    struct turn *next;
    struct condition called;
};

#define AUTO_TURN AUTO(turn_end)
int turn_take(struct turn *turn, struct world *world, struct error *err);
void turn_end(struct turn *turn);

/* A world of the shape as it was built. */
struct world *world_new(struct shape *shape, uint64_t seed, struct error *err);
/* The same with empty holdings and no rules, for the caller to fill. */
struct world *world_allocate(struct shape *shape, uint64_t seed);
/* Makes the present what differences are from. */
void world_mark_start(struct world *world);
/* Whether a replay has to repeat it, as it does not follow from the entries before it. */
bool entry_is_input(const struct entry *entry);

/* Names the instances' tools. A clash is ERROR_INPUT. */
int shape_list_tools(struct shape *shape, struct error *err);
/* NULL if there is none. */
const struct world_tool *shape_find_tool(const struct shape *shape, const char *name);
/* Its index. With a NULL name, that of the only one. Failure is ERROR_INPUT, and lists the names. */
int shape_find_instance(const struct shape *shape, const char *name, size_t *index, struct error *err);
void shape_release(struct shape *shape);

/*
 * During a turn: checks the arguments, runs the tool at the rules' present time, commits and logs. It asks
 * nothing about access and sets off no trigger. `call->user` must be set.
 */
int world_perform(struct world *world, const struct call *call, struct reply *reply, struct error *err);
/* Logs a call that the rules refused or answered by themselves. */
void world_log_call(struct world *world, const struct call *call, const struct reply *reply);

/* world_call() and world_control() with the time that a replay gives, or NULL. */
int world_call_at(struct world *world, const struct call *call, const moment_t *recorded, struct reply *reply,
                  struct error *err);
json_t *world_control_at(struct world *world, const char *name, json_t *parameters, const moment_t *recorded,
                         struct error *err);
/* Checks the members "format", "world" and "seed" of a checkpoint or of inputs. */
int world_check_origin(const struct world *model, const json_t *record, int format, uint64_t *seed,
                       struct error *err);
/* Fails with ERROR_INPUT once the log has reached world.log_size. */
int world_check_log(const struct world *world, struct error *err);

/* A row of the table of operations. It runs during a turn. */
struct operation {
    const char *name;
    const char *schema; /* Of its parameters, as JSON. NULL if it checks them itself. */
    bool changes;       /* So it is logged when it succeeds, and a replay repeats it. */
    json_t *(*run)(struct world *world, json_t *parameters, struct error *err);
};
