/* What a tool call, or any other function of a program, gave. A zeroed struct is an empty success. */
#pragma once

#include "base/json.h"

/* The codes that the engine itself gives. Apps add their own. */
#define CODE_UNKNOWN_TOOL "unknown_tool"
#define CODE_DISABLED "tool_disabled"
#define CODE_INVALID "invalid_arguments"
#define CODE_CONFLICT "conflict"       /* A constraint of the schema. */
#define CODE_LIMIT "limit_exceeded"    /* Instructions, time, memory or size. */
#define CODE_INTERNAL "internal_error" /* A fault in the app's code. */
#define CODE_UNAVAILABLE "unavailable" /* An outside server has gone. */

struct reply {
    char *code;         /* Set exactly when the call failed. */
    struct buffer text; /* What a model is shown, as UTF-8. For a failure, "CODE: MESSAGE". */
    bool is_json;       /* The text is a value's JSON, and not a string that was returned as it is. */
    json_t *content;    /* MCP content blocks, when text alone would lose something. Otherwise NULL. */
    json_t *structured; /* An outside server's structuredContent, or NULL. */
    json_t *ruling;     /* A referee's {reward?, terminated?, truncated?}, or NULL. */
};

#define AUTO_WORLD_REPLY AUTO(reply_free)

/* Replaces whatever it held. */
PRINTF_LIKE(3) void reply_fail(struct reply *reply, const char *code, const char *format, ...);
/* Takes over an array of MCP content blocks, and joins the text ones into `text`. */
void reply_set_content(struct reply *reply, json_t *content);
/* The result as a new value: parsed if its text is JSON, and otherwise the text. */
json_t *reply_value(const struct reply *reply);
/* What world.call gives a script, which for a failure is ERROR_INPUT; or with `tries` what world.try does. */
json_t *reply_to_script(const struct reply *reply, bool tries, struct error *err);
void reply_free(struct reply *reply);
