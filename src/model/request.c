#include "model/request.h"

#include <math.h>
#include <string.h>

#include "model/wire.h"

static json_t *read_extra(const char *text, struct error *err)
{
    AUTO_JSON json_t *extra = json_parse(text, strlen(text), "--extra-body", 1, err);

    if (!extra)
        return NULL;
    if (!json_is_object(extra))
        error_fill(err, ERROR_INPUT, "--extra-body must be a JSON object, such as {\"min_p\": 0.05}");
    else if (json_object_get(extra, "messages"))
        error_fill(err, ERROR_INPUT, "--extra-body cannot set \"messages\", which hold the conversation");
    else if (json_object_get(extra, "input"))
        error_fill(err, ERROR_INPUT, "--extra-body cannot set \"input\", which holds the conversation");
    else if (json_is_true(json_object_get(extra, "stream")))
        error_fill(err, ERROR_INPUT, "--extra-body cannot set \"stream\", as replies are read whole");
    else
        return take_pointer(&extra);
    return NULL;
}

static int check_sampling(const struct model_api *api, const struct model_options *options, struct error *err)
{
    if (options->temperature < 0 || isinf(options->temperature))
        return error_set(err, ERROR_INPUT, "--temperature must be 0 or more");
    if (options->top_p < 0 || options->top_p > 1)
        return error_set(err, ERROR_INPUT, "--top-p must be from 0 to 1");
    if (options->top_k > INT32_MAX || options->max_output_tokens > INT32_MAX)
        return error_set(err, ERROR_INPUT, "--top-k and --max-output-tokens must be at most %d", INT32_MAX);
    if (options->send_seed && !api->takes_seed)
        return error_set(err, ERROR_INPUT, "--send-seed: the %s API takes no seed", api->name);
    if (options->tokens && api != &openai_api)
        return error_set(
            err, ERROR_INPUT,
            "--tokens: servers give no token ids in the %s API; use --api openai, into which the "
            "requests of every agent are translated",
            api->name);
    return 0;
}

int request_form_init(struct request_form *form, const struct model_api *api,
                      const struct model_options *options, struct error *err)
{
    if (check_sampling(api, options, err) < 0)
        return -1;
    form->api = api;
    form->send_seed = options->send_seed;
    form->tokens = options->tokens;
    form->members = json_pack("{s:o}", "model", json_from_text(options->name));
    if (options->max_output_tokens)
        json_object_set_new(form->members, api->limit_name,
                            json_integer((json_int_t)options->max_output_tokens));
    if (!isnan(options->temperature))
        json_object_set_new(form->members, "temperature", json_real(options->temperature));
    if (!isnan(options->top_p))
        json_object_set_new(form->members, "top_p", json_real(options->top_p));
    if (options->top_k)
        json_object_set_new(form->members, "top_k", json_integer((json_int_t)options->top_k));
    if (!options->extra_body)
        return 0;
    form->extra = read_extra(options->extra_body, err);
    return form->extra ? 0 : -1;
}

void request_form_free(struct request_form *form)
{
    json_decref(form->members);
    json_decref(form->extra);
    *form = (struct request_form){0};
}

bool request_can_drop_limit(const struct request_form *form, const struct conversation *conversation)
{
    const struct model_api *api = form->api;

    return !api->default_output_tokens && !json_object_get(form->members, api->limit_name) &&
           json_object_get(conversation->relayed, api->limit_name);
}

static void set_limit(const struct request_form *form, enum limit_form limit, json_t *body)
{
    const struct model_api *api = form->api;

    if (api->default_output_tokens && !json_object_get(body, api->limit_name))
        json_object_set_new(body, api->limit_name, json_integer((json_int_t)api->default_output_tokens));
    if (api->newer_limit_name && json_object_get(form->members, api->limit_name))
        json_object_del(body, api->newer_limit_name);
    if (limit == LIMIT_NEWER)
        wire_copy(body, api->newer_limit_name, body, api->limit_name);
    if (limit != LIMIT_USUAL)
        json_object_del(body, api->limit_name);
}

/* An agent that calls the proxy must not choose the distribution that its own training data is drawn from. */
static void drop_sampling(json_t *body)
{
    static const char *const keys[] = {
        "temperature",
        "top_p",
        "top_k",
        "min_p",
        "seed",
        "logit_bias",
        "frequency_penalty",
        "presence_penalty",
        "repetition_penalty",
        "allowed_token_ids",
        "bad_words",
        "min_tokens",
        "ignore_eos",
        "logits_processors",
        "custom_logit_processor",
    };

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        json_object_del(body, keys[i]);
}

void request_write(const struct request_form *form, const struct conversation *conversation,
                   enum limit_form limit, struct buffer *text)
{
    AUTO_JSON json_t *body = conversation->relayed ? json_copy(conversation->relayed) : json_object();
    const char *key;
    json_t *value;

    if (form->tokens)
        drop_sampling(body);
    json_object_update(body, form->members);
    set_limit(form, limit, body);
    if (form->send_seed)
        json_object_set_new(body, "seed", json_integer((json_int_t)conversation->seed));
    if (conversation->cache_salt)
        json_object_set_new(body, "cache_salt", json_string(conversation->cache_salt));
    if (!conversation->relayed)
        form->api->encode(conversation, body);
    json_object_foreach (form->extra, key, value) {
        if (json_is_null(value))
            json_object_del(body, key);
        else
            json_object_set(body, key, value);
    }
    if (form->tokens)
        token_report_ask(body);
    json_write(text, body);
}
