/* A bucket in Google Cloud Storage, through its JSON API. Unfinished uploads expire there by themselves. */
#include "store/bucket/backend.h"

#include <inttypes.h>

#include "base/text.h"
#include "net/url.h"
#include "store/cloud/google.h"

#define SERVER "https://storage.googleapis.com"
#define EMULATOR_VARIABLE "STORAGE_EMULATOR_HOST"
#define BYTES_TYPE "Content-Type: application/octet-stream"
#define PART_UNIT (256 * KIB)
#define RESUME_INCOMPLETE 308

static struct cloud_account account = {PTHREAD_MUTEX_INITIALIZER, google_find_credential,
                                       .is_for_store = true};

struct call {
    char *url;
    bool may_miss;
    struct cloud_request request;
    bool is_elsewhere; /* At another server than the bucket's, which gets no credential. */
};

#define AUTO_CALL AUTO(call_free)

static void call_free(struct call *call)
{
    free(call->url);
    cloud_request_free(&call->request);
}

static const char *emulator(void)
{
    return bucket_settings()->store.endpoint ? NULL : cloud_variable(EMULATOR_VARIABLE);
}

/* `route` is "" or "/upload". `between` leads from the bucket's objects to the name, and `after` follows
 * that. */
static char *make_url(const char *route, const char *between, const char *key, const char *after)
{
    const char *server = emulator() ? emulator() : bucket_settings()->store.endpoint;
    struct buffer url = {0};

    server = server ? server : SERVER;
    buffer_printf(&url, "%s%.*s%s/storage/v1/b/%s/o%s", strstr(server, "://") ? "" : "http://",
                  (int)strlen(server) - ends_with(server, "/"), server, route, bucket_name(), between);
    url_append_escaped(&url, bucket_prefix(), "");
    url_append_escaped(&url, key, "");
    buffer_append_string(&url, after);
    return buffer_take(&url);
}

static int send_call(struct call *call, struct error *err)
{
    call->request.url = call->url;
    return google_send(emulator() || call->is_elsewhere ? NULL : &account, bucket_settings(), &call->request,
                       err);
}

static int attempt(void *argument, struct error *err)
{
    struct call *call = argument;
    const struct http_response *response = &call->request.response;

    if (send_call(call, err) < 0)
        return -1;
    if (response->status / 100 == 2)
        return 1;
    /* Only the words tell a missing bucket from a missing object. */
    if (response->status == 404 && call->may_miss &&
        !strstr(buffer_string(&response->body), "bucket does not exist"))
        return 0;
    return cloud_refusal(&call->request, err);
}

/* Returns 1, 0 for a miss, or -1. */
static int perform(struct call *call, struct error *err)
{
    return bucket_persist(attempt, call, err);
}

static int get(const char *key, const struct bucket_sink *sink, struct error *err)
{
    AUTO_CALL struct call call = {make_url("", "/", key, "?alt=media"), true,
                                  .request = {"GET", .sink = sink}};

    return perform(&call, err);
}

static int find(const char *key, int64_t *written_at, struct error *err)
{
    AUTO_CALL struct call call = {make_url("", "/", key, ""), true, .request.method = "GET"};
    int found = perform(&call, err);
    AUTO_JSON json_t *answer = found > 0 ? cloud_answer(&call.request, err) : NULL;

    *written_at = cloud_parse_time(json_member_string(answer, "updated"));
    return found > 0 && !answer ? -1 : found;
}

static int drop(const char *key, struct error *err)
{
    AUTO_CALL struct call call = {make_url("", "/", key, ""), true, .request.method = "DELETE"};

    return perform(&call, err) < 0 ? -1 : 0;
}

struct upload {
    const struct bucket_body *body;
    struct call call; /* To the session. */
    struct buffer part;
    uint64_t stored; /* As the server last said. */
    bool is_unsure;  /* A part failed, of which the server may have kept some. */
};

