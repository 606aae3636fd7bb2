/*
 * An A2A agent that runs elsewhere. Each message names an MCP server with the task's tools.
 *
 * One of AgentEnv's is told of servers by an extension instead, for all its conversations and for good. It
 * is therefore given one address, which leads to one episode at a time, and which a later run takes over.
 */
#include <math.h>
#include <string.h>

#include "agent/a2a/talk.h"
#include "agent/agent_type.h"
#include "base/id.h"
#include "base/redaction.h"
#include "base/text.h"
#include "net/reach.h"
#include "net/url.h"
#include "store/secrets.h"

#define TOKEN_VARIABLE "ROLLCAGE_A2A_TOKEN"
#define REQUEST_SECONDS 60
#define DEFAULT_RETRIES 5
#define ANY_LOOPBACK_PORT "127.0.0.1:0"

struct remote_agent {
    const struct settings *settings;
    const char *url;
    const char *system_prompt;
    const char *listen; /* Or NULL. */
    int retries;
    char *origin;
    char *base;
    bool is_local;
    struct http_client *http;
    struct a2a_client client;
    struct budget budget;
    struct tool_server *tools; /* Opened for the first task that has any. */

    /* Of one that keeps its servers. */
    char *secret;
    bool knows_address;
    const struct talk *holder; /* The message that it is working on, or NULL. */
    struct condition freed;
    struct a2a_task stray; /* One that did not stop when it was told to. */
    bool has_stray;
};

/* What an episode's agent keeps between messages. */
struct guest {
    struct a2a_thread thread;
    char secret[ID_SIZE];
};

static int send_request(void *context, const struct a2a_request *request, struct http_response *response,
                        struct error *err)
{
    struct remote_agent *agent = context;
    const char *token = NULL;
    AUTO_FREE char *url = format_string("%s%s", agent->origin, request->path);
    AUTO_STRINGS struct string_list headers = {0};
    AUTO_BUFFER struct buffer body = {0};
    const struct http_request sent = {
        .method = request->method,
        .url = url,
        .headers = &headers,
        .body = request->body ? &body : NULL,
        .deadline = request->deadline,
        .direct = agent->is_local,
    };

    if (secret_or_variable(TOKEN_VARIABLE, &token, err) < 0)
        return -1;
    string_list_extend(&headers, request->headers);
    if (token && *token)
        string_list_addf(&headers, "Authorization: Bearer %s", token);
    if (request->body) {
        string_list_add(&headers, "Content-Type: application/json");
        json_write(&body, request->body);
        redact_json_text(&body);
    }
    if (http_send(agent->http, &sent, response, err) < 0)
        return -1;
    if (response->status != 401 && response->status != 403)
        return 0;
    /* The body may repeat the token. */
    return error_set(err, ERROR_INPUT, "it gave HTTP status %d; put its bearer token in " TOKEN_VARIABLE,
                     response->status);
}

static void close_agent(void *state)
{
    struct remote_agent *agent = state;

    tool_server_close(agent->tools);
    a2a_task_free(&agent->stray);
    a2a_client_free(&agent->client);
    http_client_close(agent->http);
    free(agent->secret);
    free(agent->origin);
    free(agent->base);
    free(agent);
}

static bool keeps_servers(const struct remote_agent *agent)
{
    return card_extension(agent->client.card, "mcp-config") != NULL;
}

/* Sets `*card` to the card's path below the base, if the URL is that of the card itself. */
static int read_url(struct remote_agent *agent, const char **card, struct error *err)
{
    AUTO_ORIGIN struct url_origin origin = {0};

    if (!starts_with(agent->url, "http://") && !starts_with(agent->url, "https://"))
        return error_set(err, ERROR_INPUT, "a2a:URL needs an address such as http://127.0.0.1:8000");
    if (strpbrk(agent->url, "@?#"))
        return error_set(err, ERROR_INPUT,
                         "a2a:URL is stored with each outcome, so it may have no user and no query; put a "
                         "token in " TOKEN_VARIABLE);
    if (url_origin_parse(&origin, agent->url, err) < 0)
        return error_wrap(err, "a2a:URL");

    const char *path = strchrnul(strstr(agent->url, "://") + strlen("://"), '/');
    const char *known = strstr(path, "/.well-known/");
    size_t length = strlen(path);

    *card = known ? known : ends_with(path, ".json") ? strrchr(path, '/') : NULL;
    length = *card ? (size_t)(*card - path) : length;
    while (length > 0 && path[length - 1] == '/')
        length--;
    agent->origin = copy_bytes(agent->url, (size_t)(path - agent->url));
    agent->base = copy_bytes(path, length);
    agent->is_local = reach_of_literal(origin.host) == REACH_LOOPBACK;
    return 0;
}

