#include <inttypes.h>
#include <string.h>

#include "base/fiber.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/command.h"
#include "cli/interrupt.h"
#include "episode/view.h"
#include "rollout/regrade.h"

#define NAME_LIMIT 200
#define REASON_LIMIT 300

#define FLAG(flag_name, kind, member, value)                                                       \
    .name = (flag_name), .type = PARAMETER_##kind, .offset = offsetof(struct run_options, member), \
    .placeholder = (value)

/* Each takes the place of the run's own flag of that name. */
static const struct parameter regrade_flags[] = {
    {FLAG("parallel", COUNT, parallel, "N"), .letter = 'j', .least = 1, .most = MOST_PARALLEL,
     .help = "Episodes at once."},
    {FLAG("data", TEXT, source.data, "FILE"), .help = "The rows for a data-set task."},
    {FLAG("reward-key", TEXT, source.reward_key, "NAME"), .help = "Which named reward is the reward."},
    {FLAG("grader-timeout-multiplier", NUMBER, source.timeouts.grader, "X"), .least = 0.001, .most = 1e6,
     .help = "Multiply the time limits of grading."},
    {FLAG("judge", TEXT, judge.model, "NAME"), .help = "The model that judges rubrics."},
    {FLAG("judge-base-url", TEXT, judge.base_url, "URL"), .help = "Its server."},
    {FLAG("judge-api", TEXT, judge.api, "openai|anthropic|responses"), .help = "Its protocol."},
    {0},
};

struct tally {
    uint64_t episodes;
    uint64_t rose;
    uint64_t fell;
    uint64_t newly_scored;
    uint64_t refused;
    uint64_t failed;
    uint64_t pairs; /* Scored both times. */
    double sum_before;
    double sum_after;
};

struct session {
    const struct invocation *call;
    struct string_list targets;
    struct string_list changes;
    struct regrade regrade;
    struct tally tally;
    int status;
    struct error *err;
};

static bool is_scored(const json_t *outcome)
{
    return json_is_number(json_object_get(outcome, "reward"));
}

static bool has_status(const json_t *outcome, enum outcome_status status)
{
    return status_from_name(json_member_string(outcome, "status")) == status;
}

static const char *classify(struct tally *tally, const json_t *before, const json_t *after)
{
    double old = json_member_number(before, "reward", 0);
    double new = json_member_number(after, "reward", 0);

    tally->episodes++;
    if (has_status(after, STATUS_ERROR) && !json_member_string(after, "fault")) {
        tally->refused++;
        return "impossible";
    }
    if (has_status(after, STATUS_ERROR) || has_status(after, STATUS_CANCELLED)) {
        tally->failed++;
        return "error";
    }
    if (!is_scored(after))
        return "unscored";
    if (!is_scored(before)) {
        tally->newly_scored++;
        return "scored";
    }
    tally->pairs++;
    tally->sum_before += old;
    tally->sum_after += new;
    tally->rose += new > old;
    tally->fell += new < old;
    return new > old ? "rose" : new < old ? "fell" : "same";
}

/* A reward file's member is the score itself. NULL if there is no such score. */
static json_t *score_of(const json_t *outcome, const char *name)
{
    json_t *entry = json_object_get(json_object_get(outcome, "rewards"), name);
    json_t *score = json_is_object(entry) ? json_object_get(entry, "score") : entry;

    return json_is_number(score) || json_is_boolean(score) ? score : NULL;
}

/* {NAME: {before, after, reason}} for each named score that is not what it was. */
static json_t *list_moved_scores(const json_t *before, const json_t *after)
{
    AUTO_JSON json_t *names = json_object();
    json_t *moved = json_object();
    const char *name;
    json_t *entry;

    json_object_update(names, json_object_get(before, "rewards"));
    json_object_update(names, json_object_get(after, "rewards"));
    json_object_foreach (is_scored(after) ? names : NULL, name, entry) {
        json_t *old = score_of(before, name);
        json_t *new = score_of(after, name);

        if ((old || new) && !json_equal(old, new))
            json_object_set_new(moved, name,
                                json_pack("{s:O?, s:O?, s:O?}", "before", old, "after", new, "reason",
                                          new ? json_object_get(entry, "reason") : NULL));
    }
    return moved;
}

static void write_score(struct buffer *page, const json_t *score, const char *otherwise)
{
    if (json_is_number(score) || json_is_boolean(score))
        buffer_printf(page, "%.6g", json_is_true(score) ? 1 : json_number_value(score));
    else
        buffer_append_string(page, otherwise);
}

static void write_note(struct buffer *page, const char *text)
{
    if (!text)
        return;
    buffer_append_string(page, "  ");
    view_inline(page, text, REASON_LIMIT);
}

