#include "cli/report.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "episode/view.h"

#define LABEL "  %-13s"
#define ERROR_LIMIT 240
#define NARROWEST_BAR 8
#define WIDEST_BAR 30
#define FEWEST_DECIMALS 3
#define MOST_DECIMALS 9

static void write_duration(struct buffer *text, double seconds)
{
    uint64_t whole = (uint64_t)ceil(seconds);

    if (whole < 60)
        buffer_printf(text, "%" PRIu64 " s", whole);
    else if (whole < 3600)
        buffer_printf(text, "%" PRIu64 " min %" PRIu64 " s", whole / 60, whole % 60);
    else
        buffer_printf(text, "%" PRIu64 " h %" PRIu64 " min", whole / 3600, whole % 3600 / 60);
}

static void write_rate(struct buffer *text, double per_second)
{
    double rate = per_second < 1 ? per_second * 60 : per_second;

    buffer_printf(text, "%.*f/%s", rate < 100 ? 1 : 0, rate, per_second < 1 ? "min" : "s");
}

void report_progress(struct buffer *line, const struct progress *progress, uint64_t total, double seconds,
                     size_t width)
{
    AUTO_BUFFER struct buffer figures = {0};
    uint64_t ended = MIN(progress->ended, total);

    buffer_printf(&figures, "%" PRIu64 "/%" PRIu64 "  ", ended, total);
    if (ended > 0) {
        write_rate(&figures, (double)ended / seconds);
        buffer_append_string(&figures, "  ");
        write_duration(&figures, seconds / (double)ended * (double)(total - ended));
        buffer_append_string(&figures, " left");
    } else {
        write_duration(&figures, seconds);
        buffer_append_string(&figures, " so far");
    }
    if (progress->by_status[STATUS_ERROR] > 0)
        buffer_printf(&figures, "  %" PRIu64 " in error", progress->by_status[STATUS_ERROR]);
    if (progress->fetching > 0)
        buffer_printf(&figures, "  fetching for %" PRIu64, progress->fetching);

    /* A line that reached the last column would wrap, and could no longer be replaced. */
    size_t room = width - 1;
    size_t frame = sizeof "[] " - 1;

    if (figures.size + frame + NARROWEST_BAR <= room) {
        size_t cells = MIN(WIDEST_BAR, room - frame - figures.size);

        buffer_append_string(line, "[");
        for (size_t i = 0; i < cells; i++)
            buffer_append_string(line, (i + 1) * total <= ended * cells ? "#" : "-");
        buffer_append_string(line, "] ");
    }
    buffer_append(line, figures.data, MIN(figures.size, room));
}

/* Adds "3 name" to a list with commas, unless the count is 0. */
static void add_count(struct buffer *list, uint64_t count, const char *name)
{
    if (count > 0)
        buffer_printf(list, "%s%" PRIu64 " %s", list->size ? ", " : "", count, name);
}

static void write_headline(struct buffer *page, const char *noun, const char *name,
                           const struct summary *summary)
{
    AUTO_BUFFER struct buffer others = {0};

    buffer_printf(page, "%s ", noun);
    view_inline(page, name, ERROR_LIMIT);
    buffer_printf(page, ": %" PRIu64 " scored of %" PRIu64, summary->by_status[STATUS_SCORED],
                  summary->attempted);
    add_count(&others, summary->by_status[STATUS_UNSCORED], "unscored");
    add_count(&others, summary->by_status[STATUS_ERROR], "in error");
    add_count(&others, summary->by_status[STATUS_CANCELLED], "cancelled");
    if (others.size > 0)
        buffer_printf(page, " (%s)", others.data);
    if (summary->not_started > 0)
        buffer_printf(page, "; %" PRIu64 " more still to play", summary->not_started);
    buffer_append_string(page, "\n");
}

void report_reward(struct buffer *page, double value, int decimals)
{
    bool is_plain = value == 0 || (fabs(value) >= pow(10, -decimals) && fabs(value) < 1e9);

    buffer_printf(page, is_plain ? "%.*f" : "%.*g", decimals, value);
}

static void write_mean(struct buffer *page, const struct statistics *rewards)
{
    struct interval interval;
    bool has_interval = statistics_interval(rewards, &interval);
    int decimals = FEWEST_DECIMALS;

    /* A narrow interval must not be rounded to a point. */
    while (has_interval && decimals < MOST_DECIMALS && interval.high - interval.low < 2 * pow(10, -decimals))
        decimals++;
    buffer_printf(page, LABEL, "mean reward");
    report_reward(page, statistics_mean(rewards), decimals);
    if (!has_interval) {
        buffer_printf(page, " (no interval: %s)\n",
                      rewards->count == 1 ? "one reward" : "every reward is the same");
        return;
    }
    buffer_append_string(page, " (95% interval ");
    report_reward(page, interval.low, decimals);
    buffer_append_string(page, " to ");
    report_reward(page, interval.high, decimals);
    buffer_printf(page, "%s)\n", statistics_clustered(rewards) ? ", clustered by task" : "");
}

