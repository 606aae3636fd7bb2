#include "agent/transcript.h"

#include "agent/replies.h"
#include "base/text.h"
#include "episode/token_record.h"
#include "model/proxy/pieces.h"
#include "model/wire.h"

/* Where the next message of a context goes. */
struct place {
    int64_t parent;
    uint32_t segment;
};

static void hash_member(struct hash *hash, const json_t *object, const char *key)
{
    const char *text = json_member_string(object, key);

    hash_add_string(hash, text ? text : "");
}

/* Clients trim a reply, drop its reasoning and fill in its calls' arguments, and still mean the same one. */
static void make_key(const char *before, const json_t *message, char key[HASH_SIZE])
{
    const json_t *content = json_object_get(message, "content");
    struct hash *hash = hash_start();
    AUTO_BUFFER struct buffer text = {0};
    size_t index;
    json_t *item;

    content_append_text(&text, content);

    AUTO_FREE char *trimmed = copy_trimmed(buffer_string(&text));
    size_t first_nul = strlen(buffer_string(&text));

    hash_add_string(hash, before);
    hash_member(hash, message, "role");
    hash_member(hash, message, "tool_call_id");
    hash_add_string(hash, trimmed);
    hash_add(hash, buffer_string(&text) + first_nul, text.size - first_nul);
    json_array_foreach (content, index, item) {
        if (part_image_url(item))
            hash_add_string(hash, part_image_url(item));
    }
    json_array_foreach (json_object_get(message, "tool_calls"), index, item) {
        hash_member(hash, item, "id");
        hash_member(hash, json_object_get(item, "function"), "name");
    }
    hash_finish(hash, key);
}

static const char *last_key(const struct context *context)
{
    return context->keys.count > 0 ? context->keys.items[context->keys.count - 1] : "";
}

void context_read(struct context *context, const json_t *common)
{
    AUTO_JSON json_t *tools = json_as_text(json_object_get(common, "tools"));
    char key[HASH_SIZE];
    size_t index;
    json_t *message;

    context->messages = json_incref(json_object_get(common, "messages"));
    json_array_foreach (context->messages, index, message) {
        make_key(last_key(context), message, key);
        string_list_add(&context->keys, key);
    }
    hash_bytes(json_string_value(tools), json_string_length(tools), context->tools);
}

void context_free(struct context *context)
{
    json_decref(context->messages);
    string_list_free(&context->keys);
    *context = (struct context){0};
}

static json_t *object_in(json_t *memory, const char *key)
{
    if (!json_object_get(memory, key))
        json_object_set_new(memory, key, json_object());
    return json_object_get(memory, key);
}

struct transcript transcript_new(const struct assignment *assignment, json_t *memory)
{
    const struct trajectory *trajectory = &assignment->episode->trajectory;
    const struct event *last = trajectory->count > 0 ? &trajectory->events[trajectory->count - 1] : NULL;
    bool is_recorded =
        last && last->role == ROLE_USER && wire_member_is(last->data, "text", assignment->instruction);

    return (struct transcript){assignment->episode, is_recorded ? NULL : assignment->instruction,
                               object_in(memory, "events"), object_in(memory, "ends"),
                               object_in(memory, "results")};
}

static json_t *describe(const json_t *source)
{
    AUTO_CONVERSATION struct conversation conversation = {0};
    AUTO(message_free) struct message message = {0};
    size_t index;
    json_t *call;

    content_append_text(&message.text, json_object_get(source, "content"));
    wire_append_member(&message.reasoning, source, "reasoning_content");
    if (message.reasoning.size == 0)
        wire_append_member(&message.reasoning, source, "reasoning");
    json_array_foreach (json_object_get(source, "tool_calls"), index, call) {
        const json_t *function = json_object_get(call, "function");

        message_add_call(&message, &conversation, json_member_string(call, "id"),
                         json_member_string(function, "name"), json_object_get(function, "arguments"));
    }

    json_t *data = message_describe(&message);

    json_object_set_new(data, "images", content_images(json_object_get(source, "content")));
    return data;
}

static void add_result_members(struct transcript *transcript, json_t *data, const json_t *message,
                               const json_t *names)
{
    char key[HASH_SIZE];
    const char *id = json_member_string(message, "tool_call_id");
    const char *name = id ? json_member_string(names, id) : NULL;

    json_object_set_new(data, "call_id", json_string(id ? id : ""));
    json_object_set_new(data, "name", json_string(name ? name : ""));
    json_object_set_new(data, "is_error", json_boolean(json_member_switch(message, "is_error", false)));
    make_key("", message, key);
    if (json_object_get(transcript->results, key))
        json_object_set_new(data, "copied", json_true());
    json_object_set_new(transcript->results, key, json_null());
}

