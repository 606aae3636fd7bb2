#include "episode/token_record.h"

#include <endian.h>
#include <float.h>
#include <math.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/text.h"

#define RECORD_VERSION 1
#define NAME_LENGTH 16
#define CACHED_IDS 16384U

static const struct {
    const char *code;
    const char *reason;
} problems[] = {
    [TOKENS_NO_IDS] = {"no_ids", "the server gave no token ids for a call"},
    [TOKENS_NO_LOGPROBS] = {"no_logprobs", "the server gave no log-probabilities for a call"},
    [TOKENS_UNEVEN] = {"uneven", "a call's sampled ids and log-probabilities differ in number"},
};

/* Takes over `bytes`. */
static json_t *to_base64(struct buffer *bytes)
{
    AUTO_BUFFER struct buffer text = {0};

    text_append_base64(&text, buffer_string(bytes), bytes->size);
    buffer_free(bytes);
    return json_stringn_nocheck(buffer_string(&text), text.size);
}

static bool from_base64(const json_t *text, struct buffer *bytes)
{
    return json_is_string(text) &&
           text_append_unbase64(bytes, json_string_value(text), json_string_length(text));
}

/* Unsigned LEB128. */
static json_t *pack_ids(const uint32_t *ids, size_t count)
{
    struct buffer bytes = {0};

    for (size_t i = 0; i < count; i++) {
        uint32_t rest = ids[i];

        for (; rest >= 0x80; rest >>= 7)
            buffer_append(&bytes, &(uint8_t){(rest & 0x7f) | 0x80}, 1);
        buffer_append(&bytes, &(uint8_t){rest}, 1);
    }
    return to_base64(&bytes);
}

/* The first `count` of the ids that a call adds to its base. */
static bool unpack_ids(const struct token_call *call, uint32_t *ids, size_t count)
{
    AUTO_BUFFER struct buffer bytes = {0};
    size_t done = 0;
    uint32_t id = 0;
    unsigned shift = 0;

    if (!from_base64(json_object_get(call->record, "ids"), &bytes))
        return false;
    for (size_t i = 0; i < bytes.size && done < count && shift < 32; i++) {
        uint8_t byte = (uint8_t)bytes.data[i];

        id |= (uint32_t)(byte & 0x7f) << shift;
        shift += 7;
        if (byte < 0x80) {
            ids[done++] = id;
            id = shift = 0;
        }
    }
    return done == count;
}

/* Servers compute them in 32 bits. Any that do not fit make the call's take 64, so none is ever rounded. */
static json_t *pack_logprobs(const double *logprobs, size_t count)
{
    struct buffer bytes = {0};
    bool all_fit = true;

    for (size_t i = 0; i < count && all_fit; i++)
        all_fit = fabs(logprobs[i]) <= FLT_MAX && (double)(float)logprobs[i] == logprobs[i];
    for (size_t i = 0; i < count; i++) {
        if (all_fit)
            buffer_append(&bytes, &(float){(float)logprobs[i]}, sizeof(float));
        else
            buffer_append(&bytes, &logprobs[i], sizeof(double));
    }
    return to_base64(&bytes);
}

_Static_assert(BYTE_ORDER == LITTLE_ENDIAN, "log-probabilities are stored as the machine holds them");

double *token_call_logprobs(const struct token_call *call)
{
    size_t count = call->count - call->prompt_count;
    AUTO_BUFFER struct buffer bytes = {0};

    if (!from_base64(json_object_get(call->record, "logprobs"), &bytes) ||
        (bytes.size != count * sizeof(float) && bytes.size != count * sizeof(double)))
        return NULL;

    double *logprobs = reallocate(NULL, count, sizeof *logprobs);

    if (bytes.size == count * sizeof(double))
        return memcpy(logprobs, buffer_string(&bytes), bytes.size);
    for (size_t i = 0; i < count; i++) {
        float logprob;

        memcpy(&logprob, bytes.data + i * sizeof logprob, sizeof logprob);
        logprobs[i] = logprob;
    }
    return logprobs;
}

uint32_t *token_call_ids(const struct token_call *call)
{
    AUTO_FREE uint32_t *ids = reallocate(NULL, call->count, sizeof *ids);

    for (size_t missing = call->count; call && missing > 0; call = call->base) {
        if (missing > call->shared && !unpack_ids(call, ids + call->shared, missing - call->shared))
            return NULL;
        missing = MIN(missing, call->shared);
    }
    return take_pointer(&ids);
}

