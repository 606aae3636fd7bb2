#include <string.h>

#include "cli/command.h"
#include "cli/report.h"
#include "cli/show_live.h"
#include "episode/atif.h"
#include "episode/trajectory_json.h"
#include "episode/view.h"
#include "rollout/journal_fetch.h"

struct show_options {
    const char *format;
    bool latest;
    bool live;
};

static json_t *episode_to_json(const struct episode *episode)
{
    json_t *events = json_array();

    for (size_t id = 0; id < episode->trajectory.count; id++)
        json_array_append_new(events, event_to_json(&episode->trajectory, id));
    return json_pack("{s:o, s:o}", "outcome", outcome_to_json(&episode->outcome), "events", events);
}

static int show_episode(struct catalog *catalog, const char *id, const char *format, struct error *err)
{
    AUTO(episode_free) struct episode episode = {0};
    AUTO_BUFFER struct buffer page = {0};

    if (journal_read_episode(catalog, id, &episode, err) < 0)
        return -1;
    if (strcmp(format, "text") == 0) {
        view_episode(&page, &episode);
    } else {
        AUTO_JSON json_t *document =
            strcmp(format, "atif") == 0 ? atif_from_episode(&episode) : episode_to_json(&episode);

        json_write(&page, document);
        buffer_append_string(&page, "\n");
    }
    return command_print(&page, err);
}

/* Reads a page at a time, so that a slow reader of our output holds nothing of the catalog. */
static int print_outcomes_of(struct catalog *catalog, const struct run_record *run, bool latest,
                             struct error *err)
{
    for (uint64_t next = 0;;) {
        AUTO_OUTCOME_LINES struct outcome_lines lines = {0};
        AUTO_BUFFER struct buffer page = {0};

        if (journal_read_lines(catalog, run, next, latest, &lines, err) < 0)
            return -1;
        if (lines.count == 0)
            return 0;
        for (size_t i = 0; i < lines.count; i++)
            buffer_printf(&page, "%s\n", lines.items[i].json);
        if (command_print(&page, err) < 0)
            return -1;
        next = lines.items[lines.count - 1].position + 1;
    }
}

static int print_flights(json_t *live, struct error *err)
{
    if (json_member_number(live, "in_flight", 0) == 0)
        return 0;

    AUTO_JSON json_t *line = json_pack("{s:O}", "live", live);
    AUTO_BUFFER struct buffer page = {0};

    json_write(&page, line);
    buffer_append_string(&page, "\n");
    return command_print(&page, err);
}

static int show_run(struct catalog *catalog, const char *home, const char *id,
                    const struct show_options *options, struct error *err)
{
    AUTO_RUN_RECORD struct run_record run = {0};
    AUTO_SUMMARY struct summary summary = {0};
    AUTO_BUFFER struct buffer page = {0};

    if (strcmp(options->format, "atif") == 0)
        return error_set(err, ERROR_INPUT,
                         "%s is a run, and ATIF holds one episode; --format json lists its episodes", id);

    bool is_json = strcmp(options->format, "json") == 0;
    /* Before the journal, so that an episode which ends meanwhile is not missed. */
    AUTO_JSON json_t *live = options->live || !is_json ? show_live_read_run(home, id) : NULL;

    if (journal_read_run(catalog, id, &run, err) < 0)
        return -1;
    if (is_json)
        return print_outcomes_of(catalog, &run, options->latest, err) < 0 ? -1 : print_flights(live, err);
    if (summary_read(&summary, catalog, &run, err) < 0)
        return -1;
    report_summary(&page, &run, &summary, NULL, live != NULL);
    if (live)
        show_live_write_run(&page, live);
    return command_print(&page, err);
}

static int show(struct catalog *catalog, const char *home, const char *prefix,
                const struct show_options *options, struct error *err)
{
    char id[ID_SIZE] = "";
    bool is_run = false;

    if (journal_complete_id(catalog, prefix, id, &is_run, err) < 0) {
        int shown = err->kind == ERROR_INPUT && !id[0]
                        ? show_live_episode(catalog, home, prefix, options->format, err)
                        : -1;

        if (shown != 0)
            return shown < 0 ? -1 : 0;
    }
    /* It may have ended just now, or be another home's. */
    if (journal_find_id(catalog, prefix, id, &is_run, err) < 0)
        return -1;
    return is_run ? show_run(catalog, home, id, options, err)
                  : show_episode(catalog, id, options->format, err);
}

static int run_show(struct invocation *call, struct error *err)
{
    struct show_options *options = call->options;
    struct catalog *catalog = command_open_catalog(call, err);

    if (!catalog)
        return -1;
    if (call->json)
        options->format = "json";

    int result = show(catalog, call->settings.home, call->arguments.items[0], options, err);

    catalog_close(catalog);
    return result;
}

static const struct parameter show_flags[] = {
    {.name = "format",
     .type = PARAMETER_TEXT,
     .offset = offsetof(struct show_options, format),
     .placeholder = "text|atif|json",
     .fallback = "text",
     .help = "For a run, json prints its outcomes, a line each."},
    {.name = "latest",
     .offset = offsetof(struct show_options, latest),
     .help = "Of a run's outcomes, leave out those that a later attempt replaced."},
    {.name = "live",
     .offset = offsetof(struct show_options, live),
     .help = "After a run's outcomes, print a line with the episodes that are in flight, if any are."},
    {0},
};

const struct command show_command = {
    .name = "show",
    .arguments = "EPISODE|RUN",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "Show an episode's outcome and trajectory, or a run's summary.",
    .details = "Give the id, or enough of its start to tell it from the others. What is still running is "
               "shown as far as it has come.",
    .flags = show_flags,
    .options_size = sizeof(struct show_options),
    .json_help = "The same as --format json.",
    .needs = NEEDS_SETTINGS,
    .run = run_show,
};
