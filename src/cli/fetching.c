/*
 * In an ordinary user's namespace the user is root, so ssh would look for keys in /root, and a keyring would
 * refuse a credential helper. Fetching comes before that, and in a child, since it starts threads.
 */
#include "cli/fetching.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/fiber.h"
#include "base/file.h"
#include "cli/command.h"
#include "task/share/fetch.h"

struct errand {
    struct string_list *targets;
    const struct settings *settings;
    int answer; /* Gets each target with its NUL, or else a `struct error`. */
    bool has_failed;
};

static void run_errand(void *argument)
{
    struct errand *errand = argument;
    struct string_list *targets = errand->targets;
    AUTO_BUFFER struct buffer answer = {0};
    struct error err = {0};

    for (size_t i = 0; i < targets->count && !errand->has_failed; i++) {
        errand->has_failed = target_fetch(&targets->items[i], errand->settings, &err) < 0;
        buffer_append(&answer, targets->items[i], strlen(targets->items[i]) + 1);
    }
    if (errand->has_failed)
        write_all(errand->answer, &err, sizeof err);
    else
        errand->has_failed = write_all(errand->answer, answer.data, answer.size) < 0;
}

/* Returns the signal that ended the wait, or 0. */
static int await_child(pid_t child, const sigset_t *signals, int *status)
{
    while (waitpid(child, status, WNOHANG) == 0) {
        int number = sigwaitinfo(signals, NULL);

        if (number == SIGINT || number == SIGTERM) {
            kill(child, SIGKILL);
            waitpid(child, status, 0);
            return number;
        }
    }
    return 0;
}

static int take_answer(const struct errand *errand, int status, struct error *err)
{
    struct string_list *targets = errand->targets;
    AUTO_BUFFER struct buffer answer = {0};

    if (status != 0 && pread(errand->answer, err, sizeof *err, 0) == sizeof *err)
        return -1;
    if (status != 0)
        return error_set(err, ERROR_SYSTEM, "the process that fetches the targets failed");
    lseek(errand->answer, 0, SEEK_SET);
    if (read_all(errand->answer, errand->settings->body_size, &answer, err) < 0)
        return -1;
    for (size_t i = 0, next = 0; i < targets->count && next < answer.size; i++) {
        free(targets->items[i]);
        targets->items[i] = copy_string(answer.data + next);
        next += strlen(targets->items[i]) + 1;
    }
    return 0;
}

static bool has_reference(const struct string_list *targets)
{
    for (size_t i = 0; i < targets->count; i++) {
        if (target_may_be_reference(targets->items[i]))
            return true;
    }
    return false;
}

int fetch_as_user(struct string_list *targets, const struct settings *settings, struct error *err)
{
    if (!has_reference(targets))
        return 0;

    AUTO_FD int answer = memfd_create("targets", MFD_CLOEXEC);
    struct errand errand = {targets, settings, answer, false};
    sigset_t signals;
    sigset_t before;
    int status = -1;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    /* A parent that ignores this signal passes that on, and there would then be no status. */
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);

    pid_t child = answer < 0 ? -1 : fork();

    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        fiber_main(run_errand, &errand);
        _exit(errand.has_failed);
    }

    int number =
        child < 0 ? error_errno(err, "cannot start a process") : await_child(child, &signals, &status);

    sigprocmask(SIG_SETMASK, &before, NULL);
    if (number != 0)
        return number < 0 ? -1 : EXIT_SIGNAL_BASE + number;
    return take_answer(&errand, status, err);
}
