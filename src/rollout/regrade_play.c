/* The plan has as many repeats of each task as any has episodes, and a repeat stands for one of those. */
#include "rollout/regrade.h"

#include <string.h>

#include "base/fiber.h"
#include "episode/samples.h"
#include "rollout/recorder.h"
#include "rollout/supply.h"

struct regrading {
    struct regrade *regrade;
    regrade_listener *listener;
    void *context;

    struct supply *supply;
    struct recorder *recorder;
    struct string_list agents;
    json_t *befores; /* The earlier outcome of each episode that is on its way in, by its new id. */
    struct changes changes;
    uint64_t busy_workers;
    struct condition attention;
    bool has_failed;
    struct error failure; /* The first. */
};

/* What the journal has of one episode. */
struct dossier {
    struct regrading *regrading;
    const char *id;
    const struct task *task; /* If its changes are to be noted. */
    size_t agent;
    json_t *before;
    struct episode played; /* As its agent played it, even if `id` is itself a regrade. */
    struct episode_checkpoint checkpoint;
};

static void dossier_free(struct dossier *dossier)
{
    json_decref(dossier->before);
    episode_free(&dossier->played);
    episode_checkpoint_free(&dossier->checkpoint);
}

static void stop(void *context, const struct error *err)
{
    struct regrading *regrading = context;

    if (!regrading->has_failed)
        regrading->failure = *err;
    regrading->has_failed = true;
    condition_wake_all(&regrading->attention);
}

static int note_changes(struct catalog *catalog, const struct dossier *dossier, struct error *err)
{
    struct regrading *regrading = dossier->regrading;
    struct last_attempt last;
    int found = journal_last_attempt(catalog, &regrading->regrade->source, dossier->agent,
                                     dossier->task->name, dossier->played.outcome.repeat, &last, err);

    if (found <= 0 || strcmp(last.task_version, dossier->task->version) == 0)
        return found;
    return changes_add(&regrading->changes, catalog, dossier->task, &last, err);
}

/* In the catalog's queue, which runs one at a time. */
static int read_dossier(struct catalog *catalog, void *argument, struct error *err)
{
    struct dossier *dossier = argument;
    const struct string_list *agents = &dossier->regrading->agents;
    struct outcome *outcome = &dossier->played.outcome;

    if (journal_read_episode(catalog, dossier->id, &dossier->played, err) < 0)
        return -1;
    dossier->before = outcome_to_json(outcome);
    while (dossier->agent + 1 < agents->count && strcmp(agents->items[dossier->agent], outcome->agent) != 0)
        dossier->agent++;
    if (dossier->task && note_changes(catalog, dossier, err) < 0)
        return -1;
    if (!outcome->regraded)
        return 0;
    episode_free(&dossier->played);
    dossier->played = (struct episode){0};
    return journal_read_episode(catalog, json_member_string(dossier->before, "regraded"), &dossier->played,
                                err);
}

static void grade(struct dossier *dossier, const struct delivery *delivery, struct episode *episode)
{
    const struct engine *engine = &dossier->regrading->regrade->run.engine;
    const struct outcome *played = &dossier->played.outcome;
    struct past past = {.episode = &dossier->played};
    struct error err;

    if (delivery->failure) {
        runner_give_up(delivery->ticket.task, delivery->failure, episode);
        return;
    }
    if (played->kept &&
        episode_checkpoint_load(&dossier->checkpoint, &engine->store, played->episode, &err) == 0) {
        past.checkpoint = &dossier->checkpoint;
    } else if (played->kept && err.kind != ERROR_INPUT) {
        runner_give_up(delivery->ticket.task, &err, episode);
        return;
    }
    runner_regrade(&engine->runner, delivery->ticket.task, delivery->images, &past, episode);
}

/* All that was the agent's doing stays as it was. */
static struct outcome inherit(const struct outcome *played, const struct task *task)
{
    return (struct outcome){
        .task = copy_string(played->task),
        .task_version = copy_string(task ? task->version : played->task_version),
        .versions = json_incref(task ? task->versions : played->versions),
        .agent = copy_string(played->agent),
        .image = copy_string(played->image),
        .from = copy_string(played->from),
        .regraded = copy_string(played->episode),
        .repeat = played->repeat,
        .attempt = played->attempt,
        .seed = played->seed,
        .stop = played->stop,
        .usage = played->usage,
    };
}

/* `delivery` is NULL if the task is gone. */
static int regrade_one(struct regrading *regrading, const char *id, const struct delivery *delivery,
                       struct error *err)
{
    struct run *run = &regrading->regrade->run;
    const struct task *task = delivery ? delivery->ticket.task : NULL;
    AUTO(dossier_free)
    struct dossier dossier = {regrading, id, .task = task && delivery->ticket.repeat == 0 ? task : NULL};

