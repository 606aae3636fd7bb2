/* Each source returns 1 once it has filled the credential, 0 if it does not apply, or -1. */
#include "store/cloud/aws.h"

#include "base/text.h"
#include "net/url.h"

#define CONTAINER_SERVER "http://169.254.170.2"
#define METADATA_SERVER "http://169.254.169.254"
#define ADVICE \
    "there are no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a profile"

struct search {
    const struct cloud_account *account;
    const struct settings *settings;
    struct cloud_credential *credential;
    struct string_list profile;
};

static int check_whole(const struct search *search, const char *source, struct error *err)
{
    if (search->credential->id && search->credential->secret)
        return 1;
    return error_set(err, ERROR_INPUT, "%s must give both a key's id and its secret", source);
}

static int from_json(const struct search *search, const json_t *answer, const char *source, struct error *err)
{
    const char *token = json_member_string(answer, "SessionToken");

    *search->credential = (struct cloud_credential){
        .id = copy_string(json_member_string(answer, "AccessKeyId")),
        .secret = copy_string(json_member_string(answer, "SecretAccessKey")),
        .token = copy_string(token ? token : json_member_string(answer, "Token")),
        .expires_at = cloud_parse_time(json_member_string(answer, "Expiration")),
    };
    return check_whole(search, source, err);
}

static bool has_own_profile(const struct search *search)
{
    return search->account->is_for_store && search->settings->store.profile;
}

