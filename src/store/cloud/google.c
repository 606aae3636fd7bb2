#include "store/cloud/google.h"

#include "base/settings_keys.h"
#include "base/text.h"
#include "net/url.h"
#include "store/cloud/rsa.h"

#define TOKEN_URL "https://oauth2.googleapis.com/token"
#define SCOPE "https://www.googleapis.com/auth/cloud-platform"
#define METADATA_HOST "metadata.google.internal"
#define USUAL_FILE "application_default_credentials.json"
#define ASSERTION_SECONDS 3600
#define ADVICE                                                                                  \
    "there are no Google credentials; set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth " \
    "application-default login`"

static int ask_for_token(const struct settings *settings, struct cloud_request *request,
                         struct cloud_credential *credential, struct error *err)
{
    AUTO_JSON json_t *answer = cloud_ask(settings, request, NULL, err);
    double seconds = json_member_number(answer, "expires_in", 0);

    if (!answer)
        return -1;
    credential->token = copy_string(json_member_string(answer, "access_token"));
    credential->expires_at =
        seconds > 0 && seconds < INT32_MAX ? clock_wall() + (int64_t)(seconds * 1000) : 0;
    return credential->token ? 0 : error_set(err, ERROR_SYSTEM, "the answer has no access_token");
}

static void append_url_base64(struct buffer *text, const char *bytes, size_t size)
{
    AUTO_BUFFER struct buffer plain = {0};

    text_append_base64(&plain, bytes, size);
    for (const char *letter = buffer_string(&plain); *letter && *letter != '='; letter++)
        buffer_append(text, *letter == '+' ? "-" : *letter == '/' ? "_" : letter, 1);
}

static int add_assertion(const json_t *file, struct buffer *form, struct error *err)
{
    json_int_t now = clock_wall() / 1000;
    const char *key = json_member_string(file, "private_key");
    AUTO_JSON json_t *parts =
        json_pack("[{s:s, s:s, s:s*}, {s:s, s:s, s:s, s:I, s:I}]", "alg", "RS256", "typ", "JWT", "kid",
                  json_member_string(file, "private_key_id"), "iss", json_member_string(file, "client_email"),
                  "scope", SCOPE, "aud", TOKEN_URL, "iat", now, "exp", now + ASSERTION_SECONDS);
    AUTO_BUFFER struct buffer token = {0};
    AUTO_BUFFER struct buffer signature = {0};

    if (!parts || !key)
        return error_set(err, ERROR_INPUT, "it lacks client_email or private_key");
    for (size_t i = 0; i < json_array_size(parts); i++) {
        AUTO_FREE char *text = json_to_string(json_array_get(parts, i));

        buffer_append_string(&token, i > 0 ? "." : "");
        append_url_base64(&token, text, strlen(text));
    }
    if (rsa_sign(key, &token, &signature, err) < 0)
        return -1;
    buffer_append_string(&token, ".");
    append_url_base64(&token, signature.data, signature.size);
    url_add_parameter(form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
    url_add_parameter(form, "assertion", token.data);
    return 0;
}

static int add_refresh_token(const json_t *file, struct buffer *form, struct error *err)
{
    static const char *const names[] = {"client_id", "client_secret", "refresh_token"};

    url_add_parameter(form, "grant_type", "refresh_token");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!json_member_string(file, names[i]))
            return error_set(err, ERROR_INPUT, "it lacks %s", names[i]);
        url_add_parameter(form, names[i], json_member_string(file, names[i]));
    }
    return 0;
}

/* Federation and impersonation are left to Google's own program. */
static int from_file(const struct settings *settings, const char *path, struct cloud_credential *credential,
                     struct error *err)
{
    AUTO_FREE char *text = cloud_file_text(path, err);
    AUTO_JSON json_t *file = text ? json_loads(text, 0, NULL) : NULL;
    const char *type = json_member_string(file, "type");
    const char *url = json_member_string(file, "token_uri");
    AUTO_BUFFER struct buffer form = {0};
    AUTO_CLOUD_REQUEST struct cloud_request request = {"POST", url ? url : TOKEN_URL, .body = &form};

    if (!type)
        return text ? error_set(err, ERROR_INPUT, "it is not a JSON object with a type") : -1;
    credential->id = copy_string(json_member_string(file, "quota_project_id"));
    if (strcmp(type, "service_account") == 0)
        return add_assertion(file, &form, err) < 0 ? -1 : ask_for_token(settings, &request, credential, err);
    if (strcmp(type, "authorized_user") == 0)
        return add_refresh_token(file, &form, err) < 0 ? -1
                                                       : ask_for_token(settings, &request, credential, err);
    credential->token = cloud_program_output(
        (const char *[]){"gcloud", "auth", "application-default", "print-access-token", NULL}, err);
    return credential->token ? 0 : -1;
}

/* The caller frees it. NULL if there is none. */
static char *find_file(void)
{
    const char *given = cloud_variable("GOOGLE_APPLICATION_CREDENTIALS");
    const char *folder = cloud_variable("CLOUDSDK_CONFIG");
    AUTO_FREE char *usual =
        folder ? format_string("%s/" USUAL_FILE, folder) : in_user_home(".config/gcloud/" USUAL_FILE);

    if (given)
        return copy_string(given);
    return usual && access(usual, F_OK) == 0 ? take_pointer(&usual) : NULL;
}

int google_find_credential(const struct cloud_account *account, const struct settings *settings,
                           struct cloud_credential *credential, struct error *err)
{
    AUTO_FREE char *path = find_file();
    const char *host = cloud_variable("GCE_METADATA_HOST");

    if (cloud_account_secret(account, "GOOGLE_OAUTH_ACCESS_TOKEN", &credential->token, err) < 0)
        return -1;
    if (credential->token)
        return 0;
    if (path)
        return from_file(settings, path, credential, err) < 0 ? error_wrap(err, "the credentials in %s", path)
                                                              : 0;
    if (!settings->store.metadata || cloud_switch("NO_GCE_CHECK"))
        return error_set(err, ERROR_INPUT, ADVICE);

    AUTO_FREE char *url = format_string(
        "http://%s/computeMetadata/v1/instance/service-accounts/default/token", host ? host : METADATA_HOST);
    AUTO_CLOUD_REQUEST struct cloud_request request = {"GET", url, .headers = {"Metadata-Flavor: Google"},
                                                       .is_to_metadata = true};

    return ask_for_token(settings, &request, credential, err) < 0
               ? cloud_lacks_credential(account, ADVICE, err)
               : 0;
}

int google_send(struct cloud_account *account, const struct settings *settings, struct cloud_request *request,
                struct error *err)
{
    if (!account)
        return cloud_send(settings, request, NULL, err);
    do {
        AUTO_CREDENTIAL struct cloud_credential credential = {0};
        AUTO_STRINGS struct string_list headers = {0};

        if (cloud_account_get(account, settings, &credential, err) < 0)
            return -1;
        string_list_addf(&headers, "Authorization: Bearer %s", credential.token);
        if (credential.id)
            string_list_addf(&headers, "X-Goog-User-Project: %s", credential.id);
        if (cloud_send(settings, request, &headers, err) < 0)
            return -1;
    } while (request->response.status == 401 && cloud_account_renew(account, request));
    return 0;
}
