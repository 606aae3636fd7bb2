/* The keeper as a process of envd. Its output is one stream of events, and each piece of its input is a call.
 */
#include "sandbox/e2b/e2b.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/id.h"
#include "base/text.h"

#define AS_ROOT "Authorization: Basic cm9vdDo="
#define LARGEST_INPUT (512 * KIB)
#define LARGEST_EVENT (16 * MIB)
#define LONGEST_COMPLAINT KIB
#define PING_SECONDS "30"
#define ENVELOPE_SIZE 5

/* `request` needs only its body and what is special to it. */
static int post(const struct e2b_sandbox *box, const char *path, const char *type,
                struct http_request request, struct error *err)
{
    AUTO_FREE char *url = format_string("%s%s", box->url, path);
    AUTO_STRINGS struct string_list headers = {0};
    AUTO_RESPONSE struct http_response response = {0};

    string_list_extend(&headers, &box->headers);
    string_list_addf(&headers, "Content-Type: %s", type);
    string_list_add(&headers, AS_ROOT);
    string_list_add(&headers, "Connect-Protocol-Version: 1");
    string_list_add(&headers, "Keepalive-Ping-Interval: " PING_SECONDS);
    request.method = "POST";
    request.url = url;
    request.headers = &headers;
    request.deadline = request.sink ? NO_DEADLINE : deadline_in(E2B_CALL_SECONDS);
    return e2b_send((struct e2b *)box->remote.remote, &request, &response, err);
}

static void complain(struct e2b_sandbox *box, const char *text)
{
    if (text && box->complaint.size < LONGEST_COMPLAINT)
        buffer_printf(&box->complaint, "%.*s ", (int)LONGEST_COMPLAINT, text);
}

struct passage {
    int socket;
    struct buffer bytes;
};

static int write_passage(void *argument, struct error *err)
{
    const struct passage *passage = argument;

    if (write_all(passage->socket, passage->bytes.data, passage->bytes.size) < 0)
        return error_set(err, ERROR_CANCELLED, "nothing listens to the keeper");
    return 0;
}

static int take_data(struct e2b_sandbox *box, const json_t *data, struct error *err)
{
    const char *output = json_member_string(data, "stdout");
    const char *encoded = output ? output : json_member_string(data, "stderr");
    struct passage passage = {.socket = box->socket};
    int result = 0;

    if (encoded && !text_append_unbase64(&passage.bytes, encoded, strlen(encoded)))
        result = error_set(err, ERROR_SYSTEM, "the E2B service sent output that is not base 64");
    else if (output)
        result = fiber_offload_long(write_passage, &passage, err);
    else if (encoded)
        complain(box, buffer_string(&passage.bytes));
    buffer_free(&passage.bytes);
    return result;
}

static int take_event(struct e2b_sandbox *box, const char *text, size_t size, struct error *err)
{
    AUTO_JSON json_t *message = json_loadb(text, size, 0, NULL);
    const json_t *event = json_object_get(message, "event");
    const json_t *start = json_object_get(event, "start");

    complain(box, json_member_string(json_object_get(message, "error"), "message"));
    complain(box, json_member_string(json_object_get(event, "end"), "error"));
    if (start) {
        box->pid = json_integer_value(json_object_get(start, "pid"));
        condition_wake_all(&box->changed);
    }
    return take_data(box, json_object_get(event, "data"), err);
}

/* Each event follows a byte of flags and its size. */
static int take_events(void *context, const char *bytes, size_t size, struct error *err)
{
    struct e2b_sandbox *box = context;
    struct buffer *events = &box->events;
    size_t used = 0;
    uint32_t length;

    buffer_append(events, bytes, size);
    while (events->size - used >= ENVELOPE_SIZE) {
        memcpy(&length, events->data + used + 1, sizeof length);
        length = ntohl(length);
        if (length > LARGEST_EVENT)
            return error_set(err, ERROR_SYSTEM, "the E2B service sent an event of %u bytes", length);
        if (events->size - used - ENVELOPE_SIZE < length)
            break;
        if (take_event(box, events->data + used + ENVELOPE_SIZE, length, err) < 0)
            return -1;
        used += ENVELOPE_SIZE + length;
    }
    buffer_consume(events, used);
    return 0;
}

