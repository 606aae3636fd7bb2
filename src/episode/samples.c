#include "episode/samples.h"

#include "base/fiber.h"
#include "episode/token_record.h"

/* An episode's calls, ready to be cut into segments. */
struct sampler {
    const struct trajectory *trajectory;
    struct token_log log;
    json_t *images; /* All that the trajectory holds, by digest. */
    struct id_values values;
};

static void sampler_free(struct sampler *sampler)
{
    token_log_free(&sampler->log);
    json_decref(sampler->images);
    id_values_free(&sampler->values);
}

static json_t *index_images(const struct trajectory *trajectory)
{
    json_t *index = json_object();
    size_t position;
    json_t *image;

    for (size_t id = 0; id < trajectory->count; id++) {
        json_array_foreach (json_object_get(trajectory->events[id].data, "images"), position, image) {
            AUTO_JSON json_t *digest = image_digest(image);

            json_object_set(index, json_string_value(digest), image);
        }
    }
    return index;
}

static bool has_images_of(const struct sampler *sampler, const struct token_call *call)
{
    size_t index;
    json_t *digest;

    json_array_foreach (json_object_get(call->record, "images"), index, digest) {
        if (!json_object_get(sampler->images, json_string_value(digest)))
            return false;
    }
    return true;
}

/* Returns why there can be no samples, or NULL. */
static const char *sampler_open(struct sampler *sampler, const struct episode *episode)
{
    bool has_own_call = false;

    sampler->trajectory = &episode->trajectory;
    sampler->log = token_log_read(&episode->trajectory);
    if (sampler->log.problem)
        return sampler->log.problem;
    sampler->images = index_images(&episode->trajectory);
    for (size_t i = 0; i < sampler->log.count; i++) {
        const struct token_call *call = &sampler->log.calls[i];

        if (!token_call_is_intact(call))
            return TOKENS_DAMAGED;
        if (!has_images_of(sampler, call))
            return "an image that the model saw is not in the trajectory";
        has_own_call |= !call->is_inherited;
    }
    return has_own_call ? NULL : "the agent got no reply from a model";
}

const char *episode_why_no_samples(const struct episode *episode)
{
    AUTO(sampler_free) struct sampler sampler = {0};

    return sampler_open(&sampler, episode);
}

const char *episode_why_untrainable(const struct episode *episode)
{
    if (episode->outcome.status == STATUS_ERROR)
        return "the episode ended in error";
    if (episode->outcome.status == STATUS_CANCELLED)
        return "the episode was cancelled";
    return episode_why_no_samples(episode);
}

/* Offloaded. */
static int settle(void *argument, struct error *err)
{
    struct episode *episode = argument;

    (void)err;
    episode->outcome.has_tokens = true;
    free(episode->outcome.untrainable);
    episode->outcome.untrainable = copy_string(episode_why_untrainable(episode));
    return 0;
}

void episode_settle_trainable(struct episode *episode)
{
    struct error ignored;

    fiber_offload(settle, episode, &ignored);
}

static json_t *agent_of(const struct sampler *sampler, const struct token_call *call)
{
    return sampler->trajectory->events[call->event].agent;
}

/* Where a call stands in its segment. */
struct link {
    bool follows;                  /* It is not the first. */
    const struct token_call *next; /* Or NULL. */
};

/* Two calls may extend the same one. The first goes on with its segment, and the other has it as context. */
static struct link *link_calls(const struct sampler *sampler)
{
    const struct token_log *log = &sampler->log;
    struct link *links = allocate((log->count + 1) * sizeof *links);

    for (size_t i = 0; i < log->count; i++) {
        const struct token_call *call = &log->calls[i];

        if (!token_call_extends_base(call))
            continue;

        struct link *before = &links[call->base - log->calls];
        const json_t *agent = agent_of(sampler, call);
        const json_t *earlier_agent = agent_of(sampler, call->base);

        if (!before->next && (agent == earlier_agent || json_equal(agent, earlier_agent))) {
            before->next = call;
            links[i].follows = true;
        }
    }
    return links;
}

