/*
 * The user's login goes to the registry itself or to the token server that it names, and a token goes only to
 * the registry. Neither follows a redirect to another scheme, host or port.
 */
#include "image/registry.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/fiber.h"
#include "base/json.h"
#include "image/challenge.h"
#include "image/login.h"
#include "image/route.h"
#include "net/reach.h"

#define MOST_FAILURES 4
#define MOST_REDIRECTS 10
#define FIRST_PAUSE_SECONDS 0.2
#define LONGEST_PAUSE_SECONDS 60.0
#define STALL_SECONDS 60L
/* For all but layers, which take as long as they keep coming. */
#define REPLY_SECONDS 120

struct registry {
    const struct image_reference *reference;
    struct route route;
    struct http_client *client;

    bool looked_for_login;
    struct registry_login login;
    bool writes;         /* It has been asked to. */
    char *authorization; /* A whole header, or NULL. */
};

struct registry *registry_open(const struct settings *settings, const struct image_reference *reference,
                               bool named_by_user, struct error *err)
{
    AUTO_REGISTRY struct registry *registry = allocate(sizeof *registry);

    registry->reference = reference;
    registry->client = http_client_open(settings, err);
    if (!registry->client || route_plan(&registry->route, settings, reference, named_by_user, err) < 0)
        return NULL;
    return take_pointer(&registry);
}

void registry_close(struct registry **address)
{
    AUTO_FREE struct registry *registry = take_pointer(address);

    if (!registry)
        return;
    http_client_close(registry->client);
    route_free(&registry->route);
    registry_login_free(&registry->login);
    free(registry->authorization);
}

static int may_pass(struct error *err)
{
    err->code = EAGAIN;
    return error_blame(err, ERROR_SYSTEM);
}

/* Every request goes through here. */
static int send_checked(struct registry *registry, struct http_request *request,
                        struct http_response *response, struct error *err)
{
    AUTO_ORIGIN struct url_origin target = {0};

    http_response_free(response);
    if (url_origin_parse(&target, request->url, err) < 0)
        return error_wrap(err, "the registry leads elsewhere");
    if (route_check(&registry->route, &target, err) < 0)
        return -1;
    request->deadline = request->sink || request->body_file ? NO_DEADLINE : deadline_in(REPLY_SECONDS);
    request->stall_seconds = STALL_SECONDS;
    request->direct = reach_of_literal(target.host) == REACH_LOOPBACK;
    request->public_only = !registry->route.known;
    if (http_send(registry->client, request, response, err) == 0)
        return 0;
    /* The network's failures have no errno, unlike a sink's. */
    if (err->kind != ERROR_TIMEOUT && (err->kind != ERROR_SYSTEM || err->code != 0))
        return -1;
    error_prefix(err, "%s", target.authority);
    return may_pass(err);
}

static bool has_login(const struct registry *registry)
{
    return registry->login.basic || registry->login.identity_token || registry->login.bearer_token;
}

static char *login_advice(const struct registry *registry)
{
    const struct route *route = &registry->route;

    if (!route->trusted)
        return format_string("a task's image gets your login only if registry.trusted lists %s",
                             route->login_name);
    if (has_login(registry))
        return format_string("your login for %s was used", route->login_name);
    if (registry->login.problem)
        return copy_string(registry->login.problem);
    return format_string("Docker's config.json has no login for %s", route->login_name);
}

static int refuse_status(const struct registry *registry, const char *who,
                         const struct http_response *response, struct error *err)
{
    AUTO_JSON json_t *body = json_loadb(buffer_string(&response->body), response->body.size, 0, NULL);
    const char *detail = json_member_string(json_array_get(json_object_get(body, "errors"), 0), "message");
    AUTO_FREE char *advice = login_advice(registry);
    AUTO_BUFFER struct buffer text = {0};
    int status = response->status;

    buffer_printf(&text, "%s answered %d", who, status);
    if (detail)
        buffer_printf(&text, " (%.300s)", detail);
    if (status == 401 || status == 403)
        buffer_printf(&text, ": the repository does not exist or access is denied; %s", advice);
    if (status == 429)
        buffer_printf(&text, ": too many requests; %s", advice);
    error_fill(err, ERROR_INPUT, "%s", text.data);
    err->code = status == 404 ? ENOENT : 0;
    /* No task is to blame for that. */
    if ((status == 401 || status == 403) && registry->login.has_helper_failed && !has_login(registry))
        return error_blame(err, ERROR_SYSTEM);
    return status == 408 || status == 429 || status >= 500 ? may_pass(err) : -1;
}

