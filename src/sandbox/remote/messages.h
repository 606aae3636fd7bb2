/* Messages on a lane: a kind, a size and that many bytes. All of it blocks. */
#pragma once

#include "base/buffer.h"
#include "base/string_list.h"
#include "sandbox/remote/protocol.h"

/* One end of a lane. */
struct talk {
    int socket;
    double patience;   /* Seconds without any progress, or 0 for no limit. */
    bool heeds_cancel; /* fiber_offload_cancelled(). */
    bool is_broken;    /* After a failure in the middle of a message. Each later one is then ERROR_LOST. */
    bool was_refused;  /* By message_refuse(). */
};

/* A zeroed struct is empty. */
struct lane_message {
    uint32_t kind;
    struct buffer bytes;
    size_t taken;
};

#define AUTO_MESSAGE AUTO(lane_message_free)
void lane_message_free(struct lane_message *message);

int message_send(struct talk *talk, enum message_kind kind, const void *bytes, size_t size,
                 struct error *err);
/* Replaces what `message` holds. */
int message_receive(struct talk *talk, size_t largest, struct lane_message *message, struct error *err);
/* Sends ANSWER_FAILED if there is a `failure`, and otherwise ANSWER_DONE with the bytes, which may be NULL.
 */
int message_answer(struct talk *talk, const struct error *failure, const struct buffer *bytes,
                   struct error *err);
/* Succeeds for ANSWER_DONE, and gives ANSWER_FAILED as the error that it tells of. */
int message_check_answer(struct talk *talk, struct lane_message *answer, struct error *err);
/* Sends, receives and checks. */
int message_ask(struct talk *talk, enum message_kind kind, const struct buffer *bytes, size_t largest,
                struct lane_message *answer, struct error *err);
/* For a message that the other end would never send. */
int message_refuse(struct talk *talk, struct error *err);

/* These read on through a message, and give false or NULL if it has no such thing left. */
bool message_take(struct lane_message *message, void *bytes, size_t size);
const char *message_take_bytes(struct lane_message *message, size_t size);
const char *message_take_string(struct lane_message *message);
/* Up to `most`. */
void message_take_strings(struct lane_message *message, size_t most, struct string_list *strings);

void message_put_string(struct buffer *bytes, const char *text);
void message_put_strings(struct buffer *bytes, const struct string_list *strings);
