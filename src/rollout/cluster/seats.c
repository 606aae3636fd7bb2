/*
 * Which episode goes to which node. Episodes wait in one line. A node with room takes the first whose images
 * it has, or that no node has; and if there is none near the head, the first of all.
 */
#include <string.h>

#include "base/log.h"
#include "rollout/cluster/state.h"

/* How far down the line a node looks, and how often its head may be passed over. */
#define LOOKAHEAD 128
/* A node that fails episodes at once always has room, and would draw the whole line. After so many in a row,
 * it gets one in so many seconds. */
#define MOST_FAILURES 16
#define TRIAL_SECONDS 10

/* A group whose task has a fork starts from one sandbox, so those of it that overlap in time share a node. */
struct pin {
    struct node *node; /* Or NULL. */
    size_t users;
};

struct choice {
    struct seat *seat;
    struct node *node;
};

void seats_begin(struct seats *seats)
{
    TAILQ_INIT(&seats->list);
}

static void leave_queue(struct seat *seat)
{
    struct seats *queue = take_pointer(&seat->queue);

    if (!queue)
        return;
    TAILQ_REMOVE(&queue->list, seat, siblings);
    queue->count--;
    condition_wake_all(&seat->cluster->line_moved);
}

static void enter_queue(struct seat *seat, struct seats *queue)
{
    leave_queue(seat);
    TAILQ_INSERT_TAIL(&queue->list, seat, siblings);
    queue->count++;
    seat->queue = queue;
}

static void count_holder(struct cluster *cluster, const char *name, json_int_t change)
{
    json_int_t count = json_integer_value(json_object_get(cluster->holders, name)) + change;

    if (count > 0)
        json_object_set_new(cluster->holders, name, json_integer(count));
    else
        json_object_del(cluster->holders, name);
}

void seats_note_images(struct node *node, const char *name)
{
    if (!name[0] || json_object_get(node->images, name))
        return;
    json_object_set_new(node->images, name, json_true());
    count_holder(node->cluster, name, 1);
}

void seats_note_outcome(struct node *node, const struct outcome *outcome)
{
    if (outcome->status == STATUS_CANCELLED)
        return;
    node->failures =
        outcome->status == STATUS_ERROR && outcome->fault == FAULT_INFRA ? node->failures + 1 : 0;
    if (node->failures == MOST_FAILURES)
        log_warning("node %s has failed %d episodes in a row, so others are preferred to it: %s", node->host,
                    MOST_FAILURES, outcome->error);
}

static void sit(struct seat *seat, struct node *node)
{
    enter_queue(seat, &node->seated);
    seat->node = node;
    node->last_seated = clock_now();
    node->cluster->in_flight++;
    if (seat->pin)
        seat->pin->node = node;
    /* It is about to get them, so the rest of the group follows. */
    if (node->state == NODE_READY)
        seats_note_images(node, seat->images);
    condition_wake_all(&seat->changed);
}

static bool has_room(const struct node *node)
{
    return node->state == NODE_READY && node->seated.count < node->room && !link_has_ended(node->link);
}

/* If all of them fail, the cause is elsewhere. */
static bool is_shunned(const struct node *node)
{
    const struct node *other;

    if (node->failures < MOST_FAILURES || clock_seconds_since(node->last_seated) >= TRIAL_SECONDS)
        return false;
    LIST_FOREACH (other, &node->cluster->nodes, siblings) {
        if (other->state == NODE_READY && other->failures < MOST_FAILURES)
            return true;
    }
    return false;
}

static bool has_images(const struct node *node, const struct seat *seat)
{
    return json_object_get(node->images, seat->images) != NULL;
}

static bool is_better(const struct node *node, const struct node *other, const struct seat *seat)
{
    if (has_images(node, seat) != has_images(other, seat))
        return has_images(node, seat);
    return node->seated.count * other->room < other->seated.count * node->room;
}

/* NULL if none has room. */
static struct node *best_node(const struct cluster *cluster, const struct seat *seat)
{
    struct node *best = NULL;
    struct node *node;

    LIST_FOREACH (node, &cluster->nodes, siblings) {
        if (has_room(node) && !is_shunned(node) && (!best || is_better(node, best, seat)))
            best = node;
    }
    return best;
}

static struct choice choose_pinned(const struct cluster *cluster)
{
    struct node *node;

    LIST_FOREACH (node, &cluster->nodes, siblings) {
        if (node->pinned.count > 0 && has_room(node))
            return (struct choice){TAILQ_FIRST(&node->pinned.list), node};
    }
    return (struct choice){0};
}

static struct choice choose_from_line(const struct cluster *cluster)
{
    struct seat *head = TAILQ_FIRST(&cluster->waiting.list);
    const struct choice first = {head, head ? best_node(cluster, head) : NULL};
    const char *refused = NULL;
    size_t depth = 0;

