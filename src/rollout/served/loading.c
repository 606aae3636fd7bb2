/* Brings a served run into memory, new or stored, and takes it out again. */
#include <string.h>
#include <sys/param.h>

#include "agent/reins.h"
#include "base/text.h"
#include "rollout/served/rows.h"

struct stored_run {
    struct served_run *run;
    const char *id;
};

static void hash_request(const json_t *wish, char hash[HASH_SIZE])
{
    AUTO_STRINGS struct string_list flags = {0};
    AUTO_BUFFER struct buffer text = {0};
    size_t index;
    json_t *flag;

    json_array_foreach (json_object_get(wish, "flags"), index, flag) {
        const char *entry = json_string_value(flag);

        /* A run may go on somewhere else. */
        if (!starts_with(entry, "cluster=") && !starts_with(entry, "node-parallel="))
            string_list_add(&flags, entry);
    }
    string_list_sort(&flags);

    AUTO_JSON json_t *request =
        json_pack("[O, o]", json_object_get(wish, "targets"), json_from_strings(&flags));

    json_write(&text, request);
    hash_bytes(text.data, text.size, hash);
}

int served_check_request(const struct served_run *run, const json_t *wish, struct error *err)
{
    char request[HASH_SIZE];

    hash_request(wish, request);
    if (strcmp(request, run->request) == 0)
        return 0;
    error_fill(err, ERROR_INPUT,
               "the run %s was begun with other targets or flags; give the same, or another name", run->name);
    err->code = EEXIST;
    return -1;
}

static int read_flags(const json_t *wish, struct string_list *entries, struct error *err)
{
    size_t index;
    json_t *flag;

    json_array_foreach (json_object_get(wish, "flags"), index, flag) {
        const char *entry = json_string_value(flag);
        AUTO_FREE char *name = copy_bytes(entry, strcspn(entry, "="));

        if (strcmp(name, "repeats") == 0 || strcmp(name, "parallel") == 0)
            return error_set(err, ERROR_INPUT,
                             "a served run has the terms group_size and parallel, and no --%s", name);
        if (!parameter_find(run_parameters, name))
            return error_set(err, ERROR_INPUT,
                             "`rollcage run` has no flag --%.100s, and a run has no such term", name);
        if (!entry[strlen(name)])
            return error_set(err, ERROR_INPUT, "write each flag as NAME=VALUE, not %s", name);
        string_list_add(entries, entry);
    }
    return 0;
}

/* The client may be on Windows. */
static bool is_absolute_anywhere(const char *path)
{
    return path[0] == '/' || path[0] == '\\' || (path[0] && path[1] == ':' && path[2] == '\\');
}

static int read_targets(const json_t *wish, struct string_list *entries, struct error *err)
{
    size_t index;
    json_t *target;

    json_array_foreach (json_object_get(wish, "targets"), index, target) {
        const char *text = json_string_value(target);

        if (text[0] != '/' && access(text, F_OK) == 0)
            return error_set(err, ERROR_INPUT, "give the absolute path of the target %.300s", text);
        if (is_absolute_anywhere(text) && access(text, F_OK) < 0)
            return error_set(err, ERROR_INPUT,
                             "%.300s: %s on the server; send a folder with PUT /v1/bundles/NAME, or "
                             "Client.upload_bundle() in Python",
                             text, strerror(errno));
        string_list_addf(entries, "target=%s", text);
    }
    return entries->count > 0 ? 0 : error_set(err, ERROR_INPUT, "\"targets\" is empty");
}

static int gather_tasks(struct served_run *run, struct error *err)
{
    AUTO_FREE struct ticket_batch *batch = allocate(sizeof *batch);

    run->task_indexes = json_object();
    do {
        if (plan_next(&run->run.plan, batch, err) < 0)
            return -1;
        for (size_t i = 0; i < batch->count; i++) {
            struct task *task = batch->tickets[i].task;

            if (batch->tickets[i].player > 0) {
                task_release(task);
                continue;
            }
            json_object_set_new_nocheck(run->task_indexes, task->name,
                                        json_integer((json_int_t)run->task_count));
            run->tasks = grow_array(run->tasks, run->task_count, sizeof *run->tasks);
            run->tasks[run->task_count++] = (struct served_task){.task = task};
        }
    } while (batch->count > 0);
    return 0;
}

static uint64_t count_demand(const void *context)
{
    const struct served_run *run = context;
    uint64_t demand = run->is_stepped ? run->in_flight : run->demand;

    /* Groups that a slow trainer holds back need no node. */
    if (run->finished - run->taken < run->terms.ready_size)
        demand += run->waiting_count * (run->terms.group_size + run->terms.oversample);
    return MIN(demand, run->terms.parallel);
}

static int open_engine(struct served_run *run, struct error *err)
{
    struct run_options *options = &run->run.options;
    struct engine *engine = &run->run.engine;
    const char *own_url = options->agent.base_url;
    const json_t *servers = json_object_get(run->stored_terms, "servers");

    if ((!run->share && run_options_agent_count(options) > 1) || run_options_have_human(options))
        return error_set(err, ERROR_INPUT, "a served run has one agent, and no human");
    run->is_stepped = strcmp(run_options_agent(options, 0), STEP_AGENT_NAME) == 0;
    options->agent.is_stepped = run->is_stepped;
    if (served_apply_terms(run, err) < 0)
        return -1;

    /* A model wants a server to be named, though its calls will go where the policy says. */
    run->first_server = copy_string(json_string_value(json_array_get(servers, 0)));
    options->agent.base_url = own_url ? own_url : run->first_server;
    run->run.serving = (struct cluster_order){
        .terms = run->stored_terms, .demand = count_demand, .record = relayed_record, .context = run};

    int result = run_survey(&run->run, err);

    options->agent.base_url = own_url;
    if (result < 0 || gather_tasks(run, err) < 0 || engine_open_store(engine, run->run.identity, err) < 0)
        return -1;
    run->queue = engine->store.queue;

    struct catalog *another = catalog_open_another(engine->catalog, err);

    run->reader = another ? catalog_queue_new(another) : NULL;
    return run->reader ? 0 : -1;
}

