/* Runs a program of this machine, such as git or npm, with the user's own variables. */
#pragma once

#include <stdint.h>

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

    int last_signal; /* For host_child_start(): what it gets if this process dies. */

    size_t most_errors; /* Likewise: after so many bytes, its writes to standard error fail. Or 0. */

    uint64_t largest_file; /* That it may write, or 0 for any. */
};

/*
 * Returns the head and tail of its output, which the caller frees. Any status but 0 is ERROR_SYSTEM, with its
 * complaint. Blocks, and heeds fiber_offload_cancelled().
 */
char *host_program_run(const struct host_program *program, struct error *err);

/* A program that runs on beside this one, in a session of its own. A zeroed struct is none. */
struct host_child {
    pid_t pid;
    int errors;
};

/* Call it on the loop: `last_signal` comes when the calling thread ends. */
int host_child_start(struct host_child *child, const struct host_program *program, int input, int output,
                     struct error *err);
/* Gives it `grace` seconds to exit, kills it, and appends what it wrote to standard error. Blocks. */
void host_child_end(struct host_child *child, double grace, struct buffer *complaint);

/* The path of a program, which the caller frees, or NULL. A name with no "/" is looked for on the PATH. */
char *host_program_find(const char *name);
/* The Python that has the package's extras, which the caller frees: $ROLLCAGE_PYTHON, or else a guess. */
char *host_python(void);
