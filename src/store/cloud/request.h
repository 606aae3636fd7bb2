/* One try at a request to a cloud. It blocks. A failure that another try may mend has the code EAGAIN. */
#pragma once

#include "base/json.h"
#include "net/http_client.h"
#include "store/bucket/bucket.h"

/* Start one zeroed but for what is asked, which is borrowed. It may be sent many times. */
struct cloud_request {
    const char *method;
    const char *url;
    const struct buffer *body;      /* Or NULL. */
    const char *headers[2];         /* "name: value" or NULL each. */
    const struct bucket_sink *sink; /* Or NULL. A later try asks only for what this lacks. */
    bool is_to_metadata;            /* It goes past any proxy, and has little time. */
    bool is_slow;                   /* The answer may take minutes. */

    struct http_response response;
    uint64_t received; /* By the sink. */
    bool has_new_credential;
};

#define AUTO_CLOUD_REQUEST AUTO(cloud_request_free)
void cloud_request_free(struct cloud_request *request);

/* Succeeds if an answer came, whatever its status. `headers` may be NULL, and may repeat the request's. */
int cloud_send(const struct settings *settings, struct cloud_request *request,
               const struct string_list *headers, struct error *err);
/* Fails with what the answer, in XML or JSON, gives as the cause, and with nothing else of it. */
int cloud_refusal(const struct cloud_request *request, struct error *err);
/* The body as a JSON object. The message of a failure quotes none of it. */
json_t *cloud_answer(const struct cloud_request *request, struct error *err);
/* Both of the above, for an answer that must be a success. */
json_t *cloud_ask(const struct settings *settings, struct cloud_request *request,
                  const struct string_list *headers, struct error *err);

/* The text of the first <tag> of `xml`, which the caller frees. NULL if there is none. */
char *xml_text(const char *xml, const char *tag);
/* The markup within the next <tag>, likewise. It moves `*xml` past that. */
char *xml_next(const char **xml, const char *tag);
/* Reads a time as RFC 3339 has it. Anything else, NULL included, gives 0. */
int64_t cloud_parse_time(const char *text);
/* NULL for a variable that is empty. */
const char *cloud_variable(const char *name);
/* Whether a variable is "true", in any case. */
bool cloud_switch(const char *name);
