/* A container's standard streams. dockerd takes the input as it is, and frames both kinds of output. */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "sandbox/remote/lanes.h"

/* A zeroed struct is not open. */
struct attachment {
    bool is_open;
    int daemon;
    int output; /* Where the container's standard output goes. */
    pthread_t thread;
    struct buffer errors;
};

/* Sets `lanes->input` and `lanes->output`, which the caller closes even after a failure. */
int attachment_open(struct attachment *attachment, const char *socket_path, const char *container,
                    struct lanes *lanes, struct error *err);
/* After the lanes are closed. Appends what the container wrote to standard error. */
void attachment_close(struct attachment *attachment, struct buffer *complaint);