static int meet(struct remote_agent *agent, struct error *err)
{
    const char *listen = agent->listen;
    const char *card;

    if (listen && (!strchr(listen, ':') || starts_with(listen, "unix:") || starts_with(listen, "0.0.0.0:") ||
                   starts_with(listen, "[::]:")))
        return error_set(err, ERROR_INPUT,
                         "--a2a-listen must be HOST:PORT, as the agent reaches this machine");
    if (read_url(agent, &card, err) < 0 || !(agent->http = http_client_open(agent->settings, err)))
        return -1;
    agent->client =
        (struct a2a_client){agent->settings, send_request, agent, agent->base, .seconds = REQUEST_SECONDS};
    if (a2a_read_card(&agent->client, card, err) == 0)
        return 0;
    error_prefix(err, "the A2A agent at %s", agent->url);
    return err->kind == ERROR_CANCELLED ? -1 : error_blame(err, ERROR_INPUT);
}

static void *open_agent(const char *url, const struct agent_options *options, const struct settings *settings,
                        struct error *err)
{
    struct remote_agent *agent = allocate(sizeof *agent);

    *agent = (struct remote_agent){settings, url, options->system_prompt, options->a2a_listen,
                                   .retries = isnan(options->max_retries) ? DEFAULT_RETRIES
                                                                          : (int)options->max_retries};
    if (budget_init(&agent->budget, options, err) == 0 && meet(agent, err) == 0)
        return agent;
    close_agent(agent);
    return NULL;
}

static bool have_one_host(const char *address, const char *other)
{
    return strncmp(address, other, (size_t)(strrchr(other, ':') - other) + 1) == 0;
}

/* Finds the address that an earlier run gave it, if any. The agent chooses no more than the port. */
static int recall_address(struct remote_agent *agent, const char *wanted, char **address, struct error *err)
{
    AUTO_JSON json_t *known = a2a_extension(&agent->client, "mcp-config", "list", NULL, err);
    const char *url =
        json_member_string(json_object_get(json_object_get(known, "mcp_servers"), A2A_SERVER_NAME), "url");

    if (!known)
        return -1;
    if (!url) {
        agent->secret = allocate(ID_SIZE);
        id_generate(agent->secret);
        return 0;
    }
    agent->knows_address = true;
    if (tool_server_parse_url(url, address, &agent->secret) && have_one_host(*address, wanted) &&
        (ends_with(wanted, ":0") || strcmp(*address, wanted) == 0))
        return 0;
    return error_set(err, ERROR_INPUT,
                     "it has another MCP server named " A2A_SERVER_NAME ", which it cannot drop; restart it");
}

static int open_tools(struct remote_agent *agent, struct error *err)
{
    const char *wanted = agent->listen ? agent->listen : ANY_LOOPBACK_PORT;
    AUTO_FREE char *earlier = NULL;

    if (!agent->listen && !agent->is_local)
        return error_set(err, ERROR_INPUT,
                         "it must reach this machine for the task's tools; give --a2a-listen HOST:PORT");
    if (keeps_servers(agent) && recall_address(agent, wanted, &earlier, err) < 0)
        return -1;
    agent->tools = tool_server_listen(agent->settings, earlier ? earlier : wanted, err);
    if (!agent->tools)
        return error_wrap(err, earlier ? "it serves one run at a time, and another has its tools' address"
                                       : "cannot serve its tools");
    if (!keeps_servers(agent) || agent->knows_address)
        return 0;

    AUTO_FREE char *url = tool_server_url(agent->tools, agent->secret);
    AUTO_JSON json_t *added =
        a2a_extension(&agent->client, "mcp-config", "add",
                      json_pack("{s:s, s:s}", "name", A2A_SERVER_NAME, "url", url), err);

    return added ? 0 : -1;
}

