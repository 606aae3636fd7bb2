#include "agent/memory.h"

#include "model/wire.h"

void memory_load_conversation(const json_t *memory, struct conversation *conversation)
{
    size_t index;
    json_t *saved;

    conversation->call_ids = json_copy(json_object_get(memory, "call_ids"));
    json_array_foreach (json_object_get(memory, "messages"), index, saved) {
        struct message message = {
            .kind = (enum message_kind)json_member_number(saved, "kind", MESSAGE_USER),
            .echo = json_incref(json_object_get(saved, "echo")),
            .call_id = copy_string(json_member_string(saved, "call_id")),
            .is_error = json_member_switch(saved, "is_error", false),
            .images = json_incref(json_object_get(saved, "images")),
        };

        wire_append_member(&message.text, saved, "text");
        conversation_add(conversation, &message);
    }
}

/* Whether it has calls, which one that was loaded shows only by their results. */
static bool is_answered(const struct conversation *conversation, size_t index)
{
    return index + 1 < conversation->count && conversation->messages[index + 1].kind == MESSAGE_TOOL_RESULT;
}

void memory_save_conversation(json_t *memory, const struct conversation *conversation, size_t first)
{
    if (!json_object_get(memory, "messages"))
        json_object_set_new(memory, "messages", json_array());
    if (conversation->call_ids)
        json_object_set(memory, "call_ids", conversation->call_ids);
    for (size_t i = first; i < conversation->count; i++) {
        const struct message *message = &conversation->messages[i];

        /* Servers refuse an empty message that is not the last. */
        if (message->kind == MESSAGE_MODEL && message->text.size == 0 && !is_answered(conversation, i))
            continue;
        json_array_append_new(json_object_get(memory, "messages"),
                              json_pack("{s:i, s:o, s:O*, s:s*, s:b, s:O*}", "kind", message->kind, "text",
                                        wire_string(&message->text), "echo", message->echo, "call_id",
                                        message->call_id, "is_error", message->is_error, "images",
                                        message->images));
    }
}
