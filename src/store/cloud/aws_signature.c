/* libcurl can sign too, but before version 8 it gets some of S3's queries wrong. */
#include "store/cloud/aws.h"

#include <time.h>

#include "base/hash.h"
#include "base/text.h"
#include "net/url.h"

#define BLOCK_BYTES 64
#define DIGEST_BYTES 32
#define DAY_LENGTH 8

static void append_digest(struct buffer *bytes, const char hex[HASH_SIZE])
{
    for (size_t i = 0; i < DIGEST_BYTES; i++) {
        char byte = (char)strtol((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);

        buffer_append(bytes, &byte, 1);
    }
}

static void append_padded_key(struct buffer *text, const struct buffer *key, char mask)
{
    for (size_t i = 0; i < BLOCK_BYTES; i++)
        buffer_append(text, &(char){(char)((i < key->size ? key->data[i] : 0) ^ mask)}, 1);
}

/* RFC 2104, over base/hash.h: OpenSSL's own would bring all of its providers into the program. */
static void replace_with_hmac(struct buffer *key, const char *message, char hex[HASH_SIZE])
{
    AUTO_BUFFER struct buffer inner = {0};
    AUTO_BUFFER struct buffer outer = {0};

    if (key->size > BLOCK_BYTES) {
        hash_bytes(key->data, key->size, hex);
        buffer_resize(key, 0);
        append_digest(key, hex);
    }
    append_padded_key(&inner, key, 0x36);
    buffer_append_string(&inner, message);
    hash_bytes(inner.data, inner.size, hex);
    append_padded_key(&outer, key, 0x5c);
    append_digest(&outer, hex);
    hash_bytes(outer.data, outer.size, hex);
    buffer_resize(key, 0);
    append_digest(key, hex);
}

/* `headers` are all signed, and sorted. Appends their names to `names`. */
static void hash_request(const struct cloud_request *request, const struct string_list *headers,
                         const char *body_hash, struct buffer *names, char hash[HASH_SIZE])
{
    const char *authority = strstr(request->url, "://") + strlen("://");
    const char *path = authority + strcspn(authority, "/?");
    const char *query = strchrnul(path, '?');
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "%s\n%s%.*s\n%s\n", request->method, path == query ? "/" : "", (int)(query - path),
                  path, *query ? query + 1 : "");
    for (size_t i = 0; i < headers->count; i++) {
        const char *line = headers->items[i];
        int length = (int)strcspn(line, ":");

        buffer_printf(&text, "%.*s:%s\n", length, line, line + length + strlen(": "));
        buffer_printf(names, "%s%.*s", i > 0 ? ";" : "", length, line);
    }
    buffer_printf(&text, "\n%s\n%s", names->data, body_hash);
    hash_bytes(text.data, text.size, hash);
}

static int sign(const struct cloud_request *request, const struct cloud_credential *credential,
                const char *service, const char *region, struct string_list *headers, struct error *err)
{
    AUTO_ORIGIN struct url_origin origin = {0};
    time_t now = clock_wall() / 1000;
    char moment[TIMESTAMP_SIZE];
    char body_hash[HASH_SIZE];
    char hash[HASH_SIZE];

    if (url_origin_parse(&origin, request->url, err) < 0)
        return -1;
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &(struct tm){0}));
    hash_bytes(request->body ? buffer_string(request->body) : "", request->body ? request->body->size : 0,
               body_hash);
    string_list_addf(headers, "host: %s", origin.authority);
    string_list_addf(headers, "x-amz-content-sha256: %s", body_hash);
    string_list_addf(headers, "x-amz-date: %s", moment);
    if (credential->token)
        string_list_addf(headers, "x-amz-security-token: %s", credential->token);
    for (size_t i = 0; i < COUNT_OF(request->headers); i++) {
        if (request->headers[i])
            string_list_add(headers, request->headers[i]);
    }
    string_list_sort(headers);

    AUTO_BUFFER struct buffer names = {0};
    AUTO_BUFFER struct buffer key = {0};
    AUTO_FREE char *day = copy_bytes(moment, DAY_LENGTH);
    AUTO_FREE char *scope = format_string("%s/%s/%s/aws4_request", day, region, service);

    hash_request(request, headers, body_hash, &names, hash);

    AUTO_FREE char *summary = format_string("AWS4-HMAC-SHA256\n%s\n%s\n%s", moment, scope, hash);
    const char *const messages[] = {day, region, service, "aws4_request", summary};

    buffer_printf(&key, "AWS4%s", credential->secret);
    for (size_t i = 0; i < COUNT_OF(messages); i++)
        replace_with_hmac(&key, messages[i], hash);
    string_list_addf(headers,
                     "Authorization: AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s",
                     credential->id, scope, names.data, hash);
    return 0;
}

/* The answer to HEAD has no body to tell by. */
static bool has_expired(const struct cloud_request *request, const struct cloud_credential *credential)
{
    const struct http_response *response = &request->response;

    return credential->token && (response->status == 400 || response->status == 403) &&
           (response->body.size == 0 || strstr(response->body.data, "ExpiredToken"));
}

int aws_send(struct cloud_account *account, const struct settings *settings, const char *service,
             const char *region, struct cloud_request *request, struct error *err)
{
    for (;;) {
        AUTO_CREDENTIAL struct cloud_credential credential = {0};
        AUTO_STRINGS struct string_list headers = {0};

        if (cloud_account_get(account, settings, &credential, err) < 0 ||
            sign(request, &credential, service, region, &headers, err) < 0 ||
            cloud_send(settings, request, &headers, err) < 0)
            return -1;
        if (!has_expired(request, &credential) || !cloud_account_renew(account, request))
            return 0;
    }
}
