/* Rollcage's own face, and the routes that are about the server itself. */
#include "api/native/native.h"

#include <string.h>

#include "api/describe.h"
#include "api/native/runs.h"
#include "api/routing.h"

static int get_health(struct call *call, struct error *err)
{
    (void)err;
    call->reply = json_pack("{s:s}", "version", ROLLCAGE_VERSION);
    return 0;
}

static int get_openapi(struct call *call, struct error *err)
{
    (void)err;
    call->reply = describe_as_openapi(&native_face);
    return 0;
}

static int get_metrics(struct call *call, struct error *err)
{
    AUTO_BUFFER struct buffer page = {0};
    struct service_numbers numbers;

    if (service_count(call->api->service, &numbers, err) < 0)
        return -1;
    metrics_write(call->api->metrics, &numbers, &page);
    http_answer(call->http, 200, "text/plain; version=0.0.4", page.data, page.size);
    return 0;
}

static const struct field health_fields[] = {{"version", FIELD_TEXT, "Rollcage's.", .required = true}, {0}};

const struct route server_routes[] = {
    {"GET", "/health", "get_health", "Says that the server is up. It needs no token.", ROUTE_OPEN,
     .output = health_fields, .run = get_health},
    {"GET", "/metrics", "get_metrics", "Gives counts and latencies for Prometheus.",
     .reply_type = "text/plain", .run = get_metrics},
    {"GET", "/v1/openapi.json", "get_openapi", "Describes these routes in OpenAPI 3.1.",
     .reply_type = "application/json", .run = get_openapi},
    {0},
};

int send_line(struct call *call, json_t *line, struct error *err)
{
    AUTO_JSON json_t *owned = line;
    AUTO_BUFFER struct buffer text = {0};

    json_write(&text, owned);
    buffer_append_string(&text, "\n");
    return http_write(call->http, text.data, text.size, err);
}

int begin_lines(struct call *call, json_t *first, struct error *err)
{
    AUTO_JSON json_t *line = first;

    return http_begin(call->http, 200, LINES_TYPE, -1, err) < 0 ? -1
                                                                : send_line(call, take_pointer(&line), err);
}

static json_t *describe_error(const char *code, const struct error *err)
{
    return json_pack("{s:s,s:o}", "code", code, "message", json_from_text(err->message));
}

int go_on_after(struct call *call, struct error *err)
{
    struct error ignored;

    if (err->kind == ERROR_TIMEOUT)
        return send_line(call, json_pack("{s:s}", "event", "heartbeat"), err);
    call->has_reported_failure = send_line(call,
                                           json_pack("{s:s,s:o}", "event", "error", "error",
                                                     describe_error(refusal_for(err).code, err)),
                                           &ignored) == 0;
    return -1;
}

void native_send_error(struct call *call, int status, const char *code, const struct error *err)
{
    AUTO_JSON json_t *reply = json_pack("{s:o}", "error", describe_error(code, err));
    AUTO_FREE char *text = json_to_string(reply);

    http_answer(call->http, status, "application/json", text, strlen(text));
}

static bool claims_all(const struct http_exchange *http)
{
    (void)http;
    return true;
}

static const struct route *const tables[] = {
    sandbox_routes, command_routes, file_routes,  checkpoint_routes, run_routes, group_routes,
    episode_routes, bundle_routes,  share_routes, server_routes,     NULL,
};

const struct face native_face = {.tables = tables, .claims = claims_all, .fail = native_send_error};
