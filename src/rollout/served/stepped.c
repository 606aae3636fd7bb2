/*
 * Episodes whose turns a client takes. Each plays in a fiber of its own, as any episode does, and its agent
 * waits at every turn. A request gives it the turn, and answers with what the trajectory has gained by the
 * time that it waits again or has ended.
 */
#include <inttypes.h>
#include <string.h>

#include "agent/reins.h"
#include "rollout/served/episode.h"
#include "rollout/served/rows.h"
#include "rollout/served/share.h"
#include "rollout/served/step_view.h"
#include "rollout/turn_keeper.h"
#include "task/images.h"
#include "task/turn_points.h"

#define DEFAULT_TTL_SECONDS 600

struct stepped {
    LIST_ENTRY(stepped) siblings;
    struct served_run *run;
    struct task *task;
    const struct turn_point *start; /* Borrowed until it first waits. Or NULL. */
    struct fiber *fiber;
    struct journal_entry entry;
    struct reins reins;
    struct turn_point *wanted_point; /* Where a fork wants one put, or NULL. */
    json_t *outcome;                 /* Once it has ended. */

    uint64_t turn;
    double ttl;
    deadline_t expires;
    size_t users;
    bool is_busy; /* With a step or a fork. */
};

static bool wants_point(void *context, uint64_t turn)
{
    (void)turn;
    return ((const struct stepped *)context)->wanted_point != NULL;
}

static int take_point(void *context, struct turn_point *point, struct error *err)
{
    struct stepped *stepped = context;

    (void)err;
    *stepped->wanted_point = *point;
    stepped->wanted_point = NULL;
    *point = (struct turn_point){0};
    return 0;
}

static void play_stepped(void *argument)
{
    struct stepped *stepped = argument;
    struct served_run *run = stepped->run;
    struct episode *episode = &stepped->entry.episode;
    struct runner runner = run->run.engine.runner;
    const struct turn_listener asker = {wants_point, take_point, stepped, NULL};
    struct turn_keeper keeper = {&run->run.options, &run->run.engine.store, .asker = &asker};
    struct lane lane = lane_new(run->policy, episode->outcome.episode, 0);
    struct task_images images = {0};
    struct error err;

    stepped->entry.flight = flight_begin(&run->run.window.flights, episode);

    int result = served_get_images(run, stepped->task, &images, &err);

    runner.point = stepped->start ? stepped->start : runner.point;
    episode->lane = &lane;
    episode->reins = &stepped->reins;
    if (result < 0)
        runner_give_up(stepped->task, &err, episode);
    else
        turn_keeper_play(&keeper, &runner, stepped->task, &images, episode);
    episode->lane = NULL;
    task_images_release(&runner, &images);
    served_leave_place(run);
    stepped->outcome = run->share ? share_record_episode(run->share, &stepped->entry)
                                  : served_record_episode(run, &stepped->entry);
    condition_wake_all(&stepped->reins.changed);
}

/* It has a place, and the caller is its first user. */
static struct stepped *launch(struct served_run *run, struct task *task, uint64_t seed, double ttl,
                              const struct turn_point *start)
{
    struct stepped *stepped = allocate(sizeof *stepped);

    *stepped = (struct stepped){.run = run, .task = task, .start = start, .ttl = ttl, .users = 1};
    stepped->turn = start ? start->turn : 0;
    stepped->entry = served_begin_entry(run, &(struct ticket){.task = task}, seed);
    LIST_INSERT_HEAD(&run->episodes, stepped, siblings);
    json_object_set_new(run->episode_addresses, stepped->entry.episode.outcome.episode,
                        json_integer((json_int_t)(intptr_t)stepped));
    stepped->fiber = fiber_start(play_stepped, stepped);
    return stepped;
}

static void discard(struct stepped *stepped)
{
    LIST_REMOVE(stepped, siblings);
    json_object_del(stepped->run->episode_addresses, stepped->entry.episode.outcome.episode);
    fiber_join(stepped->fiber);
    journal_entry_free(&stepped->entry);
    json_decref(stepped->reins.turn);
    free(stepped->reins.refusal);
    json_decref(stepped->outcome);
    free(stepped);
}

static struct stepped *use(const struct served_run *run, const char *id)
{
    if (run->run.cluster)
        return NULL;

    /* NOLINTNEXTLINE(performance-no-int-to-ptr): jansson's is the hash table at hand. */
    struct stepped *stepped =
        (void *)(intptr_t)json_integer_value(json_object_get(run->episode_addresses, id));

    if (stepped)
        stepped->users++;
    return stepped;
}

static void let_go(struct stepped **address)
{
    struct stepped *stepped = take_pointer(address);

    if (!stepped)
        return;
    stepped->expires = deadline_in(stepped->ttl);
    if (--stepped->users == 0 && stepped->outcome)
        discard(stepped);
}

