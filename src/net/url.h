/* URLs of the schemes http and https. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

/*
 * Appends `path`, which starts with "/", to the path of `base`, and keeps its query. Where the two overlap
 * ("/v1" and "/v1/messages"), the overlap appears once. The caller frees the result. A bad base is
 * ERROR_INPUT, with a message that does not repeat it.
 */
char *url_extend(const char *base, const char *path, struct error *err);

/* For messages: the URL without its user, password and query, which can hold secrets. The caller frees it. */
char *url_for_display(const char *text);

/* Where a URL leads. A zeroed struct is empty. */
struct url_origin {
    bool is_plain;   /* http, and not https. */
    char *host;      /* A name or an address, without brackets. */
    char *authority; /* The host as a URL has it, with a port if the URL names one. */
};

#define AUTO_ORIGIN AUTO(url_origin_free)
/* Fills a zeroed origin. A bad URL, or another scheme, is ERROR_INPUT. */
int url_origin_parse(struct url_origin *origin, const char *text, struct error *err);
bool url_origin_equal(const struct url_origin *one, const struct url_origin *other);
/* The same for two URLs. A bad one is like no other. */
bool url_has_same_origin(const char *one, const char *other);
void url_origin_free(struct url_origin *origin);

/* Where a Location header leads from `base`. The caller frees it. A bad one gives NULL. */
char *url_resolve(const char *base, const char *reference);
/* Undoes a query's escapes, "+" included, in place. A stray "%" stays. Returns false if there was a NUL. */
bool url_decode_parameter(char *text);
/* A copy of `size` bytes of a path with its escapes undone, which the caller frees. NULL if there was a NUL.
 */
char *url_decode_path(const char *path, size_t size);
/* Appends the text with all escaped but letters, digits, "-._~" and what `spared` has. */
void url_append_escaped(struct buffer *url, const char *text, const char *spared);
/* Appends NAME=VALUE, escaped, to a query or a form, after an "&" unless it is the first. */
void url_add_parameter(struct buffer *query, const char *name, const char *value);
