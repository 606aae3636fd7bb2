#include "cli/compare_report.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cli/report.h"
#include "episode/view.h"

#define LABEL "  %-13s"
#define COLUMNS "  %10s  %-18s  %7s  %7s  %5s  %6s  "
#define NAME_LIMIT 240
#define DECIMALS 3

static char *format_mean(const struct moments *moments, bool with_sign)
{
    struct buffer text = {0};

    if (moments->count == 0)
        return copy_string("-");
    buffer_append_string(&text, with_sign && moments->mean > 0 ? "+" : "");
    report_reward(&text, moments->mean, DECIMALS);
    return buffer_take(&text);
}

/* NULL if there is none. */
static char *format_interval(const struct differences *rewards)
{
    struct buffer text = {0};
    struct interval interval;

    if (!differences_interval(rewards, &interval))
        return NULL;
    report_reward(&text, interval.low, DECIMALS);
    buffer_append_string(&text, " to ");
    report_reward(&text, interval.high, DECIMALS);
    return buffer_take(&text);
}

static void write_sides(struct buffer *page, const struct compared *compared)
{
    for (size_t i = 0; i < 2; i++) {
        buffer_printf(page, "%s: ", i == 0 ? "A" : "B");
        view_inline(page, compared->agents[i], NAME_LIMIT);
        buffer_printf(page, " in run %s\n", compared->sides[i].run->id);
    }
}

static void write_difference(struct buffer *page, const struct differences *rewards)
{
    AUTO_FREE char *first = format_mean(&rewards->first, false);
    AUTO_FREE char *second = format_mean(&rewards->second, false);
    AUTO_FREE char *difference = format_mean(&rewards->difference, true);
    AUTO_FREE char *interval = format_interval(rewards);
    uint64_t tasks = rewards->difference.count;

    if (rewards->pairs == 0) {
        buffer_printf(page, LABEL "unknown: no pair has two rewards\n", "B - A");
        return;
    }
    buffer_printf(page, LABEL "%s", "B - A", difference);
    if (interval)
        buffer_printf(page, " (95%% interval %s%s)\n", interval,
                      tasks > 1 && rewards->pairs > tasks ? ", clustered by task" : "");
    else
        buffer_printf(page, " (no interval: %s)\n",
                      rewards->pairs == 1 ? "one pair" : "the difference never varies");
    buffer_printf(page, LABEL "A %s, B %s\n", "mean reward", first, second);
    buffer_printf(page, LABEL "%" PRIu64 " scored, of %" PRIu64 " task%s\n", "pairs", rewards->pairs, tasks,
                  tasks == 1 ? "" : "s");
}

static void write_cautions(struct buffer *page, const struct compared *compared)
{
    const struct pairing *all = &compared->comparison.all;

    if (all->broken == 0)
        buffer_printf(page, LABEL "none\n", "broken");
    else
        buffer_printf(page, LABEL "%" PRIu64 " left out for errors: %" PRIu64 " of A, %" PRIu64 " of B\n",
                      "broken", all->broken, all->errors[0], all->errors[1]);
    if (all->unscored > 0)
        buffer_printf(page, LABEL "%" PRIu64 " left out\n", "unscored", all->unscored);
    if (all->unpaired > 0)
        buffer_printf(page, LABEL "%" PRIu64 " left out, which a side has not played to the end\n",
                      "unpaired", all->unpaired);
    if (all->changed > 0)
        buffer_printf(page, LABEL "A and B played different versions of %" PRIu64 " task%s\n", "versions",
                      all->changed, all->changed == 1 ? "" : "s");
    if (!comparison_has_same_seed(compared))
        buffer_printf(page, LABEL "the runs have different seeds, so a pair shares only its task\n", "seeds");
}

static int by_size_of_difference(const void *left, const void *right)
{
    const struct pairing *one = left;
    const struct pairing *other = right;
    double excess = fabs(other->rewards.difference.mean) - fabs(one->rewards.difference.mean);

    if (excess > 0 || excess < 0)
        return excess > 0 ? 1 : -1;
    return strcmp(one->task, other->task);
}

static void write_task(struct buffer *page, const struct pairing *task)
{
    AUTO_FREE char *first = format_mean(&task->rewards.first, false);
    AUTO_FREE char *second = format_mean(&task->rewards.second, false);
    AUTO_FREE char *difference = format_mean(&task->rewards.difference, true);
    AUTO_FREE char *interval = format_interval(&task->rewards);
    AUTO_FREE char *pairs = format_string("%" PRIu64, task->rewards.pairs);
    AUTO_FREE char *broken = format_string("%" PRIu64, task->broken);

    buffer_printf(page, COLUMNS, difference, interval ? interval : "-", first, second, pairs, broken);
    view_inline(page, task->task, NAME_LIMIT);
    buffer_append_string(page, task->changed ? " (versions differ)\n" : "\n");
}

void compare_report_text(struct buffer *page, struct compared *compared, uint64_t limit)
{
    struct comparison *comparison = &compared->comparison;

    write_sides(page, compared);
    write_difference(page, &comparison->all.rewards);
    write_cautions(page, compared);
    if (comparison->task_count == 0 || limit == 0)
        return;
    qsort(comparison->tasks, comparison->task_count, sizeof *comparison->tasks, by_size_of_difference);
    buffer_printf(page, "\n" COLUMNS "TASK\n", "B - A", "95% INTERVAL", "A", "B", "PAIRS", "BROKEN");
    for (size_t i = 0; i < comparison->task_count && i < limit; i++)
        write_task(page, &comparison->tasks[i]);
    if (comparison->task_count > limit)
        buffer_printf(page, "  and %" PRIu64 " more, which --limit or --json lists\n",
                      comparison->task_count - limit);
}
