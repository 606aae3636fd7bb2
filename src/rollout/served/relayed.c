/*
 * On a cluster, an episode whose turns a client takes lives on a node, where stepped.c plays it. The driver
 * passes requests on, and journals the episode when the node sends it. Its conversation is the client's, so
 * one whose node is lost cannot be played again, and ends as an error.
 */
#include <stdio.h>
#include <string.h>

#include "rollout/served/episode.h"

struct relayed_episode {
    LIST_ENTRY(relayed_episode) siblings;
    struct served_run *run;
    struct task *task;
    struct seat seat;
    struct journal_entry entry;
    struct fiber *fiber; /* It holds the episode's place and seat. */

    bool has_arrived; /* Its node has sent it, or never will. */
    bool is_recorded;
    size_t users;
    bool is_over;
};

static struct relayed_episode *find_relayed(const struct served_run *run, const char *id)
{
    const json_t *address = run->run.cluster ? json_object_get(run->episode_addresses, id) : NULL;

    /* NOLINTNEXTLINE(performance-no-int-to-ptr): jansson's is the hash table at hand. */
    return (void *)(intptr_t)json_integer_value(address);
}

static json_t *record_relayed(struct relayed_episode *relayed)
{
    relayed->has_arrived = true;

    json_t *outcome = served_record_episode(relayed->run, &relayed->entry);

    json_object_del(relayed->run->episode_addresses, relayed->entry.episode.outcome.episode);
    relayed->is_recorded = true;
    condition_wake_all(&relayed->seat.changed);
    return outcome;
}

json_t *relayed_record(void *context, const struct buffer *packed, struct error *err)
{
    struct served_run *run = context;
    AUTO(episode_free) struct episode episode = {0};
    const struct served_task *task =
        episode_unpack(&episode, packed, err) < 0 ? NULL : served_find_task(run, episode.outcome.task, err);

    if (!task)
        return NULL;

    /* One that ends before its first turn is not known here. */
    struct relayed_episode stranger = {.run = run};
    struct relayed_episode *known = find_relayed(run, episode.outcome.episode);
    struct relayed_episode *relayed = known ? known : &stranger;

    if (relayed->has_arrived) {
        error_fill(err, ERROR_SYSTEM, "the episode has an outcome already");
        return NULL;
    }
    if (!known) {
        stranger.entry = served_begin_entry(run, &(struct ticket){.task = task->task}, 0);
        stranger.entry.flight = flight_begin(&run->run.window.flights, &stranger.entry.episode);
    }
    episode_free(&relayed->entry.episode);
    relayed->entry.episode = episode;
    episode = (struct episode){0};

    json_t *outcome = record_relayed(relayed);

    journal_entry_free(&stranger.entry);
    return outcome;
}

static json_t *ask_node(const struct seat *seat, const char *verb, const char *id, json_t *input,
                        struct error *err)
{
    AUTO_LINK_MESSAGE struct link_message reply = {0};
    json_t *request = json_pack("{s:s, s:s*, s:O*}", "verb", verb, "episode", id, "input", input);

    return seat_call(seat, "stepped", request, &reply, err) < 0 ? NULL : take_pointer(&reply.body);
}

static void hold_place(void *argument)
{
    struct relayed_episode *relayed = argument;
    struct seat *seat = &relayed->seat;
    struct episode *episode = &relayed->entry.episode;
    struct error err;

    while (!relayed->has_arrived && !seat_is_lost(seat) &&
           condition_wait(&seat->changed, NO_DEADLINE, &err) == 0)
        continue;
    if (!relayed->has_arrived && !seat_is_lost(seat))
        json_decref(ask_node(seat, "cancel", episode->outcome.episode, NULL, &err));
    if (!relayed->has_arrived) {
        error_fill(&err, fiber_cancelled() ? ERROR_CANCELLED : ERROR_LOST, "its node %s was lost",
                   seat_node(seat));
        episode_fail(episode, &err);
        json_decref(record_relayed(relayed));
    }
    while (!relayed->is_recorded || relayed->users > 0)
        condition_wait_shielded(&seat->changed, NO_DEADLINE);
    cluster_leave_seat(seat);
    served_leave_place(relayed->run);
    relayed->is_over = true;
}

static struct relayed_episode *new_relayed(struct served_run *run, struct task *task)
{
    struct relayed_episode *relayed = allocate(sizeof *relayed);

    *relayed = (struct relayed_episode){.run = run, .task = task, .seat.task = task};
    return relayed;
}