/* Takes over `value`. */
static void pad(json_t *array, size_t size, json_t *value)
{
    while (json_array_size(array) < size)
        json_array_append(array, value);
    json_decref(value);
}

static void add_turn(const struct sampler *sampler, json_t *sample, const struct token_call *call)
{
    json_t *mask = json_object_get(sample, "loss_mask");
    json_t *all_logprobs = json_object_get(sample, "logprobs");
    json_t *version = json_object_get(sampler->trajectory->events[call->event].data, "policy_version");
    AUTO_FREE double *logprobs = token_call_logprobs(call);

    pad(mask, call->prompt_count, json_integer(0));
    pad(mask, call->count, json_integer(1));
    pad(all_logprobs, call->prompt_count, json_real(0));
    for (size_t i = 0; i < call->count - call->prompt_count; i++)
        json_array_append_new(all_logprobs, json_real(logprobs[i]));
    json_array_append_new(json_object_get(sample, "turns"),
                          json_pack("{s:I, s:I, s:I, s:O?}", "start", (json_int_t)call->prompt_count, "end",
                                    (json_int_t)call->count, "event", (json_int_t)call->event,
                                    "policy_version", json_is_integer(version) ? version : NULL));
}

/* Adds those of the segment's images that the call is the first to see. */
static void add_images(const struct sampler *sampler, json_t *sample, const struct token_call *call,
                       const json_t *digests)
{
    json_t *images = json_object_get(sample, "images");
    size_t turn = json_array_size(json_object_get(sample, "turns"));

    for (size_t i = json_array_size(images); i < call->image_count; i++) {
        const json_t *image = json_object_get(sampler->images, json_string_value(json_array_get(digests, i)));

        json_array_append_new(images, json_pack("{s:I, s:O?, s:O?}", "turn", (json_int_t)turn, "mime_type",
                                                json_object_get(image, "mime_type"), "base64",
                                                json_object_get(image, "base64")));
    }
}

/* The segment that starts with `first`, or NULL if all its calls are inherited. */
static json_t *make_sample(struct sampler *sampler, const struct link *links, const struct token_call *first)
{
    const struct token_call *calls = sampler->log.calls;
    const struct token_call *last = NULL;

    for (const struct token_call *call = first; call; call = links[call - calls].next)
        last = call->is_inherited ? last : call;
    if (!last)
        return NULL;

    AUTO_FREE uint32_t *ids = token_call_ids(last);
    AUTO_JSON json_t *digests = token_call_images(last);
    json_t *sample = json_pack("{s:o, s:[], s:[], s:O?, s:[], s:[]}", "token_ids",
                               id_values_array(&sampler->values, ids, last->count), "loss_mask", "logprobs",
                               "agent", agent_of(sampler, first), "turns", "images");

    for (const struct token_call *call = first; call && call <= last; call = links[call - calls].next) {
        if (call->is_inherited)
            continue;
        add_images(sampler, sample, call, digests);
        add_turn(sampler, sample, call);
    }
    return sample;
}

int episode_each_sample(const struct episode *episode,
                        int (*take)(void *context, json_t *sample, struct error *err), void *context,
                        struct error *err)
{
    AUTO(sampler_free) struct sampler sampler = {0};
    const char *reason = sampler_open(&sampler, episode);

    if (reason)
        return error_set(err, ERROR_INPUT, "episode %s has no samples: %s", episode->outcome.episode, reason);

    AUTO_FREE struct link *links = link_calls(&sampler);

    for (size_t i = 0; i < sampler.log.count; i++) {
        AUTO_JSON json_t *sample =
            links[i].follows ? NULL : make_sample(&sampler, links, &sampler.log.calls[i]);

        if (sample && take(context, sample, err) < 0)
            return -1;
    }
    return 0;
}

static int collect(void *samples, json_t *sample, struct error *err)
{
    (void)err;
    json_array_append(samples, sample);
    return 0;
}

json_t *episode_samples(const struct episode *episode, struct error *err)
{
    AUTO_JSON json_t *samples = json_array();

    return episode_each_sample(episode, collect, samples, err) < 0 ? NULL : take_pointer(&samples);
}
