#include "world/outside/instance.h"

#include <string.h>

#include "base/text.h"
#include "world/outside/file_rows.h"

static void drop_sandbox(struct outside *outside)
{
    peer_stop(&outside->peer);
    outside->was_served = false;
    outside->was_called = false;
    sandbox_destroy(take_pointer(&outside->box));
}

void outside_set_settings(struct outside *outside, const json_t *settings)
{
    json_decref(outside->settings);
    outside->settings = json_copy(outside->app->server->settings);
    if (settings)
        json_object_update(outside->settings, (json_t *)settings);
    drop_sandbox(outside);
}

struct outside *outside_new(struct outside_app *app, const json_t *settings)
{
    struct outside *outside = allocate(sizeof *outside);

    *outside = (struct outside){.app = app, .origin = checkpoint_hold(app->files)};
    outside_set_settings(outside, settings);
    return outside;
}

void outside_free(struct outside *outside)
{
    if (!outside)
        return;
    drop_sandbox(outside);
    delivery_release(&outside->deliveries);
    checkpoint_release(&outside->origin);
    json_decref(outside->settings);
    free(outside->outage);
    free(outside);
}

static bool speaks_agentenv(const struct outside *outside)
{
    return outside->app->server->protocol == PROTOCOL_AGENTENV;
}

bool outside_reloads(const struct outside *outside)
{
    return speaks_agentenv(outside) && !outside->app->server->data_in_files;
}

static int put_files(struct outside *outside, const struct delivery *delivery, struct error *err)
{
    const struct outside_plan *server = outside->app->server;
    const struct file_access access = {outside->box, NULL, deadline_in(server->data_seconds)};

    return delivery->files.count == 0 ? 0
                                      : sandbox_put_tree(&access, &delivery->files, server->data_folder, err);
}

static int send_parts(struct outside *outside, const struct delivery *delivery, struct error *err)
{
    if (delivery->resets && peer_offers(outside->peer, "data/reset")) {
        AUTO_JSON json_t *result = peer_operate(outside->peer, "data/reset", NULL, err);

        if (!result)
            return -1;
    }
    if (json_array_size(delivery->parts) == 0)
        return 0;

    AUTO_JSON json_t *result = peer_operate(outside->peer, "data/add", delivery->parts, err);

    return result ? 0 : -1;
}

static int for_each_delivery(struct outside *outside,
                             int (*apply)(struct outside *outside, const struct delivery *delivery,
                                          struct error *err),
                             struct error *err)
{
    size_t count;
    AUTO_FREE struct delivery **deliveries = deliveries_in_order(outside->deliveries, &count);

    for (size_t i = 0; i < count; i++) {
        if (apply(outside, deliveries[i], err) < 0)
            return -1;
    }
    return 0;
}

/* Leaves what can still be trusted: after a call that is the sandbox's files, and before one nothing. */
static void stop_server(struct outside *outside)
{
    struct error ignored;

    peer_stop(&outside->peer);
    if (!outside->was_called || sandbox_is_lost(outside->box))
        drop_sandbox(outside);
    else
        (void)sandbox_kill_all(outside->box, &ignored);
}

int outside_recover(struct outside *outside, struct error *err)
{
    struct error ignored;

    if (err->kind == ERROR_LOST || err->kind == ERROR_TIMEOUT)
        peer_explain(outside->peer, err);
    if (peer_check(outside->peer, &ignored) < 0 || sandbox_is_lost(outside->box))
        stop_server(outside);
    return -1;
}

static int need_sandbox(struct outside *outside, struct error *err)
{
    if (outside->box && sandbox_is_lost(outside->box)) {
        bool had_work = outside->was_called;

        drop_sandbox(outside);
        if (had_work)
            return error_set(err, ERROR_LOST, "the server's sandbox was lost, with its files");
    }
    if (outside->box)
        return 0;
    outside->box = outside_app_sandbox(outside->app, outside->origin, err);
    if (outside->box && for_each_delivery(outside, put_files, err) == 0)
        return 0;
    drop_sandbox(outside);
    return -1;
}

static int describe_launch(const struct outside *outside, struct string_list *argv, struct string_list *env,
                           struct error *err)
{
    const struct outside_app *app = outside->app;
    const struct outside_plan *server = app->server;
    AUTO_FREE char *settings = json_to_string(outside->settings);
    AUTO_STRINGS struct string_list own = {0};

