/* The e2b provider: each sandbox is inside one of an E2B-compatible service's. */
#pragma once

#include "base/json.h"
#include "net/http_client.h"
#include "sandbox/remote/remote.h"

#define E2B_CALL_SECONDS 120

struct e2b {
    struct remote_provider remote;
    struct http_client *client;
    const char *key;
    char *api_url;
    char *sandbox_url; /* Or NULL, for a name of each sandbox's own. */
    const char *domain;
};

struct e2b_sandbox {
    struct remote_sandbox remote;
    char *id;
    struct fiber *renewer;

    /* For envd, the service's agent in the sandbox. */
    char *url;
    struct string_list headers;

    int socket; /* The other end of the lanes', once `listener` is set. */
    struct fiber *listener;
    struct fiber *speaker;
    struct buffer events; /* The start of one. */
    json_int_t pid;
    bool has_ended;
    struct condition changed;
    struct buffer complaint;
};

/* Sends a request, and fails unless the status is 2xx. A refusal's status is left in `code`. */
int e2b_send(const struct e2b *e2b, const struct http_request *request, struct http_response *response,
             struct error *err);

/* Uploads the keeper, starts it, and joins its standard streams to the lanes. */
int envd_start_keeper(struct e2b_sandbox *box, struct error *err);
void envd_stop(struct e2b_sandbox *box);
