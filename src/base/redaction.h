/*
 * Keeps the values of secrets out of what this process writes. Each is replaced by "[secret:NAME]", as it is
 * and in the encodings that docs/secrets.md lists. Any thread may call these.
 */
#pragma once

#include "base/json.h"

/* A shorter value would also match ordinary text, and spoil it. */
#define SHORTEST_REDACTED 8

/* Hides the value from now on, for the life of the process. */
void redaction_add(const char *name, const char *value);
bool has_secret(const char *text);

/* These return whether they changed anything. */
bool redact_buffer(struct buffer *text);
/* For an allocated string, or NULL. */
bool redact_string(char **text);
/* Strings and keys, at any depth. Others may share the value, so `*value` is replaced by a changed copy. */
bool redact_json(json_t **value);

/* For a JSON document, which stays one. */
bool redact_json_text(struct buffer *text);

/* At a cut in a text: how many of the last bytes could start a secret, and how many of the first could end
 * one. A whole secret that reaches into those bytes is counted with them. */
size_t redaction_before_cut(const char *bytes, size_t size);
size_t redaction_after_cut(const char *bytes, size_t size);
/* Where a text's end of at most `most` bytes starts, if it is to have no piece of a secret that was cut. */
size_t redaction_tail_start(const char *bytes, size_t size, size_t most);
