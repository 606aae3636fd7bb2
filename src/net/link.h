/*
 * Calls in both directions over one connection, any number at once. A message is a line of JSON, followed by
 * as many raw bytes as its "size" says:
 *
 *   {"call": N, "name", "body"}   is answered by {"reply": N} with "body" or "error"
 *   {"cancel": N}                 cancels the fiber that answers that call, which still replies
 *   {"name", "body"}              is a notice, and gets no reply
 *
 * An empty line only shows that its sender is alive. Both ends are trusted, so no size is bounded.
 */
#pragma once

#include "base/json.h"
#include "net/connection.h"

/* An error's code, with ERROR_SYSTEM, when the link ended before a call's reply. */
#define LINK_IS_BROKEN ENOLINK

struct link;

/* A zeroed struct is empty. */
struct link_message {
    json_t *body;
    struct buffer bytes;
};

#define AUTO_LINK_MESSAGE AUTO(link_message_free)
void link_message_free(struct link_message *message);

/* Fills `reply`. A call has a fiber of its own. A notice runs in the link's, and must not suspend. */
typedef int link_handler(void *context, const char *name, struct link_message *request,
                         struct link_message *reply, struct error *err);

struct link_options {
    link_handler *handle;
    void *context;
    double silence; /* It ends after so many seconds with nothing from the other side. 0 for never. */
};

/* Borrows the connection until link_stop(). `unread` has been read from it already, or is NULL. */
struct link *link_start(struct connection *connection, const struct buffer *unread,
                        const struct link_options *options);
void link_set_silence(struct link *link, double seconds);

/* Takes over `body`. */
void link_notify(struct link *link, const char *name, json_t *body);
/*
 * Takes over `body`, and `bytes` may be NULL. The other side's failure is the caller's, with its kind and
 * code. Cancelling the caller cancels the other side's fiber, and the call still waits for the reply.
 */
int link_call(struct link *link, const char *name, json_t *body, const struct buffer *bytes,
              struct link_message *reply, struct error *err);

/* Suspends until the link ends or the fiber is cancelled, and leaves the cause in `err`. */
void link_await_end(struct link *link, struct error *err);
bool link_has_ended(const struct link *link);
/* Ends it, without suspending. Nothing more is sent. */
void link_break(struct link *link, const char *cause);
/* The same, and waits for the handlers, which are cancelled. Later calls fail at once. */
void link_stop(struct link *link);
/* Stops it first. No call may be under way. Accepts NULL. */
void link_free(struct link *link);