#define AUTO_STEPPED AUTO(let_go)

static bool is_at_rest(const struct stepped *stepped)
{
    const struct reins *reins = &stepped->reins;

    return stepped->outcome || (reins->is_waiting && !reins->turn && !reins->wants_point);
}

static int await_rest(struct stepped *stepped, struct error *err)
{
    while (!is_at_rest(stepped)) {
        if (condition_wait(&stepped->reins.changed, NO_DEADLINE, err) < 0)
            return -1;
    }
    return 0;
}

static void end_now(struct stepped *stepped)
{
    fiber_cancel(stepped->fiber);
    while (!stepped->outcome)
        condition_wait_shielded(&stepped->reins.changed, NO_DEADLINE);
}

static json_t *describe(const struct stepped *stepped, size_t first_event, bool is_whole)
{
    const struct step_view view = {&stepped->entry.episode,
                                   stepped->turn,
                                   first_event,
                                   is_whole,
                                   stepped->outcome ? NULL : stepped->reins.tools,
                                   stepped->outcome};

    return step_view_to_json(&view);
}

static int take_place(struct served_run *run, struct error *err)
{
    if (!run->is_stepped)
        return error_set(err, ERROR_INPUT, "the run has an agent of its own; submit groups to it");
    if (served_take_place(run, deadline_in(PLACE_SECONDS), err) == 0)
        return 0;
    if (err->kind != ERROR_TIMEOUT)
        return -1;
    error_fill(err, ERROR_SYSTEM, "the run has %" PRIu64 " episodes in flight, which is its term parallel",
               run->in_flight);
    err->code = NO_PLACE;
    return -1;
}

/* Nobody has been told of it yet, so it ends with a request that is given up. */
static json_t *await_first_turn(struct stepped *stepped, struct error *err)
{
    if (await_rest(stepped, err) == 0)
        return describe(stepped, stepped->start ? stepped->start->trajectory.count : 0, true);
    end_now(stepped);
    return NULL;
}

json_t *stepped_start(struct served_run *run, const json_t *wish, struct error *err)
{
    AUTO(turn_point_free) struct turn_point point = {0};
    const char *from = json_member_string(wish, "from");
    uint32_t random;

    random_bytes(&random, sizeof random);

    uint64_t seed = (uint64_t)json_member_number(wish, "seed", random >> 1);
    const char *name = json_member_string(wish, "task");

    if (from && turn_point_load(&point, &run->run.engine.store, from, err) < 0)
        return NULL;
    if (from) {
        seed = (uint64_t)json_member_number(point.state, "seed", 0);
        name = name ? name : turn_point_task(&point);
    }

    const struct served_task *task =
        name ? served_find_task(run, name, err) : &run->tasks[seed_derive(seed, "task", 0) % run->task_count];

    if (!task || (from && turn_point_check(&point, task->task, err) < 0) || take_place(run, err) < 0)
        return NULL;
    if (run->run.cluster)
        return relayed_start(run, task->task, seed, wish, err);

    AUTO_STEPPED struct stepped *stepped = launch(
        run, task->task, seed, json_member_number(wish, "ttl", DEFAULT_TTL_SECONDS), from ? &point : NULL);

    return await_first_turn(stepped, err);
}

static json_t *describe_ended(struct served_run *run, const char *id, struct error *err)
{
    AUTO_JSON json_t *outcome = served_rows_read_outcome(run, id, err);

    return outcome ? step_view_of_outcome(outcome) : NULL;
}

/* For an episode that is not in this process. */
static json_t *ask_elsewhere(struct served_run *run, const char *verb, const char *id, json_t *input,
                             struct error *err)
{
    json_t *answer;

    return relayed_ask(run, verb, id, input, &answer, err) ? answer : describe_ended(run, id, err);
}

json_t *stepped_describe(struct served_run *run, const char *id, struct error *err)
{
    AUTO_STEPPED struct stepped *stepped = use(run, id);

    if (!stepped)
        return ask_elsewhere(run, "describe", id, NULL, err);
    return await_rest(stepped, err) < 0 ? NULL
                                        : describe(stepped, stepped->entry.episode.trajectory.count, true);
}

static int check_turn(const struct stepped *stepped, const json_t *turn, struct error *err)
{
    uint64_t wanted = (uint64_t)json_member_number(turn, "turn", (double)stepped->turn);

    if (!is_at_rest(stepped) || stepped->is_busy)
        error_fill(err, ERROR_INPUT, "the episode is still working on an earlier request");
    else if (wanted != stepped->turn)
        error_fill(err, ERROR_INPUT, "the episode has taken %" PRIu64 " steps, not %" PRIu64, stepped->turn,
                   wanted);
    else
        return 0;
    err->code = EBUSY;
    return -1;
}

