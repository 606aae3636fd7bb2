#include "net/http_client.h"

#include <ctype.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "net/http_client_state.h"
#include "net/reach.h"
#include "net/url.h"

#define CONNECT_SECONDS 10L
#define STALL_BYTES_A_SECOND 100L
/* How far a sender may run ahead of a sink. */
#define BACKLOG_LIMIT MIB

static const char *filled_variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : NULL;
}

/* libcurl parses the certificates again for each connection unless they come from a file and no folder. */
static char *find_ca_file(void)
{
    static const char *const variables[] = {"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"};
    /* The wheel brings its own libcurl, which knows only where Debian keeps them. */
    const char *const places[] = {
        curl_version_info(CURLVERSION_NOW)->cainfo,
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* RHEL and its kin. */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora. */
        "/etc/ssl/ca-bundle.pem",                            /* SUSE. */
        "/etc/ssl/cert.pem",
    };

    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        if (filled_variable(variables[i]))
            return copy_string(getenv(variables[i]));
    }
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (places[i] && access(places[i], R_OK) == 0)
            return copy_string(places[i]);
    }
    return NULL;
}

void http_client_prepare(struct http_client *client, const struct settings *settings)
{
    client->settings = settings;
    client->ca_file = find_ca_file();
    client->ca_folder = filled_variable("SSL_CERT_DIR");
}

struct http_client *http_client_open(const struct settings *settings, struct error *err)
{
    struct transfer_pool *pool = transfer_pool_open(err);

    if (!pool)
        return NULL;

    struct http_client *client = allocate(sizeof *client);

    client->pool = pool;
    http_client_prepare(client, settings);
    return client;
}

void http_client_close(struct http_client *client)
{
    if (!client)
        return;
    transfer_pool_close(client->pool);
    free(client->ca_file);
    free(client);
}

/* Stores "Name: value\r\n" as "name:value". */
static void keep_header(struct http_response *response, const char *bytes, size_t size)
{
    while (size > 0 && isspace((unsigned char)bytes[size - 1]))
        size--;

    AUTO_FREE char *name = copy_bytes(bytes, size);
    char *value = name;

    strsep(&value, ":");
    if (!value)
        return;
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    string_list_addf(&response->headers, "%s:%s", name, value + strspn(value, " \t"));
}

static size_t on_header(char *bytes, size_t unit, size_t count, void *context)
{
    struct exchange *exchange = context;
    size_t size = unit * count;
    long status = 0;

    exchange->header_bytes += size;
    if (exchange->header_bytes > exchange->settings->header_size) {
        exchange->passed_limit = "header_size";
        return 0;
    }
    curl_easy_getinfo(exchange->transfer.handle, CURLINFO_RESPONSE_CODE, &status);
    exchange->response->status = (int)status;
    /* Interim responses have headers of their own. */
    if (status >= 200)
        keep_header(exchange->response, bytes, size);
    return size;
}

static size_t on_body(char *bytes, size_t unit, size_t count, void *context)
{
    struct exchange *exchange = context;
    struct http_response *response = exchange->response;
    size_t size = unit * count;

    if (exchange->request->sink && response->status / 100 == 2 && exchange->sink_error) {
        exchange->has_sink_failed =
            exchange->request->sink(exchange->request->context, bytes, size, exchange->sink_error) < 0;
        return exchange->has_sink_failed ? 0 : size;
    }
    if (exchange->request->sink && response->status / 100 == 2) {
        exchange->paused = exchange->backlog.size >= BACKLOG_LIMIT;
        if (exchange->paused)
            return CURL_WRITEFUNC_PAUSE;
        buffer_append(&exchange->backlog, bytes, size);
        condition_wake_all(&exchange->transfer.progress);
        return size;
    }
    if (response->body.size + size > exchange->settings->body_size) {
        exchange->passed_limit = "body_size";
        return 0;
    }
    buffer_append(&response->body, bytes, size);
    return size;
}

static int on_connected(void *context, char *remote_address, char *local_address, int remote_port,
                        int local_port)
{
    (void)remote_address;
    (void)local_address;
    (void)remote_port;
    (void)local_port;
    ((struct http_response *)context)->request_sent = true;
    return CURL_PREREQFUNC_OK;
}

