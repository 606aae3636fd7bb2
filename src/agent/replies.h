/* How a model's replies and failures go into an episode, whoever asked for them. */
#pragma once

#include "agent/budget.h"

/* The data of a message event. */
json_t *message_describe(const struct message *message);
/* The same with the model's name, any tokens, and its usage, which this charges to the episode. */
json_t *reply_describe(const struct model_reply *reply, const char *model, const struct budget *budget,
                       struct episode *episode);
/* Adds such an event after the last, in a new segment if its tokens call for one. Takes over `data`. */
void record_model_reply(struct episode *episode, json_t *data);

/* Adds the note "SUBJECT: DETAIL". */
void record_note(struct episode *episode, const char *subject, const char *detail);
void note_retries(struct episode *episode, const struct model_reply *reply);

/* These set the outcome's `stop`, and say why. */
void stop_for_no_room(struct episode *episode, const char *refusal);
void stop_for_cut_reply(struct episode *episode);
