/*
 * How a watcher reaches the process that plays a run: an abstract Unix socket, which leaves no file behind
 * and which no sandbox can see, as each has its own network namespace.
 *
 * A connection carries one request and one reply, each a line of JSON. A request is {} for the run,
 * {episode, first_event} for an episode, or {prefix} for the ids that start so.
 */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

#define CHANNEL_SECONDS 3
#define MOST_REQUEST_BYTES 1024

struct channel_address {
    struct sockaddr_un name;
    socklen_t size;
};

/* The same for each spelling of the home's path. False if there is no such folder. Blocks. */
bool channel_find(const char *home, const char *run, struct channel_address *address);
/* Whether the other end of a connected socket is known to be this user or root. Anyone can bind or call an
 * abstract name, so both ends ask. */
bool channel_is_trusted(int fd);
