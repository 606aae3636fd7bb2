#include "task/runner.h"

#include <string.h>

#include "task/checks.h"
#include "task/images.h"
#include "task/steps/control.h"
#include "task/steps/custom.h"
#include "task/turn_points.h"
#include "task/world_steps.h"

bool runner_needs_stages(const struct task *task)
{
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (step->type == STEP_WORLD || custom_language(step))
            return true;
    }
    return false;
}

bool runner_needs_sandboxes(const struct task *task)
{
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (custom_language(step) && custom_language(step)->needs_sandbox)
            return true;
    }

    const struct step *step = task_find_step(task, STEP_WORLD);

    return task_find_step(task, STEP_SANDBOX) || checks_include(task, &math_check) ||
           (step && step->world.plan->needs_sandboxes) ||
           (step && step->world.main && language_of(step->world.main)->needs_sandbox);
}

bool runner_needs_store(const struct task *task)
{
    bool copies = false;

    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++)
        copies |= step->type == STEP_SANDBOX && (step->is_shared || step->start.copy_of);
    return copies || task_find_step(task, STEP_CHECKPOINT);
}

/* Whether a prompt brings the oracle a solution of its own. */
static bool is_solved_by_prompts(const struct task *task, const struct step *agent)
{
    for (const struct step *step = agent; step < task->steps + task->step_count; step++) {
        if (step->type == STEP_PROMPT && step->agent.has_own_solution &&
            strcmp(step->agent.others.items[0], agent->id) == 0)
            return true;
    }
    return false;
}

/* `step` is that of the agent, or a prompt with a solution. */
static int check_part(const struct runner *runner, const struct task *task, const struct step *step,
                      const struct stage *stage, struct error *err)
{
    const struct step *agent =
        step->type == STEP_AGENT ? step : cast_member(task, step->agent.others.items[0]);
    struct agent *player = cast_player(runner, agent);
    const struct offer offer = {
        .task = task->name,
        .has_sandbox = agent->sandbox != NULL,
        .world = stage && agent->agent.role ? stage->world : NULL,
        .role = agent->agent.role,
        .solution = solution_of(&step->agent, stage),
        .is_recalled = cast_is_recalled(task, agent),
        .needs_no_solution = step == agent && agent->agent.waits && is_solved_by_prompts(task, agent),
        .has_peers = json_array_size(json_object_get(agent->fields, "peers")) > 0,
        .has_skills = agent->agent.skills.count > 0 || agent->agent.skills_folder,
        .mcp_servers = agent->agent.mcp_servers,
    };

    if (step->agent.function && !offer.solution.function)
        return error_set(err, ERROR_INPUT, "step %s: the task's code has no solution named %s", step->id,
                         step->agent.function);
    if ((player ? agent_check(player, &offer, err) : agent_check_solution(&offer, err)) == 0)
        return 0;
    return step->fields ? error_wrap(err, "step %s", step->id) : -1;
}

static int check_agent(const struct runner *runner, const struct task *task, const struct stage *stage,
                       struct error *err)
{
    const struct step *lead = cast_lead(task);

    if (runner->point && turn_point_check(runner->point, task, err) < 0)
        return error_wrap(err, "--from");
    if (runner->origin && !lead)
        return error_set(err, ERROR_INPUT, "task %s has no agent to start --from", task->name);
    if (runner->origin &&
        episode_checkpoint_check(runner->origin, stage ? stage->world : NULL, lead->sandbox != NULL, err) < 0)
        return error_wrap(err, "task %s", task->name);
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if ((step->type == STEP_AGENT || (step->type == STEP_PROMPT && step->agent.has_own_solution)) &&
            check_part(runner, task, step, stage, err) < 0)
            return -1;
    }
    return 0;
}

int runner_check(const struct runner *runner, const struct task *task, struct error *err)
{
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (step->type == STEP_SANDBOX && !runner->is_driver &&
            task_image_check(runner, &step->start, err) < 0)
            return error_wrap(err, "task %s", task->name);
        /* This notes which ids of --cast are in use. */
        if (step->type == STEP_AGENT)
            cast_player(runner, step);
    }
    if (task_find_step(task, STEP_WORLD))
        return 0;
    if (checks_examine(runner, task, NULL, err) < 0)
        return error_wrap(err, "task %s", task->name);
    return check_agent(runner, task, NULL, err);
}

static int check_on_stage(const struct runner *runner, const struct task *task, const struct stage *stage,
                          struct error *err)
{
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (step->type == STEP_ACCESS && access_step_check(task, step, stage->world, err) < 0)
            return error_wrap(err, "task %s: step %s", task->name, step->id);
    }
    if (checks_examine(runner, task, stage, err) < 0)
        return error_wrap(err, "task %s", task->name);
    return check_agent(runner, task, stage, err);
}

int runner_check_world(const struct runner *runner, const struct task *task, struct error *err)
{
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (custom_language(step) && custom_check(runner->stages, step, err) < 0)
            return error_wrap(err, "task %s", task->name);
    }
    if (!task_find_step(task, STEP_WORLD))
        return 0;

    const struct stage *stage = stage_get(runner->stages, task, err);

    if (!stage)
        return error_wrap(err, "task %s", task->name);

    int result = check_on_stage(runner, task, stage, err);

    stage_release(runner->stages, stage);
    return result;
}
