/*
 * Watching a run that a process is playing, be it this one or another of the same user. A question suspends
 * the calling fiber, for a few seconds at most. The caller owns a JSON result, which is NULL after a failure.
 */
#pragma once

#include <stdint.h>

#include "base/id.h"
#include "base/json.h"
#include "store/catalog.h"

struct live_place {
    char run[ID_SIZE];
    char episode[ID_SIZE];
};

/*
 * JSON's null if no process plays the run. Otherwise:
 *
 *   in_flight   how many episodes have begun and are not yet in the journal
 *   sandboxes   how many sandboxes they hold
 *   episodes    the 200 that have run longest, longest first, as docs/runs.md describes them
 *   policy      {version, paused}, for a served run
 */
json_t *live_read_run(const char *home, const char *run, struct error *err);

/*
 * JSON's null if the episode is not in flight: look in the journal after this, not before. Otherwise
 * `episode`, as an item of the list above, and `events`, from the id `first_event` on and without
 * `data.tokens`. The events stop after about 4 MiB, though never before the first: `episode.events` says
 * whether there are more.
 */
json_t *live_read_episode(const char *home, const char *run, const char *episode, uint64_t first_event,
                          struct error *err);

/* The runs that a process holds. It blocks, and asks none of them. */
int live_list_runs(struct catalog *catalog, const char *home, struct string_list *runs, struct error *err);
/* An episode's id does not tell its run, so each is asked for one that starts with `prefix`. Returns 1, 0 or
 * -1. */
int live_find_episode(const char *home, const struct string_list *runs, const char *prefix,
                      struct live_place *place, struct error *err);
