#include "base/settings_keys.h"

#include <string.h>

#include "base/address.h"
#include "base/settings.h"
#include "base/text.h"

#define FIELD(name) offsetof(struct settings, name)
#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define LONGEST_CRIU_SECONDS 86400

int settings_read_folder_path(const struct toml_value *value, void *field, struct error *err)
{
    const char *path;
    char **folder = field;

    if (toml_read_string(value, &path, err) < 0)
        return -1;
    *folder = starts_with(path, "~/") ? in_user_home(path + 2) : copy_string(path);
    if (!*folder || **folder != '/')
        return toml_fail(value, err, "must be an absolute path");
    return 0;
}

static int read_depth(const struct toml_value *value, void *field, struct error *err)
{
    if (toml_read_count(value, field, err) < 0)
        return -1;
    if (*(uint64_t *)field > TOML_DEEPEST)
        return toml_fail(value, err, "must be at most %d", TOML_DEEPEST);
    return 0;
}

static int read_substitutes(const struct toml_value *table, void *field, struct error *err)
{
    if (toml_expect(table, TOML_TABLE, "a table of image names", err) < 0)
        return -1;
    for (const struct toml_value *item = table->items; item < table->items + table->count; item++) {
        const char *name;

        if (item->type == TOML_TABLE)
            return toml_fail(item, err, "put a name that holds a dot in quotes");
        if (toml_read_string(item, &name, err) < 0)
            return -1;
        if (!item->key[0] || strpbrk(item->key, "= "))
            return toml_fail(item, err, "is neither an image's name nor a pattern such as \"python:*\"");
        string_list_addf(field, "%s=%s", item->key, name);
    }
    return 0;
}

static int read_registries(const struct toml_value *value, void *field, struct error *err)
{
    const struct string_list *names = field;

    if (toml_read_strings(value, field, err) < 0)
        return -1;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];

        if (!*name || strstr(name, "://") || strpbrk(name, "*@ ") || ends_with(name, "/"))
            return toml_fail(value, err, "must name registries as an image's name does, not as \"%s\"", name);
    }
    return 0;
}

int settings_read_url(const struct toml_value *value, void *field, struct error *err)
{
    const char *url;

    if (toml_read_string(value, &url, err) < 0)
        return -1;
    if ((!starts_with(url, "http://") && !starts_with(url, "https://")) || strpbrk(url, "?#@ "))
        return toml_fail(value, err, "must be an http:// or https:// URL, with no login or query");
    *(char **)field = copy_string(url);
    return 0;
}

static int read_url_or_path(const struct toml_value *value, void *field, struct error *err)
{
    bool is_url = value->type == TOML_STRING && strstr(value->string, "://");

    return is_url ? settings_read_url(value, field, err) : settings_read_folder_path(value, field, err);
}

static int read_host_patterns(const struct toml_value *array, void *field, struct error *err)
{
    struct host_pattern pattern;

    if (toml_read_strings(array, field, err) < 0)
        return -1;
    for (size_t i = 0; i < array->count; i++) {
        if (host_pattern_parse(&pattern, array->items[i].string, err) < 0)
            return toml_fail(&array->items[i], err, "%s", err->message);
    }
    return 0;
}

static int read_hosts(const struct toml_value *table, void *field, struct error *err)
{
    if (toml_expect(table, TOML_TABLE, "a table of names and their addresses", err) < 0)
        return -1;
    for (const struct toml_value *item = table->items; item < table->items + table->count; item++) {
        struct host_pattern name;
        struct host_pattern target;
        const char *address;

        if (item->type == TOML_TABLE)
            return toml_fail(item, err, "put a name that holds a dot in quotes");
        if (toml_read_string(item, &address, err) < 0)
            return -1;
        if (host_pattern_parse(&name, item->key, err) < 0 || name.kind != PATTERN_NAME || name.port != 0)
            return toml_fail(item, err, "is not a host's name");
        if (host_pattern_parse(&target, address, err) < 0 || target.kind != PATTERN_RANGE ||
            strchr(address, '/'))
            return toml_fail(item, err, "must be an address, with or without a :PORT");
        environment_set(field, name.name, address);
    }
    return 0;
}

