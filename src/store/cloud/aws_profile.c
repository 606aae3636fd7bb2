#include "store/cloud/aws.h"

#include <ctype.h>

#include "base/settings_keys.h"
#include "base/text.h"

static bool is_section(const char *line, const char *name, bool is_config)
{
    AUTO_FREE char *inside = copy_bytes(line + 1, strcspn(line + 1, "]"));
    AUTO_FREE char *title = copy_trimmed(inside);

    if (!is_config || !starts_with(title, "profile"))
        return strcmp(title, name) == 0 && (!is_config || strcmp(name, "default") == 0);

    AUTO_FREE char *rest = copy_trimmed(title + strlen("profile"));

    return strcmp(rest, name) == 0;
}

static void add_entry(const char *line, struct string_list *profile)
{
    AUTO_FREE char *start = copy_bytes(line, strcspn(line, "="));
    AUTO_FREE char *key = copy_trimmed(start);
    AUTO_FREE char *value = copy_trimmed(strchr(line, '=') + 1);

    for (char *letter = key; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (*value)
        environment_set(profile, key, value);
}

/* Returns 1 if the file has the section, 0 or -1. Lines that are indented under a key are that key's own. */
static int read_section(bool is_config, const char *name, struct string_list *profile, struct error *err)
{
    const char *given = cloud_variable(is_config ? "AWS_CONFIG_FILE" : "AWS_SHARED_CREDENTIALS_FILE");
    const char *usual = is_config ? ".aws/config" : ".aws/credentials";
    AUTO_FREE char *path =
        given && !starts_with(given, "~/") ? copy_string(given) : in_user_home(given ? given + 2 : usual);
    AUTO_FREE char *text = path ? cloud_file_text(path, err) : NULL;
    size_t key_indent = SIZE_MAX;
    bool is_inside = false;
    int found = 0;

    if (!text)
        return !path || err->code == ENOENT || err->code == ENOTDIR ? 0 : -1;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        size_t indent = strspn(line, " \t");

        line += indent;
        if (*line == '[') {
            is_inside = is_section(line, name, is_config);
            found |= is_inside;
            key_indent = SIZE_MAX;
        } else if (is_inside && indent <= key_indent && !strchr("#;", *line) && strchr(line, '=')) {
            key_indent = indent;
            add_entry(line, profile);
        }
    }
    return found;
}

const char *aws_profile_name(const struct cloud_account *account, const struct settings *settings)
{
    if (account->is_for_store && settings->store.profile)
        return settings->store.profile;
    return cloud_variable("AWS_PROFILE") ? cloud_variable("AWS_PROFILE") : "default";
}

int aws_read_profile(const struct cloud_account *account, const struct settings *settings,
                     struct string_list *profile, struct error *err)
{
    const char *name = aws_profile_name(account, settings);
    int in_config = read_section(true, name, profile, err);
    int in_credentials = in_config < 0 ? -1 : read_section(false, name, profile, err);

    if (in_config == 0 && in_credentials == 0 && strcmp(name, "default") != 0)
        return error_set(err, ERROR_INPUT, "AWS's config and credentials files have no profile %s", name);
    return in_credentials < 0 ? -1 : 0;
}

const char *aws_region(const struct string_list *profile)
{
    const char *region = cloud_variable("AWS_REGION");

    region = region ? region : cloud_variable("AWS_DEFAULT_REGION");
    return region ? region : environment_get(profile, "region");
}

const char *aws_endpoint(const struct string_list *profile, const char *service)
{
    AUTO_FREE char *own = format_string("AWS_ENDPOINT_URL_%s", service);
    const char *url = cloud_variable(own);

    url = url ? url : cloud_variable("AWS_ENDPOINT_URL");
    return url ? url : environment_get(profile, "endpoint_url");
}

char *aws_host(const char *host, const char *region)
{
    return format_string("%s.%s.amazonaws.com%s", host, region, starts_with(region, "cn-") ? ".cn" : "");
}