/* An identity token is traded by OAuth 2's POST. Anything else takes the GET that every server knows. */
static int ask_token_server(struct registry *registry, const struct challenge *challenge,
                            struct http_response *response, struct error *err)
{
    const struct registry_login *login = &registry->login;
    AUTO_FREE char *scope = format_string("repository:%s:%s", registry->reference->repository,
                                          registry->writes ? "pull,push" : "pull");
    AUTO_STRINGS struct string_list headers = {0};
    AUTO_BUFFER struct buffer form = {0};
    AUTO_FREE char *url = NULL;
    struct http_request request = {.method = "GET", .url = challenge->realm, .headers = &headers};

    if (challenge->service)
        url_add_parameter(&form, "service", challenge->service);
    url_add_parameter(&form, "scope", challenge->scope ? challenge->scope : scope);
    if (login->identity_token) {
        url_add_parameter(&form, "grant_type", "refresh_token");
        url_add_parameter(&form, "refresh_token", login->identity_token);
        url_add_parameter(&form, "client_id", "rollcage");
        request.method = "POST";
        request.body = &form;
    } else {
        url = format_string("%s%c%s", challenge->realm, strchr(challenge->realm, '?') ? '&' : '?', form.data);
        request.url = url;
        if (login->basic)
            string_list_addf(&headers, "Authorization: Basic %s", login->basic);
    }
    return send_checked(registry, &request, response, err);
}

static char *fetch_token(struct registry *registry, const struct challenge *challenge,
                         struct http_response *response, struct error *err)
{
    if (ask_token_server(registry, challenge, response, err) < 0)
        return NULL;
    if (response->status != 200) {
        refuse_status(registry, "the registry's token server", response, err);
        return NULL;
    }

    AUTO_JSON json_t *reply = json_loadb(buffer_string(&response->body), response->body.size, 0, NULL);
    const char *token = json_member_string(reply, "token");

    if (!token || !*token)
        token = json_member_string(reply, "access_token");
    if (!token)
        error_fill(err, ERROR_SYSTEM, "the registry's token server gave no token");
    return copy_string(token);
}

struct login_search {
    const char *name;
    struct registry_login login;
};

static int search_login(void *argument, struct error *err)
{
    struct login_search *search = argument;

    return registry_login_find(search->name, &search->login, err);
}

/* Only once a registry asks, since a helper may be slow or prompt its user. */
static int find_login(struct registry *registry, struct error *err)
{
    struct login_search search = {.name = registry->route.login_name};

    /* A cloud's login may run out during a pull, and its helper then has a new one. */
    bool may_be_stale = registry->authorization && has_login(registry);

    if ((registry->looked_for_login && !may_be_stale) || !registry->route.trusted)
        return 0;
    if (fiber_offload_long(search_login, &search, err) < 0)
        return -1;
    registry_login_free(&registry->login);
    registry->login = search.login;
    registry->looked_for_login = true;
    return 0;
}

/* Answers the 401 in `response`. Returns 1 if there is something to try, 0, or -1. */
static int log_in(struct registry *registry, struct http_response *response, struct error *err)
{
    const struct registry_login *login = &registry->login;
    AUTO_CHALLENGE struct challenge challenge = {0};
    AUTO_FREE char *secret = NULL;

    challenge_read(&challenge, response);
    if (find_login(registry, err) < 0)
        return -1;

    bool is_bearer = challenge.bearer && challenge.realm;

    if (is_bearer && login->bearer_token)
        secret = copy_string(login->bearer_token);
    else if (is_bearer)
        secret = fetch_token(registry, &challenge, response, err);
    else if (challenge.basic && login->basic)
        secret = copy_string(login->basic);
    if (!secret)
        return is_bearer ? -1 : 0;
    free(registry->authorization);
    registry->authorization = format_string("Authorization: %s %s", is_bearer ? "Bearer" : "Basic", secret);
    return 1;
}