static int read_ca_bundle(const struct toml_value *value, void *field, struct error *err)
{
    struct network_settings *network = field;

    network->without_ca_bundle = value->type == TOML_BOOLEAN && !value->boolean;
    if (network->without_ca_bundle)
        return 0;
    if (settings_read_folder_path(value, &network->ca_bundle, err) < 0)
        return -1;
    if (access(network->ca_bundle, R_OK) < 0)
        return toml_fail(value, err, "cannot read %s: %s", network->ca_bundle, strerror(errno));
    return 0;
}

int settings_read_text(const struct toml_value *value, void *field, struct error *err)
{
    const char *text;

    if (toml_read_string(value, &text, err) < 0)
        return -1;
    *(char **)field = copy_string(text);
    return 0;
}

static int read_duration(const struct toml_value *value, void *field, struct error *err)
{
    if (toml_read_amount(value, field, err) < 0)
        return -1;
    return *(double *)field > 0 ? 0 : toml_fail(value, err, "must be above 0");
}

static int read_criu(const struct toml_value *value, void *field, struct error *err)
{
    struct settings *settings = field;

    settings->without_criu = value->type == TOML_BOOLEAN && !value->boolean;
    if (settings->without_criu)
        return 0;
    if (toml_expect(value, TOML_STRING, "a path or false", err) < 0)
        return -1;
    return settings_read_folder_path(value, &settings->criu, err);
}

static int read_criu_seconds(const struct toml_value *value, void *field, struct error *err)
{
    if (toml_read_count(value, field, err) < 0)
        return -1;
    return *(uint64_t *)field <= LONGEST_CRIU_SECONDS
               ? 0
               : toml_fail(value, err, "must be at most %d", LONGEST_CRIU_SECONDS);
}

static int read_store_place(const struct toml_value *value, void *field, struct error *err)
{
    const char *place;

    if (toml_read_string(value, &place, err) < 0)
        return -1;
    if (!strstr(place, "://"))
        return settings_read_folder_path(value, field, err);

    const char *bucket = strstr(place, "://") + strlen("://");
    size_t length = strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-._");

    if ((!starts_with(place, "s3://") && !starts_with(place, "gs://")) || length == 0 ||
        (bucket[length] && bucket[length] != '/'))
        return toml_fail(value, err, "must be s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or an absolute path");
    return settings_read_text(value, field, err);
}

static int read_addressing(const struct toml_value *value, void *field, struct error *err)
{
    if (settings_read_text(value, field, err) < 0)
        return -1;
    if (strcmp(value->string, "path") != 0 && strcmp(value->string, "virtual") != 0)
        return toml_fail(value, err, "must be \"path\" or \"virtual\"");
    return 0;
}

/* S3 takes no part under 5 MiB, and Google only multiples of 256 KiB. */
static int read_part_size(const struct toml_value *value, void *field, struct error *err)
{
    const uint64_t *size = field;

    if (toml_read_size(value, field, err) < 0)
        return -1;
    if (*size < 5 * MIB || *size > GIB || *size % MIB != 0)
        return toml_fail(value, err, "must be a whole number of MiB, from 5 MiB to 1 GiB");
    return 0;
}

/* No message repeats the value, which may be a secret that was pasted in. */
static int read_secrets(const struct toml_value *table, void *field, struct error *err)
{
    static const char *const starts[] = {"env:", "file:/", "file:~/", "aws:", "gcp:projects/"};

    if (toml_expect(table, TOML_TABLE, "a table of names and references", err) < 0)
        return -1;
    for (const struct toml_value *item = table->items; item < table->items + table->count; item++) {
        const char *reference = item->type == TOML_STRING ? item->string : "";
        bool is_known = false;

        for (size_t i = 0; i < COUNT_OF(starts); i++)
            is_known |= starts_with(reference, starts[i]) && reference[strlen(starts[i])];
        if (!item->key[0] || item->key[strspn(item->key, NAME_LETTERS)])
            return toml_fail(item, err, "must be a variable's name, of letters, digits and \"_\"");
        if (!is_known)
            return toml_fail(item, err,
                             "must say where the secret is, as \"env:NAME\", \"file:/PATH\", \"aws:ID\" or "
                             "\"gcp:projects/PROJECT/secrets/NAME\"");
        environment_set(field, item->key, reference);
    }
    return 0;
}

