/* Brings runs and episodes from the bucket into the journal. Calls block, and belong outside transactions. */
#pragma once

#include <stdbool.h>

#include "base/id.h"
#include "store/catalog.h"

/*
 * As journal_complete_id(), but what the home lacks is fetched, and a run that came from the bucket is
 * brought up to date.
 */
int journal_find_id(struct catalog *catalog, const char *prefix, char id[ID_SIZE], bool *is_run,
                    struct error *err);

/*
 * The same for a run that is to be played, which other homes may have gone on with. The home's own run does
 * without that during an outage.
 */
int journal_catch_up(struct catalog *catalog, const char *prefix, char id[ID_SIZE], struct error *err);

/* These add what the home lacks of one run or of all, and add the number of those episodes to `*count`. */
int journal_fetch_run(struct catalog *catalog, const char *prefix, uint64_t *count, struct error *err);
int journal_fetch_all(struct catalog *catalog, uint64_t *count, struct error *err);
