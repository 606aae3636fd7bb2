/*
 * Asking a model, and deciding whose fault it is when no reply comes.
 *
 * An agent that runs out of time is graded, so a deadline counts against it only while the server is healthy:
 * the request was taken, and no attempt at this reply has failed. Anything else is an outage.
 */
#include "model/model.h"

#include <math.h>
#include <string.h>

#include "base/fiber.h"
#include "base/id.h"
#include "base/text.h"
#include "model/endpoint.h"
#include "model/request.h"
#include "model/wire.h"
#include "net/http_client.h"

#define DEFAULT_RETRIES 5
#define DEFAULT_REQUEST_SECONDS 600.0
#define FIRST_BACKOFF_SECONDS 0.4
#define LONGEST_BACKOFF_SECONDS 30.0
#define LONGEST_RETRY_AFTER_SECONDS 600.0
/* A healthy server takes a connection sooner than this. */
#define CONNECT_GRACE_SECONDS 0.5

#define EXPLANATION_LIMIT 600
#define BYTES_PER_TOKEN 4
/* Local servers are given keys such as "x" and "EMPTY", which are no secret and occur in ordinary text. */
#define SHORTEST_SECRET_IN_ERRORS 4
#define SHORTEST_SECRET_IN_REPLIES 12

struct model {
    struct model_options options;
    struct endpoint endpoint;
    struct request_form form;
    struct http_client *client;
    bool newer_limit; /* The server has asked for the newer name of the limit on output. */
};

/* One request and what came of it. */
struct attempt {
    struct model *model;
    struct conversation *conversation;
    struct model_reply *reply;
    enum limit_form limit;

    struct buffer request;
    struct http_response response;
    struct buffer explanation; /* What a response with no reply says. */
};

enum verdict {
    VERDICT_ANSWERED,
    VERDICT_REPHRASE, /* Ask again at once, in the form that the server wants. */
    VERDICT_RETRY,
    VERDICT_GIVE_UP,
};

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

static int write_request(void *argument, struct error *err)
{
    struct attempt *attempt = argument;

    (void)err;
    request_write(&attempt->model->form, attempt->conversation, attempt->limit, &attempt->request);
    return 0;
}

static void hide_key(const struct model *model, struct buffer *text, size_t shortest)
{
    if (model->endpoint.key && strlen(model->endpoint.key) >= shortest)
        wire_redact(text, model->endpoint.key);
}

static int decode_reply(struct attempt *attempt, struct error *err)
{
    struct model_reply *reply = attempt->reply;

    hide_key(attempt->model, &attempt->response.body, SHORTEST_SECRET_IN_REPLIES);

    AUTO_JSON json_t *body = wire_parse(&attempt->response.body, err);

    if (!body || attempt->model->endpoint.api->decode(body, attempt->conversation, reply, err) < 0)
        return -1;
    reply->message.kind = MESSAGE_MODEL;
    if (attempt->model->options.tokens) {
        token_report_read(&reply->report, body, attempt->conversation);
        token_report_withhold(reply->body, attempt->conversation->relayed);
    }
    if (reply->tokens.input == 0 && reply->tokens.output == 0) {
        AUTO_FREE char *written = json_to_string(reply->message.echo);

        reply->tokens.input = attempt->request.size / BYTES_PER_TOKEN;
        reply->tokens.output = strlen(written) / BYTES_PER_TOKEN;
        reply->tokens.estimated = true;
    }
    return 0;
}

/* It is written anew before the key is looked for, since JSON has many ways to spell one string. */
static void keep_body(struct attempt *attempt, size_t shortest_secret)
{
    struct error ignored;
    AUTO_JSON json_t *body = wire_parse(&attempt->response.body, &ignored);
    struct buffer *text = &attempt->response.body;

    if (!body)
        return;
    buffer_resize(text, 0);
    json_write(text, body);
    hide_key(attempt->model, text, shortest_secret);
    attempt->reply->body = wire_parse(text, &ignored);
}

