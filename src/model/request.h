/* The body of a request to a model. */
#pragma once

#include "model/api.h"

/* What all the requests to one model have in common. */
struct request_form {
    const struct model_api *api;
    json_t *members; /* The model's name and the sampling options that the user gave. */
    json_t *extra;   /* From --extra-body, or NULL. */
    bool send_seed;
    bool tokens;
};

/* Checks the options that shape a request. The caller frees the zeroed `form` either way. */
int request_form_init(struct request_form *form, const struct model_api *api,
                      const struct model_options *options, struct error *err);
void request_form_free(struct request_form *form);

/* How a request is to name its limit on output. */
enum limit_form {
    LIMIT_USUAL,
    LIMIT_NEWER, /* By the API's newer name. */
    LIMIT_NONE,
};

/* Whether a relayed request has a limit of its own that the API can do without. */
bool request_can_drop_limit(const struct request_form *form, const struct conversation *conversation);
/* Touches nothing of the loop. */
void request_write(const struct request_form *form, const struct conversation *conversation,
                   enum limit_form limit, struct buffer *text);
