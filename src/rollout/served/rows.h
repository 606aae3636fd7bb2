/* A served run's rows in the catalog. Calls suspend the fiber, and finish even if it is cancelled. */
#pragma once

#include "rollout/served/state.h"

/* Sets `id` to that of the served run with this id or name. Returns 1, 0 or -1. */
int served_rows_find(struct catalog_queue *queue, const char *id_or_name, char id[ID_SIZE],
                     struct error *err);
/* The run's record and its own row, together. */
int served_rows_add_run(struct served_run *run, struct error *err);
/* Blocks. Fills the record, name, request, terms and positions. */
int served_rows_read_run(struct catalog *catalog, struct served_run *run, const char *id, struct error *err);
/* Queues its unfinished groups, and gives its tasks their strikes. */
int served_rows_read_work(struct served_run *run, struct error *err);
/* Stores `stored_terms`, and clears the strikes of the tasks in `released`, which may be NULL. */
int served_rows_set_terms(struct served_run *run, const json_t *released, struct error *err);
int served_rows_acknowledge(struct served_run *run, uint64_t position, struct error *err);

/* Stores the groups and sets their first repeats. One whose key the run has seen gets SEEN_BEFORE. */
#define SEEN_BEFORE UINT64_MAX
int served_rows_add_groups(struct served_run *run, struct served_group **groups, size_t count,
                           struct error *err);
/* The outcomes of its episodes so far, as an array, oldest first. */
json_t *served_rows_read_outcomes(const struct served_group *group, struct error *err);
/* Stores its result and its task's strikes, and sets `*position`. */
int served_rows_finish_group(const struct served_group *group, const json_t *result, uint64_t strikes,
                             uint64_t *position, struct error *err);
/* Appends to `results` those of the groups that finished after a position, each with its own. */
int served_rows_read_results(struct served_run *run, uint64_t after, size_t most, json_t *results,
                             struct error *err);

/* Journals an episode. One that is of no group is first given a repeat of its own. */
int served_rows_add_episode(struct served_run *run, struct journal_entry *entry, struct error *err);
/* A journaled episode's outcome. None has the code ENOENT. */
json_t *served_rows_read_outcome(struct served_run *run, const char *episode, struct error *err);
