/* Turns an address, as people write it, into a socket. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct binding {
    int fd;
    char *address;    /* With the port that it got. */
    const char *path; /* Of a Unix socket, within `address`. Otherwise NULL. */
    ino_t inode;
};

/* Takes the addresses that listener_open() does. */
int binding_open(struct binding *binding, const char *address, struct error *err);
/* Closes the socket and removes its file. The caller frees `address`. */
void binding_close(struct binding *binding);

/* A non-blocking socket that has begun to connect to IPV4:PORT or [IPV6]:PORT. */
int connecting_open(const char *address, struct error *err);