/* Returns 1 once the object is whole, 0 or -1. With no bytes, it only asks how far the upload has come. */
static int send_part(struct upload *upload, uint64_t most, struct error *err)
{
    const struct http_response *response = &upload->call.request.response;
    uint64_t total = upload->body->size;

    if (bucket_body_read(upload->body, upload->stored, most, &upload->part, err) < 0)
        return -1;

    uint64_t end = upload->stored + upload->part.size;
    AUTO_FREE char *range = end > upload->stored
                                ? format_string("Content-Range: bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64,
                                                upload->stored, end - 1, total)
                                : format_string("Content-Range: bytes */%" PRIu64, total);

    upload->call.request.headers[1] = range;
    upload->is_unsure = true;
    if (send_call(&upload->call, err) < 0)
        return -1;
    if (response->status != RESUME_INCOMPLETE)
        return response->status / 100 == 2 ? 1 : cloud_refusal(&upload->call.request, err);

    const char *kept = http_response_header(response, "range");

    upload->stored = kept && strchr(kept, '-') ? strtoull(strchr(kept, '-') + 1, NULL, 10) + 1 : 0;
    /* Each part but the last must end on such a boundary, and the server passes over what it has already. */
    upload->stored -= upload->stored % PART_UNIT;
    upload->is_unsure = false;
    return upload->stored > total ? error_set(err, ERROR_SYSTEM, "the server claims more than was sent") : 0;
}

static int attempt_part(void *argument, struct error *err)
{
    struct upload *upload = argument;
    uint64_t before = upload->stored;
    int is_whole = upload->is_unsure ? send_part(upload, 0, err) : 0;

    if (is_whole == 0)
        is_whole = send_part(upload, bucket_settings()->store.part_size, err);
    if (is_whole != 0 || upload->stored > before)
        return is_whole;
    return error_set(err, ERROR_SYSTEM, "the server kept nothing of a part");
}

static int put_in_parts(const char *key, const struct bucket_body *body, struct error *err)
{
    AUTO_CALL struct call start = {
        make_url("/upload", "?uploadType=resumable&name=", key, ""),
        .request = {"POST", .body = &(struct buffer){"{}", .size = 2}, {"Content-Type: application/json"}}};

    if (perform(&start, err) < 0)
        return -1;

    const char *session = http_response_header(&start.request.response, "location");
    struct upload upload = {
        body, .call = {copy_string(session), .request = {"PUT", .body = &upload.part, {BYTES_TYPE}}}};
    int is_whole = session ? 0 : error_set(err, ERROR_SYSTEM, "the answer names no upload");

    /* A session's URL is itself the right to write to it. */
    upload.call.is_elsewhere = session && !url_has_same_origin(session, start.url);
    while (is_whole == 0)
        is_whole = bucket_persist(attempt_part, &upload, err);
    /* A server may forget an upload that has ended, whose last answer was lost. */
    if (is_whole < 0 && upload.call.request.response.status == 404 && find(key, &(int64_t){0}, err) > 0)
        is_whole = 1;
    call_free(&upload.call);
    buffer_free(&upload.part);
    return is_whole < 0 ? -1 : 0;
}

static int put(const char *key, const struct bucket_body *body, struct error *err)
{
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_CALL struct call call = {make_url("/upload", "?uploadType=media&name=", key, ""),
                                  .request = {"POST", .body = &whole, {BYTES_TYPE}}};

    if (body->size > bucket_settings()->store.part_size)
        return put_in_parts(key, body, err);
    return bucket_body_read(body, 0, body->size, &whole, err) < 0 || perform(&call, err) < 0 ? -1 : 0;
}

static void add_entries(const json_t *items, struct bucket_listing *listing)
{
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        const char *name = json_member_string(item, "name");
        const char *size = json_member_string(item, "size");

        if (name && starts_with(name, bucket_prefix()))
            bucket_listing_add(listing, name + strlen(bucket_prefix()), size ? strtoull(size, NULL, 10) : 0,
                               cloud_parse_time(json_member_string(item, "updated")));
    }
}

static int list(const char *prefix, struct bucket_listing *listing, struct error *err)
{
    AUTO_BUFFER struct buffer page = {0};

    for (;;) {
        AUTO_CALL struct call call = {make_url("", "?prefix=", prefix, buffer_string(&page)),
                                      .request.method = "GET"};
        AUTO_JSON json_t *answer = perform(&call, err) < 0 ? NULL : cloud_answer(&call.request, err);
        const char *token = json_member_string(answer, "nextPageToken");

        add_entries(json_object_get(answer, "items"), listing);
        if (!token || !*token)
            return answer ? 0 : -1;
        buffer_resize(&page, 0);
        buffer_append_string(&page, "&pageToken=");
        url_append_escaped(&page, token, "");
        if (ends_with(call.url, page.data))
            return error_set(err, ERROR_SYSTEM, "the answer is not a whole listing");
    }
}

const struct bucket_backend gcs_bucket = {"gs://", put, get, find, list, drop, NULL};