/* Takes over `relayed`, with its place and seat. `view` is the node's first answer about it, or NULL. */
static void adopt(struct relayed_episode *relayed, const json_t *view, uint64_t seed)
{
    struct served_run *run = relayed->run;
    struct outcome *outcome = &relayed->entry.episode.outcome;

    if (!json_member_string(view, "id") || json_object_get(view, "outcome")) {
        cluster_leave_seat(&relayed->seat);
        served_leave_place(run);
        free(relayed);
        return;
    }
    relayed->entry = served_begin_entry(run, &(struct ticket){.task = relayed->task}, seed);
    snprintf(outcome->episode, ID_SIZE, "%s", json_member_string(view, "id"));
    outcome->node = copy_string(seat_node(&relayed->seat));
    outcome->started = clock_wall();
    relayed->entry.flight = flight_begin(&run->run.window.flights, &relayed->entry.episode);
    json_object_set_new(run->episode_addresses, outcome->episode,
                        json_integer((json_int_t)(intptr_t)relayed));
    LIST_INSERT_HEAD(&run->relayed_episodes, relayed, siblings);
    relayed->fiber = fiber_start(hold_place, relayed);
    if (run->is_closing)
        fiber_cancel(relayed->fiber);
}

json_t *relayed_start(struct served_run *run, struct task *task, uint64_t seed, const json_t *wish,
                      struct error *err)
{
    AUTO_JSON json_t *settled = json_deep_copy(wish);
    struct relayed_episode *relayed = new_relayed(run, task);
    json_t *view = NULL;

    json_object_set_new(settled, "task", json_from_text(task->name));
    json_object_set_new(settled, "seed", json_integer((json_int_t)seed));
    for (int losses = 0; !view && losses < MOST_LOST_NODES && (losses == 0 || err->code == LINK_IS_BROKEN);
         losses++) {
        cluster_leave_seat(&relayed->seat);
        if (cluster_take_seat(run->run.cluster, &relayed->seat, deadline_in(PLACE_SECONDS), err) == 0) {
            view = ask_node(&relayed->seat, "start", NULL, settled, err);
        } else if (err->kind == ERROR_TIMEOUT) {
            error_fill(err, ERROR_SYSTEM, "no node has room for another episode; see --node-parallel");
            err->code = NO_PLACE;
        }
    }
    adopt(relayed, view, seed);
    return view;
}

static json_t *fork_relayed(struct relayed_episode *parent, json_t *input, struct error *err)
{
    size_t count = (size_t)json_member_number(input, "count", 1);
    const struct outcome *outcome = &parent->entry.episode.outcome;

    if (stepped_take_places(parent->run, count, err) < 0)
        return NULL;

    json_t *views = ask_node(&parent->seat, "fork", outcome->episode, input, err);

    for (size_t i = 0; i < count; i++) {
        struct relayed_episode *child = new_relayed(parent->run, parent->task);

        cluster_take_seat_beside(&child->seat, &parent->seat);
        adopt(child, json_array_get(views, i), outcome->seed);
    }
    return views;
}

bool relayed_ask(struct served_run *run, const char *verb, const char *id, json_t *input, json_t **answer,
                 struct error *err)
{
    struct relayed_episode *relayed = find_relayed(run, id);

    if (!relayed)
        return false;
    relayed->users++;
    *answer = strcmp(verb, "fork") == 0 ? fork_relayed(relayed, input, err)
                                        : ask_node(&relayed->seat, verb, id, input, err);

    bool is_lost = !*answer && err->code == LINK_IS_BROKEN;

    while (is_lost && !relayed->is_recorded)
        condition_wait_shielded(&relayed->seat.changed, NO_DEADLINE);
    relayed->users--;
    condition_wake_all(&relayed->seat.changed);
    return !is_lost;
}

void relayed_supervise(void *argument)
{
    struct served_run *run = argument;

    while (!run->is_closing || run->in_flight > 0 || !LIST_EMPTY(&run->relayed_episodes)) {
        condition_wait_shielded(&run->may_dispatch,
                                run->is_closing ? clock_now() + MILLISECOND : deadline_in(SWEEP_SECONDS));
        /* Only this fiber takes them out, so the next is still there after a join. */
        for (struct relayed_episode *next = LIST_FIRST(&run->relayed_episodes), *relayed; (relayed = next);) {
            next = LIST_NEXT(relayed, siblings);
            if (run->is_closing && !relayed->is_over)
                fiber_cancel(relayed->fiber);
            if (!relayed->is_over)
                continue;
            LIST_REMOVE(relayed, siblings);
            fiber_join(relayed->fiber);
            journal_entry_free(&relayed->entry);
            free(relayed);
        }
    }
}
