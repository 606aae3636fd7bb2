/* Tasks are read off the loop, but their references are counted only on it, where the workers share them. */
#include "rollout/plan.h"

#include <string.h>

#include "base/fiber.h"
#include "base/log.h"
#include "task/checks.h"

struct ticket_request {
    struct plan *plan;
    struct ticket_batch *batch;
};

static void release_tasks(struct plan *plan)
{
    for (size_t i = 0; i < plan->task_count; i++)
        task_release(plan->tasks[i]);
    plan->task_count = 0;
    plan->next_task = 0;
}

/* Offloaded. */
static int read_tasks(void *argument, struct error *err)
{
    struct plan *plan = argument;

    while (plan->task_count < BATCH_TASKS && !plan->source_ended && !fiber_offload_cancelled()) {
        int found = task_source_next(plan->source, &plan->tasks[plan->task_count], err);

        if (found < 0)
            return -1;
        plan->task_count += (size_t)found;
        plan->source_ended = !found;
    }
    return 0;
}

static int check_cancelled(struct error *err)
{
    return fiber_cancelled() || fiber_offload_cancelled() ? error_set(err, ERROR_CANCELLED, "cancelled") : 0;
}

static int replace_tasks(struct plan *plan, struct error *err)
{
    release_tasks(plan);
    return fiber_offload(read_tasks, plan, err) < 0 ? -1 : check_cancelled(err);
}

static bool is_finished(const struct last_attempt *last)
{
    return last->status == STATUS_SCORED || last->status == STATUS_UNSCORED;
}

static bool task_changed(const struct task *task, const struct last_attempt *last)
{
    return strcmp(task->version, last->task_version) != 0;
}

static bool script_changed(const struct player *player, const struct last_attempt *last)
{
    return strcmp(player->script_hash, last->script_hash) != 0;
}

static bool is_outdated(const struct player *player, const struct task *task, const struct last_attempt *last)
{
    return is_finished(last) && (task_changed(task, last) || script_changed(player, last));
}

static bool must_play_again(const struct plan *plan, const struct player *player, const struct task *task,
                            const struct last_attempt *last)
{
    return !is_finished(last) || (plan->rerun_changed && is_outdated(player, task, last));
}

static int survey_task_history(struct plan *plan, const struct task *task, struct error *err)
{
    struct survey *survey = &plan->survey;
    bool noted = false;

    for (uint64_t episode = 0; episode < plan->repeats * plan->player_count; episode++) {
        size_t agent = episode % plan->player_count;
        struct player *player = &plan->players[agent];
        struct last_attempt last;
        int found = journal_last_attempt(plan->history, plan->run, agent, task->name,
                                         episode / plan->player_count, &last, err);

        if (found < 0 || check_cancelled(err) < 0)
            return -1;
        survey->pending += !found || must_play_again(plan, player, task, &last);
        survey->unattempted += !found;
        if (!found)
            continue;
        survey->outdated += is_outdated(player, task, &last);
        player->script_changed |= script_changed(player, &last);
        if (!noted && task_changed(task, &last)) {
            noted = true;
            if (changes_add(&survey->changes, plan->history, task, &last, err) < 0)
                return -1;
        }
    }
    return 0;
}

/* Offloaded. */
static int survey_history(void *argument, struct error *err)
{
    struct plan *plan = argument;

    for (size_t i = 0; i < plan->task_count; i++) {
        if (survey_task_history(plan, plan->tasks[i], err) < 0)
            return -1;
    }
    return 0;
}

struct runner plan_runner(const struct plan *plan, const struct runner *runner, size_t player)
{
    struct runner own = *runner;

    own.agent = plan->players[player].agent;
    return own;
}

struct journal_entry plan_begin_entry(const struct plan *plan, const struct ticket *ticket, const char *run,
                                      const char *agent, uint64_t seed)
{
    const struct task *task = ticket->task;
    const char *script_hash = plan->players[ticket->player].script_hash;
    struct journal_entry entry = {.agent = ticket->player,
                                  .manifest = json_incref(task->manifest),
                                  .script_hash = script_hash[0] ? script_hash : NULL};
    struct outcome *outcome = &entry.episode.outcome;

    *outcome = (struct outcome){
        .task = copy_string(task->name),
        .task_version = copy_string(task->version),
        .versions = json_incref(task->versions),
        .agent = copy_string(agent),
        .repeat = ticket->repeat,
        .attempt = ticket->attempt,
        .seed = seed,
    };
    memcpy(outcome->run, run, ID_SIZE);
    id_generate(outcome->episode);
    return entry;
}