    if (catalog_queue_read(run->engine.store.queue, read_dossier, &dossier, err) < 0)
        return -1;

    struct journal_entry entry = {.episode.outcome = inherit(&dossier.played.outcome, task),
                                  .agent = dossier.agent,
                                  .manifest = task ? json_incref(task->manifest) : NULL};
    struct outcome *outcome = &entry.episode.outcome;

    memcpy(outcome->run, run->record.id, ID_SIZE);
    id_generate(outcome->episode);
    entry.flight = flight_begin(&run->window.flights, &entry.episode);
    if (task)
        grade(&dossier, delivery, &entry.episode);
    else
        runner_refuse("its task is no longer among the targets", &entry.episode);
    if (dossier.played.outcome.has_tokens)
        episode_settle_trainable(&entry.episode);
    outcome->started = dossier.played.outcome.started;
    outcome->seconds = dossier.played.outcome.seconds;
    json_object_set(regrading->befores, outcome->episode, dossier.before);
    recorder_add(regrading->recorder, &entry);
    return 0;
}

static void work(void *argument)
{
    struct regrading *regrading = argument;
    struct delivery delivery;
    struct error err;

    while (!regrading->has_failed && supply_take(regrading->supply, &delivery)) {
        json_t *ids = json_object_get(regrading->regrade->waiting, delivery.ticket.task->name);
        AUTO_JSON json_t *id = json_incref(json_array_get(ids, delivery.ticket.repeat));

        json_array_set_new(ids, delivery.ticket.repeat, json_null());
        if (id && regrade_one(regrading, json_string_value(id), &delivery, &err) < 0)
            stop(regrading, &err);
        supply_return(regrading->supply, &delivery);
    }
    if (--regrading->busy_workers == 0)
        condition_wake_all(&regrading->attention);
}

static void run_workers(struct regrading *regrading)
{
    struct run *run = &regrading->regrade->run;
    AUTO_FREE struct fiber **fibers = reallocate(NULL, run->workers, sizeof *fibers);
    struct error err;

    regrading->supply = supply_start(&run->engine.runner, &run->plan, run->workers, &run->progress.fetching);
    regrading->busy_workers = run->workers;
    for (size_t i = 0; i < run->workers; i++)
        fibers[i] = fiber_start(work, regrading);
    while (regrading->busy_workers > 0 && !regrading->has_failed) {
        if (condition_wait(&regrading->attention, NO_DEADLINE, &err) < 0)
            stop(regrading, &err);
    }
    for (size_t i = 0; regrading->has_failed && i < run->workers; i++)
        fiber_cancel(fibers[i]);
    for (size_t i = 0; i < run->workers; i++)
        fiber_join(fibers[i]);
    if (supply_finish(regrading->supply, &err) < 0)
        stop(regrading, &err);
}

static void refuse_the_rest(struct regrading *regrading)
{
    const char *task;
    json_t *ids;
    struct error err;

    json_object_foreach (regrading->regrade->waiting, task, ids) {
        for (size_t i = 0; i < json_array_size(ids) && !regrading->has_failed; i++) {
            const char *id = json_string_value(json_array_get(ids, i));

            if (id && regrade_one(regrading, id, NULL, &err) < 0)
                stop(regrading, &err);
        }
    }
}

static int on_durable(void *context, const struct outcome_lines *lines, struct error *err)
{
    struct regrading *regrading = context;

    for (size_t i = 0; i < lines->count; i++) {
        AUTO_JSON json_t *after =
            json_parse(lines->items[i].json, strlen(lines->items[i].json), "an outcome", 1, err);
        const char *id = json_member_string(after, "episode");

        if (!id ||
            regrading->listener(regrading->context, json_object_get(regrading->befores, id), after, err) < 0)
            return -1;
        json_object_del(regrading->befores, id);
    }
    return 0;
}

int regrade_play(struct regrade *regrade, regrade_listener *listener, void *context, struct error *err)
{
    struct run *run = &regrade->run;
    AUTO_JSON json_t *befores = json_object();
    struct regrading regrading = {regrade, listener, context, .befores = befores};

    run_options_agents(&run->record.options, &regrading.agents);
    regrading.recorder =
        recorder_start(run->journal, &run->record, (struct recorder_hooks){on_durable, stop, &regrading});
    run_workers(&regrading);
    refuse_the_rest(&regrading);
    recorder_finish(regrading.recorder);
    changes_describe(&regrading.changes, &run->notes);
    changes_free(&regrading.changes);
    string_list_free(&regrading.agents);
    if (regrading.has_failed)
        *err = regrading.failure;
    return regrading.has_failed ? -1 : 0;
}