static bool is_at_registry(const struct registry *registry, const char *url)
{
    AUTO_ORIGIN struct url_origin origin = {0};
    struct error ignored;

    return url_origin_parse(&origin, url, &ignored) == 0 &&
           url_origin_equal(&origin, &registry->route.origin);
}

static int get_url(struct registry *registry, const char *url, const struct registry_request *asked,
                   struct http_response *response, struct error *err)
{
    AUTO_STRINGS struct string_list headers = {0};
    struct http_request request = {asked->method ? asked->method : "GET",
                                   url,
                                   &headers,
                                   asked->body,
                                   asked->body_file,
                                   .sink = asked->sink,
                                   .context = asked->context};

    if (asked->body_file) {
        request.body_file_size = (uint64_t)lseek(*asked->body_file, 0, SEEK_END);
        lseek(*asked->body_file, 0, SEEK_SET);
    }
    if (asked->header)
        string_list_add(&headers, asked->header);
    if (registry->authorization && is_at_registry(registry, url))
        string_list_add(&headers, registry->authorization);
    return send_checked(registry, &request, response, err);
}

static int follow(char **url, const char *location, struct error *err)
{
    char *next = url_resolve(*url, location);

    if (!next)
        return error_set(err, ERROR_INPUT, "the registry redirects to something that is not a URL");
    free(*url);
    *url = next;
    return 0;
}

/* A server that wants TLS answers a plain request with 400, or hangs up. */
static int get_first(struct registry *registry, const struct registry_request *request, char **url,
                     struct http_response *response, struct error *err)
{
    struct route *route = &registry->route;

    *url = format_string("%s/%s", route->base, request->path);
    if (request->location && follow(url, request->location, err) < 0)
        return -1;

    int result = get_url(registry, *url, request, response, err);

    if (response->status != 0 && response->status != 400)
        route->may_be_tls = false;
    if (!route->may_be_tls || !response->request_sent)
        return result;

    AUTO_FREE char *secure = format_string("https%s", *url + strlen("http"));

    result = get_url(registry, secure, request, response, err);
    if (response->status != 0) {
        route_switch_to_tls(route);
        free(*url);
        *url = take_pointer(&secure);
    }
    return result;
}

int registry_try(struct registry *registry, const struct registry_request *request,
                 struct http_response *response, struct error *err)
{
    AUTO_FREE char *url = NULL;
    bool logged_in = false;
    int redirects = 0;

    registry->writes |= request->body || request->body_file;
    if (get_first(registry, request, &url, response, err) < 0)
        return -1;
    while (response->status / 100 != 2) {
        bool at_registry = is_at_registry(registry, url);
        int again = 0;

        if (response->status == 401 && at_registry && !logged_in) {
            logged_in = true;
            again = log_in(registry, response, err);
        } else if (response->status / 100 == 3 && http_response_header(response, "location")) {
            if (++redirects > MOST_REDIRECTS)
                return error_set(err, ERROR_INPUT, "the registry redirects more than %d times",
                                 MOST_REDIRECTS);
            again = follow(&url, http_response_header(response, "location"), err) < 0 ? -1 : 1;
        }
        if (again == 0)
            return refuse_status(registry, at_registry ? "the registry" : "the registry's storage", response,
                                 err);
        if (again < 0 || get_url(registry, url, request, response, err) < 0)
            return -1;
    }
    return 0;
}

int registry_back_off(int failures, const struct http_response *response, struct error *err)
{
    double pause = fmax(FIRST_PAUSE_SECONDS * pow(3, failures - 1), http_retry_after(response));

    if (err->code != EAGAIN || failures >= MOST_FAILURES || pause > LONGEST_PAUSE_SECONDS)
        return -1;
    return fiber_sleep_until(deadline_in(pause), err);
}

int registry_get(struct registry *registry, const struct registry_request *request,
                 struct http_response *response, struct error *err)
{
    for (int failures = 1; registry_try(registry, request, response, err) < 0; failures++) {
        if (registry_back_off(failures, response, err) < 0)
            return -1;
    }
    return 0;
}