static int on_new_socket(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)context;
    (void)purpose;
    return fcntl(socket, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

/* A name may give libcurl another address than it gave the caller. */
static curl_socket_t open_public_socket(void *context, curlsocktype purpose, struct curl_sockaddr *target)
{
    (void)purpose;
    if (reach_of_socket(&target->addr) == REACH_PUBLIC)
        return socket(target->family, target->socktype | SOCK_CLOEXEC, target->protocol);
    ((struct exchange *)context)->kept_out = true;
    return CURL_SOCKET_BAD;
}

/* libcurl does not say whether a socket is for the proxy, which may well have a private address. */
static bool may_use_proxy(const struct http_request *request)
{
    bool is_secure = strncasecmp(request->url, "https:", strlen("https:")) == 0;

    return !request->direct && (filled_variable("all_proxy") || filled_variable("ALL_PROXY") ||
                                (is_secure ? filled_variable("https_proxy") || filled_variable("HTTPS_PROXY")
                                           : filled_variable("http_proxy") != NULL));
}

static void set_connection_options(const struct http_client *client, CURL *handle)
{
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_SOCKOPTFUNCTION, on_new_socket);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
    /* A model can think for minutes, in which a router would forget a silent connection. */
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    /* Abandoning a request would otherwise block the loop until its name look-up ends. */
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    if (client->ca_file || client->ca_folder) {
        curl_easy_setopt(handle, CURLOPT_CAINFO, client->ca_file);
        curl_easy_setopt(handle, CURLOPT_PROXY_CAINFO, client->ca_file);
        curl_easy_setopt(handle, CURLOPT_CAPATH, client->ca_folder);
        curl_easy_setopt(handle, CURLOPT_PROXY_CAPATH, client->ca_folder);
    }
}

static void set_way(struct exchange *exchange)
{
    const struct http_request *request = exchange->request;
    CURL *handle = exchange->transfer.handle;

    curl_easy_setopt(handle, CURLOPT_UNIX_SOCKET_PATH, request->unix_socket);
    if (request->direct)
        curl_easy_setopt(handle, CURLOPT_PROXY, "");
    if (request->proxy) {
        curl_easy_setopt(handle, CURLOPT_PROXY, request->proxy);
        curl_easy_setopt(handle, CURLOPT_NOPROXY, "");
    }
    if (request->address) {
        AUTO_FREE char *rule =
            format_string(strchr(request->address, ':') ? "::[%s]:" : "::%s:", request->address);

        exchange->connect_to = curl_slist_append(NULL, rule);
        if (!exchange->connect_to)
            abort();
        curl_easy_setopt(handle, CURLOPT_CONNECT_TO, exchange->connect_to);
    }
}

static size_t read_body_file(char *bytes, size_t unit, size_t count, void *file)
{
    ssize_t size = TEMP_FAILURE_RETRY(read(*(const int *)file, bytes, unit * count));

    return size < 0 ? CURL_READFUNC_ABORT : (size_t)size;
}

static int set_request(struct exchange *exchange, struct error *err)
{
    const struct http_request *request = exchange->request;
    CURL *handle = exchange->transfer.handle;

    /* Without this, a large body waits for a "100 Continue" that few servers send. */
    exchange->header_lines = curl_slist_append(NULL, "Expect:");
    for (size_t i = 0; request->headers && i < request->headers->count; i++) {
        const char *line = request->headers->items[i];

        if (strpbrk(line, "\r\n"))
            return error_set(err, ERROR_INPUT, "the header %.*s holds a line break",
                             (int)strcspn(line, ":\r\n"), line);
        exchange->header_lines = curl_slist_append(exchange->header_lines, line);
    }
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, exchange->header_lines);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "rollcage/" ROLLCAGE_VERSION);
    curl_easy_setopt(handle, CURLOPT_URL, request->url);
    curl_easy_setopt(handle, CURLOPT_NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->body) {
        curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body->size);
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, buffer_string(request->body));
    }
    if (request->body_file) {
        curl_easy_setopt(handle, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(handle, CURLOPT_READFUNCTION, read_body_file);
        curl_easy_setopt(handle, CURLOPT_READDATA, request->body_file);
        if (request->body_file_size > 0)
            curl_easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->body_file_size);
    }
    if (request->stall_seconds) {
        curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, STALL_BYTES_A_SECOND);
        curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, request->stall_seconds);
    }
    if (request->public_only && !may_use_proxy(request)) {
        curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, open_public_socket);
        curl_easy_setopt(handle, CURLOPT_OPENSOCKETDATA, exchange);
    }
    set_way(exchange);
    curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, on_connected);
    curl_easy_setopt(handle, CURLOPT_PREREQDATA, exchange->response);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, exchange->problem);
    return 0;
}

