#include "agent/task_servers.h"

#include <ctype.h>
#include <math.h>

#include "agent/tool.h"
#include "base/text.h"
#include "world/outside/peer.h"

#define START_SECONDS 60
#define RECONNECT_SECONDS 2
#define HTTP_PORT 80
/* What model APIs allow. */
#define LONGEST_NAME 64
#define LONGEST_PREFIX 32

struct task_server {
    const char *name;
    const char *url; /* Or NULL. */
    char *host;
    char *path;
    struct string_list argv;
    struct outside_plan plan;
    struct peer *peer; /* NULL while it is not connected. */
};

struct task_servers {
    const struct assignment *assignment;
    const struct settings *settings;
    struct task_server *items;
    size_t count;
    json_t *tools; /* By the agent's name for each: {server, name, description, parameters}. */
};

static void append_name(struct buffer *name, const char *text, size_t longest)
{
    for (; *text && name->size < longest; text++)
        buffer_append(name, isalnum((unsigned char)*text) || *text == '-' ? text : "_", 1);
}

static void write_prefix(struct buffer *name, const char *server)
{
    buffer_append_string(name, "mcp__");
    append_name(name, server, LONGEST_PREFIX);
    buffer_append_string(name, "__");
}

bool task_servers_may_have(const json_t *declared, const char *name)
{
    for (size_t i = 0; i < json_array_size(declared); i++) {
        AUTO_BUFFER struct buffer prefix = {0};

        write_prefix(&prefix, json_member_string(json_array_get(declared, i), "name"));
        if (starts_with(name, prefix.data))
            return true;
    }
    return false;
}

static int read_url(struct task_server *server, struct error *err)
{
    if (!starts_with(server->url, "http://"))
        return error_set(err, ERROR_INPUT, "only command agents can use one over https");

    const char *start = server->url + strlen("http://");
    const char *path = start + strcspn(start, "/?#");
    AUTO_FREE char *authority = copy_bytes(start, (size_t)(path - start));
    char *colon = strchr(authority[0] == '[' ? strchrnul(authority, ']') : authority, ':');
    char *end = "";
    unsigned long port = colon ? strtoul(colon + 1, &end, 10) : HTTP_PORT;

    if (*end || port == 0 || port > UINT16_MAX)
        return error_set(err, ERROR_INPUT, "its url has no valid port");
    server->plan.port = (uint16_t)port;
    server->plan.host = server->host =
        copy_bytes(authority, colon ? (size_t)(colon - authority) : strlen(authority));
    server->plan.path = server->path =
        format_string("%s%.*s", *path == '/' ? "" : "/", (int)strcspn(path, "#"), path);
    return 0;
}

static int make_plan(struct task_server *server, json_t *declared, struct sandbox *box, struct error *err)
{
    const char *name;
    size_t index;
    json_t *value;

    server->name = json_member_string(declared, "name");
    server->url = json_member_string(declared, "url");
    server->plan.data_folder = sandbox_workdir(box);
    server->plan.start_seconds = START_SECONDS;
    server->plan.call_seconds = DEFAULT_TOOL_SECONDS;
    if (!server->url) {
        server->plan.protocol = PROTOCOL_STDIO;
        string_list_add(&server->argv, json_member_string(declared, "command"));
        json_array_foreach (json_object_get(declared, "args"), index, value)
            string_list_add(&server->argv, json_string_value(value));
        return 0;
    }
    server->plan.protocol =
        strcmp(json_member_string(declared, "transport"), "sse") == 0 ? PROTOCOL_SSE : PROTOCOL_HTTP;
    json_object_foreach (json_object_get(declared, "headers"), name, value)
        string_list_addf(&server->plan.headers, "%s: %s", name, json_string_value(value));
    return read_url(server, err);
}

static int connect_to(const struct task_servers *servers, struct task_server *server, struct error *err)
{
    const struct peer_launch launch = {
        .plan = &server->plan,
        .settings = servers->settings,
        .box = servers->assignment->box,
        .argv = server->url ? NULL : &server->argv,
        .user = servers->assignment->user,
    };

    server->peer = peer_start(&launch, err);
    if (!server->peer && err->kind == ERROR_INPUT && err->code == EHOSTUNREACH)
        error_fill(err, ERROR_INPUT, "%s, and only command agents can use a server elsewhere", err->message);
    return server->peer ? 0 : -1;
}

static void add_tool(struct task_servers *servers, const struct task_server *server,
                     const struct function *tool)
{
    AUTO_BUFFER struct buffer name = {0};

    write_prefix(&name, server->name);
    append_name(&name, tool->name, LONGEST_NAME);
    /* Two names may have become one. */
    for (size_t size = name.size, number = json_object_size(servers->tools);
         json_object_get(servers->tools, name.data);) {
        AUTO_FREE char *suffix = format_string("_%zu", ++number);

        buffer_resize(&name, size + strlen(suffix) > LONGEST_NAME ? LONGEST_NAME - strlen(suffix) : size);
        buffer_append_string(&name, suffix);
    }
    json_object_set_new(servers->tools, name.data,
                        json_pack("{s:i, s:s, s:o, s:O}", "server", (int)(server - servers->items), "name",
                                  tool->name, "description", json_from_text(tool->description), "parameters",
                                  tool->schema));
}

