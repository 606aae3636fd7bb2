/*
 * A failure that the agent could have brought about must not spare it a low reward, and it can send any
 * request. So when the server refuses one, a plain request of ours is the control: if that is answered and
 * the client's fails again, the fault is the request's. Every other failure is an outage.
 */
#include "agent/relay.h"

#include <sys/param.h>
#include <sys/queue.h>

#include "agent/replies.h"
#include "agent/transcript.h"
#include "base/fiber.h"
#include "model/proxy/pieces.h"
#include "model/wire.h"

#define MOST_AT_ONCE 16
#define MOST_KEPT 32
#define LOOK_SECONDS 0.1
#define CONTROL_PROMPT "Reply with the word OK."

struct relayed_call {
    struct relay *relay;
    TAILQ_ENTRY(relayed_call) siblings;
    char identity[HASH_SIZE];
    size_t clients;
    bool is_early; /* It began before any reply was given, so the model had no hand in it. */
    bool was_delivered;

    /* Until it is answered. */
    const struct dialect *dialect;
    json_t *request;
    json_t *for_server;
    struct string_list headers;
    struct context context;

    struct fiber *fiber;
    bool is_answered;
    struct answer answer;
    char *message; /* The refusal's. */
    char *mishap;  /* Why an attempt failed before one succeeded, or NULL. */
};

struct relay {
    struct proxy_spec spec;
    struct episode *episode;
    json_t *memory;
    struct transcript transcript;
    deadline_t deadline;
    int64_t waited_before; /* By the episode's lane. */

    TAILQ_HEAD(, relayed_call) calls; /* The newest is first. */
    size_t under_way;
    struct condition changed;

    bool has_ended;
    bool is_closing;
    char *outage;
    char *early_refusal;       /* Of an early call, unless the client has since found a way. */
    struct context unanswered; /* The last request, if it got no reply. */
    char *no_room;             /* Set if that is why. */
    bool last_was_cut;
};

struct relay *relay_open(const struct proxy_spec *spec)
{
    const struct assignment *assignment = spec->assignment;
    struct relay *relay = allocate(sizeof *relay);
    json_t *earlier = json_object_get(assignment->memory, "proxy");

    relay->spec = *spec;
    relay->episode = assignment->episode;
    relay->memory = earlier ? json_incref(earlier) : json_object();
    json_object_set(assignment->memory, "proxy", relay->memory);
    relay->transcript = transcript_new(assignment, relay->memory);
    relay->deadline = assignment->deadline;
    relay->waited_before = lane_waited(relay->episode->lane);
    TAILQ_INIT(&relay->calls);
    return relay;
}

deadline_t relay_deadline(const struct relay *relay)
{
    const struct lane *lane = relay->episode->lane;

    if (!lane || relay->deadline == NO_DEADLINE)
        return relay->deadline;

    deadline_t moved = relay->deadline + lane_waited(lane) - relay->waited_before;

    /* It recedes while the clock stands still, and whoever waits for it must not spin. */
    return lane->waits > 0 ? MAX(moved, deadline_in(LOOK_SECONDS)) : moved;
}

bool relay_has_replied(const struct relay *relay)
{
    return json_member_switch(relay->memory, "has_replied", false);
}

static void replace_string(char **place, const char *text)
{
    free(*place);
    *place = copy_string(text);
}

static void end_service(struct relay *relay)
{
    if (!relay->has_ended && !relay->is_closing && relay->spec.on_end)
        relay->spec.on_end(relay->spec.context);
    relay->has_ended = true;
}

/* Its tool results are recorded at the close, unless a later request brings them. */
static void refuse(struct relayed_call *call, int status, const char *message)
{
    struct relay *relay = call->relay;

    call->message = copy_string(message);
    call->answer.refusal = (struct refusal){.status = status, .message = call->message};
    context_free(&relay->unanswered);
    relay->unanswered = call->context;
    call->context = (struct context){0};
}

static bool passes_through(const struct relayed_call *call)
{
    return call->dialect->api == model_api_of(call->relay->spec.model);
}

static void pass_on_refusal(struct relayed_call *call, const struct model_reply *reply)
{
    refuse(call, 400, reply->explanation ? reply->explanation : "the model's server refused the request");
    if (passes_through(call) && json_is_object(json_object_get(reply->body, "error")))
        call->answer.body = json_incref(reply->body);
}

