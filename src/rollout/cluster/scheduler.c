/* Each episode has a fiber from when it enters the line for a seat until the recorder has it. */
#include "rollout/cluster/scheduler.h"

#include "rollout/recorder.h"

struct trip {
    LIST_ENTRY(trip) siblings;
    struct dispatch *dispatch;
    struct ticket ticket;
    struct fiber *fiber;
};

LIST_HEAD(trips, trip);

struct dispatch {
    const struct schedule *schedule;
    struct cluster *cluster;
    struct recorder *recorder;
    struct string_list agents; /* As the run stores their names. */

    struct fiber *feeder;
    bool is_fed;
    struct trips under_way;
    struct trips over;
    size_t trip_count; /* Of those under way. */
    struct condition changed;

    bool must_stop;
    bool failed;
    struct error failure; /* The first, unless that was a cancellation. */
};

static void note_trouble(struct dispatch *dispatch, const struct error *err)
{
    if (!dispatch->failed || dispatch->failure.kind == ERROR_CANCELLED)
        dispatch->failure = *err;
    dispatch->failed = true;
}

static void stop_all(void *context, const struct error *err)
{
    struct dispatch *dispatch = context;
    struct trip *trip;

    note_trouble(dispatch, err);
    if (dispatch->must_stop)
        return;
    dispatch->must_stop = true;
    if (dispatch->feeder)
        fiber_cancel(dispatch->feeder);
    LIST_FOREACH (trip, &dispatch->under_way, siblings)
        fiber_cancel(trip->fiber);
}

static void play_in_seat(struct dispatch *dispatch, const struct ticket *ticket, struct seat *seat)
{
    const struct schedule *schedule = dispatch->schedule;
    struct journal_entry entry = schedule_begin_entry(schedule, ticket, &dispatch->agents);
    struct turn_keeper keeper = {.agent = ticket->player, .has_past = schedule->plan->history != NULL};
    struct posting posting = {.episode = &entry.episode, .keeper = &keeper};

    entry.flight = flight_begin(schedule->flights, &entry.episode);
    cluster_play(seat, &posting);
    schedule_end_entry(schedule, &entry);
    recorder_add(dispatch->recorder, &entry);
}

/* It keeps its seat until the recorder has room, so a slow disk or reader slows the nodes. */
static void travel(void *argument)
{
    struct trip *trip = argument;
    struct dispatch *dispatch = trip->dispatch;
    struct seat seat = {.task = trip->ticket.task};
    struct error err;

    if (!fiber_cancelled() && cluster_take_seat(dispatch->cluster, &seat, NO_DEADLINE, &err) < 0)
        stop_all(dispatch, &err);
    else if (!fiber_cancelled())
        play_in_seat(dispatch, &trip->ticket, &seat);
    cluster_leave_seat(&seat);
    task_release(trip->ticket.task);
    LIST_REMOVE(trip, siblings);
    LIST_INSERT_HEAD(&dispatch->over, trip, siblings);
    dispatch->trip_count--;
    condition_wake_all(&dispatch->changed);
}

static int send_off(struct dispatch *dispatch, struct ticket ticket, struct error *err)
{
    while (dispatch->trip_count >= MOST_PARALLEL) {
        if (condition_wait(&dispatch->changed, NO_DEADLINE, err) < 0)
            return -1;
    }
    if (cluster_await_short_line(dispatch->cluster, err) < 0)
        return -1;
    if (fiber_cancelled())
        return error_set(err, ERROR_CANCELLED, "cancelled");

    struct trip *trip = allocate(sizeof *trip);

    *trip = (struct trip){.dispatch = dispatch, .ticket = ticket, .fiber = fiber_start(travel, trip)};
    LIST_INSERT_HEAD(&dispatch->under_way, trip, siblings);
    dispatch->trip_count++;
    /* So that it is in the line by the next look at that. */
    fiber_yield();
    return 0;
}

/* If a task no longer loads, the episodes that are under way finish. */
static void feed_line(void *argument)
{
    struct dispatch *dispatch = argument;
    AUTO_FREE struct ticket_batch *batch = allocate(sizeof *batch);
    struct error err;
    int result;

    do {
        result = plan_next(dispatch->schedule->plan, batch, &err);
        for (size_t i = 0; i < batch->count; i++) {
            if (result < 0 || (result = send_off(dispatch, batch->tickets[i], &err)) < 0)
                task_release(batch->tickets[i].task);
        }
    } while (result == 0 && batch->count > 0);
    if (result < 0)
        note_trouble(dispatch, &err);
    dispatch->is_fed = true;
    condition_wake_all(&dispatch->changed);
}

static int pass_on(void *context, const struct outcome_lines *lines, struct error *err)
{
    const struct listener *listener = &((struct dispatch *)context)->schedule->listener;

    return listener->deliver(listener->context, lines, err);
}

int cluster_schedule(struct cluster *cluster, const struct schedule *schedule, struct error *err)
{
    struct dispatch dispatch = {.schedule = schedule, .cluster = cluster};
    const struct recorder_hooks hooks = {.durable = pass_on, .failed = stop_all, .context = &dispatch};

    run_options_agents(&schedule->run->options, &dispatch.agents);
    dispatch.recorder = recorder_start(schedule->journal, schedule->run, hooks);
    dispatch.feeder = fiber_start(feed_line, &dispatch);
    while (!dispatch.is_fed || dispatch.trip_count > 0 || !LIST_EMPTY(&dispatch.over)) {
        struct trip *trip = LIST_FIRST(&dispatch.over);

        if (trip) {
            LIST_REMOVE(trip, siblings);
            fiber_join(trip->fiber);
            free(trip);
        } else if (dispatch.must_stop) {
            condition_wait_shielded(&dispatch.changed, NO_DEADLINE);
        } else if (condition_wait(&dispatch.changed, NO_DEADLINE, err) < 0) {
            stop_all(&dispatch, err);
        }
    }
    fiber_join(take_pointer(&dispatch.feeder));
    recorder_finish(dispatch.recorder);
    string_list_free(&dispatch.agents);
    if (dispatch.failed)
        *err = dispatch.failure;
    return dispatch.failed ? -1 : 0;
}
