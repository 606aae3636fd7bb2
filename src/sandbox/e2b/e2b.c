#include "sandbox/e2b/e2b.h"

#include "base/log.h"
#include "base/text.h"
#include "image/name.h"
#include "sandbox/remote/ordering.h"
#include "store/secrets.h"

#define KEY_VARIABLE "E2B_API_KEY"
#define USUAL_DOMAIN "e2b.app"
#define USUAL_TEMPLATE "base"
#define ENVD_PORT "49983"
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."
/* If the engine dies, the service ends the sandbox after this long. */
#define LIFE_SECONDS 300
#define RENEW_SECONDS 60
#define MOST_TRIES 6
#define HTTP_NOT_FOUND 404
#define HTTP_TOO_MANY 429

int e2b_send(const struct e2b *e2b, const struct http_request *request, struct http_response *response,
             struct error *err)
{
    if (http_send(e2b->client, request, response, err) < 0)
        return err->kind == ERROR_CANCELLED ? -1 : error_blame(err, ERROR_SYSTEM);
    if (response->status / 100 == 2)
        return 0;

    AUTO_JSON json_t *refusal = json_loads(buffer_string(&response->body), 0, NULL);
    const char *message = json_member_string(refusal, "message");

    error_fill(err, ERROR_SYSTEM, "the E2B service answered %d: %.500s", response->status,
               message ? message : buffer_string(&response->body));
    err->code = response->status;
    return -1;
}

/* Takes `question`, which may be NULL. So may `answer`. */
static int control(const struct e2b *e2b, const char *method, const char *path, json_t *question,
                   json_t **answer, struct error *err)
{
    AUTO_JSON json_t *taken = question;
    AUTO_FREE char *url = format_string("%s%s", e2b->api_url, path);
    AUTO_STRINGS struct string_list headers = {0};
    AUTO_BUFFER struct buffer body = {0};

    string_list_addf(&headers, "X-API-KEY: %s", e2b->key);
    string_list_add(&headers, "Content-Type: application/json");
    if (taken)
        json_write(&body, taken);
    for (int tries = 1;; tries++) {
        AUTO_RESPONSE struct http_response response = {0};
        const struct http_request request = {method, url, &headers, taken ? &body : NULL,
                                             .deadline = deadline_in(E2B_CALL_SECONDS)};

        if (e2b_send(e2b, &request, &response, err) == 0) {
            if (answer)
                *answer = json_loads(buffer_string(&response.body), 0, NULL);
            return 0;
        }
        if (response.status != HTTP_TOO_MANY || tries == MOST_TRIES ||
            fiber_sleep_until(deadline_in(1 << (tries - 1)), err) < 0)
            return -1;
    }
}

static void renew(void *argument)
{
    const struct e2b_sandbox *box = argument;
    AUTO_FREE char *path = format_string("/sandboxes/%s/timeout", box->id);
    struct error err;

    while (fiber_sleep_until(deadline_in(RENEW_SECONDS), &err) == 0) {
        if (control((struct e2b *)box->remote.remote, "POST", path,
                    json_pack("{s:i}", "timeout", LIFE_SECONDS), NULL, &err) < 0 &&
            err.kind != ERROR_CANCELLED)
            log_warning("cannot lengthen an E2B sandbox's life: %s", err.message);
    }
}

static const char *template_of(const struct string_list *templates, const struct image *image)
{
    for (size_t i = 0; i < templates->count; i++) {
        const char *template = strchr(templates->items[i], '=');
        AUTO_FREE char *written = copy_bytes(templates->items[i], (size_t)(template - templates->items[i]));
        struct error ignored;
        AUTO_FREE char *name = image_name_normalize(written, &ignored);

        if (name && strcmp(name, image->name) == 0)
            return template + 1;
    }
    return NULL;
}

static bool is_plain_name(const char *text)
{
    return text && *text && !text[strspn(text, NAME_LETTERS)];
}

static int take_address(struct e2b_sandbox *box, const json_t *made, struct error *err)
{
    const struct e2b *e2b = (struct e2b *)box->remote.remote;
    const char *id = json_member_string(made, "sandboxID");
    const char *token = json_member_string(made, "envdAccessToken");
    const char *domain = json_member_string(made, "domain");

    if (!is_plain_name(id))
        return error_set(err, ERROR_SYSTEM, "the E2B service named no sandbox");
    box->id = copy_string(id);
    box->url = e2b->sandbox_url ? copy_string(e2b->sandbox_url)
                                : format_string("https://" ENVD_PORT "-%s.%s", id,
                                                is_plain_name(domain) ? domain : e2b->domain);
    string_list_addf(&box->headers, "E2b-Sandbox-Id: %s", id);
    string_list_add(&box->headers, "E2b-Sandbox-Port: " ENVD_PORT);
    if (token)
        string_list_addf(&box->headers, "X-Access-Token: %s", token);
    return 0;
}

