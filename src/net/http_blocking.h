/* HTTP for worker threads, with the rules of net/http_client.h. It keeps connections for the whole process.
 */
#pragma once

#include "net/http_client.h"

/* As http_send(), but it blocks, and heeds fiber_offload_cancelled(). The first call's settings are borrowed.
 */
int http_send_blocking(const struct settings *settings, const struct http_request *request,
                       struct http_response *response, struct error *err);
/* Call it last, once the loop has ended: it ends the worker threads. */
void http_blocking_close(void);
