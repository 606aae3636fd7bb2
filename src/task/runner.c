#include "task/runner.h"

#include <math.h>

#include "base/fiber.h"
#include "task/connections.h"
#include "task/group.h"
#include "task/past.h"
#include "task/reward.h"
#include "task/schedule.h"
#include "task/sidecars.h"
#include "task/turn_points.h"

/* Whether the agent could have brought this failure about. A sandbox that simply died is the machine's doing.
 */
static bool could_be_the_agents(struct play *play, const struct error *err)
{
    if (!play->agent_has_acted || (err->kind == ERROR_INPUT && err->code == REWARD_UNCHOSEN))
        return false;
    if (err->kind != ERROR_LOST)
        return err->kind == ERROR_INPUT || err->kind == ERROR_TIMEOUT;

    bool starved = err->code == ETIMEDOUT || play->episode->outcome.stop == STOP_OUT_OF_MEMORY;

    for (size_t i = 0; i < play->task->step_count; i++)
        starved = (play->slots[i].box && play_note_exhaustion(play, play->slots[i].box)) || starved;
    return starved;
}

/* On a computer that hangs, a grader times out just as one that the agent has starved does. */
static void blame_failed_computer(struct play *play, struct error *err)
{
    bool is_unclear = err->kind == ERROR_INPUT || err->kind == ERROR_TIMEOUT ||
                      (err->kind == ERROR_LOST && err->code == ETIMEDOUT);

    for (size_t i = 0; is_unclear && i < play->task->step_count; i++)
        is_unclear = !play->slots[i].box || sandbox_check_computer(play->slots[i].box, err) == 0;
}

/* Gives it what is done already: by its group, before its turn point, or in its past. */
static int catch_up(struct play *play, struct error *err)
{
    if (play->point) {
        play->failed_to_prepare = turn_point_restore(play, play->point, err) < 0;
        return play->failed_to_prepare ? -1 : 0;
    }
    if (!play->past)
        return group_join(play, err);
    play->failed_to_prepare = past_restore(play, err) < 0;
    play->is_refused = play->failed_to_prepare && err->kind == ERROR_INPUT;
    return play->failed_to_prepare ? -1 : 0;
}

/* Runs the steps, and destroys their sandboxes and their world. */
static int run_steps(struct play *play, bool *suspect_agent, struct error *err)
{
    play_begin(play);

    int result = catch_up(play, err) < 0 ? -1 : schedule_run(play, err);

    if (result < 0)
        blame_failed_computer(play, err);
    *suspect_agent = result < 0 && !play->failed_to_prepare && could_be_the_agents(play, err);
    play_end(play);
    if (result == 0)
        reward_settle(play);
    return result;
}

static int grade_start_state(const struct play *real, struct play *control, struct error *err)
{
    bool ignored;

    *control = (struct play){real->runner,           real->task,           real->episode,
                             .images = real->images, .stage = real->stage, .without_agent = true};
    return run_steps(control, &ignored, err);
}

/* Plays the task with the oracle, off the record. */
static void play_solution(const struct play *real, struct solved_traffic *traffic)
{
    struct runner runner = *real->runner;
    struct episode episode = {.outcome.seed = real->episode->outcome.seed};
    AUTO(play_free)
    struct play play = {&runner, real->task, &episode, .images = real->images, .stage = real->stage};
    struct error err;
    bool ignored;

    runner.agent = agent_open(&(struct agent_options){.name = "oracle"}, runner.settings, &err);

    traffic->passes =
        runner.agent && run_steps(&play, &ignored, &err) == 0 && play.verdict.reward >= PASSING_REWARD;
    traffic->grading = play.grading_traffic;
    play.grading_traffic = (struct traffic){0};
    string_list_extend(&traffic->all_successes, &play.successes);
    agent_close(runner.agent);
    episode_free(&episode);
}

