/* The journal: runs, outcomes and trajectories in the catalog. docs/runs.md gives the format. Calls block. */
#pragma once

#include "base/hash.h"
#include "episode/episode.h"
#include "store/catalog.h"

/* The manifest's entry for a data set's row. */
#define MANIFEST_ROW "(row)"

/* For a query of `episodes`: the row is its agent's last attempt at its task and repeat. */
#define IS_LATEST_ATTEMPT                                                        \
    "NOT EXISTS (SELECT 1 FROM episodes AS later WHERE later.run = episodes.run" \
    " AND later.agent = episodes.agent AND later.task = episodes.task"           \
    " AND later.repeat = episodes.repeat AND later.attempt > episodes.attempt)"

struct run_record {
    int64_t number;
    char id[ID_SIZE];
    int64_t created;            /* clock_wall(). */
    uint64_t planned;           /* Tasks times repeats times agents. */
    uint64_t outcomes;          /* How many it holds, of every attempt. */
    struct string_list options; /* From run_options_store(). */
};

/* A finished episode on its way in. */
struct journal_entry {
    struct episode episode;
    size_t agent;            /* Which of the run's. */
    json_t *manifest;        /* The task's. */
    const char *script_hash; /* Of the agent's script, or NULL. Borrowed. */
    struct flight *flight;   /* Whoever stores the entry ends it. See live/flights.h. */
};

void journal_entry_free(struct journal_entry *entry);

/* A durable outcome on its way out. */
struct outcome_line {
    uint64_t position; /* From 0, in the order in which the run's outcomes became durable. */
    enum outcome_status status;
    char *json;
};

struct outcome_lines {
    struct outcome_line *items;
    size_t count;
};

/* How an agent last played a task and repeat. */
struct last_attempt {
    uint64_t attempt;
    enum outcome_status status;
    int64_t manifest;
    char task_version[HASH_SIZE];
    char row_hash[HASH_SIZE]; /* These two may be empty. */
    char script_hash[HASH_SIZE];
};

#define AUTO_RUN_RECORD AUTO(run_record_free)
#define AUTO_OUTCOME_LINES AUTO(outcome_lines_free)

void run_record_free(struct run_record *run);
void outcome_lines_free(struct outcome_lines *lines);

/* Stores a run and sets its number. */
int journal_add_run(struct catalog *catalog, struct run_record *run, struct error *err);
int journal_set_planned(struct catalog *catalog, struct run_record *run, uint64_t planned, struct error *err);
/* Stores all the entries durably or none, and then gives their lines. */
int journal_append(struct catalog *catalog, struct run_record *run, const struct journal_entry *entries,
                   size_t count, struct outcome_lines *lines, struct error *err);
/* The same for a run and for one entry, within the caller's transaction. */
int journal_insert_run(struct catalog *catalog, struct run_record *run, struct error *err);
int journal_insert_episode(struct catalog *catalog, struct run_record *run, const struct journal_entry *entry,
                           struct error *err);

/* Completes the start of an id. None, or more than one, is ERROR_INPUT, and none leaves `id` as it is. With
 * no `is_run`, only runs are sought. */
int journal_complete_id(struct catalog *catalog, const char *prefix, char id[ID_SIZE], bool *is_run,
                        struct error *err);
/* The ids of the newest runs, newest first. */
int journal_list_runs(struct catalog *catalog, uint64_t limit, struct string_list *ids, struct error *err);
/* These fill a zeroed struct, which the caller frees even on failure. */
int journal_read_run(struct catalog *catalog, const char *id, struct run_record *run, struct error *err);
int journal_read_episode(struct catalog *catalog, const char *id, struct episode *episode, struct error *err);
/* The next few hundred outcomes from position `first`; none at the end. */
int journal_read_lines(struct catalog *catalog, const struct run_record *run, uint64_t first,
                       bool latest_only, struct outcome_lines *lines, struct error *err);

/* Returns 1, 0 if it was never played, or -1. */
int journal_last_attempt(struct catalog *catalog, const struct run_record *run, size_t agent,
                         const char *task, uint64_t repeat, struct last_attempt *last, struct error *err);
/* How many of the planned episodes have an outcome. */
int journal_count_attempted(struct catalog *catalog, const struct run_record *run, uint64_t *count,
                            struct error *err);
/* The task's manifest as it was at that attempt. */
json_t *journal_read_manifest(struct catalog *catalog, const struct last_attempt *last, struct error *err);
