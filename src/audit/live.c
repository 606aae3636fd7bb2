#include "audit/live.h"

#include "audit/live/results.h"

static struct ending ending_of_reply(const struct reply *reply)
{
    if (reply->code) {
        const char *text = buffer_string(&reply->text);
        const char *colon = strstr(text, ": ");

        return (struct ending){.error = json_pack("{s:o, s:o}", "code", json_from_text(reply->code),
                                                  "message", json_from_text(colon ? colon + 2 : text))};
    }

    AUTO_JSON json_t *result =
        reply->content || reply->structured
            ? json_pack("{s:O*, s:O*}", "content", reply->content, "structuredContent", reply->structured)
            : reply_value(reply);

    return ending_of_result(result);
}

static bool has_code(const json_t *error, const char *code)
{
    const char *own = json_member_string(error, "code");

    return own && strcmp(own, code) == 0;
}

static bool lacks_tool(const json_t *error)
{
    const char *message = json_member_string(error, "message");

    return has_code(error, CODE_UNKNOWN_TOOL) || has_code(error, CODE_DISABLED) ||
           (message && (strcasestr(message, "unknown tool") || strcasestr(message, "no tool named") ||
                        (strcasestr(message, "tool ") && strcasestr(message, " not found"))));
}

/* Of two endings of which at least one is an error. NULL if they agree, whatever their words. */
static const char *kind_of_failure(const struct ending *live, const struct ending *simulated)
{
    const char *live_code = json_member_string(live->error, "code");

    if (has_code(simulated->error, CODE_UNKNOWN_TOOL) || has_code(simulated->error, CODE_DISABLED))
        return lacks_tool(live->error) ? NULL : "unknown-tool";
    if (!simulated->error)
        return live->error ? "succeeded" : NULL;
    if (live->result)
        return has_code(simulated->error, CODE_INVALID) ? "refused-arguments" : "failed";
    return live_code && !has_code(simulated->error, live_code) ? "error-code" : NULL;
}

json_t *live_replay_call(struct live_replay *replay, const struct recorded_call *recorded, struct error *err)
{
    const struct ending *live = &recorded->ending;
    AUTO_JSON json_t *arguments = id_map_translate(&replay->ids, recorded->tool, recorded->arguments);
    const struct call call = {
        .role = replay->role, .tool = recorded->tool, .arguments = arguments, .source = "agent"};
    AUTO_WORLD_REPLY struct reply reply = {0};

    /* An outside server that does not start says nothing of the simulation. */
    if (world_call(replay->world, &call, &reply, err) < 0 || world_check_servers(replay->world, err) < 0)
        return NULL;

    AUTO(ending_free) struct ending simulated = ending_of_reply(&reply);

    if (live->result && simulated.result)
        return results_compare(&replay->ids, replay->ignored, recorded->tool, live->result, simulated.result);

    const char *kind = kind_of_failure(live, &simulated);
    const char *path = kind && strcmp(kind, "error-code") == 0 ? "$.error.code" : "$";

    if (!kind || results_ignore(replay->ignored, recorded->tool, path))
        return json_array();
    return json_pack("[o]", difference_new(path, kind, live->error ? live->error : live->result,
                                           simulated.error ? simulated.error : simulated.result));
}
