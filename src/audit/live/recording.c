#include "audit/live/recording.h"

#include "base/file.h"
#include "base/lines.h"
#include "base/text.h"

#define EXAMPLE "{\"tool\":\"NAME\",\"arguments\":{},\"result\":{}}"
/* In place of a call's index, for a request that is no call. */
#define OTHER_REQUEST (-1)

struct reader {
    struct recording *recording;
    size_t line;
    json_t *waiting; /* By id, the indexes of the calls that have no response yet. */
};

static json_t *parse_if_json(json_t *value)
{
    const char *text = json_string_value(value);
    const char *start = text ? text + strspn(text, " \t\r\n") : "";
    struct error ignored;
    json_t *parsed =
        *start == '{' || *start == '[' ? json_parse(text, json_string_length(value), "", 1, &ignored) : NULL;

    return parsed ? parsed : json_incref(value);
}

static json_t *error_of(json_t *given)
{
    AUTO_JSON json_t *error = parse_if_json(given);
    const json_t *inner =
        json_is_object(json_object_get(error, "error")) ? json_object_get(error, "error") : error;
    const char *message =
        json_is_string(inner) ? json_string_value(inner) : json_member_string(inner, "message");
    AUTO_FREE char *whole = json_to_string(error);

    return json_pack("{s:o, s:o}", "code", json_from_text(json_member_string(inner, "code")), "message",
                     json_from_text(message ? message : whole));
}

static bool is_mcp_result(json_t *result)
{
    static const char *const members[] = {"content", "structuredContent", "isError", "resultType", "_meta",
                                          NULL};
    const json_t *content = json_object_get(result, "content");
    const char *key;
    json_t *value;

    json_object_foreach (result, key, value) {
        if (!text_is_among(key, members))
            return false;
    }
    return json_object_get(result, "structuredContent") ||
           (json_is_array(content) &&
            (json_array_size(content) == 0 || json_member_string(json_array_get(content, 0), "type")));
}

/* Servers give a list as a block for each item, and wrap what is no object in `result`. */
static json_t *value_of_mcp_result(const json_t *result)
{
    json_t *structured = json_object_get(result, "structuredContent");
    json_t *wrapped = json_object_size(structured) == 1 ? json_object_get(structured, "result") : NULL;
    AUTO_JSON json_t *values = json_array();
    size_t index;
    json_t *block;

    json_array_foreach (json_object_get(result, "content"), index, block) {
        json_t *text = json_object_get(block, "text");

        json_array_append_new(values, text ? parse_if_json(text) : json_incref(block));
    }
    if (wrapped && !json_equal(structured, json_array_get(values, 0)))
        return parse_if_json(wrapped);
    if (structured && !json_is_null(structured))
        return json_incref(structured);
    return json_incref(json_array_size(values) == 1 ? json_array_get(values, 0) : values);
}

struct ending ending_of_result(json_t *result)
{
    if (!is_mcp_result(result))
        return (struct ending){.result = parse_if_json(result)};

    AUTO_JSON json_t *value = value_of_mcp_result(result);

    if (json_member_switch(result, "isError", false))
        return (struct ending){.error = error_of(value)};
    return (struct ending){.result = take_pointer(&value)};
}

void ending_free(struct ending *ending)
{
    json_decref(ending->result);
    json_decref(ending->error);
    *ending = (struct ending){0};
}

static struct ending ending_of(const json_t *message)
{
    json_t *error = json_object_get(message, "error");
    json_t *result = json_object_get(message, "result");

    if (error && !json_is_null(error) && !json_is_false(error))
        return (struct ending){.error = error_of(json_is_true(error) && result ? result : error)};
    return result ? ending_of_result(result) : (struct ending){0};
}

static int add_call(struct reader *reader, const json_t *call, const char *name_key, struct error *err)
{
    struct recording *recording = reader->recording;
    const char *tool = json_member_string(call, name_key);
    json_t *given = json_object_get(call, "arguments");
    AUTO_JSON json_t *arguments = given && !json_is_null(given) ? parse_if_json(given) : json_object();

    if (!tool)
        return error_set(err, ERROR_INPUT, "\"%s\" must be the name of a tool", name_key);
    if (!json_is_object(arguments))
        return error_set(err, ERROR_INPUT, "the arguments of %.100s must be a JSON object", tool);
    recording->calls = grow_array(recording->calls, recording->count, sizeof *recording->calls);
    recording->calls[recording->count++] =
        (struct recorded_call){copy_string(tool), take_pointer(&arguments), ending_of(call), reader->line};
    return 0;
}

/* Both sides number their requests, and so does each session, so a response is to the last request with its
 * id. */
