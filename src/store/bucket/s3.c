/* A bucket in S3, or in any service with its API. */
#include "store/bucket/backend.h"

#include <curl/curl.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "base/text.h"
#include "net/url.h"
#include "store/cloud/aws.h"

#define MOST_PARTS 10000
#define PARTS_AT_ONCE 4
#define LONGEST_REGION 64
#define BYTES_TYPE "content-type: application/octet-stream"

static struct cloud_account account = {PTHREAD_MUTEX_INITIALIZER, aws_find_credential, .is_for_store = true};

/* Where the bucket is, once a request has needed to know. It lasts as long as the process. */
static struct {
    pthread_mutex_t lock;
    char *endpoint; /* NULL for AWS itself. */
    char region[LONGEST_REGION];
} place = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct call {
    const char *key;   /* Or NULL, for the bucket itself. */
    const char *query; /* Or NULL. */
    bool may_miss;
    struct cloud_request request;
};

#define AUTO_CALL AUTO(call_free)

static void call_free(struct call *call)
{
    cloud_request_free(&call->request);
}

static bool set_region(const char *region)
{
    size_t length = strspn(region, "abcdefghijklmnopqrstuvwxyz0123456789-_");

    if (length == 0 || length >= LONGEST_REGION || region[length])
        return false;
    memcpy(place.region, region, length + 1);
    return true;
}

static int find_place(struct error *err)
{
    const struct store_settings *store = &bucket_settings()->store;
    AUTO_STRINGS struct string_list profile = {0};

    if (aws_read_profile(&account, bucket_settings(), &profile, err) < 0)
        return -1;

    const char *region = store->region ? store->region : aws_region(&profile);

    if (!set_region(region ? region : "us-east-1"))
        return error_set(err, ERROR_INPUT, "\"%.100s\" is not the name of a region", region);
    place.endpoint = copy_string(store->endpoint ? store->endpoint : aws_endpoint(&profile, "S3"));
    return 0;
}

/* A name with a dot does not match the certificate of AWS's wildcard host. */
static char *make_url(const struct call *call, const char *region)
{
    const char *addressing = bucket_settings()->store.addressing;
    bool is_virtual =
        addressing ? strcmp(addressing, "virtual") == 0 : !place.endpoint && !strchr(bucket_name(), '.');
    AUTO_FREE char *host = aws_host("https://s3", region);
    const char *base = place.endpoint ? place.endpoint : host;
    int scheme = strstr(base, "://") ? (int)(strstr(base, "://") + strlen("://") - base) : 0;
    int length = (int)strlen(base) - ends_with(base, "/");
    struct buffer url = {0};

    if (is_virtual)
        buffer_printf(&url, "%.*s%s.%.*s/", scheme, base, bucket_name(), length - scheme, base + scheme);
    else
        buffer_printf(&url, "%.*s/%s%s", length, base, bucket_name(), call->key ? "/" : "");
    url_append_escaped(&url, call->key ? bucket_prefix() : "", "/");
    buffer_printf(&url, "%s%s%s", call->key ? call->key : "", call->query ? "?" : "",
                  call->query ? call->query : "");
    return buffer_take(&url);
}

/* AWS names a bucket's region when it is asked in another. */
static bool has_moved(const struct http_response *response, const char *asked)
{
    const char *region = http_response_header(response, "x-amz-bucket-region");

    if (response->status / 100 == 2 || !region || strcmp(region, asked) == 0)
        return false;
    pthread_mutex_lock(&place.lock);

    bool is_set = set_region(region);

    pthread_mutex_unlock(&place.lock);
    return is_set;
}

/* An answer that had to start early reports its failure with the status 200. */
static int judge(const struct call *call, struct error *err)
{
    const struct http_response *response = &call->request.response;
    AUTO_FREE char *code = xml_text(buffer_string(&response->body), "Code");

    if (response->status / 100 == 2 && !code)
        return 1;
    if (response->status == 404 && call->may_miss && (!code || strcmp(code, "NoSuchBucket") != 0))
        return 0;
    return cloud_refusal(&call->request, err);
}

