/* Two agents' episodes, paired by task and repeat. Only each one's last attempt counts. */
#pragma once

#include "rollout/differences.h"
#include "rollout/journal.h"

/* One agent of one run. */
struct side {
    const struct run_record *run;
    size_t agent;
};

/* Of one task, or of all. */
struct pairing {
    char *task;
    struct differences rewards; /* Of the pairs in which both were scored. */
    uint64_t broken;            /* Pairs in which one or both ended in error. */
    uint64_t errors[2];         /* On each side of those. */
    uint64_t unscored;          /* Other pairs that lack a reward. */
    uint64_t unpaired;          /* The rest: a side did not play, or was cancelled. */
    uint64_t changed;           /* Tasks of which the two sides played different versions. */
};

struct comparison {
    struct pairing all;
    struct pairing *tasks; /* By name. */
    size_t task_count;
};

/* A comparison, with what was compared. The runs and the agents' names are borrowed. */
struct compared {
    struct side sides[2];
    const char *agents[2];
    struct comparison comparison;
};

/* Fills a zeroed struct, which the caller frees even on failure. Blocks. */
int comparison_read(struct comparison *comparison, struct catalog *catalog, struct side first,
                    struct side second, struct error *err);
/* The same from rows of task, repeat, side (0 or 1), status, reward and the task's version, sorted by the
 * first two. */
int comparison_read_rows(struct comparison *comparison, struct catalog *catalog, sqlite3_stmt *query,
                         struct error *err);
void comparison_free(struct comparison *comparison);

bool comparison_has_same_seed(const struct compared *compared);
/* A line of `rollcage compare --json`. */
json_t *comparison_to_json(const struct compared *compared);
