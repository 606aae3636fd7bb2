#include "rollout/run.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/fiber.h"
#include "rollout/bucket_journal.h"
#include "rollout/cluster/scheduler.h"
#include "rollout/journal_fetch.h"
#include "task/share/fetch.h"

struct lookup {
    struct run *run;
    const char *id;
};

struct backlog {
    struct run *run;
    uint64_t next;
    struct outcome_lines lines;
};

struct summary_request {
    struct run *run;
    struct summary *summary;
};

/* Offloaded. */
static int open_inputs(void *argument, struct error *err)
{
    struct run *run = argument;

    run->plan.source =
        task_source_open(&run->options.source, run->reading ? run->reading : run->settings, err);
    return run->plan.source ? 0 : -1;
}

static uint64_t count_unplayed(const void *context)
{
    const struct run *run = context;

    return run->plan.survey.pending - MIN(run->progress.ended, run->plan.survey.pending);
}

static int open_cluster(struct run *run, struct error *err)
{
    struct cluster_order order =
        run->serving.terms ? run->serving : (struct cluster_order){.demand = count_unplayed, .context = run};

    order.settings = run->settings;
    order.options = &run->options;
    order.source = run->plan.source;
    order.run = run->record.id;
    run->cluster = cluster_open(&order, err);
    return run->cluster ? 0 : -1;
}

int run_survey(struct run *run, struct error *err)
{
    struct plan *plan = &run->plan;

    plan->repeats = run->options.repeats;
    plan->run = &run->record;
    run->engine.runner.is_driver = !run->reading && cluster_address(&run->options, run->settings);
    if (run->options.source.targets != &run->targets)
        string_list_extend(&run->targets, run->options.source.targets);
    run->options.source.targets = &run->targets;
    if (targets_fetch(&run->targets, run->settings, err) < 0 || fiber_offload(open_inputs, run, err) < 0 ||
        engine_open(&run->engine, &run->options, plan, run->settings, run->identity, err) < 0)
        return -1;
    task_source_pin(plan->source, &run->options.source);
    /* The start of an id may come to mean another episode before the run is resumed. */
    if (run->options.from)
        run->options.from = run->engine.from;
    run->workers = run_options_parallel(&run->options);
    run->workers = MIN(run->workers, plan->survey.pending);
    return run->engine.runner.is_driver && run->workers > 0 ? open_cluster(run, err) : 0;
}

/* Offloaded. The claim comes first, so that no other process can see the run unclaimed. */
static int store_new_run(void *argument, struct error *err)
{
    struct run *run = argument;

    run->record.created = clock_wall();
    run->record.planned = run->plan.survey.pending;
    run->journal = catalog_open(run->settings->home, err);
    if (!run->journal || run_options_store(&run->options, &run->record.options, err) < 0)
        return -1;
    run->claim = claim_take(run->settings->home, run->record.id, err);
    return run->claim ? journal_add_run(run->journal, &run->record, err) : -1;
}

int run_begin(struct run *run, const struct run_options *options, struct error *err)
{
    run->options = *options;
    id_generate(run->record.id);
    if (settings_make_folders(run->settings, err) < 0 || run_survey(run, err) < 0 ||
        fiber_offload(store_new_run, run, err) < 0)
        return -1;
    unsent_offer(&sent_runs, run->record.id);
    window_open(&run->window, run->settings->home, run->record.id);
    return 0;
}

/* Offloaded. The record is read under the claim, when nobody else can be adding to it. */
static int load_run(void *argument, struct error *err)
{
    const struct lookup *lookup = argument;
    struct run *run = lookup->run;
    char id[ID_SIZE];

    run->journal = catalog_open(run->settings->home, err);
    if (!run->journal || journal_catch_up(run->journal, lookup->id, id, err) < 0)
        return -1;
    run->claim = claim_take(run->settings->home, id, err);
    if (!run->claim || journal_read_run(run->journal, id, &run->record, err) < 0)
        return -1;
    if (environment_get(&run->record.options, REGRADE_OPTION))
        return error_set(err, ERROR_INPUT,
                         "the run %s is a regrade, in which no agent plays; regrade %s again", id,
                         environment_get(&run->record.options, REGRADE_OPTION));
    if (environment_get(&run->record.options, SERVED_OPTION))
        return error_set(err, ERROR_INPUT,
                         "the run %s is served to a trainer; it goes on when that next uses it", id);
    run->plan.history = catalog_open(run->settings->home, err);
    return run->plan.history ? 0 : -1;
}

