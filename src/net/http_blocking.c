#include "net/http_blocking.h"

#include <pthread.h>
#include <sys/param.h>

#include "net/http_client_state.h"

#define MOST_IDLE 64

/* A handle keeps its connections. */
static struct {
    pthread_mutex_t lock;
    struct http_client client;
    CURL *idle[MOST_IDLE];
    size_t idle_count;
} shared = {.lock = PTHREAD_MUTEX_INITIALIZER};

static CURL *take_handle(const struct settings *settings)
{
    CURL *handle = NULL;

    pthread_mutex_lock(&shared.lock);
    if (!shared.client.settings && curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK)
        http_client_prepare(&shared.client, settings);
    if (shared.client.settings)
        handle = shared.idle_count > 0 ? shared.idle[--shared.idle_count] : curl_easy_init();
    pthread_mutex_unlock(&shared.lock);
    return handle;
}

static void keep_handle(CURL **handle)
{
    curl_easy_reset(*handle);
    pthread_mutex_lock(&shared.lock);
    if (shared.idle_count < MOST_IDLE)
        shared.idle[shared.idle_count++] = take_pointer(handle);
    pthread_mutex_unlock(&shared.lock);
}

static int check_cancelled(void *context, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                           curl_off_t sent)
{
    (void)context;
    (void)to_receive;
    (void)received;
    (void)to_send;
    (void)sent;
    return fiber_offload_cancelled();
}

int http_send_blocking(const struct settings *settings, const struct http_request *request,
                       struct http_response *response, struct error *err)
{
    CURL *handle = take_handle(settings);
    AUTO(exchange_free)
    struct exchange exchange = {.transfer.handle = handle,
                                .settings = settings,
                                .request = request,
                                .response = response,
                                .sink_error = err};

    if (exchange_prepare(&shared.client, &exchange, err) < 0)
        return -1;
    if (request->deadline != NO_DEADLINE)
        curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS,
                         (long)MAX(1, (request->deadline - clock_now()) / MILLISECOND));
    curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, check_cancelled);
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    exchange.transfer.result = curl_easy_perform(handle);
    keep_handle(&exchange.transfer.handle);
    if (exchange.transfer.result == CURLE_ABORTED_BY_CALLBACK)
        return error_set(err, ERROR_CANCELLED, "cancelled");
    return exchange.has_sink_failed ? -1 : exchange_check(&exchange, err);
}

void http_blocking_close(void)
{
    if (!take_pointer(&shared.client.settings))
        return;
    /* OpenSSL frees a thread's state only if the thread ends before the program's exit handlers run. */
    uv_library_shutdown();
    while (shared.idle_count > 0)
        curl_easy_cleanup(shared.idle[--shared.idle_count]);
    free(take_pointer(&shared.client.ca_file));
    curl_global_cleanup();
}
