/*
 * A served run's groups on their way in. A submitted group waits until there is a place for one of its
 * episodes, and the trainer has not left too many finished ones untaken. So a slow trainer first stops new
 * groups from starting, and then holds up whoever submits them.
 */
#include <string.h>
#include <sys/param.h>

#include "rollout/served/rows.h"
#include "task/turn_points.h"

/* Groups that wait for images, or only for the disk, take no places. These bound them. */
#define MOST_FETCHING 256
#define MOST_BEYOND_PLACES 1024
#define LONGEST_KEY 200

struct served_group *served_group_new(struct served_run *run, json_t *wish, uint64_t first_repeat)
{
    struct served_group *group = allocate(sizeof *group);

    *group = (struct served_group){.run = run, .wish = wish, .first_repeat = first_repeat};
    group->member_count =
        (size_t)(json_member_number(wish, "size", 1) + json_member_number(wish, "oversample", 0));
    return group;
}

void served_group_free(struct served_group *group)
{
    json_decref(group->wish);
    free(group->reason);
    free(group);
}

static void run_group(void *argument)
{
    struct served_group *group = argument;
    struct served_run *run = group->run;

    served_group_play(group);
    TAILQ_REMOVE(&run->running, group, siblings);
    TAILQ_INSERT_TAIL(&run->ended, group, siblings);
    run->running_count--;
    condition_wake_all(&run->may_dispatch);
    condition_wake_all(&run->changed);
}

static bool may_start(const struct served_run *run, const struct served_group *group)
{
    if (!group || run->is_closing || run->running_count >= run->terms.parallel + MOST_BEYOND_PLACES)
        return false;
    return group->status != GROUP_UNSETTLED ||
           (run->demand < run->terms.parallel && run->fetching < MOST_FETCHING &&
            run->finished - run->taken < run->terms.ready_size);
}

static void start_group(struct served_run *run, struct served_group *group)
{
    TAILQ_REMOVE(&run->waiting, group, siblings);
    TAILQ_INSERT_TAIL(&run->running, group, siblings);
    run->waiting_count--;
    run->running_count++;
    run->demand += group->member_count;
    group->fiber = fiber_start(run_group, group);
    condition_wake_all(&run->changed);
}

void served_dispatch(void *argument)
{
    struct served_run *run = argument;
    bool has_cancelled = false;

    while (!run->is_closing || run->running_count > 0 || !TAILQ_EMPTY(&run->ended)) {
        struct served_group *group = TAILQ_FIRST(&run->ended);

        if (group) {
            TAILQ_REMOVE(&run->ended, group, siblings);
            fiber_join(group->fiber);
            served_group_free(group);
        } else if (may_start(run, TAILQ_FIRST(&run->waiting))) {
            start_group(run, TAILQ_FIRST(&run->waiting));
        } else if (run->is_closing && !has_cancelled) {
            TAILQ_FOREACH (group, &run->running, siblings)
                fiber_cancel(group->fiber);
            has_cancelled = true;
        } else {
            condition_wait_shielded(&run->may_dispatch, NO_DEADLINE);
        }
    }
}

static int settle_start(struct served_run *run, const struct task *task, json_t *wish, struct error *err)
{
    AUTO(turn_point_free) struct turn_point point = {0};

    if (!agent_has_turn_points(run->run.engine.runner.agent))
        return error_set(err, ERROR_INPUT, "\"from\" needs the agent model:NAME");
    if (turn_point_load(&point, &run->run.engine.store, json_member_string(wish, "from"), err) < 0 ||
        turn_point_check(&point, task, err) < 0)
        return -1;

    AUTO_FREE char *name = turn_point_name(&point);

    json_object_set_new(wish, "from", json_string(name));
    json_object_set(wish, "seed", json_object_get(point.state, "seed"));
    return 0;
}

