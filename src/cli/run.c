#include <inttypes.h>

#include "base/log.h"
#include "cli/console.h"

static int begin(struct run *run, const struct invocation *call, struct error *err)
{
    struct run_options options = *(const struct run_options *)call->options;
    const struct survey *survey = &run->plan.survey;

    options.source.targets = &call->arguments;
    if (run_begin(run, &options, err) < 0)
        return -1;

    AUTO_FREE char *pace = run_describe_pace(run);

    log_line("run %s: %" PRIu64 " episode%s of %" PRIu64 " task%s, %s", run->record.id, survey->pending,
             survey->pending == 1 ? "" : "s", survey->tasks, survey->tasks == 1 ? "" : "s", pace);
    return 0;
}

static int run_run(struct invocation *call, struct error *err)
{
    return console_play(call, begin, err);
}

const struct command run_command = {
    .name = "run",
    .arguments = "TARGET...",
    .has_targets = true,
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .summary = "Play tasks with an agent, and grade each episode.",
    .details = "A target is a task folder, a folder of tasks, a bundle, a built-in bundle's name, "
               "oci://HOST/REPOSITORY:TAG or a git URL. Every task is "
               "checked before any runs. The flags from --base-url onwards are for model agents.",
    .flags = run_parameters,
    .options_size = sizeof(struct run_options),
    .json_help = JSON_OUTCOMES_HELP,
    .needs = NEEDS_IDENTITY,
    .run = run_run,
};
