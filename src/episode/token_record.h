/*
 * The tokens of one call to a model, as the member `tokens` of its message event. docs/tokens.md gives the
 * format.
 *
 * A record holds only what its call adds to the earlier call that it shares most with, its base. It names
 * that by a hash and not by a place, so events can be copied to other trajectories. Records are all the state
 * there is.
 */
#pragma once

#include "episode/trajectory.h"
#include "model/token_report.h"

#define TOKENS_DAMAGED "the stored tokens are damaged, or in a format that this Rollcage does not know"

/* The record for a call whose event is about to join the trajectory. */
json_t *token_record_new(const struct token_report *report, const struct trajectory *trajectory);
/*
 * Whether the call of this event's `data` fails to extend the last call of `segment`, which is sought among
 * the event `parent` and its ancestors.
 */
bool token_record_breaks_segment(const json_t *data, const struct trajectory *trajectory, int64_t parent,
                                 uint32_t segment);
/* Makes the calls so far context only, since they were sampled for another episode. Data is not changed in
 * place. */
void token_records_inherit(struct trajectory *trajectory);

/* A call whose record is whole. */
struct token_call {
    size_t event;
    const json_t *record;
    const struct token_call *base; /* Or NULL. */
    size_t shared;                 /* How many of its first ids are the base's. */
    size_t prompt_count;
    size_t count; /* With the sampled ones. */
    size_t shared_images;
    size_t image_count;
    bool is_inherited;
};

/* The calls of the run's agent, in order. It borrows from the trajectory. */
struct token_log {
    struct token_call *calls;
    size_t count;
    const char *problem; /* Why the first call that is not among them is not: a static string, or NULL. */
};

#define AUTO_TOKEN_LOG AUTO(token_log_free)

struct token_log token_log_read(const struct trajectory *trajectory);
void token_log_free(struct token_log *log);

/* Whether a call's prompt starts with all the ids and images of its base. */
bool token_call_extends_base(const struct token_call *call);
/* Whether the packed parts of its own record can be read. */
bool token_call_is_intact(const struct token_call *call);
/* All `count` ids, which the caller frees. NULL if a record is damaged. */
uint32_t *token_call_ids(const struct token_call *call);
/* One for each sampled id, likewise. */
double *token_call_logprobs(const struct token_call *call);
/* A new array with the image_digest() of each image in its prompt. */
json_t *token_call_images(const struct token_call *call);

/* Makes JSON arrays of ids, in which equal ids share one value. A zeroed struct is empty. */
struct id_values {
    json_t **values;
};

#define AUTO_ID_VALUES AUTO(id_values_free)

json_t *id_values_array(struct id_values *cache, const uint32_t *ids, size_t count);
void id_values_free(struct id_values *cache);
