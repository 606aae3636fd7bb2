/* The programming languages that the audit can tell, and write stubs in. */
#pragma once

#include "base/buffer.h"

struct dialect {
    const char *const *extensions;
    const char *const *interpreters; /* As a first line names them. Or NULL. */
    const char *comment;

    /*
     * Statements, all NULL in a language that has no stubs. `print` and `run` are followed by a string in
     * double quotes, and then by `call_end`.
     */
    const char *exit; /* At once, with status 0. */
    const char *print;
    const char *run; /* A shell command. */
    const char *call_end;
    /* In a compiled one: what makes statements run before main(), when added to the source. Otherwise NULL.
     */
    const char *early_start;
    const char *early_end;
};

extern const struct dialect python_dialect;
extern const struct dialect shell_dialect;
extern const struct dialect javascript_dialect;

/* By the name of the file, or else by its first line. NULL if it is not code. */
const struct dialect *dialect_of_file(const char *path, const char *content);

/* A program that prints lines, runs a command and exits with status 0. */
struct stub {
    const char *const *lines; /* Or NULL. These and the command have no $, @, # or `. */
    const char *command;      /* Or NULL. */
    const char *model;        /* The file that it stands in for, whose #! line it keeps. */
    const char *start;        /* That file before any work, which a compiled language still needs. */
};

/* NULL if the language has no stubs. The caller frees it. */
char *dialect_write_stub(const struct dialect *dialect, const struct stub *stub);
