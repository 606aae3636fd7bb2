/*
 * A route is one row of a face's table. The row drives dispatch, the checking of its input, the OpenAPI
 * document and the reference page. Before a route runs, its caller has shown a token and passed the Host and
 * Origin checks.
 */
#pragma once

#include "api/field.h"
#include "api/metrics.h"
#include "explorer/explorer.h"
#include "explorer/worlds.h"
#include "net/http_guard.h"
#include "rollout/served/served.h"
#include "service/service.h"

#define MOST_PATH_VALUES 3

/* What the faces share. */
struct api {
    struct service *service; /* NULL if it serves the explorer alone. */
    const struct settings *settings;
    const char *ports_host;    /* HOST:PORT, under which PORT-ID.HOST:PORT is a sandbox's port. */
    const char *ports_address; /* Where that listener is bound. */
    struct metrics *metrics;
    const char *token;        /* The server's. */
    struct served_runs *runs; /* NULL if it serves none. */
    struct explorer *explorer;
    struct offered_worlds *worlds;
    char *ticket; /* Can be traded for the token, once. Then it is empty. Or NULL. */
};

struct call {
    const struct api *api;
    struct http_exchange *http;
    char *path[MOST_PATH_VALUES]; /* The decoded {values}, in order. */
    json_t *input;                /* The checked JSON body, or else the checked query. Never NULL. */
    struct lease *lease;          /* Released after the route, which may set it itself. */

    /*
     * A route either answers through `http` itself, or leaves these, which an Idempotency-Key can replay.
     * With no reply the status is 204.
     */
    json_t *reply;
    int status;                /* 0 for the row's. */
    bool has_reported_failure; /* Within its stream, which can then end properly. */
};

enum route_flag {
    ROUTE_HOLDS = 1,    /* The first path value is a sandbox, which is held as `lease`. */
    ROUTE_RAW_BODY = 2, /* The route reads the body itself, so `input` is the query. */
    ROUTE_OPEN = 4,     /* It needs no token, or checks one itself. */
};

/* A table ends with a zeroed row. */
struct route {
    const char *method;
    const char *path; /* Such as "/v1/sandboxes/{id}". */
    const char *name; /* For OpenAPI, metrics and logs. */
    const char *summary;
    unsigned flags;
    int status;                 /* Of success. 0 for 200. */
    const struct field *input;  /* The JSON body's members; for GET, DELETE or a raw body, the query's. */
    const struct field *output; /* The reply's, or each streamed line's. */
    const char *body_type;      /* Of a raw body. */
    const char *reply_type;     /* Of an answer that is not JSON. */
    int (*run)(struct call *call, struct error *err);
};

/* One API. The first face that claims a request has it. */
struct face {
    const struct route *const *tables; /* Ends with NULL. */
    bool lenient;                      /* Input that no field names is passed through, and not refused. */
    bool (*claims)(const struct http_exchange *http);
    /* Answers with an error. `status` and `code` are the native API's, which a face may translate. */
    void (*fail)(struct call *call, int status, const char *code, const struct error *err);
};

extern const struct face native_face;
extern const struct face e2b_face;
extern const struct face explorer_face;

/* The native face's `fail`. */
void native_send_error(struct call *call, int status, const char *code, const struct error *err);
