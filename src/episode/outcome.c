#include "episode/outcome.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/redaction.h"

static const char *const status_names[STATUS_COUNT] = {
    [STATUS_UNSCORED] = "unscored",
    [STATUS_SCORED] = "scored",
    [STATUS_ERROR] = "error",
    [STATUS_CANCELLED] = "cancelled",
};

static const char *const stop_names[STOP_COUNT] = {
    [STOP_DONE] = "done",           [STOP_TIMEOUT] = "timeout",
    [STOP_MAX_TURNS] = "max_turns", [STOP_MAX_TOKENS] = "max_tokens",
    [STOP_CRASH] = "crash",         [STOP_OUT_OF_MEMORY] = "out_of_memory",
};

static const char *const fault_names[FAULT_COUNT] = {
    [FAULT_AGENT] = "agent",
    [FAULT_TASK] = "task",
    [FAULT_MODEL] = "model",
    [FAULT_INFRA] = "infra",
};

static const char *const grading_names[] = {
    [GRADING_SHARED] = "shared",
    [GRADING_SEPARATE] = "separate",
};

const char *status_name(enum outcome_status status)
{
    return status_names[status];
}

const char *stop_name(enum stop_reason stop)
{
    return stop_names[stop];
}

const char *fault_name(enum fault fault)
{
    return fault_names[fault];
}

const char *grading_name(enum grading_mode grading)
{
    return grading_names[grading];
}

static size_t find_name(const char *const *names, size_t count, const char *name, size_t otherwise)
{
    for (size_t i = 0; name && i < count; i++) {
        if (names[i] && strcmp(names[i], name) == 0)
            return i;
    }
    return otherwise;
}

enum outcome_status status_from_name(const char *name)
{
    return find_name(status_names, STATUS_COUNT, name, STATUS_ERROR);
}

enum stop_reason stop_from_name(const char *name)
{
    return find_name(stop_names, STOP_COUNT, name, STOP_NONE);
}

enum fault fault_from_name(const char *name)
{
    return find_name(fault_names, FAULT_COUNT, name, FAULT_NONE);
}

/* Takes over `value`. jansson gives NULL for a real that is not finite, which becomes null. */
static void put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new_nocheck(object, key, value ? value : json_null());
}

json_t *usage_to_json(const struct usage *usage)
{
    json_t *object = json_object();

    put(object, "turns", json_integer((json_int_t)usage->turns));
    put(object, "input_tokens", json_integer((json_int_t)usage->input_tokens));
    put(object, "cached_tokens", json_integer((json_int_t)usage->cached_tokens));
    put(object, "output_tokens", json_integer((json_int_t)usage->output_tokens));
    put(object, "cost", json_real(usage->cost));
    return object;
}

static json_t *substitutions_to_json(const struct string_list *substitutions)
{
    json_t *object = json_object();

    for (size_t i = 0; i < substitutions->count; i++) {
        AUTO_FREE char *copy = copy_string(substitutions->items[i]);
        char *used = copy;
        const char *asked = strsep(&used, "=");

        json_object_set_new(object, asked, json_from_text(used));
    }
    return object;
}

json_t *outcome_to_json(const struct outcome *outcome)
{
    json_t *object = json_object();
    char started[TIMESTAMP_SIZE];

    put(object, "run", json_from_text(outcome->run));
    put(object, "episode", json_from_text(outcome->episode));
    put(object, "task", json_from_text(outcome->task));
    put(object, "status", json_from_text(status_name(outcome->status)));
    put(object, "reward", outcome->status == STATUS_SCORED ? json_real(outcome->reward) : json_null());
    put(object, "stop", json_from_text(stop_name(outcome->stop)));
    put(object, "fault", json_from_text(fault_name(outcome->fault)));
    put(object, "error", json_from_text(outcome->error));

    clock_format(outcome->started, started);
    put(object, "rewards", json_incref(outcome->rewards));
    put(object, "grading", json_from_text(grading_name(outcome->grading)));
    put(object, "replaced", json_from_strings(&outcome->replaced));
    put(object, "warnings", json_from_strings(&outcome->warnings));
    put(object, "agent", json_from_text(outcome->agent));
    put(object, "image", json_from_text(outcome->image));
    put(object, "image_digest", json_from_text(outcome->image_digest));
    put(object, "substitutions", substitutions_to_json(&outcome->substitutions));
    put(object, "task_version", json_from_text(outcome->task_version));
    put(object, "world", json_from_text(outcome->world));
    put(object, "world_version", json_from_text(outcome->world_version));
    put(object, "versions", json_incref(outcome->versions));
    put(object, "from", json_from_text(outcome->from));
    put(object, "kept", json_boolean(outcome->kept));
    put(object, "regraded", json_from_text(outcome->regraded));
    put(object, "repeat", json_integer((json_int_t)outcome->repeat));
    put(object, "attempt", json_integer((json_int_t)outcome->attempt));
    put(object, "seed", json_integer((json_int_t)outcome->seed));
    put(object, "connections_refused", json_integer((json_int_t)outcome->connections_refused));
    put(object, "connections_failed", json_integer((json_int_t)outcome->connections_failed));
    if (outcome->group)
        put(object, "group", json_from_text(outcome->group));
    if (outcome->node)
        put(object, "node", json_from_text(outcome->node));
    json_object_set(object, "policy", outcome->policy);
    put(object, "usage", usage_to_json(&outcome->usage));
    if (outcome->has_tokens) {
        put(object, "trainable", json_boolean(!outcome->untrainable));
        put(object, "untrainable", json_from_text(outcome->untrainable));
    }
    put(object, "started", json_from_text(started));
    put(object, "seconds", json_real(round(outcome->seconds * 1e6) / 1e6));
    redact_json(&object);
    return object;
}

