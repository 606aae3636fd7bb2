/* A model behind an HTTP API. One serves any number of fibers at once. docs/agents.md describes its rules. */
#pragma once

#include "base/clock.h"
#include "base/settings.h"
#include "model/conversation.h"
#include "model/token_report.h"

/* Strings are borrowed while the model is open. A NULL string, a NAN or a count of 0 means not given. */
struct model_options {
    const char *name;
    const char *api;
    const char *base_url;
    const char *extra_body;
    double temperature;
    double top_p;
    uint64_t top_k;
    uint64_t max_output_tokens;
    bool send_seed;
    bool tokens; /* Ask for ids and log-probabilities. */
    double max_retries;
    double request_timeout;
    bool is_policy; /* A call that has a lane goes by its policy's servers, pauses and version. */

    const char
        *key_variable;       /* If this variable is set, it holds the key in place of the API's usual ones. */
    const char *flag_prefix; /* Of --api and --base-url, in messages. */
};

enum reply_end {
    REPLY_WHOLE,
    REPLY_CUT,     /* It reached a limit on tokens. */
    REPLY_NO_ROOM, /* There is no message: the conversation does not fit the model's context. */
    REPLY_LATE,    /* There is no message: the deadline passed while the server worked on it. */
};

struct token_counts {
    uint64_t input; /* Cached ones included. */
    uint64_t cached;
    uint64_t output;
    bool estimated; /* The server gave none, so they follow from sizes in bytes. */
};

/* A zeroed struct is empty. */
struct model_reply {
    enum reply_end end;
    struct message message;
    struct token_counts tokens;
    struct token_report report;
    char *refusal;          /* With REPLY_NO_ROOM, the server's words. */
    json_t *policy_version; /* Or NULL. */

    /* Of the last response, whether or not it held a reply. */
    int status;        /* 0 if none has come. */
    json_t *body;      /* Only for a relayed request, and if it is JSON. */
    char *explanation; /* What a response with no reply says, or NULL. */

    struct string_list failures; /* Why each attempt that was tried again failed. */
    int64_t time_lost; /* The nanoseconds that those attempts and their waits took. With a lane, all. */
};

#define AUTO_REPLY AUTO(model_reply_free)

struct model;
struct model_api;

/* Call it in a fiber. It reads the API's variables and makes no request. Bad options are ERROR_INPUT. */
struct model *model_open(const struct model_options *options, const struct settings *settings,
                         struct error *err);
void model_close(struct model *model);
const char *model_name(const struct model *model);
const struct model_api *model_api_of(const struct model *model);

/*
 * Every request to a server goes through here. Asks for the next message, which the caller adds to the
 * conversation. Fails with ERROR_CANCELLED or ERROR_MODEL; the latter includes a deadline that passes once an
 * attempt has failed. The caller frees the reply either way. No key appears in the reply or the error.
 */
int model_ask(struct model *model, struct conversation *conversation, deadline_t deadline,
              struct model_reply *reply, struct error *err);
void model_reply_free(struct model_reply *reply);
