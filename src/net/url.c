#include "net/url.h"

#include <ctype.h>
#include <curl/curl.h>
#include <string.h>

#include "base/text.h"

static void free_url(CURLU **url)
{
    curl_url_cleanup(*url);
}

/* The caller frees it. A part that is missing gives "". */
static char *get_part(CURLU *url, CURLUPart part)
{
    char *text = NULL;
    char *copy = copy_string(curl_url_get(url, part, &text, 0) == CURLUE_OK ? text : "");

    curl_free(text);
    return copy;
}

static char *join_paths(char *first, const char *second)
{
    size_t length = strlen(first);
    size_t overlap = strlen(second);

    while (length > 0 && first[length - 1] == '/')
        first[--length] = '\0';
    for (; overlap > 0; overlap--) {
        bool at_boundary = second[overlap] == '/' || second[overlap] == '\0';

        if (at_boundary && overlap <= length && memcmp(first + length - overlap, second, overlap) == 0)
            break;
    }
    return format_string("%s%s", first, second + overlap);
}

char *url_extend(const char *base, const char *path, struct error *err)
{
    AUTO(free_url) CURLU *url = curl_url();

    if (strncasecmp(base, "http://", strlen("http://")) != 0 &&
        strncasecmp(base, "https://", strlen("https://")) != 0) {
        error_fill(err, ERROR_INPUT, "the URL must start with http:// or https://");
        return NULL;
    }

    CURLUcode problem = curl_url_set(url, CURLUPART_URL, base, 0);

    if (problem != CURLUE_OK) {
        error_fill(err, ERROR_INPUT, "not a valid URL: %s", curl_url_strerror(problem));
        return NULL;
    }

    AUTO_FREE char *old_path = get_part(url, CURLUPART_PATH);
    AUTO_FREE char *new_path = join_paths(old_path, path);

    curl_url_set(url, CURLUPART_PATH, new_path, 0);
    return get_part(url, CURLUPART_URL);
}

char *url_for_display(const char *text)
{
    static const CURLUPart hidden[] = {CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY,
                                       CURLUPART_FRAGMENT};
    AUTO(free_url) CURLU *url = curl_url();

    if (curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK)
        return copy_string("(not a URL)");
    for (size_t i = 0; i < COUNT_OF(hidden); i++)
        curl_url_set(url, hidden[i], NULL, 0);
    return get_part(url, CURLUPART_URL);
}

int url_origin_parse(struct url_origin *origin, const char *text, struct error *err)
{
    AUTO(free_url) CURLU *url = curl_url();
    CURLUcode problem = curl_url_set(url, CURLUPART_URL, text, 0);

    if (problem != CURLUE_OK)
        return error_set(err, ERROR_INPUT, "not a valid URL: %s", curl_url_strerror(problem));

    AUTO_FREE char *scheme = get_part(url, CURLUPART_SCHEME);
    AUTO_FREE char *host = get_part(url, CURLUPART_HOST);
    AUTO_FREE char *port = get_part(url, CURLUPART_PORT);

    origin->is_plain = strcmp(scheme, "http") == 0;
    if (!origin->is_plain && strcmp(scheme, "https") != 0)
        return error_set(err, ERROR_INPUT, "the URL must start with http:// or https://");
    origin->host = host[0] == '[' ? copy_bytes(host + 1, strcspn(host + 1, "]")) : copy_string(host);
    origin->authority = format_string("%s%s%s", host, *port ? ":" : "", port);
    return 0;
}

/* How much of the authority is left without the scheme's usual port. */
static size_t significant_length(const struct url_origin *origin)
{
    const char *usual = origin->is_plain ? ":80" : ":443";

    return strlen(origin->authority) - (ends_with(origin->authority, usual) ? strlen(usual) : 0);
}

bool url_origin_equal(const struct url_origin *one, const struct url_origin *other)
{
    size_t length = significant_length(one);

    return one->is_plain == other->is_plain && length == significant_length(other) &&
           strncasecmp(one->authority, other->authority, length) == 0;
}

bool url_has_same_origin(const char *one, const char *other)
{
    AUTO_ORIGIN struct url_origin first = {0};
    AUTO_ORIGIN struct url_origin second = {0};
    struct error ignored;

    return url_origin_parse(&first, one, &ignored) == 0 && url_origin_parse(&second, other, &ignored) == 0 &&
           url_origin_equal(&first, &second);
}

void url_origin_free(struct url_origin *origin)
{
    free(origin->host);
    free(origin->authority);
    *origin = (struct url_origin){0};
}

char *url_resolve(const char *base, const char *reference)
{
    AUTO(free_url) CURLU *url = curl_url();

    if (curl_url_set(url, CURLUPART_URL, base, 0) != CURLUE_OK ||
        curl_url_set(url, CURLUPART_URL, reference, 0) != CURLUE_OK)
        return NULL;
    return get_part(url, CURLUPART_URL);
}

void url_append_escaped(struct buffer *url, const char *text, const char *spared)
{
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        buffer_printf(url, isalnum(*byte) || strchr("-._~", *byte) || strchr(spared, *byte) ? "%c" : "%%%02X",
                      *byte);
}

void url_add_parameter(struct buffer *query, const char *name, const char *value)
{
    buffer_printf(query, "%s%s=", query->size ? "&" : "", name);
    url_append_escaped(query, value, "");
}

bool url_decode_parameter(char *text)
{
    char *to = text;

    for (const char *from = text; *from; to++) {
        if (from[0] == '%' && isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2])) {
            *to = (char)strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
            if (!*to)
                return false;
            from += 3;
        } else {
            *to = (char)(*from == '+' ? ' ' : *from);
            from++;
        }
    }
    *to = '\0';
    return true;
}

char *url_decode_path(const char *path, size_t size)
{
    AUTO_BUFFER struct buffer text = {0};

    /* A plus stands for a space only in a query. */
    for (size_t i = 0; i < size; i++)
        buffer_append(&text, path[i] == '+' ? "%2B" : path + i, path[i] == '+' ? 3 : 1);
    return size == 0 || url_decode_parameter(text.data) ? buffer_take(&text) : NULL;
}