static uint64_t get_count(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static void get_strings(const json_t *object, const char *key, struct string_list *list)
{
    const json_t *array = json_object_get(object, key);

    for (size_t i = 0; i < json_array_size(array); i++) {
        if (json_is_string(json_array_get(array, i)))
            string_list_add(list, json_string_value(json_array_get(array, i)));
    }
}

static void get_substitutions(json_t *object, struct string_list *substitutions)
{
    const char *asked;
    json_t *used;

    json_object_foreach (object, asked, used) {
        if (json_is_string(used))
            environment_set(substitutions, asked, json_string_value(used));
    }
}

struct usage usage_from_json(const json_t *object)
{
    return (struct usage){
        .turns = get_count(object, "turns"),
        .input_tokens = get_count(object, "input_tokens"),
        .cached_tokens = get_count(object, "cached_tokens"),
        .output_tokens = get_count(object, "output_tokens"),
        .cost = json_number_value(json_object_get(object, "cost")),
    };
}

int outcome_parse(struct outcome *outcome, const char *text, struct error *err)
{
    AUTO_JSON json_t *object = json_parse(text, strlen(text), "a stored outcome", 1, err);

    if (!object)
        return error_blame(err, ERROR_SYSTEM);

    const char *run = json_member_string(object, "run");
    const char *episode = json_member_string(object, "episode");
    json_t *rewards = json_object_get(object, "rewards");
    json_t *versions = json_object_get(object, "versions");

    if (!run || !episode || !json_member_string(object, "task") || !json_member_string(object, "agent"))
        return error_set(err, ERROR_SYSTEM, "a stored outcome lacks its run, episode, task or agent");
    *outcome = (struct outcome){
        .task = copy_string(json_member_string(object, "task")),
        .task_version = copy_string(json_member_string(object, "task_version")),
        .agent = copy_string(json_member_string(object, "agent")),
        .image = copy_string(json_member_string(object, "image")),
        .image_digest = copy_string(json_member_string(object, "image_digest")),
        .world = copy_string(json_member_string(object, "world")),
        .world_version = copy_string(json_member_string(object, "world_version")),
        .versions = json_is_object(versions) ? json_incref(versions) : NULL,
        .from = copy_string(json_member_string(object, "from")),
        .regraded = copy_string(json_member_string(object, "regraded")),
        .group = copy_string(json_member_string(object, "group")),
        .node = copy_string(json_member_string(object, "node")),
        .policy = json_incref(json_object_get(object, "policy")),
        .kept = json_member_switch(object, "kept", false),
        .repeat = get_count(object, "repeat"),
        .attempt = get_count(object, "attempt"),
        .seed = get_count(object, "seed"),
        .status = status_from_name(json_member_string(object, "status")),
        .reward = json_number_value(json_object_get(object, "reward")),
        .stop = stop_from_name(json_member_string(object, "stop")),
        .fault = fault_from_name(json_member_string(object, "fault")),
        .error = copy_string(json_member_string(object, "error")),
        .rewards = json_is_null(rewards) ? NULL : json_incref(rewards),
        .grading = find_name(grading_names, COUNT_OF(grading_names), json_member_string(object, "grading"),
                             GRADING_NONE),
        .connections_refused = get_count(object, "connections_refused"),
        .connections_failed = get_count(object, "connections_failed"),
        .usage = usage_from_json(json_object_get(object, "usage")),
        .has_tokens = json_object_get(object, "trainable") != NULL,
        .untrainable = copy_string(json_member_string(object, "untrainable")),
        .started = clock_parse(json_member_string(object, "started")),
        .seconds = json_number_value(json_object_get(object, "seconds")),
    };
    snprintf(outcome->run, sizeof outcome->run, "%s", run);
    snprintf(outcome->episode, sizeof outcome->episode, "%s", episode);
    get_substitutions(json_object_get(object, "substitutions"), &outcome->substitutions);
    get_strings(object, "replaced", &outcome->replaced);
    get_strings(object, "warnings", &outcome->warnings);
    return 0;
}

bool outcome_origin(const struct outcome *outcome, char id[ID_SIZE])
{
    const char *origin = outcome->regraded ? outcome->regraded : outcome->from;

    if (origin)
        snprintf(id, ID_SIZE, "%.*s", (int)strcspn(origin, "@"), origin);
    return origin != NULL;
}

void outcome_free(struct outcome *outcome)
{
    free(outcome->task);
    free(outcome->task_version);
    free(outcome->agent);
    free(outcome->image);
    free(outcome->image_digest);
    free(outcome->world);
    free(outcome->world_version);
    json_decref(outcome->versions);
    free(outcome->from);
    free(outcome->regraded);
    free(outcome->group);
    free(outcome->node);
    json_decref(outcome->policy);
    string_list_free(&outcome->substitutions);
    free(outcome->error);
    free(outcome->untrainable);
    json_decref(outcome->rewards);
    string_list_free(&outcome->replaced);
    string_list_free(&outcome->warnings);
    *outcome = (struct outcome){0};
}
