#include "task/schedule.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/fiber.h"
#include "task/connections.h"
#include "task/origin.h"
#include "task/past.h"
#include "task/sidecars.h"
#include "task/step_files.h"
#include "task/values.h"

/* One step under way. */
struct branch {
    struct schedule *schedule;
    const struct step *step;
    struct fiber *fiber; /* NULL once it has been joined. */
    bool has_ended;
    int result;
    struct error err;
};

struct schedule {
    struct play *play;
    struct branch **branches; /* By step. Most tasks never run two at once, and need none. */
    size_t running;
    struct condition ended;
};

static void record_step(struct play *play, const struct step *step, int64_t start, bool skipped,
                        json_t *files, const struct error *failure)
{
    json_t *event = json_pack("{s:o,s:s,s:f,s:o}", "id", json_from_text(step->id), "type",
                              step_type_name(step), "seconds", round(clock_seconds_since(start) * 1e6) / 1e6,
                              "needs", task_needs_to_json(play->task, step));
    json_t *value = play_slot(play, step)->value;

    if (value && step->fields)
        json_object_set(event, "value", value);
    if (files)
        json_object_set(event, "files", files);
    if (skipped)
        json_object_set_new(event, "skipped", json_true());
    if (failure)
        json_object_set_new(event, "error", json_from_text(failure->message));
    trajectory_add(&play->episode->trajectory, EVENT_STEP, ROLE_ENGINE, event);
}

/* Returns 1 if the step is to run, 0 if it is skipped, or -1. */
static int is_wanted(struct play *play, const struct step *step, struct error *err)
{
    if (fiber_cancelled())
        return error_set(err, ERROR_CANCELLED, "cancelled");
    if (play->is_cut_short || step == play->resumed_step)
        return !play->is_cut_short;
    if (origin_covers(play, step))
        return origin_restore_value(play, step, err);
    if (!step->when)
        return 1;

    AUTO_JSON json_t *value = play_fill(play, step->when, err);

    return value ? value_is_something(value) : error_wrap(err, "when");
}

/* What a graph has done to its world before the first agent comes is not the agent's work. */
static int mark_start(struct play *play, const struct step *step, struct error *err)
{
    if (!step->fields || !play->world || play->origin || step == play->resumed_step ||
        step != task_find_step(play->task, STEP_AGENT))
        return 0;

    AUTO_JSON json_t *result = world_control(play->world, "data/mark", NULL, err);

    return result ? 0 : -1;
}

static bool takes_from_agents(const struct play *play, const struct step *step)
{
    const char *source = step->type == STEP_COLLECT   ? step->collect.from
                         : step->type == STEP_SANDBOX ? step->start.copy_of
                                                      : NULL;

    if (source && slot_bears_agents_work(play_slot_named(play, source)))
        return true;
    /* Its code, or its door, may lead to the world that the agent has changed. */
    if (play->world && (step->type == STEP_CUSTOM || json_object_get(step->fields, "role")))
        return true;
    for (const struct step *other = play->task->steps; step->fields && other < step; other++) {
        if (play_slot(play, other)->follows_agent && values_name_step(step->fields, other->id))
            return true;
    }
    return false;
}

/* The slot with its sandbox, if it has one. */
static struct slot *place_of(const struct play *play, const struct step *step)
{
    return step->sandbox ? play_slot_named(play, step->sandbox) : play_slot(play, step);
}

static int run_step(struct play *play, const struct step *step, struct error *err)
{
    if (play_slot(play, step)->is_past)
        return 0;

    int64_t start = clock_now();
    int wanted = is_wanted(play, step, err);
    int result = wanted < 0 ? -1 : 0;
    AUTO_JSON json_t *changes = NULL;

    if (wanted > 0 && past_check_step(play, step, err) < 0)
        return -1;
    if (wanted > 0) {
        struct step_files files = {.play = play, .step = step};

        place_of(play, step)->is_swayed |= play->agent_has_acted && takes_from_agents(play, step);
        if (step->sandbox)
            sidecars_set_network(play, step);
        play_show(play, step, BEFORE_STEP, NULL);
        step_files_begin(&files);
        result = mark_start(play, step, err) < 0 ? -1 : step_kind_of(step)->run(play, step, err);
        changes = step_files_end(&files);
        play_show(play, step, AFTER_STEP, NULL);
        if (step == play->resumed_step)
            play->resumed_step = NULL;
    }
    connections_record(play, step);
    if (!play->without_agent)
        record_step(play, step, start, wanted == 0, changes, result < 0 ? err : NULL);
    return result;
}

static bool is_ready(const struct play *play, const struct step *step)
{
    if (play_slot(play, step)->state != SLOT_WAITING || (play->is_shared_part && !step->is_shared))
        return false;
    if (play->stops_before_agent && step->type == STEP_AGENT)
        return false;
    for (size_t i = 0; i < step->need_count; i++) {
        if (play->slots[step->needs[i]].state != SLOT_DONE)
            return false;
    }
    return true;
}

/* The first that is ready, from `step` on; or NULL. */
static const struct step *find_ready(const struct play *play, const struct step *step)
{
    for (; step < play->task->steps + play->task->step_count; step++) {
        if (is_ready(play, step))
            return step;
    }
    return NULL;
}

static void begin_step(struct play *play, const struct step *step)
{
    struct slot *slot = play_slot(play, step);

    slot->state = SLOT_RUNNING;
    slot->started = clock_now();
}

