/* Runs this machine's git on a repository that is not trusted, with the user's logins and no hooks. */
#pragma once

#include "base/host_program.h"

#define GIT_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct git_place {
    const char *folder; /* The work tree, which holds .git. */
    bool may_be_local;  /* Whether a URL may name a repository of this machine. */
};

/* `extras` gives any input, output and limit, or is NULL. Returns as host_program_run() does, and blocks. */
char *git_output(const struct git_place *place, const char *const *words, const struct host_program *extras,
                 struct error *err);
/* The same, when the output is of no use. */
int git_run(const struct git_place *place, const char *const *words, const struct host_program *extras,
            struct error *err);
