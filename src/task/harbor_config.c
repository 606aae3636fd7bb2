/* Every key of task.toml, as of Harbor 0.26, and Rollcage's own. */
#include "task/harbor_config.h"

#include <math.h>
#include <string.h>

#include "task/harbor_services.h"
#include "task/harbor_values.h"
#include "task/row_image.h"
#include "task/waivers.h"

#define VERIFIER_SECONDS 600
#define HOOK_SECONDS 60
#define BUILD_SECONDS 600
#define SETUP_SECONDS 600
#define ENTRYPOINT_SECONDS 5

#define CONFIG(name) offsetof(struct harbor_config, name)
#define ENVIRONMENT(name) offsetof(struct harbor_environment, name)

static const struct toml_key environment_keys[] = {
    {"docker_image", harbor_read_optional, ENVIRONMENT(image), NULL},
    {"workdir", harbor_read_workdir, ENVIRONMENT(workdir), NULL},
    {"env", harbor_read_texts, ENVIRONMENT(env.table), NULL},
    {"cpus", toml_read_amount, ENVIRONMENT(cpus), NULL},
    {"memory_mb", harbor_read_megabytes, ENVIRONMENT(memory), NULL},
    {"memory", harbor_read_old_size, ENVIRONMENT(memory), NULL},
    {"storage_mb", harbor_read_megabytes, ENVIRONMENT(storage), NULL},
    {"storage", harbor_read_old_size, ENVIRONMENT(storage), NULL},
    {"network_mode", harbor_keep_value, ENVIRONMENT(network.mode), NULL},
    {"allowed_hosts", harbor_keep_value, ENVIRONMENT(network.allowed_hosts), NULL},
    {"allow_internet", harbor_keep_value, ENVIRONMENT(network.allow_internet), NULL},
    {"os", harbor_check_os, 0, NULL},
    {"build_timeout_sec", harbor_read_seconds, ENVIRONMENT(build_timeout), NULL},
    {"gpus", harbor_refuse_if_set, 0, NULL},
    {"gpu_types", harbor_refuse_if_set, 0, NULL},
    {"tpu", harbor_refuse_if_set, 0, NULL},
    {"mcp_servers", harbor_keep_value, ENVIRONMENT(mcp_servers), NULL},
    {"skills_dir", harbor_read_optional, ENVIRONMENT(skills_folder), NULL},
    {"healthcheck", harbor_read_healthcheck, ENVIRONMENT(health), NULL},
    {0},
};

static const struct toml_key hook_keys[] = {
    {"command", toml_read_string, offsetof(struct harbor_hook, command), NULL},
    {"timeout_sec", harbor_read_seconds, offsetof(struct harbor_hook, timeout), NULL},
    {"user", harbor_read_user, offsetof(struct harbor_hook, user), NULL},
    {"service", harbor_read_service, offsetof(struct harbor_hook, service), NULL},
    {0},
};

static const struct toml_key artifact_keys[] = {
    {"source", harbor_read_path, offsetof(struct harbor_artifact, source), NULL},
    {"destination", harbor_keep_value, offsetof(struct harbor_artifact, destination), NULL},
    {"exclude", toml_read_strings, offsetof(struct harbor_artifact, exclude), NULL},
    {"service", harbor_read_service, offsetof(struct harbor_artifact, service), NULL},
    {0},
};

static int read_hooks(const struct toml_value *array, void *target, struct error *err)
{
    struct harbor_config *config = target;

    if (toml_expect(array, TOML_ARRAY, "an array of tables, written [[verifier.collect]]", err) < 0)
        return -1;
    for (size_t i = 0; i < array->count; i++) {
        config->hooks = grow_array(config->hooks, config->hook_count, sizeof *config->hooks);

        struct harbor_hook *hook = &config->hooks[config->hook_count++];

        hook->timeout = HOOK_SECONDS;
        if (toml_read_table(&array->items[i], hook_keys, hook, err) < 0)
            return -1;
        if (!hook->command)
            return toml_fail(&array->items[i], err, "needs a command");
    }
    return 0;
}

static int read_artifacts(const struct toml_value *array, void *target, struct error *err)
{
    struct harbor_config *config = target;

    if (toml_expect(array, TOML_ARRAY, "an array", err) < 0)
        return -1;
    for (size_t i = 0; i < array->count; i++) {
        config->artifacts = grow_array(config->artifacts, config->artifact_count, sizeof *config->artifacts);

        struct harbor_artifact *artifact = &config->artifacts[config->artifact_count++];
        const struct toml_value *item = &array->items[i];

        if (item->type == TOML_TABLE ? toml_read_table(item, artifact_keys, artifact, err) < 0
                                     : harbor_read_path(item, &artifact->source, err) < 0)
            return -1;
        if (!artifact->source)
            return toml_fail(item, err, "needs a source");
    }
    return 0;
}

