#include "world/reply.h"

#include <string.h>

#include "base/text.h"

void reply_fail(struct reply *reply, const char *code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *message = format_string_va(format, arguments);
    va_end(arguments);

    char *own_code = copy_string(code);

    reply_free(reply);
    reply->code = own_code;
    buffer_printf(&reply->text, "%s: ", own_code);
    text_append_lossy(&reply->text, message, strlen(message));
}

void reply_set_content(struct reply *reply, json_t *content)
{
    size_t index;
    json_t *block;

    json_decref(reply->content);
    buffer_free(&reply->text);
    reply->content = content;
    reply->is_json = false;
    json_array_foreach (content, index, block) {
        const json_t *text = json_object_get(block, "text");

        if (!json_is_string(text))
            continue;
        if (reply->text.size > 0)
            buffer_append(&reply->text, "\n", 1);
        buffer_append(&reply->text, json_string_value(text), json_string_length(text));
    }
}

json_t *reply_value(const struct reply *reply)
{
    struct error ignored;
    json_t *value = reply->is_json ? json_parse(reply->text.data, reply->text.size, "", 1, &ignored) : NULL;

    return value ? value : json_from_bytes(buffer_string(&reply->text), reply->text.size);
}

static json_t *describe_failure(const struct reply *reply)
{
    const char *text = buffer_string(&reply->text);
    AUTO_FREE char *prefix = format_string("%s: ", reply->code);
    size_t skipped = strncmp(text, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;

    return json_pack("{s:{s:o, s:o}}", "error", "code", json_from_text(reply->code), "message",
                     json_from_text(text + skipped));
}

json_t *reply_to_script(const struct reply *reply, bool tries, struct error *err)
{
    if (tries)
        return reply->code ? describe_failure(reply) : json_pack("{s:o}", "result", reply_value(reply));
    if (!reply->code)
        return reply_value(reply);
    error_fill(err, ERROR_INPUT, "%s", buffer_string(&reply->text));
    return NULL;
}

void reply_free(struct reply *reply)
{
    free(reply->code);
    buffer_free(&reply->text);
    json_decref(reply->content);
    json_decref(reply->structured);
    json_decref(reply->ruling);
    *reply = (struct reply){0};
}
