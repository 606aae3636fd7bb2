/* Assembles what episodes run with. */
#pragma once

#include "rollout/options.h"
#include "rollout/plan.h"

struct engine {
    struct catalog *catalog;          /* The image store's connection. */
    struct episode_store store;       /* Opened only for a run that has a use for it. */
    struct episode_checkpoint origin; /* --from gives one of these two. */
    struct turn_point point;
    char *from;                    /* Its whole name. */
    struct network_policy network; /* What --network gives outside servers. */
    struct player *players;
    size_t player_count;
    struct runner runner; /* With the first agent. */
};

/*
 * Fills a zeroed struct, which the caller closes even on failure. It surveys the plan, and opens only what
 * its tasks need; if the caller has set `runner.is_driver`, only what checking them does. Call it in a fiber,
 * once the settings' folders exist. Borrows its arguments.
 */
int engine_open(struct engine *engine, const struct run_options *options, struct plan *plan,
                const struct settings *settings, const struct identity *identity, struct error *err);
/* Opens `store`, if the run has not. */
int engine_open_store(struct engine *engine, const struct identity *identity, struct error *err);
void engine_close(struct engine *engine);
