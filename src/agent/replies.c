#include "agent/replies.h"

#include "episode/token_record.h"
#include "model/wire.h"

void record_note(struct episode *episode, const char *subject, const char *detail)
{
    AUTO_FREE char *text = format_string("%s: %s", subject, detail);

    trajectory_add_text(&episode->trajectory, EVENT_NOTE, ROLE_ENGINE, text);
}

static json_t *describe_calls(const struct message *message)
{
    json_t *calls = json_array();

    for (size_t i = 0; i < message->call_count; i++) {
        const struct tool_call *call = &message->calls[i];

        json_array_append_new(calls, json_pack("{s:s, s:s, s:O, s:O*}", "id", call->id, "name", call->name,
                                               "arguments", call->arguments, "raw_arguments", call->written));
    }
    return calls;
}

json_t *message_describe(const struct message *message)
{
    return json_pack("{s:o, s:o*, s:o*}", "text", wire_string(&message->text), "reasoning",
                     message->reasoning.size > 0 ? wire_string(&message->reasoning) : NULL, "tool_calls",
                     message->call_count > 0 ? describe_calls(message) : NULL);
}

json_t *reply_describe(const struct model_reply *reply, const char *model, const struct budget *budget,
                       struct episode *episode)
{
    json_t *data = message_describe(&reply->message);

    json_object_set_new(data, "model", json_from_text(model));
    json_object_set(data, "policy_version", reply->policy_version);
    json_object_set_new(data, "usage", budget_charge(budget, &reply->tokens, episode));
    if (reply->report.state != TOKENS_NOT_ASKED && !episode->trajectory.is_supporting)
        json_object_set_new(data, "tokens", token_record_new(&reply->report, &episode->trajectory));
    return data;
}

void record_model_reply(struct episode *episode, json_t *data)
{
    struct trajectory *trajectory = &episode->trajectory;

    if (token_record_breaks_segment(data, trajectory, (int64_t)trajectory->count - 1, trajectory->segment))
        trajectory->segment++;
    trajectory_add(trajectory, EVENT_MESSAGE, ROLE_AGENT, data);
}

void note_retries(struct episode *episode, const struct model_reply *reply)
{
    for (size_t i = 0; i < reply->failures.count; i++)
        record_note(episode, "a request to the model failed and was retried", reply->failures.items[i]);
}

void stop_for_no_room(struct episode *episode, const char *refusal)
{
    episode->outcome.stop = STOP_MAX_TOKENS;
    record_note(episode, "the conversation does not fit the model's context", refusal);
    if (episode->outcome.usage.turns == 0)
        episode_warn(episode, "the first request did not fit the model's context, so the model never acted");
}

void stop_for_cut_reply(struct episode *episode)
{
    episode->outcome.stop = STOP_MAX_TOKENS;
    record_note(episode, "the reply was cut short", "it reached --max-output-tokens or the server's limit");
}