static void begin_lists(struct served_run *run)
{
    TAILQ_INIT(&run->waiting);
    TAILQ_INIT(&run->running);
    TAILQ_INIT(&run->ended);
    run->policy = policy_new();
    run->run.window.policy = run->policy;
    run->episode_addresses = json_object();
}

static void start_dispatcher(struct served_run *run)
{
    if (!run->is_stepped)
        run->dispatcher = fiber_start(served_dispatch, run);
    else
        run->dispatcher = fiber_start(run->run.cluster ? relayed_supervise : stepped_supervise, run);
}

/* Offloaded. */
static int claim_run(void *argument, struct error *err)
{
    struct run *run = argument;

    run->claim = claim_take(run->settings->home, run->record.id, err);
    return run->claim ? 0 : -1;
}

int served_begin(struct served_run *run, json_t *wish, struct error *err)
{
    struct run_record *record = &run->run.record;

    begin_lists(run);
    run->name = copy_string(json_member_string(wish, "name"));
    run->stored_terms = served_pick_terms(wish);
    hash_request(wish, run->request);
    id_generate(record->id);
    record->created = clock_wall();
    if (read_targets(wish, &run->given, err) < 0 || read_flags(wish, &run->given, err) < 0 ||
        run_options_load(&run->run.options, &run->run.targets, &run->given, &run->given, err) < 0 ||
        open_engine(run, err) < 0 || run_options_store(&run->run.options, &record->options, err) < 0)
        return -1;
    string_list_add(&record->options, SERVED_OPTION "=true");
    if (fiber_offload(claim_run, &run->run, err) < 0 || served_rows_add_run(run, err) < 0)
        return -1;
    window_open(&run->run.window, run->run.settings->home, run->run.record.id);
    start_dispatcher(run);
    return 0;
}

int served_begin_share(struct served_run *run, const json_t *flags, struct error *err)
{
    begin_lists(run);
    for (size_t i = 0; i < json_array_size(flags); i++)
        string_list_add(&run->given, json_string_value(json_array_get(flags, i)));
    string_list_extend(&run->run.record.options, &run->given);
    if (run_options_load(&run->run.options, &run->run.targets, &run->given, &run->given, err) < 0 ||
        open_engine(run, err) < 0)
        return -1;
    start_dispatcher(run);
    return 0;
}

/* Offloaded. It is read under the claim, when nobody else can be adding to it. */
static int read_stored(void *argument, struct error *err)
{
    const struct stored_run *stored = argument;
    struct run *run = &stored->run->run;

    memcpy(run->record.id, stored->id, ID_SIZE);
    run->journal = catalog_open(run->settings->home, err);
    if (!run->journal || claim_run(run, err) < 0)
        return -1;
    return served_rows_read_run(run->journal, stored->run, stored->id, err);
}

int served_load(struct served_run *run, const char *id, json_t *wish, struct error *err)
{
    begin_lists(run);
    if (fiber_offload(read_stored, &(struct stored_run){run, id}, err) < 0)
        return -1;
    /* The flags bring what was not stored, since it may be a secret. */
    if (wish && (served_check_request(run, wish, err) < 0 || read_flags(wish, &run->given, err) < 0))
        return -1;
    if (wish)
        json_object_update_new(run->stored_terms, served_pick_terms(wish));
    if (run_options_load(&run->run.options, &run->run.targets, &run->run.record.options, &run->given, err) <
            0 ||
        open_engine(run, err) < 0 || served_rows_read_work(run, err) < 0)
        return -1;
    window_open(&run->run.window, run->run.settings->home, run->run.record.id);
    start_dispatcher(run);
    return 0;
}

void served_unload(struct served_run *run)
{
    struct served_group *group;

    run->is_closing = true;
    condition_wake_all(&run->changed);
    condition_wake_all(&run->has_place);
    condition_wake_all(&run->may_dispatch);
    if (run->dispatcher)
        fiber_join(run->dispatcher);
    policy_resume(run->policy);
    while (run->holds > 0)
        condition_wait_shielded(&run->changed, NO_DEADLINE);
    while ((group = TAILQ_FIRST(&run->waiting))) {
        TAILQ_REMOVE(&run->waiting, group, siblings);
        served_group_free(group);
    }
    cluster_close(take_pointer(&run->run.cluster));
    for (size_t i = 0; i < run->task_count; i++)
        task_release(run->tasks[i].task);
    catalog_queue_free(run->reader);
    run_close(&run->run);
    parameters_free(run_parameters, &run->run.options);
    policy_free(run->policy);
    string_list_free(&run->given);
    json_decref(run->stored_terms);
    json_decref(run->task_indexes);
    json_decref(run->episode_addresses);
    free(run->tasks);
    free(run->first_server);
    free(run->name);
}
