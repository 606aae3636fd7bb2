/* Apps that are outside servers: MCP or AgentEnv software, with a sandbox for each instance in each world. */
#pragma once

#include "world/plan.h"
#include "world/program.h"

/* Reads the [server] table of `app`'s app.toml, borrowing from it. It touches nothing of the loop. */
struct outside_plan *outside_plan_read(const struct toml_value *table, const struct app_plan *app,
                                       const struct settings *settings, struct error *err);
/* Accepts NULL, as do the other functions here that free. */
void outside_plan_free(struct outside_plan *plan);

/* Gets the image, and starts the server once to learn its tools. Borrows its arguments. */
struct outside_app *outside_app_open(const struct app_plan *plan, const struct world_means *means,
                                     struct error *err);
/* Each is a FUNCTION_TOOL, whose options are the rest of its MCP listing. */
const struct function *outside_app_tools(const struct outside_app *app, size_t *count);
/* Whether a call may have effects beyond its own sandbox. */
bool outside_app_is_connected(const struct outside_app *app);
void outside_app_close(struct outside_app *app);

/* One instance, with no data. Its sandbox need not start before its first use. */
struct outside *outside_new(struct outside_app *app, const json_t *settings);
/* Only before any call. */
void outside_set_settings(struct outside *outside, const json_t *settings);
/* Before any call it does not suspend, and may take over the source's sandbox. */
struct outside *outside_fork(struct outside *source, struct error *err);
void outside_free(struct outside *outside);

/* What a server is told of a call, beside its arguments. */
struct call_context {
    const char *role; /* Or NULL. */
    moment_t now;
    uint64_t seed; /* The world's, which only a referee gets. */
};

/* As program_run(). The server checks its own arguments. A referee's failure is ERROR_LOST, and no reply. */
int outside_call(struct outside *outside, const struct function *tool, json_t *arguments,
                 const struct call_context *context, struct reply *reply, struct error *err);

/*
 * Fails if its last call found that the server does not start, and no earlier call can be the cause; or if it
 * is a referee that has ever failed.
 */
int outside_check_outage(const struct outside *outside, struct error *err);

/* Data is files, or collections as a JSON object. Either may be NULL. */
int outside_add(struct outside *outside, const struct file_tree *files, const json_t *collections,
                struct error *err);
int outside_reset(struct outside *outside, struct error *err);
/* Its data, as an object that outside_add() takes back. */
json_t *outside_get(struct outside *outside, struct error *err);

/* For a world's checkpoint. */
json_t *outside_save(struct outside *outside, struct error *err);
struct outside *outside_restore(struct outside_app *app, const json_t *settings, const json_t *saved,
                                struct error *err);