static int read_response(void *argument, struct error *err)
{
    struct attempt *attempt = argument;
    struct buffer *explanation = &attempt->explanation;
    int status = attempt->response.status;

    attempt->reply->status = status;
    if (attempt->conversation->relayed)
        keep_body(attempt, status / 100 == 2 ? SHORTEST_SECRET_IN_REPLIES : SHORTEST_SECRET_IN_ERRORS);
    if (status / 100 == 3)
        error_fill(err, ERROR_MODEL, "HTTP %d, a redirect, which is not followed; give the final URL",
                   status);
    else if (status / 100 != 2)
        error_fill(err, ERROR_MODEL, "HTTP %d", status);
    else if (decode_reply(attempt, err) == 0)
        return 0;

    wire_explain(&attempt->response.body, explanation);
    hide_key(attempt->model, explanation, SHORTEST_SECRET_IN_ERRORS);
    if (explanation->size == 0)
        return -1;

    size_t shown = explanation->size < EXPLANATION_LIMIT ? explanation->size : EXPLANATION_LIMIT;

    attempt->reply->explanation = copy_bytes(explanation->data, utf8_valid_prefix(explanation->data, shown));
    return error_set(err, ERROR_MODEL, "%s: %s", err->message, attempt->reply->explanation);
}

/* Clients ask for as long a reply as their own maker's models give, which others refuse outright. */
static bool blames_limit(const struct attempt *attempt)
{
    const char *explanation = buffer_string(&attempt->explanation);

    return attempt->response.status == 400 && attempt->limit != LIMIT_NONE &&
           request_can_drop_limit(&attempt->model->form, attempt->conversation) &&
           (strstr(explanation, attempt->model->endpoint.api->limit_name) ||
            strstr(explanation, "completion") || strstr(explanation, "output tokens"));
}

/* Judges a response that holds no reply. */
static enum verdict judge_response(struct attempt *attempt, const struct error *err)
{
    struct model *model = attempt->model;
    const char *explanation = buffer_string(&attempt->explanation);
    const char *newer_name = model->endpoint.api->newer_limit_name;
    const char *advice = http_response_header(&attempt->response, "x-should-retry");
    int status = attempt->response.status;

    if (status == 400 && newer_name && attempt->limit == LIMIT_USUAL && strstr(explanation, newer_name) &&
        strcasestr(explanation, "unsupported")) {
        model->newer_limit = true;
        return VERDICT_REPHRASE;
    }
    if (blames_limit(attempt)) {
        attempt->limit = LIMIT_NONE;
        return VERDICT_REPHRASE;
    }
    if (status == 413 || ((status == 400 || status == 422) && wire_means_no_room(explanation))) {
        attempt->reply->end = REPLY_NO_ROOM;
        attempt->reply->refusal = copy_string(err->message);
        return VERDICT_ANSWERED;
    }
    if (advice && (strcmp(advice, "true") == 0 || strcmp(advice, "false") == 0))
        return strcmp(advice, "true") == 0 ? VERDICT_RETRY : VERDICT_GIVE_UP;
    if (status / 100 == 2 || status == 408 || status == 409 || status == 429 || status >= 500)
        return VERDICT_RETRY;
    return VERDICT_GIVE_UP;
}

/* Judges an attempt that the agent's deadline cut short after `waited` seconds. */
static enum verdict judge_lateness(struct attempt *attempt, double waited, struct error *err)
{
    const struct string_list *failures = &attempt->reply->failures;

    if (failures->count > 0) {
        error_fill(err, ERROR_MODEL, "the agent's time ran out during a retry after %s",
                   failures->items[failures->count - 1]);
    } else if (attempt->response.status >= 300) {
        error_fill(err, ERROR_MODEL, "the agent's time ran out during HTTP %d", attempt->response.status);
    } else if (!attempt->response.request_sent && waited > CONNECT_GRACE_SECONDS) {
        error_fill(err, ERROR_MODEL, "the agent's time ran out before a connection was made");
    } else {
        attempt->reply->end = REPLY_LATE;
        return VERDICT_ANSWERED;
    }
    return VERDICT_GIVE_UP;
}

