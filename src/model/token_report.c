#include "model/token_report.h"

#include "base/hash.h"
#include "model/proxy/pieces.h"

#define DIGEST_LENGTH 32

void token_report_ask(json_t *request)
{
    json_object_set_new(request, "return_token_ids", json_true());
    json_object_set_new(request, "logprobs", json_true());
    /* With any of these vLLM reports nothing, or tokens that were not sampled. */
    json_object_del(request, "include_reasoning");
    json_object_del(request, "use_beam_search");
    if (json_is_null(json_object_get(request, "top_logprobs")))
        json_object_del(request, "top_logprobs");
}

static json_t *choice_of(const json_t *reply)
{
    return json_array_get(json_object_get(reply, "choices"), 0);
}

static const json_t *either_array(const json_t *first, const json_t *second)
{
    return json_is_array(first) ? first : second;
}

static bool read_ids(const json_t *array, uint32_t *ids)
{
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *id = json_array_get(array, i);

        if (!json_is_integer(id) || json_integer_value(id) < 0 || json_integer_value(id) > INT32_MAX)
            return false;
        ids[i] = (uint32_t)json_integer_value(id);
    }
    return json_array_size(array) > 0;
}

static bool read_logprobs(const json_t *entries, double *logprobs)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *logprob = json_object_get(json_array_get(entries, i), "logprob");

        if (!json_is_number(logprob))
            return false;
        logprobs[i] = json_number_value(logprob);
    }
    return json_array_size(entries) > 0;
}

json_t *image_digest(const json_t *image)
{
    const json_t *base64 = json_object_get(image, "base64");
    char hash[HASH_SIZE];

    hash_bytes(json_is_string(base64) ? json_string_value(base64) : "", json_string_length(base64), hash);
    return json_stringn(hash, DIGEST_LENGTH);
}

static void add_digests(json_t *digests, const json_t *images)
{
    for (size_t i = 0; i < json_array_size(images); i++)
        json_array_append_new(digests, image_digest(json_array_get(images, i)));
}

static json_t *list_images(const struct conversation *conversation)
{
    const json_t *relayed = json_object_get(conversation->relayed, "messages");
    json_t *digests = json_array();

    for (size_t i = 0; i < json_array_size(relayed); i++) {
        AUTO_JSON json_t *images = content_images(json_object_get(json_array_get(relayed, i), "content"));

        add_digests(digests, images);
    }
    for (size_t i = 0; i < conversation->count; i++)
        add_digests(digests, conversation->messages[i].images);
    return digests;
}

void token_report_read(struct token_report *report, const json_t *reply,
                       const struct conversation *conversation)
{
    const json_t *choice = choice_of(reply);
    /* vLLM's place, and then SGLang's. */
    const json_t *prompt =
        either_array(json_object_get(reply, "prompt_token_ids"), json_object_get(choice, "prompt_token_ids"));
    const json_t *sampled =
        either_array(json_object_get(choice, "token_ids"), json_object_get(choice, "response_token_ids"));
    const json_t *entries = json_object_get(json_object_get(choice, "logprobs"), "content");

    report->prompt_count = json_array_size(prompt);
    report->sampled_count = json_array_size(sampled);
    report->ids = reallocate(NULL, report->prompt_count + report->sampled_count + 1, sizeof *report->ids);
    report->logprobs = reallocate(NULL, json_array_size(entries) + 1, sizeof *report->logprobs);
    report->images = list_images(conversation);

    if (json_is_array(sampled) && report->sampled_count == 0 &&
        json_member_number(json_object_get(reply, "usage"), "completion_tokens", -1) == 0)
        report->state = TOKENS_NONE_SAMPLED;
    else if (!read_ids(prompt, report->ids) || !read_ids(sampled, report->ids + report->prompt_count))
        report->state = TOKENS_NO_IDS;
    else if (!read_logprobs(entries, report->logprobs))
        report->state = TOKENS_NO_LOGPROBS;
    else if (json_array_size(entries) != report->sampled_count)
        report->state = TOKENS_UNEVEN;
    else
        report->state = TOKENS_WHOLE;
}

void token_report_withhold(json_t *reply, const json_t *request)
{
    json_t *choice = choice_of(reply);

    if (!json_member_switch(request, "logprobs", false) && json_object_get(choice, "logprobs"))
        json_object_set_new(choice, "logprobs", json_null());
    if (json_member_switch(request, "return_token_ids", false))
        return;
    json_object_del(reply, "prompt_token_ids");
    json_object_del(choice, "token_ids");
    json_object_del(choice, "response_token_ids");
    if (!json_member_switch(request, "return_prompt_token_ids", false))
        json_object_del(choice, "prompt_token_ids");
}

void token_report_free(struct token_report *report)
{
    free(report->ids);
    free(report->logprobs);
    json_decref(report->images);
    *report = (struct token_report){0};
}
