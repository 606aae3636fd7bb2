/*
 * A peer is one run of an outside server: its process, and the engine's side of its protocol. Nothing that it
 * sends is trusted. Whatever it does wrong is ERROR_LOST, and it is then broken for good. One fiber uses it
 * at a time.
 */
#pragma once

#include "base/fiber.h"
#include "sandbox/process.h"
#include "world/outside/server_plan.h"
#include "world/outside/time_source.h"

struct peer;

/* A way to carry MCP's messages. */
struct transport {
    /* Waits until messages can be sent. */
    int (*open)(struct peer *peer, deadline_t deadline, struct error *err);
    /* For a message that gets no answer. */
    int (*tell)(struct peer *peer, const json_t *message, deadline_t deadline, struct error *err);
    /* Sends a request, and waits until the peer has its `answer`. `role` may be NULL. */
    int (*ask)(struct peer *peer, const json_t *request, const char *role, deadline_t deadline,
               struct error *err);
    /* Called after each handshake, or NULL. */
    void (*listen)(struct peer *peer, deadline_t deadline);
};

extern const struct transport stdio_transport;
extern const struct transport streamable_transport;
extern const struct transport sse_transport;

struct peer {
    const struct outside_plan *plan;
    const struct settings *settings;
    const struct transport *transport;
    struct sandbox *box;

    struct process *process; /* Or NULL. */
    char *program;
    struct buffer log; /* The end of its standard error, and of output that was no message. */
    bool has_ended;
    char *fault;              /* What broke it, as in "the server FAULT". Or NULL. */
    struct condition changed; /* Any of the members here. */
    struct fiber *background; /* The transport's, or NULL. */
    uint64_t received;        /* Bytes since the last request began. */

    /* MCP. */
    json_int_t last_id;
    json_int_t awaited;   /* The request that is under way, or 0. */
    json_int_t abandoned; /* One that it has not yet been told to cancel, or 0. */
    json_t *answer;
    const char *version; /* NULL before the handshake. */

    /* Over standard input and output. */
    struct buffer inbox;
    struct buffer outbox;
    bool is_drained; /* It has ended, and all that it wrote has been read. */

    /* Over HTTP. */
    char *path;
    char *endpoint;    /* As an event has named it, or NULL. */
    char *session;     /* Or NULL. */
    bool is_listening; /* The GET for its own messages has been answered. */

    /* AgentEnv's. */
    char *data_path;
    json_t *operations; /* An array of the data plane's methods, or NULL for all. */
    json_t *extensions; /* The card's, or NULL. */

    struct time_source *time; /* Where it reads the world's clock, or NULL. */
};

/* peer.c: the process. */

struct peer_launch {
    const struct outside_plan *plan;
    const struct settings *settings;
    struct sandbox *box;            /* It must outlast the peer. */
    const struct string_list *argv; /* NULL for a server that runs already. */
    const struct string_list *env;
    const char *user; /* NULL for the sandbox's. */
};

/* Gives a peer that is ready for calls. A failure has been through peer_explain(). */
struct peer *peer_start(const struct peer_launch *launch, struct error *err);
/* Kills the server. What it left in the background lives on. */
void peer_stop(struct peer **address);

/* Notes the first fault. */
PRINTF_LIKE(2) void peer_break(struct peer *peer, const char *format, ...);
/* The same, and fails as peer_check() then does. */
#define peer_fail(peer, err, ...) (peer_break(peer, __VA_ARGS__), peer_check(peer, err), error_failure())
/* Fails if it is broken or has ended. */
int peer_check(const struct peer *peer, struct error *err);
/* Unless the failure is a cancellation or the machine's: adds how the server ended, and the end of its log.
 */
void peer_explain(struct peer *peer, struct error *err);
void peer_log(struct peer *peer, const char *bytes, size_t size);
/* Counts what has come from it. Past the limit it is broken, and this gives false. */
bool peer_count(struct peer *peer, size_t size);
/* Parses what it sent. It may suspend. What does not parse breaks it. */
json_t *peer_parse(struct peer *peer, const struct buffer *text, struct error *err);

/* client.c: MCP. */

int peer_handshake(struct peer *peer, deadline_t deadline, struct error *err);
/*
 * Gives the answer, which has either an object `result` or an object `error`. It takes over `parameters`.
 * Passing the deadline is ERROR_TIMEOUT, and breaks the peer unless it then answers a ping.
 */
json_t *peer_request(struct peer *peer, const char *method, json_t *parameters, const char *role,
                     deadline_t deadline, struct error *err);
/* For transports: takes a message from the server, or a batch, and answers what asks for it. */
int peer_receive(struct peer *peer, json_t *message, struct error *err);
/* The message of a JSON-RPC answer's error. */
const char *answer_error_message(const json_t *answer);
/* "file://" and an absolute path, escaped. The caller frees it. */
char *file_uri(const char *path);

/* tools.c */

/* Adds the tools of every page. The caller frees them, even after a failure. */
int peer_list_tools(struct peer *peer, struct function **tools, size_t *count, struct error *err);
void peer_free_tools(struct function *tools, size_t count);
/* Fills `reply` with the tool's result, or with a failure that the server reports. */
int peer_call(struct peer *peer, const char *tool, json_t *arguments, const struct call_context *context,
              struct reply *reply, struct error *err);

/* agentenv.c */

/* Sets `path`, `data_path`, `operations` and `extensions`. */
int peer_read_card(struct peer *peer, deadline_t deadline, struct error *err);
/* Borrowed, or NULL. */
json_t *peer_find_extension(const struct peer *peer, const char *uri);
bool peer_offers(const struct peer *peer, const char *operation);
/* Gives the result. It borrows `parts`, which may be NULL. A refusal is ERROR_INPUT. */
json_t *peer_operate(struct peer *peer, const char *operation, json_t *parts, struct error *err);
