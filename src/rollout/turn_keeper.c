#include "rollout/turn_keeper.h"

#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/redaction.h"
#include "episode/bucket_checkpoints.h"

static bool is_due(const struct turn_keeper *keeper, uint64_t turn)
{
    return keeper->is_resumable && turn > 0 &&
           clock_seconds_since(keeper->last_stored) >= keeper->options->checkpoint_seconds;
}

static bool is_asked(const struct turn_keeper *keeper, uint64_t turn)
{
    return keeper->asker && keeper->asker->wants(keeper->asker->context, turn);
}

static bool wants(void *context, uint64_t turn)
{
    const struct turn_keeper *keeper = context;

    return is_asked(keeper, turn) || keeper->options->keep_turns || is_due(keeper, turn);
}

/* An episode that lost a process or a secret could earn less for it, so none resumes from such a point. */
static int store(struct turn_keeper *keeper, struct turn_point *point, struct error *err)
{
    if (redact_json(&point->state))
        json_object_set_new(point->state, "loss",
                            json_string("a secret was in its shell or its steps' values"));

    bool keeps = keeper->options->keep_turns;
    const char *resumes = turn_point_loss(point) ? NULL : keeper->resumes;

    keeper->last_stored = clock_now();
    if (!resumes && !keeps)
        return 0;
    keeper->has_stored |= resumes != NULL;
    if (turn_point_store(point, keeper->store, &keeper->episode->outcome, resumes, keeps, err) < 0)
        return -1;
    return resumes && !keeps ? turn_points_retire(keeper->store, resumes, point, false, err) : 0;
}

static int take(void *context, struct turn_point *point, struct error *err)
{
    struct turn_keeper *keeper = context;

    if (is_asked(keeper, point->turn))
        return keeper->asker->take(keeper->asker->context, point, err);
    return store(keeper, point, err);
}

static void warn(struct episode *episode, const char *subject, const struct error *err)
{
    AUTO_FREE char *warning = format_string("%s: %s", subject, err->message);

    if (err->kind != ERROR_CANCELLED)
        episode_warn(episode, warning);
}

/* If it cannot be had, or the task has changed, the episode starts over. */
static bool find_past(struct turn_keeper *keeper, const struct task *task, struct turn_point *point)
{
    struct error err;
    int found = keeper->has_past ? turn_point_load_resumed(point, keeper->store, keeper->resumes, &err) : 0;

    keeper->has_stored = found != 0;
    if (found < 0)
        warn(keeper->episode, "it started over, and not from its turn point", &err);
    return found > 0 && strcmp(json_member_string(point->state, "task_version"), task->version) == 0;
}

/* A point is of no use if going on from it ended at once, as the point itself may be the cause. */
static bool may_be_resumed(const struct outcome *outcome, const struct turn_point *start)
{
    if (outcome->status == STATUS_CANCELLED)
        return true;
    return outcome->status == STATUS_ERROR && outcome->fault != FAULT_TASK &&
           (!start || outcome->fault == FAULT_MODEL || outcome->usage.turns > start->turn);
}

static char *name_succession(const struct turn_keeper *keeper, const char *run, const char *task,
                             uint64_t repeat)
{
    if (keeper->lineage)
        return format_string(ANY_RUN "/%s/%" PRIu64 "/%s", keeper->lineage, repeat - keeper->first_repeat,
                             task);
    return format_string("%s/%zu/%" PRIu64 "/%s", run, keeper->agent, repeat, task);
}

void turn_keeper_retire(const struct turn_keeper *keeper, const char *run, const char *task, uint64_t repeat)
{
    AUTO_FREE char *resumes = name_succession(keeper, run, task, repeat);
    struct error err;

    if (turn_points_retire(keeper->store, resumes, NULL, keeper->options->keep_turns, &err) < 0)
        log_warning("a turn point stays until `rollcage gc --forget %s`: %s", run, err.message);
}

static void play_with_points(struct turn_keeper *keeper, const struct runner *runner, const struct task *task,
                             const struct task_images *images)
{
    struct episode *episode = keeper->episode;
    const struct turn_listener listener = {wants, take, keeper, keeper->store->checkpoints};
    AUTO(turn_point_free) struct turn_point past = {0};
    const struct outcome *outcome = &episode->outcome;
    AUTO_FREE char *resumes = name_succession(keeper, outcome->run, task->name, outcome->repeat);
    struct runner own = *runner;

    keeper->resumes = keeper->is_resumable ? resumes : NULL;
    keeper->last_stored = clock_now();
    own.turns = &listener;
    own.is_resuming = find_past(keeper, task, &past);
    if (own.is_resuming)
        own.point = &past;
    runner_play(&own, task, images, episode);

    bool is_spent = keeper->has_stored && !may_be_resumed(&episode->outcome, own.is_resuming ? &past : NULL);

    turn_point_free(&past);
    if (is_spent) {
        turn_keeper_retire(keeper, outcome->run, task->name, outcome->repeat);
        keeper->has_stored = false;
    }
    keeper->resumes = NULL;
}

void turn_keeper_play(struct turn_keeper *keeper, const struct runner *runner, const struct task *task,
                      const struct task_images *images, struct episode *episode)
{
    keeper->episode = episode;
    if (agent_has_turn_points(runner->agent))
        play_with_points(keeper, runner, task, images);
    else
        runner_play(runner, task, images, episode);
}
