#include "agent/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

static void set_detail(struct observation *observation, const char *key, json_t *value)
{
    if (!observation->details)
        observation->details = json_object();
    json_object_set_new_nocheck(observation->details, key, value);
}

void observe_bytes(struct observation *observation, const struct buffer *bytes, uint64_t size)
{
    const char *start = buffer_string(bytes);

    text_append_lossy(&observation->text, start, bytes->size);
    set_detail(observation, "size", json_integer((json_int_t)size));
    if (strlen(start) == bytes->size && utf8_valid_prefix(start, bytes->size) == bytes->size)
        return;

    AUTO_BUFFER struct buffer encoded = {0};

    text_append_base64(&encoded, start, bytes->size);
    set_detail(observation, "raw_base64", json_stringn_nocheck(encoded.data, encoded.size));
}

void observe_command(struct observation *observation, const struct command_result *result)
{
    AUTO_BUFFER struct buffer output = {0};

    capture_render(&result->output, &output);
    observe_bytes(observation, &output, result->output.total);
    set_detail(observation, "timed_out", json_boolean(result->timed_out));
    if (result->timed_out) {
        observe_note(observation, "timed out");
        return;
    }
    set_detail(observation, "exit_status", json_integer(result->status));
    if (result->status != 0)
        observe_note(observation, "exit status %d", result->status);
}

/* Model APIs refuse a whole request for one image that they cannot read. */
static bool is_readable_image(const json_t *block)
{
    static const char *const types[] = {"image/png", "image/jpeg", "image/gif", "image/webp"};
    const char *type = json_member_string(block, "mimeType");
    const json_t *data = json_object_get(block, "data");
    AUTO_BUFFER struct buffer bytes = {0};
    bool is_known = false;

    for (size_t i = 0; type && i < COUNT_OF(types); i++)
        is_known = is_known || strcmp(type, types[i]) == 0;
    return is_known && json_string_length(data) > 0 &&
           text_append_unbase64(&bytes, json_string_value(data), json_string_length(data));
}

static void observe_block(struct observation *observation, const json_t *block)
{
    const char *type = json_member_string(block, "type");
    const char *format = json_member_string(block, "mimeType");

    if (!type || strcmp(type, "text") == 0)
        return;
    if (strcmp(type, "image") != 0 || !is_readable_image(block)) {
        observe_note(observation, "left out: content of the type %.100s that cannot be shown",
                     format ? format : type);
        return;
    }
    if (!observation->images)
        observation->images = json_array();
    json_array_append_new(observation->images, json_pack("{s:s, s:O}", "mime_type", format, "base64",
                                                         json_object_get(block, "data")));
}

void observe_reply(struct observation *observation, const struct reply *reply, size_t limit)
{
    AUTO_CAPTURE struct capture capture = {.limit = limit};
    AUTO_BUFFER struct buffer kept = {0};
    bool is_long = reply->text.size > limit;

    if (is_long) {
        capture_add(&capture, reply->text.data, reply->text.size);
        capture_render(&capture, &kept);
    }
    observe_bytes(observation, is_long ? &kept : &reply->text, reply->text.size);
    for (size_t i = 0; i < json_array_size(reply->content); i++)
        observe_block(observation, json_array_get(reply->content, i));
    observation->is_error = reply->code != NULL;
    if (reply->code)
        set_detail(observation, "code", json_from_text(reply->code));
    if (reply->ruling)
        json_object_update(observation->details, reply->ruling);
}

void observe_note(struct observation *observation, const char *format, ...)
{
    struct buffer *text = &observation->text;
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *note = format_string_va(format, arguments);
    va_end(arguments);
    if (text->size > 0 && text->data[text->size - 1] != '\n')
        buffer_append_string(text, "\n");
    buffer_append_string(text, "[");
    text_append_lossy(text, note, strlen(note));
    buffer_append_string(text, "]");
}

void observe_error(struct observation *observation, const char *message)
{
    observation->is_error = true;
    observe_note(observation, "error: %s", message);
}

void observe_exhaustion(struct observation *observation, const struct assignment *assignment)
{
    struct outcome *outcome = &assignment->episode->outcome;

    switch (assignment->box ? sandbox_exhaustion(assignment->box) : EXHAUSTED_NOTHING) {
    case EXHAUSTED_MEMORY:
        observe_note(observation, "the sandbox ran out of memory");
        outcome->stop = STOP_OUT_OF_MEMORY;
        break;
    case EXHAUSTED_DISK:
        observe_note(observation, "the sandbox ran out of disk space");
        outcome->stop = STOP_CRASH;
        break;
    case EXHAUSTED_PROCESSES:
        observe_note(observation, "the sandbox reached its limit on processes");
        break;
    case EXHAUSTED_NOTHING:
        break;
    }
}

void observation_free(struct observation *observation)
{
    buffer_free(&observation->text);
    json_decref(observation->details);
    json_decref(observation->images);
    *observation = (struct observation){0};
}

void record_instruction(const struct assignment *assignment)
{
    trajectory_add(&assignment->episode->trajectory, EVENT_MESSAGE, ROLE_USER,
                   json_pack("{s:o, s:O*}", "text", json_from_text(assignment->instruction), "images",
                             assignment->images));
}

void record_call(struct episode *episode, const char *tool, json_t *arguments, char id[CALL_ID_SIZE])
{
    snprintf(id, CALL_ID_SIZE, "call_%" PRIu64, ++episode->outcome.usage.turns);

    json_t *data = json_pack("{s:s, s:[{s:s, s:s, s:O}]}", "text", "", "tool_calls", "id", id, "name", tool,
                             "arguments", arguments);

    trajectory_add(&episode->trajectory, EVENT_MESSAGE, ROLE_AGENT, data);
}

void record_answer(struct episode *episode, json_t *text)
{
    trajectory_add(&episode->trajectory, EVENT_MESSAGE, ROLE_AGENT, json_pack("{s:O}", "text", text));
    episode->outcome.usage.turns++;
}

void record_result(struct episode *episode, const char *id, const char *tool,
                   const struct observation *observation)
{
    json_t *text = json_stringn_nocheck(buffer_string(&observation->text), observation->text.size);
    json_t *data = json_pack("{s:s, s:s, s:o, s:b}", "call_id", id, "name", tool, "text", text, "is_error",
                             observation->is_error);

    if (observation->details)
        json_object_update(data, observation->details);
    if (observation->images)
        json_object_set(data, "images", observation->images);
    trajectory_add(&episode->trajectory, EVENT_TOOL_RESULT, ROLE_TOOL, data);
}
