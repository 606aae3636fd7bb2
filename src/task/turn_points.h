/* Takes a play's turn points, and brings a new play to one. */
#pragma once

#include "task/cast.h"

/* The message that an agent is working on. All of it is borrowed. */
struct message_in_hand {
    struct play *play;
    const struct cue *cue;
    const struct episode *part;
};

/* For an assignment's `boundaries`. They borrow `message`. Returns false if its step could not go on from
 * one. */
bool turn_points_offer(struct message_in_hand *message, struct boundaries *boundaries);

/* Fails with ERROR_INPUT unless the point is of a task with the same name and steps. */
int turn_point_check(const struct turn_point *point, const struct task *task, struct error *err);
/* For a play that has just begun. The step that was under way runs again, and is then `resumed_step`. */
int turn_point_restore(struct play *play, const struct turn_point *point, struct error *err);
/* In that step: the `loop` of the cue that was in hand. Borrowed. NULL in any other step. */
const json_t *turn_point_loop(const struct play *play, const struct step *step);
/* For that cue, given again: brings its part to the point, and lends the agent's progress. Otherwise NULL. */
const json_t *turn_point_reenter(struct play *play, const struct cue *cue, struct episode *part);
