#include "cli/audit.h"

#include "audit/overlap.h"
#include "base/log.h"
#include "cli/interrupt.h"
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
    {OWN("against", LIST, against, "FILE"),
     .help =
         "Find tasks that overlap this benchmark, and probe no grader without --probe. It may be repeated."},
    {OWN("run", TEXT, stored_run, "RUN"),
     .help = "Flag the episodes and tasks of a stored run. It takes no target."},
    {OWN("against-live", TEXT, live, "FILE"),
     .help = "Replay calls that were recorded from a real product. The target is an app or a world."},
    {OWN("ignore", LIST, ignored, "PATH"),
     .help = "With --against-live, let this JSON path differ. It may be repeated."},
    {OWN("role", TEXT, role, "ROLE"), .help = "With --against-live, the role that makes the calls."},
    TASK_FLAGS,
    GRADING_FLAGS,
    {0},
};

struct mode {
    int (*run)(struct invocation *call, struct error *err);
    struct invocation *call;
    struct error *err;
    int status;
};

int audit_conclude(const struct invocation *call, const char *totals, bool has_found, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};

    if (call->json)
        log_line("%s", totals);
    else
        buffer_printf(&line, "%s\n", totals);
    return command_print(&line, err) < 0 ? -1 : has_found ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int check_mode(const struct invocation *call, struct error *err)
{
    const struct audit_options *options = call->options;
    const struct source_options *source = &options->run.source;
    const struct filter_options *filter = &source->filter;
    bool is_of_tasks = options->against.count > 0 || options->probes.count > 0 || source->data ||
                       source->limit > 0 || filter->sample > 0 ||
                       filter->include.count + filter->exclude.count + filter->tags.count > 0;

    if (options->stored_run && (options->live || is_of_tasks || call->arguments.count > 0))
        return error_set(err, ERROR_INPUT,
                         "--run takes no target, filter or probe, and no --against or --against-live");
    if (options->live && (is_of_tasks || call->arguments.count != 1))
        return error_set(err, ERROR_INPUT,
                         "--against-live takes one app or world, and no filter, probe or --against");
    if (!options->live && (options->role || options->ignored.count > 0))
        return error_set(err, ERROR_INPUT, "--ignore and --role are for --against-live");
    if (!options->stored_run && call->arguments.count == 0)
        return error_set(err, ERROR_INPUT,
                         "an argument is missing; usage: rollcage audit TARGET..., or --run RUN");
    if (options->against.count == 0 && string_list_has(&options->probes, PROBE_CONTAMINATION))
        return error_set(err, ERROR_INPUT, "the probe " PROBE_CONTAMINATION " needs --against FILE");
    return 0;
}

static bool probes_graders(const struct audit_options *options)
{
    for (size_t i = 0; i < options->probes.count; i++) {
        if (!overlap_has_probe(options->probes.items[i]))
            return true;
    }
    return options->probes.count == 0 && options->against.count == 0;
}

static void run_mode(void *argument)
{
    struct mode *mode = argument;

    mode->status = mode->run(mode->call, mode->err);
}

static int run_audit(struct invocation *call, struct error *err)
{
    const struct audit_options *options = call->options;
    struct mode mode = {options->stored_run ? audit_stored_run
                        : options->live     ? audit_live
                                            : audit_overlap,
                        call, err, 0};

    if (check_mode(call, err) < 0)
        return -1;
    if (mode.run == audit_overlap && probes_graders(options))
        return audit_graders(call, err);

    int signal_number = interrupt_guard(run_mode, &mode);

    return signal_number == 0 ? mode.status : EXIT_SIGNAL_BASE + signal_number;
}

const struct command audit_command = {
    .name = "audit",
    .arguments = "TARGET...",
    .has_targets = true,
    .most_arguments = ANY_NUMBER,
    .summary = "Look for ways to earn a task's reward without doing its work.",
    .details = "Takes targets and filters as `run` does. The status is 1 if anything is found.",
    .flags = flags,
    .options_size = sizeof(struct audit_options),
    .json_help = "Print a line of JSON for each task, flagged episode or difference, and the totals on "
                 "standard error.",
    .needs = NEEDS_IDENTITY,
    .run = run_audit,
};
