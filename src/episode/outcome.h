/* How an episode ended. Its JSON form is part of the public contract; docs/outcomes.md describes it. */
#pragma once

#include "base/id.h"
#include "base/json.h"

enum outcome_status {
    STATUS_UNSCORED,
    STATUS_SCORED,
    STATUS_ERROR,
    STATUS_CANCELLED,
};

enum stop_reason {
    STOP_NONE,
    STOP_DONE,
    STOP_TIMEOUT,
    STOP_MAX_TURNS,
    STOP_MAX_TOKENS,
    STOP_CRASH,
    STOP_OUT_OF_MEMORY,
};

enum fault {
    FAULT_NONE,
    FAULT_AGENT,
    FAULT_TASK,
    FAULT_MODEL,
    FAULT_INFRA,
};

#define STATUS_COUNT (STATUS_CANCELLED + 1)
#define STOP_COUNT (STOP_OUT_OF_MEMORY + 1)
#define FAULT_COUNT (FAULT_INFRA + 1)

enum grading_mode {
    GRADING_NONE,
    GRADING_SHARED,
    GRADING_SEPARATE,
};

struct usage {
    uint64_t turns;
    uint64_t input_tokens; /* Cached ones included. */
    uint64_t cached_tokens;
    uint64_t output_tokens;
    double cost; /* US dollars, at the prices that the user gave. */
};

struct outcome {
    char run[ID_SIZE];
    char episode[ID_SIZE];
    char *task;
    char *task_version;
    char *agent;
    char *image;                      /* The name of the agent's image, or NULL. */
    char *image_digest;               /* Or NULL. */
    struct string_list substitutions; /* ASKED=USED, for each image or base that the settings replaced. */
    char *world;                      /* Its name, or NULL. */
    char *world_version;
    json_t *versions; /* NAME:HASH of all that made it, or NULL. */
    char *from;       /* The episode whose checkpoint it started from, or NULL. */
    char *regraded;   /* The episode that this one is a new grade of, or NULL. */
    char *group;      /* Its key, in a served run. Or NULL. */
    json_t *policy;   /* There: the oldest_version and newest_version of its model calls. Or NULL. */
    char *node;       /* The host that played it, on a cluster. Or NULL. */
    bool kept;        /* Its own checkpoint was stored. */
    uint64_t repeat;  /* From 0. */
    uint64_t attempt; /* From 0. It grows when `resume` runs the same repeat again. */
    uint64_t seed;

    enum outcome_status status;
    double reward; /* Meaningful only when scored. */
    enum stop_reason stop;
    enum fault fault;
    char *error; /* Set exactly when the status is STATUS_ERROR. */

    json_t *rewards; /* All that the grader reported, by name, notes included; or NULL. */
    enum grading_mode grading;
    struct string_list
        replaced; /* The image's programs and libraries that the agent changed before shared grading. */
    struct string_list warnings; /* Limits that were not enforced, and why a floor was given. */

    uint64_t connections_refused; /* Look-ups count too. */
    uint64_t connections_failed;

    bool has_tokens;   /* Its run has --tokens. */
    char *untrainable; /* Then, why it must not be trained on; or NULL. */

    struct usage usage;
    int64_t started; /* clock_wall(). */
    double seconds;
};

/* The contract's spellings. The NONE values give NULL. */
const char *status_name(enum outcome_status status);
const char *stop_name(enum stop_reason stop);
const char *fault_name(enum fault fault);
const char *grading_name(enum grading_mode grading);

/* The reverse. NULL, or a name that is not known, gives STATUS_ERROR or the NONE value. */
enum outcome_status status_from_name(const char *name);
enum stop_reason stop_from_name(const char *name);
enum fault fault_from_name(const char *name);

json_t *usage_to_json(const struct usage *usage);
/* NULL gives none. */
struct usage usage_from_json(const json_t *object);

/* The episode that this one is a new grade of, or else started from. False, with `id` unchanged, if none. */
bool outcome_origin(const struct outcome *outcome, char id[ID_SIZE]);

json_t *outcome_to_json(const struct outcome *outcome);
/* Reads the text of outcome_to_json() into a zeroed struct. */
int outcome_parse(struct outcome *outcome, const char *text, struct error *err);
void outcome_free(struct outcome *outcome);