json_t *token_call_images(const struct token_call *call)
{
    json_t *digests = json_array();

    for (size_t i = 0; i < call->image_count; i++)
        json_array_append_new(digests, json_null());
    for (size_t missing = call->image_count; call && missing > 0; call = call->base) {
        const json_t *own = json_object_get(call->record, "images");

        for (; missing > call->shared_images; missing--)
            json_array_set(digests, missing - 1, json_array_get(own, missing - 1 - call->shared_images));
    }
    return digests;
}

bool token_call_extends_base(const struct token_call *call)
{
    return call->base && call->shared == call->base->count && call->shared_images == call->base->image_count;
}

bool token_call_is_intact(const struct token_call *call)
{
    AUTO_FREE uint32_t *ids = reallocate(NULL, call->count - call->shared, sizeof *ids);
    AUTO_FREE double *logprobs = token_call_logprobs(call);

    return logprobs && unpack_ids(call, ids, call->count - call->shared);
}

static size_t count_in(const json_t *record, const char *key)
{
    json_int_t count = json_integer_value(json_object_get(record, key));

    return count > 0 && count <= INT32_MAX ? (size_t)count : 0;
}

static const struct token_call *find_base(const struct token_log *log, const json_t *record)
{
    const json_t *name = json_object_get(record, "base");

    for (size_t i = log->count; name && i-- > 0;) {
        if (json_equal(json_object_get(log->calls[i].record, "name"), name))
            return &log->calls[i];
    }
    return NULL;
}

/* Returns why the record is not whole, or NULL. */
static const char *read_call(struct token_call *call, const struct token_log *log, const json_t *record)
{
    const char *code = json_member_string(record, "problem");

    if (!record)
        return "a call was made without --tokens";
    for (size_t i = 0; code && i < COUNT_OF(problems); i++) {
        if (problems[i].code && strcmp(problems[i].code, code) == 0)
            return problems[i].reason;
    }
    call->record = record;
    call->base = find_base(log, record);
    call->shared = count_in(record, "shared");
    call->prompt_count = count_in(record, "prompt");
    call->count = call->prompt_count + count_in(record, "sampled");
    call->shared_images = count_in(record, "shared_images");
    call->image_count = call->shared_images + json_array_size(json_object_get(record, "images"));
    call->is_inherited = json_member_switch(record, "inherited", false);

    bool is_sound = count_in(record, "version") == RECORD_VERSION && call->count > call->prompt_count &&
                    call->shared <= MIN(call->prompt_count, call->base ? call->base->count : 0) &&
                    call->shared_images <= (call->base ? call->base->image_count : 0) &&
                    call->count - call->shared <= json_string_length(json_object_get(record, "ids"));

    return is_sound ? NULL : TOKENS_DAMAGED;
}

/* One that sampled nothing does not count. */
static bool is_call(const struct event *event)
{
    return event->kind == EVENT_MESSAGE && event->role == ROLE_AGENT && !event->is_supporting &&
           json_object_get(event->data, "model") &&
           json_member_number(json_object_get(event->data, "tokens"), "sampled", -1) != 0;
}

struct token_log token_log_read(const struct trajectory *trajectory)
{
    struct token_log log = {0};
    size_t most = 0;

    for (size_t id = 0; id < trajectory->count; id++)
        most += is_call(&trajectory->events[id]);
    log.calls = allocate((most + 1) * sizeof *log.calls);
    for (size_t id = 0; id < trajectory->count; id++) {
        const struct event *event = &trajectory->events[id];

        if (!is_call(event))
            continue;

        const char *problem = read_call(&log.calls[log.count], &log, json_object_get(event->data, "tokens"));

        if (!problem)
            log.calls[log.count++].event = id;
        else if (!log.problem)
            log.problem = problem;
    }
    return log;
}

void token_log_free(struct token_log *log)
{
    free(log->calls);
    *log = (struct token_log){0};
}

/* How many ids a call shares with the report's prompt, given that it shares all that it has of its base. */
static size_t match_own_ids(const struct token_call *call, const struct token_report *report)
{
    size_t most = MIN(call->count, report->prompt_count) - call->shared;
    AUTO_FREE uint32_t *own = reallocate(NULL, most + 1, sizeof *own);
    size_t count = 0;

    if (!unpack_ids(call, own, most))
        return call->shared;
    while (count < most && own[count] == report->ids[call->shared + count])
        count++;
    return call->shared + count;
}

/*
 * Records form a tree of prefixes, so only those that branch off where the prompt does are unpacked. Among
 * equals, a call that the prompt extends is preferred, and then a later one.
 */
