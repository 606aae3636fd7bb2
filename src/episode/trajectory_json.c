#include "episode/trajectory_json.h"

#include <string.h>

#include "base/clock.h"
#include "base/redaction.h"

#define FORMAT_LINE "{\"format\":\"rollcage-trajectory\",\"version\":1}\n"

static const char *const kind_names[] = {
    [EVENT_MESSAGE] = "message", [EVENT_TOOL_RESULT] = "tool_result",
    [EVENT_STEP] = "step",       [EVENT_GRADE] = "grade",
    [EVENT_NOTE] = "note",       [EVENT_NETWORK] = "network",
    [EVENT_WORLD] = "world",
};

static const char *const role_names[] = {
    [ROLE_SYSTEM] = "system", [ROLE_USER] = "user",     [ROLE_AGENT] = "agent",
    [ROLE_TOOL] = "tool",     [ROLE_GRADER] = "grader", [ROLE_ENGINE] = "engine",
};

const char *event_role_name(enum event_role role)
{
    return role_names[role];
}

json_t *event_to_json(const struct trajectory *trajectory, size_t id)
{
    const struct event *event = &trajectory->events[id];
    json_t *parent = event->parent < 0 ? json_null() : json_integer(event->parent);
    json_t *data = json_incref(event->data);
    char time[TIMESTAMP_SIZE];

    redact_json(&data);
    clock_format(event->time, time);
    return json_pack("{s:I, s:o, s:s, s:s, s:O*, s:o*, s:I, s:s, s:o?}", "id", (json_int_t)id, "parent",
                     parent, "kind", kind_names[event->kind], "role", role_names[event->role], "agent",
                     event->agent, "supporting", event->is_supporting ? json_true() : NULL, "segment",
                     (json_int_t)event->segment, "time", time, "data", data);
}

void trajectory_write(const struct trajectory *trajectory, struct buffer *text)
{
    buffer_append_string(text, FORMAT_LINE);
    for (size_t id = 0; id < trajectory->count; id++) {
        AUTO_JSON json_t *event = event_to_json(trajectory, id);

        json_write(text, event);
        buffer_append(text, "\n", 1);
    }
}

static int find_name(const char *const *names, size_t count, const char *name)
{
    for (size_t i = 0; name && i < count; i++) {
        if (strcmp(names[i], name) == 0)
            return (int)i;
    }
    return -1;
}

bool event_from_json(struct trajectory *trajectory, const json_t *object)
{
    int kind = find_name(kind_names, COUNT_OF(kind_names), json_member_string(object, "kind"));
    int role = find_name(role_names, COUNT_OF(role_names), json_member_string(object, "role"));
    const json_t *parent = json_object_get(object, "parent");

    if (kind < 0 || role < 0)
        return false;
    trajectory->segment = (uint32_t)json_integer_value(json_object_get(object, "segment"));
    trajectory_add(trajectory, kind, role, json_incref(json_object_get(object, "data")));

    struct event *event = &trajectory->events[trajectory->count - 1];

    event->parent = json_is_integer(parent) ? json_integer_value(parent) : -1;
    event->agent = json_member_string(object, "agent") ? json_incref(json_object_get(object, "agent")) : NULL;
    event->is_supporting = json_member_switch(object, "supporting", false);
    event->time = clock_parse(json_member_string(object, "time"));
    return true;
}

static int parse_event(struct trajectory *trajectory, const char *line, size_t size, struct error *err)
{
    size_t number = trajectory->count + 2;
    AUTO_JSON json_t *object = json_parse(line, size, "a stored trajectory", number, err);

    if (!object)
        return error_blame(err, ERROR_SYSTEM);
    if (!event_from_json(trajectory, object))
        return error_set(err, ERROR_SYSTEM, "a stored trajectory:%zu: unknown kind or role", number);
    return 0;
}

int trajectory_parse(struct trajectory *trajectory, const char *bytes, size_t size, struct error *err)
{
    if (size < strlen(FORMAT_LINE) || memcmp(bytes, FORMAT_LINE, strlen(FORMAT_LINE)) != 0)
        return error_set(err, ERROR_SYSTEM, "the trajectory is in a format that this Rollcage does not know");
    for (size_t start = strlen(FORMAT_LINE); start < size;) {
        const char *end = memchr(bytes + start, '\n', size - start);
        size_t length = end ? (size_t)(end - bytes) - start : size - start;

        if (parse_event(trajectory, bytes + start, length, err) < 0)
            return -1;
        start += length + 1;
    }
    return 0;
}