static int check_with_each_agent(const struct plan *plan, const struct runner *runner,
                                 const struct task *task,
                                 int (*check)(const struct runner *, const struct task *, struct error *),
                                 struct error *err)
{
    for (size_t i = 0; i < plan->player_count; i++) {
        const struct runner own = plan_runner(plan, runner, i);

        if (check(&own, task, err) < 0)
            return -1;
    }
    return 0;
}

static int survey_tasks(struct plan *plan, const struct runner *runner, struct error *err)
{
    for (size_t i = 0; i < plan->task_count; i++) {
        const struct task *task = plan->tasks[i];

        if (check_with_each_agent(plan, runner, task, runner_check, err) < 0)
            return -1;
        plan->survey.has_worlds |= runner_needs_stages(task);
        plan->survey.needs_sandboxes |= runner_needs_sandboxes(task);
        plan->survey.needs_store |= runner_needs_store(task);
        plan->survey.needs_judge |= checks_include(task, &rubric_check);
        plan->survey.needs_math |= checks_include(task, &math_check);
        for (size_t j = 0; j < task->warnings.count; j++)
            log_warning("%s", task->warnings.items[j]);
    }
    plan->survey.tasks += plan->task_count;
    if (plan->history)
        return fiber_offload(survey_history, plan, err);
    plan->survey.pending += plan->task_count * plan->repeats * plan->player_count;
    plan->survey.unattempted = plan->survey.pending;
    return 0;
}

/* Offloaded. */
static int rewind_source(void *argument, struct error *err)
{
    struct plan *plan = argument;

    plan->source_ended = false;
    return task_source_rewind(plan->source, err);
}

static int end_pass(struct plan *plan, struct error *err)
{
    /* When every task is still in hand, the next pass has nothing to read. */
    if (plan->survey.tasks == plan->task_count)
        return 0;
    release_tasks(plan);
    return fiber_offload(rewind_source, plan, err);
}

int plan_survey(struct plan *plan, const struct runner *runner, struct error *err)
{
    while (!plan->source_ended) {
        if (replace_tasks(plan, err) < 0 || survey_tasks(plan, runner, err) < 0)
            return -1;
    }
    if (plan->survey.tasks == 0)
        return error_set(err, ERROR_INPUT, "there are no tasks in the targets");
    return end_pass(plan, err);
}

int plan_check_worlds(struct plan *plan, const struct runner *runner, struct error *err)
{
    do {
        if (!plan->source_ended && replace_tasks(plan, err) < 0)
            return -1;
        for (size_t i = 0; i < plan->task_count; i++) {
            if (check_with_each_agent(plan, runner, plan->tasks[i], runner_check_world, err) < 0 ||
                check_cancelled(err) < 0)
                return -1;
        }
    } while (!plan->source_ended);
    return end_pass(plan, err);
}

/* Blocks if the plan has a history. The tickets hold no references yet. */
static int write_tickets(void *argument, struct error *err)
{
    struct plan *plan = ((struct ticket_request *)argument)->plan;
    struct ticket_batch *batch = ((struct ticket_request *)argument)->batch;

    while (batch->count < BATCH_TICKETS && plan->next_task < plan->task_count) {
        struct task *task = plan->tasks[plan->next_task];
        uint64_t repeat = plan->next_repeat;
        size_t player = plan->next_player;
        struct last_attempt last;
        int found = plan->history ? journal_last_attempt(plan->history, plan->run, player, task->name, repeat,
                                                         &last, err)
                                  : 0;

        if (found < 0 || check_cancelled(err) < 0)
            return -1;
        if (!found || must_play_again(plan, &plan->players[player], task, &last))
            batch->tickets[batch->count++] =
                (struct ticket){task, repeat, found ? last.attempt + 1 : 0, player};
        plan->next_player = (player + 1) % plan->player_count;
        if (plan->next_player == 0 && ++plan->next_repeat == plan->repeats) {
            plan->next_repeat = 0;
            plan->next_task++;
        }
    }
    return 0;
}

int plan_next(struct plan *plan, struct ticket_batch *batch, struct error *err)
{
    struct ticket_request request = {plan, batch};

    batch->count = 0;
    while (batch->count == 0) {
        if (plan->next_task == plan->task_count && plan->source_ended)
            return 0;
        if (plan->next_task == plan->task_count && replace_tasks(plan, err) < 0)
            return -1;
        if ((plan->history ? fiber_offload(write_tickets, &request, err) : write_tickets(&request, err)) <
            0) {
            batch->count = 0;
            return -1;
        }
    }
    for (size_t i = 0; i < batch->count; i++)
        task_retain(batch->tickets[i].task);
    return 0;
}

void plan_free(struct plan *plan)
{
    release_tasks(plan);
    changes_free(&plan->survey.changes);
}
