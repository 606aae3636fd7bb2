/* Finds the episodes to regrade, and opens an engine on their tasks in which no agent can act. */
#include "rollout/regrade.h"

#include <string.h>
#include <sys/param.h>

#include "base/fiber.h"
#include "rollout/journal_fetch.h"

struct opening {
    struct regrade *regrade;
    const char *id;
    const struct string_list *targets;
    const struct string_list *changes;
};

static void add_waiting(struct regrade *regrade, const struct outcome *outcome)
{
    struct run *run = &regrade->run;

    if (!json_object_get(regrade->waiting, outcome->task))
        json_object_set_new(regrade->waiting, outcome->task, json_array());

    json_t *ids = json_object_get(regrade->waiting, outcome->task);

    json_array_append_new(ids, json_string(outcome->episode));
    run->plan.repeats = MAX(run->plan.repeats, json_array_size(ids));
    run->record.planned++;
}

static int find_run(struct regrade *regrade, const char *id, struct error *err)
{
    struct catalog *journal = regrade->run.journal;

    if (journal_read_run(journal, id, &regrade->source, err) < 0)
        return -1;
    for (uint64_t next = 0;;) {
        AUTO_OUTCOME_LINES struct outcome_lines lines = {0};

        if (journal_read_lines(journal, &regrade->source, next, true, &lines, err) < 0)
            return -1;
        if (lines.count == 0)
            return next > 0 ? 0 : error_set(err, ERROR_INPUT, "the run %s has no episode", id);
        for (size_t i = 0; i < lines.count; i++) {
            AUTO(outcome_free) struct outcome outcome = {0};

            if (outcome_parse(&outcome, lines.items[i].json, err) < 0)
                return -1;
            add_waiting(regrade, &outcome);
        }
        next = lines.items[lines.count - 1].position + 1;
    }
}

static int find_episode(struct regrade *regrade, const char *id, struct error *err)
{
    AUTO(episode_free) struct episode episode = {0};

    if (journal_read_episode(regrade->run.journal, id, &episode, err) < 0)
        return -1;
    add_waiting(regrade, &episode.outcome);
    regrade->only_task = copy_string(episode.outcome.task);
    return journal_read_run(regrade->run.journal, episode.outcome.run, &regrade->source, err);
}

static void narrow_to_task(struct source_options *source, const char *name)
{
    AUTO_BUFFER struct buffer pattern = {0};

    for (; *name; name++)
        buffer_printf(&pattern, strchr("*?[\\", *name) ? "\\%c" : "%c", *name);
    string_list_free(&source->filter.include);
    string_list_add(&source->filter.include, pattern.data);
    source->filter.sample = 0;
    source->limit = 0;
}

/* The new run keeps the old one's agents and options, so that it is shown and compared as that one is. */
static int load_options(const struct opening *opening, struct error *err)
{
    struct regrade *regrade = opening->regrade;
    struct run *run = &regrade->run;
    struct string_list *stored = &run->record.options;
    struct run_options *options = &run->options;

    if (run_options_revise(&regrade->source.options, opening->targets, opening->changes, stored, err) < 0 ||
        run_options_load(options, &run->targets, stored, opening->changes, err) < 0)
        return -1;
    string_list_addf(stored, REGRADE_OPTION "=%s", regrade->source.id);
    string_list_free(&options->agents);
    string_list_free(&options->cast);
    options->agent.name = "nop";
    options->from = NULL;
    /* This opens the store of checkpoints, and keeps nothing, as no agent's step runs. */
    options->keep = true;
    if (regrade->only_task)
        narrow_to_task(&options->source, regrade->only_task);
    return 0;
}

/* Offloaded. */
static int open_inputs(void *argument, struct error *err)
{
    const struct opening *opening = argument;
    struct regrade *regrade = opening->regrade;
    struct run *run = &regrade->run;
    char id[ID_SIZE];
    bool is_run;

    run->journal = catalog_open(run->settings->home, err);
    if (!run->journal || journal_find_id(run->journal, opening->id, id, &is_run, err) < 0 ||
        (is_run ? find_run(regrade, id, err) : find_episode(regrade, id, err)) < 0 ||
        load_options(opening, err) < 0)
        return -1;
    run->plan.source = task_source_open(&run->options.source, run->settings, err);
    return run->plan.source ? 0 : -1;
}

/* Offloaded. */
static int store_run(void *argument, struct error *err)
{
    struct run *run = argument;

    id_generate(run->record.id);
    run->record.created = clock_wall();
    run->claim = claim_take(run->settings->home, run->record.id, err);
    return run->claim ? journal_add_run(run->journal, &run->record, err) : -1;
}

int regrade_begin(struct regrade *regrade, const char *id, const struct string_list *targets,
                  const struct string_list *changes, struct error *err)
{
    struct run *run = &regrade->run;

    regrade->waiting = json_object();
    if (settings_make_folders(run->settings, err) < 0 ||
        fiber_offload(open_inputs, &(struct opening){regrade, id, targets, changes}, err) < 0 ||
        engine_open(&run->engine, &run->options, &run->plan, run->settings, run->identity, err) < 0)
        return -1;
    run->workers = MIN(run_options_parallel(&run->options), run->record.planned);
    if (fiber_offload(store_run, run, err) < 0)
        return -1;
    window_open(&run->window, run->settings->home, run->record.id);
    return 0;
}

void regrade_close(struct regrade *regrade)
{
    run_close(&regrade->run);
    parameters_free(run_parameters, &regrade->run.options);
    run_record_free(&regrade->source);
    json_decref(regrade->waiting);
    free(regrade->only_task);
}
