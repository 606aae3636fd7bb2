/*
 * A node gets a copy of each path that the run reads, at the same path under a root of its own, so whatever
 * one file says of another stays true. Stored versions travel as a small home of their own.
 */
#include <libgen.h>
#include <string.h>

#include "base/file.h"
#include "base/owned_folder.h"
#include "base/text.h"
#include "rollout/cluster/state.h"
#include "store/versions.h"
#include "world/plan.h"

#define VERSIONS_PREFIX "cluster-versions-"

static void add_path(struct luggage *luggage, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);

    if (real)
        string_list_add(&luggage->paths, real);
}

/* Not all of the bundle, which may be no more than a repository that has a tasks/ folder. Worlds name the
 * data that they use. */
static void add_bundle(struct luggage *luggage, const char *folder)
{
    static const char *const parts[] = {"agents", "apps", "lib", "steps", "worlds"};
    AUTO_FREE char *inner = format_string("%s/task", folder);
    AUTO_FREE char *bundle = bundle_of(inner);

    for (size_t i = 0; strcmp(bundle, inner) != 0 && i < COUNT_OF(parts); i++) {
        AUTO_FREE char *path = format_string("%s/%s", bundle, parts[i]);

        if (access(path, F_OK) == 0)
            string_list_add(&luggage->paths, path);
    }
}

/* Nodes unpack built-in bundles and stored versions for themselves. */
static void add_sources(struct luggage *luggage, const struct string_list *paths, const char *scratch,
                        bool with_bundles)
{
    AUTO_FREE char *bundles = format_string("%s/bundles/", scratch);
    AUTO_FREE char *versions = format_string("%s/versions/", scratch);

    for (size_t i = 0; i < paths->count; i++) {
        if (starts_with(paths->items[i], bundles) || starts_with(paths->items[i], versions))
            continue;
        add_path(luggage, paths->items[i]);
        if (with_bundles)
            add_bundle(luggage, paths->items[i]);
    }
}