static const struct token_call *choose_base(const struct token_log *log, const struct token_report *report,
                                            size_t *shared)
{
    AUTO_FREE size_t *matches = reallocate(NULL, log->count + 1, sizeof *matches);
    const struct token_call *best = NULL;

    *shared = 0;
    for (size_t i = 0; i < log->count; i++) {
        const struct token_call *call = &log->calls[i];
        size_t with_base = call->base ? matches[call->base - log->calls] : 0;

        matches[i] = with_base < call->shared ? with_base : match_own_ids(call, report);
        if (matches[i] > *shared || (matches[i] == *shared && matches[i] == call->count)) {
            best = call;
            *shared = matches[i];
        }
    }
    return best;
}

static void put_images(json_t *record, const json_t *images, const struct token_call *base)
{
    AUTO_JSON json_t *earlier = base ? token_call_images(base) : NULL;
    AUTO_JSON json_t *own = json_array();
    size_t shared = 0;

    while (json_equal(json_array_get(images, shared), json_array_get(earlier, shared)))
        shared++;
    for (size_t i = shared; i < json_array_size(images); i++)
        json_array_append(own, json_array_get(images, i));
    if (shared > 0)
        json_object_set_new(record, "shared_images", json_integer((json_int_t)shared));
    if (json_array_size(own) > 0)
        json_object_set(record, "images", own);
}

static void put_name(json_t *record)
{
    AUTO_FREE char *text = json_to_string(record);
    char hash[HASH_SIZE];

    hash_bytes(text, strlen(text), hash);
    json_object_set_new(record, "name", json_stringn(hash, NAME_LENGTH));
}

json_t *token_record_new(const struct token_report *report, const struct trajectory *trajectory)
{
    if (report->state == TOKENS_NONE_SAMPLED)
        return json_pack("{s:i, s:i}", "version", RECORD_VERSION, "sampled", 0);
    if (report->state != TOKENS_WHOLE)
        return json_pack("{s:i, s:s}", "version", RECORD_VERSION, "problem", problems[report->state].code);

    AUTO_TOKEN_LOG struct token_log log = token_log_read(trajectory->whole ? trajectory->whole : trajectory);
    size_t shared;
    const struct token_call *base = choose_base(&log, report, &shared);
    json_t *record =
        json_pack("{s:i, s:O*, s:I, s:I, s:I, s:o, s:o}", "version", RECORD_VERSION, "base",
                  base ? json_object_get(base->record, "name") : NULL, "shared", (json_int_t)shared, "prompt",
                  (json_int_t)report->prompt_count, "sampled", (json_int_t)report->sampled_count, "ids",
                  pack_ids(report->ids + shared, report->prompt_count + report->sampled_count - shared),
                  "logprobs", pack_logprobs(report->logprobs, report->sampled_count));

    put_images(record, report->images, base);
    put_name(record);
    return record;
}

bool token_record_breaks_segment(const json_t *data, const struct trajectory *trajectory, int64_t parent,
                                 uint32_t segment)
{
    const json_t *record = json_object_get(data, "tokens");

    if (!json_object_get(record, "ids"))
        return false;
    for (; parent >= 0 && trajectory->events[parent].segment == segment;
         parent = trajectory->events[parent].parent) {
        const json_t *last = json_object_get(trajectory->events[parent].data, "tokens");

        if (json_object_get(last, "ids"))
            return !json_equal(json_object_get(record, "base"), json_object_get(last, "name")) ||
                   count_in(record, "shared") != count_in(last, "prompt") + count_in(last, "sampled");
    }
    return false;
}

void token_records_inherit(struct trajectory *trajectory)
{
    for (struct event *event = trajectory->events; event < trajectory->events + trajectory->count; event++) {
        if (!is_call(event) || !json_object_get(event->data, "tokens"))
            continue;

        AUTO_JSON json_t *before = event->data;
        json_t *record = json_copy(json_object_get(before, "tokens"));

        json_object_set_new(record, "inherited", json_true());
        event->data = json_copy(before);
        json_object_set_new(event->data, "tokens", record);
    }
}

json_t *id_values_array(struct id_values *cache, const uint32_t *ids, size_t count)
{
    json_t *array = json_array();

    if (!cache->values)
        cache->values = allocate(CACHED_IDS * sizeof(json_t *));
    for (size_t i = 0; i < count; i++) {
        json_t **value = &cache->values[ids[i] % CACHED_IDS];

        if (!*value || json_integer_value(*value) != ids[i]) {
            json_decref(*value);
            *value = json_integer(ids[i]);
        }
        json_array_append(array, *value);
    }
    return array;
}

void id_values_free(struct id_values *cache)
{
    for (size_t i = 0; cache->values && i < CACHED_IDS; i++)
        json_decref(cache->values[i]);
    free(take_pointer(&cache->values));
}
