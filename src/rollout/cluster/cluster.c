/*
 * Opens and closes a cluster, and works out how many nodes the run could use. The bridge asks Ray for an
 * actor for each, and those that Ray cannot place are the demand that its autoscaler sees.
 */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/log.h"
#include "rollout/cluster/state.h"

#define LOOK_SECONDS 0.1
#define PATIENT_SECONDS 20
/* It asks for at most as many nodes again as it has, and these. */
#define FEWEST_PENDING 8
#define MOST_STAND_INS 4

struct spreading {
    struct node *node;
    enum pause_manner manner;
    struct fiber *fiber;
};

const char *cluster_address(const struct run_options *options, const struct settings *settings)
{
    const char *address = options->cluster ? options->cluster : settings->cluster.address;

    return address && strcmp(address, NO_CLUSTER) != 0 ? address : NULL;
}

static uint64_t count_needed(const struct cluster *cluster)
{
    uint64_t demand = MIN(cluster->order.demand(cluster->order.context), cluster->most_in_flight);
    uint64_t count = 0;
    const struct node *node;

    LIST_FOREACH (node, &cluster->nodes, siblings) {
        if (node->state == NODE_READY && demand > 0) {
            demand -= MIN(demand, node->room);
            count++;
        }
    }
    count += (demand + cluster->usual_room - 1) / cluster->usual_room;
    return MAX(cluster->settings->min_nodes, MIN(count, cluster->settings->max_nodes));
}

static bool is_less_use(const struct node *node, const struct node *other)
{
    if (node->seated.count != other->seated.count)
        return node->seated.count < other->seated.count;
    return node->failures > other->failures;
}

static void begin_to_give_back(struct cluster *cluster, size_t count)
{
    for (; count > 0; count--) {
        struct node *idlest = NULL;
        struct node *node;

        LIST_FOREACH (node, &cluster->nodes, siblings) {
            if (node->state == NODE_READY && (!idlest || is_less_use(node, idlest)))
                idlest = node;
        }
        if (!idlest)
            return;
        idlest->state = NODE_LEAVING;
        seats_forget_node(idlest);
    }
}

/* Returns how many are still busy. */
static size_t give_back(struct cluster *cluster)
{
    size_t busy = 0;
    struct node *node;

    LIST_FOREACH (node, &cluster->nodes, siblings) {
        if (node->state != NODE_LEAVING)
            continue;
        if (node->seated.count > 0) {
            busy++;
        } else if (!link_has_ended(node->link)) {
            log_line("node %s is no longer needed", node->host);
            link_break(node->link, "it was given back");
        }
    }
    return busy;
}

static void scale(struct cluster *cluster)
{
    const struct cluster_settings *settings = cluster->settings;
    uint64_t needed = count_needed(cluster);
    size_t ready = nodes_count(cluster, NODE_READY);
    size_t unfit = nodes_count(cluster, NODE_UNFIT);

    if (ready > 0)
        cluster->had_node = clock_now();
    if (ready <= needed)
        cluster->needed_all = clock_now();
    else if (clock_seconds_since(cluster->needed_all) >= settings->idle_seconds)
        begin_to_give_back(cluster, ready - needed);
    if (cluster->is_open && clock_seconds_since(cluster->had_node) > settings->wait_seconds) {
        seats_give_up(cluster);
        cluster->had_node = clock_now();
    }

    uint64_t wanted = MIN(needed, MAX(2 * ready + FEWEST_PENDING, settings->min_nodes)) +
                      MIN(unfit, MOST_STAND_INS) + give_back(cluster);

    if (cluster->bridge && wanted != cluster->wanted)
        link_notify(cluster->bridge, "want", json_pack("{s:I}", "count", (json_int_t)wanted));
    cluster->wanted = wanted;
}

static void keep_scaling(void *argument)
{
    struct cluster *cluster = argument;
    struct error unused;

    do {
        nodes_sweep(cluster);
        scale(cluster);
        seats_fill(cluster); /* A failing node may be due another try. */
    } while (fiber_sleep_until(deadline_in(LOOK_SECONDS), &unused) == 0);
}

int cluster_lacks_nodes(const struct cluster *cluster, struct error *err)
{
    const char *trouble = cluster->trouble.message;
    size_t ready = nodes_count(cluster, NODE_READY);
    AUTO_FREE char *given = ready == 0 ? copy_string("no node")
                                       : format_string("only %zu of %" PRIu64 " nodes (cluster.min_nodes)",
                                                       ready, cluster->settings->min_nodes);

    return error_set(err, ERROR_SYSTEM, "Ray at %s gave %s in %g seconds (cluster.wait_seconds); %s",
                     cluster->address, given, cluster->settings->wait_seconds,
                     trouble[0] ? trouble : "`ray status` shows what was asked of it");
}

static void warn_of_unfit(const struct cluster *cluster)
{
    const struct node *node;

    LIST_FOREACH (node, &cluster->nodes, siblings) {
        if (node->state == NODE_UNFIT)
            log_warning(DOING_WITHOUT "%s", node->refusal);
    }
}