/* Offloaded. Tasks may have come or gone since the run began. */
static int update_planned(void *argument, struct error *err)
{
    struct run *run = argument;
    const struct survey *found = &run->plan.survey;
    uint64_t attempted = 0;

    if (journal_count_attempted(run->journal, &run->record, &attempted, err) < 0)
        return -1;

    uint64_t planned = attempted + found->unattempted;
    uint64_t orphaned = planned - found->tasks * run->options.repeats * run->plan.player_count;

    if (planned != run->record.planned)
        string_list_addf(&run->notes,
                         "the set of tasks has changed: the run had %" PRIu64
                         " episodes and now has %" PRIu64,
                         run->record.planned, planned);
    if (orphaned > 0)
        string_list_addf(&run->notes, "outcomes kept from tasks that are no longer in the targets: %" PRIu64,
                         orphaned);
    return journal_set_planned(run->journal, &run->record, planned, err);
}

int run_resume(struct run *run, const char *id, const struct string_list *changes, bool rerun_changed,
               struct error *err)
{
    run->plan.rerun_changed = rerun_changed;
    if (settings_make_folders(run->settings, err) < 0 ||
        fiber_offload(load_run, &(struct lookup){run, id}, err) < 0 ||
        run_options_load(&run->options, &run->targets, &run->record.options, changes, err) < 0 ||
        run_survey(run, err) < 0)
        return -1;
    window_open(&run->window, run->settings->home, run->record.id);
    changes_describe(&run->plan.survey.changes, &run->notes);
    for (size_t i = 0; i < run->plan.player_count; i++) {
        if (run->plan.players[i].script_changed)
            string_list_addf(&run->notes, "the agent's script has changed since it ran: %s",
                             run->plan.players[i].script);
    }
    return fiber_offload(update_planned, run, err);
}

/* Offloaded. */
static int read_backlog(void *argument, struct error *err)
{
    struct backlog *backlog = argument;

    return journal_read_lines(backlog->run->journal, &backlog->run->record, backlog->next, false,
                              &backlog->lines, err);
}

static int deliver_backlog(struct run *run, struct listener listener, struct error *err)
{
    struct backlog backlog = {.run = run, .next = claim_delivered(run->claim)};
    int result = 0;

    while (result == 0 && backlog.next < run->record.outcomes) {
        struct outcome_lines *lines = &backlog.lines;

        result = fiber_offload(read_backlog, &backlog, err);
        if (result == 0 && lines->count > 0)
            result = listener.deliver(listener.context, lines, err);
        backlog.next = lines->count > 0 ? lines->items[lines->count - 1].position + 1 : run->record.outcomes;
        outcome_lines_free(lines);
    }
    return result;
}

char *run_describe_pace(const struct run *run)
{
    if (run->cluster)
        return format_string("on Ray at %s", cluster_address(&run->options, run->settings));
    return format_string("%" PRIu64 " at a time", run->workers);
}

int run_play(struct run *run, struct listener listener, struct error *err)
{
    struct schedule schedule = {
        .runner = &run->engine.runner,
        .options = &run->options,
        .store = &run->engine.store,
        .plan = &run->plan,
        .workers = run->workers,
        .journal = run->journal,
        .run = &run->record,
        .listener = listener,
        .progress = &run->progress,
        .flights = &run->window.flights,
    };

    if (deliver_backlog(run, listener, err) < 0)
        return -1;
    if (run->workers > 0 &&
        (run->cluster ? cluster_schedule(run->cluster, &schedule, err) : scheduler_play(&schedule, err)) < 0)
        return -1;
    if (run->progress.ended < run->plan.survey.pending)
        return error_set(err, ERROR_INPUT, "tasks vanished from the targets while the run was reading them");
    return 0;
}

/* Offloaded. */
static int read_summary(void *argument, struct error *err)
{
    const struct summary_request *request = argument;

    return summary_read(request->summary, request->run->journal, &request->run->record, err);
}

int run_summarise(struct run *run, struct summary *summary, struct error *err)
{
    return fiber_offload(read_summary, &(struct summary_request){run, summary}, err);
}

void run_close(struct run *run)
{
    cluster_close(take_pointer(&run->cluster));
    window_close(&run->window);
    plan_free(&run->plan);
    engine_close(&run->engine);
    if (run->plan.source)
        task_source_close(run->plan.source);
    /* A resumed run, which alone has a history, owns its options. */
    if (run->plan.history) {
        catalog_close(run->plan.history);
        parameters_free(run_parameters, &run->options);
    }
    if (run->journal)
        catalog_close(run->journal);
    claim_release(run->claim);
    run_record_free(&run->record);
    string_list_free(&run->notes);
    string_list_free(&run->targets);
}