static const struct toml_key store_keys[] = {
    {"objects", read_store_place, FIELD(store.objects), NULL},
    {"endpoint", settings_read_url, FIELD(store.endpoint), NULL},
    {"region", settings_read_text, FIELD(store.region), NULL},
    {"profile", settings_read_text, FIELD(store.profile), NULL},
    {"addressing", read_addressing, FIELD(store.addressing), NULL},
    {"part_size", read_part_size, FIELD(store.part_size), NULL},
    {"metadata", toml_read_boolean, FIELD(store.metadata), NULL},
    {"retry_seconds", toml_read_amount, FIELD(store.retry_seconds), NULL},
    {0},
};

static const struct toml_key limits_keys[] = {
    {"file_size", toml_read_size, FIELD(file_size), NULL},
    {"nesting_depth", read_depth, FIELD(nesting_depth), NULL},
    {"body_size", toml_read_size, FIELD(body_size), NULL},
    {"header_size", toml_read_size, FIELD(header_size), NULL},
    {"output_size", toml_read_size, FIELD(output_size), NULL},
    {"bundle_size", toml_read_size, FIELD(bundle_size), NULL},
    {"bundle_files", toml_read_count, FIELD(bundle_files), NULL},
    {0},
};

static const struct toml_key sandbox_keys[] = {
    {"provider", settings_read_text, FIELD(provider), NULL},
    {"memory", toml_read_size, FIELD(limits.memory), NULL},
    {"disk", toml_read_size, FIELD(limits.disk), NULL},
    {"processes", toml_read_count, FIELD(limits.processes), NULL},
    {"cpus", toml_read_amount, FIELD(limits.cpus), NULL},
    {"cgroups", toml_read_boolean, FIELD(use_cgroups), NULL},
    {"allow_nesting", toml_read_boolean, FIELD(allow_nesting), NULL},
    {"criu", read_criu, 0, NULL},
    {"criu_seconds", read_criu_seconds, FIELD(criu_seconds), NULL},
    {"allow_env", toml_read_strings, FIELD(allow_env), NULL},
    {0},
};

static const struct toml_key build_keys[] = {
    {"memory", toml_read_size, FIELD(build_limits.memory), NULL},
    {"disk", toml_read_size, FIELD(build_limits.disk), NULL},
    {"processes", toml_read_count, FIELD(build_limits.processes), NULL},
    {"cpus", toml_read_amount, FIELD(build_limits.cpus), NULL},
    {0},
};

static const struct toml_key images_keys[] = {
    {"offline", toml_read_boolean, FIELD(offline), NULL},
    {"cache_size", toml_read_size, FIELD(cache_size), NULL},
    {"cache_inodes", toml_read_count, FIELD(cache_inodes), NULL},
    {"parallel_fetches", toml_read_count, FIELD(parallel_fetches), NULL},
    {"shared", settings_read_folder_path, FIELD(shared_folder), NULL},
    {"substitutes", read_substitutes, FIELD(substitutes), NULL},
    {0},
};

static const struct toml_key registry_keys[] = {
    {"trusted", read_registries, FIELD(trusted_registries), NULL},
    {"plain_http", read_registries, FIELD(plain_registries), NULL},
    {"mirror", settings_read_url, FIELD(registry_mirror), NULL},
    {"harbor", read_url_or_path, FIELD(harbor_registry), NULL},
    {0},
};

static const struct toml_key network_keys[] = {
    {"allow_private", read_host_patterns, FIELD(network.allow_private), NULL},
    {"hosts", read_hosts, FIELD(network.hosts), NULL},
    {"ca_bundle", read_ca_bundle, FIELD(network), NULL},
    {"connections", toml_read_count, FIELD(network.connections), NULL},
    {0},
};

static const struct toml_key serve_keys[] = {
    {"sandboxes", toml_read_count, FIELD(serve.sandboxes), NULL},
    {"memory_reserve", toml_read_size, FIELD(serve.memory_reserve), NULL},
    {"disk_reserve", toml_read_size, FIELD(serve.disk_reserve), NULL},
    {"queue_length", toml_read_count, FIELD(serve.queue_length), NULL},
    {"queue_seconds", toml_read_amount, FIELD(serve.queue_seconds), NULL},
    {"worlds", toml_read_count, FIELD(serve.worlds), NULL},
    {"lease_seconds", read_duration, FIELD(serve.lease_seconds), NULL},
    {"drain_seconds", toml_read_amount, FIELD(serve.drain_seconds), NULL},
    {"repeat_seconds", toml_read_amount, FIELD(serve.repeat_seconds), NULL},
    {"allowed_hosts", toml_read_strings, FIELD(serve.allowed_hosts), NULL},
    {"allowed_origins", toml_read_strings, FIELD(serve.allowed_origins), NULL},
    {"ports_host", settings_read_text, FIELD(serve.ports_host), NULL},
    {0},
};

