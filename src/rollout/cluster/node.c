/* A node's life at the driver: a fiber connects, opens the run there, and waits for the link's end. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/text.h"
#include "net/socket.h"
#include "rollout/cluster/state.h"

#define SWITCHING "HTTP/1.1 101 "
#define LONGEST_HEAD (4 * KIB)
#define UNFIT_SECONDS 60
/* When so many nodes have refused a new run and none has opened it, the run is at fault. */
#define MOST_REFUSALS 4

size_t nodes_count(const struct cluster *cluster, enum node_state state)
{
    const struct node *node;
    size_t count = 0;

    LIST_FOREACH (node, &cluster->nodes, siblings)
        count += node->state == state;
    return count;
}

char *node_translate(const struct node *node, const char *text)
{
    const char *root = json_member_string(node->greeting, "root");
    struct buffer plain = {0};

    for (const char *found; root && (found = strstr(text, root)); text = found + strlen(root))
        buffer_append(&plain, text, (size_t)(found - text));
    buffer_append_string(&plain, text);
    return buffer_take(&plain);
}

static void tell_bridge(const struct node *node, const char *name)
{
    if (node->cluster->bridge)
        link_notify(node->cluster->bridge, name,
                    json_pack("{s:O}", "number", json_object_get(node->greeting, "number")));
}

/* Leaves in `rest` what came after the answer's head. */
static int switch_protocol(const struct node *node, struct connection *connection, const char *address,
                           struct buffer *rest, struct error *err)
{
    deadline_t deadline = deadline_in(node->cluster->settings->silence_seconds);
    AUTO_FREE char *request = format_string("POST /v1/shares HTTP/1.1\r\nHost: %s\r\n"
                                            "Authorization: Bearer %s\r\nContent-Length: 0\r\n\r\n",
                                            address, node->cluster->token);
    const char *end;

    if (connection_write(connection, request, strlen(request), deadline, err) < 0)
        return -1;
    while (!(end = strstr(buffer_string(rest), "\r\n\r\n")) && rest->size < LONGEST_HEAD) {
        ssize_t size = connection_read(connection, buffer_reserve(rest, KIB), KIB, deadline, err);

        if (size <= 0)
            return size < 0 ? -1 : error_set(err, ERROR_SYSTEM, "the connection closed");
        buffer_resize(rest, rest->size + (size_t)size);
    }

    const char *head = buffer_string(rest);

    if (!end || !starts_with(head, SWITCHING))
        return error_set(err, ERROR_SYSTEM, "it answered \"%.*s\"; it may be another version of Rollcage",
                         (int)strcspn(head, "\r\n"), head);
    buffer_consume(rest, (size_t)(end - head) + strlen("\r\n\r\n"));
    return 0;
}

static int hear_node(void *context, const char *name, struct link_message *request,
                     struct link_message *reply, struct error *err)
{
    struct node *node = context;
    const struct cluster_order *order = &node->cluster->order;

    if (strcmp(name, "images") == 0) {
        if (json_is_string(request->body) && (node->state == NODE_OPENING || node->state == NODE_READY))
            seats_note_images(node, json_string_value(request->body));
        return 0;
    }
    if (strcmp(name, "record") != 0 || !order->record)
        return error_set(err, ERROR_SYSTEM, "a driver takes no \"%.100s\"", name);
    reply->body = order->record(order->context, &request->bytes, err);
    return reply->body ? 0 : -1;
}

static int connect_node(struct node *node, struct connection **connection, struct error *err)
{
    const struct link_options options = {hear_node, node, node->cluster->settings->silence_seconds};
    const char *address = json_member_string(node->greeting, "address");
    const char *failure = json_member_string(node->greeting, "error");
    AUTO_BUFFER struct buffer rest = {0};

    if (failure || !address)
        return error_set(err, ERROR_SYSTEM, "%s", failure ? failure : "it has no address");
    *connection = socket_connect(address, deadline_in(options.silence), err);
    if (!*connection || switch_protocol(node, *connection, address, &rest, err) < 0) {
        error_blame(err, ERROR_SYSTEM);
        return error_wrap(err, "cannot reach its server at %s", address);
    }
    node->link = link_start(*connection, &rest, &options);
    return 0;
}

static void update_lanes(const struct node *node, const json_t *spans)
{
    const struct seat *seat;

    TAILQ_FOREACH (seat, &node->seated.list, siblings) {
        const struct posting *posting = seat->posting;

        if (posting && posting->lane)
            version_span_add(&posting->lane->versions, version_span_from_json(json_object_get(
                                                           spans, posting->episode->outcome.episode)));
    }
}

int node_send_terms(struct node *node, enum pause_manner manner, struct error *err)
{
    AUTO_LINK_MESSAGE struct link_message reply = {0};
    json_t *body = json_pack("{s:O, s:i}", "terms", node->cluster->order.terms, "pause", (int)manner);

    if (link_call(node->link, "terms", body, NULL, &reply, err) < 0)
        return -1;
    update_lanes(node, reply.body);
    return 0;
}

