/* One world, with all that it needs, outside any episode. */
#pragma once

#include "base/identity.h"
#include "world/world.h"

struct session_spec {
    const struct settings *settings; /* These two must outlive the session. */
    const struct identity *identity;
    struct world_address address;
    uint64_t seed;
    bool keeps_versions;
};

struct world_session {
    struct world *world;
    struct library *library;
    struct world_means means;
    struct catalog *catalog;
    struct catalog_queue *queue;
};

/*
 * Fills a zeroed struct, which must not move, and which the caller closes even on failure. What sandboxes
 * need is opened only for a world that has them.
 */
int world_session_open(struct world_session *session, const struct session_spec *spec, struct error *err);
/* Worlds that were made from `world` must have been freed. */
void world_session_close(struct world_session *session);
