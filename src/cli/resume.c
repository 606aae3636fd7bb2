#include <inttypes.h>

#include "base/log.h"
#include "cli/console.h"

struct resume_options {
    bool rerun_changed;
    uint64_t parallel;
    const char *cluster;
    uint64_t node_parallel;
    const char *base_url;
    const char *extra_body;
    const char *judge_base_url;

    struct string_list changes; /* Those of the above that replace an option of the run. */
};

static const struct parameter resume_flags[] = {
    {.name = "rerun-changed",
     .offset = offsetof(struct resume_options, rerun_changed),
     .help = "Also play finished episodes again if their task or the agent's script has changed."},
    {.name = "parallel",
     .letter = 'j',
     .type = PARAMETER_COUNT,
     .offset = offsetof(struct resume_options, parallel),
     .placeholder = "N",
     .least = 1,
     .most = MOST_PARALLEL,
     .help = "Episodes at once, in place of the run's own number."},
    {.name = "cluster",
     .type = PARAMETER_TEXT,
     .offset = offsetof(struct resume_options, cluster),
     .placeholder = "ADDRESS",
     .help = "The Ray cluster, or none, in place of the run's own."},
    {.name = "node-parallel",
     .type = PARAMETER_COUNT,
     .offset = offsetof(struct resume_options, node_parallel),
     .placeholder = "N",
     .least = 1,
     .most = MOST_PARALLEL,
     .help = "Episodes at once on each of its nodes."},
    {.name = "base-url",
     .type = PARAMETER_TEXT,
     .offset = offsetof(struct resume_options, base_url),
     .placeholder = "URL",
     .help = "The model server, in place of the run's own."},
    {.name = "extra-body",
     .type = PARAMETER_TEXT,
     .offset = offsetof(struct resume_options, extra_body),
     .placeholder = "JSON",
     .help = "The object to merge into model requests, in place of the run's own."},
    {.name = "judge-base-url",
     .type = PARAMETER_TEXT,
     .offset = offsetof(struct resume_options, judge_base_url),
     .placeholder = "URL",
     .help = "The judge's server, in place of the run's own."},
    {0},
};

static void announce(const struct run *run, bool rerun_changed)
{
    const struct survey *survey = &run->plan.survey;
    AUTO_FREE char *pace = run_describe_pace(run);

    if (survey->pending == 0)
        log_line("run %s: nothing is left to play", run->record.id);
    else
        log_line("run %s: resuming with %" PRIu64 " of %" PRIu64 " episodes to play, %s", run->record.id,
                 survey->pending, run->record.planned, pace);
    for (size_t i = 0; i < run->notes.count; i++)
        log_line("warning: %s", run->notes.items[i]);
    if (survey->outdated > 0 && !rerun_changed)
        log_line("keeping %" PRIu64 " finished outcome%s from before the change; --rerun-changed redoes %s",
                 survey->outdated, survey->outdated == 1 ? "" : "s", survey->outdated == 1 ? "it" : "them");
}

static int resume(struct run *run, const struct invocation *call, struct error *err)
{
    const struct resume_options *options = call->options;

    if (run_resume(run, call->arguments.items[0], &options->changes, options->rerun_changed, err) < 0)
        return -1;
    announce(run, options->rerun_changed);
    return 0;
}

static int run_resume_command(struct invocation *call, struct error *err)
{
    struct resume_options *options = call->options;

    for (const struct parameter *flag = resume_flags; flag->name; flag++) {
        AUTO_FREE char *value = parameter_format(flag, options);

        if (value && parameter_find(run_parameters, flag->name))
            environment_set(&options->changes, flag->name, value);
    }
    int status = console_play(call, resume, err);

    string_list_free(&options->changes);
    return status;
}

const struct command resume_command = {
    .name = "resume",
    .arguments = "RUN",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "Finish a run that was stopped or had errors.",
    .details =
        "Plays each episode that has no scored or unscored outcome, with the run's own options. RUN is its "
        "id, or enough of the start to tell it from the others.",
    .flags = resume_flags,
    .options_size = sizeof(struct resume_options),
    .json_help = JSON_OUTCOMES_HELP,
    .needs = NEEDS_IDENTITY,
    .run = run_resume_command,
};