static void run_branch(void *argument)
{
    struct branch *branch = argument;

    branch->result = run_step(branch->schedule->play, branch->step, &branch->err);
    branch->has_ended = true;
    condition_wake_all(&branch->schedule->ended);
}

static void start_branch(struct schedule *schedule, const struct step *step)
{
    struct play *play = schedule->play;
    struct branch *branch = allocate(sizeof *branch);

    if (!schedule->branches)
        schedule->branches = allocate(play->task->step_count * sizeof(struct branch *));
    schedule->branches[step - play->task->steps] = branch;
    schedule->running++;
    begin_step(play, step);
    branch->schedule = schedule;
    branch->step = step;
    branch->fiber = fiber_start(run_branch, branch);
}

/* The caller frees it. */
static struct branch *join_branch(struct schedule *schedule, size_t index)
{
    struct branch *branch = take_pointer(&schedule->branches[index]);

    fiber_join(take_pointer(&branch->fiber));
    schedule->running--;
    return branch;
}

/* Those that are marked, or with NULL all. */
static void cancel_branches(struct schedule *schedule, const bool *marks)
{
    size_t count = schedule->branches ? schedule->play->task->step_count : 0;

    for (size_t i = 0; i < count; i++) {
        if (schedule->branches[i] && (!marks || marks[i]))
            fiber_cancel(schedule->branches[i]->fiber);
    }
    for (size_t i = 0; i < count; i++) {
        if (schedule->branches[i] && (!marks || marks[i]))
            free(join_branch(schedule, i));
    }
}

/* Takes back the step at `first`, and each that needs it, the later ones first. */
static void go_back(struct schedule *schedule, size_t first)
{
    struct play *play = schedule->play;
    const struct task *task = play->task;
    AUTO_FREE bool *follows = allocate(task->step_count * sizeof *follows);

    follows[first] = true;
    for (size_t i = first + 1; i < task->step_count; i++) {
        for (size_t j = 0; j < task->steps[i].need_count; j++)
            follows[i] |= follows[task->steps[i].needs[j]];
    }
    cancel_branches(schedule, follows);
    for (size_t i = task->step_count; i-- > first;) {
        const struct step_kind *kind = step_kind_of(&task->steps[i]);

        if (!follows[i] || play->slots[i].state == SLOT_WAITING)
            continue;
        if (kind->undo)
            kind->undo(play, &task->steps[i]);
        play_clear_slot(play, i);
    }
}

static void tolerate(struct play *play, const struct step *step, const struct error *failure)
{
    json_t *given = play_slot(play, step)->value;
    json_t *value = given ? json_copy(given) : json_object();

    json_object_set_new(value, "error", json_from_text(failure->message));
    play_give(play, step, value);
}

static bool only_prepares(const struct play *play, const struct step *step)
{
    if (step->type == STEP_LOAD && !step->sandbox)
        return !play->agent_has_acted;
    return step_kind_of(step)->prepares && !slot_bears_agents_work(place_of(play, step));
}

/* Decides what follows from a step's end. Fails if the play does. */
static int conclude(struct schedule *schedule, const struct step *step, int result, struct error *err)
{
    struct play *play = schedule->play;
    struct slot *slot = play_slot(play, step);

    if (result < 0 && err->kind != ERROR_CANCELLED && slot->retries < step->retries) {
        play_note(play, "retry %" PRIu64 " of %" PRIu64 " for step %s, from step %s", ++slot->retries,
                  step->retries, step->id, play->task->steps[step->retry_from].id);
        go_back(schedule, step->retry_from);
        return 0;
    }
    /* A server's outage is no agent's doing, whichever step met it. */
    if ((result == 0 || err->kind != ERROR_CANCELLED) && play->world &&
        world_check_servers(play->world, err) < 0) {
        play->failed_to_prepare = true;
        return -1;
    }
    /* An outage is never tolerated, or it would become a low reward. */
    if (result < 0 && (!step->tolerated || slot->support_failed ||
                       (err->kind != ERROR_INPUT && err->kind != ERROR_TIMEOUT))) {
        play->failed_to_prepare = slot->support_failed || only_prepares(play, step);
        return step->fields ? error_wrap(err, "step %s", step->id) : -1;
    }
    if (result < 0)
        tolerate(play, step, err);
    slot->state = SLOT_DONE;
    slot->follows_agent = play->agent_has_acted;
    return 0;
}

static int wait_for_branch(struct schedule *schedule, struct error *err)
{
    for (;;) {
        for (size_t i = 0; i < schedule->play->task->step_count; i++) {
            if (!schedule->branches[i] || !schedule->branches[i]->has_ended)
                continue;

            AUTO_FREE struct branch *branch = join_branch(schedule, i);

            if (branch->result < 0)
                *err = branch->err;
            return conclude(schedule, branch->step, branch->result, err);
        }
        if (condition_wait(&schedule->ended, NO_DEADLINE, err) < 0)
            return -1;
    }
}

int schedule_run(struct play *play, struct error *err)
{
    struct schedule schedule = {.play = play};
    int result = 0;

    while (result == 0) {
        const struct step *step = find_ready(play, play->task->steps);

        if (!step && schedule.running == 0)
            break;
        if (step && schedule.running == 0 && !find_ready(play, step + 1)) {
            begin_step(play, step);
            result = conclude(&schedule, step, run_step(play, step, err), err);
            continue;
        }
        for (; step; step = find_ready(play, step + 1))
            start_branch(&schedule, step);
        result = wait_for_branch(&schedule, err);
    }
    cancel_branches(&schedule, NULL);
    free(schedule.branches);
    return result;
}