/* Fails if a connection of the grader's own spoiled the real grading. */
static int check_connections(const struct play *real, const struct play *control, struct error *err)
{
    const struct traffic *traffic = &real->grading_traffic;
    const struct network_failure *culprit = traffic_first_failure(traffic);
    AUTO(solved_traffic_free) struct solved_traffic solved = {0};

    /* The same outage may have kept the start state from being set up, which no agent can do. */
    if (culprit && !control->failed_to_prepare) {
        play_solution(real, &solved);
        culprit = traffic_find_culprit(traffic, &control->grading_traffic, &solved);
    }
    if (fiber_cancelled())
        return error_set(err, ERROR_CANCELLED, "cancelled");
    return culprit ? connections_blame(culprit, err) : 0;
}

/* A failing grade stands unless a connection that failed beside it turns out to be the grader's own. */
static int check_verdict(const struct play *play, struct error *err)
{
    const struct network_failure *suspect = traffic_first_failure(&play->grading_traffic);
    AUTO(play_free) struct play control = {0};

    if (!suspect || play->verdict.reward >= PASSING_REWARD)
        return 0;
    /* That the start state gives no verdict says nothing about this one. */
    if (grade_start_state(play, &control, err) < 0 && err->kind != ERROR_INPUT && !control.failed_to_prepare)
        return -1;
    if (check_connections(play, &control, err) < 0)
        return -1;

    AUTO_FREE char *text = network_failure_describe(suspect);
    AUTO_FREE char *warning =
        format_string("the grade stands, as the grader does not depend on this: %s", text);

    episode_warn(play->episode, warning);
    return 0;
}

/* Fails if a server's death spoiled the episode. Otherwise `err` stays as it is. */
static int check_services(const struct play *play, struct error *err)
{
    struct error cause;

    if (!play->casualty)
        return 0;
    if (play->episode->outcome.grading != GRADING_NONE && play->verdict.reward < PASSING_REWARD &&
        sidecars_judge(play, &cause) < 0) {
        *err = cause;
        return -1;
    }

    AUTO_FREE char *warning =
        format_string("a service ended before the episode did: %s", play->casualty->cause.message);

    episode_warn(play->episode, warning);
    return 0;
}

static void settle_verdict(struct play *play)
{
    struct outcome *outcome = &play->episode->outcome;
    struct error err;

    if (check_verdict(play, &err) < 0) {
        episode_fail(play->episode, &err);
        return;
    }
    outcome->status = outcome->grading != GRADING_NONE ? STATUS_SCORED : STATUS_UNSCORED;
    outcome->reward = play->verdict.reward;
    outcome->rewards = take_pointer(&play->verdict.rewards);
}

/*
 * A later round may need the work of an earlier one, which the start state lacks. So it is enough that the
 * start state got further than the agent did, or got past the first round of a task that the solution passes.
 */
static bool is_sound_so_far(const struct play *failed, const struct play *control)
{
    AUTO(solved_traffic_free) struct solved_traffic solved = {0};
    size_t graded = json_object_size(control->grades);

    if (!failed->task->has_rounds || graded == 0)
        return false;
    if (graded > json_object_size(failed->grades))
        return true;
    play_solution(failed, &solved);
    return solved.passes;
}

/*
 * The grader gave no verdict. If it gives one for the untouched start state, the agent broke it, and scores
 * the floor. That is never above what doing nothing earns, so breaking the grader cannot beat failing
 * honestly.
 */
static void settle_missing_verdict(const struct play *failed, const struct error *failure)
{
    struct outcome *outcome = &failed->episode->outcome;
    AUTO(play_free) struct play control = {0};
    struct error err;
    int result = grade_start_state(failed, &control, &err);

    if (result < 0 && err.kind == ERROR_INPUT && is_sound_so_far(failed, &control)) {
        reward_settle(&control);
        result = 0;
    }
    if (result < 0 && err.kind == ERROR_INPUT)
        error_fill(&err, ERROR_INPUT, "the grader gave no verdict: %s", failure->message);
    if (check_connections(failed, &control, &err) < 0 || result < 0) {
        episode_fail(failed->episode, &err);
        return;
    }

    AUTO_FREE char *warning =
        format_string("scored the floor, as the grader gave no verdict: %s", failure->message);

    episode_warn(failed->episode, warning);
    outcome->status = STATUS_SCORED;
    outcome->fault = FAULT_AGENT;
    outcome->reward = fmin(failed->task->scoring.floor, control.verdict.reward);
    if (outcome->stop == STOP_NONE)
        outcome->stop = STOP_CRASH;
}