static int read_grading_mode(const struct toml_value *value, void *field, struct error *err)
{
    const char *mode;
    bool *separate = field;

    if (toml_read_string(value, &mode, err) < 0)
        return -1;
    *separate = strcmp(mode, "separate") == 0;
    if (!*separate && strcmp(mode, "shared") != 0)
        return toml_fail(value, err, "must be \"shared\" or \"separate\"");
    if (!*separate && toml_get(value->parent, "environment"))
        return toml_fail(value, err, "\"shared\" conflicts with [verifier.environment]; remove one of them");
    return 0;
}

static const struct toml_key agent_keys[] = {
    {"timeout_sec", harbor_read_seconds, CONFIG(agent.timeout), NULL},
    {"user", harbor_read_user, CONFIG(agent.user), NULL},
    {"network_mode", harbor_keep_value, CONFIG(agent.network.mode), NULL},
    {"allowed_hosts", harbor_keep_value, CONFIG(agent.network.allowed_hosts), NULL},
    {0},
};

static const struct toml_key verifier_keys[] = {
    {"timeout_sec", harbor_read_seconds, CONFIG(verifier.timeout), NULL},
    {"user", harbor_read_user, CONFIG(verifier.user), NULL},
    {"network_mode", harbor_keep_value, CONFIG(verifier.network.mode), NULL},
    {"allowed_hosts", harbor_keep_value, CONFIG(verifier.network.allowed_hosts), NULL},
    {"env", harbor_read_texts, CONFIG(verifier_env.table), NULL},
    {"environment_mode", read_grading_mode, CONFIG(separate), NULL},
    {"environment", NULL, CONFIG(verifier_environment), environment_keys},
    {"collect", read_hooks, 0, NULL},
    {0},
};

static const struct toml_key solution_keys[] = {
    {"env", harbor_read_texts, CONFIG(solution_env.table), NULL},
    {0},
};

static const struct toml_key rollcage_keys[] = {
    {"reward_key", toml_read_string, CONFIG(reward_key), NULL},
    {"floor", toml_read_number, CONFIG(floor), NULL},
    {"combine", scores_read_combination, CONFIG(combine), NULL},
    {"processes", toml_read_count, CONFIG(processes), NULL},
    {"entrypoint_wait_sec", toml_read_amount, CONFIG(entrypoint_wait), NULL},
    {"waiver", waivers_read, CONFIG(waivers), NULL},
    {0},
};

static const struct toml_key dataset_keys[] = {
    {"file", toml_read_string, CONFIG(dataset.file), NULL},
    {"id", toml_read_string, CONFIG(dataset.id), NULL},
    {"source", toml_read_string, CONFIG(dataset.source), NULL},
    {"files", harbor_read_texts, CONFIG(dataset.files), NULL},
    {"required", toml_read_strings, CONFIG(dataset.required), NULL},
    {"image", row_image_read_rules, CONFIG(dataset.image), NULL},
    {"paths", toml_read_strings, CONFIG(dataset.paths), NULL},
    {"setup_timeout_sec", harbor_read_seconds, CONFIG(dataset.setup_timeout), NULL},
    {0},
};

static int read_rounds(const struct toml_value *array, void *field, struct error *err)
{
    if (toml_expect(array, TOML_ARRAY, "an array of tables, written [[steps]]", err) < 0)
        return -1;
    return array->count > 0 ? harbor_keep_value(array, field, err) : 0;
}

static int check_strategy(const struct toml_value *value, void *field, struct error *err)
{
    (void)field;
    if (value->string &&
        (!value->string[0] || strcmp(value->string, "mean") == 0 || strcmp(value->string, "final") == 0))
        return 0;
    return toml_fail(value, err, "must be \"mean\" or \"final\"");
}

static const struct toml_key round_keys[] = {
    {"name", toml_read_string, CONFIG(round_name), NULL},
    {"agent", NULL, 0, agent_keys},
    {"verifier", NULL, 0, verifier_keys},
    {"min_reward", harbor_keep_value, CONFIG(min_reward), NULL},
    {"healthcheck", harbor_read_healthcheck, CONFIG(round_health), NULL},
    {"artifacts", read_artifacts, 0, NULL},
    {0},
};

static const struct toml_key task_keys[] = {
    {"environment", NULL, CONFIG(environment), environment_keys},
    {"agent", NULL, 0, agent_keys},
    {"verifier", NULL, 0, verifier_keys},
    {"solution", NULL, 0, solution_keys},
    {"artifacts", read_artifacts, 0, NULL},
    {"rollcage", NULL, 0, rollcage_keys},
    {"dataset", NULL, 0, dataset_keys},
    {"world", harbor_keep_value, CONFIG(world.value), NULL},
    {"role", toml_read_string, CONFIG(world.role), NULL},
    {"variants", toml_read_count, CONFIG(world.variants), NULL},
    {"modules", toml_read_anything, 0, NULL}, /* modules_read() checks it. */
    {"python", toml_read_anything, 0, NULL},  /* The language checks it. */
    {"check", harbor_keep_value, CONFIG(checks), NULL},
    {"step", harbor_keep_value, CONFIG(graph), NULL},
    {"schema_version", toml_read_anything, 0, NULL},
    {"version", toml_read_anything, 0, NULL},
    {"task", toml_read_anything, 0, NULL},
    {"metadata", toml_read_anything, 0, NULL},
    {"source", toml_read_anything, 0, NULL},
    {"steps", read_rounds, CONFIG(rounds), NULL},
    {"multi_step_reward_strategy", check_strategy, 0, NULL},
    {0},
};

