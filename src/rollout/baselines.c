#include "rollout/baselines.h"

#include "base/path.h"
#include "base/text.h"
#include "rollout/journal.h"
#include "rollout/options.h"

#define NEWEST_RUNS 1000

/* One agent of one run. */
struct contender {
    int64_t run;
    size_t agent;
    json_t *who; /* Its `agent`, `model` and `note`. NULL once it has missed a task. */
    int64_t attempted;
    int64_t scored;
    double sum;
};

struct contest {
    struct catalog *catalog;
    struct contender *contenders; /* Newest first. */
    size_t count;
    size_t left;
    int64_t tasks;
};

static void contest_free(struct contest *contest)
{
    for (size_t i = 0; i < contest->count; i++)
        json_decref(contest->contenders[i].who);
    free(contest->contenders);
    catalog_close(contest->catalog);
}

/* With any of these, a reward is not that of the agent on the task as it is written. */
static bool is_comparable(const struct string_list *options)
{
    static const char *const others[] = {"from", "data", "reward-key", REGRADE_OPTION, SERVED_OPTION};

    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (environment_get(options, others[i]))
            return false;
    }
    return true;
}

/* A baseline may be published, so it has no path and no URL. */
static void append_agent(struct buffer *text, const char *agent)
{
    const char *file = agent_file(agent);

    if (file)
        buffer_printf(text, "%.*s%s", (int)(file - agent), agent, path_last_name(file));
    else
        buffer_append_string(text, starts_with(agent, "a2a:") ? "a2a" : agent);
}

/* The flags that bear on a score. Free text is only said to be there. */
static void write_note(struct buffer *note, const struct string_list *options)
{
    static const char *const shown[] = {"judge",      "max-cost",  "max-output-tokens",
                                        "max-tokens", "max-turns", "temperature",
                                        "top-k",      "top-p",     NULL};
    static const char *const named[] = {"extra-body", "network", "system-prompt", NULL};

    for (size_t i = 0; i < options->count; i++) {
        AUTO_FREE char *name = copy_string(options->items[i]);
        char *value = name;
        const char *gap = note->size > 0 ? " " : "";

        strsep(&value, "=");
        if (!value)
            continue;
        if (text_is_among(name, shown) || ends_with(name, "timeout-multiplier")) {
            buffer_printf(note, "%s--%s=%s", gap, name, value);
        } else if (text_is_among(name, named)) {
            buffer_printf(note, "%s--%s=...", gap, name);
        } else if (strcmp(name, "cast") == 0 && strchr(value, '=')) {
            buffer_printf(note, "%s--cast=%s=", gap, strsep(&value, "="));
            append_agent(note, value);
        }
    }
}

static void enter_run(struct contest *contest, const struct run_record *run)
{
    AUTO_STRINGS struct string_list agents = {0};
    AUTO_BUFFER struct buffer note = {0};
    const char *model = environment_get(&run->options, "model");

    run_options_agents(&run->options, &agents);
    write_note(&note, &run->options);
    for (size_t i = 0; i < agents.count; i++) {
        AUTO_BUFFER struct buffer name = {0};

        append_agent(&name, agents.items[i]);
        contest->contenders = grow_array(contest->contenders, contest->count, sizeof *contest->contenders);
        contest->contenders[contest->count++] =
            (struct contender){run->number, i,
                               .who = json_pack("{s:o, s:o*, s:o*}", "agent", json_from_text(name.data),
                                                "model", model ? json_from_text(model) : NULL, "note",
                                                note.size > 0 ? json_from_text(note.data) : NULL)};
        contest->left++;
    }
}

static int enter_runs(struct contest *contest, struct error *err)
{
    AUTO_STRINGS struct string_list ids = {0};

    if (journal_list_runs(contest->catalog, NEWEST_RUNS, &ids, err) < 0)
        return -1;
    for (size_t i = 0; i < ids.count; i++) {
        AUTO_RUN_RECORD struct run_record run = {0};

        if (journal_read_run(contest->catalog, ids.items[i], &run, err) < 0)
            return -1;
        if (is_comparable(&run.options))
            enter_run(contest, &run);
    }
    return 0;
}

static int add_rewards(struct contest *contest, struct contender *contender, const struct task *task,
                       struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        contest->catalog, err,
        "SELECT count(*), count(reward), total(reward) FROM episodes WHERE run = ? AND agent = ? AND task = ?"
        " AND task_version = ? AND status != 'cancelled' AND " IS_LATEST_ATTEMPT,
        "iiss", contender->run, (int64_t)contender->agent, task->name, task->version);

    if (catalog_step(contest->catalog, query, err) < 0)
        return -1;
    contender->attempted += sqlite3_column_int64(query, 0);
    contender->scored += sqlite3_column_int64(query, 1);
    contender->sum += sqlite3_column_double(query, 2);
    if (sqlite3_column_int64(query, 0) == 0) {
        json_decref(take_pointer(&contender->who));
        contest->left--;
    }
    return 0;
}

/* Returns 1 if every task was read, 0 if not, or -1. It reads no further once nobody is left. */
static int hold_contest(struct contest *contest, const char *folder, const struct settings *settings,
                        struct error *err)
{
    AUTO_STRINGS struct string_list targets = {0};

    string_list_add(&targets, folder);

    const struct source_options options = {.targets = &targets, .keeps_no_version = true};
    struct task_source *source = task_source_open(&options, settings, err);
    int more = source ? 1 : -1;
    int result = 0;

    while (more > 0 && result == 0 && contest->left > 0) {
        struct task *task = NULL;

        more = task_source_next(source, &task, err);
        contest->tasks += more > 0;
        for (size_t i = 0; more > 0 && result == 0 && i < contest->count; i++) {
            if (contest->contenders[i].who)
                result = add_rewards(contest, &contest->contenders[i], task, err);
        }
        task_release(task);
    }
    task_source_close(source);
    return result < 0 || (more < 0 && err->kind != ERROR_INPUT) ? -1 : more == 0;
}

/* Among runs that are alike, the one with the most scored episodes stands, and then the newest. The reward
 * has no say. */
static bool stands(const struct contest *contest, size_t index)
{
    const struct contender *one = &contest->contenders[index];

    if (!one->who || one->scored == 0)
        return false;
    for (size_t i = 0; i < contest->count; i++) {
        const struct contender *other = &contest->contenders[i];

        if (other->who && json_equal(other->who, one->who) &&
            (other->scored > one->scored || (other->scored == one->scored && i < index)))
            return false;
    }
    return true;
}

int baselines_measure(const char *folder, const char *source, const struct settings *settings,
                      json_t *baselines, struct error *err)
{
    AUTO(contest_free) struct contest contest = {.catalog = catalog_open(settings->home, err)};

    if (!contest.catalog || enter_runs(&contest, err) < 0)
        return -1;

    int is_whole = contest.left > 0 ? hold_contest(&contest, folder, settings, err) : 0;

    for (size_t i = 0; is_whole > 0 && i < contest.count; i++) {
        const struct contender *contender = &contest.contenders[i];

        if (!stands(&contest, i))
            continue;

        json_t *baseline = json_copy(contender->who);

        json_object_update_new(baseline,
                               json_pack("{s:f, s:I, s:I, s:I, s:s}", "reward",
                                         contender->sum / (double)contender->scored, "tasks",
                                         (json_int_t)contest.tasks, "scored", (json_int_t)contender->scored,
                                         "attempted", (json_int_t)contender->attempted, "source", source));
        json_array_append_new(baselines, baseline);
    }
    return is_whole < 0 ? -1 : 0;
}