static int open_share(struct node *node, struct error *err)
{
    struct cluster *cluster = node->cluster;
    const struct cluster_order *order = &cluster->order;
    const char *root = json_member_string(node->greeting, "root");
    const char *versions = cluster->luggage.versions;
    AUTO_LINK_MESSAGE struct link_message reply = {0};
    uint64_t serial = cluster->terms_serial;
    json_t *body = json_pack("{s:s, s:s, s:o, s:o*, s:O*, s:f, s:s}", "version", ROLLCAGE_VERSION, "run",
                             order->run, "flags", luggage_flags(&cluster->luggage, order->settings, root),
                             "versions", versions ? json_sprintf("%s%s", root, versions) : NULL, "terms",
                             order->terms, "silence", cluster->settings->silence_seconds, "node", node->host);

    if (link_call(node->link, "open", body, NULL, &reply, err) < 0)
        return -1;
    /* Only ready nodes are sent changes. */
    while (serial != cluster->terms_serial) {
        serial = cluster->terms_serial;
        if (node_send_terms(node, PAUSE_LEAVE, err) < 0)
            return -1;
    }
    node->room = (uint64_t)json_member_number(reply.body, "room", 1);
    return 0;
}

static void stop_seating(struct node *node, enum node_state state)
{
    node->state = state;
    seats_forget_node(node);
    condition_wake_all(&node->cluster->changed);
}

void node_drop(struct node *node, const char *cause)
{
    if (node->link)
        link_break(node->link, cause);
    if (!node->is_done)
        fiber_cancel(node->fiber);
}

/* It keeps the actor, which would otherwise come straight back to this node. */
static void bear_with(struct node *node, const struct error *failure)
{
    struct cluster *cluster = node->cluster;
    size_t others = (size_t)json_member_number(node->greeting, "nodes", 1);
    AUTO_FREE char *cause = node_translate(node, failure->message);
    struct error unused;

    error_fill(&cluster->trouble, failure->kind, "node %s: %s", node->host, cause);
    node->refusal = copy_string(cluster->trouble.message);
    stop_seating(node, NODE_UNFIT);
    if (!cluster->is_open && nodes_count(cluster, NODE_READY) + nodes_count(cluster, NODE_OPENING) == 0 &&
        nodes_count(cluster, NODE_UNFIT) >= MIN(others, MOST_REFUSALS))
        cluster->has_given_up = true;
    if (cluster->is_open)
        log_warning(DOING_WITHOUT "%s", node->refusal);
    fiber_sleep_until(deadline_in(UNFIT_SECONDS), &unused);
}

static void use_node(struct node *node)
{
    struct cluster *cluster = node->cluster;
    struct error err;

    node->state = NODE_READY;
    cluster->usual_room = node->room;
    log_line("node %s has joined, with room for %" PRIu64, node->host, node->room);
    condition_wake_all(&cluster->changed);
    seats_fill(cluster);
    link_await_end(node->link, &err);
    if (cluster->is_open && (node->state == NODE_READY || node->seated.count > 0))
        log_line("node %s is lost: %s", node->host, err.message);
}

static void let_go_of(struct node *node)
{
    struct seat *seat;

    stop_seating(node, NODE_GONE);
    if (node->link)
        link_stop(node->link);
    TAILQ_FOREACH (seat, &node->seated.list, siblings)
        condition_wake_all(&seat->changed);
    while (node->seated.count > 0 || node->callers > 0)
        condition_wait_shielded(&node->changed, NO_DEADLINE);
    link_free(take_pointer(&node->link));
}

static void keep_node(void *argument)
{
    struct node *node = argument;
    struct connection *connection = NULL;
    struct error err;

    if (connect_node(node, &connection, &err) == 0 && open_share(node, &err) == 0)
        use_node(node);
    else if (!fiber_cancelled() && err.code != LINK_IS_BROKEN)
        bear_with(node, &err);
    else if (err.code == LINK_IS_BROKEN)
        error_fill(&node->cluster->trouble, ERROR_SYSTEM, "node %s was lost as it opened the run: %s",
                   node->host, err.message);
    /* A node that Ray has taken needs no word, and its number may be another bridge's by now. */
    if (node->state == NODE_LEAVING || !fiber_cancelled())
        tell_bridge(node, node->state == NODE_LEAVING ? "release" : "restart");
    let_go_of(node);
    socket_close(connection);
    node->is_done = true;
    condition_wake_all(&node->cluster->changed);
}

void node_add(struct cluster *cluster, json_t *greeting)
{
    struct node *node = allocate(sizeof *node);
    const char *host = json_member_string(greeting, "host");

    *node = (struct node){.cluster = cluster,
                          .greeting = json_incref(greeting),
                          .host = host ? host : "unknown",
                          .images = json_object()};
    seats_begin(&node->seated);
    seats_begin(&node->pinned);
    LIST_INSERT_HEAD(&cluster->nodes, node, siblings);
    node->fiber = fiber_start(keep_node, node);
}

void nodes_sweep(struct cluster *cluster)
{
    for (struct node *node = LIST_FIRST(&cluster->nodes); node;) {
        if (!node->is_done) {
            node = LIST_NEXT(node, siblings);
            continue;
        }
        LIST_REMOVE(node, siblings);
        fiber_join(node->fiber);
        json_decref(node->greeting);
        json_decref(node->images);
        free(node->refusal);
        free(node);
        node = LIST_FIRST(&cluster->nodes);
    }
}
