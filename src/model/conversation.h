/* What a model has been told and has said, in no provider's format. All text is UTF-8 and may hold NUL. */
#pragma once

#include <stdint.h>

#include "base/json.h"
#include "model/policy.h"

struct tool_call {
    char *id; /* Unique in its conversation. */
    char *name;
    json_t *arguments; /* An object. It is empty when there is a problem. */
    char *problem;     /* Why the call must not be made, for the model to read; or NULL. */
    json_t *written;   /* With a problem: the arguments as the model wrote them, a string. */
};

enum message_kind {
    MESSAGE_USER,
    MESSAGE_MODEL,
    MESSAGE_TOOL_RESULT,
};

struct message {
    enum message_kind kind;
    struct buffer text;

    /* From the model. */
    struct buffer reasoning;
    struct tool_call *calls;
    size_t call_count;
    json_t *echo; /* The message as its API wants it back, with what only the provider can read. */

    /* In a tool's result. */
    char *call_id;
    bool is_error;

    json_t *images; /* There, or from the user: [{mime_type, base64}], or NULL. */
};

/* Start one with the first three members. */
struct conversation {
    const char *system_prompt; /* Borrowed, or NULL. */
    const json_t *tools;       /* Borrowed: an array of {name, description, parameters}. */
    uint64_t seed;
    struct lane *lane;      /* In training, borrowed. Otherwise NULL. */
    const char *cache_salt; /* While a request is written: keeps each version's prefix cache apart. */

    /*
     * For the proxy, both borrowed: a whole request in the server's API, which stands for the system prompt,
     * tools and messages, and more headers for it. Otherwise NULL.
     */
    json_t *relayed;
    const struct string_list *headers;

    struct message *messages;
    size_t count;
    json_t *call_ids; /* An object, used as a set. */
};

#define AUTO_CONVERSATION AUTO(conversation_free)

/* Takes over what `message` holds. */
void conversation_add(struct conversation *conversation, struct message *message);
void conversation_add_user(struct conversation *conversation, const char *text);
/* Shares `images`, which may be NULL. */
void conversation_add_result(struct conversation *conversation, const char *call_id,
                             const struct buffer *text, json_t *images, bool is_error);
void conversation_free(struct conversation *conversation);

/*
 * Adds a call to a message that will join the conversation, and returns it. An `id` that is NULL, empty or
 * taken is replaced. `arguments` is an object, JSON text in a string, or NULL for none.
 */
struct tool_call *message_add_call(struct message *message, struct conversation *conversation, const char *id,
                                   const char *name, json_t *arguments);
/* Makes it the call's problem that the reply ended in the middle of it. */
void tool_call_mark_cut(struct tool_call *call);
void message_free(struct message *message);
