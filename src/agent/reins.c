#include "agent/reins.h"

#include "model/wire.h"

int reins_hold(struct reins *reins, struct error *err)
{
    while (reins->is_held) {
        if (condition_wait(&reins->changed, NO_DEADLINE, err) < 0)
            return -1;
    }
    reins->is_held = true;
    return 0;
}

void reins_release(struct reins *reins)
{
    reins->is_held = false;
    condition_wake_all(&reins->changed);
}

static void read_turn(const json_t *turn, struct conversation *conversation, struct message *message)
{
    size_t index;
    json_t *call;

    message->kind = MESSAGE_MODEL;
    wire_append_member(&message->text, turn, "text");
    json_array_foreach (json_object_get(turn, "calls"), index, call) {
        json_t *text = json_object_get(call, "arguments_text");

        message_add_call(message, conversation, NULL, json_member_string(call, "name"),
                         text ? text : json_object_get(call, "arguments"));
    }
}

int reins_ask(struct reins *reins, struct conversation *conversation, struct model_reply *reply,
              struct error *err)
{
    int64_t start = clock_now();
    int result = 0;

    reins->tools = conversation->tools;
    reins->is_waiting = !reins->has_quit;
    condition_wake_all(&reins->changed);
    while (result == 0 && !reins->turn && !reins->has_quit && !reins->wants_point)
        result = condition_wait(&reins->changed, NO_DEADLINE, err);
    reins->is_waiting = false;
    reply->time_lost = clock_now() - start;
    if (result < 0 || reins->wants_point)
        return result < 0 ? -1 : 1;

    AUTO_JSON json_t *turn = take_pointer(&reins->turn);

    read_turn(turn, conversation, &reply->message);
    reply->tokens.estimated = true;
    return 0;
}

void reins_answer_wish(struct reins *reins, const char *refusal)
{
    free(reins->refusal);
    reins->refusal = copy_string(refusal);
    reins->wants_point = false;
}