static void write_pass_rates(struct buffer *page, const struct statistics *rewards)
{
    for (size_t i = 0; i < rewards->pass_rate_count; i++) {
        const struct pass_rate *rate = &rewards->pass_rates[i];
        AUTO_FREE char *label = format_string("pass@%" PRIu64, rate->k);

        if (rate->tasks == 0) {
            buffer_printf(page, LABEL "unknown: no task has %" PRIu64 " scored\n", label, rate->k);
            return;
        }
        buffer_printf(page, LABEL "%.3f over %" PRIu64 " task%s", label, rate->total / (double)rate->tasks,
                      rate->tasks, rate->tasks == 1 ? "" : "s");
        if (rate->tasks < rewards->tasks)
            buffer_printf(page, " (%" PRIu64 " left out, with fewer than %" PRIu64 " scored)",
                          rewards->tasks - rate->tasks, rate->k);
        buffer_append_string(page, "\n");
    }
}

static void write_endings(struct buffer *page, const struct summary *summary)
{
    AUTO_BUFFER struct buffer stops = {0};
    AUTO_BUFFER struct buffer faults = {0};

    for (enum stop_reason stop = STOP_DONE; stop < STOP_COUNT; stop++)
        add_count(&stops, summary->by_stop[stop], stop_name(stop));
    for (enum fault fault = FAULT_AGENT; fault < FAULT_COUNT; fault++)
        add_count(&faults, summary->by_fault[fault], fault_name(fault));
    if (stops.size > 0)
        buffer_printf(page, LABEL "%s\n", "stops", stops.data);
    buffer_printf(page, LABEL "%s\n", "faults", faults.size > 0 ? faults.data : "none");
    for (size_t i = 0; i < summary->error_count; i++) {
        const struct common_error *error = &summary->errors[i];

        buffer_printf(page, LABEL "%" PRIu64 " x ", i == 0 ? "errors" : "", error->count);
        if (error->fault != FAULT_NONE)
            buffer_printf(page, "%s: ", fault_name(error->fault));
        view_inline(page, error->message, ERROR_LIMIT);
        buffer_append_string(page, "\n");
    }
}

static void write_pace(struct buffer *page, const struct pace *pace)
{
    buffer_printf(page, LABEL "%" PRIu64 " episode%s in ", "rate", pace->episodes,
                  pace->episodes == 1 ? "" : "s");
    if (pace->seconds < 60)
        buffer_printf(page, "%.2f s", pace->seconds);
    else
        write_duration(page, pace->seconds);
    buffer_append_string(page, ", ");
    write_rate(page, (double)pace->episodes / pace->seconds);
    buffer_append_string(page, "\n");
}

static void write_next_steps(struct buffer *page, const struct run_record *run, const struct summary *summary,
                             bool is_running)
{
    const char *label = "next";

    if (summary->by_agent) {
        buffer_printf(page, LABEL "rollcage compare %s # the agents, pair by pair\n", label, run->id);
        label = "";
    }
    if (summary->error_count > 0) {
        buffer_printf(page, LABEL "rollcage show %s    # the commonest error\n", label,
                      summary->errors[0].episode);
        label = "";
    } else if (summary->example[0]) {
        bool is_lowest = summary->rewards.lowest < summary->rewards.highest;

        buffer_printf(page, LABEL "rollcage show %s    # %s\n", label, summary->example,
                      is_lowest ? "the episode with the lowest reward" : "an episode, step by step");
        label = "";
    }
    if (!is_running && summary_unfinished(summary) > 0 && !environment_get(&run->options, REGRADE_OPTION) &&
        !environment_get(&run->options, SERVED_OPTION))
        buffer_printf(page, LABEL "rollcage resume %s  # plays the %" PRIu64 " unfinished\n", label, run->id,
                      summary_unfinished(summary));
}

static void write_figures(struct buffer *page, const struct summary *summary)
{
    if (summary->rewards.count > 0) {
        write_mean(page, &summary->rewards);
        write_pass_rates(page, &summary->rewards);
    }
    write_endings(page, summary);
    if (summary->usage.input_tokens > 0 || summary->usage.output_tokens > 0) {
        buffer_printf(page, LABEL, "usage");
        view_usage(page, &summary->usage);
        buffer_append_string(page, "\n");
    }
}

void report_summary(struct buffer *page, const struct run_record *run, const struct summary *summary,
                    const struct pace *pace, bool is_running)
{
    for (size_t i = 0; summary->by_agent && i < summary->agents.count; i++) {
        write_headline(page, "agent", summary->agents.items[i], &summary->by_agent[i]);
        write_figures(page, &summary->by_agent[i]);
    }
    write_headline(page, "run", run->id, summary);
    if (!summary->by_agent)
        write_figures(page, summary);
    if (pace && pace->episodes > 0)
        write_pace(page, pace);
    write_next_steps(page, run, summary, is_running);
}
