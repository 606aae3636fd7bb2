/*
 * The episodes of a run that have begun and are not yet in the journal. Nothing is worked out for them until
 * a watcher asks. All of this is for the loop's thread, and none of it suspends.
 */
#pragma once

#include <sys/queue.h>

#include "episode/episode.h"

struct flight {
    TAILQ_ENTRY(flight) siblings;
    struct flights *flights;
    const struct episode *episode;
    int64_t began;         /* clock_now(). */
    struct episode landed; /* A shallow copy, once it has been played. */
};

/* Oldest first. A zeroed struct is empty, and it must not move. */
struct flights {
    TAILQ_HEAD(, flight) list;
    size_t count;
};

/* Borrows the episode. */
struct flight *flight_begin(struct flights *flights, const struct episode *episode);
/* The episode's struct may move from now on. What it holds must stay as it is until flight_end(). */
void flight_land(struct flight *flight);
void flight_end(struct flight *flight);

/* Or NULL. */
const struct flight *flights_find(const struct flights *flights, const char *episode);
/* The ids of the first few that start with `prefix`. */
json_t *flights_complete_id(const struct flights *flights, const char *prefix);
/* These give the shapes of live.h. */
json_t *flight_describe(const struct flight *flight);
json_t *flights_describe(const struct flights *flights);