static int read_keys(struct harbor_config *config, const struct toml_value *root, struct error *err)
{
    *config = (struct harbor_config){
        .environment.build_timeout = BUILD_SECONDS,
        .agent.timeout = INFINITY,
        .verifier.timeout = VERIFIER_SECONDS,
        .entrypoint_wait = ENTRYPOINT_SECONDS,
        .dataset.setup_timeout = SETUP_SECONDS,
    };
    if (toml_read_table(root, task_keys, config, err) < 0)
        return -1;
    config->dataset.table = toml_get(root, "dataset");
    config->has_verifier_environment = toml_get(toml_get(root, "verifier"), "environment") != NULL;
    config->separate |= config->has_verifier_environment;
    return 0;
}

static int resolve(struct harbor_config *config, const struct settings *settings, struct error *err)
{
    struct harbor_network *networks[] = {&config->environment.network, &config->agent.network,
                                         &config->verifier.network, &config->verifier_environment.network};
    struct harbor_env *envs[] = {&config->environment.env, &config->solution_env, &config->verifier_env,
                                 &config->verifier_environment.env};

    for (size_t i = 0; i < COUNT_OF(networks); i++) {
        if (harbor_resolve_network(networks[i], err) < 0)
            return -1;
        /* The open default is Harbor's, and Harbor has no worlds. */
        if (config->world.value && !networks[i]->is_set)
            networks[i]->policy.mode = NETWORK_NONE;
    }
    for (size_t i = 0; i < COUNT_OF(envs); i++) {
        if (harbor_resolve_env(envs[i], settings, err) < 0)
            return -1;
    }
    if (config->environment.mcp_servers &&
        !(config->mcp_servers = harbor_read_mcp_servers(config->environment.mcp_servers, settings, err)))
        return -1;
    return 0;
}

int harbor_config_read(struct harbor_config *config, struct toml_value *root, const struct settings *settings,
                       struct error *err)
{
    *config = (struct harbor_config){0};

    int result = root ? read_keys(config, root, err) : -1;

    config->root = root;
    return result < 0 ? -1 : resolve(config, settings, err);
}

static void forget_network(struct harbor_phase *phase, const struct toml_value *table)
{
    if (toml_get(table, "network_mode") || toml_get(table, "allowed_hosts"))
        phase->network = (struct harbor_network){0};
}

/* A round's keys are read over the task's. Its hooks, artifacts and variables add to those. */
int harbor_config_read_round(struct harbor_config *config, const struct harbor_config *task,
                             const struct toml_value *round, const struct settings *settings,
                             struct error *err)
{
    const struct toml_value *verifier = toml_get(round, "verifier");

    if (read_keys(config, task->root, err) < 0)
        return -1;
    forget_network(&config->agent, toml_get(round, "agent"));
    forget_network(&config->verifier, verifier);
    /* Harbor gives a round the default, and never the task's. */
    config->verifier.timeout = VERIFIER_SECONDS;
    config->verifier_env.table = NULL;
    string_list_extend(&config->verifier_env.variables, &task->verifier_env.variables);
    if (toml_get(verifier, "environment")) {
        string_list_free(&config->verifier_environment.health.test);
        config->verifier_environment = (struct harbor_environment){0};
        config->has_verifier_environment = config->separate = true;
    }
    return toml_read_table(round, round_keys, config, err) < 0 ? -1 : resolve(config, settings, err);
}

void harbor_config_free(struct harbor_config *config)
{
    for (size_t i = 0; i < config->hook_count; i++)
        free(config->hooks[i].user);
    for (size_t i = 0; i < config->artifact_count; i++)
        string_list_free(&config->artifacts[i].exclude);
    string_list_free(&config->dataset.required);
    string_list_free(&config->dataset.paths);
    string_list_free(&config->environment.health.test);
    string_list_free(&config->verifier_environment.health.test);
    string_list_free(&config->round_health.test);
    json_decref(config->mcp_servers);
    free(config->hooks);
    free(config->artifacts);
    free(config->agent.user);
    free(config->verifier.user);
    string_list_free(&config->environment.env.variables);
    string_list_free(&config->solution_env.variables);
    string_list_free(&config->verifier_env.variables);
    string_list_free(&config->verifier_environment.env.variables);
    network_policy_free(&config->environment.network.policy);
    network_policy_free(&config->agent.network.policy);
    network_policy_free(&config->verifier.network.policy);
    network_policy_free(&config->verifier_environment.network.policy);
    toml_free(config->root);
}
