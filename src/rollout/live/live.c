/* The watcher's end. It has a thread of its own, so a stopped process holds up no worker, and a large reply
 * is parsed off the loop. */
#include "rollout/live/live.h"

#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/fiber.h"
#include "base/json.h"
#include "base/log.h"
#include "rollout/claim.h"
#include "rollout/journal.h"
#include "rollout/live/channel.h"

/* A reply has at least one event, however large. */
#define MOST_REPLY_BYTES (256 * MIB)
#define CHUNK_BYTES 65536

struct question {
    const char *home;
    const char *run;
    const char *request;
    json_t *reply; /* NULL if nobody answered. */
};

static int time_out(const struct question *question, struct error *err)
{
    return error_set(err, ERROR_TIMEOUT,
                     "the process that plays run %s did not answer within %d s; it may be stopped",
                     question->run, CHANNEL_SECONDS);
}

/* Returns 1, 0 if nobody to be trusted listens, or -1. */
static int call(const struct question *question, int fd, struct error *err)
{
    struct channel_address address;

    if (!channel_find(question->home, question->run, &address))
        return 0;
    /* This bounds connect() too, which waits while the backlog is full. */
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = CHANNEL_SECONDS},
               sizeof(struct timeval));
    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address.name, address.size)) == 0)
        return channel_is_trusted(fd);
    if (errno == EAGAIN)
        return time_out(question, err);
    return errno == ECONNREFUSED ? 0 : error_errno(err, "cannot reach run %s", question->run);
}

/* Returns 1, 0 if the process hung up, as it does when the run ends, or -1. */
static int read_line(const struct question *question, int fd, deadline_t deadline, struct buffer *line,
                     struct error *err)
{
    char chunk[CHUNK_BYTES];

    while (line->size == 0 || line->data[line->size - 1] != '\n') {
        int milliseconds = (int)((deadline - clock_now()) / MILLISECOND);

        if (milliseconds <= 0)
            return time_out(question, err);
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) <= 0)
            continue;

        ssize_t got = recv(fd, chunk, sizeof chunk, 0);

        if (got <= 0)
            return 0;
        if (line->size + (size_t)got > MOST_REPLY_BYTES)
            return error_set(err, ERROR_SYSTEM,
                             "an event of run %s is too large to watch; wait for its episode to end",
                             question->run);
        buffer_append(line, chunk, (size_t)got);
    }
    return 1;
}

/* Offloaded. */
static int converse(void *argument, struct error *err)
{
    struct question *question = argument;
    deadline_t deadline = deadline_in(CHANNEL_SECONDS);
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    AUTO_BUFFER struct buffer line = {0};
    int result = fd < 0 ? error_errno(err, "cannot make a socket") : call(question, fd, err);

    if (result <= 0 || send(fd, question->request, strlen(question->request), MSG_NOSIGNAL) < 0)
        return MIN(result, 0);
    result = read_line(question, fd, deadline, &line, err);
    if (result <= 0)
        return result;
    question->reply = json_parse(line.data, line.size, "the reply of a run in flight", 1, err);
    return question->reply ? 0 : error_blame(err, ERROR_SYSTEM);
}

/* Takes over `request`. */
static json_t *ask(const char *home, const char *run, json_t *request, struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};

    json_write(&line, request);
    json_decref(request);
    buffer_append_string(&line, "\n");

    struct question question = {home, run, buffer_string(&line), NULL};

    if (fiber_offload_long(converse, &question, err) < 0)
        return NULL;
    return question.reply ? question.reply : json_null();
}

json_t *live_read_run(const char *home, const char *run, struct error *err)
{
    return ask(home, run, json_object(), err);
}

/* Text that is longer than an id matches none, and so does this much of it. */
static json_t *id_to_json(const char *text)
{
    return json_from_bytes(text, strnlen(text, ID_SIZE));
}

json_t *live_read_episode(const char *home, const char *run, const char *episode, uint64_t first_event,
                          struct error *err)
{
    return ask(home, run,
               json_pack("{s:o, s:I}", "episode", id_to_json(episode), "first_event",
                         (json_int_t)MIN(first_event, INT64_MAX)),
               err);
}

int live_list_runs(struct catalog *catalog, const char *home, struct string_list *runs, struct error *err)
{
    AUTO_STRINGS struct string_list all = {0};

    if (journal_list_runs(catalog, INT64_MAX, &all, err) < 0)
        return -1;
    for (size_t i = 0; i < all.count; i++) {
        if (claim_is_held(home, all.items[i]))
            string_list_add(runs, all.items[i]);
    }
    return 0;
}

int live_find_episode(const char *home, const struct string_list *runs, const char *prefix,
                      struct live_place *place, struct error *err)
{
    int found = 0;

    for (size_t i = 0; i < runs->count && !(found && strcmp(place->episode, prefix) == 0); i++) {
        AUTO_JSON json_t *ids =
            ask(home, runs->items[i], json_pack("{s:o}", "prefix", id_to_json(prefix)), err);

        if (!ids)
            log_warning("%s", err->message);
        for (size_t j = 0; j < json_array_size(ids); j++) {
            const char *id = json_string_value(json_array_get(ids, j));

            if (found++ > 0)
                return error_set(err, ERROR_INPUT,
                                 "more than one id starts with \"%s\", such as %s and %s; give more of it",
                                 prefix, place->episode, id);
            snprintf(place->run, ID_SIZE, "%s", runs->items[i]);
            snprintf(place->episode, ID_SIZE, "%s", id);
        }
    }
    return found;
}
