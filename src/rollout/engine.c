#include "rollout/engine.h"

#include <string.h>

#include "agent/casting.h"
#include "base/fiber.h"
#include "base/file.h"
#include "rollout/journal.h"
#include "rollout/journal_fetch.h"
#include "store/bucket/unsent.h"
#include "store/catalog.h"
#include "task/group.h"
#include "task/images.h"

/* Offloaded. Only a regular file is hashed, since a pipe can be read once. If it is unreadable, the agent
 * says so. */
static int hash_script(void *argument, struct error *err)
{
    struct player *player = argument;
    struct stat status;

    if (stat(player->script, &status) < 0 || !S_ISREG(status.st_mode))
        return 0;

    AUTO_FD int fd = open(player->script, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? 0 : hash_fd(fd, player->script_hash, err);
}

static int open_agents(struct engine *engine, const struct run_options *options, struct plan *plan,
                       struct error *err)
{
    plan->player_count = run_options_agent_count(options);
    plan->players = engine->players = allocate(plan->player_count * sizeof *plan->players);
    while (engine->player_count < plan->player_count) {
        struct player *player = &engine->players[engine->player_count];
        struct agent_options own = options->agent;

        own.name = run_options_agent(options, engine->player_count);
        own.places = task_source_paths(plan->source);
        player->script = agent_file(own.name);
        if (player->script && fiber_offload(hash_script, player, err) < 0)
            return -1;
        player->agent = agent_open(&own, engine->runner.settings, err);
        if (!player->agent)
            return -1;
        engine->player_count++;
    }
    engine->runner.agent = engine->players[0].agent;

    struct agent_options shared = options->agent;

    shared.is_cast = true;
    shared.is_stepped = false;
    shared.places = task_source_paths(plan->source);
    engine->runner.casting =
        casting_open(&options->cast, &shared, options->cast_base_url, engine->runner.settings, err);
    return engine->runner.casting ? 0 : -1;
}

int engine_open_store(struct engine *engine, const struct identity *identity, struct error *err)
{
    struct episode_store *store = &engine->store;

    if (store->checkpoints)
        return 0;

    struct catalog *catalog = catalog_open_another(engine->catalog, err);

    if (!catalog)
        return -1;
    store->settings = engine->runner.settings;
    store->queue = catalog_queue_new(catalog);
    store->checkpoints = checkpoints_open(store->settings, identity, store->queue, err);
    return store->checkpoints ? 0 : -1;
}

/* Offloaded. A step's checkpoint may be of an episode that has not reached the journal. */
static int read_origins_steps(struct catalog *catalog, void *argument, struct error *err)
{
    struct episode_checkpoint *origin = argument;
    AUTO_FREE char *id = copy_bytes(origin->episode, strcspn(origin->episode, "/"));
    AUTO(episode_free) struct episode episode = {0};

    if (journal_read_episode(catalog, id, &episode, err) < 0)
        return 0;
    origin->steps = trajectory_steps(&episode.trajectory);
    return 0;
}

static int fetch_origin(struct catalog *catalog, void *argument, struct error *err)
{
    const struct episode_checkpoint *origin = argument;
    AUTO_FREE char *id = copy_bytes(origin->episode, strcspn(origin->episode, "/"));
    char whole[ID_SIZE];
    bool is_run;

    return journal_find_id(catalog, id, whole, &is_run, err) < 0 && err->kind != ERROR_INPUT ? -1 : 0;
}

static int load_start(struct engine *engine, const char *from, struct error *err)
{
    if (names_turn_point(from)) {
        if (turn_point_load(&engine->point, &engine->store, from, err) < 0)
            return -1;
        engine->runner.point = &engine->point;
        engine->from = turn_point_name(&engine->point);
        return 0;
    }
    if (episode_checkpoint_load(&engine->origin, &engine->store, from, err) < 0 ||
        (bucket_is_set() && bucket_work(fetch_origin, &engine->origin, err) < 0) ||
        catalog_queue_read(engine->store.queue, read_origins_steps, &engine->origin, err) < 0)
        return -1;
    engine->runner.origin = &engine->origin;
    engine->from = copy_string(engine->origin.episode);
    return 0;
}

static int open_checkpoints(struct engine *engine, const struct run_options *options,
                            const struct identity *identity, struct error *err)
{
    bool has_turn_points = false;

    for (size_t i = 0; i < engine->player_count; i++) {
        bool has_own = agent_has_turn_points(engine->players[i].agent);

        if (!has_own && (options->keep_turns || names_turn_point(options->from)))
            return error_set(err, ERROR_INPUT, "%s needs the agent model:NAME, and not %s",
                             options->keep_turns ? "--keep-turns" : "--from EPISODE@TURN",
                             run_options_agent(options, i));
        has_turn_points |= has_own;
    }
    if ((options->keep || options->from || has_turn_points) && engine_open_store(engine, identity, err) < 0)
        return -1;
    if (options->from && load_start(engine, options->from, err) < 0)
        return error_wrap(err, "--from");
    engine->runner.kept = options->keep ? &engine->store : NULL;
    return 0;
}

static void hide(struct image_store *images, const struct string_list *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        image_store_hide(images, paths->items[i]);
}

/* Every task has been read by now, so all that no sandbox may see is known. */
static int open_sandboxes(struct engine *engine, const char *provider, const struct plan *plan,
                          const struct identity *identity, struct error *err)
{
    struct runner *runner = &engine->runner;
    bool needs_sandboxes = plan->survey.needs_sandboxes || casting_needs_sandboxes(runner->casting);

    for (size_t i = 0; i < engine->player_count; i++)
        needs_sandboxes |= agent_needs_sandbox(engine->players[i].agent);
    if (!needs_sandboxes)
        return provider_check_name(provider, runner->settings, err);
    hide(runner->images, task_source_world_paths(plan->source));
    runner->provider = provider_open(provider, runner->settings, identity, err);
    if (!runner->provider || casting_prepare(runner->casting, runner->images, err) < 0)
        return -1;
    for (size_t i = 0; i < engine->player_count; i++) {
        if (agent_prepare(engine->players[i].agent, runner->images, err) < 0)
            return -1;
    }
    return plan->survey.has_worlds ? engine_open_store(engine, identity, err) : 0;
}

static int open_grading_tools(struct runner *runner, const struct run_options *options,
                              const struct survey *survey, struct error *err)
{
    struct grading_tools *tools = &runner->grading;

    if (survey->needs_judge && !options->plays_nothing) {
        tools->judge = judge_open(&options->judge, runner->settings, options->agent.max_retries,
                                  options->agent.request_timeout, err);
        if (!tools->judge)
            return -1;
    }
    if (survey->needs_math)
        tools->math = math_verifier_open(runner->settings, runner->images, runner->provider, err);
    return survey->needs_math && !tools->math ? -1 : 0;
}

int engine_open(struct engine *engine, const struct run_options *options, struct plan *plan,
                const struct settings *settings, const struct identity *identity, struct error *err)
{
    struct runner *runner = &engine->runner;

    runner->settings = settings;
    runner->builds = task_builds_new();
    runner->groups = groups_new();
    runner->seed = options->source.seed;
    if (open_agents(engine, options, plan, err) < 0)
        return -1;
    engine->catalog = catalog_open(settings->home, err);
    if (!engine->catalog)
        return -1;
    runner->images = image_store_open(settings, identity, engine->catalog, err);
    if (!runner->images)
        return -1;
    hide(runner->images, task_source_paths(plan->source));
    if (open_checkpoints(engine, options, identity, err) < 0 || plan_survey(plan, runner, err) < 0 ||
        casting_check_ids(runner->casting, err) < 0)
        return -1;
    if (runner->is_driver)
        return provider_check_name(options->sandbox, settings, err);
    if (open_sandboxes(engine, options->sandbox, plan, identity, err) < 0 ||
        open_grading_tools(runner, options, &plan->survey, err) < 0)
        return -1;
    if (plan->survey.needs_store && engine_open_store(engine, identity, err) < 0)
        return -1;
    runner->store = plan->survey.needs_store ? &engine->store : NULL;
    if (!plan->survey.has_worlds)
        return 0;
    if (options->source.network && network_policy_parse(&engine->network, options->source.network, err) < 0)
        return error_wrap(err, "--network");
    runner->stages = stages_open(&(struct world_means){settings, runner->images, runner->provider,
                                                       engine->store.checkpoints,
                                                       options->source.network ? &engine->network : NULL});
    return plan_check_worlds(plan, runner, err);
}

void engine_close(struct engine *engine)
{
    groups_free(engine->runner.groups);
    stages_close(engine->runner.stages);
    judge_close(engine->runner.grading.judge);
    math_verifier_close(engine->runner.grading.math);
    network_policy_free(&engine->network);
    episode_checkpoint_free(&engine->origin);
    turn_point_free(&engine->point);
    free(engine->from);
    provider_close(engine->runner.provider);
    checkpoints_close(engine->store.checkpoints);
    catalog_queue_free(engine->store.queue);
    if (engine->runner.images)
        image_store_close(engine->runner.images);
    if (engine->catalog)
        catalog_close(engine->catalog);
    for (size_t i = 0; i < engine->player_count; i++)
        agent_close(engine->players[i].agent);
    free(engine->players);
    casting_close(engine->runner.casting);
    task_builds_free(engine->runner.builds);
    *engine = (struct engine){0};
}
