/* Replays calls that were recorded from a real product in a world that simulates it. */
#pragma once

#include "audit/live/ids.h"
#include "audit/live/recording.h"
#include "world/world.h"

/* All but `ids` is borrowed. */
struct live_replay {
    struct world *world;
    const char *role;
    const struct string_list *ignored; /* Patterns of paths. */
    struct id_map ids;
};

/* Makes the next call, and gives its differences as results_compare() does. Suspends the calling fiber. */
json_t *live_replay_call(struct live_replay *replay, const struct recorded_call *recorded, struct error *err);