/* It takes a turn, or a client could send such requests without end. */
static void blame_request(struct relayed_call *call, const char *cause)
{
    struct relay *relay = call->relay;

    relay->episode->outcome.usage.turns++;
    record_note(relay->episode, "a request of the agent's was refused", cause);
    episode_warn(relay->episode, "the model's server refused a request of the agent's; see the trajectory");
    if (call->is_early)
        replace_string(&relay->early_refusal, cause);
}

static void take_reply(struct relayed_call *call, const struct model_reply *reply)
{
    struct relay *relay = call->relay;
    const struct dialect *dialect = call->dialect;
    const char *name = model_name(relay->spec.model);

    call->answer.body =
        passes_through(call) ? json_incref(reply->body) : dialect->write_reply(call->request, reply, name);

    AUTO_JSON json_t *quoted = dialect->quote_reply(call->answer.body);
    AUTO_JSON json_t *common = dialect->read_request(quoted);

    transcript_add(&relay->transcript, &call->context, json_array_get(json_object_get(common, "messages"), 0),
                   reply_describe(reply, name, relay->spec.budget, relay->episode));
    json_object_set_new(relay->memory, "has_replied", json_true());
    relay->last_was_cut = reply->end == REPLY_CUT && reply->message.call_count == 0;
    context_free(&relay->unanswered);
    replace_string(&relay->no_room, NULL);
}

static void take_result(struct relayed_call *call, const struct model_reply *reply)
{
    struct relay *relay = call->relay;

    if (reply->end == REPLY_NO_ROOM) {
        pass_on_refusal(call, reply);
        call->answer.refusal.no_room = true;
        replace_string(&relay->no_room, reply->refusal);
    } else if (reply->end == REPLY_LATE) {
        refuse(call, 504, "the agent's time ran out");
        if (clock_now() >= relay->deadline && !relay->is_closing) {
            relay->episode->outcome.stop = STOP_TIMEOUT;
            end_service(relay);
        }
    } else {
        take_reply(call, reply);
    }
}

/* The ids of earlier calls, which a new one must not repeat. */
static json_t *find_call_ids(const struct context *context)
{
    json_t *ids = json_object();
    size_t index;
    json_t *message;

    json_array_foreach (context->messages, index, message)
        json_object_set_new(ids, json_member_string(message, "tool_call_id"), json_null());
    return ids;
}

static int ask(struct relayed_call *call, deadline_t deadline, struct model_reply *reply, struct error *err)
{
    struct relay *relay = call->relay;
    AUTO_CONVERSATION struct conversation conversation = {
        .seed = lane_seed(relay->episode->lane, relay->episode->outcome.seed),
        .lane = relay->episode->lane,
        .relayed = call->for_server,
        .headers = &call->headers,
        .call_ids = find_call_ids(&call->context),
    };
    int result = model_ask(relay->spec.model, &conversation, deadline, reply, err);

    note_retries(relay->episode, reply);
    if (result < 0 || reply->failures.count > 0)
        replace_string(&call->mishap, result < 0 ? err->message : reply->failures.items[0]);
    return result;
}

static bool server_is_well(const struct relay *relay)
{
    AUTO_CONVERSATION struct conversation conversation = {.lane = relay->episode->lane};
    AUTO_REPLY struct model_reply reply = {0};
    struct error ignored;

    conversation_add_user(&conversation, CONTROL_PROMPT);
    return model_ask(relay->spec.model, &conversation, NO_DEADLINE, &reply, &ignored) == 0 &&
           reply.failures.count == 0;
}

static bool could_be_the_requests(const struct relayed_call *call, int status)
{
    if (call->is_early)
        return status == 400 || status == 422;
    return status == 500 || (status / 100 == 4 && status != 408 && status != 409 && status != 429);
}

static void take_failure(struct relayed_call *call, const struct model_reply *reply, bool blames_request,
                         const struct error *failure)
{
    struct relay *relay = call->relay;

    replace_string(&call->mishap, NULL);
    if (fiber_cancelled()) {
        refuse(call, 503, "the episode has ended");
    } else if (blames_request) {
        pass_on_refusal(call, reply);
        blame_request(call, failure->message);
    } else {
        refuse(call, 502, "the model's server has failed, and the episode ends");
        if (!relay->outage)
            relay->outage = copy_string(failure->message);
        end_service(relay);
    }
}

