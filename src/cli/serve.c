#include "cli/serve.h"

#include <stdio.h>
#include <string.h>

#include "api/guard.h"
#include "api/server.h"
#include "base/event_log.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/interrupt.h"

struct serve_options {
    const char *listen;
    const char *ports;
    const char *sandbox;
    bool runs;
    bool quiet;
    bool follow_stdin;
};

struct serving {
    const struct invocation *call;
    struct api_server *server;
    struct error *err;
    int result;
};

static char *url_of(const char *address)
{
    return format_string("%s%s", starts_with(address, "unix:") ? "" : "http://", address);
}

/* The API's own host, so that a server that is open to the network is so for its sandboxes' ports too. */
static char *choose_ports_address(const struct serve_options *options)
{
    const char *colon = strrchr(options->listen, ':');

    if (options->ports)
        return copy_string(options->ports);
    if (!colon || starts_with(options->listen, "unix:"))
        return copy_string("127.0.0.1:0");
    return format_string("%.*s:0", (int)(colon - options->listen), options->listen);
}

static void wait_for_signal(void *argument)
{
    struct serving *serving = argument;
    const struct serve_options *options = serving->call->options;
    AUTO_FREE char *url = url_of(api_server_address(serving->server));
    AUTO_FREE char *path = format_string("%s/" SERVER_FILE, serving->call->settings.home);
    AUTO_BUFFER struct buffer line = {0};
    AUTO_BUFFER struct buffer left = {0};
    struct error ignored;

    buffer_printf(&line, "%s\n", url);
    /* A server that belongs to one program is not for others to find. */
    if (!options->follow_stdin)
        write_file(AT_FDCWD, path, line.data, line.size, 0600, &ignored);
    event_log("listening", json_pack("{s:o,s:s}", "url", json_from_text(url), "ports",
                                     api_server_ports_address(serving->server)));
    if (printf("listening on %s\n", url) < 0 || fflush(stdout) != 0)
        serving->result = error_errno(serving->err, "cannot write to standard output");
    else if (options->follow_stdin)
        interrupt_wait_for_end(STDIN_FILENO);
    else
        fiber_sleep_until(NO_DEADLINE, &ignored);
    if (read_file(AT_FDCWD, path, 4 * KIB, &left, &ignored) == 0 &&
        strcmp(buffer_string(&left), line.data) == 0)
        unlink(path);
}

static int run_serve(struct invocation *call, struct error *err)
{
    const struct serve_options *options = call->options;
    const struct settings *settings = &call->settings;
    AUTO_FREE char *token =
        settings_make_folders(settings, err) < 0 ? NULL : token_load(settings->home, true, err);
    AUTO_FREE char *ports = choose_ports_address(options);
    struct api_options api = {options->listen, ports, token, .logs_requests = !options->quiet};
    struct serving serving = {.call = call, .err = err, .result = -1};

    if (!token)
        return -1;
    event_log_open();

    struct service *service = service_open(options->sandbox, settings, &call->identity, err);

    if (service && options->runs)
        api.runs = served_runs_open(settings, &call->identity, err);
    if (service && (api.runs || !options->runs))
        api.worlds = offered_worlds_open(NULL, settings, &call->identity, err);
    serving.server = api.worlds ? api_server_open(&api, service, settings, err) : NULL;
    if (serving.server) {
        serving.result = EXIT_SUCCESS;
        interrupt_guard_until_exit(wait_for_signal, &serving);
        service_drain(service);
        served_runs_drain(api.runs);
        event_log("draining", NULL);

        size_t unfinished = api_server_drain(serving.server, deadline_in(settings->serve.drain_seconds));

        api_server_close(serving.server);
        event_log("drained", json_pack("{s:I}", "cancelled", (json_int_t)unfinished));
    }
    offered_worlds_close(api.worlds);
    served_runs_close(api.runs);
    /* Each has had a warning in the log. */
    if (service_close(service) > 0 && serving.result == EXIT_SUCCESS)
        serving.result = EXIT_FAILURE;
    event_log_close();
    return serving.result;
}

static const struct parameter serve_flags[] = {
    {.name = "listen",
     .type = PARAMETER_TEXT,
     .offset = offsetof(struct serve_options, listen),
     .placeholder = "HOST:PORT",
     .fallback = "127.0.0.1:7655",
     .help = "Or unix:PATH. Port 0 picks one."},
    {.name = "ports",
     .type = PARAMETER_TEXT,
     .offset = offsetof(struct serve_options, ports),
     .placeholder = "HOST:PORT",
     .help = "Where sandboxes' own ports are reached. By default, a free port on the same host."},
    {.name = "sandbox",
     .type = PARAMETER_TEXT,
     .offset = offsetof(struct serve_options, sandbox),
     .placeholder = "PROVIDER",
     .help = PROVIDER_HELP},
    {.name = "runs",
     .offset = offsetof(struct serve_options, runs),
     .help =
         "Serve runs to trainers too. Whoever has the token can then use this user's files and model keys."},
    {.name = "quiet",
     .offset = offsetof(struct serve_options, quiet),
     .help = "Log only the requests that fail by the server's fault."},
    {.name = "follow-stdin",
     .offset = offsetof(struct serve_options, follow_stdin),
     .help = "Stop when standard input, a pipe, ends. For a program that starts a server of its own."},
    {0},
};

const struct command serve_command = {
    .name = "serve",
    .summary = "Serve sandboxes over HTTP, through Rollcage's API and E2B's, and the explorer.",
    .details =
        "Calls need the token in $ROLLCAGE_TOKEN, or else the one in the file \"token\" in the home folder.\n"
        "SIGTERM or Ctrl-C lets the requests under way finish, and then exits with status 0.",
    .flags = serve_flags,
    .options_size = sizeof(struct serve_options),
    .needs = NEEDS_IDENTITY,
    .run = run_serve,
};
