/* A peer's tools: their listings as functions, and their results as replies. */
#include "world/outside/peer.h"

#include <string.h>

#include "net/json_message.h"

#define MOST_TOOLS 4096
#define LONGEST_NAME 128
#define INVALID_PARAMETERS (-32602)
#define CODE_TOOL_ERROR "tool_error"

static bool is_usable_name(const json_t *name)
{
    size_t length = json_string_length(name);

    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)json_string_value(name)[i];

        if (byte < ' ' || byte == 0x7f)
            return false;
    }
    return length > 0 && length <= LONGEST_NAME;
}

static void fill_tool(struct function *tool, json_t *listing, const struct outside_plan *plan)
{
    const char *description = json_member_string(listing, "description");
    json_t *schema = json_object_get(listing, "inputSchema");

    *tool = (struct function){
        .kind = FUNCTION_TOOL,
        .name = copy_string(json_member_string(listing, "name")),
        .description = copy_string(description ? description : ""),
        .schema = json_is_object(schema) ? json_incref(schema) : json_object(),
        .read_only = json_member_switch(json_object_get(listing, "annotations"), "readOnlyHint", false),
        .hidden = json_member_switch(json_object_get(listing, "_meta"), "agentenv.io/hiddenByDefault", false),
        .options = json_object(),
    };
    tool->hidden |= string_list_has(&plan->hidden_tools, tool->name);
    if (!json_object_get(tool->schema, "type"))
        json_object_set_new(tool->schema, "type", json_string("object"));

    const char *key;
    json_t *value;

    json_object_foreach (listing, key, value) {
        if (!json_is_null(value) && strcmp(key, "name") != 0 && strcmp(key, "description") != 0 &&
            strcmp(key, "inputSchema") != 0)
            json_object_set(tool->options, key, value);
    }
}

static int add_page(struct peer *peer, const json_t *listings, struct function **tools, size_t *count,
                    struct error *err)
{
    if (!json_is_array(listings))
        return peer_fail(peer, err, "answered \"tools/list\" with no list of tools");
    for (size_t i = 0; i < json_array_size(listings); i++) {
        json_t *listing = json_array_get(listings, i);
        const char *name = json_member_string(listing, "name");

        if (!is_usable_name(json_object_get(listing, "name")))
            return peer_fail(peer, err, "lists a tool whose name is not 1 to %d printable bytes",
                             LONGEST_NAME);
        if (*count == MOST_TOOLS)
            return peer_fail(peer, err, "lists more than %d tools", MOST_TOOLS);
        for (size_t other = 0; other < *count; other++) {
            if (strcmp((*tools)[other].name, name) == 0)
                return peer_fail(peer, err, "lists the tool \"%s\" twice", name);
        }
        *tools = grow_array(*tools, *count, sizeof **tools);
        fill_tool(&(*tools)[(*count)++], listing, peer->plan);
    }
    return 0;
}

int peer_list_tools(struct peer *peer, struct function **tools, size_t *count, struct error *err)
{
    deadline_t deadline = deadline_in(peer->plan->start_seconds);
    json_t *parameters = json_object();
    uint64_t received = 0;

    for (size_t page = 0; page < MOST_TOOLS; page++) {
        AUTO_JSON json_t *answer = peer_request(peer, "tools/list", parameters, NULL, deadline, err);
        const json_t *result = json_object_get(answer, "result");
        json_t *cursor = json_object_get(result, "nextCursor");

        if (!answer && err->kind == ERROR_TIMEOUT)
            return error_set(err, ERROR_TIMEOUT,
                             "the server did not list its tools within %g s (start_timeout_sec)",
                             peer->plan->start_seconds);
        if (!answer)
            return -1;
        if (!result)
            return peer_fail(peer, err, "refused \"tools/list\": %s", answer_error_message(answer));
        /* All the pages share one limit. */
        if (!peer_count(peer, received))
            return peer_check(peer, err);
        received = peer->received;
        if (add_page(peer, json_object_get(result, "tools"), tools, count, err) < 0)
            return -1;
        if (json_string_length(cursor) == 0)
            return 0;
        parameters = json_pack("{s:O}", "cursor", cursor);
    }
    json_decref(parameters);
    return peer_fail(peer, err, "lists its tools on more than %d pages", MOST_TOOLS);
}

void peer_free_tools(struct function *tools, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(tools[i].name);
        free(tools[i].description);
        json_decref(tools[i].schema);
        json_decref(tools[i].options);
    }
    free(tools);
}

static bool is_content_block(const json_t *block)
{
    const char *type = json_member_string(block, "type");

    if (!type)
        return false;
    if (strcmp(type, "text") == 0)
        return json_member_string(block, "text");
    if (strcmp(type, "image") == 0 || strcmp(type, "audio") == 0)
        return json_member_string(block, "data") && json_member_string(block, "mimeType");
    if (strcmp(type, "resource") == 0)
        return json_member_string(json_object_get(block, "resource"), "uri");
    return strcmp(type, "resource_link") == 0 && json_member_string(block, "uri");
}

