#include "sandbox/declared.h"

#include <string.h>

#include "base/text.h"
#include "base/toml_keys.h"
#include "store/secrets.h"

char *declared_value(const struct toml_value *place, const char *text, const struct settings *settings,
                     struct error *err)
{
    size_t length = starts_with(text, "${") && ends_with(text, "}") ? strcspn(text + 2, ":}") : 0;
    const char *rest = length ? text + 2 + length : "";

    if (strcmp(rest, "}") != 0 && !starts_with(rest, ":-"))
        return copy_string(text);

    AUTO_FREE char *name = copy_bytes(text + 2, length);
    AUTO_FREE char *fallback = rest[0] == ':' ? copy_bytes(rest + 2, strlen(rest) - 3) : NULL;
    bool allowed = string_list_has(&settings->allow_env, name);
    const char *value = NULL;

    if (allowed && secret_or_variable(name, &value, err) < 0)
        return NULL;
    if (value || fallback)
        return copy_string(value ? value : fallback);
    if (allowed)
        toml_fail(place, err, "needs the variable %s, which is not set", name);
    else
        toml_fail(place, err,
                  "needs the host's variable %s; to grant it, put allow_env = [\"%s\"] under [sandbox] in "
                  "your config.toml",
                  name, name);
    return NULL;
}

int declared_variables(const struct toml_value *table, const struct settings *settings,
                       struct string_list *variables, struct error *err)
{
    for (size_t i = 0; table && i < table->count; i++) {
        const struct toml_value *entry = &table->items[i];

        if (!entry->key[0] || strchr(entry->key, '='))
            return toml_fail(entry, err, "a variable's name must not be empty or hold \"=\"");
        if (toml_expect(entry, TOML_STRING, "a string", err) < 0)
            return -1;

        AUTO_FREE char *value = declared_value(entry, entry->string, settings, err);

        if (!value)
            return -1;
        string_list_addf(variables, "%s=%s", entry->key, value);
    }
    return 0;
}

static int read_mode(const struct toml_value *value, enum network_mode *mode, struct error *err)
{
    const char *word;

    if (toml_read_string(value, &word, err) < 0)
        return -1;
    if (strcmp(word, "no-network") == 0)
        *mode = NETWORK_NONE;
    else if (strcmp(word, "allowlist") == 0)
        *mode = NETWORK_ALLOW_LIST;
    else if (strcmp(word, "public") == 0)
        *mode = NETWORK_OPEN;
    else
        return toml_fail(value, err, "must be \"no-network\", \"public\" or \"allowlist\"");
    return 0;
}

int declared_network(const struct toml_value *mode, const struct toml_value *allowed_hosts,
                     struct network_policy *policy, struct error *err)
{
    AUTO_STRINGS struct string_list hosts = {0};

    if ((mode && read_mode(mode, &policy->mode, err) < 0) ||
        (allowed_hosts && toml_read_strings(allowed_hosts, &hosts, err) < 0))
        return -1;
    if (hosts.count > 0 && policy->mode != NETWORK_ALLOW_LIST)
        return toml_fail(allowed_hosts, err, "needs network_mode = \"allowlist\"");
    for (size_t i = 0; i < hosts.count; i++) {
        if (network_policy_allow(policy, hosts.items[i], err) < 0)
            return toml_fail(&allowed_hosts->items[i], err, "%s", err->message);
    }
    return 0;
}