static void write_move(struct buffer *page, const json_t *before, const json_t *after, json_t *scores)
{
    const char *name;
    json_t *score;

    buffer_printf(page, "%s  ", json_member_string(before, "episode"));
    view_inline(page, json_member_string(before, "task"), NAME_LIMIT);
    buffer_append_string(page, "  ");
    write_score(page, json_object_get(before, "reward"), json_member_string(before, "status"));
    buffer_append_string(page, " -> ");
    write_score(page, json_object_get(after, "reward"), json_member_string(after, "status"));
    buffer_printf(page, "  %s", json_member_string(after, "episode"));
    write_note(page, json_member_string(after, "error"));
    if (is_scored(after) && json_member_string(after, "fault"))
        write_note(page, "the floor, as the grader gave no verdict");
    buffer_append_string(page, "\n");
    json_object_foreach (scores, name, score) {
        buffer_append_string(page, "    ");
        view_inline(page, name, NAME_LIMIT);
        buffer_append_string(page, ": ");
        write_score(page, json_object_get(score, "before"), "none");
        buffer_append_string(page, " -> ");
        write_score(page, json_object_get(score, "after"), "none");
        write_note(page, json_member_string(score, "reason"));
        buffer_append_string(page, "\n");
    }
}

static int report(void *context, json_t *before, json_t *after, struct error *err)
{
    struct session *session = context;
    const char *change = classify(&session->tally, before, after);
    AUTO_JSON json_t *scores = list_moved_scores(before, after);
    AUTO_BUFFER struct buffer page = {0};

    if (session->call->json) {
        AUTO_JSON json_t *line =
            json_pack("{s:O, s:s, s:O, s:O, s:O}", "task", json_object_get(after, "task"), "change", change,
                      "scores", scores, "before", before, "after", after);

        json_write(&page, line);
        buffer_append_string(&page, "\n");
    } else if (strcmp(change, "same") != 0 && (is_scored(before) || !has_status(after, STATUS_UNSCORED))) {
        write_move(&page, before, after, scores);
    }
    return page.size > 0 ? command_print_aside(&page, err) : 0;
}

static void write_summary(struct buffer *page, const struct regrade *regrade, const struct tally *tally)
{
    buffer_printf(page, "run %s: %" PRIu64 " regraded of %" PRIu64 ", from run %s\n", regrade->run.record.id,
                  tally->episodes - tally->refused - tally->failed, regrade->run.record.planned,
                  regrade->source.id);
    buffer_printf(page, "  rewards      %" PRIu64 " rose, %" PRIu64 " fell, %" PRIu64 " stayed", tally->rose,
                  tally->fell, tally->pairs - tally->rose - tally->fell);
    if (tally->newly_scored > 0)
        buffer_printf(page, ", %" PRIu64 " had none", tally->newly_scored);
    if (tally->pairs > 0)
        buffer_printf(page, "\n  mean reward  %.3f -> %.3f, over the %" PRIu64 " scored both times",
                      tally->sum_before / (double)tally->pairs, tally->sum_after / (double)tally->pairs,
                      tally->pairs);
    if (tally->refused + tally->failed > 0)
        buffer_printf(page, "\n  left over    %" PRIu64 " cannot be regraded, %" PRIu64 " ended in error",
                      tally->refused, tally->failed);
    buffer_append_string(page, "\n");
}

/* Returns the exit status, or -1. */
static int play(struct session *session, struct error *err)
{
    const struct string_list *notes = &session->regrade.run.notes;
    AUTO_BUFFER struct buffer page = {0};

    if (regrade_play(&session->regrade, report, session, err) < 0)
        return -1;
    for (size_t i = 0; i < notes->count; i++)
        log_line("%s", notes->items[i]);
    write_summary(&page, &session->regrade, &session->tally);
    if (session->call->json)
        write_all(STDERR_FILENO, page.data, page.size);
    else if (command_print(&page, err) < 0)
        return -1;
    return session->tally.refused + session->tally.failed > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void conduct(void *argument)
{
    struct session *session = argument;

    session->status = regrade_begin(&session->regrade, session->call->arguments.items[0], &session->targets,
                                    &session->changes, session->err);
    if (session->status == 0)
        session->status = play(session, session->err);
    regrade_close(&session->regrade);
}

static int run_regrade(struct invocation *call, struct error *err)
{
    struct session session = {
        .call = call, .regrade.run = {.settings = &call->settings, .identity = &call->identity}, .err = err};

    for (size_t i = 1; i < call->arguments.count; i++)
        string_list_add(&session.targets, call->arguments.items[i]);
    for (const struct parameter *flag = regrade_flags; flag->name; flag++) {
        AUTO_FREE char *value = parameter_format(flag, call->options);

        if (value)
            environment_set(&session.changes, flag->name, value);
    }

    int signal_number = interrupt_guard(conduct, &session);

    string_list_free(&session.targets);
    string_list_free(&session.changes);
    return signal_number == 0 ? session.status : EXIT_SIGNAL_BASE + signal_number;
}

const struct command regrade_command = {
    .name = "regrade",
    .arguments = "RUN|EPISODE [TARGET...]",
    .has_targets = true,
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .summary = "Grade stored episodes again, and show what moved.",
    .details =
        "No agent runs. The tasks are read as they are now, from the run's own targets unless you name "
        "others, and each flag takes the place of the run's own. The results are a new run, and the old "
        "one stays as it is. The status is 1 if an episode cannot be regraded or ends in error.",
    .flags = regrade_flags,
    .options_size = sizeof(struct run_options),
    .json_help = "Print a line of JSON for each episode, and the summary on standard error.",
    .needs = NEEDS_IDENTITY,
    .run = run_regrade,
};
