/* A served run's terms and state: what a client can read and change. */
#include <math.h>
#include <string.h>

#include "rollout/served/rows.h"
#include "task/cast.h"

#define DEFAULT_GROUP_SIZE 8
#define DEFAULT_PARALLEL 64
#define DEFAULT_STEPPED_PARALLEL 4096
#define DEFAULT_QUEUE_SIZE 10000
#define DEFAULT_READY_SIZE 1000
#define DEFAULT_REPLACEMENTS 3
#define DEFAULT_STRIKES 2
#define DEFAULT_OUTAGE_SECONDS 600

int served_check_open(const struct served_run *run, struct error *err)
{
    if (run->is_draining)
        return error_set(err, ERROR_CANCELLED, "the server is stopping");
    if (!run->is_closing)
        return 0;
    error_fill(err, ERROR_INPUT, "the run %s was closed", run->run.record.id);
    err->code = EBUSY;
    return -1;
}

int served_wait(struct served_run *run, deadline_t deadline, struct error *err)
{
    if (served_check_open(run, err) < 0)
        return -1;
    if (condition_wait(&run->changed, deadline, err) < 0)
        return err->kind == ERROR_TIMEOUT ? 0 : -1;
    return served_check_open(run, err) < 0 ? -1 : 1;
}

struct served_task *served_find_task(const struct served_run *run, const char *name, struct error *err)
{
    const json_t *index = json_object_get(run->task_indexes, name);

    if (index)
        return &run->tasks[json_integer_value(index)];
    error_fill(err, ERROR_INPUT, "the run has no task \"%.300s\"; its first is \"%s\"", name,
               run->tasks[0].task->name);
    err->code = ENOENT;
    return NULL;
}

bool served_is_quarantined(const struct served_run *run, const struct served_task *task)
{
    return run->terms.quarantine_after > 0 && task->strikes >= run->terms.quarantine_after;
}

/* A version can also be too new, for a trainer that has gone back to a checkpoint. */
bool served_is_stale(const struct served_run *run, struct version_span versions)
{
    int64_t bound = run->terms.max_staleness;
    int64_t now = policy_version(run->policy);

    return bound != NO_STALENESS_BOUND && versions.oldest != NO_VERSION &&
           (now - versions.oldest > bound || versions.newest - now > bound);
}

json_t *served_pick_terms(json_t *request)
{
    static const char *const others[] = {"name", "targets", "flags", "release"};
    json_t *terms = json_copy(request);

    for (size_t i = 0; i < COUNT_OF(others); i++)
        json_object_del(terms, others[i]);
    return terms;
}

static uint64_t read_count(const struct served_run *run, const char *name, uint64_t otherwise)
{
    return (uint64_t)json_member_number(run->stored_terms, name, (double)otherwise);
}

int served_apply_terms(struct served_run *run, struct error *err)
{
    const json_t *terms = run->stored_terms;
    const char *advantage = json_member_string(terms, "advantage");
    struct served_group *group;

    if (policy_set_servers(run->policy, json_object_get(terms, "servers"), err) < 0)
        return -1;
    run->terms = (struct run_terms){
        .group_size = read_count(run, "group_size", DEFAULT_GROUP_SIZE),
        .oversample = read_count(run, "oversample", 0),
        .parallel =
            read_count(run, "parallel", run->is_stepped ? DEFAULT_STEPPED_PARALLEL : DEFAULT_PARALLEL),
        .queue_size = read_count(run, "queue_size", DEFAULT_QUEUE_SIZE),
        .ready_size = read_count(run, "ready_size", DEFAULT_READY_SIZE),
        .max_replacements = read_count(run, "max_replacements", DEFAULT_REPLACEMENTS),
        .quarantine_after = read_count(run, "quarantine_after", DEFAULT_STRIKES),
        .max_staleness = (int64_t)json_member_number(terms, "max_staleness", NO_STALENESS_BOUND),
        .drop_equal = json_member_switch(terms, "drop_equal", false),
        .scales_advantages = !advantage || strcmp(advantage, "normalized") == 0,
    };
    policy_set_version(run->policy, (int64_t)read_count(run, "version", 0));
    policy_set_patience(run->policy, json_member_number(terms, "outage_seconds", DEFAULT_OUTAGE_SECONDS));
    TAILQ_FOREACH (group, &run->running, siblings)
        served_group_check_staleness(group);
    if (!json_member_switch(terms, "paused", false))
        policy_resume(run->policy);
    else if (!policy_is_paused(run->policy))
        policy_pause(run->policy, PAUSE_LEAVE);
    condition_wake_all(&run->changed);
    condition_wake_all(&run->has_place);
    condition_wake_all(&run->may_dispatch);
    return 0;
}

