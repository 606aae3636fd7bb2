/* The model loop as data, between two of its turns. */
#pragma once

#include "agent/tool.h"
#include "model/conversation.h"

/* All of it is borrowed. */
struct loop_state {
    struct conversation *conversation;
    struct toolbox *toolbox;
    const char *api; /* In which the conversation's replies are written, or NULL in none. */
    size_t known;    /* How many of its messages the agent's memory has. */
};

/*
 * Gives the task a turn point if it wants one, in time that is not the agent's. Returns 1, 0 if it wants
 * none, or -1. The agent must not escape its grade by spoiling a point, so only a lost sandbox or a
 * cancellation fails; anything else is a warning.
 */
int progress_offer(const struct loop_state *loop, struct error *err);
/* Fills an empty conversation, an unused toolbox and `known` from the assignment's `progress`. */
int progress_restore(struct loop_state *loop, struct error *err);
