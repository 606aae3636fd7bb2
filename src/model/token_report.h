/*
 * The ids and log-probabilities that an inference server reports through Chat Completions. One request suits
 * vLLM and SGLang, which differ in where they put the answer. None of this touches the loop.
 */
#pragma once

#include "model/conversation.h"

enum token_report_state {
    TOKENS_NOT_ASKED,
    TOKENS_WHOLE,
    TOKENS_NONE_SAMPLED, /* SGLang takes a limit of 0, with which a client could otherwise spoil its episode.
                          */
    TOKENS_NO_IDS,
    TOKENS_NO_LOGPROBS,
    TOKENS_UNEVEN, /* There are not as many log-probabilities as sampled ids. */
};

/* A zeroed struct is empty. All but `state` is meaningful only with TOKENS_WHOLE. */
struct token_report {
    enum token_report_state state;
    uint32_t *ids; /* The prompt's, and then the sampled ones. */
    size_t prompt_count;
    size_t sampled_count;
    double *logprobs; /* Of the sampled ones. */
    json_t *images;   /* The image_digest() of each image in the request, in order. */
};

/* Makes a request's body ask for the report. */
void token_report_ask(json_t *request);
/* Fills an empty report from the reply to a request for `conversation`. */
void token_report_read(struct token_report *report, const json_t *reply,
                       const struct conversation *conversation);
/* Takes out of a reply whatever a client's own request did not ask for. */
void token_report_withhold(json_t *reply, const json_t *request);
void token_report_free(struct token_report *report);

/* A new string that stands for an image {mime_type, base64}. Ids alone do not tell two images apart. */
json_t *image_digest(const json_t *image);
