/* RUN: a command in a sandbox, whose writable layer is kept. */
#include <string.h>

#include "base/fiber.h"
#include "base/file.h"
#include "base/redaction.h"
#include "base/text.h"
#include "dockerfile/mounts.h"
#include "sandbox/files.h"
#include "sandbox/process.h"

#define LONGEST_SHOWN_LINE (4 * KIB)
#define KEPT_OUTPUT_SIZE (4 * KIB)

/* As in Docker, these arguments reach RUN without an ARG, and are no part of the cache's key. */
static const char *const proxy_arguments[] = {
    "HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "FTP_PROXY",
    "ftp_proxy",  "NO_PROXY",   "no_proxy",    "ALL_PROXY",   "all_proxy",
};

struct running {
    struct step_job *job;
    struct run_mounts mounts;
    struct sandbox *box;
    struct buffer line; /* Output that waits for its line's end, so that no character is cut in two. */
};

static void show_line(struct running *running)
{
    AUTO_BUFFER struct buffer text = {0};

    redact_buffer(&running->line);
    text_append_printable(&text, running->line.data, running->line.size);
    buffer_append_string(&text, "\n");
    write_all(STDERR_FILENO, text.data, text.size);
    buffer_free(&running->line);
}

static void take_output(void *argument, int stream, const char *bytes, size_t size)
{
    struct running *running = argument;
    struct buffer *kept = &running->job->output;

    (void)stream;
    buffer_append(kept, bytes, size);
    if (kept->size > 2 * KEPT_OUTPUT_SIZE)
        buffer_consume(kept, kept->size - KEPT_OUTPUT_SIZE);
    for (size_t i = 0; running->job->request->shows_output && i < size; i++) {
        bool ends_line = bytes[i] == '\n' || bytes[i] == '\r';

        if (!ends_line)
            buffer_append(&running->line, bytes + i, 1);
        if (running->line.size > (ends_line ? 0 : LONGEST_SHOWN_LINE))
            show_line(running);
    }
}

static int prepare_mounts(void *argument, struct error *err)
{
    struct running *running = argument;

    return run_mounts_prepare(&running->mounts, running->job, err);
}

static int start_sandbox(struct running *running, struct error *err)
{
    const struct step_job *job = running->job;
    const struct run_step *run = &job->step->run;
    const struct string_list *arguments = job->request->arguments;
    AUTO_STRINGS struct string_list env = {0};
    struct sandbox_spec spec = {
        .image = job->image,
        .limits = job->cache->settings->build_limits,
        .env = &env,
        .workdir = run->workdir,
        .user = run->user,
        .network = run->offline ? NULL : job->network,
        .build = &running->mounts.build,
    };

    for (size_t i = 0; arguments && i < COUNT_OF(proxy_arguments); i++) {
        if (environment_get(arguments, proxy_arguments[i]))
            environment_set(&env, proxy_arguments[i], environment_get(arguments, proxy_arguments[i]));
    }
    environment_merge(&env, &run->env);
    running->box = sandbox_create(job->provider, &spec, err);
    if (!running->box)
        return -1;

    struct file_access access = {.box = running->box, .deadline = NO_DEADLINE};

    return run->script
               ? sandbox_write_file(&access, RUN_SCRIPT_PATH, 0755, run->script, strlen(run->script), err)
               : 0;
}

static int explain_failure(struct sandbox *box, int status, struct error *err)
{
    static const char *const limits[] = {
        [EXHAUSTED_NOTHING] = "",
        [EXHAUSTED_MEMORY] = ", after meeting the limit build.memory",
        [EXHAUSTED_DISK] = ", after meeting the limit build.disk",
        [EXHAUSTED_PROCESSES] = ", after meeting the limit build.processes",
    };
    enum exhaustion exhaustion = sandbox_exhaustion(box);
    struct network_failures failures = {0};
    AUTO_FREE char *connection = NULL;
    bool is_outage = false;

    if (status < 0 && (err->kind != ERROR_LOST || exhaustion == EXHAUSTED_NOTHING))
        return -1;
    if (status < 0)
        return error_set(err, ERROR_INPUT, "the command was stopped%s", limits[exhaustion]);
    sandbox_take_network_failures(box, &failures);
    for (size_t i = failures.count; i-- > 0 && !connection;) {
        if (!failures.items[i].mended) {
            connection = network_failure_describe(&failures.items[i]);
            is_outage = !failures.items[i].refused;
        }
    }
    free(failures.items);
    return error_set(err, is_outage ? ERROR_SYSTEM : ERROR_INPUT, "the command ended with status %d%s%s%s",
                     status, limits[exhaustion], connection ? "; " : "", connection ? connection : "");
}

/* Gives the command's status, or -1 if it did not end by itself. */
static int run_command(struct running *running, struct error *err)
{
    struct process_spec command = {.argv = (const char *const *)running->job->step->run.argv.items};
    struct process *process = process_start(running->box, &command, take_output, running);
    int status;

    if (process_wait(process, NO_DEADLINE, &status, err) < 0)
        status = -1;
    process_free(process);
    if (running->line.size > 0)
        show_line(running);
    return status;
}

static int finish_mounts(void *job, struct error *err)
{
    return run_mounts_finish(job, err);
}

static int finish(struct running *running, struct error *err)
{
    if (sandbox_finish(take_pointer(&running->box), running->mounts.build.folder, err) < 0)
        return -1;
    return fiber_offload_long(finish_mounts, running->job, err);
}

static void running_free(struct running *running)
{
    sandbox_destroy(running->box);
    run_mounts_free(&running->mounts);
}

int step_run(struct step_job *job, struct error *err)
{
    AUTO(running_free) struct running running = {.job = job};

    if (fiber_offload_long(prepare_mounts, &running, err) < 0 || start_sandbox(&running, err) < 0)
        return -1;

    int status = run_command(&running, err);
    struct error ignored;

    if (status == 0)
        return finish(&running, err);
    explain_failure(running.box, status, err);
    /* As in Docker, a command that fails keeps what it has put in its caches. */
    if (status > 0)
        finish(&running, &ignored);
    return -1;
}
