#include "model/endpoint.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "net/url.h"
#include "store/secrets.h"

static const struct model_api *const apis[] = {&openai_api, &anthropic_api, &responses_api};

/* A variable without the space around it, such as a file's CR. The caller frees it. A blank one gives NULL.
 */
static int read_variable(const char *name, char **trimmed, struct error *err)
{
    const char *value;

    if (secret_or_variable(name, &value, err) < 0)
        return -1;
    *trimmed = copy_trimmed(value ? value : "");
    if (!**trimmed)
        free(take_pointer(trimmed));
    return 0;
}

/* It asks no cloud for a secret that may not be needed. */
static bool is_set(const char *variable)
{
    AUTO_FREE char *value = NULL;
    struct error unused;

    return secret_is_named(variable) || (read_variable(variable, &value, &unused) == 0 && value);
}

static const struct key_source *find_key(const struct model_api *api)
{
    for (const struct key_source *source = api->keys; source->variable; source++) {
        if (is_set(source->variable))
            return source;
    }
    return NULL;
}

static const struct model_api *guess_api(const struct model_options *options)
{
    bool for_openai = is_set(openai_api.url_variable) || find_key(&openai_api);
    bool for_anthropic = is_set(anthropic_api.url_variable) || find_key(&anthropic_api);

    if (options->tokens)
        return &openai_api;
    if (for_anthropic && !for_openai)
        return &anthropic_api;
    /* A gateway, which serves any maker's models. */
    if (for_openai && !for_anthropic && (options->base_url || is_set(openai_api.url_variable)))
        return &openai_api;
    return starts_with(options->name, "claude") ? &anthropic_api : &openai_api;
}

static const char *flag_prefix(const struct model_options *options)
{
    return options->flag_prefix ? options->flag_prefix : "";
}

static bool has_own_key(const struct model_options *options)
{
    return options->key_variable && is_set(options->key_variable);
}

static const struct model_api *find_api(const char *name, struct error *err)
{
    AUTO_BUFFER struct buffer known = {0};

    for (size_t i = 0; i < COUNT_OF(apis); i++) {
        if (strcmp(apis[i]->name, name) == 0)
            return apis[i];
        buffer_printf(&known, "%s%s", i > 0 ? ", " : "", apis[i]->name);
    }
    error_fill(err, ERROR_INPUT, "unknown API \"%s\"; the APIs are %s", name, buffer_string(&known));
    return NULL;
}

static int set_url(struct endpoint *endpoint, const struct model_options *options, struct error *err)
{
    const struct model_api *api = endpoint->api;
    AUTO_FREE char *variable = NULL;

    if (!options->base_url && read_variable(api->url_variable, &variable, err) < 0)
        return -1;

    const char *base = options->base_url ? options->base_url : variable;

    if (!base && !find_key(api) && !has_own_key(options))
        return error_set(
            err, ERROR_INPUT, "model %s: set %s to use %s, or name a server with --%sbase-url or %s",
            options->name, api->keys[0].variable, api->default_url, flag_prefix(options), api->url_variable);
    endpoint->url = url_extend(base ? base : api->default_url, api->path, err);
    if (!endpoint->url && options->base_url)
        return error_wrap(err, "--%sbase-url", flag_prefix(options));
    if (!endpoint->url)
        return error_wrap(err, "%s", api->url_variable);
    endpoint->display_url = url_for_display(endpoint->url);
    return 0;
}

static int set_headers(struct endpoint *endpoint, const struct model_options *options, struct error *err)
{
    const struct key_source own = {.variable = options->key_variable,
                                   .header = endpoint->api->keys[0].header};
    const struct key_source *source = has_own_key(options) ? &own : find_key(endpoint->api);

    string_list_add(&endpoint->headers, "Content-Type: application/json");
    string_list_add(&endpoint->headers, "Accept: application/json");
    if (endpoint->api->extra_header)
        string_list_add(&endpoint->headers, endpoint->api->extra_header);
    if (!source)
        return 0;

    if (read_variable(source->variable, &endpoint->key, err) < 0)
        return -1;
    for (const char *letter = endpoint->key; letter && *letter; letter++) {
        if (!isprint((unsigned char)*letter))
            return error_set(err, ERROR_INPUT, "%s holds a line break or another character that no key has",
                             source->variable);
    }
    string_list_addf(&endpoint->headers, "%s%s", source->header, endpoint->key);
    return 0;
}

int endpoint_find(struct endpoint *endpoint, const struct model_options *options, struct error *err)
{
    endpoint->api = options->api ? find_api(options->api, err) : guess_api(options);
    if (!endpoint->api)
        return error_wrap(err, "--%sapi", flag_prefix(options));
    return set_url(endpoint, options, err) < 0 ? -1 : set_headers(endpoint, options, err);
}

void endpoint_free(struct endpoint *endpoint)
{
    free(endpoint->url);
    free(endpoint->display_url);
    free(endpoint->key);
    string_list_free(&endpoint->headers);
    *endpoint = (struct endpoint){0};
}