static int from_variables(const struct search *search, struct error *err)
{
    struct cloud_credential *credential = search->credential;

    if (has_own_profile(search))
        return 0;
    if (cloud_account_secret(search->account, "AWS_ACCESS_KEY_ID", &credential->id, err) < 0)
        return -1;
    if (!credential->id)
        return 0;
    if (cloud_account_secret(search->account, "AWS_SECRET_ACCESS_KEY", &credential->secret, err) < 0 ||
        cloud_account_secret(search->account, "AWS_SESSION_TOKEN", &credential->token, err) < 0)
        return -1;
    return check_whole(search, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", err);
}

static int assume_role(const struct search *search, const char *role, const char *token_file,
                       struct error *err)
{
    const char *region = aws_region(&search->profile);
    const char *endpoint = aws_endpoint(&search->profile, "STS");
    const char *session = cloud_variable("AWS_ROLE_SESSION_NAME");
    AUTO_FREE char *host = region ? aws_host("sts", region) : copy_string("sts.amazonaws.com");
    AUTO_FREE char *url = endpoint ? copy_string(endpoint) : format_string("https://%s/", host);
    AUTO_FREE char *token = cloud_file_text(token_file, err);
    AUTO_BUFFER struct buffer form = {0};
    AUTO_CLOUD_REQUEST struct cloud_request request = {"POST", url, .body = &form};

    if (!token)
        return -1;
    url_add_parameter(&form, "Action", "AssumeRoleWithWebIdentity");
    url_add_parameter(&form, "Version", "2011-06-15");
    url_add_parameter(&form, "RoleArn", role);
    url_add_parameter(&form, "RoleSessionName", session ? session : "rollcage");
    url_add_parameter(&form, "WebIdentityToken", token);
    if (cloud_send(search->settings, &request, NULL, err) < 0 ||
        (request.response.status != 200 && cloud_refusal(&request, err) < 0))
        return error_wrap(err, "cannot assume the role %s", role);

    const char *xml = buffer_string(&request.response.body);
    AUTO_FREE char *end = xml_text(xml, "Expiration");

    *search->credential =
        (struct cloud_credential){xml_text(xml, "AccessKeyId"), xml_text(xml, "SecretAccessKey"),
                                  xml_text(xml, "SessionToken"), cloud_parse_time(end)};
    return check_whole(search, "the token service", err);
}

static int from_web_identity(const struct search *search, struct error *err)
{
    const char *role = environment_get(&search->profile, "role_arn");
    const char *file = environment_get(&search->profile, "web_identity_token_file");

    if (!has_own_profile(search) && cloud_variable("AWS_WEB_IDENTITY_TOKEN_FILE")) {
        role = cloud_variable("AWS_ROLE_ARN");
        file = cloud_variable("AWS_WEB_IDENTITY_TOKEN_FILE");
    }
    return role && file ? assume_role(search, role, file, err) : 0;
}

static int from_program(const struct search *search, const char *const *words, struct error *err)
{
    AUTO_FREE char *source =
        format_string("the profile %s", aws_profile_name(search->account, search->settings));
    AUTO_FREE char *output = cloud_program_output(words, err);
    AUTO_JSON json_t *answer = output ? json_loads(output, 0, NULL) : NULL;

    return output ? from_json(search, answer, source, err) : error_wrap(err, "%s", source);
}

/* Single sign-on and chains of roles are left to AWS's own program, which keeps their tokens. */
static int from_profile(const struct search *search, struct error *err)
{
    static const char *const delegated[] = {"role_arn", "sso_session", "sso_start_url", "login_session"};
    const struct string_list *profile = &search->profile;
    const char *name = aws_profile_name(search->account, search->settings);
    const char *command = environment_get(profile, "credential_process");

    for (size_t i = 0; i < COUNT_OF(delegated); i++) {
        if (environment_get(profile, delegated[i]))
            return from_program(search,
                                (const char *[]){"aws", "configure", "export-credentials", "--format",
                                                 "process", "--profile", name, NULL},
                                err);
    }
    if (!environment_get(profile, "aws_access_key_id"))
        return command ? from_program(search, (const char *[]){"/bin/sh", "-c", command, NULL}, err) : 0;
    search->credential->id = copy_string(environment_get(profile, "aws_access_key_id"));
    search->credential->secret = copy_string(environment_get(profile, "aws_secret_access_key"));
    search->credential->token = copy_string(environment_get(profile, "aws_session_token"));
    return check_whole(search, "the profile", err);
}

static int from_container(const struct search *search, struct error *err)
{
    const char *path = cloud_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *file = cloud_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    AUTO_FREE char *url = path ? format_string(CONTAINER_SERVER "%s", path)
                               : copy_string(cloud_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"));

    if (!url || !search->settings->store.metadata)
        return 0;

    AUTO_FREE char *token =
        file ? cloud_file_text(file, err) : copy_string(cloud_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"));
    AUTO_FREE char *header = token ? format_string("Authorization: %s", token) : NULL;
    AUTO_CLOUD_REQUEST struct cloud_request request = {"GET", url, .headers = {header},
                                                       .is_to_metadata = true};
    AUTO_JSON json_t *answer = file && !token ? NULL : cloud_ask(search->settings, &request, NULL, err);

    return answer ? from_json(search, answer, "the container's agent", err)
                  : error_wrap(err, "the container's credentials");
}

/* Returns the body, which the caller frees. */
static char *ask_metadata(const struct search *search, const char *method, const char *path,
                          const char *header, struct error *err)
{
    const char *server = cloud_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    AUTO_FREE char *url = url_extend(server ? server : METADATA_SERVER, path, err);
    AUTO_CLOUD_REQUEST struct cloud_request request = {method,
                                                       url,
                                                       strcmp(method, "PUT") == 0 ? &(struct buffer){0}
                                                                                  : NULL,
                                                       {header},
                                                       .is_to_metadata = true};

    if (!url || cloud_send(search->settings, &request, NULL, err) < 0 ||
        (request.response.status != 200 && cloud_refusal(&request, err) < 0))
        return NULL;
    return copy_trimmed(buffer_string(&request.response.body));
}

static int from_instance(const struct search *search, struct error *err)
{
    static const char roles[] = "/latest/meta-data/iam/security-credentials/";

    if (!search->settings->store.metadata || cloud_switch("AWS_EC2_METADATA_DISABLED"))
        return 0;

    AUTO_FREE char *token =
        ask_metadata(search, "PUT", "/latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds: 60", err);
    AUTO_FREE char *header = token ? format_string("X-aws-ec2-metadata-token: %s", token) : NULL;
    AUTO_FREE char *role = header ? ask_metadata(search, "GET", roles, header, err) : NULL;
    AUTO_FREE char *path = role ? format_string("%s%s", roles, role) : NULL;
    AUTO_FREE char *text = path ? ask_metadata(search, "GET", path, header, err) : NULL;
    AUTO_JSON json_t *answer = text ? json_loads(text, 0, NULL) : NULL;

    return text ? from_json(search, answer, "the metadata server", err)
                : cloud_lacks_credential(search->account, ADVICE, err);
}

int aws_find_credential(const struct cloud_account *account, const struct settings *settings,
                        struct cloud_credential *credential, struct error *err)
{
    static int (*const sources[])(const struct search *, struct error *) = {
        from_variables, from_web_identity, from_profile, from_container, from_instance};
    struct search search = {account, settings, .credential = credential};
    int found = aws_read_profile(account, settings, &search.profile, err);

    for (size_t i = 0; found == 0 && i < COUNT_OF(sources); i++)
        found = sources[i](&search, err);
    string_list_free(&search.profile);
    return found == 0 ? error_set(err, ERROR_INPUT, ADVICE) : found < 0 ? -1 : 0;
}
