#include "base/event_log.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/redaction.h"

#define MOST_PENDING (4 * MIB)
#define GATHERING_MICROSECONDS 10000
#define CLOSING_SECONDS 2

static struct {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    pthread_t thread;
    bool is_open;
    struct buffer pending;
    uint64_t lost;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

static void format_event(struct buffer *text, const char *event, json_t *details)
{
    char time[TIMESTAMP_SIZE];

    clock_format(clock_wall(), time);

    AUTO_JSON json_t *line = json_pack("{s:s,s:s}", "time", time, "event", event);

    json_object_update_new(line, details);
    redact_json(&line);
    json_write(text, line);
    buffer_append_string(text, "\n");
}

static void *write_events(void *argument)
{
    for (bool goes_on = true; goes_on; usleep(GATHERING_MICROSECONDS)) {
        pthread_mutex_lock(&state.lock);
        while (state.is_open && state.pending.size == 0)
            pthread_cond_wait(&state.wake, &state.lock);

        AUTO_BUFFER struct buffer text = state.pending;

        if (state.lost > 0)
            format_event(&text, "lines_lost", json_pack("{s:I}", "count", (json_int_t)state.lost));
        state.pending = (struct buffer){0};
        state.lost = 0;
        goes_on = state.is_open;
        pthread_mutex_unlock(&state.lock);
        write_all(STDERR_FILENO, text.data, text.size);
    }
    return argument;
}

void event_log(const char *event, json_t *details)
{
    AUTO_BUFFER struct buffer line = {0};

    format_event(&line, event, details);
    pthread_mutex_lock(&state.lock);
    if (!state.is_open)
        write_all(STDERR_FILENO, line.data, line.size);
    else if (state.pending.size < MOST_PENDING)
        buffer_append(&state.pending, line.data, line.size);
    else
        state.lost++;
    pthread_cond_signal(&state.wake);
    pthread_mutex_unlock(&state.lock);
}

static void log_as_event(bool is_warning, const char *message)
{
    event_log(is_warning ? "warning" : "note", json_pack("{s:o}", "message", json_from_text(message)));
}

void event_log_open(void)
{
    pthread_mutex_lock(&state.lock);
    state.is_open = pthread_create(&state.thread, NULL, write_events, NULL) == 0;
    pthread_mutex_unlock(&state.lock);
    log_divert(log_as_event);
}

void event_log_close(void)
{
    struct timespec deadline;

    log_divert(NULL);
    pthread_mutex_lock(&state.lock);

    bool was_open = state.is_open;

    state.is_open = false;
    pthread_cond_signal(&state.wake);
    pthread_mutex_unlock(&state.lock);
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += CLOSING_SECONDS;
    if (was_open && pthread_timedjoin_np(state.thread, NULL, &deadline) != 0)
        pthread_detach(state.thread);
}