static void forget_response(struct model_reply *reply)
{
    json_decref(take_pointer(&reply->body));
    free(take_pointer(&reply->explanation));
}

static enum verdict make_attempt(struct attempt *attempt, deadline_t deadline, struct error *err)
{
    struct model *model = attempt->model;
    AUTO_STRINGS struct string_list headers = {0};

    forget_response(attempt->reply);
    fiber_offload(write_request, attempt, err);
    string_list_extend(&headers, &model->endpoint.headers);
    if (attempt->conversation->headers)
        string_list_extend(&headers, attempt->conversation->headers);

    int64_t start = clock_now();
    struct http_request request = {
        .method = "POST",
        .url = model->endpoint.url,
        .headers = &headers,
        .body = &attempt->request,
        .deadline = deadline_first(deadline, deadline_in(model->options.request_timeout)),
    };

    if (http_send(model->client, &request, &attempt->response, err) == 0)
        return fiber_offload(read_response, attempt, err) == 0 ? VERDICT_ANSWERED
                                                               : judge_response(attempt, err);
    if (err->kind == ERROR_CANCELLED || err->kind == ERROR_INPUT)
        return VERDICT_GIVE_UP;
    if (err->kind == ERROR_TIMEOUT && request.deadline == deadline)
        return judge_lateness(attempt, clock_seconds_since(start), err);
    if (err->kind == ERROR_TIMEOUT)
        error_fill(err, ERROR_MODEL, "no reply in %g s (--request-timeout)", model->options.request_timeout);
    return VERDICT_RETRY;
}

/* From 0 to 1. It spreads out the retries of episodes that failed together. */
static double jitter(void)
{
    uint32_t number;

    random_bytes(&number, sizeof number);
    return (double)number / UINT32_MAX;
}

/* Waits until it is time to retry the failure in `err`, or fails if there will be no retry. */
static int await_retry(const struct attempt *attempt, deadline_t deadline, struct error *err)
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

static void attempt_free(struct attempt *attempt)
{
    buffer_free(&attempt->request);
    buffer_free(&attempt->explanation);
    http_response_free(&attempt->response);
}

#define AUTO_ATTEMPT AUTO(attempt_free)

int model_ask(struct model *model, struct conversation *conversation, deadline_t deadline,
              struct model_reply *reply, struct error *err)
{
    int64_t start = clock_now();
    bool drops_limit = false;

    for (;;) {
        AUTO_ATTEMPT struct attempt attempt = {
            .model = model,
            .conversation = conversation,
            .reply = reply,
            .limit = drops_limit          ? LIMIT_NONE
                     : model->newer_limit ? LIMIT_NEWER
                                          : LIMIT_USUAL,
        };
        enum verdict verdict = make_attempt(&attempt, deadline, err);

        if (verdict == VERDICT_ANSWERED)
            return 0;
        if (verdict == VERDICT_GIVE_UP ||
            (verdict == VERDICT_RETRY && await_retry(&attempt, deadline, err) < 0))
            break;
        drops_limit = attempt.limit == LIMIT_NONE;
        reply->time_lost = clock_now() - start;
    }
    if (err->kind == ERROR_CANCELLED)
        return -1;
    error_prefix(err, "model %s at %s", model->options.name, model->endpoint.display_url);
    return error_blame(err, ERROR_MODEL);
}

void model_reply_free(struct model_reply *reply)
{
    message_free(&reply->message);
    token_report_free(&reply->report);
    free(reply->refusal);
    forget_response(reply);
    string_list_free(&reply->failures);
    *reply = (struct model_reply){0};
}
