/*
 * A Harbor task as steps. Those in brackets are there only when the task needs them.
 *
 *   shared:   main, [load], [setup], agent, [run...], [grade]
 *   separate: main, [load], [setup], agent, [run...], grader, [load], [setup], collect, grade
 *
 * A task with a world has `world` before those, and one with a world or checks has the grade step `score`
 * after them. With no sandbox there is only `agent` between.
 */
#include "task/harbor_steps.h"

#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "image/image.h"
#include "task/checks.h"
#include "task/compose/compose.h"
#include "task/graph/graph.h"
#include "task/waivers.h"
#include "world/world.h"

#define ARTIFACTS_FOLDER "/logs/artifacts"

struct step *harbor_add_step(struct task *task, enum step_type type, const char *id, const char *sandbox,
                             const char *user)
{
    struct step *step = task_add_step(task, type, id);

    step->sandbox = copy_string(sandbox);
    step->user = copy_string(user);
    return step;
}

/* One of the two is NULL. */
struct image_source {
    const char *image;
    const char *context;
    const struct compose *compose; /* If it is the image of this project's `main`. */
};

static struct image_source agents_image(const struct harbor_task *harbor, const struct harbor_row *row)
{
    const struct compose_service *main = compose_find(harbor->compose, MAIN_SERVICE);
    const char *image = main ? main->image : harbor->config.environment.image;

    if (row && row->image)
        return (struct image_source){row->image, NULL, harbor->compose};
    if (harbor->context)
        return (struct image_source){NULL, harbor->context, harbor->compose};
    return (struct image_source){image ? image : HOST_IMAGE, NULL, harbor->compose};
}

static struct sandbox_step *add_sandbox(struct task *task, const char *id, const struct harbor_task *harbor,
                                        const struct harbor_environment *environment,
                                        struct image_source source)
{
    struct step *step = source.compose ? compose_add_steps(source.compose, &harbor->config, id, task)
                                       : task_add_step(task, STEP_SANDBOX, id);
    struct sandbox_step *start = &step->start;

    start->image = copy_string(source.image);
    start->context = copy_string(source.context);
    /* Harbor gives a verifier's build the same time as the agent's. */
    start->build_timeout = harbor->config.environment.build_timeout;
    start->entrypoint_wait = harbor->config.entrypoint_wait;
    if (environment->workdir) {
        free(start->workdir);
        start->workdir = copy_string(environment->workdir);
    }
    if (!start->workdir && start->image && strcmp(start->image, HOST_IMAGE) == 0)
        start->workdir = copy_string(HOST_WORKDIR);
    environment_merge(&start->env, &environment->env.variables);
    /* Even without a grader, since the agent may write to /logs/artifacts. */
    start->graded = true;

    if (!source.compose)
        start->limits = harbor->folder.settings->limits;
    if (environment->memory)
        start->limits.memory = environment->memory;
    if (environment->storage)
        start->limits.disk = environment->storage;
    if (environment->cpus > 0)
        start->limits.cpus = environment->cpus;
    if (harbor->config.processes)
        start->limits.processes = harbor->config.processes;
    return start;
}

void harbor_add_load(struct task *task, const char *id, const char *sandbox, const struct file_tree *files,
                     const char *folder)
{
    if (files->count == 0)
        return;

    struct load_step *load = &harbor_add_step(task, STEP_LOAD, id, sandbox, ROOT_USER)->load;

    file_tree_copy(&load->files, files);
    load->folder = copy_string(folder);
}

void harbor_copy_with_row(struct file_tree *copy, const struct file_tree *tree, const struct harbor_row *row)
{
    file_tree_copy(copy, tree);
    for (size_t i = 0; row && tree->count > 0 && i < row->data.count; i++) {
        const struct tree_entry *entry = &row->data.entries[i];

        if (S_ISREG(entry->mode))
            file_tree_put(copy, entry->path, entry->mode, entry->content, entry->size);
    }
}