    if (placeholders_expand(&server->command, server, outside->settings, argv, err) < 0 ||
        placeholders_expand(&server->env, server, outside->settings, &own, err) < 0)
        return -1;
    if (server->command.count == 0) {
        string_list_extend(argv, &app->image->config.entrypoint);
        string_list_extend(argv, &app->image->config.cmd);
    }
    if (argv->count == 0)
        return error_set(err, ERROR_INPUT,
                         "[server] needs a command, or an image with an ENTRYPOINT or a CMD");
    environment_set(env, "ROLLCAGE_SETTINGS", settings);
    environment_set(env, "ROLLCAGE_DATA", server->data_folder);
    if (server->protocol != PROTOCOL_STDIO)
        string_list_addf(env, "PORT=%u", server->port);
    if (speaks_agentenv(outside)) {
        environment_set(env, "MCP_HOST", "127.0.0.1");
        string_list_addf(env, "MCP_PORT=%u", server->port);
        environment_set(env, "ENVIRONMENT_NAME", app->plan->name);
    }
    environment_merge(env, &own);
    return 0;
}

int outside_need_peer(struct outside *outside, struct error *err)
{
    AUTO_STRINGS struct string_list argv = {0};
    AUTO_STRINGS struct string_list env = {0};

    if (outside->peer)
        return 0;
    if (describe_launch(outside, &argv, &env, err) < 0 || need_sandbox(outside, err) < 0)
        return -1;

    const struct outside_app *app = outside->app;
    bool wants_data = outside_reloads(outside) || (speaks_agentenv(outside) && !outside->was_served);

    outside->peer = peer_start(
        &(struct peer_launch){app->server, app->means->settings, outside->box, &argv, &env, NULL}, err);
    if (outside->peer && (!wants_data || for_each_delivery(outside, send_parts, err) == 0)) {
        outside->was_served = true;
        return 0;
    }
    if (outside->peer && err->kind == ERROR_LOST)
        peer_explain(outside->peer, err);
    stop_server(outside);
    return -1;
}

static void note_outage(struct outside *outside, const struct error *cause)
{
    if (outside->outage || cause->kind == ERROR_CANCELLED)
        return;
    outside->outage = allocate(sizeof *cause);
    *outside->outage = *cause;
}

static int send_call(struct outside *outside, const struct function *tool, json_t *arguments,
                     const struct call_context *context, struct reply *reply, struct error *err)
{
    time_source_set(outside->peer->time, context->now);
    outside->was_called = true;
    return peer_call(outside->peer, tool->name, arguments, context, reply, err);
}

static int call_referee(struct outside *outside, const struct function *tool, json_t *arguments,
                        const struct call_context *context, struct reply *reply, struct error *err)
{
    if (outside_check_outage(outside, err) < 0)
        return error_blame(err, ERROR_LOST);

    enum exhaustion exhaustion = EXHAUSTED_NOTHING;

    if (outside_need_peer(outside, err) == 0) {
        if (send_call(outside, tool, arguments, context, reply, err) == 0)
            return 0;
        exhaustion = sandbox_exhaustion(outside->box);
        outside_recover(outside, err);
    }
    if (err->kind == ERROR_CANCELLED)
        return -1;
    /* A call that starves it is the caller's doing. As an error, it would be a way around a low reward. */
    if (outside->box && (exhaustion == EXHAUSTED_MEMORY || exhaustion == EXHAUSTED_DISK)) {
        reply_fail(reply, CODE_LIMIT, "the call made the server run out of %s",
                   exhaustion == EXHAUSTED_MEMORY ? "memory" : "disk");
        reply->ruling = json_pack("{s:b}", "terminated", true);
        return 0;
    }
    /* While its sandbox stands, the fault is the server's own. */
    if (err->kind == ERROR_LOST && outside->box && !sandbox_is_lost(outside->box))
        (void)error_blame(err, ERROR_INPUT);
    note_outage(outside, err);
    return error_blame(err, ERROR_LOST);
}

int outside_call(struct outside *outside, const struct function *tool, json_t *arguments,
                 const struct call_context *context, struct reply *reply, struct error *err)
{
    if (outside->app->server->is_referee)
        return call_referee(outside, tool, arguments, context, reply, err);

    bool is_untouched = !outside->was_called && outside->origin == outside->app->files;
    AUTO_BUFFER struct buffer message = {0};

    free(take_pointer(&outside->outage));
    if (outside_need_peer(outside, err) == 0) {
        if (send_call(outside, tool, arguments, context, reply, err) == 0)
            return 0;
        outside_recover(outside, err);
    } else if (is_untouched) {
        note_outage(outside, err);
    }
    if (err->kind == ERROR_CANCELLED || err->kind == ERROR_SYSTEM)
        return -1;
    text_append_lossy(&message, err->message, strlen(err->message));
    reply_fail(reply, CODE_UNAVAILABLE, "%s\n%s", message.data,
               outside->peer ? "The call was cancelled, and the server goes on."
                             : "The next call starts the server again.");
    return 0;
}

