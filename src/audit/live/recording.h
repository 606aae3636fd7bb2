/* Calls that were recorded from a real product. docs/audit-live.md gives the forms of the file. */
#pragma once

#include "base/json.h"
#include "base/settings.h"

/* How a call ended, live or simulated. With neither member set, that is not known. */
struct ending {
    json_t *result;
    json_t *error; /* {code, message}. The code is null unless it is a string. */
};

struct recorded_call {
    char *tool;
    json_t *arguments; /* An object. */
    struct ending ending;
    size_t line;
};

/* In the order in which they were made. A zeroed struct is empty. */
struct recording {
    struct recorded_call *calls;
    size_t count;
};

/* The caller frees it even on failure. Blocks. Failure is ERROR_INPUT, and so is a file with no call. */
int recording_read(struct recording *recording, const char *path, const struct settings *settings,
                   struct error *err);
void recording_free(struct recording *recording);

/* Takes the value out of an MCP tool result, or out of a string of JSON. Borrows `result`. */
struct ending ending_of_result(json_t *result);
void ending_free(struct ending *ending);
