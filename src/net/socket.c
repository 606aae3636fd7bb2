/*
 * A call tries its socket first, and waits only if that would block. The loop keeps watching for input
 * between waits, and stops only when input comes that nobody waits for: a request and its answer then change
 * nothing in epoll.
 */
#include "net/socket.h"

#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "net/bind.h"

/* After this many calls that did not wait, a connection lets the others have a turn. */
#define MOST_CALLS_IN_A_TURN 16
#define MOST_ACCEPTS_IN_A_TURN 64
#define SECONDS_WITHOUT_DESCRIPTORS 0.05

struct peer {
    struct connection connection;
    struct listener *listener;
    LIST_ENTRY(peer) link;

    int fd;
    uv_poll_t poll;
    int events; /* That the loop watches for. */
    struct condition readable;
    struct condition writable;
    unsigned calls;
};

LIST_HEAD(peers, peer);

struct listener {
    struct binding binding;
    uv_poll_t *poll; /* NULL once stopped. */
    size_t most;
    connection_handler *handle;
    void *context;

    struct fiber *keeper; /* Accepts connections, and frees them. */
    struct condition changed;
    struct peers open;
    struct peers finished;
    size_t count; /* Of both. */
    bool closing;
};

static void on_ready(uv_poll_t *poll, int status, int events);

static void watch(struct peer *peer, int events)
{
    if (events != peer->events)
        uv_poll_start(&peer->poll, events, on_ready);
    peer->events = events;
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct peer *peer = poll->data;

    /* On an error libuv stops watching. Each waiter learns the cause from its own call. */
    if (status < 0) {
        peer->events = 0;
        events = UV_READABLE | UV_WRITABLE | UV_DISCONNECT;
    }

    int spent = events & (UV_WRITABLE | UV_DISCONNECT);

    if ((events & UV_READABLE) && !peer->readable.first)
        spent |= UV_READABLE;
    watch(peer, peer->events & ~spent);
    if (events & UV_DISCONNECT)
        connection_note_hangup(&peer->connection);
    if (events & UV_READABLE)
        condition_wake_all(&peer->readable);
    if (events & UV_WRITABLE)
        condition_wake_all(&peer->writable);
}

static int await_input(struct connection *connection, deadline_t deadline, struct error *err)
{
    struct peer *peer = (struct peer *)connection;

    peer->calls = 0;
    watch(peer, peer->events | UV_READABLE | UV_DISCONNECT);
    return condition_wait(&peer->readable, deadline, err);
}

static int await_room(struct peer *peer, deadline_t deadline, struct error *err)
{
    peer->calls = 0;
    watch(peer, peer->events | UV_WRITABLE);
    return condition_wait(&peer->writable, deadline, err);
}

static int broken(struct error *err)
{
    error_fill_errno(err, "the connection broke");
    return error_blame(err, ERROR_CANCELLED);
}

static ssize_t read_some(struct connection *connection, void *bytes, size_t size, deadline_t deadline,
                         struct error *err)
{
    struct peer *peer = (struct peer *)connection;
    bool waits = fiber_cancelled() || ++peer->calls > MOST_CALLS_IN_A_TURN;

    for (;; waits = true) {
        if (waits && await_input(connection, deadline, err) < 0)
            return -1;

        ssize_t got = recv(peer->fd, bytes, size, 0);

        if (got >= 0)
            return got;
        if (errno != EAGAIN && errno != EINTR)
            return broken(err);
    }
}

static int write_all(struct connection *connection, const void *bytes, size_t size, deadline_t deadline,
                     struct error *err)
{
    struct peer *peer = (struct peer *)connection;
    bool waits = !fiber_cancelled() && ++peer->calls > MOST_CALLS_IN_A_TURN;

    for (size_t done = 0; done < size; waits = true) {
        if (waits && await_room(peer, deadline, err) < 0)
            return -1;

        ssize_t sent = send(peer->fd, (const char *)bytes + done, size - done, MSG_NOSIGNAL);

        if (sent >= 0)
            done += (size_t)sent;
        else if (errno != EAGAIN && errno != EINTR)
            return broken(err);
    }
    return 0;
}

static void end_output(struct connection *connection)
{
    struct peer *peer = (struct peer *)connection;

    shutdown(peer->fd, SHUT_WR);
}

static void watch_for_hangup(struct connection *connection)
{
    struct peer *peer = (struct peer *)connection;

    watch(peer, peer->events | UV_DISCONNECT);
}