static int attempt(void *argument, struct error *err)
{
    struct call *call = argument;

    for (bool may_move = true;; may_move = false) {
        char region[LONGEST_REGION];

        pthread_mutex_lock(&place.lock);

        int result = place.region[0] ? 0 : find_place(err);

        memcpy(region, place.region, sizeof region);
        pthread_mutex_unlock(&place.lock);
        if (result < 0)
            return -1;

        AUTO_FREE char *url = make_url(call, region);

        call->request.url = url;
        if (aws_send(&account, bucket_settings(), "s3", region, &call->request, err) < 0)
            return -1;
        if (!may_move || !has_moved(&call->request.response, region))
            return judge(call, err);
    }
}

/* Returns 1, 0 for a miss, or -1. */
static int perform(struct call *call, struct error *err)
{
    return bucket_persist(attempt, call, err);
}

static int get(const char *key, const struct bucket_sink *sink, struct error *err)
{
    AUTO_CALL struct call call = {key, .may_miss = true, .request = {"GET", .sink = sink}};

    return perform(&call, err);
}

static int find(const char *key, int64_t *written_at, struct error *err)
{
    AUTO_CALL struct call call = {key, .may_miss = true, .request.method = "HEAD"};
    int found = perform(&call, err);
    const char *time = http_response_header(&call.request.response, "last-modified");

    *written_at = time ? (int64_t)curl_getdate(time, NULL) * 1000 : 0;
    return found;
}

static int drop(const char *key, struct error *err)
{
    AUTO_CALL struct call call = {key, .may_miss = true, .request.method = "DELETE"};

    return perform(&call, err) < 0 ? -1 : 0;
}

static int abort_upload(const char *key, const char *id, struct error *err)
{
    AUTO_BUFFER struct buffer query = {0};

    url_add_parameter(&query, "uploadId", id);

    AUTO_CALL struct call call = {key, query.data, true, .request.method = "DELETE"};

    return perform(&call, err) < 0 ? -1 : 0;
}

struct upload {
    const char *key;
    const struct bucket_body *body;
    uint64_t part_size;
    size_t part_count;
    char *id;
    char **tags; /* By part. */
    atomic_size_t next;
};

static void upload_free(struct upload *upload)
{
    for (size_t i = 0; i < upload->part_count; i++)
        free(upload->tags[i]);
    free(upload->tags);
    free(upload->id);
}

static int put_part(struct upload *upload, size_t index, struct buffer *part, struct error *err)
{
    AUTO_BUFFER struct buffer query = {0};

    buffer_printf(&query, "partNumber=%zu", index + 1);
    url_add_parameter(&query, "uploadId", upload->id);

    AUTO_CALL struct call call = {upload->key, query.data, .request = {"PUT", .body = part, {BYTES_TYPE}}};

    if (bucket_body_read(upload->body, index * upload->part_size, upload->part_size, part, err) < 0 ||
        perform(&call, err) < 0)
        return -1;
    upload->tags[index] = copy_string(http_response_header(&call.request.response, "etag"));
    return upload->tags[index] ? 0 : error_set(err, ERROR_SYSTEM, "the answer to a part has no ETag");
}

/* One of the few threads that share the parts. */
static int put_parts(void *argument, size_t thread, struct error *err)
{
    struct upload *upload = argument;
    AUTO_BUFFER struct buffer part = {0};

    (void)thread;
    for (size_t index; (index = upload->next++) < upload->part_count;) {
        if (put_part(upload, index, &part, err) < 0) {
            upload->next = upload->part_count;
            return -1;
        }
    }
    return 0;
}

