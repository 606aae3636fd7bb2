/*
 * Harbor starts a container with the command `sh -c "sleep infinity"`, which an ENTRYPOINT gets as its
 * arguments. It waits neither for that nor for a sidecar without a health check, but Docker is slow enough
 * that tasks count on both being ready. A sandbox starts in a millisecond, so here the wait is explicit.
 */
#include "task/entrypoint.h"

#include <sys/param.h>

#include "base/fiber.h"
#include "task/placements.h"
#include "task/probes.h"

#define FIRST_PAUSE (2 * MILLISECOND)
#define LONGEST_PAUSE (200 * MILLISECOND)
#define FIRST_RESTART_PAUSE (100 * MILLISECOND)
#define LONGEST_RESTART_PAUSE (5 * SECOND)

/* Docker's defaults for a HEALTHCHECK. */
#define HEALTH_INTERVAL (30 * SECOND)
#define HEALTH_TIMEOUT (30 * SECOND)
#define HEALTH_RETRIES 3

static const char *const harbor_command[] = {"sh", "-c", "sleep infinity"};
static const struct service plain_workplace;

struct entrypoint {
    struct launch_plan plan; /* Its service is never NULL. */
    struct string_list argv;
    struct image_healthcheck health; /* Its test is the words to run, if there is a check. */
    int64_t started;
    bool has_served;
    bool is_healthy;

    struct fiber *keeper; /* NULL if there is no program. */
    struct process *process;
    struct capture output;
    struct condition changed;
    int64_t ended; /* 0 while the program runs. */
    bool is_over;  /* It will not start again. */
    int status;    /* Or -1, and `failure` says why. */
    struct error failure;
    unsigned describers; /* Fibers that wait for its sandbox to say why it ended. */
};

static void keep_output(void *capture, int stream, const char *bytes, size_t size)
{
    (void)stream;
    capture_add(capture, bytes, size);
}

static int fail_with_output(const struct capture *output, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    capture_render(output, &text);
    while (text.size > 0 && text.data[text.size - 1] == '\n')
        buffer_resize(&text, text.size - 1);
    return error_set(err, ERROR_INPUT, "%s%s%s", err->message, text.size ? "; its output: " : "",
                     buffer_string(&text));
}

/* The container's own, whichever the task gives its commands. NULL is the sandbox's, which is made if
 * missing. */
static const char *workdir_of(const struct launch_plan *plan)
{
    const char *given = plan->service->workdir ? plan->service->workdir : plan->config->workdir;
    const char *workdir = given && given[0] ? given : "/";

    return strcmp(workdir, sandbox_workdir(plan->box)) == 0 ? NULL : workdir;
}

static void launch(struct entrypoint *entrypoint)
{
    const struct process_spec command = {.argv = (const char *const *)entrypoint->argv.items,
                                         .workdir = workdir_of(&entrypoint->plan)};

    process_free(entrypoint->process);
    entrypoint->process = process_start(entrypoint->plan.box, &command, keep_output, &entrypoint->output);
    entrypoint->ended = 0;
}

static void keep(void *argument)
{
    struct entrypoint *entrypoint = argument;
    const struct service *service = entrypoint->plan.service;
    int64_t pause = FIRST_RESTART_PAUSE;
    struct error ignored;

    for (uint64_t restarts = 0;; restarts++) {
        if (process_wait(entrypoint->process, NO_DEADLINE, &entrypoint->status, &entrypoint->failure) < 0)
            entrypoint->status = -1;
        entrypoint->ended = clock_now();
        entrypoint->is_over = entrypoint->status < 0 || restarts == service->restarts ||
                              (entrypoint->status == 0 && !service->restarts_after_success);
        condition_wake_all(&entrypoint->changed);
        if (entrypoint->is_over)
            return;
        /* What it left running would hold its port. */
        if (sandbox_kill_all(entrypoint->plan.box, &ignored) < 0 ||
            fiber_sleep_until(clock_now() + pause, &ignored) < 0)
            return;
        pause = MIN(pause * 2, LONGEST_RESTART_PAUSE);
        launch(entrypoint);
    }
}

