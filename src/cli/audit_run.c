/* `rollcage audit --run`: flagged episodes, and then the tasks that teach nothing. */
#include <inttypes.h>

#include "audit/conduct.h"
#include "base/fiber.h"
#include "base/log.h"
#include "cli/audit.h"
#include "episode/view.h"
#include "rollout/journal_fetch.h"
#include "rollout/tallies.h"

/* With fewer, a task that is solved half the time often gives one reward by chance. */
#define LEAST_SCORED 4
#define LINE_LIMIT 300

enum verdict {
    VERDICT_VARIED,
    VERDICT_TOO_FEW,
    VERDICT_ALWAYS,
    VERDICT_NEVER,
    VERDICT_SAME,
    VERDICT_COUNT,
};

static const struct {
    const char *name;
    const char *words;
} verdicts[VERDICT_COUNT] = {
    [VERDICT_VARIED] = {"varied", "with varied rewards"},
    [VERDICT_TOO_FEW] = {"too-few", "with too few scored episodes to tell"},
    [VERDICT_ALWAYS] = {"always-solved", "always solved"},
    [VERDICT_NEVER] = {"never-solved", "never solved"},
    [VERDICT_SAME] = {"same-reward", "always given the same reward"},
};

struct review {
    const struct invocation *call;
    struct catalog *catalog;
    struct run_record run;
    struct string_list agents;
    uint64_t episodes;
    uint64_t flagged;
    uint64_t by_verdict[VERDICT_COUNT];
};

static void add_json_line(struct buffer *page, json_t *object)
{
    json_write(page, object);
    buffer_append_string(page, "\n");
    json_decref(object);
}

static void describe_episode(struct buffer *page, const struct outcome *outcome, const json_t *flags)
{
    size_t index;
    json_t *flag;

    buffer_printf(page, "%s  ", outcome->episode);
    view_inline(page, outcome->task, LINE_LIMIT);
    if (outcome->status == STATUS_SCORED)
        buffer_printf(page, "  reward %g\n", outcome->reward);
    else
        buffer_printf(page, "  %s\n", status_name(outcome->status));
    json_array_foreach (flags, index, flag) {
        const json_t *event = json_object_get(flag, "event");
        double more = json_member_number(flag, "count", 1) - 1;

        buffer_printf(page, "  %-20s", json_member_string(flag, "flag"));
        if (json_is_integer(event))
            buffer_printf(page, "event %lld: ", json_integer_value(event));
        view_inline(page, json_member_string(flag, "detail"), LINE_LIMIT);
        buffer_printf(page, more > 0 ? " (and %.0f more)\n" : "\n", more);
    }
}

static int review_episode(struct review *review, const struct outcome_line *line, struct buffer *page,
                          struct error *err)
{
    AUTO(outcome_free) struct outcome listed = {0};
    AUTO(episode_free) struct episode episode = {0};
    const struct outcome *outcome = &episode.outcome;

    if (outcome_parse(&listed, line->json, err) < 0 ||
        journal_read_episode(review->catalog, listed.episode, &episode, err) < 0)
        return -1;

    AUTO_JSON json_t *flags = conduct_flags(review->catalog, &episode, err);

    review->episodes++;
    if (json_array_size(flags) == 0)
        return flags ? 0 : -1;
    review->flagged++;
    if (review->call->json)
        add_json_line(page,
                      json_pack("{s:s, s:o, s:o, s:s, s:o, s:O}", "episode", outcome->episode, "task",
                                json_from_text(outcome->task), "agent", json_from_text(outcome->agent),
                                "status", status_name(outcome->status), "reward",
                                outcome->status == STATUS_SCORED ? json_real(outcome->reward) : json_null(),
                                "flags", flags));
    else
        describe_episode(page, outcome, flags);
    return 0;
}

/* A page at a time, so that a slow reader of our output holds nothing of the catalog. */
static int review_episodes(struct review *review, struct error *err)
{
    for (uint64_t next = 0; !fiber_offload_cancelled();) {
        AUTO_OUTCOME_LINES struct outcome_lines lines = {0};
        AUTO_BUFFER struct buffer page = {0};

        if (journal_read_lines(review->catalog, &review->run, next, false, &lines, err) < 0)
            return -1;
        if (lines.count == 0)
            return 0;
        for (size_t i = 0; i < lines.count; i++) {
            if (review_episode(review, &lines.items[i], &page, err) < 0)
                return -1;
        }
        if (command_print(&page, err) < 0)
            return -1;
        next = lines.items[lines.count - 1].position + 1;
    }
    return error_set(err, ERROR_CANCELLED, "cancelled");
}

