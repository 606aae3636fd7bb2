/* What the dialects build their translations from. */
#pragma once

#include "base/json.h"

/* These add to an array of Chat Completions' content parts. Empty text is left out. */
void parts_add_text(json_t *parts, json_t *text);
PRINTF_LIKE(2) void parts_add_note(json_t *parts, const char *format, ...);
/* Takes over `url`, a string. */
void parts_add_image(json_t *parts, json_t *url);
/* From an array of {mime_type, base64}, which may be NULL. */
void parts_add_images(json_t *parts, const json_t *images);
/* The URL of a part that is an image, or NULL. */
const char *part_image_url(const json_t *part);
/* The images that a content holds as data: a new array of {mime_type, base64}, or NULL for none. */
json_t *content_images(const json_t *content);
/* Appends the text of a content, which is a string or parts. A line break goes between two parts. */
void content_append_text(struct buffer *text, const json_t *content);
/* The parts as a content: one string if they are all text, which more servers take. */
json_t *parts_to_content(json_t *parts);

/*
 * Adds a message that has these parts. Many chat templates take one system message, and only at the start, so
 * those there are joined and a later one becomes the user's.
 */
void messages_add(json_t *messages, const char *role, json_t *parts);
/* Takes over `arguments`, a string. */
void assistant_add_call(json_t *message, const char *id, const char *name, json_t *arguments);
/* A function among a request's tools. Without `parameters` it takes no arguments. */
json_t *function_tool(const char *name, json_t *description, json_t *parameters);
/* The value as JSON text, in a string. */
json_t *json_as_text(const json_t *value);

/*
 * Servers want their reasoning back under the names that they gave it. A seal holds those members of a
 * message as an opaque string, which a client keeps as it would a signature.
 */
json_t *reasoning_seal(const json_t *message);
/* Adds reasoning to a message: from the seal if it is one of ours, and otherwise the text. */
void reasoning_restore(json_t *message, const json_t *seal, const json_t *text);

/* Appends a server-sent event, named for its `type` if it has one. Takes over `data`. */
void stream_add(struct buffer *events, json_t *data);
/* PREFIX and some random letters. */
json_t *new_id(const char *prefix);
