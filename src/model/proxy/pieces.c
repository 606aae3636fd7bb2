#include "model/proxy/pieces.h"

#include "base/id.h"
#include "base/text.h"
#include "model/wire.h"

#define SEAL_PREFIX "rollcage1:"
#define BASE64_MARK ";base64,"

static const char *const reasoning_keys[] = {"reasoning_content", "reasoning", "reasoning_details"};

void parts_add_text(json_t *parts, json_t *text)
{
    if (json_string_length(text) > 0)
        json_array_append_new(parts, json_pack("{s:s, s:O}", "type", "text", "text", text));
}

void parts_add_note(json_t *parts, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *note = format_string_va(format, arguments);
    va_end(arguments);

    AUTO_JSON json_t *text = json_from_text(note);

    parts_add_text(parts, text);
}

void parts_add_image(json_t *parts, json_t *url)
{
    json_array_append_new(parts, json_pack("{s:s, s:{s:o}}", "type", "image_url", "image_url", "url", url));
}

void parts_add_images(json_t *parts, const json_t *images)
{
    size_t index;
    json_t *image;

    json_array_foreach (images, index, image) {
        parts_add_image(parts, json_pack("s+++", "data:", json_member_string(image, "mime_type"), BASE64_MARK,
                                         json_member_string(image, "base64")));
    }
}

const char *part_image_url(const json_t *part)
{
    const json_t *place = json_object_get(part, "image_url");

    return json_is_string(place) ? json_string_value(place) : json_member_string(place, "url");
}

json_t *content_images(const json_t *content)
{
    AUTO_JSON json_t *images = json_array();
    size_t index;
    json_t *part;

    json_array_foreach (content, index, part) {
        const char *url = part_image_url(part);
        const char *mark = url && starts_with(url, "data:") ? strstr(url, BASE64_MARK) : NULL;

        if (!mark)
            continue;
        url += strlen("data:");
        json_array_append_new(images, json_pack("{s:s%, s:s}", "mime_type", url, (size_t)(mark - url),
                                                "base64", mark + strlen(BASE64_MARK)));
    }
    return json_array_size(images) > 0 ? take_pointer(&images) : NULL;
}

void content_append_text(struct buffer *text, const json_t *content)
{
    size_t start = text->size;
    size_t index;
    json_t *part;

    buffer_append(text, json_string_value(content), json_string_length(content));
    json_array_foreach (content, index, part) {
        if (text->size > start && json_string_length(json_object_get(part, "text")) > 0)
            buffer_append_string(text, "\n");
        wire_append_member(text, part, "text");
    }
}

json_t *parts_to_content(json_t *parts)
{
    AUTO_BUFFER struct buffer text = {0};
    size_t index;
    json_t *part;

    json_array_foreach (parts, index, part) {
        if (!wire_member_is(part, "type", "text"))
            return json_incref(parts);
    }
    content_append_text(&text, parts);
    return wire_string(&text);
}

void messages_add(json_t *messages, const char *role, json_t *parts)
{
    bool is_system = strcmp(role, "system") == 0 || strcmp(role, "developer") == 0;
    json_t *first = json_array_get(messages, 0);

    if (json_array_size(parts) == 0)
        return;
    if (is_system && json_array_size(messages) == 1 && wire_member_is(first, "role", "system")) {
        AUTO_BUFFER struct buffer text = {0};

        content_append_text(&text, json_object_get(first, "content"));
        buffer_append_string(&text, "\n\n");
        content_append_text(&text, parts);
        json_object_set_new(first, "content", wire_string(&text));
        return;
    }
    json_array_append_new(messages, json_pack("{s:s, s:o}", "role", is_system && !first ? "system" : "user",
                                              "content", parts_to_content(parts)));
}

void assistant_add_call(json_t *message, const char *id, const char *name, json_t *arguments)
{
    if (!json_object_get(message, "tool_calls"))
        json_object_set_new(message, "tool_calls", json_array());
    json_array_append_new(json_object_get(message, "tool_calls"),
                          json_pack("{s:s, s:s, s:{s:s, s:o}}", "id", id ? id : "", "type", "function",
                                    "function", "name", name ? name : "", "arguments", arguments));
}

json_t *function_tool(const char *name, json_t *description, json_t *parameters)
{
    json_t *schema = json_is_object(parameters) ? json_incref(parameters)
                                                : json_pack("{s:s, s:{}}", "type", "object", "properties");

    return json_pack("{s:s, s:{s:s, s:O*, s:o}}", "type", "function", "function", "name", name ? name : "",
                     "description", json_is_string(description) ? description : NULL, "parameters", schema);
}

json_t *json_as_text(const json_t *value)
{
    AUTO_BUFFER struct buffer text = {0};

    if (!value)
        return json_string("{}");
    json_write(&text, value);
    return wire_string(&text);
}

static void copy_reasoning(json_t *to, const json_t *from)
{
    for (size_t i = 0; i < COUNT_OF(reasoning_keys); i++)
        wire_copy(to, reasoning_keys[i], from, reasoning_keys[i]);
}

json_t *reasoning_seal(const json_t *message)
{
    AUTO_JSON json_t *members = json_object();
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer seal = {0};

    copy_reasoning(members, message);
    json_write(&text, members);
    buffer_append_string(&seal, SEAL_PREFIX);
    text_append_base64(&seal, text.data, text.size);
    return wire_string(&seal);
}

static json_t *open_seal(const json_t *seal)
{
    const char *text = json_string_value(seal);
    AUTO_BUFFER struct buffer bytes = {0};
    struct error ignored;

    if (!text || !starts_with(text, SEAL_PREFIX))
        return NULL;
    text += strlen(SEAL_PREFIX);
    return text_append_unbase64(&bytes, text, strlen(text)) ? wire_parse(&bytes, &ignored) : NULL;
}

void reasoning_restore(json_t *message, const json_t *seal, const json_t *text)
{
    AUTO_JSON json_t *members = open_seal(seal);
    AUTO_BUFFER struct buffer whole = {0};

    if (members) {
        copy_reasoning(message, members);
        return;
    }
    wire_append_member(&whole, message, "reasoning_content");
    content_append_text(&whole, text);
    if (whole.size > 0)
        json_object_set_new(message, "reasoning_content", wire_string(&whole));
}

void stream_add(struct buffer *events, json_t *data)
{
    const char *type = json_member_string(data, "type");

    if (type)
        buffer_printf(events, "event: %s\n", type);
    buffer_append_string(events, "data: ");
    json_write(events, data);
    buffer_append_string(events, "\n\n");
    json_decref(data);
}

json_t *new_id(const char *prefix)
{
    char id[ID_SIZE];

    id_generate(id);
    return json_sprintf("%s%s", prefix, id);
}