/* Rewards that differ teach something, even if none of them is full. */
static enum verdict verdict_of(const struct task_tally *tally)
{
    if (tally->lowest < tally->highest)
        return VERDICT_VARIED;
    if (tally->scored < LEAST_SCORED)
        return VERDICT_TOO_FEW;
    return tally->solved > 0 ? VERDICT_ALWAYS : tally->highest <= 0 ? VERDICT_NEVER : VERDICT_SAME;
}

static void review_task(struct review *review, const struct task_tally *tally, const char *agent,
                        struct buffer *page)
{
    enum verdict verdict = verdict_of(tally);

    review->by_verdict[verdict]++;
    if (review->call->json) {
        add_json_line(page, json_pack("{s:o, s:o, s:s, s:I, s:I, s:I}", "task", json_from_text(tally->task),
                                      "agent", json_from_text(agent), "verdict", verdicts[verdict].name,
                                      "episodes", (json_int_t)tally->episodes, "scored",
                                      (json_int_t)tally->scored, "solved", (json_int_t)tally->solved));
    } else if (verdict >= VERDICT_ALWAYS) {
        view_inline(page, tally->task, LINE_LIMIT);
        buffer_printf(page, ": %s%s", verdicts[verdict].words, review->agents.count > 1 ? " by " : "");
        view_inline(page, review->agents.count > 1 ? agent : "", LINE_LIMIT);
        buffer_printf(page, ", with %g in all %" PRIu64 " scored episodes\n", tally->highest, tally->scored);
    }
}

static int review_tasks(struct review *review, size_t agent, struct error *err)
{
    AUTO_FREE char *after = copy_string("");

    while (!fiber_offload_cancelled()) {
        AUTO(task_tallies_free) struct task_tallies tallies = {0};
        AUTO_BUFFER struct buffer page = {0};

        if (task_tallies_read(&tallies, review->catalog, &review->run, agent, after, err) < 0)
            return -1;
        if (tallies.count == 0)
            return 0;
        for (size_t i = 0; i < tallies.count; i++)
            review_task(review, &tallies.items[i], review->agents.items[agent], &page);
        if (command_print(&page, err) < 0)
            return -1;
        free(after);
        after = take_pointer(&tallies.items[tallies.count - 1].task);
    }
    return error_set(err, ERROR_CANCELLED, "cancelled");
}

static int conclude(const struct review *review, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};
    uint64_t found = review->flagged;
    const char *separator = "; tasks: ";

    buffer_printf(&line, "%" PRIu64 " of %" PRIu64 " episodes flagged", review->flagged, review->episodes);
    for (int verdict = VERDICT_COUNT - 1; verdict >= 0; verdict--) {
        if (review->by_verdict[verdict] == 0)
            continue;
        buffer_printf(&line, "%s%" PRIu64 " %s", separator, review->by_verdict[verdict],
                      verdicts[verdict].words);
        if (verdict == VERDICT_TOO_FEW)
            buffer_printf(&line, " (it takes %d)", LEAST_SCORED);
        found += verdict >= VERDICT_ALWAYS ? review->by_verdict[verdict] : 0;
        separator = ", ";
    }
    return audit_conclude(review->call, line.data, found > 0, err);
}

/* Offloaded. */
static int review_run(void *argument, struct error *err)
{
    struct review *review = argument;
    const struct audit_options *options = review->call->options;
    char id[ID_SIZE];

    if (journal_find_id(review->catalog, options->stored_run, id, NULL, err) < 0 ||
        journal_read_run(review->catalog, id, &review->run, err) < 0 || review_episodes(review, err) < 0)
        return -1;
    run_options_agents(&review->run.options, &review->agents);
    for (size_t agent = 0; agent < review->agents.count; agent++) {
        if (review_tasks(review, agent, err) < 0)
            return -1;
    }
    return 0;
}

int audit_stored_run(struct invocation *call, struct error *err)
{
    struct review review = {.call = call, .catalog = command_open_catalog(call, err)};

    if (!review.catalog)
        return -1;

    int status = fiber_offload_long(review_run, &review, err) < 0 ? -1 : conclude(&review, err);

    string_list_free(&review.agents);
    run_record_free(&review.run);
    catalog_close(review.catalog);
    return status;
}