static const struct toml_key world_keys[] = {
    {"call_instructions", toml_read_count, FIELD(world.call_instructions), NULL},
    {"call_memory", toml_read_size, FIELD(world.call_memory), NULL},
    {"call_seconds", read_duration, FIELD(world.call_seconds), NULL},
    {"data_size", toml_read_size, FIELD(world.data_size), NULL},
    {"log_size", toml_read_size, FIELD(world.log_size), NULL},
    {"turn_firings", toml_read_count, FIELD(world.turn_firings), NULL},
    {0},
};

static const struct toml_key versions_keys[] = {
    {"largest", toml_read_size, FIELD(largest_version), NULL},
    {"days", toml_read_amount, FIELD(version_days), NULL},
    {0},
};

static const struct toml_key grading_keys[] = {
    {"share_pid_namespace", toml_read_boolean, FIELD(share_pid_namespace), NULL},
    {0},
};

static const struct toml_key judge_keys[] = {
    {"model", settings_read_text, FIELD(judge.model), NULL},
    {"base_url", settings_read_text, FIELD(judge.base_url), NULL},
    {"api", settings_read_text, FIELD(judge.api), NULL},
    {"extra_body", settings_read_text, FIELD(judge.extra_body), NULL},
    {"record_size", toml_read_size, FIELD(judge.record_size), NULL},
    {0},
};

static int read_ray_resources(const struct toml_value *table, void *field, struct error *err)
{
    if (toml_expect(table, TOML_TABLE, "a table of Ray's resources and amounts", err) < 0)
        return -1;
    for (const struct toml_value *item = table->items; item < table->items + table->count; item++) {
        double amount;

        if (toml_read_amount(item, &amount, err) < 0)
            return -1;
        string_list_addf(field, "%s=%.17g", item->key, amount);
    }
    return 0;
}

static const struct toml_key cluster_keys[] = {
    {"address", settings_read_text, FIELD(cluster.address), NULL},
    {"node_parallel", toml_read_count, FIELD(cluster.node_parallel), NULL},
    {"min_nodes", toml_read_count, FIELD(cluster.min_nodes), NULL},
    {"max_nodes", toml_read_count, FIELD(cluster.max_nodes), NULL},
    {"resources", read_ray_resources, FIELD(cluster.resources), NULL},
    {"pass_env", toml_read_strings, FIELD(cluster.pass_env), NULL},
    {"shared_files", toml_read_boolean, FIELD(cluster.shared_files), NULL},
    {"copy_size", toml_read_size, FIELD(cluster.copy_size), NULL},
    {"wait_seconds", read_duration, FIELD(cluster.wait_seconds), NULL},
    {"idle_seconds", toml_read_amount, FIELD(cluster.idle_seconds), NULL},
    {"silence_seconds", read_duration, FIELD(cluster.silence_seconds), NULL},
    {0},
};

const struct toml_key settings_keys[] = {
    {"scratch", settings_read_folder_path, FIELD(scratch), NULL},
    {"limits", NULL, 0, limits_keys},
    {"sandbox", NULL, 0, sandbox_keys},
    {"providers", settings_read_providers, FIELD(providers), NULL},
    {"build", NULL, 0, build_keys},
    {"images", NULL, 0, images_keys},
    {"registry", NULL, 0, registry_keys},
    {"network", NULL, 0, network_keys},
    {"grading", NULL, 0, grading_keys},
    {"judge", NULL, 0, judge_keys},
    {"serve", NULL, 0, serve_keys},
    {"world", NULL, 0, world_keys},
    {"store", NULL, 0, store_keys},
    {"secrets", read_secrets, FIELD(secrets), NULL},
    {"versions", NULL, 0, versions_keys},
    {"cluster", NULL, 0, cluster_keys},
    {0},
};
