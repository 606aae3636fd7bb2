/* The options of `rollcage audit`, and its modes. Each mode has a file, and returns as a command does. */
#pragma once

#include "cli/command.h"
#include "rollout/options.h"

struct audit_options {
    struct run_options run; /* First, for the rows of flags that `run` has too. */
    struct string_list probes;
    uint64_t mutants;
};

/* Probes the tasks' graders. */
int audit_graders(struct invocation *call, struct error *err);
