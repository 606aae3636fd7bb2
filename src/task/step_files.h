/* The files that agents change during a step, for the step's event. */
#pragma once

#include "sandbox/file_survey.h"
#include "task/play.h"

/* Start one with `play` and `step`. It must not move. */
struct step_files {
    const struct play *play;
    const struct step *step;
    const struct step *agent; /* The first of its agents that has a sandbox. */
    struct file_survey *before;
    bool is_resumed;
};

/* Does nothing unless the step is one in which an agent may act in a sandbox. */
void step_files_begin(struct step_files *files);
/* The event's `files`, or NULL. It frees what step_files_begin() took. */
json_t *step_files_end(struct step_files *files);