static int describe_end(const struct entrypoint *entrypoint, struct error *err)
{
    static const char *const limits[] = {
        [EXHAUSTED_NOTHING] = "",
        [EXHAUSTED_MEMORY] = ", after it ran out of memory",
        [EXHAUSTED_DISK] = ", after it ran out of disk",
        [EXHAUSTED_PROCESSES] = ", after it ran out of processes",
    };
    bool is_workplace = entrypoint->plan.service->role == SERVICE_WORKPLACE;
    const char *limit = is_workplace ? "" : limits[sandbox_exhaustion(entrypoint->plan.box)];

    if (entrypoint->status < 0) {
        *err = entrypoint->failure;
        if (*limit)
            return error_set(err, ERROR_INPUT, "it was stopped%s", limit);
        return error_wrap(err, "%s", is_workplace ? "the image's ENTRYPOINT" : "its command");
    }
    if (is_workplace)
        error_fill(err, ERROR_INPUT,
                   "the image's ENTRYPOINT exited with status %d, which would stop a container; it must keep "
                   "running, as it does if it ends with exec \"$@\"",
                   entrypoint->status);
    else
        error_fill(err, ERROR_INPUT, "it exited with status %d%s", entrypoint->status, limit);
    return fail_with_output(&entrypoint->output, err);
}

/* Returns 1 once the program has ended for good, 0 at the deadline, or -1. */
static int await_end(struct entrypoint *entrypoint, deadline_t deadline, struct error *err)
{
    while (!entrypoint->is_over) {
        if (condition_wait(&entrypoint->changed, deadline, err) < 0)
            return err->kind == ERROR_TIMEOUT ? 0 : -1;
    }
    return 1;
}

/* Waits a little, longer each time, and fails as soon as the program ends, unless `may_end`. */
static int pause_and_watch(struct entrypoint *entrypoint, int64_t *pause, bool may_end, struct error *err)
{
    deadline_t until = clock_now() + *pause;

    *pause = MIN(*pause * 2, LONGEST_PAUSE);
    if (may_end)
        return fiber_sleep_until(until, err);

    int ended = await_end(entrypoint, until, err);

    return ended > 0 ? describe_end(entrypoint, err) : ended;
}

static int64_t or_default(int64_t value, int64_t otherwise)
{
    return value > 0 ? value : otherwise;
}

static double seconds_of(int64_t nanoseconds)
{
    return (double)nanoseconds / SECOND;
}

static int probe_own_health(struct entrypoint *entrypoint, struct capture *output, struct error *err)
{
    const struct launch_plan *plan = &entrypoint->plan;
    const struct image_healthcheck *check = &entrypoint->health;
    const struct process_spec command = {.argv = (const char *const *)check->test.items,
                                         .workdir = workdir_of(plan)};
    int healthy = probe_command(plan->box, &command, seconds_of(check->timeout), output, err);
    bool should_listen = plan->service->role == SERVICE_SERVER &&
                         (plan->service->has_ports || plan->config->exposed_ports.count > 0);

    /*
     * A database's first start runs a passing server on a Unix socket alone, which Docker's first check comes
     * too late to meet.
     */
    if (healthy > 0 && should_listen && clock_now() - entrypoint->started < check->interval)
        healthy = probe_listeners(plan->box, true, err);
    entrypoint->is_healthy = healthy > 0;
    entrypoint->has_served |= healthy > 0;
    return healthy;
}

static int probe_readiness(struct entrypoint *entrypoint, struct error *err)
{
    AUTO_CAPTURE struct capture output = {0};

    if (entrypoint->plan.service->role == SERVICE_WORKPLACE)
        return probe_idleness(entrypoint->plan.box, err);
    if (entrypoint->health.test.count > 0)
        return probe_own_health(entrypoint, &output, err);

    int listens = probe_listeners(entrypoint->plan.box, false, err);

    entrypoint->has_served = listens > 0;
    return listens == 0 ? probe_idleness(entrypoint->plan.box, err) : listens;
}

