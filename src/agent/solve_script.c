#include "agent/solve_script.h"

#include "agent/record.h"
#include "sandbox/files.h"

/* The trajectory shows the script as the bash call that would have had the same effect. */
#define TOOL "bash"

static int run_script(const struct assignment *assignment, struct command_result *result, struct error *err)
{
    AUTO_STRINGS struct string_list env = {0};
    struct process_spec command = {
        .argv = (const char *const[]){SOLUTION_COMMAND, NULL},
        .env = &env,
        .user = assignment->user,
        .side = SIDE_AGENT,
    };

    string_list_add(&env, "DEBIAN_FRONTEND=noninteractive");
    if (assignment->solution.env)
        environment_merge(&env, assignment->solution.env);
    if (sandbox_run(assignment->box, &command, assignment->deadline, result, err) < 0)
        return err->kind == ERROR_INPUT ? error_wrap(err, "the reference solution cannot start") : -1;
    return 0;
}

static int solve(const struct assignment *assignment, size_t output_limit, struct error *err)
{
    struct episode *episode = assignment->episode;
    AUTO_JSON json_t *arguments = json_pack("{s:s}", "command", SOLUTION_COMMAND);
    AUTO_OBSERVATION struct observation observation = {0};
    struct command_result result = {.output.limit = output_limit};
    char id[CALL_ID_SIZE];

    record_call(episode, TOOL, arguments, id);
    if (run_script(assignment, &result, err) < 0) {
        capture_free(&result.output);
        return -1;
    }
    episode->outcome.stop = result.timed_out ? STOP_TIMEOUT : result.status != 0 ? STOP_CRASH : STOP_NONE;
    observe_command(&observation, &result);
    capture_free(&result.output);
    observe_exhaustion(&observation, assignment);
    record_result(episode, id, TOOL, &observation);
    return 0;
}

int solve_script_run(const struct assignment *assignment, size_t output_limit, struct error *err)
{
    struct file_access as_root = {.box = assignment->box, .user = "0", .deadline = assignment->deadline};

    if (sandbox_put_tree(&as_root, assignment->solution.files, SOLUTION_FOLDER, err) == 0)
        return solve(assignment, output_limit, err);
    if (err->kind != ERROR_TIMEOUT)
        return error_wrap(err, "cannot copy the reference solution to " SOLUTION_FOLDER);
    assignment->episode->outcome.stop = STOP_TIMEOUT;
    return 0;
}

bool solve_script_exists(const struct solution *solution)
{
    return solution->files && solution->files->count > 0;
}