static void add_setup(struct task *task, const char *sandbox, const char *role,
                      const struct harbor_task *harbor, const struct harbor_row *row)
{
    if (!row || harbor->setup.count == 0)
        return;

    AUTO_FREE char *load_id = format_string("load-setup-%s", role);
    AUTO_FREE char *id = format_string("setup-%s", role);
    struct load_step *load = &harbor_add_step(task, STEP_LOAD, load_id, sandbox, ROOT_USER)->load;

    harbor_copy_with_row(&load->files, &harbor->setup, row);
    load->folder = copy_string(SETUP_FOLDER);
    for (size_t i = 0; i < row->path_count; i++) {
        AUTO_FREE char *path_id = format_string("load-path-%s-%zu", role, i + 1);

        harbor_add_load(task, path_id, sandbox, &row->paths[i].files, row->paths[i].folder);
    }

    struct step *step = harbor_add_step(task, STEP_SETUP, id, sandbox, ROOT_USER);

    step->timeout = harbor->config.dataset.setup_timeout;
    step->setup.role = role;
}

void harbor_add_health(struct task *task, const char *id, const char *sandbox, const char *user,
                       const struct image_healthcheck *check)
{
    if (check->test.count == 0)
        return;

    struct step *step = harbor_add_step(task, STEP_HEALTH, id, sandbox, user);

    step->health = *check;
    step->health.test = (struct string_list){0};
    string_list_extend(&step->health.test, &check->test);
}

static void add_main(struct task *task, const struct harbor_task *harbor, const struct harbor_row *row)
{
    add_sandbox(task, MAIN, harbor, &harbor->config.environment, agents_image(harbor, row));
    harbor_add_load(task, "load", MAIN, &harbor->environment, NULL);
    for (size_t i = 0; row && i < row->load_count; i++) {
        AUTO_FREE char *id = format_string("load-row-%zu", i + 1);

        harbor_add_load(task, id, MAIN, &row->loads[i].files, row->loads[i].folder);
    }
    add_setup(task, MAIN, "agent", harbor, row);
    harbor_add_health(task, "health", MAIN, NULL, &harbor->config.environment.health);
}

void harbor_fill_agent(struct agent_step *agent, const struct harbor_task *harbor,
                       const struct harbor_row *row, const char *role)
{
    agent->instruction = copy_string(row && row->instruction ? row->instruction : harbor->instruction);
    agent->instruction_line = harbor->instruction_line;
    if (harbor->world.plan)
        agent->role = copy_string(role ? role : DEFAULT_ROLE);
    agent->solution_calls = json_incref(harbor->world.solution_calls);
    harbor_copy_with_row(&agent->solution, &harbor->solution, row);
    string_list_extend(&agent->solution_env, &harbor->config.solution_env.variables);
    agent->mcp_servers = json_incref(harbor->config.mcp_servers);
    agent->skills_folder = copy_string(harbor->config.environment.skills_folder);
}

static void add_agent(struct task *task, const char *sandbox, const struct harbor_task *harbor,
                      const struct harbor_row *row)
{
    struct step *step = harbor_add_step(task, STEP_AGENT, "agent", sandbox, harbor->config.agent.user);

    step->timeout = harbor->config.agent.timeout;
    harbor_fill_agent(&step->agent, harbor, row, harbor->config.world.role);
}

/* Those of the sidecars, or those of main. */
static void add_hooks(struct task *task, const struct harbor_config *config, bool of_sidecars)
{
    for (size_t i = 0; i < config->hook_count; i++) {
        const struct toml_value *service = config->hooks[i].service;

        if (of_sidecars != (service != NULL))
            continue;

        AUTO_FREE char *id = format_string("hook-%zu", i + 1);
        AUTO_FREE char *sandbox = compose_step_id(MAIN, service ? service->string : MAIN_SERVICE);
        struct step *step = harbor_add_step(task, STEP_RUN, id, sandbox, config->hooks[i].user);

        step->timeout = config->hooks[i].timeout;
        step->fields = json_pack("{s:s}", "command", config->hooks[i].command);
        step->tolerated = true;
    }
}

static bool names_artifacts_folder(const struct harbor_config *config)
{
    for (size_t i = 0; i < config->artifact_count; i++) {
        const char *source = config->artifacts[i].source;

        if (!config->artifacts[i].service &&
            (strcmp(source, ARTIFACTS_FOLDER) == 0 || strcmp(source, ARTIFACTS_FOLDER "/") == 0))
            return true;
    }
    return false;
}