static void reset_on_close(struct connection *connection)
{
    struct peer *peer = (struct peer *)connection;

    setsockopt(peer->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

static const struct connection_type socket_type = {
    .read = read_some,
    .write = write_all,
    .end_output = end_output,
    .await_input = await_input,
    .watch_for_hangup = watch_for_hangup,
    .reset_on_close = reset_on_close,
};

static void serve(void *argument)
{
    struct peer *peer = argument;
    struct listener *listener = peer->listener;

    listener->handle(listener->context, &peer->connection);
    watch(peer, 0);
    LIST_REMOVE(peer, link);
    LIST_INSERT_HEAD(&listener->finished, peer, link);
    condition_wake_all(&listener->changed);
}

static void admit(struct listener *listener, int fd)
{
    struct peer *peer = allocate(sizeof *peer);

    if (uv_poll_init(fiber_loop(), &peer->poll, fd) < 0) {
        close(fd);
        free(peer);
        return;
    }
    peer->poll.data = peer;
    peer->listener = listener;
    peer->fd = fd;
    peer->connection = (struct connection){.type = &socket_type, .fiber = fiber_start(serve, peer)};
    LIST_INSERT_HEAD(&listener->open, peer, link);
    listener->count++;
}

/* Returns false when the process lacks what a connection needs. */
static bool accept_some(struct listener *listener)
{
    for (int i = 0; i < MOST_ACCEPTS_IN_A_TURN && listener->count < listener->most; i++) {
        int fd = accept4(listener->binding.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd < 0)
            return errno != EMFILE && errno != ENFILE && errno != ENOBUFS && errno != ENOMEM;
        admit(listener, fd);
    }
    return true;
}

static void free_peer(uv_handle_t *poll)
{
    free(poll->data);
}

static void free_finished(struct listener *listener)
{
    while (!LIST_EMPTY(&listener->finished)) {
        struct peer *peer = LIST_FIRST(&listener->finished);

        LIST_REMOVE(peer, link);
        fiber_join(peer->connection.fiber);
        uv_close((uv_handle_t *)&peer->poll, free_peer);
        close_fd(&peer->fd);
        listener->count--;
    }
}

static void on_arrival(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    condition_wake_all(&((struct listener *)poll->data)->changed);
}

static void keep(void *argument)
{
    struct listener *listener = argument;

    for (free_finished(listener); !listener->closing || listener->count > 0; free_finished(listener)) {
        bool starved = listener->poll && !accept_some(listener);

        if (listener->poll && (starved || listener->count >= listener->most))
            uv_poll_stop(listener->poll);
        else if (listener->poll && !uv_is_active((uv_handle_t *)listener->poll))
            uv_poll_start(listener->poll, UV_READABLE, on_arrival);
        condition_wait_shielded(&listener->changed,
                                starved ? deadline_in(SECONDS_WITHOUT_DESCRIPTORS) : NO_DEADLINE);
    }
}

/* Takes over the binding. */
static struct listener *start(struct binding binding, size_t most, connection_handler *handle, void *context,
                              struct error *err)
{
    AUTO_FREE struct listener *listener = allocate(sizeof *listener);
    AUTO_FREE uv_poll_t *poll = allocate(sizeof *poll);
    int failure = uv_poll_init(fiber_loop(), poll, binding.fd);

    if (failure < 0) {
        error_fill(err, ERROR_SYSTEM, "cannot listen on %s: %s",
                   binding.address ? binding.address : "a socket", uv_strerror(failure));
        binding_close(&binding);
        free(binding.address);
        return NULL;
    }
    poll->data = listener;
    listener->binding = binding;
    listener->poll = take_pointer(&poll);
    listener->most = most;
    listener->handle = handle;
    listener->context = context;
    listener->keeper = fiber_start(keep, listener);
    return take_pointer(&listener);
}

struct listener *listener_open(const char *address, size_t most, connection_handler *handle, void *context,
                               struct error *err)
{
    struct binding binding;

    return binding_open(&binding, address, err) < 0 ? NULL : start(binding, most, handle, context, err);
}

struct listener *listener_take(int fd, size_t most, connection_handler *handle, void *context,
                               struct error *err)
{
    return start((struct binding){.fd = fd}, most, handle, context, err);
}

int listener_socket_of(const struct connection *connection)
{
    return ((const struct peer *)connection)->fd;
}

const char *listener_address(const struct listener *listener)
{
    return listener->binding.address;
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

void listener_stop(struct listener *listener)
{
    if (listener->poll)
        uv_close(take_pointer(&listener->poll), free_handle);
    binding_close(&listener->binding);
}

void listener_close(struct listener *listener)
{
    struct peer *peer;

    if (!listener)
        return;
    listener_stop(listener);
    listener->closing = true;
    LIST_FOREACH (peer, &listener->open, link)
        fiber_cancel(peer->connection.fiber);
    condition_wake_all(&listener->changed);
    fiber_join(listener->keeper);
    free(listener->binding.address);
    free(listener);
}

struct connection *socket_adopt(int fd, struct error *err)
{
    struct peer *peer = allocate(sizeof *peer);
    int failure = uv_poll_init(fiber_loop(), &peer->poll, fd); /* It makes the socket non-blocking. */

    if (failure < 0) {
        error_fill(err, ERROR_SYSTEM, "cannot watch a socket: %s", uv_strerror(failure));
        close(fd);
        free(peer);
        return NULL;
    }
    peer->poll.data = peer;
    peer->fd = fd;
    peer->connection.type = &socket_type;
    return &peer->connection;
}

static int await_connected(struct peer *peer, deadline_t deadline, struct error *err)
{
    int failure = 0;

    if (await_room(peer, deadline, err) < 0)
        return -1;
    getsockopt(peer->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    errno = failure;
    return failure ? error_errno(err, "cannot connect") : 0;
}

struct connection *socket_connect(const char *address, deadline_t deadline, struct error *err)
{
    int fd = connecting_open(address, err);
    struct connection *connection = fd < 0 ? NULL : socket_adopt(fd, err);

    if (connection && await_connected((struct peer *)connection, deadline, err) < 0)
        socket_close(take_pointer(&connection));
    return connection;
}

void socket_close(struct connection *connection)
{
    struct peer *peer = (struct peer *)connection;

    if (!peer)
        return;
    uv_close((uv_handle_t *)&peer->poll, free_peer);
    close_fd(&peer->fd);
}