/* Fills in what the client left open, so that the group is the same after a restart. */
static json_t *settle_wish(struct served_run *run, const json_t *given, struct error *err)
{
    AUTO_JSON json_t *wish = json_deep_copy(given);
    const char *task = json_member_string(given, "task");
    bool is_evaluation = json_member_switch(given, "evaluation", false);
    char id[ID_SIZE];
    const struct served_task *entry = served_find_task(run, task, err);

    if (!entry || (json_object_get(given, "from") && settle_start(run, entry->task, wish, err) < 0))
        return NULL;
    id_generate(id);

    const char *key = json_object_get(given, "key") ? json_member_string(given, "key") : id;

    if (!*key || strlen(key) > LONGEST_KEY) {
        error_fill(err, ERROR_INPUT, "\"key\" must have from 1 to %d bytes", LONGEST_KEY);
        return NULL;
    }

    AUTO_JSON json_t *defaults =
        json_pack("{s:s, s:I, s:I, s:I, s:b}", "key", key, "seed",
                  (json_int_t)seed_derive(run->run.options.source.seed, key, 0), "size",
                  (json_int_t)run->terms.group_size, "oversample",
                  (json_int_t)(is_evaluation ? 0 : run->terms.oversample), "evaluation", false);

    json_object_update_missing(wish, defaults);
    return take_pointer(&wish);
}

/* Their places in the queue are taken before the write, which suspends. */
static int enqueue(struct served_run *run, json_t *wishes, size_t first, size_t count, struct error *err)
{
    AUTO_FREE struct served_group **groups = allocate(count * sizeof(struct served_group *));

    for (size_t i = 0; i < count; i++)
        groups[i] = served_group_new(run, json_incref(json_array_get(wishes, first + i)), 0);
    run->waiting_count += count;

    int result = served_rows_add_groups(run, groups, count, err);

    for (size_t i = 0; i < count; i++) {
        if (result == 0 && groups[i]->first_repeat != SEEN_BEFORE) {
            TAILQ_INSERT_TAIL(&run->waiting, groups[i], siblings);
        } else {
            run->waiting_count--;
            served_group_free(groups[i]);
        }
    }
    condition_wake_all(&run->may_dispatch);
    condition_wake_all(&run->changed);
    return result;
}

json_t *served_run_submit(struct served_run *run, const json_t *given, deadline_t deadline, struct error *err)
{
    AUTO_JSON json_t *wishes = json_array();
    AUTO_JSON json_t *keys = json_array();
    size_t total = json_array_size(given);

    if (run->is_stepped) {
        error_fill(err, ERROR_INPUT,
                   "the run's agent is step, which plays no groups; open one with an agent");
        return NULL;
    }
    for (size_t i = 0; i < total; i++) {
        if (json_array_append_new(wishes, settle_wish(run, json_array_get(given, i), err)) < 0)
            return NULL;
    }
    for (int waited = 1; json_array_size(keys) < total && waited > 0;) {
        size_t first = json_array_size(keys);
        size_t room = run->terms.queue_size - MIN(run->terms.queue_size, run->waiting_count);
        size_t count = MIN(room, total - first);

        if (count == 0 ? (waited = served_wait(run, deadline, err)) < 0
                       : enqueue(run, wishes, first, count, err) < 0)
            return NULL;
        for (size_t i = first; i < first + count; i++)
            json_array_append(keys, json_object_get(json_array_get(wishes, i), "key"));
    }
    return take_pointer(&keys);
}

static bool is_among(const json_t *keys, const struct served_group *group)
{
    return !keys || json_object_get(keys, json_member_string(group->wish, "key"));
}

void served_run_cancel(struct served_run *run, const json_t *keys)
{
    AUTO_JSON json_t *chosen = keys ? json_object() : NULL;
    struct served_group *group;

    for (size_t i = 0; i < json_array_size(keys); i++)
        json_object_set_new(chosen, json_string_value(json_array_get(keys, i)), json_true());
    TAILQ_FOREACH (group, &run->running, siblings) {
        if (is_among(chosen, group))
            served_group_settle(group, GROUP_CANCELLED, "a client cancelled it");
    }
    /* At the head of the queue, they need wait for no place. */
    for (struct served_group *next = TAILQ_FIRST(&run->waiting); (group = next);) {
        next = TAILQ_NEXT(group, siblings);
        if (!is_among(chosen, group))
            continue;
        served_group_settle(group, GROUP_CANCELLED, "a client cancelled it");
        TAILQ_REMOVE(&run->waiting, group, siblings);
        TAILQ_INSERT_HEAD(&run->waiting, group, siblings);
    }
    condition_wake_all(&run->may_dispatch);
}