static void add_artifact(struct collect_step *collect, const struct harbor_artifact *given)
{
    struct artifact *artifact = &collect->artifacts[collect->artifact_count++];

    artifact->path = copy_string(given->source);
    string_list_extend(&artifact->exclude, &given->exclude);
}

/* After main's, so that the agent can neither change a sidecar any longer nor plant a file in its artifact's
 * place. */
static void add_sidecars_evidence(struct task *task, const struct harbor_config *config)
{
    add_hooks(task, config, true);
    for (size_t i = 0; i < config->artifact_count; i++) {
        if (!config->artifacts[i].service)
            continue;

        AUTO_FREE char *id = format_string("collect-%zu", i + 1);
        struct collect_step *collect = &harbor_add_step(task, STEP_COLLECT, id, GRADER, NULL)->collect;

        collect->from = compose_step_id(MAIN, config->artifacts[i].service->string);
        collect->artifacts = allocate(sizeof *collect->artifacts);
        add_artifact(collect, &config->artifacts[i]);
    }
}

static void add_collect(struct task *task, const struct harbor_config *config)
{
    struct collect_step *collect = &harbor_add_step(task, STEP_COLLECT, "collect", GRADER, NULL)->collect;

    collect->from = copy_string(MAIN);
    collect->ends_source = true;
    collect->artifacts = allocate((config->artifact_count + 1) * sizeof *collect->artifacts);
    /* A task that names this folder itself does so to exclude something from it. */
    if (!names_artifacts_folder(config))
        collect->artifacts[collect->artifact_count++].path = copy_string(ARTIFACTS_FOLDER);
    for (size_t i = 0; i < config->artifact_count; i++) {
        if (!config->artifacts[i].service)
            add_artifact(collect, &config->artifacts[i]);
    }
    add_sidecars_evidence(task, config);
}

static void add_grader_sandbox(struct task *task, const struct harbor_task *harbor,
                               const struct harbor_row *row)
{
    const struct harbor_config *config = &harbor->config;
    const struct harbor_environment *environment =
        config->has_verifier_environment ? &config->verifier_environment : &config->environment;
    const struct image_source own = {config->verifier_environment.image, harbor->tests_context, NULL};
    bool has_own = own.image || own.context;

    add_sandbox(task, GRADER, harbor, environment, has_own ? own : agents_image(harbor, row))
        ->tests_in_image = harbor->tests_in_image;
    /* With no image of its own, the grader starts from what the agent started from. */
    if (!has_own)
        harbor_add_load(task, "load-grader", GRADER, &harbor->environment, NULL);
    add_setup(task, GRADER, "grader", harbor, row);
    add_collect(task, config);
}

static void add_grade(struct task *task, const struct harbor_task *harbor, const struct harbor_row *row)
{
    const struct harbor_config *config = &harbor->config;

    struct step *step =
        harbor_add_step(task, STEP_GRADE, "grade", config->separate ? GRADER : MAIN, config->verifier.user);

    step->timeout = config->verifier.timeout;
    checks_add_tests(&step->grade.checks, config->round_name ? config->round_name : TESTS_CHECK,
                     &harbor->tests, row, harbor->reward_key);
    string_list_extend(&step->grade.env, &config->verifier_env.variables);
}

/* Each environment has a baseline, which [agent] and [verifier] replace for their own steps. */
static const struct network_policy *network_of(const struct harbor_task *harbor, const struct step *step)
{
    const struct harbor_config *config = &harbor->config;
    bool is_graders = starts_with(step->sandbox ? step->sandbox : step->id, GRADER);

    if (harbor->override.from_user)
        return &harbor->override;
    if (step->type == STEP_AGENT && config->agent.network.is_set)
        return &config->agent.network.policy;
    if (step->type == STEP_GRADE && config->verifier.network.is_set)
        return &config->verifier.network.policy;
    if (is_graders && config->has_verifier_environment)
        return &config->verifier_environment.network.policy;
    return &config->environment.network.policy;
}

static void hash_manifest(const json_t *manifest, char version[HASH_SIZE])
{
    AUTO_FREE char *text = json_to_string(manifest);

    hash_bytes(text, strlen(text), version);
}

