/*
 * Asking a model, and deciding whose fault it is when no reply comes.
 *
 * An agent that runs out of time is graded, so a deadline counts against it only while the server is healthy:
 * the request was taken, and no attempt at this reply has failed. Anything else is an outage. In training,
 * where a call has a lane, no wait counts against it.
 */
#include "model/model.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/fiber.h"
#include "base/id.h"
#include "base/text.h"
#include "model/endpoint.h"
#include "model/request.h"
#include "model/wire.h"
#include "net/http_client.h"
#include "net/url.h"

#define DEFAULT_RETRIES 5
#define DEFAULT_REQUEST_SECONDS 600.0
#define FIRST_BACKOFF_SECONDS 0.4
#define LONGEST_BACKOFF_SECONDS 30.0
#define OUTAGE_BACKOFF_SECONDS 1.0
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

/* An episode's other models, such as a simulated user's, use its lane only to stop its clock. */
static struct lane *lane_to_policy(const struct attempt *attempt)
{
    return attempt->model->options.is_policy ? attempt->conversation->lane : NULL;
}

static int send_request(void *argument, struct error *err)
{
    struct attempt *attempt = argument;
    struct model *model = attempt->model;
    const struct lane *lane = lane_to_policy(attempt);
    const char *server = attempt->passage.server;
    AUTO_FREE char *url =
        server ? url_extend(server, model->endpoint.api->path, err) : copy_string(model->endpoint.url);
    AUTO_FREE char *salt = server ? format_string("policy-%" PRId64, attempt->passage.version) : NULL;
    AUTO_STRINGS struct string_list headers = {0};

    if (!url)
        return -1;
    attempt->conversation->cache_salt = salt;
    fiber_offload(write_request, attempt, err);
    attempt->conversation->cache_salt = NULL;
    string_list_extend(&headers, &model->endpoint.headers);
    if (attempt->conversation->headers)
        string_list_extend(&headers, attempt->conversation->headers);
    if (lane) {
        string_list_addf(&headers, "X-Policy-Version: %" PRId64, attempt->passage.version);
        string_list_addf(&headers, "X-Session-ID: %s", lane->session);
    }

    struct http_request request = {
        .method = "POST",
        .url = url,
        .headers = &headers,
        .body = &attempt->request,
        .deadline = deadline_first(attempt->deadline, deadline_in(model->options.request_timeout)),
    };

    return http_send(model->client, &request, &attempt->response, err);
}

static enum verdict make_attempt(struct attempt *attempt, struct error *err)
{
    struct model *model = attempt->model;
    struct lane *lane = lane_to_policy(attempt);
    int64_t start = clock_now();
    bool may_be_late = attempt->deadline <= deadline_in(model->options.request_timeout);

    forget_response(attempt->reply);
    if ((lane ? lane_send(lane, send_request, attempt, err) : send_request(attempt, err)) == 0)
        return fiber_offload(read_response, attempt, err) == 0 ? VERDICT_ANSWERED
                                                               : judge_response(attempt, err);
    if (err->kind == ERROR_CANCELLED || err->kind == ERROR_INPUT)
        return VERDICT_GIVE_UP;
    if (err->kind == ERROR_TIMEOUT && may_be_late)
        return judge_lateness(attempt, clock_seconds_since(start), err);
    if (err->kind == ERROR_TIMEOUT)
        error_fill(err, ERROR_MODEL, "no reply in %g s (--request-timeout)", model->options.request_timeout);
    return VERDICT_RETRY;
}

static bool shows_outage(const struct attempt *attempt, const struct error *err)
{
    int status = attempt->response.status;

    return (err->kind == ERROR_SYSTEM && status / 100 != 2) || (status >= 502 && status <= 504);
}

static enum verdict attempt_policy(struct attempt *attempt, struct error *err)
{
    struct lane *lane = lane_to_policy(attempt);

    if (lane_enter(lane, &attempt->passage, err) < 0)
        return VERDICT_GIVE_UP;

    int64_t version = attempt->passage.version;
    enum verdict verdict = make_attempt(attempt, err);

    if (verdict == VERDICT_ANSWERED) {
        lane_report(lane, true);
        version_span_add(&lane->versions, (struct version_span){version, version});
        attempt->reply->policy_version = json_integer(version);
    } else if (!fiber_cancelled() && lane_was_paused(lane, &attempt->passage)) {
        return VERDICT_REPHRASE;
    } else if (verdict == VERDICT_RETRY && shows_outage(attempt, err)) {
        return lane_report(lane, false) ? VERDICT_MOVE : VERDICT_WAIT;
    }
    return verdict;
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

/* The same for an outage of the policy's servers, which began at `*since`, or else begins now. */
static int await_policy(const struct attempt *attempt, enum verdict verdict, int64_t *since,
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

static void attempt_free(struct attempt *attempt)
{
    buffer_free(&attempt->request);
    buffer_free(&attempt->explanation);
    http_response_free(&attempt->response);
}

#define AUTO_ATTEMPT AUTO(attempt_free)

static int blame_model(const struct attempt *attempt, struct error *err)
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
        AUTO_ATTEMPT struct attempt attempt = {
            .model = model,
            .conversation = conversation,
            .reply = reply,
            .limit = drops_limit          ? LIMIT_NONE
                     : model->newer_limit ? LIMIT_NEWER
                                          : LIMIT_USUAL,
            .deadline = deadline,
        };
        enum verdict verdict =
            lane_to_policy(&attempt) ? attempt_policy(&attempt, err) : make_attempt(&attempt, err);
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
    forget_response(reply);
    string_list_free(&reply->failures);
    *reply = (struct model_reply){0};
}
