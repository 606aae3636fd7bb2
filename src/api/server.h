/* The API on a port: it checks each request, finds its route among the faces, and answers. */
#pragma once

#include "api/route.h"

struct api_server;

struct api_options {
    const char *address;       /* As for listener_open(), as is the next. */
    const char *ports_address; /* For sandboxes' ports. */
    const char *token;
    struct served_runs *runs; /* Or NULL. */
    struct offered_worlds *worlds;
    char *ticket;       /* As in `struct api`. */
    bool logs_requests; /* Otherwise only those that fail by the server's fault. */
};

/* Borrows its arguments. With no `service` it serves the explorer alone. */
struct api_server *api_server_open(const struct api_options *options, struct service *service,
                                   const struct settings *settings, struct error *err);
const char *api_server_address(const struct api_server *server);
const char *api_server_ports_address(const struct api_server *server);
/* Accepts no more, and lets the requests under way finish. Returns how many had not by the deadline. */
size_t api_server_drain(struct api_server *server, deadline_t deadline);
/* Cancels the rest. Accepts NULL. */
void api_server_close(struct api_server *server);
