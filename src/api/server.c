#include "api/server.h"

#include <math.h>
#include <string.h>

#include "api/guard.h"
#include "api/ports.h"
#include "api/routing.h"
#include "base/event_log.h"
#include "base/machine.h"
#include "net/replays.h"

#define JSON_TYPE "application/json"
#define MOST_CONNECTIONS 16384
#define RETRY_SECONDS 1
#define LOOK_SECONDS 0.1

/* The first that claims a request has it. The last claims all. */
static const struct face *const faces[] = {&e2b_face, &explorer_face, &native_face};

struct api_server {
    struct api api;
    const struct api_options *options;
    struct http_server *http;
    struct http_server *ports;
    char *ports_host;
    struct replays *replays;
    bool is_draining;
};

/* One request, on its way through the server. */
struct visit {
    struct call call;
    const struct api_server *server;
    const struct face *face;
    const struct route *route;
    struct error err;
    bool has_failed;
};

static int refuse(struct visit *visit, struct refusal refusal)
{
    struct http_exchange *http = visit->call.http;

    visit->has_failed = true;
    if (http_status(http) != 0) {
        if (!visit->call.has_reported_failure)
            http_abort(http);
        return -1;
    }
    if (refusal.status == 429 || refusal.status == 503)
        http_add_header(http, "Retry-After", "%d", RETRY_SECONDS);
    if (refusal.status == 401)
        http_add_header(http, "WWW-Authenticate", "Bearer");
    visit->face->fail(&visit->call, refusal.status, refusal.code, &visit->err);
    return -1;
}

static int fail(struct visit *visit)
{
    return refuse(visit, refusal_for(&visit->err));
}

static int admit(struct visit *visit)
{
    const struct api_server *server = visit->server;
    struct http_exchange *http = visit->call.http;
    AUTO_BUFFER struct buffer methods = {0};

    if (http_check_source(http, http_server_address(server->http), &server->api.settings->serve,
                          &visit->err) < 0)
        return refuse(visit, (struct refusal){403, "forbidden"});
    visit->route = route_find(visit->face, &visit->call, &methods);
    if (!(visit->route && (visit->route->flags & ROUTE_OPEN)) &&
        !guard_has_token(http, server->options->token)) {
        error_fill(&visit->err, ERROR_INPUT,
                   "the token is missing or wrong; send the server's as a bearer token or as X-API-KEY");
        return refuse(visit, (struct refusal){401, "unauthorized"});
    }
    if (visit->route)
        return 0;
    if (methods.size == 0) {
        error_fill(&visit->err, ERROR_INPUT, "there is no route %.300s; %s", http_path(http),
                   server->api.service ? "see /v1/openapi.json" : "`rollcage view` serves only the explorer");
        return refuse(visit, (struct refusal){404, "no_such_route"});
    }
    http_add_header(http, "Allow", "%s", methods.data);
    error_fill(&visit->err, ERROR_INPUT, "this route takes %s, not %s", methods.data, http_method(http));
    return refuse(visit, (struct refusal){405, "wrong_method"});
}

static void send_answer(struct http_exchange *http, const struct replay *answer)
{
    http_answer(http, answer->status, answer->body.size ? JSON_TYPE : NULL, answer->body.data,
                answer->body.size);
}

/* Leaves `answer` empty if the route has answered by itself. */
static int run_route(struct visit *visit, struct replay *answer)
{
    const struct route *route = visit->route;
    struct call *call = &visit->call;

    if (route->flags & ROUTE_HOLDS) {
        call->lease = lease_hold(call->api->service, call->path[0], &visit->err);
        if (!call->lease)
            return -1;
    }
    if (route->run(call, &visit->err) < 0)
        return -1;
    if (http_status(call->http) != 0)
        return 0;
    answer->status = call->status ? call->status : route->status ? route->status : call->reply ? 200 : 204;
    if (call->reply)
        json_write(&answer->body, call->reply);
    return 0;
}

static void describe_request(const struct visit *visit, char request[HASH_SIZE])
{
    struct hash *hash = hash_start();
    AUTO_FREE char *input = json_to_string(visit->call.input);

    hash_add_string(hash, visit->route->name);
    hash_add_string(hash, http_path(visit->call.http));
    hash_add_string(hash, input);
    hash_finish(hash, request);
}

static void replay_free(struct replay *answer)
{
    buffer_free(&answer->body);
}

struct errand {
    struct visit *visit;
    struct replay *answer;
    int result;
    bool is_done;
    struct condition finished;
};

static void run_errand(void *argument)
{
    struct errand *errand = argument;

    errand->result = run_route(errand->visit, errand->answer);
    errand->is_done = true;
    condition_wake_all(&errand->finished);
}

/* When the client leaves, the call goes on for a while, and for as long as a repeat waits for its answer. */
static int run_for_whoever_asks(struct visit *visit, const char *key, struct replay *answer)
{
    struct errand errand = {.visit = visit, .answer = answer};
    struct fiber *fiber = fiber_start(run_errand, &errand);
    const struct api_server *server = visit->server;
    struct error ignored;

    while (!errand.is_done && condition_wait(&errand.finished, NO_DEADLINE, &ignored) == 0)
        continue;
    for (deadline_t given_up = deadline_in(server->api.settings->serve.repeat_seconds);
         !errand.is_done && http_status(visit->call.http) == 0 && !server->is_draining &&
         (clock_now() < given_up || replays_is_awaited(server->replays, key));)
        condition_wait_shielded(&errand.finished, deadline_in(LOOK_SECONDS));
    fiber_cancel(fiber);
    fiber_join(fiber);
    return errand.result;
}

