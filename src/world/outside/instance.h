/*
 * The inside of outside apps and their instances.
 *
 * An instance is an origin, which is a checkpoint of files, and the deliveries that it has been given since.
 * From those two its sandbox and its server can be made at any time, so both wait for their first use, and a
 * fork that comes before any call copies two pointers.
 */
#pragma once

#include "sandbox/checkpoint.h"
#include "world/outside/deliveries.h"
#include "world/outside/peer.h"

struct outside_app {
    const struct app_plan *plan;
    const struct outside_plan *server;
    const struct world_means *means;
    const struct image *image;
    struct checkpoint *files; /* The app's own, in their place. */
    struct function *tools;
    size_t tool_count;
};

struct outside {
    struct outside_app *app;
    json_t *settings; /* The instance's, over the app's defaults. */
    struct checkpoint *origin;
    struct delivery *deliveries;

    struct sandbox *box; /* These two may be NULL. */
    struct peer *peer;
    bool was_served;      /* A server in this sandbox has been given the deliveries. */
    bool was_called;      /* So the sandbox may hold more than the origin and the deliveries say. */
    struct error *outage; /* For outside_check_outage(), or NULL. */
};

/* image.c: sets `image` and `files`. */
int outside_app_prepare(struct outside_app *app, struct error *err);
/* From `origin`, or with NULL from the image alone. */
struct sandbox *outside_app_sandbox(const struct outside_app *app, struct checkpoint *origin,
                                    struct error *err);

/* instance.c */
int outside_need_peer(struct outside *outside, struct error *err);
/* After a failure of the peer. Returns -1. */
int outside_recover(struct outside *outside, struct error *err);
/* Whether its data is in the memory of an AgentEnv server, which is given it at each start. */
bool outside_reloads(const struct outside *outside);
/* The parts that an AgentEnv server's data/get gives. */
json_t *outside_get_parts(struct outside *outside, struct error *err);
/* Names the app, and makes a server's fault an ERROR_INPUT. Returns -1. */
int outside_blame(const struct outside_app *app, struct error *err);

/* requests.c: calls the first method of one of the card's extensions, and gives its answer. */
json_t *outside_invoke(struct outside *outside, const json_t *extension, json_t *arguments,
                       struct error *err);
