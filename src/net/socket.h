/* Stream sockets: listeners, whose connections are served by fibers, and connections made from here. */
#pragma once

#include "net/connection.h"

struct listener;

/*
 * Listens on HOST:PORT, [IPV6]:PORT or unix:PATH. Port 0 picks one. Past `most` connections, or with no
 * descriptor left, new ones wait in the kernel. A malformed or taken address is ERROR_INPUT.
 */
struct listener *listener_open(const char *address, size_t most, connection_handler *handle, void *context,
                               struct error *err);
/* The same with a non-blocking socket that listens already, which it takes over. It has no address. */
struct listener *listener_take(int fd, size_t most, connection_handler *handle, void *context,
                               struct error *err);
/* Borrowed, from a connection that a listener gave to its handler. */
int listener_socket_of(const struct connection *connection);
/* In the form that listener_open() takes, with the port that it got. */
const char *listener_address(const struct listener *listener);
/* Accepts no more. */
void listener_stop(struct listener *listener);
/* Cancels the handlers that remain, and waits for them. Accepts NULL. */
void listener_close(struct listener *listener);

/* Takes over a connected socket, even on failure. */
struct connection *socket_adopt(int fd, struct error *err);
/* To IPV4:PORT or [IPV6]:PORT. It looks up no name. */
struct connection *socket_connect(const char *address, deadline_t deadline, struct error *err);
/* For what those two gave. Accepts NULL. */
void socket_close(struct connection *connection);
