/* The agent that plays the task's reference solution. */
#include "agent/agent_type.h"
#include "agent/calls.h"
#include "agent/solve_script.h"
#include "agent/solver.h"
#include "agent/speaker.h"

static bool has_any(const struct solution *solution)
{
    return solve_script_exists(solution) || solution->calls || solution->function || solution->rules;
}

static int check(void *state, const struct offer *offer, struct error *err)
{
    (void)state;
    if (!has_any(&offer->solution) && !offer->needs_no_solution)
        return error_set(err, ERROR_INPUT, "task %s has no %s for the oracle; choose another --agent",
                         offer->task,
                         offer->world ? "solution.jsonl or solution function" : "solution/solve.sh");
    if (offer->solution.function && !offer->world)
        return error_set(err, ERROR_INPUT,
                         "task %s: a function needs a role in the world, and the agent has none",
                         offer->task);
    if (solve_script_exists(&offer->solution) && !offer->has_sandbox && !offer->solution.calls &&
        !offer->solution.function)
        return error_set(err, ERROR_INPUT, "task %s: a solve.sh needs a sandbox, and the agent has none",
                         offer->task);
    return offer->solution.calls ? calls_check(offer->solution.calls, offer, err) : 0;
}

static int run(void *state, const struct settings *settings, const struct assignment *assignment,
               struct error *err)
{
    const struct solution *solution = &assignment->solution;
    AUTO_TOOLBOX struct toolbox toolbox = toolbox_new(assignment, settings, settings->output_size);
    json_t *memory = solution->is_for_one_message ? NULL : assignment->memory;
    bool is_first = !json_object_get(memory, "has_begun");

    (void)state;
    record_instruction(assignment);
    if (!has_any(solution) && !assignment->memory)
        return error_set(err, ERROR_INPUT, "the oracle needs a reference solution, and this task has none");
    if (solution->rules)
        return speaker_run(assignment, err);
    if (memory)
        json_object_set_new(memory, "has_begun", json_true());
    if (is_first && solve_script_exists(solution) && assignment->box &&
        solve_script_run(assignment, settings->output_size, err) < 0)
        return -1;
    if ((is_first || solution->is_player) && solution->function &&
        assignment->episode->outcome.stop == STOP_NONE)
        return solver_run(&toolbox, err);
    return calls_play(solution->calls, &toolbox, UINT64_MAX, memory, err);
}

const struct agent_type oracle_agent = {.name = "oracle", .is_blind = true, .check = check, .run = run};
