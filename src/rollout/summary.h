/* A run in figures, read from the journal. Only an agent's last attempt at each task and repeat counts. */
#pragma once

#include "rollout/journal.h"
#include "rollout/statistics.h"

#define COMMON_ERRORS 3

struct common_error {
    enum fault fault;
    char *message;
    uint64_t count;
    char episode[ID_SIZE]; /* One that ended so. */
};

struct summary {
    uint64_t attempted;
    uint64_t not_started;
    uint64_t by_status[STATUS_COUNT];
    uint64_t by_stop[STOP_COUNT];
    uint64_t by_fault[FAULT_COUNT];
    struct statistics rewards;
    struct usage usage; /* Of every attempt, since each was paid for. */
    struct common_error errors[COMMON_ERRORS];
    size_t error_count;
    char example[ID_SIZE]; /* The episode with the lowest reward, or else any; empty if there is none. */

    struct string_list agents;
    /* With several agents, a summary of each, without `not_started` and these two members. Otherwise NULL. */
    struct summary *by_agent;
};

#define AUTO_SUMMARY AUTO(summary_free)

/* Fills a zeroed struct, which the caller frees even on failure. Blocks. */
int summary_read(struct summary *summary, struct catalog *catalog, const struct run_record *run,
                 struct error *err);
/* How many episodes resuming would play, if no task has changed. */
uint64_t summary_unfinished(const struct summary *summary);
/* The mean reward, or NAN: a run with several agents has no one mean. */
double summary_mean(const struct summary *summary);
/* A line of `rollcage runs --json`. */
json_t *summary_to_json(const struct summary *summary, const struct run_record *run);
void summary_free(struct summary *summary);