int outside_check_outage(const struct outside *outside, struct error *err)
{
    if (!outside->outage)
        return 0;
    *err = *outside->outage;
    if (outside->app->server->is_referee)
        return error_wrap(err, "the referee %s", outside->app->plan->name);
    error_prefix(err, "the app %s did not start", outside->app->plan->name);
    /* A slow start may be the machine's doing. */
    return err->kind == ERROR_LOST ? error_blame(err, ERROR_INPUT) : -1;
}

/* Only the server can tell whether it takes the data, and a mistake should show when the world is built. */
static int give_delivery(struct outside *outside, const struct delivery *delivery, struct error *err)
{
    bool is_sent = speaks_agentenv(outside);

    if (is_sent && outside_need_peer(outside, err) < 0)
        return -1;
    if (!outside->box)
        return 0;
    if (put_files(outside, delivery, err) == 0 && (!is_sent || send_parts(outside, delivery, err) == 0))
        return 0;
    if (outside->peer)
        outside_recover(outside, err);
    if (!outside->was_called)
        drop_sandbox(outside);
    return -1;
}

int outside_add(struct outside *outside, const struct file_tree *files, const json_t *collections,
                struct error *err)
{
    AUTO_DELIVERY struct delivery *delivery = delivery_read(outside->app->server, files, collections, err);

    if (!delivery)
        return outside_blame(outside->app, err);
    if (delivery->files.count == 0 && json_array_size(delivery->parts) == 0)
        return 0;
    /* As in AgentEnv, a seed takes the place of whatever the server starts with. */
    delivery->resets = !outside->deliveries && !outside->was_called && outside->origin == outside->app->files;
    /* A server that reads its files only as it starts must see these too. */
    if (!speaks_agentenv(outside) && !outside->was_called)
        drop_sandbox(outside);
    if (give_delivery(outside, delivery, err) < 0)
        return outside_blame(outside->app, err);
    delivery->earlier = outside->deliveries;
    outside->deliveries = take_pointer(&delivery);
    return 0;
}

int outside_reset(struct outside *outside, struct error *err)
{
    (void)err;
    drop_sandbox(outside);
    delivery_release(&outside->deliveries);
    checkpoint_release(&outside->origin);
    outside->origin = checkpoint_hold(outside->app->files);
    if (speaks_agentenv(outside)) {
        outside->deliveries = delivery_new();
        outside->deliveries->resets = true;
    }
    return 0;
}

json_t *outside_get_parts(struct outside *outside, struct error *err)
{
    if (outside_need_peer(outside, err) < 0)
        return NULL;

    AUTO_JSON json_t *result = peer_operate(outside->peer, "data/get", NULL, err);
    json_t *parts = json_object_get(result, "parts");

    if (json_is_array(parts))
        return json_incref(parts);
    if (result)
        (void)peer_fail(outside->peer, err, "answered data/get with no list of parts");
    outside_recover(outside, err);
    return NULL;
}

static json_t *get_data(struct outside *outside, struct error *err)
{
    const struct outside_app *app = outside->app;

    if (speaks_agentenv(outside) && outside_need_peer(outside, err) < 0)
        return NULL;
    if (speaks_agentenv(outside) && peer_offers(outside->peer, "data/get")) {
        AUTO_JSON json_t *parts = outside_get_parts(outside, err);

        return parts ? collections_of_parts(parts) : NULL;
    }
    if (need_sandbox(outside, err) < 0)
        return NULL;

    const struct file_access access = {outside->box, "0", deadline_in(app->server->data_seconds)};
    json_t *rows =
        file_rows_of_folder(&access, app->server->data_folder, app->means->settings->body_size, err);

    if (!outside->peer && !outside->was_called)
        drop_sandbox(outside);
    return rows ? json_pack("{s:o}", "files", rows) : NULL;
}

json_t *outside_get(struct outside *outside, struct error *err)
{
    json_t *data = get_data(outside, err);

    if (!data && outside->app->server->is_referee)
        note_outage(outside, err);
    if (!data)
        outside_blame(outside->app, err);
    return data;
}
