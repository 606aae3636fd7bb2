/* Runs and episodes as the explorer's lists show them. Calls block. */
#pragma once

#include "explorer/explorer.h"
#include "rollout/journal.h"

/* Fills a zeroed struct, which the caller frees even on failure, from the start of an id. */
int row_find_run(struct catalog *catalog, const char *prefix, struct run_record *run, struct error *err);
/* The number of the episode whose id starts so. None is ERROR_INPUT with ENOENT. */
int row_find_episode(struct catalog *catalog, const char *prefix, int64_t *number, char id[ID_SIZE],
                     struct error *err);

json_t *row_of_run(const struct records *records, const struct run_record *run, struct error *err);
/* Appends the row of the episode with this number to an array. */
int row_add_episode(json_t *rows, struct catalog *catalog, int64_t number, struct error *err);
