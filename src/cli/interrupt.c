/* The handler is our own and not libuv's, so that the second signal works even if the loop is stuck. */
#include "cli/interrupt.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/fiber.h"
#include "base/log.h"
#include "cli/command.h"
#include "store/bucket/bucket.h"

/* timeout(1) and others signal a process and then its group, which is one request and not two. */
#define ECHO_WINDOW (100 * MILLISECOND)

static struct {
    _Atomic int64_t time;
    atomic_int number;
    uv_async_t wake;
    struct fiber *fiber;
} interrupt;

static void on_signal(int number)
{
    int saved = errno;
    int64_t now = clock_now();
    int64_t first = 0;

    if (atomic_compare_exchange_strong(&interrupt.time, &first, now)) {
        interrupt.number = number;
        uv_async_send(&interrupt.wake);
    } else if (now - first > ECHO_WINDOW) {
        _exit(EXIT_SIGNAL_BASE + number);
    }
    errno = saved;
}

static void on_wake(uv_async_t *wake)
{
    (void)wake;
    fiber_cancel(interrupt.fiber);
    bucket_hurry();
    log_line("stopping; a second signal exits at once");
}

static void handle_signals(void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

int interrupt_guard_until_exit(void (*work)(void *), void *argument)
{
    int64_t never = 0;

    uv_async_init(fiber_loop(), &interrupt.wake, on_wake);
    uv_unref((uv_handle_t *)&interrupt.wake);
    interrupt.fiber = fiber_start(work, argument);
    handle_signals(on_signal);
    fiber_join(interrupt.fiber);
    /* With no fiber left to cancel, a first signal must not reach the handle. */
    atomic_compare_exchange_strong(&interrupt.time, &never, clock_now());
    uv_close((uv_handle_t *)&interrupt.wake, NULL);
    return interrupt.number;
}

int interrupt_guard(void (*work)(void *), void *argument)
{
    int number = interrupt_guard_until_exit(work, argument);

    /* All is done, and the process is about to exit with the status that says how it went. */
    handle_signals(SIG_IGN);
    return number;
}

static void on_pipe_ready(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    condition_wake_all(poll->data);
}

void interrupt_wait_for_end(int pipe)
{
    static uv_poll_t poll;
    struct condition ready = {0};
    struct error ignored;
    char bytes[256];

    if (uv_poll_init(fiber_loop(), &poll, pipe) < 0)
        return;
    poll.data = &ready;
    uv_poll_start(&poll, UV_READABLE | UV_DISCONNECT, on_pipe_ready);
    while (condition_wait(&ready, NO_DEADLINE, &ignored) == 0 && read(pipe, bytes, sizeof bytes) != 0)
        continue;
    uv_close((uv_handle_t *)&poll, NULL);
}

int interrupt_received(void)
{
    return interrupt.number;
}