static int complete_upload(const struct upload *upload, struct error *err)
{
    AUTO_BUFFER struct buffer query = {0};
    AUTO_BUFFER struct buffer xml = {0};
    int64_t written_at;

    url_add_parameter(&query, "uploadId", upload->id);
    buffer_append_string(&xml, "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    for (size_t i = 0; i < upload->part_count; i++)
        buffer_printf(&xml, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>", i + 1,
                      upload->tags[i]);
    buffer_append_string(&xml, "</CompleteMultipartUpload>");

    AUTO_CALL struct call call = {upload->key,
                                  query.data,
                                  true,
                                  {"POST", .body = &xml, {"content-type: application/xml"}, .is_slow = true}};
    int found = perform(&call, err);

    /* An earlier try may have ended the upload, and only its answer been lost. */
    if (found == 0)
        found = find(upload->key, &written_at, err);
    return found == 0  ? error_set(err, ERROR_SYSTEM, "the upload was dropped before its end")
           : found < 0 ? -1
                       : 0;
}

static int put_in_parts(const char *key, const struct bucket_body *body, struct error *err)
{
    uint64_t part_size = MAX(bucket_settings()->store.part_size, howmany(body->size, MOST_PARTS));
    size_t count = howmany(body->size, part_size);
    AUTO(upload_free)
    struct upload upload = {key, body, part_size, count, .tags = allocate(count * sizeof(char *))};
    AUTO_CALL struct call call = {key,
                                  "uploads=", .request = {"POST", .body = &(struct buffer){0}, {BYTES_TYPE}}};
    struct error ignored;

    if (perform(&call, err) < 0)
        return -1;
    upload.id = xml_text(buffer_string(&call.request.response.body), "UploadId");
    if (!upload.id)
        return error_set(err, ERROR_SYSTEM, "the answer has no UploadId");
    if (bucket_each(MIN(count, PARTS_AT_ONCE), put_parts, &upload, err) == 0 &&
        complete_upload(&upload, err) == 0)
        return 0;
    abort_upload(key, upload.id, &ignored);
    return -1;
}

static int put(const char *key, const struct bucket_body *body, struct error *err)
{
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_CALL struct call call = {key, .request = {"PUT", .body = &whole, {BYTES_TYPE}}};

    if (body->size > bucket_settings()->store.part_size)
        return put_in_parts(key, body, err);
    return bucket_body_read(body, 0, body->size, &whole, err) < 0 || perform(&call, err) < 0 ? -1 : 0;
}

/* The key of a listed item, without the prefix. The caller frees it. */
static char *own_key(const char *item)
{
    AUTO_FREE char *key = xml_text(item, "Key");

    return key && starts_with(key, bucket_prefix()) ? copy_string(key + strlen(bucket_prefix())) : NULL;
}

static void add_entries(const char *xml, struct bucket_listing *listing)
{
    for (char *item; (item = xml_next(&xml, "Contents")); free(item)) {
        AUTO_FREE char *key = own_key(item);
        AUTO_FREE char *size = xml_text(item, "Size");
        AUTO_FREE char *time = xml_text(item, "LastModified");

        if (key && size)
            bucket_listing_add(listing, key, strtoull(size, NULL, 10), cloud_parse_time(time));
    }
}

static int list(const char *prefix, struct bucket_listing *listing, struct error *err)
{
    AUTO_FREE char *whole = format_string("%s%s", bucket_prefix(), prefix);
    AUTO_FREE char *token = NULL;

    do {
        AUTO_BUFFER struct buffer query = {0};
        AUTO_FREE char *last = take_pointer(&token);

        if (last)
            url_add_parameter(&query, "continuation-token", last);
        url_add_parameter(&query, "list-type", "2");
        url_add_parameter(&query, "prefix", whole);

        AUTO_CALL struct call call = {.query = query.data, .request.method = "GET"};

        if (perform(&call, err) < 0)
            return -1;

        const char *xml = buffer_string(&call.request.response.body);

        add_entries(xml, listing);
        if (strstr(xml, "<IsTruncated>false<"))
            return 0;
        token = xml_text(xml, "NextContinuationToken");
        if (token && last && strcmp(token, last) == 0)
            break;
    } while (token);
    return error_set(err, ERROR_SYSTEM, "the answer is not a whole listing");
}

/* One page of them, which is a thousand. The next sweep takes any more. */
static int drop_unfinished(int64_t before, struct error *err)
{
    AUTO_BUFFER struct buffer query = {0};

    url_add_parameter(&query, "prefix", bucket_prefix());
    url_add_parameter(&query, "uploads", "");

    AUTO_CALL struct call call = {.query = query.data, .request.method = "GET"};
    int result = perform(&call, err) < 0 ? -1 : 0;
    const char *xml = buffer_string(&call.request.response.body);

    for (char *item; result == 0 && (item = xml_next(&xml, "Upload")); free(item)) {
        AUTO_FREE char *key = own_key(item);
        AUTO_FREE char *id = xml_text(item, "UploadId");
        AUTO_FREE char *time = xml_text(item, "Initiated");

        if (key && id && time && bucket_is_own_key(key) && cloud_parse_time(time) < before)
            result = abort_upload(key, id, err);
    }
    return result;
}

const struct bucket_backend s3_bucket = {"s3://", put, get, find, list, drop, drop_unfinished};