static int create_hosted(void *argument, struct error *err)
{
    struct e2b_sandbox *box = argument;
    struct remote_sandbox *base = &box->remote;
    const struct provider_settings *settings = &base->remote->base.settings->providers;
    const char *own = template_of(&settings->e2b.templates, base->image);
    const char *common = settings->e2b.template ? settings->e2b.template : USUAL_TEMPLATE;
    AUTO_JSON json_t *made = NULL;
    /* A sandbox's connections go out through the engine, which holds the policy. */
    json_t *order =
        json_pack("{s:s,s:i,s:b,s:b,s:{s:s}}", "templateID", own ? own : common, "timeout", LIFE_SECONDS,
                  "secure", true, "allow_internet_access", false, "metadata", "made_by", "rollcage");

    if (control((struct e2b *)base->remote, "POST", "/sandboxes", order, &made, err) < 0)
        return -1;
    base->has_image = own != NULL;
    return take_address(box, made, err);
}

static int start_hosted(struct remote_sandbox *base, const struct sandbox_spec *spec, struct error *err)
{
    struct e2b_sandbox *box = (struct e2b_sandbox *)base;

    (void)spec;
    if (order_computer(create_hosted, box, err) < 0)
        return -1;
    box->renewer = fiber_start(renew, box);
    return envd_start_keeper(box, err);
}

static void delete_hosted(void *argument)
{
    const struct e2b_sandbox *box = argument;
    AUTO_FREE char *path = format_string("/sandboxes/%s", box->id);
    struct error err;

    if (control((struct e2b *)box->remote.remote, "DELETE", path, NULL, NULL, &err) < 0 &&
        err.code != HTTP_NOT_FOUND)
        log_warning("an E2B sandbox is left to time out: %s", err.message);
}

static void stop_hosted(struct remote_sandbox *base, struct buffer *complaint)
{
    struct e2b_sandbox *box = (struct e2b_sandbox *)base;

    if (box->renewer) {
        fiber_cancel(box->renewer);
        fiber_join(box->renewer);
    }
    envd_stop(box);
    if (box->id)
        fiber_join(fiber_start(delete_hosted, box));
    buffer_append(complaint, box->complaint.data, box->complaint.size);
    buffer_free(&box->complaint);
    string_list_free(&box->headers);
    free(box->url);
    free(box->id);
}

static const struct computer_type hosted_sandboxes = {
    .sandbox_size = sizeof(struct e2b_sandbox), .start = start_hosted, .stop = stop_hosted};

static const char *setting_or_variable(const char *setting, const char *name)
{
    const char *value = setting ? setting : getenv(name);

    return value && *value ? value : NULL;
}

static char *without_last_slash(const char *url)
{
    return url ? copy_bytes(url, strlen(url) - ends_with(url, "/")) : NULL;
}

static int find_service(struct e2b *e2b, const struct provider_settings *settings, struct error *err)
{
    const char *domain = setting_or_variable(NULL, "E2B_DOMAIN");
    const char *api_url = setting_or_variable(settings->e2b.api_url, "E2B_API_URL");

    e2b->domain = domain ? domain : USUAL_DOMAIN;
    e2b->api_url = api_url ? without_last_slash(api_url) : format_string("https://api.%s", e2b->domain);
    e2b->sandbox_url = without_last_slash(setting_or_variable(settings->e2b.sandbox_url, "E2B_SANDBOX_URL"));
    if (secret_or_variable(KEY_VARIABLE, &e2b->key, err) < 0)
        return -1;
    if (!e2b->key || !*e2b->key)
        return error_set(err, ERROR_INPUT,
                         "the provider e2b needs " KEY_VARIABLE ", as a variable or under [secrets]");
    return 0;
}

static void close_e2b(struct provider *base)
{
    struct e2b *e2b = (struct e2b *)base;

    http_client_close(e2b->client);
    remote_provider_close(&e2b->remote);
    free(e2b->api_url);
    free(e2b->sandbox_url);
    free(e2b);
}

static struct provider *open_e2b(const char *name, const struct settings *settings,
                                 const struct identity *identity, struct error *err)
{
    struct e2b *e2b = allocate(sizeof *e2b);

    (void)name;
    e2b->remote.base.type = &e2b_provider;
    e2b->remote.computers = &hosted_sandboxes;
    if (remote_provider_open(&e2b->remote, settings, identity, err) == 0 &&
        find_service(e2b, &settings->providers, err) == 0 && (e2b->client = http_client_open(settings, err)))
        return &e2b->remote.base;
    close_e2b(&e2b->remote.base);
    return NULL;
}

const struct provider_type e2b_provider = {
    .name = "e2b", .open = open_e2b, .close = close_e2b, REMOTE_OPERATIONS};
