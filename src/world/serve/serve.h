/* A world's routes over HTTP: docs/faces.md lists them. Whoever calls these has decided who the client is. */
#pragma once

#include "net/http_server.h"
#include "world/world.h"

/* A world that is being served. */
struct world_face {
    const struct settings *settings; /* These two are borrowed. */
    struct world *world;

    /* The rest may be left zeroed. */
    const char *name;            /* For the card and MCP, in place of the world's own. Borrowed. */
    struct seed_sources *seeds;  /* Where data/add may fetch files from. Borrowed. NULL for nowhere. */
    struct world_server *server; /* What keeps its forks. NULL if the control routes are to make none. */
    bool allows_streams;         /* MCP clients may hold a request open, to hear of changes to their tools. */

    struct replays *replays; /* The answers to calls with an Idempotency-Key. Made on first use. */
    size_t streams;
    struct condition acted; /* A request has been answered, or the streams are to end. */
};

/* No request may be under way. The world stays. */
void face_free(struct world_face *face);
/* Ends the requests that are held open, and allows no more. */
void face_end_streams(struct world_face *face);

/*
 * Answers a request as `role`, whatever the request says of itself: the card, /mcp, /step, /state, /tools and
 * the interface manifest. `path` is what follows the base, such as "/mcp". The world must outlive the call.
 */
void serve_role(struct world_face *face, const char *role, const char *path, struct http_exchange *http);
/* The same for a harness: every route, as the role that the header AgentEnv-Role names. */
void serve_control(struct world_face *face, const char *path, struct http_exchange *http);
/* Refuses a request, in the shape of those routes' errors. */
void serve_refusal(struct http_exchange *http, int status, const char *code, const char *message);

/* A role's card, for a world that is not served: it has no URL, transport or endpoint. */
json_t *card_without_addresses(struct world *world, const char *role, struct error *err);

/* Speaks MCP as `role`, a message on each line, until the input ends or the fiber is cancelled. */
int serve_lines(struct world_face *face, const char *role, int input, int output, struct error *err);
