/* A client for one repository of an OCI registry. Its calls suspend, and several fibers may share it. */
#pragma once

#include "image/name.h"
#include "net/http_client.h"

struct registry;

/* Borrows its arguments, and contacts nothing yet. See image/route.h for `named_by_user`. */
struct registry *registry_open(const struct settings *settings, const struct image_reference *reference,
                               bool named_by_user, struct error *err);
#define AUTO_REGISTRY AUTO(registry_close)
void registry_close(struct registry **address);

struct registry_request {
    const char *path;   /* Within the repository: "blobs/sha256:…". */
    const char *header; /* "Name: value", or NULL. */
    http_body_sink *sink;
    void *context;

    const char *location;      /* In place of `path`: a URL, which may be relative, from the registry. */
    const char *method;        /* NULL for GET. */
    const struct buffer *body; /* Or NULL. */
    const int *body_file;      /* Or else all of a regular file. */
};

/*
 * One try at a request, which logs in and follows redirects as need be, and empties `response` first. A
 * status other than 2xx is a failure: ERROR_INPUT if it is the name's fault, with code ENOENT for one that is
 * unknown. A failure that may pass has code EAGAIN.
 */
int registry_try(struct registry *registry, const struct registry_request *request,
                 struct http_response *response, struct error *err);
/* After the `failures`th failure in a row: waits and returns 0 if another try is due, or else returns -1. */
int registry_back_off(int failures, const struct http_response *response, struct error *err);
/* The two together, for a request without a sink. */
int registry_get(struct registry *registry, const struct registry_request *request,
                 struct http_response *response, struct error *err);
