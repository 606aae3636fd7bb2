/*
 * Scripts as arrays of their lines, which scripts share and never change. Each function gives a new
 * reference.
 */
#pragma once

#include "base/json.h"

/* Takes over `arguments`. */
json_t *line_call(const char *tool, json_t *arguments);
json_t *line_answer(const char *text);
PRINTF_LIKE(1) json_t *line_bash(const char *format, ...);
/* Writes any bytes. A file that is there keeps its mode. */
json_t *line_write(const char *path, const char *bytes, size_t size);

/* The lines from `first` up to `end`, or up to the last. */
json_t *script_slice(const json_t *script, size_t first, size_t end);
/* All but a last line that is an answer. NULL gives an empty script. */
json_t *script_calls(const json_t *script);
/* With an array of more lines before that answer. */
json_t *script_with(const json_t *script, const json_t *more);
/* That answer's text, borrowed, or NULL. */
const char *script_answer(const json_t *script);
bool script_starts_with(const json_t *script, const json_t *start);
/* Whether it has this very line, and not only an equal one. */
bool script_has_line(const json_t *script, const json_t *line);
