#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/fiber.h"
#include "base/log.h"
#include "cli/command_line.h"
#include "cli/fetching.h"
#include "cli/help.h"
#include "cli/store.h"
#include "net/http_blocking.h"
#include "store/bucket/unsent.h"
#include "store/secrets.h"

struct execution {
    struct invocation *call;
    struct error *err;
    int status;
};

/*
 * Otherwise the catalog could become descriptor 1 and have outcomes printed into it. A closed standard output
 * is opened for reading, so that writing to it still fails and is reported.
 */
static int fill_standard_descriptors(struct error *err)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd == STDERR_FILENO ? O_WRONLY : O_RDONLY) != fd)
            return error_errno(err, "cannot open /dev/null");
    }
    return 0;
}

/* Each sandbox and model connection holds a descriptor, and the usual soft limit is 1,024. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < limit.rlim_max) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void execute(void *argument)
{
    struct execution *execution = argument;

    execution->status = execution->call->command->run(execution->call, execution->err);
    execution->status = command_finish_sending(execution->status);
}

static int dispatch(struct invocation *call, char **argv, struct error *err)
{
    if (fill_standard_descriptors(err) < 0 || command_line_parse(call, argv, err) < 0)
        return -1;
    if (call->version) {
        puts("rollcage " ROLLCAGE_VERSION);
        return EXIT_SUCCESS;
    }
    if (call->help && call->command)
        return help_print(call->command->name, err);
    if (call->help)
        return help_print(call->arguments.count ? call->arguments.items[0] : NULL, err);

    raise_descriptor_limit();
    if (call->command->needs >= NEEDS_SETTINGS && settings_load(&call->settings, call->config, err) < 0)
        return -1;
    call->settings.offline |= call->offline;
    secrets_open(&call->settings);

    int status = call->command->has_targets ? fetch_as_user(&call->arguments, &call->settings, err) : 0;

    if (status != 0)
        return status;
    bucket_open(&call->settings);
    if (call->command->needs >= NEEDS_IDENTITY)
        identity_enter(&call->identity);

    struct execution execution = {.call = call, .err = err};

    fiber_main(execute, &execution);
    return execution.status;
}

int main(int argc, char **argv)
{
    struct invocation call = {0};
    struct error err = {0};

    (void)argc;
    /* A vanished reader and a file size limit are then errors that can be reported. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    int status = dispatch(&call, argv, &err);

    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        status = error_errno(&err, "cannot write to standard output");
    if (status < 0) {
        log_line("%s", err.message);
        status = err.kind == ERROR_INPUT ? EXIT_BAD_INPUT : EXIT_FAILURE;
    }
    bucket_work_close();
    bucket_close();
    secrets_close();
    http_blocking_close();
    settings_free(&call.settings);
    string_list_free(&call.arguments);
    if (call.command && call.command->flags)
        parameters_free(call.command->flags, call.options);
    free(call.options);
    return status;
}