static void make_call(struct relayed_call *call)
{
    struct relay *relay = call->relay;
    AUTO_REPLY struct model_reply reply = {0};
    deadline_t deadline = relay->deadline;
    int64_t start = clock_now();
    int64_t time_lost = 0;
    struct error err;
    int result = ask(call, deadline, &reply, &err);
    bool blames_request = result < 0 && could_be_the_requests(call, reply.status);

    if (blames_request && !call->is_early && (blames_request = server_is_well(relay))) {
        time_lost = clock_now() - start;
        model_reply_free(&reply);
        result = ask(call, NO_DEADLINE, &reply, &err);
        blames_request = could_be_the_requests(call, reply.status);
    }
    if (result < 0) {
        take_failure(call, &reply, blames_request, &err);
        return;
    }
    /* An outage that has passed must not cost the agent its time. Calls that waited together lost it once. */
    if (!relay->episode->lane && deadline != NO_DEADLINE &&
        deadline + time_lost + reply.time_lost > relay->deadline)
        relay->deadline = deadline + time_lost + reply.time_lost;
    take_result(call, &reply);
}

static void drop_request(struct relayed_call *call)
{
    json_decref(take_pointer(&call->request));
    json_decref(take_pointer(&call->for_server));
    string_list_free(&call->headers);
    context_free(&call->context);
}

static void refuse_api(struct relayed_call *call)
{
    AUTO_FREE char *cause =
        format_string("the agent speaks the API %s, which is translated only for a server of the API openai, "
                      "and --api is %s",
                      call->dialect->api->name, model_api_of(call->relay->spec.model)->name);

    refuse(call, 400, cause);
    blame_request(call, cause);
}

static void run_call(void *argument)
{
    struct relayed_call *call = argument;
    struct relay *relay = call->relay;
    bool follows_refusal = relay->early_refusal != NULL;

    if (call->for_server)
        make_call(call);
    else
        refuse_api(call);
    if (follows_refusal && call->answer.refusal.status == 0)
        replace_string(&relay->early_refusal, NULL);
    drop_request(call);
    call->is_answered = true;
    relay->under_way--;
    condition_wake_all(&relay->changed);
}

static void free_call(struct relayed_call *call)
{
    if (call->fiber)
        fiber_join(call->fiber);
    drop_request(call);
    json_decref(call->answer.body);
    free(call->message);
    free(call->mishap);
    free(call);
}

/* Offloaded. */
static int read_request(void *argument, struct error *err)
{
    struct relayed_call *call = argument;
    AUTO_JSON json_t *common = call->dialect->read_request(call->request);
    AUTO_BUFFER struct buffer text = {0};

    (void)err;
    buffer_append_string(&text, call->dialect->api->name);
    json_write(&text, call->request);
    hash_bytes(text.data, text.size, call->identity);
    context_read(&call->context, common);
    if (passes_through(call))
        call->for_server = json_incref(call->request);
    else if (model_api_of(call->relay->spec.model) == &openai_api)
        call->for_server = chat_for_server(common);
    return 0;
}

/* An equal request alone is no retry: a client may want several samples. */
static struct relayed_call *find_repeated(struct relay *relay, const char *identity, bool is_retry)
{
    struct relayed_call *said = NULL;
    struct relayed_call *call;

    TAILQ_FOREACH (call, &relay->calls, siblings) {
        if (strcmp(call->identity, identity) != 0 || call->answer.refusal.status >= 500)
            continue;
        if (call->clients == 0 && !call->was_delivered)
            return call;
        if (is_retry && !said)
            said = call;
    }
    return said;
}

static bool has_room(const struct relay *relay)
{
    uint64_t turns = relay->episode->outcome.usage.turns + relay->under_way;

    return relay->under_way == 0 || (relay->under_way < MOST_AT_ONCE && turns < relay->spec.budget->turns);
}