    if (!first.node || head->passed_over >= LOOKAHEAD)
        return first;
    for (struct seat *seat = head; seat && depth++ < LOOKAHEAD; seat = TAILQ_NEXT(seat, siblings)) {
        if (refused && strcmp(refused, seat->images) == 0)
            continue;

        struct node *node = seat == head ? first.node : best_node(cluster, seat);

        if (has_images(node, seat) || !json_object_get(cluster->holders, seat->images)) {
            head->passed_over += seat != head;
            return (struct choice){seat, node};
        }
        refused = seat->images;
    }
    return first;
}

/* Those that wait for one node stand aside, so that they hold up no other. */
static void gather_pinned(struct cluster *cluster, const struct pin *pin)
{
    for (struct seat *next = TAILQ_FIRST(&cluster->waiting.list), *seat; (seat = next);) {
        next = TAILQ_NEXT(seat, siblings);
        if (seat->pin == pin)
            enter_queue(seat, &pin->node->pinned);
    }
}

void seats_fill(struct cluster *cluster)
{
    while (cluster->in_flight < cluster->most_in_flight) {
        struct choice choice = choose_pinned(cluster);

        if (!choice.node)
            choice = choose_from_line(cluster);
        if (!choice.node)
            return;

        bool pins = choice.seat->pin && !choice.seat->pin->node;

        sit(choice.seat, choice.node);
        if (pins)
            gather_pinned(cluster, choice.seat->pin);
    }
}

/* NOLINTNEXTLINE(performance-no-int-to-ptr): jansson's is the hash table at hand. */
#define PIN_AT(value) ((struct pin *)(intptr_t)json_integer_value(value))

void seats_forget_node(struct node *node)
{
    struct cluster *cluster = node->cluster;
    const char *name;
    json_t *value;

    json_object_foreach (node->images, name, value)
        count_holder(cluster, name, -1);
    json_object_clear(node->images);
    json_object_foreach (cluster->pins, name, value) {
        if (PIN_AT(value)->node == node)
            PIN_AT(value)->node = NULL;
    }
    while (node->pinned.count > 0)
        enter_queue(TAILQ_FIRST(&node->pinned.list), &cluster->waiting);
    seats_fill(cluster);
}

void seats_give_up(struct cluster *cluster)
{
    for (struct seat *seat; (seat = TAILQ_FIRST(&cluster->waiting.list));) {
        leave_queue(seat);
        condition_wake_all(&seat->changed);
    }
}

static const char *name_group(const struct seat *seat)
{
    return seat->group ? seat->group : seat->task->name;
}

static struct pin *hold_pin(struct cluster *cluster, const char *group)
{
    struct pin *pin = PIN_AT(json_object_get(cluster->pins, group));

    if (!pin) {
        pin = allocate(sizeof *pin);
        json_object_set_new_nocheck(cluster->pins, group, json_integer((json_int_t)(intptr_t)pin));
    }
    pin->users++;
    return pin;
}

int cluster_await_short_line(struct cluster *cluster, struct error *err)
{
    while (cluster->waiting.count >= LOOKAHEAD) {
        if (condition_wait(&cluster->line_moved, NO_DEADLINE, err) < 0)
            return -1;
    }
    return 0;
}

void cluster_keep_together(struct cluster *cluster, struct seat *seat)
{
    seat->cluster = cluster;
    seat->pin = task_find_step(seat->task, STEP_FORK) ? hold_pin(cluster, name_group(seat)) : NULL;
}

int cluster_take_seat(struct cluster *cluster, struct seat *seat, deadline_t deadline, struct error *err)
{
    int result = 0;

    cluster_keep_together(cluster, seat);
    name_task_images(seat->task, seat->images);
    enter_queue(seat, seat->pin && seat->pin->node ? &seat->pin->node->pinned : &cluster->waiting);
    seats_fill(cluster);
    while (result == 0 && !seat->node)
        result =
            seat->queue ? condition_wait(&seat->changed, deadline, err) : cluster_lacks_nodes(cluster, err);
    if (result < 0)
        cluster_leave_seat(seat);
    return result;
}

void cluster_take_seat_beside(struct seat *seat, const struct seat *other)
{
    seat->cluster = other->cluster;
    sit(seat, other->node);
}

void cluster_leave_seat(struct seat *seat)
{
    struct node *node = take_pointer(&seat->node);
    struct pin *pin = take_pointer(&seat->pin);

    leave_queue(seat);
    if (pin && --pin->users == 0) {
        json_object_del(seat->cluster->pins, name_group(seat));
        free(pin);
    }
    if (!node)
        return;
    seat->cluster->in_flight--;
    condition_wake_all(&node->changed);
    seats_fill(seat->cluster);
}

bool seat_is_lost(const struct seat *seat)
{
    return link_has_ended(seat->node->link);
}

const char *seat_node(const struct seat *seat)
{
    return seat->node->host;
}

int seat_call(const struct seat *seat, const char *name, json_t *body, struct link_message *reply,
              struct error *err)
{
    return link_call(seat->node->link, name, body, NULL, reply, err);
}
