#include "sandbox/remote/lanes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/buffer.h"

#define LARGEST_FRAME (64 * KIB)
#define READ_SIZE (256 * KIB)
#define MOST_UNSENT (256 * KIB)

/* A guest may be waiting for a lent file, which must get past all that its own windows let through. */
static const size_t most_undelivered[LANE_COUNT] = {
    [LANE_GUEST] = 64 * MIB, [LANE_CALLS] = MIB, [LANE_LENDING] = MIB};

struct lane_header {
    uint32_t lane;
    uint32_t size;
};

struct lane_state {
    struct buffer undelivered;
    bool has_sent_end;
    bool has_heard_end;
};

struct carrier {
    const struct lanes *lanes;
    struct lane_state states[LANE_COUNT];
    struct buffer received; /* The start of a frame. */
    struct buffer unsent;
    bool has_ended;
};

enum {
    WATCH_INPUT = LANE_COUNT,
    WATCH_OUTPUT,
    WATCH_STOP,
    WATCH_COUNT
};

int lanes_pair(struct lanes *lanes, int ends[LANE_COUNT])
{
    for (int i = 0; i < LANE_COUNT; i++)
        lanes->sockets[i] = ends[i] = -1;
    for (int i = 0; i < LANE_COUNT; i++) {
        int pair[2];

        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
            return -1;
        lanes->sockets[i] = pair[0];
        ends[i] = pair[1];
    }
    return 0;
}

static bool must_wait(ssize_t result)
{
    return result < 0 && (errno == EAGAIN || errno == EINTR);
}

static void deliver(struct carrier *carrier, enum lane lane)
{
    struct lane_state *state = &carrier->states[lane];
    int socket = carrier->lanes->sockets[lane];

    if (state->undelivered.size > 0) {
        ssize_t sent =
            send(socket, state->undelivered.data, state->undelivered.size, MSG_NOSIGNAL | MSG_DONTWAIT);

        if (!must_wait(sent))
            buffer_consume(&state->undelivered, sent < 0 ? state->undelivered.size : (size_t)sent);
    }
    if (state->has_heard_end && state->undelivered.size == 0)
        shutdown(socket, SHUT_WR);
}

static void collect(struct carrier *carrier, enum lane lane)
{
    struct lane_header header = {.lane = lane};
    char *frame = buffer_reserve(&carrier->unsent, sizeof header + LARGEST_FRAME);
    ssize_t size = recv(carrier->lanes->sockets[lane], frame + sizeof header, LARGEST_FRAME, MSG_DONTWAIT);

    if (must_wait(size))
        return;
    header.size = size < 0 ? 0 : (uint32_t)size;
    carrier->states[lane].has_sent_end = header.size == 0;
    memcpy(frame, &header, sizeof header);
    buffer_resize(&carrier->unsent, carrier->unsent.size + sizeof header + header.size);
}

static void take_input(struct carrier *carrier)
{
    struct buffer *received = &carrier->received;
    ssize_t size = read(carrier->lanes->input, buffer_reserve(received, READ_SIZE), READ_SIZE);
    struct lane_header header;
    size_t used = 0;

    if (size <= 0) {
        carrier->has_ended = !must_wait(size);
        return;
    }
    buffer_resize(received, received->size + (size_t)size);
    while (received->size - used >= sizeof header) {
        memcpy(&header, received->data + used, sizeof header);
        carrier->has_ended = header.lane >= LANE_COUNT || header.size > LARGEST_FRAME;
        if (carrier->has_ended || received->size - used < sizeof header + header.size)
            break;

        struct lane_state *state = &carrier->states[header.lane];

        buffer_append(&state->undelivered, received->data + used + sizeof header, header.size);
        state->has_heard_end |= header.size == 0;
        used += sizeof header + header.size;
    }
    buffer_consume(received, used);
}

/* If the other end has gone, that is noticed on the input, after its last words. */
static void give_output(struct carrier *carrier)
{
    struct buffer *unsent = &carrier->unsent;
    ssize_t sent = send(carrier->lanes->output, unsent->data, unsent->size, MSG_NOSIGNAL | MSG_DONTWAIT);

    if (sent < 0 && errno == ENOTSOCK)
        sent = write(carrier->lanes->output, unsent->data, unsent->size);
    if (!must_wait(sent))
        buffer_consume(unsent, sent < 0 ? unsent->size : (size_t)sent);
}

static struct pollfd watch_for(int fd, int events)
{
    return (struct pollfd){.fd = events ? fd : -1, .events = (short)events};
}

static void choose_watches(const struct carrier *carrier, struct pollfd watched[WATCH_COUNT])
{
    const struct lanes *lanes = carrier->lanes;
    bool has_room = true;

    for (int i = 0; i < LANE_COUNT; i++) {
        const struct lane_state *state = &carrier->states[i];
        bool collects = !state->has_sent_end && carrier->unsent.size < MOST_UNSENT;

        watched[i] = watch_for(lanes->sockets[i],
                               (collects ? POLLIN : 0) | (state->undelivered.size > 0 ? POLLOUT : 0));
        has_room &= state->undelivered.size < most_undelivered[i];
    }
    watched[WATCH_INPUT] = watch_for(lanes->input, has_room ? POLLIN : 0);
    watched[WATCH_OUTPUT] = watch_for(lanes->output, carrier->unsent.size > 0 ? POLLOUT : 0);
    watched[WATCH_STOP] = watch_for(lanes->stop, POLLIN);
}

void lanes_carry(const struct lanes *lanes)
{
    struct carrier carrier = {.lanes = lanes};
    struct pollfd watched[WATCH_COUNT];

    fcntl(lanes->input, F_SETFL, O_NONBLOCK);
    fcntl(lanes->output, F_SETFL, O_NONBLOCK);
    while (!carrier.has_ended) {
        choose_watches(&carrier, watched);
        if (poll(watched, WATCH_COUNT, -1) < 0)
            continue;
        if (watched[WATCH_STOP].revents)
            break;
        if (watched[WATCH_INPUT].revents)
            take_input(&carrier);
        for (int i = 0; i < LANE_COUNT; i++) {
            deliver(&carrier, i);
            if ((watched[i].events & POLLIN) && (watched[i].revents & ~POLLOUT))
                collect(&carrier, i);
        }
        if (carrier.unsent.size > 0)
            give_output(&carrier);
    }
    for (int i = 0; i < LANE_COUNT; i++) {
        shutdown(lanes->sockets[i], SHUT_RDWR);
        buffer_free(&carrier.states[i].undelivered);
    }
    buffer_free(&carrier.received);
    buffer_free(&carrier.unsent);
}
