/* Watching a run that a process is playing, be it this one or another of the same user. Each of these
 * suspends the calling fiber, for a few seconds at most. The caller owns the result, which is NULL after a
 * failure. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

/* JSON's null if no process plays the run. Otherwise:
 *
 *   in_flight   how many episodes have begun and are not yet in the journal
 *   sandboxes   how many sandboxes they hold
 *   episodes    the 200 that have run longest, longest first: {episode, task, agent, repeat, attempt, group,
 * started, seconds, events, steps: [{id, type, seconds, needs}], sandboxes: [{step, image}]} policy {version,
 * paused}, for a served run */
json_t *live_read_run(const char *home, const char *run, struct error *err);

/* JSON's null if the episode is not in flight: look in the journal after this, not before. Otherwise
 * `episode`, as an item of the list above, and `events`, from the id `first_event` on and without
 * `data.tokens`. The events stop after about 4 MiB, though never before the first: `episode.events` says
 * whether there are more. */
json_t *live_read_episode(const char *home, const char *run, const char *episode, uint64_t first_event,
                          struct error *err);

/* The ids, two at most, of the episodes in flight that start with `prefix`. JSON's null as for the first. */
json_t *live_complete_id(const char *home, const char *run, const char *prefix, struct error *err);
