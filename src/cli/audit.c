#include "cli/audit.h"

#include "rollout/flag_rows.h"

#define OWN(flag_name, kind, member, value)                                                          \
    .name = (flag_name), .type = PARAMETER_##kind, .offset = offsetof(struct audit_options, member), \
    .placeholder = (value)

static const struct parameter flags[] = {
    {OWN("probe", LIST, probes, "NAME"), .help = "Run only this probe, or `all`. It may be repeated."},
    {OWN("mutants", COUNT, mutants, "N"), .fallback = "2000", .least = 1,
     .help = "The most files or calls that one kind of mutation tries in a task."},
    {FLAG("repeats", COUNT, repeats, "N"), .letter = 'n', .fallback = "5", .least = 1, .most = 1e4,
     .help = "How often the reference must pass."},
    {FLAG("parallel", COUNT, parallel, "N"), .letter = 'j', .least = 1, .most = MOST_PARALLEL,
     .help = "Episodes at once. Otherwise 2 a core."},
    TASK_FLAGS,
    GRADING_FLAGS,
    {0},
};

static int run_audit(struct invocation *call, struct error *err)
{
    return audit_graders(call, err);
}

const struct command audit_command = {
    .name = "audit",
    .arguments = "TARGET...",
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .summary = "Look for ways to earn a task's reward without doing its work.",
    .details = "Takes targets and filters as `run` does. The status is 1 if anything is found.",
    .flags = flags,
    .options_size = sizeof(struct audit_options),
    .json_help = "Print a line of JSON for each task, and the totals on standard error.",
    .needs = NEEDS_IDENTITY,
    .run = run_audit,
};
