#include "base/log.h"

#include <pthread.h>
#include <string.h>

#include "base/file.h"
#include "base/redaction.h"
#include "base/text.h"

#define ERASE_LINE "\r\033[K"
#define REMEMBERED_WARNINGS 200

static struct {
    pthread_mutex_t lock;
    bool status_shown;
    struct string_list warnings;
    void (*take)(bool is_warning, const char *message);
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void emit(const char *prefix, const char *message, const char *end)
{
    AUTO_BUFFER struct buffer line = {0};

    buffer_printf(&line, "%s%s", state.status_shown ? ERASE_LINE : "", prefix);
    text_append_printable(&line, message, strlen(message));
    buffer_append_string(&line, end);
    write_all(STDERR_FILENO, line.data, line.size);
    state.status_shown = *message && !*end;
}

void log_line(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *message = format_string_va(format, arguments);
    va_end(arguments);

    redact_string(&message);
    pthread_mutex_lock(&state.lock);
    if (state.take)
        state.take(false, message);
    else
        emit("rollcage: ", message, "\n");
    pthread_mutex_unlock(&state.lock);
}

void log_warning(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *message = format_string_va(format, arguments);
    va_end(arguments);

    redact_string(&message);
    pthread_mutex_lock(&state.lock);
    /* A server must go on warning for as long as it runs. */
    if (state.take && state.warnings.count == REMEMBERED_WARNINGS)
        string_list_free(&state.warnings);
    if (state.warnings.count < REMEMBERED_WARNINGS && !string_list_has(&state.warnings, message)) {
        string_list_add(&state.warnings, message);
        if (state.take)
            state.take(true, message);
        else
            emit("rollcage: warning: ", message, "\n");
        if (!state.take && state.warnings.count == REMEMBERED_WARNINGS)
            emit("rollcage: ", "further warnings are not shown", "\n");
    }
    pthread_mutex_unlock(&state.lock);
}

void log_status(const char *line)
{
    pthread_mutex_lock(&state.lock);
    emit("", line, "");
    pthread_mutex_unlock(&state.lock);
}

void log_divert(void (*take)(bool is_warning, const char *message))
{
    pthread_mutex_lock(&state.lock);
    state.take = take;
    pthread_mutex_unlock(&state.lock);
}