/* A sidecar that never served, and exits with status 0, only had a job to do. */
static bool has_finished_job(const struct entrypoint *entrypoint)
{
    return entrypoint->plan.service->role != SERVICE_WORKPLACE && entrypoint->ended &&
           entrypoint->status == 0 && !entrypoint->has_served;
}

static int settle(struct entrypoint *entrypoint, struct error *err)
{
    deadline_t deadline = deadline_in(entrypoint->plan.patience);
    int64_t pause = FIRST_PAUSE;
    int ready = 0;

    while (ready == 0 && clock_now() < deadline) {
        if (pause_and_watch(entrypoint, &pause, false, err) < 0)
            return has_finished_job(entrypoint) && !fiber_cancelled() ? 0 : -1;
        ready = probe_readiness(entrypoint, err);
    }
    return ready < 0 ? -1 : 0;
}

static int finish_job(struct entrypoint *entrypoint, struct error *err)
{
    int ended = await_end(entrypoint, deadline_in(entrypoint->plan.timeout), err);

    if (ended != 0)
        return ended < 0 ? -1 : entrypoint->status == 0 ? 0 : describe_end(entrypoint, err);
    error_fill(err, ERROR_INPUT, "it did not finish within %g s (build_timeout_sec)",
               entrypoint->plan.timeout);
    return fail_with_output(&entrypoint->output, err);
}

/* Fills in what `own` leaves out from `base`, and then from the defaults. The test becomes the words to run.
 */
static struct image_healthcheck complete_check(const struct image_healthcheck *own,
                                               const struct image_healthcheck *base,
                                               const struct string_list *shell)
{
    const struct string_list *test = own->test.count > 0 ? &own->test : &base->test;
    struct image_healthcheck check = {
        .interval = or_default(own->interval, or_default(base->interval, HEALTH_INTERVAL)),
        .timeout = or_default(own->timeout, or_default(base->timeout, HEALTH_TIMEOUT)),
        .start_period = or_default(own->start_period, base->start_period),
        .retries = or_default(own->retries, or_default(base->retries, HEALTH_RETRIES)),
    };

    if (test->count > 1 && strcmp(test->items[0], "CMD-SHELL") == 0) {
        string_list_extend(&check.test, shell);
        if (shell->count == 0) {
            string_list_add(&check.test, "/bin/sh");
            string_list_add(&check.test, "-c");
        }
    }
    for (size_t i = 1; i < test->count; i++)
        string_list_add(&check.test, test->items[i]);
    return check;
}

/* It gives the check as long as Docker would, but asks more often. */
int entrypoint_await_health(struct entrypoint *entrypoint, const struct image_healthcheck *check,
                            const char *user, struct error *err)
{
    if (!check && (entrypoint->health.test.count == 0 || entrypoint->is_healthy ||
                   entrypoint->plan.service->role == SERVICE_JOB))
        return 0;

    const struct image_healthcheck *times = check ? check : &entrypoint->health;
    const struct process_spec command = {.argv = check ? (const char *const *)check->test.items + 1 : NULL,
                                         .user = user};
    double seconds = seconds_of(times->start_period) + (double)times->retries * seconds_of(times->interval);
    deadline_t deadline = deadline_in(seconds);
    AUTO_CAPTURE struct capture output = {0};
    int64_t pause = FIRST_PAUSE;

    for (int64_t tries = 1;; tries++) {
        int healthy =
            check ? probe_command(entrypoint->plan.box, &command, seconds_of(check->timeout), &output, err)
                  : probe_own_health(entrypoint, &output, err);

        if (healthy != 0)
            return healthy < 0 ? -1 : 0;
        if (clock_now() >= deadline && tries >= times->retries)
            break;
        if (pause_and_watch(entrypoint, &pause, check != NULL, err) < 0)
            return -1;
    }
    error_fill(err, ERROR_INPUT, "%s did not pass within %g s",
               check || entrypoint->plan.service->health.test.count > 0 ? "the health check"
                                                                        : "the image's HEALTHCHECK",
               seconds);
    return fail_with_output(&output, err);
}

