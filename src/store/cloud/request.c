#include "store/cloud/request.h"

#include <inttypes.h>
#include <time.h>

#include "base/text.h"
#include "net/http_blocking.h"
#include "net/url.h"

#define STALL_SECONDS 30
#define SLOW_STALL_SECONDS 600
#define METADATA_SECONDS 3
/* A download that breaks goes on at once, so long as each try gets this much further. */
#define LEAST_PROGRESS MIB
#define PARTIAL_CONTENT 206
#define RANGE_NOT_SATISFIABLE 416

struct delivery {
    struct cloud_request *request;
    bool has_begun;
    bool has_sink_failed;
};

void cloud_request_free(struct cloud_request *request)
{
    http_response_free(&request->response);
}

/* A server may ignore a range, and send the whole. */
static int begin_body(struct delivery *delivery, struct error *err)
{
    struct cloud_request *request = delivery->request;

    delivery->has_begun = true;
    if (request->received > 0 && request->response.status == PARTIAL_CONTENT)
        return 0;
    request->received = 0;
    return request->sink->restart(request->sink->context, err);
}

static int deliver(void *context, const char *bytes, size_t size, struct error *err)
{
    struct delivery *delivery = context;
    struct cloud_request *request = delivery->request;

    delivery->has_sink_failed = (!delivery->has_begun && begin_body(delivery, err) < 0) ||
                                request->sink->write(request->sink->context, bytes, size, err) < 0;
    request->received += size;
    return delivery->has_sink_failed ? -1 : 0;
}

static int send_once(const struct settings *settings, struct cloud_request *request,
                     const struct string_list *given, struct error *err)
{
    struct delivery delivery = {.request = request};
    AUTO_STRINGS struct string_list headers = {0};

    if (given)
        string_list_extend(&headers, given);
    for (size_t i = 0; i < COUNT_OF(request->headers); i++) {
        if (request->headers[i] && !string_list_has(&headers, request->headers[i]))
            string_list_add(&headers, request->headers[i]);
    }
    if (request->received > 0)
        string_list_addf(&headers, "Range: bytes=%" PRIu64 "-", request->received);

    const struct http_request sent = {
        .method = request->method,
        .url = request->url,
        .headers = &headers,
        .body = request->body,
        .deadline = request->is_to_metadata ? deadline_in(METADATA_SECONDS) : NO_DEADLINE,
        .stall_seconds = request->is_slow ? SLOW_STALL_SECONDS : STALL_SECONDS,
        .direct = request->is_to_metadata,
        .sink = request->sink ? deliver : NULL,
        .context = &delivery,
    };

    http_response_free(&request->response);
    if (http_send_blocking(settings, &sent, &request->response, err) == 0) {
        bool is_empty = request->sink && !delivery.has_begun && request->response.status / 100 == 2;

        request->received = request->response.status == RANGE_NOT_SATISFIABLE ? 0 : request->received;
        return is_empty ? begin_body(&delivery, err) : 0;
    }
    if (err->kind == ERROR_SYSTEM && !delivery.has_sink_failed)
        err->code = EAGAIN;
    return -1;
}

int cloud_send(const struct settings *settings, struct cloud_request *request,
               const struct string_list *headers, struct error *err)
{
    for (uint64_t furthest = request->received;; furthest = request->received) {
        if (send_once(settings, request, headers, err) == 0)
            return 0;
        if (err->code != EAGAIN || request->received < furthest + LEAST_PROGRESS)
            return -1;
    }
}

static char *first_of(const char *one, const char *other)
{
    return copy_string(one ? one : other);
}

static void find_cause(const char *body, char **code, char **message)
{
    AUTO_JSON json_t *answer = json_loads(body, 0, NULL);
    const json_t *error = json_object_get(answer, "error");

    if (!answer) {
        *code = xml_text(body, "Code");
        *message = xml_text(body, "Message");
    } else if (error) {
        *code = first_of(json_string_value(error), json_member_string(error, "status"));
        *message =
            first_of(json_member_string(error, "message"), json_member_string(answer, "error_description"));
    } else {
        *code = copy_string(json_member_string(answer, "__type"));
        *message = first_of(json_member_string(answer, "message"), json_member_string(answer, "Message"));
    }
}

