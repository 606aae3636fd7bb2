/*
 * The index: a database beside the catalog with a narrow row for each stored episode, and its words. All of
 * it comes from the journal, so it can be deleted at any time. Calls block.
 */
#pragma once

#include <stdint.h>

#include "store/catalog.h"

/* A connection to the catalog that also sees the index's tables. One that is damaged or stale starts afresh.
 */
struct catalog *index_open(const char *home, struct error *err);

/* Adds a few episodes that it lacks, the newest first. Returns 1, 0 if it lacked none, or -1. */
int index_advance(struct catalog *catalog, struct error *err);
/* How many stored episodes it lacks. */
int index_count_pending(struct catalog *catalog, int64_t *count, struct error *err);
/* SQLite does not say which database is damaged, so this rewords a failure that would blame the catalog
 * alone. */
void index_explain(struct error *err);