/* Leaves `argv` empty if there is nothing to run. */
static void choose_program(const struct launch_plan *plan, struct string_list *argv)
{
    const struct service *service = plan->service;
    const struct string_list *words =
        service->has_entrypoint ? &service->entrypoint : &plan->config->entrypoint;

    /* ENTRYPOINT [""] is how a Dockerfile clears that of its base. */
    if (words->count > 0 && words->items[0][0])
        string_list_extend(argv, words);
    if (service->has_command) {
        string_list_extend(argv, &service->command);
    } else if (service->role != SERVICE_WORKPLACE && !service->has_entrypoint) {
        string_list_extend(argv, &plan->config->cmd);
    } else if (service->role == SERVICE_WORKPLACE && argv->count > 0) {
        for (size_t i = 0; i < COUNT_OF(harbor_command); i++)
            string_list_add(argv, harbor_command[i]);
    }
}

int entrypoint_start(const struct launch_plan *plan, struct entrypoint **started, struct error *err)
{
    struct entrypoint *entrypoint = *started = allocate(sizeof *entrypoint);
    const struct service *service = plan->service ? plan->service : &plain_workplace;

    entrypoint->plan = *plan;
    entrypoint->plan.service = service;
    entrypoint->output.limit = PROBE_OUTPUT_KEPT;
    entrypoint->health = complete_check(&service->health, &plan->config->healthcheck, &plan->config->shell);
    choose_program(&entrypoint->plan, &entrypoint->argv);
    if (placements_make(plan->box, plan->config, plan->has_files ? NULL : service, err) < 0)
        return -1;
    if (entrypoint->argv.count == 0 && service->role != SERVICE_WORKPLACE)
        return error_set(err, ERROR_INPUT, "it has no command, and its image has no ENTRYPOINT or CMD");
    entrypoint->started = clock_now();
    if (entrypoint->argv.count > 0) {
        launch(entrypoint);
        entrypoint->keeper = fiber_start(keep, entrypoint);
        if ((service->role == SERVICE_JOB ? finish_job(entrypoint, err) : settle(entrypoint, err)) < 0)
            return -1;
    }
    return service->defers_health ? 0 : entrypoint_await_health(entrypoint, NULL, NULL, err);
}

bool entrypoint_has_died(struct entrypoint *entrypoint, deadline_t deadline, double *lived,
                         struct error *cause)
{
    if (!entrypoint->keeper || entrypoint->plan.service->role != SERVICE_SERVER)
        return false;
    if (!entrypoint->ended && deadline > clock_now())
        condition_wait(&entrypoint->changed, deadline, cause);
    if (!entrypoint->ended || has_finished_job(entrypoint))
        return false;
    *lived = seconds_of(entrypoint->ended - entrypoint->started);
    entrypoint->describers++;
    describe_end(entrypoint, cause);
    entrypoint->describers--;
    condition_wake_all(&entrypoint->changed);
    return true;
}

void entrypoint_free(struct entrypoint *entrypoint)
{
    if (!entrypoint)
        return;
    if (entrypoint->keeper) {
        fiber_cancel(entrypoint->keeper);
        fiber_join(entrypoint->keeper);
    }
    while (entrypoint->describers > 0)
        condition_wait_shielded(&entrypoint->changed, NO_DEADLINE);
    process_free(entrypoint->process);
    capture_free(&entrypoint->output);
    string_list_free(&entrypoint->argv);
    string_list_free(&entrypoint->health.test);
    free(entrypoint);
}
