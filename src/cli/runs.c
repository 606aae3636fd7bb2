#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "cli/command.h"
#include "episode/view.h"
#include "rollout/options.h"
#include "rollout/summary.h"

#define NAME_LIMIT 120
#define NAMED_TARGETS 3
#define COLUMNS "%-16s  %-16.16s  %-16s  %-10s  %-11s  "

struct runs_options {
    uint64_t limit;
};

static void write_row(struct buffer *page, const struct run_record *run, const struct summary *summary)
{
    AUTO_STRINGS struct string_list targets = {0};
    AUTO_FREE char *scored =
        format_string("%" PRIu64 " of %" PRIu64, summary->by_status[STATUS_SCORED], summary->attempted);
    AUTO_FREE char *unfinished = format_string("%" PRIu64, summary_unfinished(summary));
    AUTO_FREE char *mean = format_string("%.4g", summary_mean(summary));
    char created[TIMESTAMP_SIZE];

    run_options_targets(&run->options, &targets);
    clock_format(run->created, created);
    buffer_printf(page, COLUMNS, run->id, created, scored, unfinished,
                  isnan(summary_mean(summary)) ? "-" : mean);
    for (size_t i = 0; i < summary->agents.count; i++) {
        buffer_append_string(page, i == 0 ? "" : ", ");
        view_inline(page, summary->agents.items[i], NAME_LIMIT);
    }
    for (size_t i = 0; i < targets.count && i < NAMED_TARGETS; i++) {
        buffer_append_string(page, i == 0 ? " on " : " ");
        view_inline(page, targets.items[i], NAME_LIMIT);
    }
    buffer_append_string(page, targets.count > NAMED_TARGETS ? " ...\n" : "\n");
}

static void write_json(struct buffer *page, const struct run_record *run, const struct summary *summary)
{
    AUTO_JSON json_t *object = summary_to_json(summary, run);

    json_write(page, object);
    buffer_append_string(page, "\n");
}

static int list_runs(struct catalog *catalog, const struct invocation *call, struct buffer *page,
                     struct error *err)
{
    AUTO_STRINGS struct string_list ids = {0};

    if (journal_list_runs(catalog, ((const struct runs_options *)call->options)->limit, &ids, err) < 0)
        return -1;
    if (!call->json)
        buffer_printf(page, COLUMNS "WHAT\n", "RUN", "BEGUN (UTC)", "SCORED", "UNFINISHED", "MEAN REWARD");
    for (size_t i = 0; i < ids.count; i++) {
        AUTO_RUN_RECORD struct run_record run = {0};
        AUTO_SUMMARY struct summary summary = {0};

        if (journal_read_run(catalog, ids.items[i], &run, err) < 0 ||
            summary_read(&summary, catalog, &run, err) < 0)
            return -1;
        if (call->json)
            write_json(page, &run, &summary);
        else
            write_row(page, &run, &summary);
    }
    return 0;
}

static int run_runs(struct invocation *call, struct error *err)
{
    struct catalog *catalog = command_open_catalog(call, err);
    AUTO_BUFFER struct buffer page = {0};

    if (!catalog)
        return -1;

    int result = list_runs(catalog, call, &page, err);

    catalog_close(catalog);
    return result < 0 ? -1 : command_print(&page, err);
}

static const struct parameter runs_flags[] = {
    {.name = "limit",
     .type = PARAMETER_COUNT,
     .offset = offsetof(struct runs_options, limit),
     .placeholder = "N",
     .fallback = "20",
     .least = 1,
     .help = "How many to list."},
    {0},
};

const struct command runs_command = {
    .name = "runs",
    .summary = "List the runs in the journal, newest first.",
    .flags = runs_flags,
    .options_size = sizeof(struct runs_options),
    .json_help = "Print each run as a line of JSON.",
    .needs = NEEDS_SETTINGS,
    .run = run_runs,
};