void harbor_fill_world(struct world_step *world, const struct harbor_task *harbor,
                       const struct harbor_row *row)
{
    world->plan = plan_retain(harbor->world.plan);
    world->folder = copy_string(harbor->folder.path);
    hash_manifest(harbor->folder.manifest, world->folder_version);
    file_tree_copy(&world->code, &harbor->world.code);
    world->main = harbor->world.main;
    world->variant = row ? row->variant : 0;
}

static bool checks_need_sandbox(const struct check_list *checks)
{
    for (size_t i = 0; i < checks->count; i++) {
        if (check_needs_sandbox(&checks->items[i]))
            return true;
    }
    return false;
}

static void add_score(struct task *task, const struct harbor_task *harbor, const struct harbor_row *row)
{
    const struct harbor_config *config = &harbor->config;
    const char *sandbox = config->separate ? GRADER : MAIN;
    struct step *step =
        harbor_add_step(task, STEP_GRADE, "score", checks_need_sandbox(&harbor->checks) ? sandbox : NULL,
                        config->verifier.user);

    step->timeout = config->verifier.timeout;
    checks_copy(&step->grade.checks, &harbor->checks, row);
    string_list_extend(&step->grade.env, &config->verifier_env.variables);
}

/* Where a test.sh runs, the reward key chooses within its reward file instead. */
static void set_scoring(struct task *task, const struct harbor_task *harbor)
{
    const char *key = harbor->reward_key;

    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        for (size_t i = 0; step->type == STEP_GRADE && i < step->grade.checks.count; i++)
            key = json_object_get(step->grade.checks.items[i].keys, "reward_key") ? NULL : key;
    }
    task->scoring = (struct scoring){
        .combine = harbor->config.combine,
        .reward_key = copy_string(key),
        .floor = harbor->config.floor,
        .reports_reward_file = harbor->graded && !harbor->world.plan && harbor->checks.count == 0,
    };
}

static void set_version(struct task *task, const struct harbor_task *harbor, const struct harbor_row *row)
{
    task->manifest = json_deep_copy(harbor->folder.manifest);
    if (row)
        json_object_set_new(task->manifest, "(row)", json_string(row->hash));
    hash_manifest(task->manifest, task->version);
}

void harbor_add_work(struct task *task, const struct harbor_task *harbor, const char *sandbox,
                     const struct harbor_row *row)
{
    add_agent(task, sandbox, harbor, row);
    add_hooks(task, &harbor->config, false);
    if (harbor->config.separate && (harbor->graded || checks_need_sandbox(&harbor->checks)))
        add_grader_sandbox(task, harbor, row);
    else
        add_hooks(task, &harbor->config, true);
    if (harbor->graded)
        add_grade(task, harbor, row);
    if (harbor->world.plan || harbor->checks.count > 0)
        add_score(task, harbor, row);
}

void harbor_set_networks(struct task *task, size_t first, const struct harbor_task *harbor)
{
    for (struct step *step = task->steps + first; step < task->steps + task->step_count; step++)
        network_policy_copy(&step->network, network_of(harbor, step));
}

static void add_steps(struct task *task, const struct harbor_task *harbor, const struct harbor_row *row)
{
    bool has_sandbox = harbor->world.has_sandbox;

    if (harbor->world.plan)
        harbor_fill_world(&task_add_step(task, STEP_WORLD, "world")->world, harbor, row);
    if (has_sandbox)
        add_main(task, harbor, row);
    if (harbor->round_count == 0)
        harbor_add_work(task, harbor, has_sandbox ? MAIN : NULL, row);
    harbor_set_networks(task, 0, harbor);
    for (size_t i = 0; i < harbor->round_count; i++)
        harbor_add_round(task, &harbor->rounds[i], i == 0, i + 1 == harbor->round_count);
    task->has_rounds = harbor->round_count > 0;
}

struct task *harbor_make_task(const struct harbor_task *harbor, const char *name,
                              const struct harbor_row *row, struct error *err)
{
    struct task *task = task_new(name);

    task->row = row ? json_incref(row->columns) : NULL;
    if (!harbor->graph) {
        add_steps(task, harbor, row);
    } else if (graph_add_steps(harbor->graph, row, task, err) < 0) {
        task_release(task);
        return NULL;
    }
    string_list_extend(&task->warnings, &harbor->folder.warnings);
    task->waivers = waivers_to_json(harbor->config.waivers);
    set_scoring(task, harbor);
    set_version(task, harbor, row);
    return task;
}
