/* Runs a program of this machine, such as git or npm, with the user's own variables. */
#pragma once

#include "base/buffer.h"
#include "base/string_list.h"

/* All of it is borrowed. */
struct host_program {
    const char *const *words;       /* It ends with NULL. */
    const struct string_list *more; /* Further words, or NULL. */
    const char *workdir;
    const char *const
        *variables;             /* NAME=VALUE each, in place of the user's. It ends with NULL, or is NULL. */
    const struct buffer *input; /* Or NULL. */

    /* For more than fits in memory; each may be NULL. This one writes the input, to a pipe. */
    int (*feed)(void *context, int fd, struct error *err);
    void *feed_context;
    const int *output; /* A descriptor that takes all of its output. */
};

/*
 * Returns the head and tail of its output, which the caller frees. Any status but 0 is ERROR_SYSTEM, with its
 * complaint. Blocks, and heeds fiber_offload_cancelled().
 */
char *host_program_run(const struct host_program *program, struct error *err);
