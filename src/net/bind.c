#include "net/bind.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/address.h"
#include "base/fiber.h"
#include "base/text.h"

#define UNIX_PREFIX "unix:"
#define SOCKET_TYPE (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)
/* The kernel lowers this to net.core.somaxconn. */
#define BACKLOG 65535
#define KEEPALIVE_SECONDS 60

struct order {
    struct binding *binding;
    const char *address;
};

static int refuse(const char *address, struct error *err)
{
    error_fill_errno(err, "cannot listen on %s", address);
    return error_blame(err, ERROR_INPUT);
}

/* Whether this is a socket's file that nothing listens on any more. */
static bool is_stale(const struct sockaddr_un *name)
{
    AUTO_FD int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    struct stat status;

    return lstat(name->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
           connect(probe, (const struct sockaddr *)name, sizeof *name) < 0 && errno == ECONNREFUSED;
}

static int bind_unix(struct binding *binding, const char *address, struct error *err)
{
    const char *path = address + strlen(UNIX_PREFIX);
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    struct stat status;

    if (!*path || strlen(path) >= sizeof name.sun_path)
        return error_set(err, ERROR_INPUT, "cannot listen on %s: a socket's path has 1 to %zu bytes", address,
                         sizeof name.sun_path - 1);
    memcpy(name.sun_path, path, strlen(path));
    if (is_stale(&name))
        unlink(path);

    AUTO_FD int fd = socket(AF_UNIX, SOCKET_TYPE, 0);

    /* bind() gives the file the socket's own mode, so it is never open to others. */
    if (fd < 0 || fchmod(fd, 0600) < 0)
        return error_errno(err, "cannot make a socket");
    if (bind(fd, (struct sockaddr *)&name, sizeof name) < 0 || listen(fd, BACKLOG) < 0 ||
        lstat(path, &status) < 0)
        return refuse(address, err);
    binding->fd = take_fd(&fd);
    binding->address = copy_string(address);
    binding->path = binding->address + strlen(UNIX_PREFIX);
    binding->inode = status.st_ino;
    return 0;
}

static bool is_port(const char *text)
{
    size_t digits = strspn(text, "0123456789");

    return digits > 0 && digits <= 5 && !text[digits] && strtol(text, NULL, 10) <= UINT16_MAX;
}

/* The host without its brackets, or NULL if the address is malformed. */
static char *host_of(const char *address)
{
    const char *colon = strrchr(address, ':');

    if (!colon || colon == address || !is_port(colon + 1))
        return NULL;

    size_t size = (size_t)(colon - address);

    if (address[0] == '[')
        return size > 2 && colon[-1] == ']' ? copy_bytes(address + 1, size - 2) : NULL;
    return memchr(address, ':', size) ? NULL : copy_bytes(address, size);
}

static void free_addresses(struct addrinfo **addresses)
{
    if (*addresses)
        freeaddrinfo(*addresses);
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static int bind_tcp(struct binding *binding, const char *address, struct error *err)
{
    AUTO_FREE char *host = host_of(address);

    if (!host)
        return error_set(err, ERROR_INPUT, "cannot listen on %s: write HOST:PORT, [IPV6]:PORT or unix:PATH",
                         address);

    const char *colon = strrchr(address, ':');
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    AUTO(free_addresses) struct addrinfo *found = NULL;
    int failure = getaddrinfo(host, colon + 1, &hints, &found);

    if (failure || !found)
        return error_set(err, ERROR_INPUT, "cannot listen on %s: %s", address, gai_strerror(failure));

    /* Of a name's addresses, every client can reach the IPv4 one. */
    const struct addrinfo *chosen = found;

    for (const struct addrinfo *each = found; each && chosen->ai_family != AF_INET; each = each->ai_next)
        if (each->ai_family == AF_INET)
            chosen = each;

    AUTO_FD int fd = socket(chosen->ai_family, SOCKET_TYPE, 0);
    union socket_address got = {0};

    if (fd < 0)
        return refuse(address, err);
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    /* Connections inherit these. */
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    if (bind(fd, chosen->ai_addr, chosen->ai_addrlen) < 0 || listen(fd, BACKLOG) < 0 ||
        getsockname(fd, &got.any, &(socklen_t){sizeof got}) < 0)
        return refuse(address, err);
    binding->fd = take_fd(&fd);
    binding->address =
        format_string("%.*s:%d", (int)(colon - address), address,
                      ntohs(chosen->ai_family == AF_INET ? got.v4.sin_port : got.v6.sin6_port));
    return 0;
}

static int bind_either(void *argument, struct error *err)
{
    const struct order *order = argument;

    if (starts_with(order->address, UNIX_PREFIX))
        return bind_unix(order->binding, order->address, err);
    return bind_tcp(order->binding, order->address, err);
}

int binding_open(struct binding *binding, const char *address, struct error *err)
{
    *binding = (struct binding){.fd = -1};
    return fiber_offload(bind_either, &(struct order){binding, address}, err);
}

void binding_close(struct binding *binding)
{
    struct stat status;

    /* Another server may have taken the path since. */
    if (binding->fd >= 0 && binding->path && lstat(binding->path, &status) == 0 &&
        status.st_ino == binding->inode)
        unlink(binding->path);
    close_fd(&binding->fd);
}

int connecting_open(const char *address, struct error *err)
{
    AUTO_FREE char *host = host_of(address);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV | AI_NUMERICHOST};
    AUTO(free_addresses) struct addrinfo *found = NULL;

    if (!host || getaddrinfo(host, strrchr(address, ':') + 1, &hints, &found) != 0 || !found)
        return error_set(err, ERROR_INPUT, "%s is not IPV4:PORT or [IPV6]:PORT", address);

    AUTO_FD int fd = socket(found->ai_family, SOCKET_TYPE, 0);

    if (fd < 0 || (connect(fd, found->ai_addr, found->ai_addrlen) < 0 && errno != EINPROGRESS))
        return error_errno(err, "cannot connect");
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    return take_fd(&fd);
}
