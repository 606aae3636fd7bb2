#include "sandbox/docker/attachment.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fiber.h"
#include "base/file.h"
#include "base/text.h"
#include "sandbox/remote/preamble.h"

#define ANSWER_SECONDS 120
#define LONGEST_ANSWER (16 * KIB)
#define MOST_ERRORS KIB
#define PIECE_SIZE (64 * KIB)

struct stream_header {
    uint8_t stream;
    uint8_t unused[3];
    uint32_t size; /* Big-endian. */
};

/* The lanes share the socket, and make it one that does not block. */
static bool receive_all(int socket, void *bytes, size_t size)
{
    for (char *next = bytes; size > 0;) {
        ssize_t received = recv(socket, next, size, 0);

        if (received == 0 || (received < 0 && errno != EAGAIN && errno != EINTR))
            return false;
        if (received < 0) {
            poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, -1);
        } else {
            next += received;
            size -= (size_t)received;
        }
    }
    return true;
}

static bool pass_frame(struct attachment *attachment, char *piece)
{
    struct stream_header header;

    if (!receive_all(attachment->daemon, &header, sizeof header))
        return false;
    for (size_t left = ntohl(header.size), size; left > 0; left -= size) {
        size = left < PIECE_SIZE ? left : PIECE_SIZE;
        if (!receive_all(attachment->daemon, piece, size) ||
            (header.stream == STDOUT_FILENO && write_all(attachment->output, piece, size) < 0))
            return false;
        if (header.stream != STDOUT_FILENO && attachment->errors.size < MOST_ERRORS)
            buffer_append(&attachment->errors, piece, size);
    }
    return true;
}

static void *pass_frames(void *argument)
{
    struct attachment *attachment = argument;
    AUTO_FREE char *piece = reallocate(NULL, PIECE_SIZE, 1);

    while (pass_frame(attachment, piece))
        continue;
    shutdown(attachment->output, SHUT_WR);
    return NULL;
}

struct attaching {
    int daemon;
    const char *socket;
    const char *container;
};

static int upgrade(void *argument, struct error *err)
{
    const struct attaching *job = argument;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_BUFFER struct buffer answer = {0};
    AUTO_FREE char *request =
        format_string("POST /containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1 HTTP/1.1\r\n"
                      "Host: docker\r\nConnection: Upgrade\r\nUpgrade: tcp\r\nContent-Length: 0\r\n\r\n",
                      job->container);

    snprintf(address.sun_path, sizeof address.sun_path, "%s", job->socket);
    if (connect(job->daemon, (struct sockaddr *)&address, sizeof address) < 0 ||
        write_all(job->daemon, request, strlen(request)) < 0)
        return error_errno(err, "cannot reach dockerd");
    if (read_preamble(job->daemon, "\r\n\r\n", LONGEST_ANSWER, ANSWER_SECONDS, &answer, err) < 0)
        return -1;
    if (!starts_with(answer.data, "HTTP/1.1 101") && !starts_with(answer.data, "HTTP/1.1 200"))
        return error_set(err, ERROR_SYSTEM, "dockerd answered %.*s", (int)strcspn(answer.data, "\r"),
                         answer.data);
    return 0;
}

int attachment_open(struct attachment *attachment, const char *socket_path, const char *container,
                    struct lanes *lanes, struct error *err)
{
    AUTO_FD int daemon = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int ends[2];

    if (daemon < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket");

    AUTO_FD int output = ends[1];

    lanes->input = ends[0];
    if (fiber_offload_long(upgrade, &(struct attaching){daemon, socket_path, container}, err) < 0)
        return error_wrap(err, "cannot attach to a container");
    lanes->output = fcntl(daemon, F_DUPFD_CLOEXEC, 0);
    *attachment = (struct attachment){.daemon = daemon, .output = output};
    if (lanes->output < 0 ||
        (errno = pthread_create(&attachment->thread, NULL, pass_frames, attachment)) != 0)
        return error_errno(err, "cannot start a thread");
    attachment->is_open = true;
    take_fd(&daemon);
    take_fd(&output);
    return 0;
}

static int join_thread(void *thread, struct error *err)
{
    (void)err;
    return pthread_join(*(pthread_t *)thread, NULL) ? -1 : 0;
}

void attachment_close(struct attachment *attachment, struct buffer *complaint)
{
    struct error ignored;

    if (!attachment->is_open)
        return;
    shutdown(attachment->daemon, SHUT_RDWR);
    fiber_offload(join_thread, &attachment->thread, &ignored);
    close(attachment->daemon);
    close(attachment->output);
    buffer_append(complaint, attachment->errors.data, attachment->errors.size);
    buffer_free(&attachment->errors);
}
