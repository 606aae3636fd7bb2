#include "audit/script.h"

#include "base/shell_word.h"
#include "base/text.h"

json_t *line_call(const char *tool, json_t *arguments)
{
    return json_pack("{s:o, s:o}", "tool", json_from_text(tool), "arguments", arguments);
}

json_t *line_answer(const char *text)
{
    return json_pack("{s:o}", "answer", json_from_text(text));
}

json_t *line_bash(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *command = format_string_va(format, arguments);
    va_end(arguments);

    return line_call("bash", json_pack("{s:o}", "command", json_from_text(command)));
}

json_t *line_write(const char *path, const char *bytes, size_t size)
{
    if (utf8_valid_prefix(bytes, size) == size)
        return line_call("write_file", json_pack("{s:o, s:o}", "path", json_from_text(path), "content",
                                                 json_from_bytes(bytes, size)));

    AUTO_FREE char *word = shell_word(path);
    AUTO_BUFFER struct buffer encoded = {0};

    text_append_base64(&encoded, bytes, size);
    return line_bash("base64 -d >%s <<'END'\n%s\nEND", word, buffer_string(&encoded));
}

json_t *script_slice(const json_t *script, size_t first, size_t end)
{
    json_t *slice = json_array();

    for (size_t i = first; i < end && i < json_array_size(script); i++)
        json_array_append(slice, json_array_get(script, i));
    return slice;
}

const char *script_answer(const json_t *script)
{
    return json_member_string(json_array_get(script, json_array_size(script) - 1), "answer");
}

json_t *script_calls(const json_t *script)
{
    return script_slice(script, 0, json_array_size(script) - (script_answer(script) ? 1 : 0));
}

json_t *script_with(const json_t *script, const json_t *more)
{
    json_t *whole = script_calls(script);

    for (size_t i = 0; i < json_array_size(more); i++)
        json_array_append(whole, json_array_get(more, i));
    if (script_answer(script))
        json_array_append(whole, json_array_get(script, json_array_size(script) - 1));
    return whole;
}

bool script_starts_with(const json_t *script, const json_t *start)
{
    for (size_t i = 0; i < json_array_size(start); i++) {
        if (json_array_get(script, i) != json_array_get(start, i))
            return false;
    }
    return true;
}

bool script_has_line(const json_t *script, const json_t *line)
{
    for (size_t i = 0; i < json_array_size(script); i++) {
        if (json_array_get(script, i) == line)
            return true;
    }
    return false;
}
