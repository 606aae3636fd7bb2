/* The options of `rollcage audit`, and its modes. Each mode has a file, and returns as a command does. */
#pragma once

#include "cli/command.h"
#include "rollout/options.h"

struct audit_options {
    struct run_options run; /* First, for the rows of flags that `run` has too. */
    struct string_list probes;
    uint64_t mutants;
    struct string_list against;
    const char *stored_run;
    const char *live;
    struct string_list ignored;
    const char *role;
};

/* Probes the tasks' graders. */
int audit_graders(struct invocation *call, struct error *err);
/* These three run in a fiber that a signal cancels. */
int audit_overlap(struct invocation *call, struct error *err);
int audit_stored_run(struct invocation *call, struct error *err);
int audit_live(struct invocation *call, struct error *err);

/* Prints a mode's totals, on standard error with --json. Returns the exit status, or -1. */
int audit_conclude(const struct invocation *call, const char *totals, bool has_found, struct error *err);
