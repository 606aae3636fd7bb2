/* A world's rules: its clock, its roles' access and its triggers. */
#pragma once

#include "world/state.h"

struct rules;

/*
 * Reads the keys `clock`, `roles` and `triggers` of a world's table, over `inherited`, into a plan's `rules`.
 * `inherited` is an array of the included plans' rules. It touches nothing of the loop.
 */
json_t *rules_read(const struct toml_value *table, const json_t *inherited, struct error *err);
/* A copy with the extension's start, users and triggers, or NULL. rules_new() checks the triggers. */
json_t *rules_extend(const json_t *description, const struct plan_extension *extension, struct error *err);
/* When a world of this description starts. Its data is loaded at that time. */
moment_t rules_start_time(const json_t *description);

/* Rules that name a tool which the shape lacks are ERROR_INPUT. */
struct rules *rules_new(const struct shape *shape, const json_t *description, uint64_t seed,
                        struct error *err);
/* What rules_new() would give with another seed, sharing all it can. Nothing has happened in `built`. */
struct rules *rules_start(const struct rules *built, uint64_t seed);
/* It shares all but the clock, which goes on from the source's last turn. */
struct rules *rules_copy(const struct rules *rules);
json_t *rules_save(const struct rules *rules);
struct rules *rules_restore(const struct shape *shape, const json_t *saved, struct error *err);
/* Accepts NULL. */
void rules_free(struct rules *rules);

moment_t rules_now(const struct rules *rules);
/* DEFAULT_ROLE first. */
void rules_roles(const struct rules *rules, struct string_list *names);
/* With a NULL role, every tool is allowed. */
bool rules_allow(const struct rules *rules, const char *role, const struct world_tool *tool);
/* Appends the listings of the tools that the rules themselves offer the role, such as get_time. */
void rules_list_tools(const struct rules *rules, const char *role, json_t *listings);

/*
 * Opens each turn that makes a call or an operation: brings a running clock up to date, and fires what is
 * due. In a replay `recorded` is the time that the turn first had, and otherwise NULL.
 */
int rules_catch_up(struct world *world, const moment_t *recorded, struct error *err);
/* The rest of world_call(), during a turn: access, world_perform(), the clock's step and triggers. */
int rules_call(struct world *world, const struct call *call, struct reply *reply, struct error *err);

/* clock/…, triggers/… and tools/…. It ends with a zeroed row. */
extern const struct operation rule_operations[];
