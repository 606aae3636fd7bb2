/*
 * ATIF has a step for each message, and a tool's result belongs to the step that called it. It forbids
 * members that it does not know, so whatever it has no place for goes under an "extra". A document has
 * one agent, so an episode's others are embedded as its sub-agents.
 */
#include "episode/atif.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "episode/token_record.h"
#include "episode/trajectory_json.h"

#define SCHEMA_VERSION "ATIF-v1.8"
#define MODEL_PREFIX "model:"

/* Copies a member under another name, if it is there. */
static void copy_member(json_t *to, const char *name, const json_t *from, const char *key)
{
    json_t *value = json_object_get(from, key);

    if (value && !json_is_null(value))
        json_object_set(to, name, value);
}

/* A new reference to a string member, or "". */
static json_t *string_member(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);

    return json_is_string(value) ? json_incref(value) : json_string("");
}

static json_t *convert_call(const json_t *call)
{
    json_t *arguments = json_object_get(call, "arguments");
    json_t *raw = json_object_get(call, "raw_arguments");
    json_t *converted = json_pack("{s:o, s:o, s:o}", "tool_call_id", string_member(call, "id"),
                                  "function_name", string_member(call, "name"), "arguments",
                                  json_is_object(arguments) ? json_incref(arguments) : json_object());

    /* A model can send arguments that are not an object, or not JSON at all. */
    if (raw)
        json_object_set_new(converted, "extra", json_pack("{s:O}", "raw_arguments", raw));
    return converted;
}

static void add_agent_members(json_t *step, const json_t *data)
{
    const json_t *calls = json_object_get(data, "tool_calls");
    const json_t *usage = json_object_get(data, "usage");

    copy_member(step, "model_name", data, "model");
    copy_member(step, "reasoning_content", data, "reasoning");
    if (json_array_size(calls) > 0) {
        json_t *converted = json_array();

        for (size_t i = 0; i < json_array_size(calls); i++)
            json_array_append_new(converted, convert_call(json_array_get(calls, i)));
        json_object_set_new(step, "tool_calls", converted);
    }
    if (usage) {
        json_t *metrics = json_object();

        copy_member(metrics, "prompt_tokens", usage, "input_tokens");
        copy_member(metrics, "completion_tokens", usage, "output_tokens");
        copy_member(metrics, "cached_tokens", usage, "cached_tokens");
        copy_member(metrics, "cost_usd", usage, "cost");
        json_object_set_new(step, "metrics", metrics);
    }
    json_object_set_new(step, "llm_call_count", json_integer(json_object_get(data, "model") != NULL));
}

/*
 * An image's path must be a file that exists or a URL with "://", which rules out a data URL. So its bytes
 * stay in the step's or result's "extra", and the path points there.
 */
static json_t *convert_content(const json_t *data)
{
    const json_t *images = json_object_get(data, "images");

    if (json_array_size(images) == 0)
        return string_member(data, "text");

    json_t *parts = json_pack("[{s:s, s:o}]", "type", "text", "text", string_member(data, "text"));

    for (size_t i = 0; i < json_array_size(images); i++) {
        json_array_append_new(parts, json_pack("{s:s, s:{s:o, s:o}}", "type", "image", "source", "media_type",
                                               string_member(json_array_get(images, i), "mime_type"), "path",
                                               json_sprintf("rollcage://extra/images/%zu", i)));
    }
    return parts;
}

/* Takes over `message`. Returns the step, borrowed. */
static json_t *add_step(json_t *steps, int64_t time, const char *source, json_t *message)
{
    char timestamp[TIMESTAMP_SIZE];

    clock_format(time, timestamp);

    json_t *step = json_pack("{s:I, s:s, s:s, s:o}", "step_id", (json_int_t)json_array_size(steps) + 1,
                             "timestamp", timestamp, "source", source, "message", message);

    json_array_append_new(steps, step);
    return step;
}

/* Returns the step, borrowed. */
static json_t *add_message(json_t *steps, const struct event *event)
{
    const char *source = event->role == ROLE_AGENT ? "agent" : event->role == ROLE_USER ? "user" : "system";
    json_t *step = add_step(steps, event->time, source, convert_content(event->data));
    json_t *images = json_object_get(event->data, "images");

    copy_member(step, "is_copied_context", event->data, "copied");
    if (event->role == ROLE_AGENT)
        add_agent_members(step, event->data);
    if (json_array_size(images) > 0)
        json_object_set_new(step, "extra", json_pack("{s:O}", "images", images));
    return step;
}

static void add_tokens(json_t *step, const struct token_call *call, struct id_values *values)
{
    AUTO_FREE uint32_t *ids = token_call_ids(call);
    AUTO_FREE double *logprobs = token_call_logprobs(call);
    size_t sampled = call->count - call->prompt_count;
    json_t *metrics = json_object_get(step, "metrics");

    /* That is how ATIF says that a step is not to be trained on. */
    if (call->is_inherited)
        json_object_set_new(step, "is_copied_context", json_true());
    if (!ids || !logprobs)
        return;

    json_t *list = json_array();

    for (size_t i = 0; i < sampled; i++)
        json_array_append_new(list, json_real(logprobs[i]));
    json_object_set_new(metrics, "prompt_token_ids", id_values_array(values, ids, call->prompt_count));
    json_object_set_new(metrics, "completion_token_ids",
                        id_values_array(values, ids + call->prompt_count, sampled));
    json_object_set_new(metrics, "logprobs", list);
}