static int learn_tools(struct task_servers *servers, struct task_server *server, struct error *err)
{
    struct function *tools = NULL;
    size_t count = 0;
    int result = peer_list_tools(server->peer, &tools, &count, err);

    if (result < 0)
        peer_explain(server->peer, err);
    for (size_t i = 0; i < count; i++)
        add_tool(servers, server, &tools[i]);
    peer_free_tools(tools, count);
    return result;
}

/* A peer's own faults are ERROR_LOST too. */
static bool is_outage(const struct task_servers *servers, const struct error *err)
{
    if (err->kind == ERROR_LOST)
        return sandbox_is_lost(servers->assignment->box);
    return err->kind != ERROR_INPUT && err->kind != ERROR_TIMEOUT;
}

struct task_servers *task_servers_open(const struct assignment *assignment, const struct settings *settings,
                                       struct error *err)
{
    AUTO_TASK_SERVERS struct task_servers *servers = allocate(sizeof *servers);
    size_t index;
    json_t *declared;

    *servers = (struct task_servers){assignment, settings, .tools = json_object()};
    servers->items = allocate(json_array_size(assignment->mcp_servers) * sizeof *servers->items);
    json_array_foreach (assignment->mcp_servers, index, declared) {
        struct task_server *server = &servers->items[servers->count++];

        if (make_plan(server, declared, assignment->box, err) == 0 && connect_to(servers, server, err) == 0 &&
            learn_tools(servers, server, err) == 0)
            continue;
        if (!is_outage(servers, err))
            error_fill(err, ERROR_INPUT, "the MCP server %s: %s", server->name, err->message);
        return NULL;
    }
    return take_pointer(&servers);
}

void task_servers_close(struct task_servers **address)
{
    struct task_servers *servers = take_pointer(address);

    if (!servers)
        return;
    for (struct task_server *server = servers->items; server < servers->items + servers->count; server++) {
        peer_stop(&server->peer);
        free(server->host);
        free(server->path);
        string_list_free(&server->argv);
        string_list_free(&server->plan.headers);
    }
    free(servers->items);
    json_decref(servers->tools);
    free(servers);
}

void task_servers_describe(const struct task_servers *servers, json_t *list)
{
    const char *name;
    json_t *tool;

    json_object_foreach (servers->tools, name, tool) {
        json_array_append_new(list, json_pack("{s:s, s:O, s:O}", "name", name, "description",
                                              json_object_get(tool, "description"), "parameters",
                                              json_object_get(tool, "parameters")));
    }
}

static double seconds_left(deadline_t deadline, double most)
{
    return deadline == NO_DEADLINE ? most : fmax(fmin(-clock_seconds_since(deadline), most), 0);
}

static int call(struct task_servers *servers, struct task_server *server, const char *tool, json_t *arguments,
                deadline_t deadline, struct reply *reply, struct error *err)
{
    struct error ignored;

    if (server->peer && peer_check(server->peer, &ignored) < 0)
        peer_stop(&server->peer);
    server->plan.start_seconds = seconds_left(deadline, server->url ? RECONNECT_SECONDS : START_SECONDS);
    if (!server->peer && connect_to(servers, server, err) < 0)
        return -1;
    server->plan.call_seconds = seconds_left(deadline, DEFAULT_TOOL_SECONDS);
    const struct call_context context = {.now = clock_wall() * (MOMENT_SECOND / 1000)};

    if (peer_call(server->peer, tool, arguments, &context, reply, err) == 0)
        return 0;
    if (err->kind == ERROR_TIMEOUT)
        return error_set(err, ERROR_TIMEOUT, "the server gave no answer in time");
    peer_explain(server->peer, err);
    return -1;
}

int task_servers_call(struct task_servers *servers, const char *name, json_t *arguments, deadline_t deadline,
                      struct reply *reply, struct error *err)
{
    const json_t *tool = json_object_get(servers->tools, name);
    struct task_server *server = &servers->items[json_integer_value(json_object_get(tool, "server"))];

    if (!tool) {
        reply_fail(reply, CODE_INVALID, "unknown tool \"%.200s\"", name);
    } else if (!json_is_object(arguments)) {
        reply_fail(reply, CODE_INVALID, "the arguments of %s must be a JSON object", name);
    } else if (call(servers, server, json_member_string(tool, "name"), arguments, deadline, reply, err) < 0) {
        if (is_outage(servers, err))
            return -1;
        reply_fail(reply, CODE_INTERNAL, "%s", err->message);
    }
    return 0;
}
