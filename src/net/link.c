/* One fiber reads and another writes, so messages that are ready together go out together. */
#include "net/link.h"

#include <errno.h>
#include <string.h>
#include <sys/queue.h>

#define READ_SIZE (64 * KIB)
#define SIGNS_IN_A_SILENCE 6

/* One of this side's calls. Its number is its index in `calls`, and is used again after the reply. */
struct open_call {
    struct link_message *reply;
    struct error *err;
    int result;
    bool is_answered;
    struct condition answered;
};

/* One of the other side's. */
struct answer {
    LIST_ENTRY(answer) siblings;
    struct link *link;
    struct fiber *fiber;
    json_int_t number;
    json_t *head;
    struct link_message request;
};

LIST_HEAD(answers, answer);

struct link {
    struct connection *connection;
    struct link_options options;
    struct fiber *reader;
    struct fiber *writer;
    struct buffer input;
    struct buffer output;
    struct condition has_work; /* For the writer, which also joins the answers that are done. */

    struct open_call **calls;
    size_t call_count;
    size_t first_free; /* No call before it is free. */
    struct answers answering;
    struct answers answered;

    char *cause; /* Of its end. */
    struct condition ended;
};

void link_message_free(struct link_message *message)
{
    json_decref(take_pointer(&message->body));
    buffer_free(&message->bytes);
}

static int broken(const struct link *link, struct error *err)
{
    error_fill(err, ERROR_SYSTEM, "%s", link->cause);
    err->code = LINK_IS_BROKEN;
    return -1;
}

void link_break(struct link *link, const char *cause)
{
    struct answer *answer;

    if (link->cause)
        return;
    link->cause = copy_string(cause);
    fiber_cancel(link->reader);
    fiber_cancel(link->writer);
    LIST_FOREACH (answer, &link->answering, siblings)
        fiber_cancel(answer->fiber);
    for (size_t i = 0; i < link->call_count; i++) {
        if (link->calls[i])
            condition_wake_all(&link->calls[i]->answered);
    }
    condition_wake_all(&link->has_work);
    condition_wake_all(&link->ended);
}

/* Takes over `head`. */
static void send_message(struct link *link, json_t *head, const struct buffer *bytes)
{
    size_t size = bytes ? bytes->size : 0;

    if (size > 0)
        json_object_set_new(head, "size", json_integer((json_int_t)size));
    if (!link->cause) {
        json_write(&link->output, head);
        buffer_append(&link->output, "\n", 1);
        buffer_append(&link->output, bytes ? bytes->data : NULL, size);
    }
    json_decref(head);
    condition_wake_all(&link->has_work);
}

static void join_answered(struct link *link)
{
    for (struct answer *answer; (answer = LIST_FIRST(&link->answered));) {
        LIST_REMOVE(answer, siblings);
        fiber_join(answer->fiber);
        free(answer);
    }
}

static deadline_t in_part_of_silence(const struct link *link, double parts)
{
    return link->options.silence > 0 ? deadline_in(link->options.silence / parts) : NO_DEADLINE;
}

static void write_messages(void *argument)
{
    struct link *link = argument;
    struct error err;

    for (join_answered(link); !link->cause || !LIST_EMPTY(&link->answering); join_answered(link)) {
        AUTO_BUFFER struct buffer batch = link->output;

        link->output = (struct buffer){0};
        if (batch.size == 0 || link->cause) {
            if (!condition_wait_shielded(&link->has_work, in_part_of_silence(link, SIGNS_IN_A_SILENCE)))
                buffer_append(&link->output, "\n", 1);
        } else if (connection_write(link->connection, batch.data, batch.size, NO_DEADLINE, &err) < 0) {
            link_break(link, err.message);
        }
    }
}

