/* OpenAI's Chat Completions, as most inference servers and gateways speak it. */
#include "model/api.h"
#include "model/proxy/pieces.h"
#include "model/wire.h"

static json_t *encode_message(const struct message *message)
{
    switch (message->kind) {
    case MESSAGE_MODEL:
        return json_incref(message->echo);
    case MESSAGE_TOOL_RESULT:
        return json_pack("{s:s, s:s, s:o}", "role", "tool", "tool_call_id", message->call_id, "content",
                         wire_string(&message->text));
    case MESSAGE_USER:
        break;
    }
    return json_pack("{s:s, s:o}", "role", "user", "content", wire_string(&message->text));
}

static void add_images(json_t *parts, const struct message *message)
{
    if (message->images && message->kind == MESSAGE_USER)
        json_array_append_new(parts,
                              json_pack("{s:s, s:o}", "type", "text", "text", wire_string(&message->text)));
    else if (message->images)
        json_array_append_new(parts, json_pack("{s:s, s:s++}", "type", "text", "text", "From the call ",
                                               message->call_id, ":"));
    parts_add_images(parts, message->images);
}

/* A tool's message takes only text, so images follow the last result of a reply, as the user's. */
static void add_messages(json_t *messages, const struct conversation *conversation)
{
    AUTO_JSON json_t *parts = json_array();

    for (size_t i = 0; i < conversation->count; i++) {
        const struct message *message = &conversation->messages[i];
        bool results_go_on = i + 1 < conversation->count && message[1].kind == MESSAGE_TOOL_RESULT;

        if (message->kind != MESSAGE_USER || !message->images)
            json_array_append_new(messages, encode_message(message));
        add_images(parts, message);
        if (results_go_on || json_array_size(parts) == 0)
            continue;
        json_array_append_new(messages, json_pack("{s:s, s:o}", "role", "user", "content", parts));
        parts = json_array();
    }
}

static void encode(const struct conversation *conversation, json_t *body)
{
    json_t *messages = json_array();
    AUTO_JSON json_t *tools = json_array();
    size_t index;
    json_t *tool;

    if (conversation->system_prompt)
        json_array_append_new(messages, json_pack("{s:s, s:o}", "role", "system", "content",
                                                  json_from_text(conversation->system_prompt)));
    add_messages(messages, conversation);
    json_object_set_new(body, "messages", messages);

    json_array_foreach (conversation->tools, index, tool)
        json_array_append_new(tools, json_pack("{s:s, s:O}", "type", "function", "function", tool));
    if (json_array_size(tools) > 0)
        json_object_set(body, "tools", tools);
}

static void decode_text(const json_t *source, struct message *message)
{
    size_t index;
    json_t *part;

    wire_append_member(&message->text, source, "content");
    json_array_foreach (json_object_get(source, "content"), index, part)
        wire_append_member(&message->text, part, "text");
    wire_append_member(&message->text, source, "refusal");

    /* Some servers send the same reasoning under both names. */
    wire_append_member(&message->reasoning, source, "reasoning_content");
    if (message->reasoning.size == 0)
        wire_append_member(&message->reasoning, source, "reasoning");
}

/* Returns the call as it goes back to the server. */
static json_t *decode_call(const json_t *source, struct conversation *conversation, struct message *message)
{
    const json_t *function = json_object_get(source, "function");
    json_t *given = json_object_get(function, "arguments");
    const struct tool_call *call = message_add_call(message, conversation, json_member_string(source, "id"),
                                                    json_member_string(function, "name"), given);

    /* The model's own spelling keeps the server's prefix cache valid. */
    bool verbatim = !call->problem && json_string_length(given) > 0;
    AUTO_FREE char *rewritten = verbatim ? NULL : json_to_string(call->arguments);
    json_t *echo =
        json_pack("{s:s, s:s, s:{s:s, s:s}}", "id", call->id, "type", "function", "function", "name",
                  call->name, "arguments", verbatim ? json_string_value(given) : rewritten);

    wire_copy(echo, "extra_content", source, "extra_content");
    return echo;
}

static void decode_message(const json_t *source, struct conversation *conversation, struct message *message)
{
    AUTO_JSON json_t *calls = json_array();
    size_t index;
    json_t *call;

    decode_text(source, message);
    json_array_foreach (json_object_get(source, "tool_calls"), index, call)
        json_array_append_new(calls, decode_call(call, conversation, message));

    message->echo = json_pack("{s:s, s:o}", "role", "assistant", "content", wire_string(&message->text));
    if (message->call_count > 0)
        json_object_set(message->echo, "tool_calls", calls);
    /* Servers that send reasoning expect it back, under the same name, until the model's last word. */
    wire_copy(message->echo, "reasoning_content", source, "reasoning_content");
    wire_copy(message->echo, "reasoning", source, "reasoning");
    wire_copy(message->echo, "reasoning_details", source, "reasoning_details");
}

static int decode(json_t *body, struct conversation *conversation, struct model_reply *reply,
                  struct error *err)
{
    const json_t *choice = json_array_get(json_object_get(body, "choices"), 0);
    const json_t *source = json_object_get(choice, "message");
    const json_t *usage = json_object_get(body, "usage");

    if (!json_is_object(source))
        return error_set(err, ERROR_MODEL, "the reply holds no message");
    if (wire_member_is(choice, "finish_reason", "abort") || wire_member_is(choice, "finish_reason", "error"))
        return error_set(err, ERROR_MODEL, "the server broke off its reply");

    decode_message(source, conversation, &reply->message);
    reply->end = wire_member_is(choice, "finish_reason", "length") ? REPLY_CUT : REPLY_WHOLE;
    if (reply->end == REPLY_CUT && reply->message.call_count > 0) {
        struct tool_call *last = &reply->message.calls[reply->message.call_count - 1];

        /* Arguments that parse were written to their end. */
        if (json_object_size(last->arguments) == 0)
            tool_call_mark_cut(last);
    }
    reply->tokens = (struct token_counts){
        .input = wire_count(usage, "prompt_tokens"),
        .cached = wire_count(json_object_get(usage, "prompt_tokens_details"), "cached_tokens"),
        .output = wire_count(usage, "completion_tokens"),
    };
    return 0;
}

const struct model_api openai_api = {
    .name = "openai",
    .url_variable = "OPENAI_BASE_URL",
    .default_url = "https://api.openai.com/v1",
    .path = "/chat/completions",
    .keys = {{"OPENAI_API_KEY", "Authorization: Bearer "}},
    .takes_seed = true,
    .limit_name = "max_tokens",
    .newer_limit_name = "max_completion_tokens",
    .encode = encode,
    .decode = decode,
};