static int run_once(struct visit *visit, const char *key, struct replay *answer)
{
    struct replays *replays = visit->server->replays;
    char request[HASH_SIZE];

    describe_request(visit, request);

    int known = replays_begin(replays, key, request, answer, &visit->err);

    if (known < 0)
        return visit->err.kind == ERROR_INPUT ? refuse(visit, (struct refusal){422, "key_reused"})
                                              : fail(visit);
    if (known && answer->status == 0) {
        error_fill(&visit->err, ERROR_INPUT,
                   "this call was applied or cut short already, and has no answer to send again");
        return refuse(visit, (struct refusal){409, "already_applied"});
    }
    if (known) {
        http_add_header(visit->call.http, "Idempotent-Replayed", "true");
        return 0;
    }

    int result = run_for_whoever_asks(visit, key, answer);
    /* What was cut short may have been half done, so it is not begun again. */
    bool was_applied =
        result == 0 || http_status(visit->call.http) != 0 ||
        (visit->call.lease && visit->err.kind == ERROR_CANCELLED && !(visit->route->flags & ROUTE_RAW_BODY));

    replays_finish(replays, key, was_applied ? answer : NULL);
    return result < 0 ? fail(visit) : 0;
}

static void serve_visit(struct visit *visit)
{
    struct http_exchange *http = visit->call.http;
    const char *key = strcmp(http_method(http), "GET") == 0 ? NULL : http_header(http, "Idempotency-Key");
    AUTO(replay_free) struct replay answer = {0};

    if (admit(visit) < 0)
        return;
    if (route_read_input(visit->face, visit->route, &visit->call, &visit->err) < 0) {
        fail(visit);
        return;
    }
    /* Otherwise a caller without the token could be given another's answer. */
    if (visit->route->flags & ROUTE_OPEN)
        key = NULL;
    if (!(visit->route->flags & ROUTE_RAW_BODY))
        http_cancel_on_hangup(http);
    if (key && *key ? run_once(visit, key, &answer) < 0 : run_route(visit, &answer) < 0 && fail(visit) < 0)
        return;
    if (answer.status != 0)
        send_answer(http, &answer);
}

static void record(const struct visit *visit, double seconds)
{
    struct http_exchange *http = visit->call.http;
    const char *route = visit->route ? visit->route->name : "none";
    int status = http_status(http);

    metrics_count(visit->server->api.metrics, route, status, seconds);
    if (!visit->server->options->logs_requests && status < 500)
        return;

    /* The query is left out, since it can hold a signature. */
    json_t *details = json_pack("{s:s,s:o,s:s,s:i,s:f}", "method", http_method(http), "path",
                                json_from_text(http_path(http)), "route", route, "status", status, "seconds",
                                round(seconds * 1e6) / 1e6);

    if (visit->call.lease)
        json_object_set_new(details, "sandbox", json_string(lease_facts(visit->call.lease)->id));
    if (visit->has_failed)
        json_object_set_new(details, "error", json_from_text(visit->err.message));
    event_log("request", details);
}

static void handle(void *context, struct http_exchange *http)
{
    const struct api_server *server = context;
    struct visit visit = {.call = {.api = &server->api, .http = http}, .server = server};
    const struct face *const *face = faces;
    int64_t start = clock_now();

    while (face + 1 < faces + COUNT_OF(faces) && !(*face)->claims(http))
        face++;
    visit.face = server->api.service ? *face : &explorer_face;
    serve_visit(&visit);
    record(&visit, clock_seconds_since(start));
    lease_release(&visit.call.lease);
    json_decref(visit.call.input);
    json_decref(visit.call.reply);
    for (size_t i = 0; i < MOST_PATH_VALUES; i++)
        free(visit.call.path[i]);
}

struct api_server *api_server_open(const struct api_options *options, struct service *service,
                                   const struct settings *settings, struct error *err)
{
    struct api_server *server = allocate(sizeof *server);
    uint64_t spare = machine_read_limits().descriptors / 5;
    const struct http_server_options http = {
        .address = options->address,
        .header_size = settings->header_size,
        .most_connections = spare < MOST_CONNECTIONS ? spare : MOST_CONNECTIONS,
        .handle = handle,
        .context = server,
    };

    server->options = options;
    server->replays = replays_new();
    server->api = (struct api){service,
                               settings,
                               .token = options->token,
                               .metrics = metrics_new(),
                               .runs = options->runs,
                               .explorer = explorer_new(settings->home),
                               .worlds = options->worlds,
                               .ticket = options->ticket};
    server->http = http_server_open(&http, err);
    if (server->http && !service)
        return server;
    server->ports = server->http ? ports_open(options->ports_address, service, settings, err) : NULL;
    if (!server->ports) {
        api_server_close(server);
        return NULL;
    }
    /* Browsers and curl take every name under "localhost" for this machine. */
    server->ports_host = settings->serve.ports_host
                             ? copy_string(settings->serve.ports_host)
                             : format_string("localhost%s", strrchr(http_server_address(server->ports), ':'));
    server->api.ports_host = server->ports_host;
    server->api.ports_address = http_server_address(server->ports);
    return server;
}

const char *api_server_address(const struct api_server *server)
{
    return http_server_address(server->http);
}

const char *api_server_ports_address(const struct api_server *server)
{
    return http_server_address(server->ports);
}

size_t api_server_drain(struct api_server *server, deadline_t deadline)
{
    server->is_draining = true;
    return http_server_drain(server->http, deadline);
}

void api_server_close(struct api_server *server)
{
    if (!server)
        return;
    http_server_close(server->http);
    http_server_close(server->ports);
    explorer_free(server->api.explorer);
    metrics_free(server->api.metrics);
    replays_free(server->replays);
    free(server->ports_host);
    free(server);
}