static void answer_call(void *argument)
{
    struct answer *answer = argument;
    struct link *link = answer->link;
    AUTO_LINK_MESSAGE struct link_message reply = {0};
    json_t *head = json_pack("{s:I}", "reply", answer->number);
    struct error err = {0};

    if (link->options.handle(link->options.context, json_member_string(answer->head, "name"),
                             &answer->request, &reply, &err) == 0)
        json_object_set(head, "body", reply.body);
    else
        json_object_set_new(head, "error",
                            json_pack("{s:i, s:i, s:o}", "kind", (int)err.kind, "code",
                                      err.code == LINK_IS_BROKEN ? 0 : err.code, "message",
                                      json_from_text(err.message)));
    send_message(link, head, &reply.bytes);
    link_message_free(&answer->request);
    json_decref(answer->head);
    LIST_REMOVE(answer, siblings);
    LIST_INSERT_HEAD(&link->answered, answer, siblings);
}

static void take_reply(struct link *link, const json_t *head, struct link_message *message)
{
    size_t number = (size_t)json_integer_value(json_object_get(head, "reply"));
    struct open_call *call = number < link->call_count ? link->calls[number] : NULL;
    const json_t *failure = json_object_get(head, "error");

    if (!call || call->is_answered)
        return;
    if (failure) {
        const char *text = json_member_string(failure, "message");

        call->result =
            error_set(call->err, (enum error_kind)json_member_number(failure, "kind", ERROR_SYSTEM), "%s",
                      text ? text : "");
        call->err->code = (int)json_member_number(failure, "code", 0);
    } else {
        *call->reply = *message;
        *message = (struct link_message){0};
    }
    call->is_answered = true;
    condition_wake_all(&call->answered);
}

static void begin_answer(struct link *link, json_t *head, struct link_message *message)
{
    struct answer *answer = allocate(sizeof *answer);

    *answer = (struct answer){.link = link,
                              .number = json_integer_value(json_object_get(head, "call")),
                              .head = json_incref(head),
                              .request = *message};
    *message = (struct link_message){0};
    LIST_INSERT_HEAD(&link->answering, answer, siblings);
    answer->fiber = fiber_start(answer_call, answer);
}

static void cancel_answer(const struct link *link, json_int_t number)
{
    struct answer *answer = LIST_FIRST(&link->answering);

    while (answer && answer->number != number)
        answer = LIST_NEXT(answer, siblings);
    if (answer)
        fiber_cancel(answer->fiber);
}

static int take_message(struct link *link, json_t *head, struct link_message *message, struct error *err)
{
    AUTO_LINK_MESSAGE struct link_message unused = {0};
    const char *name = json_member_string(head, "name");

    if (json_object_get(head, "reply"))
        take_reply(link, head, message);
    else if (json_object_get(head, "cancel"))
        cancel_answer(link, json_integer_value(json_object_get(head, "cancel")));
    else if (!name)
        return error_set(err, ERROR_SYSTEM, "a message has no name");
    else if (json_object_get(head, "call"))
        begin_answer(link, head, message);
    else
        return link->options.handle(link->options.context, name, message, &unused, err);
    return 0;
}

/* Adds to the input, after dropping the `*used` bytes at its start. */
static int read_more(struct link *link, size_t *used, struct error *err)
{
    if (*used > 0)
        buffer_consume(&link->input, *used);
    *used = 0;

    ssize_t size = connection_read(link->connection, buffer_reserve(&link->input, READ_SIZE), READ_SIZE,
                                   in_part_of_silence(link, 1), err);

    if (size < 0 && err->kind == ERROR_TIMEOUT)
        return error_set(err, ERROR_SYSTEM, "it was silent for %g seconds", link->options.silence);
    if (size <= 0)
        return size < 0 ? -1 : error_set(err, ERROR_SYSTEM, "the connection closed");
    buffer_resize(&link->input, link->input.size + (size_t)size);
    return 0;
}