json_t *stepped_step(struct served_run *run, const char *id, json_t *turn, struct error *err)
{
    AUTO_STEPPED struct stepped *stepped = use(run, id);
    bool is_last = json_member_switch(turn, "last", false);

    if (is_last && json_array_size(json_object_get(turn, "calls")) > 0) {
        error_fill(err, ERROR_INPUT, "a last turn is an answer, and has no calls");
        return NULL;
    }
    if (!stepped)
        return ask_elsewhere(run, "step", id, turn, err);

    size_t first_event = stepped->entry.episode.trajectory.count;

    if (stepped->outcome)
        return describe(stepped, first_event, false);
    if (check_turn(stepped, turn, err) < 0)
        return NULL;
    stepped->turn++;
    stepped->reins.turn = json_incref(turn);
    stepped->reins.has_quit = is_last;
    condition_wake_all(&stepped->reins.changed);
    stepped->is_busy = true;

    int result = await_rest(stepped, err);

    stepped->is_busy = false;
    return result < 0 ? NULL : describe(stepped, first_event, false);
}

json_t *stepped_cancel(struct served_run *run, const char *id, struct error *err)
{
    AUTO_STEPPED struct stepped *stepped = use(run, id);

    if (!stepped)
        return ask_elsewhere(run, "cancel", id, NULL, err);
    end_now(stepped);
    return describe(stepped, stepped->entry.episode.trajectory.count, false);
}

static int take_point_of(struct stepped *stepped, struct turn_point *point, struct error *err)
{
    if (stepped->outcome)
        return error_set(err, ERROR_INPUT, "the episode has ended");
    if (check_turn(stepped, NULL, err) < 0)
        return -1;
    stepped->is_busy = true;
    stepped->wanted_point = point;
    stepped->reins.wants_point = true;
    condition_wake_all(&stepped->reins.changed);
    while (!is_at_rest(stepped))
        condition_wait_shielded(&stepped->reins.changed, NO_DEADLINE);
    stepped->wanted_point = NULL;
    stepped->is_busy = false;
    if (point->state)
        return 0;
    if (stepped->outcome)
        return error_set(err, ERROR_LOST, "the episode ended while it was copied");
    error_fill(err, ERROR_INPUT, "the episode cannot be forked at this turn: %s", stepped->reins.refusal);
    err->code = EBUSY;
    return -1;
}

int stepped_take_places(struct served_run *run, size_t count, struct error *err)
{
    for (size_t taken = 0; taken < count; taken++) {
        if (take_place(run, err) == 0)
            continue;
        while (taken-- > 0)
            served_leave_place(run);
        return -1;
    }
    return 0;
}

json_t *stepped_fork(struct served_run *run, const char *id, size_t count, struct error *err)
{
    AUTO_STEPPED struct stepped *parent = use(run, id);
    AUTO(turn_point_free) struct turn_point point = {0};

    if (!parent) {
        AUTO_JSON json_t *input = json_pack("{s:I}", "count", (json_int_t)count);
        AUTO_JSON json_t *answer = ask_elsewhere(run, "fork", id, input, err);

        if (json_is_array(answer))
            return take_pointer(&answer);
        if (answer)
            error_fill(err, ERROR_INPUT, "the episode has ended");
        return NULL;
    }
    if (take_point_of(parent, &point, err) < 0 || stepped_take_places(run, count, err) < 0)
        return NULL;

    AUTO_FREE struct stepped **children = allocate(count * sizeof(struct stepped *));
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        children[i] = launch(run, parent->task, parent->entry.episode.outcome.seed, parent->ttl, &point);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, await_first_turn(children[i], err));

    bool is_whole = json_array_size(list) == count;

    for (size_t i = 0; i < count; i++) {
        if (!is_whole)
            end_now(children[i]);
        let_go(&children[i]);
    }
    if (!is_whole)
        json_decref(take_pointer(&list));
    return list;
}

/* Discarding may suspend, so each is looked for afresh. */
static void sweep(struct served_run *run)
{
    struct stepped *stepped;

    LIST_FOREACH (stepped, &run->episodes, siblings) {
        if (run->is_closing || (stepped->users == 0 && clock_now() >= stepped->expires))
            fiber_cancel(stepped->fiber);
    }
    for (stepped = LIST_FIRST(&run->episodes); stepped;) {
        if (stepped->users > 0 || !stepped->outcome) {
            stepped = LIST_NEXT(stepped, siblings);
            continue;
        }
        discard(stepped);
        stepped = LIST_FIRST(&run->episodes);
    }
}

void stepped_supervise(void *argument)
{
    struct served_run *run = argument;

    while (!run->is_closing || !LIST_EMPTY(&run->episodes)) {
        condition_wait_shielded(&run->may_dispatch,
                                run->is_closing ? clock_now() + MILLISECOND : deadline_in(SWEEP_SECONDS));
        sweep(run);
    }
}
