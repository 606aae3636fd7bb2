#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "api/guard.h"
#include "api/server.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/interrupt.h"
#include "net/url.h"

#define USUAL_ADDRESS "127.0.0.1:7656"
#define ANY_PORT "127.0.0.1:0"
/* Waits in the background for a link on its input, and gives it to the program $0. */
#define OPENER "exec 3<&0; (read -r link <&3 && exec \"$0\" \"$link\") >/dev/null 2>&1 &"

struct view_options {
    const char *listen;
    bool no_browser;
};

struct viewing {
    struct api_server *server;
    const char *token;
    char ticket[2 * ID_SIZE];
    int opener;
    struct error *err;
    int result;
};

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);

    return value && *value;
}

/* Returns the pipe that takes the link, or -1 if there is no browser to open. */
static int start_opener(void)
{
    const char *browser = is_set("BROWSER")                                ? getenv("BROWSER")
                          : is_set("DISPLAY") || is_set("WAYLAND_DISPLAY") ? "xdg-open"
                                                                           : NULL;
    const char *words[] = {"sh", "-c", OPENER, browser, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int ends[2];
    pid_t shell;

    if (!browser || pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    posix_spawnattr_init(&attributes);
    /* Ctrl-C is for the server, and must not close the browser. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    if (posix_spawn(&shell, "/bin/sh", &actions, &attributes, (char *const *)words, environ) == 0)
        waitpid(shell, NULL, 0);
    else
        close_fd(&ends[1]);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
    return ends[1];
}

/* Any user can read a browser's command line, so that link has a ticket in place of the token. */
static void open_browser(struct viewing *viewing, const char *address)
{
    if (viewing->opener < 0)
        return;
    id_generate(viewing->ticket);
    id_generate(viewing->ticket + ID_SIZE - 1);
    dprintf(viewing->opener, "http://%s/#ticket=%s\n", address, viewing->ticket);
    close_fd(&viewing->opener);
}

static void show_until_signal(void *argument)
{
    struct viewing *viewing = argument;
    const char *address = api_server_address(viewing->server);
    AUTO_BUFFER struct buffer fragment = {0};
    struct error ignored;

    url_add_parameter(&fragment, "token", viewing->token);
    if (printf("http://%s/#%s\n", address, fragment.data) < 0 || fflush(stdout) != 0) {
        viewing->result = error_errno(viewing->err, "cannot write to standard output");
        return;
    }
    log_line("the explorer is at that link until Ctrl-C");
    open_browser(viewing, address);
    fiber_sleep_until(NO_DEADLINE, &ignored);
}

static int serve_explorer(struct viewing *viewing, struct invocation *call, struct error *err)
{
    const struct view_options *options = call->options;
    struct api_options api = {
        .address = options->listen ? options->listen : USUAL_ADDRESS,
        .token = viewing->token,
        .worlds = offered_worlds_open(&call->arguments, &call->settings, &call->identity, err),
        .ticket = viewing->ticket,
    };

    if (!api.worlds)
        return -1;
    viewing->server = api_server_open(&api, NULL, &call->settings, err);
    if (!viewing->server && !options->listen) {
        api.address = ANY_PORT;
        viewing->server = api_server_open(&api, NULL, &call->settings, err);
    }
    viewing->result = viewing->server ? EXIT_SUCCESS : -1;
    if (viewing->server)
        interrupt_guard_until_exit(show_until_signal, viewing);
    api_server_close(viewing->server);
    offered_worlds_close(api.worlds);
    return viewing->result;
}

static int run_view(struct invocation *call, struct error *err)
{
    const struct view_options *options = call->options;

    if (options->listen && starts_with(options->listen, "unix:"))
        return error_set(err, ERROR_INPUT, "a browser cannot reach a Unix socket; give --listen HOST:PORT");

    /* The browser must not start within the namespaces that worlds' sandboxes need. No thread has started
     * yet. */
    struct viewing viewing = {.opener = options->no_browser ? -1 : start_opener(), .err = err};

    identity_enter(&call->identity);

    AUTO_FREE char *token =
        settings_make_folders(&call->settings, err) < 0 ? NULL : token_load(call->settings.home, true, err);

    viewing.token = token;

    int result = token ? serve_explorer(&viewing, call, err) : -1;

    close_fd(&viewing.opener);
    return result;
}

static const struct parameter view_flags[] = {
    {.name = "listen",
     .type = PARAMETER_TEXT,
     .offset = offsetof(struct view_options, listen),
     .placeholder = "HOST:PORT",
     .help = "By default " USUAL_ADDRESS ", or a free port if that one is taken."},
    {.name = "no-browser",
     .offset = offsetof(struct view_options, no_browser),
     .help = "Only print the link."},
    {0},
};

const struct command view_command = {
    .name = "view",
    .arguments = "[WORLD...]",
    .most_arguments = ANY_NUMBER,
    .summary = "Watch, read and compare episodes in a browser.",
    .details =
        "It prints the explorer's link, which holds the token, and opens it with $BROWSER or xdg-open.\n"
        "Each WORLD, or each world of a bundle, is offered beside the built-in and the stored ones.",
    .flags = view_flags,
    .options_size = sizeof(struct view_options),
    .needs = NEEDS_SETTINGS,
    .run = run_view,
};
