/* What a client is told of an episode whose turns it takes. */
#pragma once

#include "episode/episode.h"

/* All of it is borrowed. */
struct step_view {
    const struct episode *episode;
    uint64_t turn;
    size_t first_event;  /* The results and any message are those from this one on. */
    bool is_whole;       /* It has the message in hand, however old. */
    const json_t *tools; /* One of these two. */
    json_t *outcome;
};

json_t *step_view_to_json(const struct step_view *view);
/* For an episode that is known only from the journal. */
json_t *step_view_of_outcome(json_t *outcome);
