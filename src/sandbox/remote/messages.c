#include "sandbox/remote/messages.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/fiber.h"

#define LOOK_UP_MILLISECONDS 200

struct message_header {
    uint32_t kind;
    uint32_t size;
};

void lane_message_free(struct lane_message *message)
{
    buffer_free(&message->bytes);
}

static int break_off(struct talk *talk, const char *reason, struct error *err)
{
    talk->is_broken = true;
    shutdown(talk->socket, SHUT_RDWR);
    return error_set(err, ERROR_LOST, "the sandbox was lost: %s", reason);
}

int message_refuse(struct talk *talk, struct error *err)
{
    talk->was_refused = true;
    return break_off(talk, "its keeper broke the protocol", err);
}

static int await_socket(struct talk *talk, short event, struct error *err)
{
    deadline_t deadline = talk->patience > 0 ? deadline_in(talk->patience) : NO_DEADLINE;
    struct pollfd watched = {.fd = talk->socket, .events = event};

    while (poll(&watched, 1, talk->patience > 0 ? LOOK_UP_MILLISECONDS : -1) <= 0) {
        if (talk->heeds_cancel && fiber_offload_cancelled()) {
            talk->is_broken = true;
            return error_set(err, ERROR_CANCELLED, "cancelled");
        }
        if (clock_now() > deadline)
            return break_off(talk, "its computer stopped answering", err);
    }
    return 0;
}

static int move_bytes(struct talk *talk, bool is_sending, char *bytes, size_t size, struct error *err)
{
    while (size > 0) {
        ssize_t moved = talk->is_broken ? 0
                        : is_sending    ? send(talk->socket, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT)
                                        : recv(talk->socket, bytes, size, MSG_DONTWAIT);

        if (moved > 0) {
            bytes += moved;
            size -= (size_t)moved;
        } else if (moved == 0 || (errno != EAGAIN && errno != EINTR)) {
            return break_off(talk, "the stream to its computer ended", err);
        } else if (await_socket(talk, is_sending ? POLLOUT : POLLIN, err) < 0) {
            return -1;
        }
    }
    return 0;
}

int message_send(struct talk *talk, enum message_kind kind, const void *bytes, size_t size, struct error *err)
{
    AUTO_BUFFER struct buffer whole = {0};

    buffer_append(&whole, &(struct message_header){kind, (uint32_t)size}, sizeof(struct message_header));
    buffer_append(&whole, bytes, size);
    return move_bytes(talk, true, whole.data, whole.size, err);
}

int message_receive(struct talk *talk, size_t largest, struct lane_message *message, struct error *err)
{
    struct message_header header = {0};

    if (move_bytes(talk, false, (char *)&header, sizeof header, err) < 0)
        return -1;
    if (header.size > largest + sizeof(struct error))
        return message_refuse(talk, err);
    message->kind = header.kind;
    message->taken = 0;
    message->bytes.size = 0;
    if (move_bytes(talk, false, buffer_reserve(&message->bytes, header.size), header.size, err) < 0)
        return -1;
    buffer_resize(&message->bytes, header.size);
    return 0;
}

int message_answer(struct talk *talk, const struct error *failure, const struct buffer *bytes,
                   struct error *err)
{
    AUTO_BUFFER struct buffer told = {0};

    if (!failure)
        return message_send(talk, ANSWER_DONE, bytes ? bytes->data : NULL, bytes ? bytes->size : 0, err);
    buffer_append(&told, &(struct message_failure){(int32_t)failure->kind, failure->code},
                  sizeof(struct message_failure));
    message_put_string(&told, failure->message);
    return message_send(talk, ANSWER_FAILED, told.data, told.size, err);
}

int message_check_answer(struct talk *talk, struct lane_message *answer, struct error *err)
{
    struct message_failure failure;

    if (answer->kind == ANSWER_DONE)
        return 0;

    const char *text = answer->kind == ANSWER_FAILED && message_take(answer, &failure, sizeof failure)
                           ? message_take_string(answer)
                           : NULL;

    if (!text)
        return message_refuse(talk, err);
    error_fill(err, failure.kind == ERROR_INPUT || failure.kind == ERROR_LOST ? failure.kind : ERROR_SYSTEM,
               "%s", text);
    err->code = failure.code > 0 && failure.code <= EHWPOISON ? failure.code : 0;
    return -1;
}

int message_ask(struct talk *talk, enum message_kind kind, const struct buffer *bytes, size_t largest,
                struct lane_message *answer, struct error *err)
{
    if (message_send(talk, kind, bytes ? bytes->data : NULL, bytes ? bytes->size : 0, err) < 0 ||
        message_receive(talk, largest, answer, err) < 0)
        return -1;
    return message_check_answer(talk, answer, err);
}

const char *message_take_bytes(struct lane_message *message, size_t size)
{
    if (size > message->bytes.size - message->taken)
        return NULL;
    message->taken += size;
    return buffer_string(&message->bytes) + message->taken - size;
}

bool message_take(struct lane_message *message, void *bytes, size_t size)
{
    const char *found = message_take_bytes(message, size);

    if (found)
        memcpy(bytes, found, size);
    return found != NULL;
}

/* A NUL follows a buffer's bytes. */
const char *message_take_string(struct lane_message *message)
{
    return message_take_bytes(message, strlen(buffer_string(&message->bytes) + message->taken) + 1);
}

void message_take_strings(struct lane_message *message, size_t most, struct string_list *strings)
{
    for (const char *text; most > 0 && (text = message_take_string(message)); most--)
        string_list_add(strings, text);
}

void message_put_string(struct buffer *bytes, const char *text)
{
    buffer_append(bytes, text, strlen(text) + 1);
}

void message_put_strings(struct buffer *bytes, const struct string_list *strings)
{
    for (size_t i = 0; i < strings->count; i++)
        message_put_string(bytes, strings->items[i]);
}
