/*
 * Sends one request, and decides whose fault it is when no reply comes.
 *
 * An agent that runs out of time is graded, so a deadline counts against it only while the server is healthy:
 * the request was taken, and no attempt at this reply has failed. Anything else is an outage. In training,
 * where a call has a lane, no wait counts against it.
 */
#include "model/attempt.h"

#include <inttypes.h>
#include <string.h>

#include "base/redaction.h"
#include "base/text.h"
#include "model/wire.h"
#include "net/url.h"

/* A healthy server takes a connection sooner than this. */
#define CONNECT_GRACE_SECONDS 0.5

#define EXPLANATION_LIMIT 600
#define BYTES_PER_TOKEN 4
/* Local servers are given keys such as "x" and "EMPTY", which are no secret and occur in ordinary text. */
#define SHORTEST_SECRET_IN_ERRORS 4
#define SHORTEST_SECRET_IN_REPLIES 12

static int write_request(void *argument, struct error *err)
{
    struct model_attempt *attempt = argument;

    (void)err;
    request_write(&attempt->model->form, attempt->conversation, attempt->limit, &attempt->request);
    /* What a model never sees is not in its tokens either. */
    redact_json_text(&attempt->request);
    return 0;
}

static void hide_key(const struct model *model, struct buffer *text, size_t shortest)
{
    if (model->endpoint.key && strlen(model->endpoint.key) >= shortest)
        wire_redact(text, model->endpoint.key);
}

static int decode_reply(struct model_attempt *attempt, struct error *err)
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
static void keep_body(struct model_attempt *attempt, size_t shortest_secret)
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
    struct model_attempt *attempt = argument;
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
    redact_buffer(explanation);
    if (explanation->size == 0)
        return -1;

    size_t shown = explanation->size < EXPLANATION_LIMIT ? explanation->size : EXPLANATION_LIMIT;

    attempt->reply->explanation = copy_bytes(explanation->data, utf8_valid_prefix(explanation->data, shown));
    return error_set(err, ERROR_MODEL, "%s: %s", err->message, attempt->reply->explanation);
}

/* Clients ask for as long a reply as their own maker's models give, which others refuse outright. */
static bool blames_limit(const struct model_attempt *attempt)
{
    const char *explanation = buffer_string(&attempt->explanation);

    return attempt->response.status == 400 && attempt->limit != LIMIT_NONE &&
           request_can_drop_limit(&attempt->model->form, attempt->conversation) &&
           (strstr(explanation, attempt->model->endpoint.api->limit_name) ||
            strstr(explanation, "completion") || strstr(explanation, "output tokens"));
}

/* Judges a response that holds no reply. */
static enum verdict judge_response(struct model_attempt *attempt, const struct error *err)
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
static enum verdict judge_lateness(struct model_attempt *attempt, double waited, struct error *err)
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

void model_reply_forget_response(struct model_reply *reply)
{
    json_decref(take_pointer(&reply->body));
    free(take_pointer(&reply->explanation));
}

/* An episode's other models, such as a simulated user's, use its lane only to stop its clock. */
static struct lane *lane_to_policy(const struct model_attempt *attempt)
{
    return attempt->model->options.is_policy ? attempt->conversation->lane : NULL;
}

static int send_request(void *argument, struct error *err)
{
    struct model_attempt *attempt = argument;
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

static enum verdict make_attempt(struct model_attempt *attempt, struct error *err)
{
    struct model *model = attempt->model;
    struct lane *lane = lane_to_policy(attempt);
    int64_t start = clock_now();
    bool may_be_late = attempt->deadline <= deadline_in(model->options.request_timeout);

    model_reply_forget_response(attempt->reply);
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

static bool shows_outage(const struct model_attempt *attempt, const struct error *err)
{
    int status = attempt->response.status;

    return (err->kind == ERROR_SYSTEM && status / 100 != 2) || (status >= 502 && status <= 504);
}

static enum verdict attempt_policy(struct model_attempt *attempt, struct error *err)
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

enum verdict model_attempt_make(struct model_attempt *attempt, struct error *err)
{
    return lane_to_policy(attempt) ? attempt_policy(attempt, err) : make_attempt(attempt, err);
}

void model_attempt_free(struct model_attempt *attempt)
{
    buffer_free(&attempt->request);
    buffer_free(&attempt->explanation);
    http_response_free(&attempt->response);
}