static int read_message(struct link *link, size_t *used, struct error *err)
{
    struct buffer *input = &link->input;
    size_t searched = 0;
    const char *end;

    while (!(end = memchr(buffer_string(input) + *used + searched, '\n', input->size - *used - searched))) {
        searched = input->size - *used;
        if (read_more(link, used, err) < 0)
            return -1;
    }

    const char *line = input->data + *used;

    *used += (size_t)(end - line) + 1;
    if (end == line)
        return 0;

    AUTO_JSON json_t *head = json_parse(line, (size_t)(end - line), "a message", 1, err);
    AUTO_LINK_MESSAGE struct link_message message = {.body = json_incref(json_object_get(head, "body"))};
    size_t size = (size_t)json_integer_value(json_object_get(head, "size"));

    if (!head)
        return -1;
    while (input->size - *used < size) {
        if (read_more(link, used, err) < 0)
            return -1;
    }
    buffer_append(&message.bytes, input->data + *used, size);
    *used += size;
    return link->cause ? 0 : take_message(link, head, &message, err);
}

static void read_messages(void *argument)
{
    struct link *link = argument;
    struct error err;

    for (size_t used = 0; !link->cause;) {
        if (read_message(link, &used, &err) < 0)
            link_break(link, err.message);
    }
}

struct link *link_start(struct connection *connection, const struct buffer *unread,
                        const struct link_options *options)
{
    struct link *link = allocate(sizeof *link);

    *link = (struct link){.connection = connection, .options = *options};
    if (unread)
        buffer_append(&link->input, unread->data, unread->size);
    link->reader = fiber_start(read_messages, link);
    link->writer = fiber_start(write_messages, link);
    return link;
}

void link_set_silence(struct link *link, double seconds)
{
    link->options.silence = seconds;
    condition_wake_all(&link->has_work);
}

void link_notify(struct link *link, const char *name, json_t *body)
{
    send_message(link, json_pack("{s:s, s:o*}", "name", name, "body", body), NULL);
}

static size_t number_call(struct link *link, struct open_call *call)
{
    size_t number = link->first_free;

    while (number < link->call_count && link->calls[number])
        number++;
    if (number == link->call_count)
        link->calls = grow_array(link->calls, link->call_count++, sizeof(struct open_call *));
    link->calls[number] = call;
    link->first_free = number + 1;
    return number;
}

int link_call(struct link *link, const char *name, json_t *body, const struct buffer *bytes,
              struct link_message *reply, struct error *err)
{
    struct open_call call = {.reply = reply, .err = err};
    size_t number = number_call(link, &call);
    struct error unused;

    send_message(link, json_pack("{s:I, s:s, s:o*}", "call", (json_int_t)number, "name", name, "body", body),
                 bytes);
    while (!call.is_answered && !link->cause && condition_wait(&call.answered, NO_DEADLINE, &unused) == 0)
        continue;
    if (!call.is_answered)
        send_message(link, json_pack("{s:I}", "cancel", (json_int_t)number), NULL);
    while (!call.is_answered && !link->cause)
        condition_wait_shielded(&call.answered, NO_DEADLINE);
    link->calls[number] = NULL;
    if (number < link->first_free)
        link->first_free = number;
    return call.is_answered ? call.result : broken(link, err);
}

void link_await_end(struct link *link, struct error *err)
{
    while (!link->cause) {
        if (condition_wait(&link->ended, NO_DEADLINE, err) < 0 && !link->cause)
            return;
    }
    broken(link, err);
}

bool link_has_ended(const struct link *link)
{
    return link->cause != NULL;
}

void link_stop(struct link *link)
{
    link_break(link, "it was closed");
    if (link->reader)
        fiber_join(take_pointer(&link->reader));
    if (link->writer)
        fiber_join(take_pointer(&link->writer));
}

void link_free(struct link *link)
{
    if (!link)
        return;
    link_stop(link);
    buffer_free(&link->input);
    buffer_free(&link->output);
    free(link->calls);
    free(link->cause);
    free(link);
}
