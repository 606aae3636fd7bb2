#include "world/outside/peer.h"

#include <inttypes.h>
#include <string.h>

#include "base/redaction.h"
#include "base/text.h"
#include "net/json_message.h"

#define LOG_KEPT 1200
/* A connection closes a moment before the guest says that its process has ended. */
#define END_SECONDS 0.2

void peer_log(struct peer *peer, const char *bytes, size_t size)
{
    size_t skipped = size > LOG_KEPT ? size - LOG_KEPT : 0;

    buffer_append(&peer->log, bytes + skipped, size - skipped);
    if (peer->log.size > LOG_KEPT)
        buffer_consume(&peer->log, peer->log.size - LOG_KEPT);
}

void peer_break(struct peer *peer, const char *format, ...)
{
    va_list arguments;

    if (peer->fault)
        return;
    va_start(arguments, format);
    peer->fault = format_string_va(format, arguments);
    va_end(arguments);
    condition_wake_all(&peer->changed);
}

int peer_check(const struct peer *peer, struct error *err)
{
    if (peer->fault)
        return error_set(err, ERROR_LOST, "the server %.500s", peer->fault);
    if (peer->has_ended && (peer->transport != &stdio_transport || peer->is_drained))
        return error_set(err, ERROR_LOST, "the server has ended");
    return 0;
}

bool peer_count(struct peer *peer, size_t size)
{
    peer->received += size;
    if (peer->received <= peer->settings->body_size)
        return true;
    peer_break(peer, "sent more than %" PRIu64 " bytes for one request (limits.body_size)",
               peer->settings->body_size);
    return false;
}

json_t *peer_parse(struct peer *peer, const struct buffer *text, struct error *err)
{
    json_t *value = json_message_parse(text, peer->settings->nesting_depth, true, err);

    if (!value)
        (void)peer_fail(peer, err, "sent a message that cannot be read: %s", err->message);
    return value;
}

static void take_output(void *context, int stream, const char *bytes, size_t size)
{
    struct peer *peer = context;

    if (stream != 1 || peer->transport != &stdio_transport) {
        peer_log(peer, bytes, size);
    } else if (!peer->fault && peer_count(peer, size)) {
        buffer_append(&peer->inbox, bytes, size);
        condition_wake_all(&peer->changed);
    }
}

static void note_end(void *context)
{
    struct peer *peer = context;

    peer->has_ended = true;
    condition_wake_all(&peer->changed);
}

/* Replaces the message, since whatever else went wrong follows from this. */
static void describe_end(struct peer *peer, struct error *err)
{
    struct error cause;
    int status;

    if (process_wait(peer->process, NO_DEADLINE, &status, &cause) == 0) {
        int signal = process_end_signal(peer->process);

        if (signal)
            error_fill(err, ERROR_LOST, "the server was killed by signal %d", signal);
        else
            error_fill(err, ERROR_LOST, "the server exited with status %d", status);
    } else if (cause.kind == ERROR_INPUT) {
        error_fill(err, ERROR_LOST, "the server's program %.200s cannot be run: %s", peer->program,
                   strerror(cause.code));
    } else {
        error_fill(err, ERROR_LOST, "the server's sandbox was lost, with its files");
    }
}

void peer_explain(struct peer *peer, struct error *err)
{
    static const char *const limits[] = {
        [EXHAUSTED_NOTHING] = "",
        [EXHAUSTED_MEMORY] = ", after it ran out of memory (memory_mb)",
        [EXHAUSTED_DISK] = ", after it ran out of disk (storage_mb)",
        [EXHAUSTED_PROCESSES] = ", after it ran out of processes",
    };
    deadline_t patience = deadline_in(err->kind == ERROR_LOST ? END_SECONDS : 0);
    AUTO_BUFFER struct buffer log = {0};
    struct error ignored;

    if (!peer->process || err->kind == ERROR_CANCELLED || err->kind == ERROR_SYSTEM)
        return;
    while (!peer->has_ended && condition_wait(&peer->changed, patience, &ignored) == 0)
        continue;
    if (peer->has_ended)
        describe_end(peer, err);
    text_append_printable(&log, buffer_string(&peer->log), peer->log.size);

    AUTO_FREE char *trimmed = copy_trimmed(buffer_string(&log));
    const char *tail = trimmed + redaction_tail_start(trimmed, strlen(trimmed), LOG_KEPT);

    while ((*tail & 0xc0) == 0x80)
        tail++;
    error_fill(err, err->kind, "%s%s%s%s", err->message, limits[sandbox_exhaustion(peer->box)],
               *tail ? "; its output ends:\n" : "", tail);
}

static void start_process(struct peer *peer, const struct peer_launch *launch)
{
    bool is_stdio = peer->transport == &stdio_transport;
    const struct process_spec command = {.argv = (const char *const *)launch->argv->items,
                                         .env = launch->env,
                                         .user = launch->user,
                                         .with_input = is_stdio,
                                         .separate_errors = is_stdio};

    peer->program = copy_string(command.argv[0]);
    peer->process = process_start(peer->box, &command, take_output, peer);
    process_on_end(peer->process, note_end);
}

struct peer *peer_start(const struct peer_launch *launch, struct error *err)
{
    static const struct transport *const transports[] = {
        [PROTOCOL_STDIO] = &stdio_transport,
        [PROTOCOL_HTTP] = &streamable_transport,
        [PROTOCOL_AGENTENV] = &streamable_transport,
        [PROTOCOL_SSE] = &sse_transport,
    };
    const struct outside_plan *plan = launch->plan;
    deadline_t deadline = deadline_in(plan->start_seconds);
    AUTO(peer_stop) struct peer *peer = allocate(sizeof *peer);

    *peer = (struct peer){.plan = plan,
                          .settings = launch->settings,
                          .transport = transports[plan->protocol],
                          .box = launch->box};
    if (launch->argv)
        start_process(peer, launch);
    if (peer->transport->open(peer, deadline, err) == 0 && peer_handshake(peer, deadline, err) == 0)
        return take_pointer(&peer);
    if (err->kind == ERROR_TIMEOUT)
        error_fill(err, ERROR_TIMEOUT, "the server was not ready within %g s (start_timeout_sec): %s",
                   plan->start_seconds, err->message);
    peer_explain(peer, err);
    return NULL;
}

void peer_stop(struct peer **address)
{
    struct peer *peer = take_pointer(address);

    if (!peer)
        return;
    if (peer->background) {
        fiber_cancel(peer->background);
        fiber_join(peer->background);
    }
    process_free(peer->process);
    time_source_close(peer->time);
    free(peer->program);
    buffer_free(&peer->log);
    free(peer->fault);
    json_decref(peer->answer);
    buffer_free(&peer->inbox);
    buffer_free(&peer->outbox);
    free(peer->path);
    free(peer->endpoint);
    free(peer->session);
    free(peer->data_path);
    json_decref(peer->operations);
    json_decref(peer->extensions);
    free(peer);
}