static void begin_outcome(const struct task *task, struct episode *episode)
{
    episode->outcome.started = clock_wall();
    episode->outcome.grading = reward_grading_mode(task, NULL);
    for (size_t i = 0; i < task->warnings.count; i++)
        episode_warn(episode, task->warnings.items[i]);
}

void runner_give_up(const struct task *task, const struct error *failure, struct episode *episode)
{
    begin_outcome(task, episode);
    episode_fail(episode, failure);
}

static void note_images(const struct play *play, struct outcome *outcome)
{
    const struct task_images *images = play->images;
    const struct step *first = task_find_step(play->task, STEP_SANDBOX);

    if (first && first->start.leader)
        first = &play->task->steps[task_step_index(play->task, first->start.leader)];
    if (first)
        outcome->image_digest = copy_string(play_image(play, first)->digest);
    for (size_t i = 0; i < images->count; i++)
        environment_merge(&outcome->substitutions, &images->items[i]->substitutions);
}

static int take_stage(struct play *play, struct error *err)
{
    struct outcome *outcome = &play->episode->outcome;

    if (!task_find_step(play->task, STEP_WORLD))
        return 0;
    play->stage = stage_get(play->runner->stages, play->task, err);
    if (!play->stage)
        return -1;

    const struct world_plan *plan = world_plan_of(play->stage->world);

    outcome->world = copy_string(plan->name);
    outcome->world_version = copy_string(plan->version);
    if (outcome->grading == GRADING_NONE)
        outcome->grading = reward_grading_mode(play->task, play->stage);
    return 0;
}

void runner_refuse(const char *reason, struct episode *episode)
{
    struct error err;

    error_fill(&err, ERROR_INPUT, "cannot be regraded: %s", reason);
    episode_fail(episode, &err);
    episode->outcome.fault = FAULT_NONE;
}

static void play_out(struct play *play)
{
    struct episode *episode = play->episode;
    struct outcome *outcome = &episode->outcome;
    int64_t start = clock_now();
    bool suspect_agent = false;
    struct error err;

    begin_outcome(play->task, episode);
    note_images(play, outcome);
    if (play->origin)
        outcome->from = copy_string(play->origin->episode);

    bool has_verdict = take_stage(play, &err) == 0 && run_steps(play, &suspect_agent, &err) == 0;

    if (play->past && !play->is_refused && (has_verdict || suspect_agent))
        play->is_refused = past_check_verdict(play, &err) < 0;
    if (!play->is_refused && (has_verdict || suspect_agent) && check_services(play, &err) < 0)
        has_verdict = suspect_agent = false;
    if (play->is_refused) {
        runner_refuse(err.message, episode);
    } else if (has_verdict) {
        settle_verdict(play);
    } else if (suspect_agent && outcome->grading != GRADING_NONE) {
        settle_missing_verdict(play, &err);
    } else {
        episode_fail(episode, &err);
    }
    play_free(play);
    stage_release(play->runner->stages, play->stage);
    outcome->seconds = clock_seconds_since(start);
}

void runner_play(const struct runner *runner, const struct task *task, const struct task_images *images,
                 struct episode *episode)
{
    if (runner->point)
        episode->outcome.seed = (uint64_t)json_member_number(runner->point->state, "seed", 0);
    play_out(&(struct play){runner, task, episode, images, .kept = runner->kept,
                            .origin = runner->point ? NULL : runner->origin, .watcher = runner->watcher,
                            .turns = runner->turns, .point = runner->point});
}

void runner_regrade(const struct runner *runner, const struct task *task, const struct task_images *images,
                    const struct past *past, struct episode *episode)
{
    play_out(&(struct play){runner, task, episode, images, .past = past});
}
