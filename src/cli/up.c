#include <string.h>

#include "cli/command.h"
#include "cli/interrupt.h"
#include "world/serve/seeds.h"
#include "world/serve/server.h"
#include "world/serve/tools.h"
#include "world/session.h"

struct up_options {
    uint64_t seed;
    const char *listen;
    struct string_list seeds;
    bool follow_stdin;
    bool stdio;
    const char *role;
};

struct serving {
    struct invocation *call;
    struct world_session session;
    struct world_face face;
    struct world_server *server;
    struct error *err;
    int result;
};

static int check_options(const struct invocation *call, struct error *err)
{
    const struct up_options *options = call->options;

    if (options->stdio && (call->json || options->listen || options->seeds.count || options->follow_stdin))
        return error_set(err, ERROR_INPUT,
                         "--stdio serves no URLs, so it goes with none of --json, --listen, --seeds and "
                         "--follow-stdin");
    if (options->role && !options->stdio)
        return error_set(err, ERROR_INPUT, "--role is for --stdio; otherwise each role has a URL");
    return 0;
}

static int speak_mcp(struct serving *serving)
{
    const struct up_options *options = serving->call->options;
    const char *role = options->role ? options->role : DEFAULT_ROLE;
    AUTO_STRINGS struct string_list roles = {0};
    AUTO_BUFFER struct buffer known = {0};

    world_roles(serving->face.world, &roles);
    if (string_list_has(&roles, role))
        return serve_lines(&serving->face, role, STDIN_FILENO, STDOUT_FILENO, serving->err);
    /* A mistyped role would have no rules, and so every tool. */
    for (size_t i = 0; i < roles.count; i++)
        buffer_printf(&known, "%s%s", i ? ", " : "", roles.items[i]);
    return error_set(serving->err, ERROR_INPUT, "the world has no role \"%s\"; it has %s", role, known.data);
}

static int print_urls(const struct serving *serving)
{
    AUTO_JSON json_t *urls = world_server_urls(serving->server);
    AUTO_BUFFER struct buffer text = {0};
    const char *role;
    json_t *url;

    if (serving->call->json) {
        json_write(&text, urls);
        buffer_append_string(&text, "\n");
    } else {
        buffer_printf(&text, "%s is up. Add /mcp or " CARD_PATH " to a URL.\n", face_name(&serving->face));
        buffer_printf(&text, "%-16s %s\n", "control", json_member_string(urls, "control_url"));
        json_object_foreach (json_object_get(urls, "roles"), role, url)
            buffer_printf(&text, "role %-11s %s\n", role, json_string_value(url));
    }
    return command_print(&text, serving->err);
}

static int serve_urls(struct serving *serving)
{
    const struct up_options *options = serving->call->options;
    struct error ignored;

    serving->server =
        world_server_open(options->listen ? options->listen : "127.0.0.1:0", &serving->face, serving->err);
    if (!serving->server || print_urls(serving) < 0)
        return -1;
    if (options->follow_stdin)
        interrupt_wait_for_end(STDIN_FILENO);
    else
        fiber_sleep_until(NO_DEADLINE, &ignored);
    return 0;
}

static void serve(void *argument)
{
    struct serving *serving = argument;
    struct invocation *call = serving->call;
    const struct up_options *options = call->options;
    const struct session_spec spec = {&call->settings,
                                      &call->identity,
                                      {.reference = call->arguments.items[0]},
                                      .seed = options->seed,
                                      .keeps_versions = true};

    if (world_session_open(&serving->session, &spec, serving->err) < 0) {
        serving->result = interrupt_received() ? EXIT_SIGNAL_BASE + interrupt_received() : -1;
        return;
    }
    serving->face.world = serving->session.world;
    serving->result = options->stdio ? speak_mcp(serving) : serve_urls(serving);
}

static int run_up(struct invocation *call, struct error *err)
{
    const struct up_options *options = call->options;
    const char *name = getenv("ENVIRONMENT_NAME");
    struct serving serving = {
        .call = call,
        .face = {.settings = &call->settings, .name = name && *name ? name : NULL},
        .err = err,
    };

    if (check_options(call, err) < 0 ||
        !(serving.face.seeds = seed_sources_open(&options->seeds, &call->settings, err)))
        return -1;
    interrupt_guard_until_exit(serve, &serving);
    world_server_close(serving.server, deadline_in(call->settings.serve.drain_seconds));
    seed_sources_close(serving.face.seeds);
    world_session_close(&serving.session);
    return serving.result;
}

static const struct parameter up_flags[] = {
    {.name = "seed",
     .type = PARAMETER_COUNT,
     .offset = offsetof(struct up_options, seed),
     .placeholder = "N",
     .fallback = "0",
     .help = "The seed of the world's randomness."},
    {.name = "listen",
     .type = PARAMETER_TEXT,
     .offset = offsetof(struct up_options, listen),
     .placeholder = "HOST:PORT",
     .help = "By default, a free port on 127.0.0.1."},
    {.name = "seeds",
     .type = PARAMETER_LIST,
     .offset = offsetof(struct up_options, seeds),
     .placeholder = "FOLDER",
     .help = "Let data/add read file:// URIs under this folder."},
    {.name = "follow-stdin",
     .offset = offsetof(struct up_options, follow_stdin),
     .help = "Stop when standard input, a pipe, ends."},
    {.name = "stdio",
     .offset = offsetof(struct up_options, stdio),
     .help = "Speak MCP on standard input and output, in place of HTTP."},
    {.name = "role",
     .type = PARAMETER_TEXT,
     .offset = offsetof(struct up_options, role),
     .placeholder = "ROLE",
     .help = "With --stdio: who the client is. By default, default."},
    {0},
};

const struct command up_command = {
    .name = "up",
    .arguments = "WORLD",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "Serve a world over MCP, REST and AgentEnv's protocol.",
    .details =
        "It prints a control URL for the harness, and a URL for each role's agents. Each is a secret.\n"
        "SIGTERM or Ctrl-C lets the requests under way finish, and then exits with status 0.",
    .flags = up_flags,
    .options_size = sizeof(struct up_options),
    .json_help = "Print the URLs as one line of JSON.",
    .needs = NEEDS_IDENTITY,
    .run = run_up,
};