static enum event_role role_of(const json_t *message)
{
    if (wire_member_is(message, "role", "assistant"))
        return ROLE_AGENT;
    if (wire_member_is(message, "role", "tool"))
        return ROLE_TOOL;
    if (wire_member_is(message, "role", "system") || wire_member_is(message, "role", "developer"))
        return ROLE_SYSTEM;
    return ROLE_USER;
}

static void add_event(struct transcript *transcript, struct place *place, const char *key,
                      enum event_role role, json_t *data)
{
    struct trajectory *trajectory = &transcript->episode->trajectory;
    int64_t id = (int64_t)trajectory->count;

    trajectory_add(trajectory, role == ROLE_TOOL ? EVENT_TOOL_RESULT : EVENT_MESSAGE, role, data);
    trajectory_place_last(trajectory, place->parent, place->segment);
    place->parent = id;
    json_object_set_new(transcript->events, key, json_integer(id));
}

/* The name of each call in the messages, by its id. */
static json_t *find_names(const json_t *messages)
{
    json_t *names = json_object();
    size_t index;
    size_t position;
    json_t *message;
    json_t *call;

    json_array_foreach (messages, index, message) {
        json_array_foreach (json_object_get(message, "tool_calls"), position, call)
            wire_copy(names, json_member_string(call, "id"), json_object_get(call, "function"), "name");
    }
    return names;
}

/* A reply that is not known by its key was not given in this context. It is history, like all before it. */
static void add_messages(struct transcript *transcript, struct place *place, const struct context *context,
                         size_t known)
{
    AUTO_JSON json_t *names = find_names(context->messages);
    size_t history = context->keys.count;

    while (history > known && role_of(json_array_get(context->messages, history - 1)) != ROLE_AGENT)
        history--;
    for (size_t i = known; i < context->keys.count; i++) {
        const json_t *message = json_array_get(context->messages, i);
        json_t *data = describe(message);

        if (role_of(message) == ROLE_TOOL)
            add_result_members(transcript, data, message, names);
        if (i < history)
            json_object_set_new(data, "copied", json_true());
        add_event(transcript, place, context->keys.items[i], role_of(message), data);
    }
}

static bool holds_instruction(const struct transcript *transcript, const struct context *context,
                              size_t known)
{
    AUTO_FREE char *instruction = copy_trimmed(transcript->instruction);
    AUTO_BUFFER struct buffer text = {0};

    for (size_t i = known; i < context->keys.count; i++)
        content_append_text(&text, json_object_get(json_array_get(context->messages, i), "content"));
    return strstr(buffer_string(&text), instruction) != NULL;
}

static uint32_t start_segment(struct trajectory *trajectory)
{
    for (size_t i = 0; i < trajectory->count; i++) {
        if (trajectory->events[i].role == ROLE_AGENT)
            return ++trajectory->segment;
    }
    return trajectory->segment;
}

/* Or -1. Memory may have come from an episode whose trajectory did not. */
static int64_t find_event(const struct transcript *transcript, const char *key)
{
    double id = json_member_number(transcript->events, key, -1);

    return id < (double)transcript->episode->trajectory.count ? (int64_t)id : -1;
}

static struct place find_place(struct transcript *transcript, const struct context *context, size_t *known)
{
    struct trajectory *trajectory = &transcript->episode->trajectory;

    *known = context->keys.count;
    while (*known > 0 && find_event(transcript, context->keys.items[*known - 1]) < 0)
        --*known;
    if (*known == 0)
        return (struct place){-1, start_segment(trajectory)};

    const char *key = context->keys.items[*known - 1];
    int64_t parent = find_event(transcript, key);

    if (!wire_member_is(transcript->ends, key, context->tools))
        return (struct place){parent, start_segment(trajectory)};
    json_object_del(transcript->ends, key);
    return (struct place){parent, trajectory->events[parent].segment};
}

void transcript_add(struct transcript *transcript, const struct context *context, const json_t *quoted,
                    json_t *data)
{
    struct trajectory *trajectory = &transcript->episode->trajectory;
    size_t known;
    struct place place = find_place(transcript, context, &known);
    char key[HASH_SIZE];

    if (transcript->instruction && holds_instruction(transcript, context, known))
        transcript->instruction = NULL;
    transcript_finish(transcript);
    add_messages(transcript, &place, context, known);
    if (data) {
        if (token_record_breaks_segment(data, trajectory, place.parent, place.segment))
            place.segment = start_segment(trajectory);
        make_key(last_key(context), quoted, key);
        add_event(transcript, &place, key, ROLE_AGENT, data);
    }
    json_object_set_new(transcript->ends, data ? key : last_key(context), json_string(context->tools));
}

void transcript_finish(struct transcript *transcript)
{
    if (transcript->instruction)
        trajectory_add_text(&transcript->episode->trajectory, EVENT_MESSAGE, ROLE_USER,
                            take_pointer(&transcript->instruction));
}
