/* Reading what comes first on a stream, and not a byte more. */
#pragma once

#include "base/buffer.h"

/* Appends up to and with `ending`. Blocks, and heeds fiber_offload_cancelled(). */
int read_preamble(int fd, const char *ending, size_t limit, double seconds, struct buffer *text,
                  struct error *err);
