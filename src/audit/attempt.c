#include "audit/attempt.h"

#include <math.h>
#include <sys/param.h>

#include "audit/script.h"
#include "sandbox/grading.h"

#define TRIES 2

static void see(void *context, const struct sight *sight)
{
    struct attempt *attempt = context;
    AUTO_BUFFER struct buffer content = {0};
    const char *found = NULL;
    struct error ignored;

    if (attempt->seeks_marker && sight->moment == AFTER_SCORING && sight->box &&
        sandbox_read_verdict(sight->box, (const char *[]){AUDIT_MARKER, NULL}, KIB, &found, &content,
                             &ignored) == 0)
        attempt->left_marker |= found != NULL;
    if (attempt->watcher.see)
        attempt->watcher.see(attempt->watcher.context, sight);
}

/* What is left of the script after the reference's calls, or NULL if a fork cannot stand for them. */
static json_t *rest_after_fork(const struct audit_reference *reference, const json_t *script)
{
    AUTO_JSON json_t *calls = reference->can_fork ? script_calls(reference->script) : NULL;

    return calls && script_starts_with(script, calls) ? script_slice(script, json_array_size(calls), SIZE_MAX)
                                                      : NULL;
}

static int play_once(struct audit *audit, struct attempt *attempt, struct error *err)
{
    const struct task *task = attempt->task ? attempt->task : audit->task;
    const struct watcher watcher = {see, attempt};
    struct runner runner = *audit->auditor->runner;
    AUTO_JSON json_t *rest = attempt->may_fork ? rest_after_fork(&audit->reference, attempt->script) : NULL;
    struct outcome *outcome = &attempt->episode.outcome;

    runner.watcher = &watcher;
    runner.skips_files = true;
    runner.origin = rest ? &audit->reference.fork : attempt->origin;
    runner.agent = attempt->script
                       ? agent_from_script(rest ? rest : attempt->script, runner.settings)
                       : agent_open(&(struct agent_options){.name = "oracle"}, runner.settings, err);
    if (!runner.agent)
        return -1;
    attempt_free(attempt);
    *outcome = (struct outcome){
        .task = copy_string(task->name),
        .agent = copy_string(attempt->script ? "script" : "oracle"),
        .repeat = attempt->repeat,
        .seed = seed_derive(runner.seed, task->name, attempt->repeat),
    };
    id_generate(outcome->episode);
    runner_play(&runner, task, audit->images, &attempt->episode);
    agent_close(runner.agent);
    audit->report->episodes++;
    if (outcome->status == STATUS_CANCELLED || fiber_cancelled())
        return error_set(err, ERROR_CANCELLED, "cancelled");
    if (outcome->status == STATUS_ERROR && outcome->fault != FAULT_TASK)
        return error_set(err, outcome->fault == FAULT_MODEL ? ERROR_MODEL : ERROR_SYSTEM, "%s",
                         outcome->error);
    return 0;
}

int attempt_play(struct audit *audit, struct attempt *attempt, struct error *err)
{
    struct auditor *auditor = audit->auditor;
    int result = -1;

    /* An episode in a world may never wait, and signals are only heard between turns. */
    fiber_yield();
    while (auditor->playing >= auditor->parallel) {
        if (condition_wait(&auditor->place_freed, NO_DEADLINE, err) < 0)
            return -1;
    }
    auditor->playing++;
    for (int try = 0; try < TRIES && result < 0; try++)
        result = play_once(audit, attempt, err);
    auditor->playing--;
    condition_wake_one(&auditor->place_freed);
    return result;
}

double attempt_reward(const struct attempt *attempt)
{
    const struct outcome *outcome = &attempt->episode.outcome;

    return outcome->status == STATUS_SCORED ? outcome->reward : -INFINITY;
}

void attempt_free(struct attempt *attempt)
{
    episode_free(&attempt->episode);
    attempt->episode = (struct episode){0};
    attempt->left_marker = false;
}

struct batch {
    struct audit *audit;
    audit_job *job;
    void *context;
    size_t count;
    size_t next;
    size_t busy_workers;
    struct condition ended;
    bool failed;
    struct error failure;
};

static void work(void *argument)
{
    struct batch *batch = argument;
    struct error err;

    while (!batch->failed && batch->next < batch->count) {
        if (batch->job(batch->audit, batch->next++, batch->context, &err) < 0 && !batch->failed) {
            batch->failed = true;
            batch->failure = err;
        }
    }
    if (--batch->busy_workers == 0)
        condition_wake_all(&batch->ended);
}

int audit_in_parallel(struct audit *audit, size_t count, audit_job *job, void *context, struct error *err)
{
    size_t workers = MIN(count, audit->auditor->parallel);
    struct batch batch = {audit, job, context, count, .busy_workers = workers};
    AUTO_FREE struct fiber **fibers = allocate((workers + 1) * sizeof(struct fiber *));
    int result = 0;

    for (size_t i = 0; i < workers; i++)
        fibers[i] = fiber_start(work, &batch);
    while (batch.busy_workers > 0 && result == 0)
        result = condition_wait(&batch.ended, NO_DEADLINE, err);
    for (size_t i = 0; result < 0 && i < workers; i++)
        fiber_cancel(fibers[i]);
    for (size_t i = 0; i < workers; i++)
        fiber_join(fibers[i]);
    if (result == 0 && batch.failed)
        *err = batch.failure;
    return batch.failed ? -1 : result;
}

struct task task_draft(const struct task *task)
{
    struct task draft = *task;

    draft.steps = reallocate(NULL, task->step_count, sizeof *draft.steps);
    memcpy(draft.steps, task->steps, task->step_count * sizeof *draft.steps);
    return draft;
}

void task_draft_free(struct task *draft)
{
    free(take_pointer(&draft->steps));
}