/* Only the nodes know the versions of the calls in flight. */
static void spread_terms(struct served_run *run, enum pause_manner manner)
{
    struct served_group *group;

    if (!run->run.cluster || run->is_stepped)
        return;
    cluster_spread_terms(run->run.cluster, manner);
    TAILQ_FOREACH (group, &run->running, siblings)
        served_group_check_staleness(group);
}

/* It takes effect at once, and is durable on return. Writes keep their order, so the last has them all. */
int served_run_change(struct served_run *run, json_t *changes, struct error *err)
{
    const json_t *released = json_object_get(changes, "release");
    const json_t *servers = json_object_get(changes, "servers");

    for (size_t i = 0; i < json_array_size(released); i++) {
        if (!served_find_task(run, json_string_value(json_array_get(released, i)), err))
            return -1;
    }
    if (servers && json_array_size(servers) == 0)
        return error_set(err, ERROR_INPUT, "\"servers\" is empty; to stop model calls, pause the run");
    if (servers && policy_set_servers(run->policy, servers, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(released); i++)
        served_find_task(run, json_string_value(json_array_get(released, i)), err)->strikes = 0;
    json_object_update_new(run->stored_terms, served_pick_terms(changes));
    if (served_apply_terms(run, err) < 0)
        return -1;
    spread_terms(run, PAUSE_LEAVE);
    return served_rows_set_terms(run, released, err);
}

int served_run_pause(struct served_run *run, enum pause_manner manner, struct error *err)
{
    AUTO_JSON json_t *changes = json_pack("{s:b}", "paused", true);

    policy_pause(run->policy, manner);
    if (served_run_change(run, changes, err) < 0)
        return -1;
    if (manner == PAUSE_LEAVE)
        return 0;
    spread_terms(run, manner);
    return policy_await_quiet(run->policy, err);
}

int served_run_resume(struct served_run *run, json_t *version, struct error *err)
{
    AUTO_JSON json_t *changes = json_pack("{s:b, s:O*}", "paused", false, "version", version);

    return served_run_change(run, changes, err);
}

json_t *served_run_describe(const struct served_run *run)
{
    json_t *quarantined = json_array();

    for (size_t i = 0; i < run->task_count; i++) {
        if (served_is_quarantined(run, &run->tasks[i]))
            json_array_append_new(quarantined, json_from_text(run->tasks[i].task->name));
    }
    return json_pack("{s:s, s:s*, s:I, s:I, s:b, s:I, s:I, s:I, s:I, s:I, s:f, s:o, s:o, s:o}", "id",
                     run->run.record.id, "name", run->name, "tasks", (json_int_t)run->task_count, "version",
                     (json_int_t)policy_version(run->policy), "paused", policy_is_paused(run->policy),
                     "waiting", (json_int_t)run->waiting_count, "running", (json_int_t)run->running_count,
                     "finished", (json_int_t)run->finished, "acknowledged", (json_int_t)run->acknowledged,
                     "in_flight", (json_int_t)run->in_flight, "slowest_start",
                     round(policy_slowest_start(run->policy) * 1e6) / 1e6, "quarantined", quarantined,
                     "servers", policy_describe_servers(run->policy), "nodes",
                     run->run.cluster ? cluster_describe(run->run.cluster) : json_array());
}

/* That of a task with a world or with steps of its own may have placeholders. */
static const char *fixed_instruction(const struct task *task)
{
    const struct step *lead = cast_lead(task);

    return lead && !lead->fields && !task_find_step(task, STEP_WORLD) ? lead->agent.instruction : NULL;
}

json_t *served_run_list_tasks(const struct served_run *run, size_t first, size_t most, size_t *total)
{
    json_t *list = json_array();

    *total = run->task_count;
    for (size_t i = first; i < run->task_count && i - first < most; i++) {
        const struct served_task *entry = &run->tasks[i];
        const char *instruction = fixed_instruction(entry->task);

        json_array_append_new(list, json_pack("{s:o, s:o*, s:b}", "name", json_from_text(entry->task->name),
                                              "instruction", instruction ? json_from_text(instruction) : NULL,
                                              "quarantined", served_is_quarantined(run, entry)));
    }
    return list;
}
