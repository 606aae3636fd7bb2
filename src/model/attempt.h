/* One request to a model, and what is to follow from it. Only model.c needs this. */
#pragma once

#include "model/endpoint.h"
#include "model/request.h"
#include "net/http_client.h"

struct model {
    struct model_options options;
    struct endpoint endpoint;
    struct request_form form;
    struct http_client *client;
    bool newer_limit; /* The server has asked for the newer name of the limit on output. */
};

/* One request and what came of it. */
struct model_attempt {
    struct model *model;
    struct conversation *conversation;
    struct model_reply *reply;
    enum limit_form limit;
    deadline_t deadline;
    struct passage passage; /* If it is for the policy. */

    struct buffer request;
    struct http_response response;
    struct buffer explanation; /* What a response with no reply says. */
};

enum verdict {
    VERDICT_ANSWERED,
    VERDICT_REPHRASE, /* Ask again at once: in the form that the server wants, or after a pause. */
    VERDICT_RETRY,
    VERDICT_WAIT, /* The policy's server is away, and is asked again for as long as the run's patience lasts.
                   */
    VERDICT_MOVE, /* The same, but another server can be asked at once. */
    VERDICT_GIVE_UP,
};

/* Unless it is answered, `err` says why not. */
enum verdict model_attempt_make(struct model_attempt *attempt, struct error *err);
#define AUTO_ATTEMPT AUTO(model_attempt_free)
void model_attempt_free(struct model_attempt *attempt);
/* Frees what a reply keeps of the last response. */
void model_reply_forget_response(struct model_reply *reply);
