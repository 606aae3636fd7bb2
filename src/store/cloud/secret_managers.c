#include "store/cloud/secret_managers.h"

#include "base/fiber.h"
#include "base/text.h"
#include "net/url.h"
#include "store/cloud/aws.h"
#include "store/cloud/google.h"

#define MOST_TRIES 4
#define FIRST_PAUSE_MICROSECONDS 100000
#define ARN_REGION_FIELD 3

/* Appends the value of the secret `id`. */
typedef int secret_getter(const struct settings *settings, const char *id, struct buffer *value,
                          struct error *err);

static int decode(const char *text, struct buffer *value, struct error *err)
{
    if (!text || !text_append_unbase64(value, text, strlen(text)))
        return error_set(err, ERROR_SYSTEM, "the answer holds no value");
    return 0;
}

/* The caller frees it. */
static char *region_of(const char *id, const struct string_list *profile)
{
    AUTO_FREE char *fields = copy_string(id);
    char *rest = fields;

    if (!starts_with(id, "arn:"))
        return copy_string(aws_region(profile));
    for (int i = 0; i < ARN_REGION_FIELD; i++)
        strsep(&rest, ":");
    return copy_string(strsep(&rest, ":"));
}

static int get_from_aws(const struct settings *settings, const char *id, struct buffer *value,
                        struct error *err)
{
    static struct cloud_account account = {PTHREAD_MUTEX_INITIALIZER, .find = aws_find_credential};
    AUTO_STRINGS struct string_list profile = {0};

    if (aws_read_profile(&account, settings, &profile, err) < 0)
        return -1;

    AUTO_FREE char *region = region_of(id, &profile);
    const char *endpoint = aws_endpoint(&profile, "SECRETS_MANAGER");

    if (!region)
        return error_set(err, ERROR_INPUT, "its region is not known; give its ARN, or set AWS_REGION");

    AUTO_FREE char *host = aws_host("secretsmanager", region);
    AUTO_FREE char *url = endpoint ? copy_string(endpoint) : format_string("https://%s/", host);
    AUTO_JSON json_t *question = json_pack("{s:s}", "SecretId", id);
    AUTO_BUFFER struct buffer body = {0};
    AUTO_CLOUD_REQUEST struct cloud_request request = {
        "POST", url, &body,
        .headers = {"content-type: application/x-amz-json-1.1",
                    "x-amz-target: secretsmanager.GetSecretValue"}};

    json_write(&body, question);
    if (aws_send(&account, settings, "secretsmanager", region, &request, err) < 0)
        return -1;

    AUTO_JSON json_t *answer = cloud_answer(&request, err);

    if (!json_member_string(answer, "SecretString"))
        return answer ? decode(json_member_string(answer, "SecretBinary"), value, err) : -1;
    buffer_append_string(value, json_member_string(answer, "SecretString"));
    return 0;
}

/* A regional secret is projects/PROJECT/locations/LOCATION/secrets/NAME, and has a server of its own. */
static char *google_server(const char *id)
{
    const char *given = cloud_variable("CLOUDSDK_API_ENDPOINT_OVERRIDES_SECRETMANAGER");
    const char *place = strchrnul(id + strlen("projects/"), '/');

    if (given || !starts_with(place, "/locations/"))
        return copy_string(given ? given : "https://secretmanager.googleapis.com");
    place += strlen("/locations/");
    return format_string("https://secretmanager.%.*s.rep.googleapis.com",
                         (int)strspn(place, "abcdefghijklmnopqrstuvwxyz0123456789-"), place);
}

static int get_from_google(const struct settings *settings, const char *id, struct buffer *value,
                           struct error *err)
{
    static struct cloud_account account = {PTHREAD_MUTEX_INITIALIZER, .find = google_find_credential};
    AUTO_FREE char *server = google_server(id);
    AUTO_BUFFER struct buffer path = {0};

    buffer_append_string(&path, "/v1/");
    url_append_escaped(&path, id, "/");
    buffer_printf(&path, "%s:access", strstr(id, "/versions/") ? "" : "/versions/latest");

    AUTO_FREE char *url = url_extend(server, path.data, err);
    AUTO_CLOUD_REQUEST struct cloud_request request = {"GET", .url = url};

    if (!url || google_send(&account, settings, &request, err) < 0)
        return -1;

    AUTO_JSON json_t *answer = cloud_answer(&request, err);

    return answer ? decode(json_member_string(json_object_get(answer, "payload"), "data"), value, err) : -1;
}

/* The parser's own message could quote the secret. */
static char *choose_member(const char *text, const char *name, struct error *err)
{
    AUTO_JSON json_t *object = json_loads(text, 0, NULL);

    if (!json_member_string(object, name))
        error_fill(err, ERROR_INPUT, "it is not a JSON object with a string named %s", name);
    return copy_string(json_member_string(object, name));
}

static char *read_managed(secret_getter *get, const struct settings *settings, const char *place,
                          struct error *err)
{
    const char *member = strchr(place, '#');
    AUTO_FREE char *id = copy_bytes(place, strcspn(place, "#"));
    AUTO_BUFFER struct buffer value = {0};

    for (int tries = 1; get(settings, id, &value, err) < 0; tries++) {
        if (err->code != EAGAIN && err->kind != ERROR_CANCELLED)
            error_blame(err, ERROR_INPUT);
        if (err->code != EAGAIN || tries == MOST_TRIES || fiber_offload_cancelled())
            return NULL;
        usleep(FIRST_PAUSE_MICROSECONDS << (tries - 1));
    }
    if (strlen(buffer_string(&value)) != value.size) {
        error_fill(err, ERROR_INPUT, "it holds a NUL, which no variable can");
        return NULL;
    }
    return member ? choose_member(buffer_string(&value), member + 1, err)
                  : copy_trimmed(buffer_string(&value));
}

char *aws_secret_read(const struct settings *settings, const char *place, struct error *err)
{
    return read_managed(get_from_aws, settings, place, err);
}

char *google_secret_read(const struct settings *settings, const char *place, struct error *err)
{
    return read_managed(get_from_google, settings, place, err);
}