int cloud_refusal(const struct cloud_request *request, struct error *err)
{
    static const char *const passing[] = {
        "InternalError",       "RequestTimeout",        "SlowDown", "Throttling",
        "ThrottlingException", "IDPCommunicationError", NULL};
    int status = request->response.status;
    AUTO_FREE char *code = NULL;
    AUTO_FREE char *message = NULL;
    AUTO_ORIGIN struct url_origin origin = {0};
    AUTO_BUFFER struct buffer cause = {0};

    find_cause(buffer_string(&request->response.body), &code, &message);

    const char *const parts[] = {code, message};

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!parts[i])
            continue;
        buffer_append_string(&cause, ": ");
        text_append_printable(&cause, parts[i], strlen(parts[i]));
    }
    if (url_origin_parse(&origin, request->url, err) < 0)
        return -1;
    error_fill(err, ERROR_SYSTEM, "%s answered %d%.600s", origin.authority, status, buffer_string(&cause));
    if (status == 408 || status == RANGE_NOT_SATISFIABLE || status == 429 ||
        (status >= 500 && status != 501) || text_is_among(code, passing))
        err->code = EAGAIN;
    return -1;
}

json_t *cloud_answer(const struct cloud_request *request, struct error *err)
{
    AUTO_JSON json_t *answer = json_loads(buffer_string(&request->response.body), 0, NULL);

    if (request->response.status / 100 != 2)
        cloud_refusal(request, err);
    else if (!json_is_object(answer))
        error_fill(err, ERROR_SYSTEM, "the answer is not a JSON object");
    else
        return take_pointer(&answer);
    return NULL;
}

json_t *cloud_ask(const struct settings *settings, struct cloud_request *request,
                  const struct string_list *headers, struct error *err)
{
    return cloud_send(settings, request, headers, err) < 0 ? NULL : cloud_answer(request, err);
}

char *xml_next(const char **xml, const char *tag)
{
    AUTO_FREE char *opening = format_string("<%s>", tag);
    AUTO_FREE char *closing = format_string("</%s>", tag);
    const char *start = strstr(*xml, opening);
    const char *end = start ? strstr(start, closing) : NULL;

    if (!end)
        return NULL;
    start += strlen(opening);
    *xml = end;
    return copy_bytes(start, (size_t)(end - start));
}

/* Appends what an entity stands for, and returns its length; or returns 0. Servers escape only ASCII. */
static size_t decode_entity(const char *text, struct buffer *decoded)
{
    static const char *const named[] = {"&&amp;", "<&lt;", ">&gt;", "\"&quot;", "'&apos;"};

    for (size_t i = 0; i < COUNT_OF(named); i++) {
        if (starts_with(text, named[i] + 1)) {
            buffer_append(decoded, named[i], 1);
            return strlen(named[i] + 1);
        }
    }
    if (!starts_with(text, "&#"))
        return 0;

    char *end;
    long number = text[2] == 'x' ? strtol(text + 3, &end, 16) : strtol(text + 2, &end, 10);

    if (*end != ';' || number <= 0 || number > '~')
        return 0;
    buffer_printf(decoded, "%c", (int)number);
    return (size_t)(end + 1 - text);
}

char *xml_text(const char *xml, const char *tag)
{
    AUTO_FREE char *markup = xml_next(&xml, tag);
    struct buffer decoded = {0};

    for (const char *at = markup; at && *at;) {
        size_t length = *at == '&' ? decode_entity(at, &decoded) : 0;

        if (length == 0)
            buffer_append(&decoded, at, ++length);
        at += length;
    }
    return markup ? buffer_take(&decoded) : NULL;
}

int64_t cloud_parse_time(const char *text)
{
    struct tm time = {0};
    const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &time) : NULL;
    struct tm zone = {0};

    if (!rest)
        return 0;
    strptime(rest + strspn(rest, ".0123456789"), "%z", &zone);
    return ((int64_t)timegm(&time) - zone.tm_gmtoff) * 1000;
}

const char *cloud_variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

bool cloud_switch(const char *name)
{
    return cloud_variable(name) && strcasecmp(cloud_variable(name), "true") == 0;
}