/* A server that it keeps must answer even in a task with no tools. */
static int check(void *state, const struct offer *offer, struct error *err)
{
    struct remote_agent *agent = state;
    bool has_tools = offer->has_sandbox || offer->world || offer->has_peers || offer->has_skills;
    bool is_reached = keeps_servers(agent) && (agent->is_local || agent->listen);

    if (agent->tools || (!has_tools && !is_reached) || open_tools(agent, err) == 0)
        return 0;
    error_prefix(err, "the A2A agent at %s", agent->url);
    return err->kind == ERROR_CANCELLED ? -1 : error_blame(err, ERROR_INPUT);
}

/* Its calls could not be told from those of the next episode. */
static int check_stray(struct remote_agent *agent, struct error *err)
{
    if (agent->has_stray && agent->stray.id && a2a_poll(&agent->client, &agent->stray, err) < 0 &&
        err->code != EPROTO)
        return err->kind == ERROR_CANCELLED ? -1 : error_blame(err, ERROR_MODEL);
    if (agent->has_stray && (!agent->stray.id || agent->stray.state == A2A_WORKING))
        return error_set(err, ERROR_MODEL, "it has not stopped working on an earlier message; restart it");
    agent->has_stray = false;
    return 0;
}

/* The wait is not the agent's time. */
static int hold_alone(struct remote_agent *agent, struct talk *talk, struct assignment *assignment,
                      struct error *err)
{
    int64_t start = clock_now();

    while (agent->holder) {
        const struct assignment *other = agent->holder->assignment;

        if (assignment->is_asked && other->episode->trajectory.whole == assignment->episode->trajectory.whole)
            return error_set(err, ERROR_MODEL, "it takes one message at a time, so it cannot ask itself");
        if (condition_wait(&agent->freed, NO_DEADLINE, err) < 0)
            return -1;
    }
    if (assignment->deadline != NO_DEADLINE)
        assignment->deadline += clock_now() - start;
    agent->holder = talk;

    int result = check_stray(agent, err) < 0 ? -1 : talk_hold(talk, err);

    if (talk_lingers(talk)) {
        a2a_task_free(&agent->stray);
        agent->stray.id = copy_string(talk->task.id);
        agent->has_stray = true;
    }
    agent->holder = NULL;
    condition_wake_all(&agent->freed);
    return result;
}

static void release_guest(void *state)
{
    struct guest *guest = state;

    a2a_thread_free(&guest->thread);
    free(guest);
}

static struct guest *guest_of(struct resident *resident)
{
    if (!resident->state) {
        struct guest *guest = allocate(sizeof *guest);

        id_generate(guest->secret);
        *resident = (struct resident){guest, release_guest};
    }
    return resident->state;
}

static int run(void *state, const struct settings *settings, const struct assignment *given,
               struct error *err)
{
    struct remote_agent *agent = state;
    struct assignment assignment = *given;
    struct guest *guest = guest_of(assignment.resident);
    AUTO_FREE char *system_prompt = join_paragraphs(agent->system_prompt, assignment.system_prompt);
    bool is_alone = agent->tools && keeps_servers(agent);
    AUTO_TALK struct talk talk = {
        .assignment = &assignment,
        .client = &agent->client,
        .thread = &guest->thread,
        .budget = &agent->budget,
        .tools = agent->tools,
        .desk = {&assignment, .secret = is_alone ? agent->secret : guest->secret},
        .system_prompt = system_prompt,
        .retries = agent->retries,
        .is_remote = true,
    };
    bool is_first = !json_object_get(assignment.memory, "said");
    int result = is_alone ? hold_alone(agent, &talk, &assignment, err) : talk_hold(&talk, err);

    (void)settings;
    if (result == 0)
        result = talk_settle(&talk, false, NULL, err);
    if (result > 0)
        error_fill(err, ERROR_MODEL, "it failed before it began: %s", err->message);
    if (result != 0)
        return err->kind == ERROR_MODEL ? error_wrap(err, "the A2A agent at %s", agent->url) : -1;
    if (is_first && (assignment.box || assignment.world) && !talk.desk.was_visited)
        episode_warn(assignment.episode,
                     "the A2A agent did not connect to the MCP server with the task's tools");
    return 0;
}

const struct agent_type a2a_agent = {
    .name = "a2a",
    .argument = "URL",
    .open = open_agent,
    .close = close_agent,
    .check = check,
    .run = run,
};