static int await_nodes(struct cluster *cluster, struct error *err)
{
    deadline_t deadline = deadline_in(cluster->settings->wait_seconds);
    deadline_t patience = deadline_in(PATIENT_SECONDS);

    while (nodes_count(cluster, NODE_READY) < cluster->settings->min_nodes) {
        if (cluster->has_given_up) {
            *err = cluster->trouble;
            return -1;
        }
        if (condition_wait(&cluster->changed, deadline_first(deadline, patience), err) == 0)
            continue;
        if (err->kind != ERROR_TIMEOUT)
            return -1;
        if (deadline <= patience)
            return cluster_lacks_nodes(cluster, err);
        log_line("waiting for nodes from Ray at %s", cluster->address);
        warn_of_unfit(cluster);
        patience = NO_DEADLINE;
    }
    warn_of_unfit(cluster);
    return 0;
}

static int check_options(const struct cluster_order *order, struct error *err)
{
    const struct run_options *options = order->options;
    const char *keeping = options->keep         ? "--keep"
                          : options->keep_turns ? "--keep-turns"
                          : options->from       ? "--from"
                                                : NULL;

    if (run_options_have_human(options))
        return error_set(err, ERROR_INPUT, "a human cannot play on a cluster; add --cluster " NO_CLUSTER);
    if (keeping && !order->settings->store.objects)
        return error_set(err, ERROR_INPUT,
                         "on a cluster, %s needs a store that the nodes share; set store.objects", keeping);
    if (order->settings->cluster.min_nodes > order->settings->cluster.max_nodes)
        return error_set(err, ERROR_INPUT, "cluster.min_nodes is more than cluster.max_nodes");
    return 0;
}

/* Offloaded. */
static int pack_for_nodes(void *argument, struct error *err)
{
    struct cluster *cluster = argument;

    return luggage_pack(&cluster->luggage, &cluster->order, err);
}

struct cluster *cluster_open(const struct cluster_order *order, struct error *err)
{
    if (check_options(order, err) < 0)
        return NULL;

    struct cluster *cluster = allocate(sizeof *cluster);
    unsigned char secret[HASH_SIZE / 2];

    *cluster = (struct cluster){
        .order = *order,
        .settings = &order->settings->cluster,
        .address = cluster_address(order->options, order->settings),
        .usual_room = run_options_room(order->options, order->settings, order->terms != NULL),
        .most_in_flight = order->options->parallel ? order->options->parallel : MOST_PARALLEL,
        .had_node = clock_now(),
        .holders = json_object(),
        .pins = json_object(),
    };
    random_bytes(secret, sizeof secret);
    hash_bytes(secret, sizeof secret, cluster->token);
    seats_begin(&cluster->waiting);
    if (fiber_offload_long(pack_for_nodes, cluster, err) == 0) {
        cluster->bridge_keeper = fiber_start(bridge_keep, cluster);
        cluster->scaler = fiber_start(keep_scaling, cluster);
        cluster->is_open = await_nodes(cluster, err) == 0;
    }
    if (!cluster->is_open)
        cluster_close(take_pointer(&cluster));
    return cluster;
}

void cluster_close(struct cluster *cluster)
{
    if (!cluster)
        return;
    cluster->is_open = false;
    if (cluster->scaler) {
        fiber_cancel(cluster->scaler);
        fiber_cancel(cluster->bridge_keeper);
        fiber_join(cluster->scaler);
        fiber_join(cluster->bridge_keeper);
    }
    for (nodes_sweep(cluster); !LIST_EMPTY(&cluster->nodes); nodes_sweep(cluster))
        condition_wait_shielded(&cluster->changed, NO_DEADLINE);
    luggage_free(&cluster->luggage);
    json_decref(cluster->holders);
    json_decref(cluster->pins);
    free(cluster);
}

json_t *cluster_describe(const struct cluster *cluster)
{
    json_t *list = json_array();
    const struct node *node;

    LIST_FOREACH (node, &cluster->nodes, siblings) {
        if (node->state == NODE_READY || node->state == NODE_LEAVING)
            json_array_insert_new(list, 0,
                                  json_pack("{s:s, s:I, s:I}", "node", node->host, "episodes",
                                            (json_int_t)node->seated.count, "room",
                                            (json_int_t)(node->state == NODE_READY ? node->room : 0)));
    }
    return list;
}

static void spread_to(void *argument)
{
    const struct spreading *spreading = argument;
    struct node *node = spreading->node;
    struct error err;

    /* A node that might still call the old policy must not count. */
    if (node_send_terms(node, spreading->manner, &err) < 0 && err.kind != ERROR_CANCELLED)
        link_break(node->link, err.message);
    node->callers--;
    condition_wake_all(&node->changed);
}

void cluster_spread_terms(struct cluster *cluster, enum pause_manner manner)
{
    AUTO_FREE struct spreading *all = NULL;
    size_t count = 0;
    struct node *node;

    cluster->terms_serial++;
    LIST_FOREACH (node, &cluster->nodes, siblings) {
        if (node->state != NODE_READY && node->state != NODE_LEAVING)
            continue;
        all = grow_array(all, count, sizeof *all);
        all[count++] = (struct spreading){.node = node, .manner = manner};
        node->callers++;
    }
    for (size_t i = 0; i < count; i++)
        all[i].fiber = fiber_start(spread_to, &all[i]);
    for (size_t i = 0; i < count; i++)
        fiber_join(all[i].fiber);
}
