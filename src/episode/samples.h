/*
 * What a trainer takes from a finished episode. docs/tokens.md describes it. The work is in step with the
 * episode's length, so call these off the loop. Calls of supporting agents and judges are never among it.
 */
#pragma once

#include "episode/episode.h"

/* NULL, or a static reason. An episode that ended in error or was cancelled has one; an unscored one need
 * not. */
const char *episode_why_untrainable(const struct episode *episode);
/* Puts that in the outcome, for a run with --tokens. It offloads the work, so call it in a fiber. */
void episode_settle_trainable(struct episode *episode);

/*
 * An array with an object for each segment, in the order of their first calls:
 *   token_ids  what the model saw and sampled
 *   loss_mask  1 for each id that was sampled in this segment, otherwise 0
 *   logprobs   as the server gave them, or 0.0 where the mask is 0
 *   agent      the id of its step, or null in an episode with one agent
 *   turns      [{start, end, event, policy_version}], a half-open span for each sampled reply
 *   images     [{turn, mime_type, base64}], those in its context, with the index of the first turn to see
 * each Equal numbers share one value, so replace an array's items and do not change them. It fails with
 * ERROR_INPUT unless every call's tokens are whole. The episode's status does not matter.
 */
json_t *episode_samples(const struct episode *episode, struct error *err);
/* The same, with one sample in memory at a time. `take` borrows it. None is given if tokens are not whole. */
int episode_each_sample(const struct episode *episode,
                        int (*take)(void *context, json_t *sample, struct error *err), void *context,
                        struct error *err);
/* The part of episode_why_untrainable() that makes those two fail. */
const char *episode_why_no_samples(const struct episode *episode);

/*
 * The conversation of the run's agent, as an array of OpenAI's chat messages. Of several, such as a program's
 * side calls make, it is the one with the most replies. It needs no tokens.
 */
json_t *episode_messages(const struct episode *episode);
