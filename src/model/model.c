/* Opens a model, and asks it until an attempt is answered or no other is worth making. */
#include "model/model.h"

#include <math.h>

#include "base/id.h"
#include "model/attempt.h"

#define DEFAULT_RETRIES 5
#define DEFAULT_REQUEST_SECONDS 600.0
#define FIRST_BACKOFF_SECONDS 0.4
#define LONGEST_BACKOFF_SECONDS 30.0
#define OUTAGE_BACKOFF_SECONDS 1.0
#define LONGEST_RETRY_AFTER_SECONDS 600.0

static int complete_options(struct model_options *options, struct error *err)
{
    if (isnan(options->max_retries))
        options->max_retries = DEFAULT_RETRIES;
    if (isnan(options->request_timeout))
        options->request_timeout = DEFAULT_REQUEST_SECONDS;
    if (options->max_retries < 0 || options->max_retries != floor(options->max_retries))
        return error_set(err, ERROR_INPUT, "--max-retries must be a whole number, 0 or more");
    if (options->request_timeout <= 0)
        return error_set(err, ERROR_INPUT, "--request-timeout must be above 0");
    return 0;
}

struct model *model_open(const struct model_options *options, const struct settings *settings,
                         struct error *err)
{
    struct model *model = allocate(sizeof *model);

    model->options = *options;
    if (complete_options(&model->options, err) == 0 && endpoint_find(&model->endpoint, options, err) == 0 &&
        request_form_init(&model->form, model->endpoint.api, options, err) == 0)
        model->client = http_client_open(settings, err);
    if (model->client)
        return model;
    model_close(model);
    return NULL;
}

void model_close(struct model *model)
{
    http_client_close(model->client);
    request_form_free(&model->form);
    endpoint_free(&model->endpoint);
    free(model);
}

const char *model_name(const struct model *model)
{
    return model->options.name;
}

const struct model_api *model_api_of(const struct model *model)
{
    return model->endpoint.api;
}

/* From 0 to 1. It spreads out the retries of episodes that failed together. */
static double jitter(void)
{
    uint32_t number;

    random_bytes(&number, sizeof number);
    return (double)number / UINT32_MAX;
}

/* Waits until it is time to retry the failure in `err`, or fails if there will be no retry. */
static int await_retry(const struct model_attempt *attempt, deadline_t deadline, struct error *err)
{
    struct string_list *failures = &attempt->reply->failures;
    double asked = http_retry_after(&attempt->response);
    double backoff = fmin(FIRST_BACKOFF_SECONDS * exp2((double)failures->count), LONGEST_BACKOFF_SECONDS);
    deadline_t moment =
        deadline_in(isnan(asked) ? backoff * (1 + jitter()) / 2 : asked * (1 + jitter() / 10));

    if ((double)failures->count >= attempt->model->options.max_retries)
        return failures->count == 0 ? -1 : error_wrap(err, "gave up after %zu attempts", failures->count + 1);
    if (asked > LONGEST_RETRY_AFTER_SECONDS)
        return error_wrap(err, "the server asks for a wait of %g s, which is too long", asked);
    if (moment >= deadline)
        return error_wrap(err, "the agent's time would run out before a retry");
    string_list_add(failures, err->message);
    return fiber_sleep_until(moment, err);
}

/* The same for an outage of the policy's servers, which began at `*since`, or else begins now. */
static int await_policy(const struct model_attempt *attempt, enum verdict verdict, int64_t *since,
                        struct error *err)
{
    double patience = policy_patience(attempt->conversation->lane->policy);

    if (*since == 0) {
        *since = clock_now();
        string_list_add(&attempt->reply->failures, err->message);
    }

    double waited = clock_seconds_since(*since);
    double backoff = fmin(fmax(waited, FIRST_BACKOFF_SECONDS), OUTAGE_BACKOFF_SECONDS);

    if (waited >= patience)
        return error_wrap(err, "no server answered in %g s (outage_seconds)", patience);
    return fiber_sleep_until(deadline_in(verdict == VERDICT_MOVE ? 0 : backoff * jitter()), err);
}

static int blame_model(const struct model_attempt *attempt, struct error *err)
{
    const struct model *model = attempt->model;

    if (err->kind == ERROR_CANCELLED)
        return -1;
    error_prefix(err, "model %s at %s", model->options.name,
                 attempt->passage.server ? attempt->passage.server : model->endpoint.display_url);
    return error_blame(err, ERROR_MODEL);
}

static int ask_until_answered(struct model *model, struct conversation *conversation, deadline_t deadline,
                              struct model_reply *reply, struct error *err)
{
    int64_t start = clock_now();
    int64_t outage_start = 0;
    bool drops_limit = false;

    for (;;) {
        AUTO_ATTEMPT struct model_attempt attempt = {
            .model = model,
            .conversation = conversation,
            .reply = reply,
            .limit = drops_limit          ? LIMIT_NONE
                     : model->newer_limit ? LIMIT_NEWER
                                          : LIMIT_USUAL,
            .deadline = deadline,
        };
        enum verdict verdict = model_attempt_make(&attempt, err);
        bool is_outage = verdict == VERDICT_WAIT || verdict == VERDICT_MOVE;

        if (verdict == VERDICT_ANSWERED)
            return 0;
        if (verdict == VERDICT_GIVE_UP ||
            (verdict == VERDICT_RETRY && await_retry(&attempt, deadline, err) < 0) ||
            (is_outage && await_policy(&attempt, verdict, &outage_start, err) < 0))
            return blame_model(&attempt, err);
        drops_limit = attempt.limit == LIMIT_NONE;
        reply->time_lost = clock_now() - start;
    }
}

int model_ask(struct model *model, struct conversation *conversation, deadline_t deadline,
              struct model_reply *reply, struct error *err)
{
    if (!conversation->lane)
        return ask_until_answered(model, conversation, deadline, reply, err);

    int64_t start = clock_now();

    lane_begin_wait(conversation->lane);

    int result = ask_until_answered(model, conversation, NO_DEADLINE, reply, err);

    lane_end_wait(conversation->lane);
    reply->time_lost = clock_now() - start;
    return result;
}

void model_reply_free(struct model_reply *reply)
{
    message_free(&reply->message);
    token_report_free(&reply->report);
    free(reply->refusal);
    json_decref(reply->policy_version);
    model_reply_forget_response(reply);
    string_list_free(&reply->failures);
    *reply = (struct model_reply){0};
}