static int upload_keeper(const struct e2b_sandbox *box, const char *place, struct error *err)
{
    AUTO_FREE char *path = format_string("/files?username=root&path=%s", place);
    AUTO_BUFFER struct buffer form = {0};
    char boundary[ID_SIZE];

    id_generate(boundary);
    buffer_printf(&form, "--%s\r\nContent-Disposition: form-data; name=\"file\"; filename=\"%s\"\r\n\r\n",
                  boundary, place);
    buffer_append(&form, keeper_program_start, KEEPER_PROGRAM_SIZE);
    buffer_printf(&form, "\r\n--%s--\r\n", boundary);

    AUTO_FREE char *type = format_string("multipart/form-data; boundary=%s", boundary);

    return post(box, path, type, (struct http_request){.body = &form}, err);
}

static int run_keeper(struct e2b_sandbox *box, struct error *err)
{
    AUTO_FREE char *place = format_string("/var/tmp/rollcage-%s/" KEEPER_NAME, box->id);
    AUTO_JSON json_t *order =
        json_pack("{s:{s:s,s:[sss],s:s},s:b}", "process", "cmd", "/bin/sh", "args", "-c",
                  "chmod 700 \"$0\" && exec \"$0\"", place, "cwd", "/", "stdin", true);
    AUTO_FREE char *text = json_to_string(order);
    AUTO_BUFFER struct buffer body = {0};

    buffer_append(&body, "", 1);
    buffer_append(&body, &(uint32_t){htonl((uint32_t)strlen(text))}, sizeof(uint32_t));
    buffer_append_string(&body, text);
    if (upload_keeper(box, place, err) < 0)
        return -1;
    return post(box, "/process.Process/Start", "application/connect+json",
                (struct http_request){.body = &body, .sink = take_events, .context = box}, err);
}

static void listen_to_keeper(void *argument)
{
    struct e2b_sandbox *box = argument;
    struct error err;

    if (run_keeper(box, &err) < 0 && err.kind != ERROR_CANCELLED)
        complain(box, err.message);
    box->has_ended = true;
    condition_wake_all(&box->changed);
    shutdown(box->socket, SHUT_RDWR);
}

/* Takes all that is waiting, since each call costs a round trip. */
static int read_input(void *argument, struct error *err)
{
    struct passage *passage = argument;
    AUTO_FREE char *bytes = reallocate(NULL, LARGEST_INPUT, 1);
    size_t size = 0;

    (void)err;
    while (size < LARGEST_INPUT) {
        ssize_t more = TEMP_FAILURE_RETRY(
            recv(passage->socket, bytes + size, LARGEST_INPUT - size, size ? MSG_DONTWAIT : 0));

        if (more <= 0)
            break;
        size += (size_t)more;
    }
    text_append_base64(&passage->bytes, bytes, size);
    return size > 0 ? 0 : -1;
}

/* A call that fails may have been taken, so it cannot be made again. */
static void speak_to_keeper(void *argument)
{
    struct e2b_sandbox *box = argument;
    struct passage call = {.socket = box->socket};
    struct error err;

    for (;;) {
        call.bytes.size = 0;
        buffer_printf(&call.bytes, "{\"process\":{\"pid\":%lld},\"input\":{\"stdin\":\"", box->pid);
        if (fiber_offload_long(read_input, &call, &err) < 0)
            break;
        buffer_append_string(&call.bytes, "\"}}");
        if (post(box, "/process.Process/SendInput", "application/json",
                 (struct http_request){.body = &call.bytes}, &err) < 0) {
            complain(box, err.kind == ERROR_CANCELLED ? NULL : err.message);
            break;
        }
    }
    buffer_free(&call.bytes);
    shutdown(box->socket, SHUT_RDWR);
}

int envd_start_keeper(struct e2b_sandbox *box, struct error *err)
{
    deadline_t deadline = deadline_in(2 * E2B_CALL_SECONDS);
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");
    box->remote.lanes.input = box->remote.lanes.output = ends[0];
    box->socket = ends[1];
    box->listener = fiber_start(listen_to_keeper, box);
    while (!box->pid && !box->has_ended) {
        if (condition_wait(&box->changed, deadline, err) < 0)
            break;
    }
    if (!box->pid)
        return fiber_cancelled() ? error_set(err, ERROR_CANCELLED, "cancelled")
                                 : error_set(err, ERROR_SYSTEM, "the keeper did not start");
    box->speaker = fiber_start(speak_to_keeper, box);
    return 0;
}

void envd_stop(struct e2b_sandbox *box)
{
    struct fiber *fibers[] = {box->speaker, box->listener};

    if (!box->listener)
        return;
    shutdown(box->socket, SHUT_RDWR);
    for (size_t i = 0; i < COUNT_OF(fibers); i++) {
        if (fibers[i]) {
            fiber_cancel(fibers[i]);
            fiber_join(fibers[i]);
        }
    }
    close(box->socket);
    buffer_free(&box->events);
}
