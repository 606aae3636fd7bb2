/* What the client for fibers and the one for threads share. */
#pragma once

#include "net/http_client.h"
#include "net/transfer_pool.h"

struct http_client {
    const struct settings *settings;
    struct transfer_pool *pool;
    char *ca_file; /* Or NULL. */
    const char *ca_folder;
};

/* One request and its response. */
struct exchange {
    struct transfer transfer;
    const struct settings *settings;
    const struct http_request *request;
    struct http_response *response;
    struct curl_slist *header_lines;
    struct curl_slist *connect_to;

    size_t header_bytes;
    const char *passed_limit; /* The name of the setting, if the response was too large. */
    struct buffer backlog;    /* What the sink has yet to take. */
    bool paused;
    struct error *sink_error; /* If set, the sink is called at once, with this. */
    bool has_sink_failed;
    bool kept_out; /* Of an address that is not public. */
    char problem[CURL_ERROR_SIZE];
};

/* Fills in all but the pool. libcurl must have been initialised. */
void http_client_prepare(struct http_client *client, const struct settings *settings);
/* Sets the options of the exchange's handle. */
int exchange_prepare(const struct http_client *client, struct exchange *exchange, struct error *err);
/* Turns the transfer's result into an error. */
int exchange_check(const struct exchange *exchange, struct error *err);
/* Frees the handle too. */
void exchange_free(struct exchange *exchange);