static bool made_call(const json_t *step, const json_t *call_id)
{
    const json_t *calls = json_object_get(step, "tool_calls");

    for (size_t i = 0; i < json_array_size(calls); i++) {
        if (json_equal(json_object_get(json_array_get(calls, i), "tool_call_id"), call_id))
            return true;
    }
    return false;
}

/* A sub-agent's steps come between a call and its result. */
static json_t *find_caller(const json_t *steps, const struct event *result)
{
    for (size_t i = json_array_size(steps); i-- > 0;) {
        if (made_call(json_array_get(steps, i), json_object_get(result->data, "call_id")))
            return json_array_get(steps, i);
    }
    return json_array_get(steps, json_array_size(steps) - 1);
}

static void add_result(json_t *step, const struct event *event)
{
    json_t *result = json_object();
    json_t *extra = json_copy(event->data);

    if (made_call(step, json_object_get(event->data, "call_id"))) {
        copy_member(result, "source_call_id", event->data, "call_id");
        json_object_del(extra, "call_id");
    }
    json_object_set_new(result, "content", convert_content(event->data));
    json_object_del(extra, "text");
    json_object_set_new(result, "extra", extra);
    if (!json_object_get(step, "observation"))
        json_object_set_new(step, "observation", json_pack("{s:[]}", "results"));
    json_array_append_new(json_object_get(json_object_get(step, "observation"), "results"), result);
}

static json_t *describe_agent(const char *name)
{
    json_t *agent = json_pack("{s:o, s:s}", "name", json_from_text(name), "version", ROLLCAGE_VERSION);

    if (starts_with(name, MODEL_PREFIX))
        json_object_set_new(agent, "model_name", json_from_text(name + strlen(MODEL_PREFIX)));
    return agent;
}

static json_t *final_metrics(const json_t *outcome, size_t step_count)
{
    const json_t *usage = json_object_get(outcome, "usage");
    json_t *metrics = json_object();

    copy_member(metrics, "total_prompt_tokens", usage, "input_tokens");
    copy_member(metrics, "total_completion_tokens", usage, "output_tokens");
    copy_member(metrics, "total_cached_tokens", usage, "cached_tokens");
    copy_member(metrics, "total_cost_usd", usage, "cost");
    json_object_set_new(metrics, "total_steps", json_integer((json_int_t)step_count));
    return metrics;
}

/* The id of the first agent to have a message that is not a supporting one, or NULL. */
static const json_t *find_lead(const struct trajectory *trajectory)
{
    for (const struct event *event = trajectory->events; event < trajectory->events + trajectory->count;
         event++) {
        if (event->kind == EVENT_MESSAGE && !event->is_supporting)
            return event->agent;
    }
    return NULL;
}

/* Adds the document of the event's agent, and returns its steps. */
static json_t *add_other(json_t *others, const struct event *event, const char *episode)
{
    const char *id = json_string_value(event->agent);

    json_object_set_new(others, id,
                        json_pack("{s:s, s:s, s:s++, s:o, s:[], s:{s:b}}", "schema_version", SCHEMA_VERSION,
                                  "session_id", episode, "trajectory_id", episode, "/", id, "agent",
                                  describe_agent(id), "steps", "extra", "supporting", event->is_supporting));
    return json_object_get(json_object_get(others, id), "steps");
}

static json_t *list_others(json_t *others)
{
    json_t *list = json_object_size(others) > 0 ? json_array() : NULL;
    const char *id;
    json_t *document;

    json_object_foreach (others, id, document)
        json_array_append(list, document);
    return list;
}

json_t *atif_from_episode(const struct episode *episode)
{
    const struct outcome *outcome = &episode->outcome;
    const json_t *lead = find_lead(&episode->trajectory);
    json_t *outcome_json = outcome_to_json(outcome);
    json_t *steps = json_array();
    json_t *other_events = json_array();
    AUTO_JSON json_t *others = json_object();
    AUTO_TOKEN_LOG struct token_log log = token_log_read(&episode->trajectory);
    AUTO_ID_VALUES struct id_values values = {0};
    size_t calls = 0;

    for (size_t id = 0; id < episode->trajectory.count; id++) {
        const struct event *event = &episode->trajectory.events[id];
        bool is_leads = !event->agent || json_equal(event->agent, lead);
        json_t *own =
            is_leads ? steps
                     : json_object_get(json_object_get(others, json_string_value(event->agent)), "steps");

        if (event->kind == EVENT_MESSAGE) {
            json_t *step = add_message(own ? own : add_other(others, event, outcome->episode), event);

            if (calls < log.count && log.calls[calls].event == id)
                add_tokens(step, &log.calls[calls++], &values);
        } else if (event->kind == EVENT_TOOL_RESULT && json_array_size(own) > 0) {
            add_result(find_caller(own, event), event);
        } else {
            json_array_append_new(other_events, event_to_json(&episode->trajectory, id));
        }
    }
    /* ATIF requires a step. */
    if (json_array_size(steps) == 0)
        add_step(steps, outcome->started, "system", json_string("The episode ended before an agent began."));

    return json_pack("{s:s, s:s, s:s, s:o, s:o, s:o*, s:o, s:{s:o, s:o, s:O*}}", "schema_version",
                     SCHEMA_VERSION, "session_id", outcome->episode, "trajectory_id", outcome->episode,
                     "agent", describe_agent(outcome->agent), "steps", steps, "subagent_trajectories",
                     list_others(others), "final_metrics",
                     final_metrics(outcome_json, json_array_size(steps)), "extra", "outcome", outcome_json,
                     "events", other_events, "agent", lead);
}
