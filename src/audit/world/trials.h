/*
 * Mutants of a course. There are many and few survive, so each is first played from a fork, and only a
 * survivor for each cause goes on to be confirmed and reported.
 */
#pragma once

#include "audit/world/course.h"
#include "audit/world/effects.h"

struct world_trial {
    char *cause;        /* Trials with the same cause give one finding. */
    char *subject;      /* Of its id. */
    const char *waiver; /* The reason of the one that covers it, or NULL. Borrowed. */
    char *what;
    json_t *script;
    size_t position; /* Of the first line that is not the course's. */
    json_t *line;    /* Borrowed from the script: the call that must succeed, or NULL. */
    struct sieve sieve;
    char *state; /* That of the row which it acts on, or NULL. Each state is played, and the finding lists
                    them. */

    bool survived;
    bool is_unscored;
};

/* Start one with `course` and `probe`. */
struct world_trials {
    struct course *course;
    enum probe probe;
    struct world_trial *items;
    size_t count;
};

#define AUTO_WORLD_TRIALS AUTO(world_trials_free)

/*
 * The course with `removed` lines at a position replaced by `line`, which it takes over and which may be
 * NULL. The subject is the cause and then `detail`. The next call may move it.
 */
PRINTF_LIKE(7)
struct world_trial *world_trials_add(struct world_trials *trials, size_t position, size_t removed,
                                     json_t *line, const char *cause, const char *detail, const char *what,
                                     ...);
/* Plays an even sample of them, and reports the survivors. */
int world_trials_play(struct world_trials *trials, struct error *err);
void world_trials_free(struct world_trials *trials);

/* A tool's name and the start of its arguments, which the caller frees. */
char *describe_call(const char *tool, const json_t *arguments);