static int take_rpc(struct reader *reader, const json_t *message, struct error *err)
{
    const char *method = json_member_string(message, "method");
    bool is_call = method && strcmp(method, "tools/call") == 0;

    if (is_call && add_call(reader, json_object_get(message, "params"), "name", err) < 0)
        return -1;
    if (!json_object_get(message, "id"))
        return 0;

    AUTO_FREE char *id = json_to_string(json_object_get(message, "id"));

    if (!json_object_get(reader->waiting, id))
        json_object_set_new(reader->waiting, id, json_array());

    json_t *requests = json_object_get(reader->waiting, id);
    size_t count = json_array_size(requests);

    if (method) {
        json_array_append_new(
            requests, json_integer(is_call ? (json_int_t)reader->recording->count - 1 : OTHER_REQUEST));
    } else if (count > 0) {
        json_int_t index = json_integer_value(json_array_get(requests, count - 1));

        json_array_remove(requests, count - 1);
        if (index != OTHER_REQUEST) {
            ending_free(&reader->recording->calls[index].ending);
            reader->recording->calls[index].ending = ending_of(message);
        }
    }
    return 0;
}

/* Returns how many calls and messages it holds, in a batch or in a log's own wrapping; or -1. */
static int take_value(struct reader *reader, json_t *value, int depth, struct error *err)
{
    AUTO_JSON json_t *inners = json_is_array(value) ? json_copy(value) : json_array();
    const char *key;
    json_t *inner;
    int count = 0;

    if (json_object_get(value, "jsonrpc"))
        return take_rpc(reader, value, err) < 0 ? -1 : 1;
    if (json_object_get(value, "tool"))
        return add_call(reader, value, "tool", err) < 0 ? -1 : 1;
    if (json_object_get(value, "id") &&
        (json_object_get(value, "params") || json_object_get(value, "result") ||
         json_object_get(value, "error") || json_object_get(value, "method")))
        return take_rpc(reader, value, err) < 0 ? -1 : 1;
    json_object_foreach (value, key, inner)
        json_array_append_new(inners, parse_if_json(inner));
    for (size_t i = 0; depth < 2 && i < json_array_size(inners); i++) {
        int more = take_value(reader, json_array_get(inners, i), depth + 1, err);

        if (more < 0)
            return -1;
        count += more;
    }
    return count;
}

static int take_line(struct reader *reader, const char *path, const struct line *line, struct error *err)
{
    const char *start = line->text.data + strspn(line->text.data, " \t");
    bool is_json = start[0] == '{' || starts_with(start, "[{");
    const char *inside = is_json || !strstr(start, "\"jsonrpc\"") ? NULL : strchr(start, '{');

    if (!is_json && !inside)
        return 0;

    /* A log may have more after the message, too. */
    AUTO_JSON json_t *value = is_json ? json_parse(start, strlen(start) - 1, path, line->number, err)
                                      : json_loads(inside, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL);

    if (!value && is_json)
        return error_set(err, ERROR_INPUT, "%s; each line must be one whole JSON value", err->message);
    if (!value)
        return error_set(err, ERROR_INPUT, "%s:%zu: the JSON-RPC message is cut short or malformed", path,
                         line->number);
    reader->line = line->number;

    int count = take_value(reader, value, 0, err);

    if (count == 0 && json_object_get(value, "arguments"))
        return error_set(err, ERROR_INPUT, "%s:%zu: a call needs \"tool\", as in " EXAMPLE, path,
                         line->number);
    return count < 0 ? error_wrap(err, "%s:%zu", path, line->number) : 0;
}

int recording_read(struct recording *recording, const char *path, const struct settings *settings,
                   struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return error_set(err, ERROR_INPUT, "%s: %s", path, strerror(errno));

    AUTO_JSON json_t *waiting = json_object();
    struct reader reader = {.recording = recording, .waiting = waiting};
    struct lines *lines = lines_open(fd, path, settings->file_size, err);
    struct line line = {0};
    int more = lines ? 1 : -1;

    while (more > 0) {
        more = lines_next(lines, &line, err);
        if (more > 0 && take_line(&reader, path, &line, err) < 0)
            more = -1;
    }
    lines_close(lines);
    buffer_free(&line.text);
    for (size_t i = 0; more == 0 && i < recording->count; i++) {
        if (recording->calls[i].ending.result || recording->calls[i].ending.error)
            return 0;
    }
    if (more < 0)
        return -1;
    return error_set(err, ERROR_INPUT,
                     "%s: has no call with a result or an error; give lines such as " EXAMPLE
                     ", or MCP's tools/call requests and their responses",
                     path);
}

void recording_free(struct recording *recording)
{
    for (size_t i = 0; i < recording->count; i++) {
        free(recording->calls[i].tool);
        json_decref(recording->calls[i].arguments);
        ending_free(&recording->calls[i].ending);
    }
    free(recording->calls);
    *recording = (struct recording){0};
}