static bool is_only_text(const json_t *content)
{
    return json_array_size(content) == 1 &&
           strcmp(json_member_string(json_array_get(content, 0), "type"), "text") == 0;
}

/* So that triggers and solutions can read its members. A bare number or word stays text. */
static bool holds_json(const struct peer *peer, const struct buffer *text)
{
    char first = buffer_string(text)[0];
    struct error ignored;
    AUTO_JSON json_t *value = first == '{' || first == '['
                                  ? json_message_parse(text, peer->settings->nesting_depth, false, &ignored)
                                  : NULL;

    return value != NULL;
}

static int read_result(struct peer *peer, const json_t *result, struct reply *reply, struct error *err)
{
    json_t *content = json_object_get(result, "content");
    json_t *structured = json_object_get(result, "structuredContent");
    bool has_failed = json_member_switch(result, "isError", false);

    if (content && !json_is_null(content) && !json_is_array(content))
        return peer_fail(peer, err, "gave a result whose content is not a list");
    for (size_t i = 0; i < json_array_size(content); i++) {
        if (!is_content_block(json_array_get(content, i)))
            return peer_fail(peer, err, "gave a result whose block %zu is not MCP content", i + 1);
    }
    if (is_only_text(content)) {
        const json_t *text = json_object_get(json_array_get(content, 0), "text");

        buffer_append(&reply->text, json_string_value(text), json_string_length(text));
    } else if (json_array_size(content) > 0) {
        reply_set_content(reply, json_incref(content));
    } else if (json_is_object(structured)) {
        json_write(&reply->text, structured);
    }
    if (has_failed) {
        AUTO_FREE char *message = buffer_take(&reply->text);

        reply_fail(reply, CODE_TOOL_ERROR, "%s", *message ? message : "the tool failed");
        return 0;
    }
    reply->is_json = !reply->content && holds_json(peer, &reply->text);
    reply->structured = json_is_object(structured) ? json_incref(structured) : NULL;
    return 0;
}

static int read_ruling(struct peer *peer, const json_t *meta, struct reply *reply, struct error *err)
{
    const json_t *reward = json_object_get(meta, "rollcage/reward");

    if (reward && !json_is_number(reward))
        return peer_fail(peer, err, "gave a reward that is not a number");
    reply->ruling = json_object();
    if (reward)
        json_object_set_new(reply->ruling, "reward", json_real(json_number_value(reward)));
    if (json_member_switch(meta, "rollcage/terminated", false))
        json_object_set_new(reply->ruling, "terminated", json_true());
    if (json_member_switch(meta, "rollcage/truncated", false))
        json_object_set_new(reply->ruling, "truncated", json_true());
    return 0;
}

static json_t *write_meta(const struct peer *peer, const struct call_context *context)
{
    /* The seed is text, as it may not fit a JSON reader's numbers. */
    AUTO_FREE char *seed = peer->plan->is_referee ? format_string("%ju", (uintmax_t)context->seed) : NULL;
    char time[MOMENT_SIZE];

    moment_format(context->now, time);
    return json_pack("{s:s*, s:s*, s:s, s:s*}", "agentenv.io/role", context->role, "agentenv.io/session",
                     context->role, "rollcage/time", time, "rollcage/seed", seed);
}

int peer_call(struct peer *peer, const char *tool, json_t *arguments, const struct call_context *context,
              struct reply *reply, struct error *err)
{
    json_t *parameters =
        json_pack("{s:s, s:o, s:o}", "name", tool, "arguments",
                  arguments ? json_incref(arguments) : json_object(), "_meta", write_meta(peer, context));
    AUTO_JSON json_t *answer = peer_request(peer, "tools/call", parameters, context->role,
                                            deadline_in(peer->plan->call_seconds), err);
    const json_t *result = json_object_get(answer, "result");

    if (!answer && err->kind == ERROR_TIMEOUT)
        return error_set(err, ERROR_TIMEOUT, "the server gave no answer within %g s (call_timeout_sec)",
                         peer->plan->call_seconds);
    if (!answer)
        return -1;
    if (result && read_result(peer, result, reply, err) < 0)
        return -1;
    if (result)
        return peer->plan->is_referee ? read_ruling(peer, json_object_get(result, "_meta"), reply, err) : 0;

    bool is_invalid = json_member_number(json_object_get(answer, "error"), "code", 0) == INVALID_PARAMETERS;

    if (peer->plan->is_referee && !is_invalid)
        return peer_fail(peer, err, "failed: %s", answer_error_message(answer));
    reply_fail(reply, is_invalid ? CODE_INVALID : CODE_INTERNAL, "%s", answer_error_message(answer));
    return 0;
}
