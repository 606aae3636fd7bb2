#include "sandbox/remote/preamble.h"

#include <poll.h>

#include "base/fiber.h"
#include "base/text.h"

#define LOOK_UP_MILLISECONDS 100

int read_preamble(int fd, const char *ending, size_t limit, double seconds, struct buffer *text,
                  struct error *err)
{
    deadline_t deadline = deadline_in(seconds);
    char byte;

    while (!ends_with(buffer_string(text), ending)) {
        if (text->size >= limit)
            return error_set(err, ERROR_SYSTEM, "it said more than %zu bytes", limit);
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, LOOK_UP_MILLISECONDS) > 0) {
            if (TEMP_FAILURE_RETRY(read(fd, &byte, 1)) <= 0)
                return error_set(err, ERROR_SYSTEM, "it ended");
            buffer_append(text, &byte, 1);
        } else if (fiber_offload_cancelled()) {
            return error_set(err, ERROR_CANCELLED, "cancelled");
        } else if (clock_now() > deadline) {
            return error_set(err, ERROR_SYSTEM, "it took more than %g seconds", seconds);
        }
    }
    return 0;
}