int exchange_prepare(const struct http_client *client, struct exchange *exchange, struct error *err)
{
    if (!exchange->transfer.handle)
        return error_set(err, ERROR_SYSTEM, "libcurl cannot make a request");
    set_connection_options(client, exchange->transfer.handle);
    return set_request(exchange, err);
}

static int feed_sink(struct exchange *exchange, struct error *err)
{
    /* More can arrive while the sink waits, so it gets a buffer of its own. */
    AUTO_BUFFER struct buffer part = exchange->backlog;

    exchange->backlog = (struct buffer){0};
    if (exchange->paused && !exchange->transfer.finished) {
        exchange->paused = false;
        curl_easy_pause(exchange->transfer.handle, CURLPAUSE_CONT);
    }
    return exchange->request->sink(exchange->request->context, part.data, part.size, err);
}

static int await_response(struct exchange *exchange, struct error *err)
{
    deadline_t deadline = exchange->request->deadline;

    while (!exchange->transfer.finished || exchange->backlog.size > 0) {
        if (fiber_cancelled())
            return error_set(err, ERROR_CANCELLED, "cancelled");
        if (clock_now() >= deadline)
            return error_set(err, ERROR_TIMEOUT, "timed out");
        if (exchange->backlog.size > 0 ? feed_sink(exchange, err) < 0
                                       : condition_wait(&exchange->transfer.progress, deadline, err) < 0)
            return -1;
    }
    return 0;
}

int exchange_check(const struct exchange *exchange, struct error *err)
{
    CURLcode result = exchange->transfer.result;
    bool bad_request = result == CURLE_URL_MALFORMAT || result == CURLE_UNSUPPORTED_PROTOCOL;

    if (result == CURLE_OK)
        return 0;
    if (exchange->kept_out && !exchange->response->request_sent)
        return error_set(err, ERROR_INPUT, "the address is this machine's or on a private network");
    if (exchange->passed_limit) {
        error_fill(err, ERROR_INPUT, "the response is larger than limits.%s allows", exchange->passed_limit);
        err->code = EFBIG;
        return -1;
    }
    return error_set(err, bad_request ? ERROR_INPUT : ERROR_SYSTEM, "%s",
                     exchange->problem[0] ? exchange->problem : curl_easy_strerror(result));
}

void exchange_free(struct exchange *exchange)
{
    curl_easy_cleanup(exchange->transfer.handle);
    curl_slist_free_all(exchange->header_lines);
    curl_slist_free_all(exchange->connect_to);
    buffer_free(&exchange->backlog);
}

#define AUTO_EXCHANGE AUTO(exchange_free)

int http_send(struct http_client *client, const struct http_request *request, struct http_response *response,
              struct error *err)
{
    AUTO_EXCHANGE struct exchange exchange = {
        .transfer.handle = curl_easy_init(),
        .settings = client->settings,
        .request = request,
        .response = response,
    };

    if (exchange_prepare(client, &exchange, err) < 0 ||
        transfer_start(client->pool, &exchange.transfer, err) < 0)
        return -1;

    int status = await_response(&exchange, err);

    transfer_end(client->pool, &exchange.transfer);
    return status < 0 ? -1 : exchange_check(&exchange, err);
}

const char *http_response_header(const struct http_response *response, const char *name)
{
    for (size_t i = response->headers.count; i > 0; i--) {
        const char *line = response->headers.items[i - 1];

        if (starts_with(line, name) && line[strlen(name)] == ':')
            return line + strlen(name) + 1;
    }
    return NULL;
}

static double parse_delay(const char *text)
{
    if (!text || !isdigit((unsigned char)text[0]))
        return NAN;

    char *end;
    double delay = strtod(text, &end);

    return *end == '\0' ? delay : NAN;
}

char *http_response_redirect(const struct http_response *response, const char *url)
{
    const char *location = response->status / 100 == 3 ? http_response_header(response, "location") : NULL;

    return location ? url_resolve(url, location) : NULL;
}

double http_retry_after(const struct http_response *response)
{
    const char *after = http_response_header(response, "retry-after");
    double seconds = parse_delay(http_response_header(response, "retry-after-ms")) / 1000;

    if (isnan(seconds))
        seconds = parse_delay(after);
    if (!isnan(seconds) || !after)
        return seconds;

    time_t moment = curl_getdate(after, NULL);

    return moment < 0 ? NAN : fmax(0, (double)moment - (double)clock_wall() / 1000);
}

void http_response_free(struct http_response *response)
{
    string_list_free(&response->headers);
    buffer_free(&response->body);
    *response = (struct http_response){0};
}
