/*
 * An HTTP client for fibers. It speaks http and https only, and keeps connections for later requests. It
 * follows no redirect, so a credential goes only where the caller sent it. It honours the variables
 * http_proxy, https_proxy, all_proxy, no_proxy, CURL_CA_BUNDLE, SSL_CERT_FILE, REQUESTS_CA_BUNDLE and
 * SSL_CERT_DIR.
 */
#pragma once

#include "base/buffer.h"
#include "base/clock.h"
#include "base/settings.h"

struct http_client;

/* A zeroed struct is empty. */
struct http_response {
    int status;
    struct string_list headers; /* Read them with http_response_header(). */
    struct buffer body;         /* Empty when a sink took it. */
    bool request_sent;          /* Set on failure too: whether a connection was made and the request begun. */
};

#define AUTO_RESPONSE AUTO(http_response_free)

/* Receives part of a body. It runs in the fiber that made the request and may wait, which slows the sender.
 */
typedef int http_body_sink(void *context, const char *bytes, size_t size, struct error *err);

/* All of it is borrowed. */
struct http_request {
    const char *method;
    const char *url;
    const struct string_list *headers; /* "Name: value" each, or NULL. */
    const struct buffer *body;         /* Or NULL. */
    const int *body_file;              /* Or else a descriptor, which is read to its end on the loop. */
    uint64_t body_file_size;           /* If it is known, for a server that takes no chunks. */
    deadline_t deadline;
    long stall_seconds;      /* If set, it fails when next to nothing comes for so long. */
    bool direct;             /* It goes past any proxy. */
    bool public_only;        /* Unless a proxy is set, it connects only to what net/reach.h calls public. */
    const char *proxy;       /* If set, it goes through this one, whatever the variables say. */
    const char *address;     /* If set, it connects there, and the URL's host is not looked up. */
    const char *unix_socket; /* Likewise. */

    /* If set, it takes the body of a 2xx response, of any size. Other bodies are kept in the response. */
    http_body_sink *sink;
    void *context;
};

/* Call it in a fiber. The first client initialises libcurl. Borrows `settings`. */
struct http_client *http_client_open(const struct settings *settings, struct error *err);
/* No request may be under way. Accepts NULL. */
void http_client_close(struct http_client *client);

/*
 * Succeeds when a whole response came, whatever its status. The caller frees the response either way. Fails
 * with ERROR_TIMEOUT, ERROR_CANCELLED or the sink's error; with ERROR_INPUT for a request that cannot be sent
 * or a response past the settings' limits (code EFBIG); and otherwise with ERROR_SYSTEM.
 */
int http_send(struct http_client *client, const struct http_request *request, struct http_response *response,
              struct error *err);

/* The last value of a header, whose name is given in lower case, or NULL. */
const char *http_response_header(const struct http_response *response, const char *name);
/* Where a response to `url` sends its client on to, which the caller frees. NULL if it does not. */
char *http_response_redirect(const struct http_response *response, const char *url);
/* The seconds that retry-after-ms or Retry-After asks a client to wait, or NAN. */
double http_retry_after(const struct http_response *response);
void http_response_free(struct http_response *response);
