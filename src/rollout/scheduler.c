#include "rollout/scheduler.h"

#include "base/fiber.h"
#include "episode/samples.h"
#include "rollout/recorder.h"
#include "rollout/supply.h"
#include "rollout/turn_keeper.h"

struct scheduler {
    const struct schedule *schedule;
    struct recorder *recorder;
    struct supply *supply;
    struct string_list agents; /* As the run stores their names. */

    uint64_t busy_workers;
    bool must_stop;
    struct condition attention;

    bool failed;
    struct error failure; /* The first. */
};

static void note_failure(struct scheduler *scheduler, const struct error *err)
{
    /* Being cancelled is the least informative reason to have stopped. */
    if (!scheduler->failed || scheduler->failure.kind == ERROR_CANCELLED)
        scheduler->failure = *err;
    scheduler->failed = true;
}

struct journal_entry schedule_begin_entry(const struct schedule *schedule, const struct ticket *ticket,
                                          const struct string_list *agents)
{
    uint64_t seed = seed_derive(schedule->options->source.seed, ticket->task->name, ticket->repeat);

    return plan_begin_entry(schedule->plan, ticket, schedule->run->id, agents->items[ticket->player], seed);
}

void schedule_end_entry(const struct schedule *schedule, struct journal_entry *entry)
{
    if (schedule->options->agent.tokens)
        episode_settle_trainable(&entry->episode);
    schedule->progress->ended++;
    schedule->progress->by_status[entry->episode.outcome.status]++;
}

static void play_ticket(struct scheduler *scheduler, struct delivery *delivery)
{
    const struct ticket *ticket = &delivery->ticket;
    const struct schedule *schedule = scheduler->schedule;
    struct task *task = ticket->task;
    const struct runner runner = plan_runner(schedule->plan, schedule->runner, ticket->player);
    struct journal_entry entry = schedule_begin_entry(schedule, ticket, &scheduler->agents);
    struct turn_keeper keeper = {schedule->options, schedule->store, ticket->player, .is_resumable = true,
                                 .has_past = schedule->plan->history != NULL};

    entry.flight = flight_begin(schedule->flights, &entry.episode);
    if (delivery->failure)
        runner_give_up(task, delivery->failure, &entry.episode);
    else
        turn_keeper_play(&keeper, &runner, task, delivery->images, &entry.episode);
    supply_return(scheduler->supply, delivery);
    schedule_end_entry(schedule, &entry);
    recorder_add(scheduler->recorder, &entry);
}

static void work(void *argument)
{
    struct scheduler *scheduler = argument;
    struct delivery delivery;

    while (!scheduler->must_stop && supply_take(scheduler->supply, &delivery))
        play_ticket(scheduler, &delivery);
    if (--scheduler->busy_workers == 0)
        condition_wake_all(&scheduler->attention);
}

static int on_durable(void *context, const struct outcome_lines *lines, struct error *err)
{
    const struct listener *listener = &((struct scheduler *)context)->schedule->listener;

    return listener->deliver(listener->context, lines, err);
}

static void stop(void *context, const struct error *err)
{
    struct scheduler *scheduler = context;

    note_failure(scheduler, err);
    scheduler->must_stop = true;
    condition_wake_all(&scheduler->attention);
}

int scheduler_play(const struct schedule *schedule, struct error *err)
{
    struct scheduler scheduler = {.schedule = schedule, .busy_workers = schedule->workers};
    struct recorder_hooks hooks = {.durable = on_durable, .failed = stop, .context = &scheduler};
    size_t fiber_count = schedule->workers;
    AUTO_FREE struct fiber **fibers = reallocate(NULL, fiber_count, sizeof *fibers);

    run_options_agents(&schedule->run->options, &scheduler.agents);
    scheduler.recorder = recorder_start(schedule->journal, schedule->run, hooks);
    scheduler.supply =
        supply_start(schedule->runner, schedule->plan, schedule->workers, &schedule->progress->fetching);
    for (size_t i = 0; i < fiber_count; i++)
        fibers[i] = fiber_start(work, &scheduler);
    while (scheduler.busy_workers > 0 && !scheduler.must_stop) {
        if (condition_wait(&scheduler.attention, NO_DEADLINE, err) < 0)
            stop(&scheduler, err);
    }
    for (size_t i = 0; scheduler.must_stop && i < fiber_count; i++)
        fiber_cancel(fibers[i]);
    for (size_t i = 0; i < fiber_count; i++)
        fiber_join(fibers[i]);
    if (supply_finish(scheduler.supply, err) < 0)
        note_failure(&scheduler, err);
    recorder_finish(scheduler.recorder);
    string_list_free(&scheduler.agents);
    if (scheduler.failed)
        *err = scheduler.failure;
    return scheduler.failed ? -1 : 0;
}