/* `start` is the flag up to the agent's name. A command agent's files lie beside its declaration. */
static int add_agent(struct luggage *luggage, const char *start, const char *agent, struct error *err)
{
    const char *file = agent_file(agent);
    AUTO_FREE char *real = file ? realpath(file, NULL) : NULL;
    struct stat status;

    if (!file) {
        string_list_addf(&luggage->flags, "%s%s", start, agent);
        return 0;
    }
    if (!real || stat(real, &status) < 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return error_set(err, ERROR_INPUT, "the agent %s cannot be copied to a cluster; give a file", agent);
    string_list_addf(&luggage->flags, "%s%.*s%s", start, (int)(file - agent), agent, real);
    add_path(luggage, starts_with(agent, "command:") && !S_ISDIR(status.st_mode) ? dirname(real) : real);
    return 0;
}

static int add_agents(struct luggage *luggage, const struct run_options *options, struct error *err)
{
    for (size_t i = 0; i < run_options_agent_count(options); i++) {
        if (add_agent(luggage, "agent=", run_options_agent(options, i), err) < 0)
            return -1;
    }
    for (size_t i = 0; i < options->cast.count; i++) {
        const char *entry = options->cast.items[i];
        const char *agent = strchr(entry, '=') + 1;
        AUTO_FREE char *start = format_string("cast=%.*s", (int)(agent - entry), entry);

        if (add_agent(luggage, start, agent, err) < 0)
            return -1;
    }
    return 0;
}

static void add_flag(struct luggage *luggage, const struct run_options *options, const struct parameter *flag)
{
    static const char *const not_passed[] = {"agent", "cast", "repeats", "parallel", "cluster"};
    AUTO_FREE char *value = parameter_format(flag, options);
    AUTO_FREE char *data = value && strcmp(flag->name, "data") == 0 ? realpath(value, NULL) : NULL;

    for (size_t i = 0; i < COUNT_OF(not_passed); i++) {
        if (strcmp(flag->name, not_passed[i]) == 0)
            return;
    }
    if (flag->type == PARAMETER_LIST) {
        const struct string_list *list = (const void *)((const char *)options + flag->offset);

        for (size_t i = 0; i < list->count; i++)
            string_list_addf(&luggage->flags, "%s=%s", flag->name, list->items[i]);
    } else if (value) {
        string_list_addf(&luggage->flags, "%s=%s", flag->name, data ? data : value);
    }
}

static int add_versions(struct luggage *luggage, const struct cluster_order *order, struct error *err)
{
    const struct versions *versions = task_source_versions(order->source);
    const char *scratch = order->settings->scratch;

    if (!versions_any_found(versions))
        return 0;
    owned_folder_sweep(scratch, VERSIONS_PREFIX, remove_tree);
    luggage->versions_lock = owned_folder_create(scratch, VERSIONS_PREFIX, &luggage->versions, err);
    if (luggage->versions_lock < 0)
        return -1;
    string_list_add(&luggage->paths, luggage->versions);
    return versions_copy_found(versions, luggage->versions, err);
}

int luggage_pack(struct luggage *luggage, const struct cluster_order *order, struct error *err)
{
    const struct string_list *targets = task_source_places(order->source);
    AUTO_FREE char *scratch = realpath(order->settings->scratch, NULL);

    if (!scratch)
        return error_errno(err, "cannot open %s", order->settings->scratch);
    for (size_t i = 0; i < targets->count; i++)
        string_list_addf(&luggage->flags, "target=%s", targets->items[i]);
    for (const struct parameter *flag = run_parameters; flag->name; flag++)
        add_flag(luggage, order->options, flag);
    if (add_agents(luggage, order->options, err) < 0)
        return -1;
    add_sources(luggage, task_source_paths(order->source), scratch, true);
    add_sources(luggage, task_source_world_paths(order->source), scratch, false);
    if (order->settings->cluster.shared_files)
        string_list_free(&luggage->paths);
    return add_versions(luggage, order, err);
}

/* Where a path of the driver's starts in a flag, or NULL. */
static const char *path_in(const char *flag)
{
    const char *value = strchr(flag, '=') + 1;

    if (starts_with(flag, "agent="))
        return agent_file(value);
    if (starts_with(flag, "cast="))
        return agent_file(strchr(value, '=') + 1);
    return (starts_with(flag, "target=") || starts_with(flag, "data=")) && value[0] == '/' ? value : NULL;
}

json_t *luggage_flags(const struct luggage *luggage, const struct settings *settings, const char *root)
{
    json_t *flags = json_array();

    for (size_t i = 0; i < luggage->flags.count; i++) {
        const char *flag = luggage->flags.items[i];
        const char *path = settings->cluster.shared_files ? NULL : path_in(flag);
        AUTO_FREE char *moved = path ? format_string("%.*s%s%s", (int)(path - flag), flag, root, path) : NULL;

        json_array_append_new(flags, json_from_text(moved ? moved : flag));
    }
    return flags;
}

static bool is_passed_on(const struct settings *settings, const char *name)
{
    static const char *const starts[] = {"OPENAI_",       "ANTHROPIC_",      "LITELLM_",
                                         "ROLLCAGE_A2A_", "ROLLCAGE_JUDGE_", "ROLLCAGE_PROXY_"};
    AUTO_FREE char *reference = format_string("=env:%s", name);

    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (starts_with(name, starts[i]))
            return true;
    }
    /* Nodes have the run's token, and no use for that of the driver's server. */
    for (size_t i = 0; i < settings->secrets.count; i++) {
        const char *entry = settings->secrets.items[i];

        if (ends_with(entry, reference) && !starts_with(entry, "ROLLCAGE_TOKEN="))
            return true;
    }
    return string_list_has(&settings->allow_env, name) || string_list_has(&settings->cluster.pass_env, name);
}

json_t *luggage_variables(const struct settings *settings)
{
    json_t *variables = json_object();

    for (char **entry = environ; *entry; entry++) {
        AUTO_FREE char *name = copy_bytes(*entry, strcspn(*entry, "="));

        if ((*entry)[strlen(name)] && is_passed_on(settings, name))
            json_object_set_new(variables, name, json_from_text(*entry + strlen(name) + 1));
    }
    if (settings->offline)
        json_object_set_new(variables, "ROLLCAGE_OFFLINE", json_string("1"));
    return variables;
}

void luggage_free(struct luggage *luggage)
{
    struct error ignored;

    if (luggage->versions) {
        remove_tree(AT_FDCWD, luggage->versions, &ignored);
        close_fd(&luggage->versions_lock);
    }
    free(luggage->versions);
    string_list_free(&luggage->flags);
    string_list_free(&luggage->paths);
}
