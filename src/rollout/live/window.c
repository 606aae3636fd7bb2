#include "rollout/live/window.h"

#include <string.h>

#include "base/log.h"
#include "episode/trajectory_json.h"
#include "net/socket.h"
#include "rollout/live/channel.h"

#define MOST_WATCHERS 16
#define BACKLOG 128
#define MOST_EVENT_BYTES (4 * MIB)
/* After writing this much, a reply lets the episodes have a turn. */
#define SLICE_BYTES (MIB / 8)

struct opening {
    const char *home;
    const char *run;
    int fd;
};

static json_t *read_request(struct connection *connection, deadline_t deadline, struct error *err)
{
    char line[MOST_REQUEST_BYTES];
    size_t size = 0;

    while (size == 0 || (line[size - 1] != '\n' && size < sizeof line)) {
        ssize_t got = connection_read(connection, line + size, sizeof line - size, deadline, err);

        if (got <= 0)
            return NULL;
        size += (size_t)got;
    }
    return json_parse(line, size, "a watcher's request", 1, err);
}

static void write_event(struct buffer *reply, const struct trajectory *trajectory, size_t id)
{
    AUTO_JSON json_t *event = event_to_json(trajectory, id);
    json_t *data = json_object_get(event, "data");

    if (json_object_get(data, "tokens")) {
        json_t *rest = json_copy(data);

        json_object_del(rest, "tokens");
        json_object_set_new(event, "data", rest);
    }
    json_write(reply, event);
}

static void write_episode(struct buffer *reply, const struct flights *flights, const char *episode,
                          size_t first)
{
    const struct flight *flight = flights_find(flights, episode);

    if (!flight) {
        buffer_append_string(reply, "null");
        return;
    }

    AUTO_JSON json_t *description = flight_describe(flight);
    size_t count = flight->episode->trajectory.count;
    size_t slice_end = SLICE_BYTES;

    buffer_append_string(reply, "{\"episode\":");
    json_write(reply, description);
    buffer_append_string(reply, ",\"events\":[");
    for (size_t id = first; flight && id < count && (id == first || reply->size < MOST_EVENT_BYTES); id++) {
        buffer_append_string(reply, id == first ? "" : ",");
        write_event(reply, &flight->episode->trajectory, id);
        if (reply->size >= slice_end) {
            slice_end = reply->size + SLICE_BYTES;
            fiber_yield();
            flight = flights_find(flights, episode);
        }
    }
    buffer_append_string(reply, "]}");
}

static json_t *describe_run(const struct window *window)
{
    json_t *description = flights_describe(&window->flights);

    if (window->policy)
        json_object_set_new(description, "policy",
                            json_pack("{s:I, s:b}", "version", (json_int_t)policy_version(window->policy),
                                      "paused", policy_is_paused(window->policy)));
    return description;
}

static void write_reply(struct buffer *reply, const struct window *window, const json_t *request)
{
    const char *episode = json_member_string(request, "episode");
    const char *prefix = json_member_string(request, "prefix");

    if (episode) {
        write_episode(reply, &window->flights, episode,
                      (size_t)json_integer_value(json_object_get(request, "first_event")));
    } else {
        AUTO_JSON json_t *found =
            prefix ? flights_complete_id(&window->flights, prefix) : describe_run(window);

        json_write(reply, found);
    }
    buffer_append_string(reply, "\n");
}

static void answer(void *context, struct connection *connection)
{
    deadline_t deadline = deadline_in(CHANNEL_SECONDS);
    struct error unused;

    if (!channel_is_trusted(listener_socket_of(connection)))
        return;

    AUTO_JSON json_t *request = read_request(connection, deadline, &unused);
    AUTO_BUFFER struct buffer reply = {0};

    if (!request)
        return;
    write_reply(&reply, context, request);
    connection_write(connection, reply.data, reply.size, deadline, &unused);
}

/* Offloaded. */
static int bind_channel(void *argument, struct error *err)
{
    struct opening *opening = argument;
    struct channel_address address;
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || !channel_find(opening->home, opening->run, &address) ||
        bind(fd, (struct sockaddr *)&address.name, address.size) < 0 || listen(fd, BACKLOG) < 0)
        return error_errno(err, "cannot listen on its socket");
    opening->fd = take_fd(&fd);
    return 0;
}

void window_open(struct window *window, const char *home, const char *run)
{
    struct opening opening = {home, run, -1};
    struct error err;

    if (fiber_offload(bind_channel, &opening, &err) == 0)
        window->listener = listener_take(opening.fd, MOST_WATCHERS, answer, window, &err);
    if (!window->listener)
        log_warning("the episodes of run %s can be seen only once they end: %s", run, err.message);
}

void window_close(struct window *window)
{
    listener_close(take_pointer(&window->listener));
}
