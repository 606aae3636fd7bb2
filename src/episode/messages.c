/* A trajectory's main conversation as chat messages. samples.h declares it. */
#include "episode/samples.h"
#include "episode/trajectory_json.h"
#include "model/proxy/dialect.h"
#include "model/proxy/pieces.h"
#include "model/wire.h"

static bool has_model(const struct trajectory *trajectory)
{
    for (size_t id = 0; id < trajectory->count; id++) {
        if (!trajectory->events[id].is_supporting && json_object_get(trajectory->events[id].data, "model"))
            return true;
    }
    return false;
}

/* What a program prints as its answer is no part of its model's conversation. */
static bool is_spoken(const struct event *event, bool with_model)
{
    if (event->is_supporting || (event->kind != EVENT_MESSAGE && event->kind != EVENT_TOOL_RESULT))
        return false;
    return !with_model || event->role != ROLE_AGENT || json_object_get(event->data, "model") ||
           json_object_get(event->data, "copied");
}

static int64_t parent_of(const struct trajectory *trajectory, int64_t id)
{
    return trajectory->events[id].parent < id ? trajectory->events[id].parent : -1;
}

/* The last event of the conversation that has the most replies, or of the last such. Or -1. */
static int64_t find_end(const struct trajectory *trajectory, bool with_model)
{
    AUTO_FREE size_t *replies = allocate((trajectory->count + 1) * sizeof *replies);
    int64_t end = -1;

    for (int64_t id = 0; id < (int64_t)trajectory->count; id++) {
        const struct event *event = &trajectory->events[id];
        int64_t parent = parent_of(trajectory, id);
        bool counts = is_spoken(event, with_model);

        replies[id] = (parent < 0 ? 0 : replies[parent]) + (counts && event->role == ROLE_AGENT);
        if (counts && (end < 0 || replies[id] >= replies[end]))
            end = id;
    }
    return end;
}

static json_t *convert_content(const json_t *data)
{
    json_t *given = json_object_get(data, "text");
    AUTO_JSON json_t *text = json_is_string(given) ? json_incref(given) : json_string("");
    const json_t *images = json_object_get(data, "images");

    if (json_array_size(images) == 0)
        return take_pointer(&text);

    json_t *parts = json_pack("[{s:s, s:O}]", "type", "text", "text", text);

    parts_add_images(parts, images);
    return parts;
}

static json_t *convert_call(const json_t *call)
{
    json_t *raw = json_object_get(call, "raw_arguments");

    return json_pack("{s:O?, s:s, s:{s:O?, s:o}}", "id", json_object_get(call, "id"), "type", "function",
                     "function", "name", json_object_get(call, "name"), "arguments",
                     raw ? json_incref(raw) : json_as_text(json_object_get(call, "arguments")));
}

static json_t *convert_event(const struct event *event)
{
    const char *role = event->role == ROLE_AGENT ? "assistant" : event_role_name(event->role);
    const json_t *calls = json_object_get(event->data, "tool_calls");
    json_t *message = json_pack("{s:s, s:o}", "role", role, "content", convert_content(event->data));

    wire_copy(message, "reasoning_content", event->data, "reasoning");
    wire_copy(message, "tool_call_id", event->data, "call_id");
    if (json_array_size(calls) > 0)
        json_object_set_new(message, "tool_calls", json_array());
    for (size_t i = 0; i < json_array_size(calls); i++)
        json_array_append_new(json_object_get(message, "tool_calls"), convert_call(json_array_get(calls, i)));
    return message;
}

json_t *episode_messages(const struct episode *episode)
{
    const struct trajectory *trajectory = &episode->trajectory;
    bool with_model = has_model(trajectory);
    AUTO_JSON json_t *common = json_pack("{s:[]}", "messages");

    for (int64_t id = find_end(trajectory, with_model); id >= 0; id = parent_of(trajectory, id)) {
        if (is_spoken(&trajectory->events[id], with_model))
            json_array_insert_new(json_object_get(common, "messages"), 0,
                                  convert_event(&trajectory->events[id]));
    }

    AUTO_JSON json_t *request = chat_for_server(common);

    return json_incref(json_object_get(request, "messages"));
}
