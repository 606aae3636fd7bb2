/* One attempt at one task. */
#pragma once

#include "episode/outcome.h"
#include "episode/trajectory.h"

struct episode {
    struct outcome outcome;
    struct trajectory trajectory;

    /* Borrowed, or NULL. */
    struct lane *lane;       /* To the policy, in a served run. */
    struct reins *reins;     /* Of the agent `step`. */
    const struct play *play; /* The pass through its steps that is under way, for those who watch. */

    /* In one agent's part of an episode: its task's limits, or 0, and whether it has said its last word. */
    uint64_t most_turns;
    uint64_t most_tokens;
    bool has_left;
};

/* Records a warning in the outcome, once. */
void episode_warn(struct episode *episode, const char *warning);
/* Ends it as cancelled or as an error. ERROR_INPUT is the task's fault, ERROR_MODEL the model's, the rest
 * infra's. */
void episode_fail(struct episode *episode, const struct error *err);
/* Frees what it holds. */
void episode_free(struct episode *episode);