static void start_call(struct relay *relay, struct relayed_call *call)
{
    struct outcome *outcome = &relay->episode->outcome;

    call->is_early = !relay_has_replied(relay);
    TAILQ_INSERT_HEAD(&relay->calls, call, siblings);
    if (!relay->has_ended && clock_now() >= relay_deadline(relay))
        outcome->stop = STOP_TIMEOUT;
    else if (!relay->has_ended)
        budget_enforce(relay->spec.budget, relay->episode);
    if (!relay->has_ended && outcome->stop == STOP_NONE) {
        relay->under_way++;
        call->fiber = fiber_start(run_call, call);
        return;
    }
    refuse(call, 400, "the episode allows no more calls to the model");
    drop_request(call);
    call->is_answered = true;
    end_service(relay);
}

/* Joining a fiber may suspend, so each call is looked for afresh. */
static struct relayed_call *find_stale(const struct relay *relay)
{
    struct relayed_call *call;
    size_t count = 0;

    TAILQ_FOREACH (call, &relay->calls, siblings) {
        if (++count > MOST_KEPT && call->is_answered && call->clients == 0)
            return call;
    }
    return NULL;
}

struct relayed_call *relay_join(struct relay *relay, const struct client_request *request, struct error *err)
{
    struct relayed_call *call;
    struct relayed_call *repeated;

    while ((call = find_stale(relay))) {
        TAILQ_REMOVE(&relay->calls, call, siblings);
        free_call(call);
    }
    call = allocate(sizeof *call);
    call->relay = relay;
    call->dialect = request->dialect;
    call->request = json_incref(request->body);
    if (passes_through(call))
        string_list_extend(&call->headers, request->headers);
    fiber_offload(read_request, call, err);

    while (!(repeated = find_repeated(relay, call->identity, request->is_retry)) && !has_room(relay)) {
        if (condition_wait(&relay->changed, NO_DEADLINE, err) < 0) {
            free_call(call);
            return NULL;
        }
    }
    if (repeated) {
        free_call(call);
        call = repeated;
    } else {
        start_call(relay, call);
    }
    call->clients++;
    return call;
}

const struct answer *relay_await(struct relayed_call *call, deadline_t deadline, struct error *err)
{
    while (!call->is_answered) {
        if (condition_wait(&call->relay->changed, deadline, err) < 0)
            return NULL;
    }
    return &call->answer;
}

void relay_leave(struct relayed_call *call, bool has_delivered)
{
    call->clients--;
    call->was_delivered = call->was_delivered || has_delivered;
}

/* A client may have given up on a server that is failing, which only the end of its call can show. */
static void finish_calls(struct relay *relay)
{
    struct relayed_call *call;
    struct error ignored;

    relay->is_closing = true;
    while (relay->under_way > 0 && !relay->outage &&
           condition_wait(&relay->changed, NO_DEADLINE, &ignored) == 0)
        continue;
    call = TAILQ_FIRST(&relay->calls);
    if (call && call->mishap && !call->was_delivered && !relay->outage)
        relay->outage = format_string("the agent gave up on a request during a retry after %s", call->mishap);
    while ((call = TAILQ_FIRST(&relay->calls))) {
        TAILQ_REMOVE(&relay->calls, call, siblings);
        if (call->fiber)
            fiber_cancel(call->fiber);
        free_call(call);
    }
}

int relay_close(struct relay *relay, struct error *err)
{
    struct episode *episode = relay->episode;

    finish_calls(relay);
    if (relay->unanswered.messages)
        transcript_add(&relay->transcript, &relay->unanswered, NULL, NULL);
    transcript_finish(&relay->transcript);
    if (episode->outcome.stop == STOP_NONE && relay->no_room)
        stop_for_no_room(episode, relay->no_room);
    else if (episode->outcome.stop == STOP_NONE && relay->last_was_cut)
        stop_for_cut_reply(episode);

    const char *failure = relay->outage ? relay->outage : relay->early_refusal;
    int result = fiber_cancelled() ? error_set(err, ERROR_CANCELLED, "cancelled")
                 : failure         ? error_set(err, ERROR_MODEL, "%s", failure)
                                   : 0;

    context_free(&relay->unanswered);
    json_decref(relay->memory);
    free(relay->outage);
    free(relay->early_refusal);
    free(relay->no_room);
    free(relay);
    return result;
}
