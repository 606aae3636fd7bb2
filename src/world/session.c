#include "world/session.h"

#include "base/fiber.h"
#include "sandbox/checkpoint.h"

struct search {
    struct plan_reader *reader;
    const struct session_spec *spec;
    struct world_plan *plan;
};

static int find_plan(void *argument, struct error *err)
{
    struct search *search = argument;
    struct versions *versions = plan_reader_versions(search->reader);
    AUTO_VERSION struct version *holder = version_new(VERSION_WORLD, search->spec->address.reference, NULL);

    plan_reader_collect(search->reader, holder);
    search->plan = plan_find_at(search->reader, &search->spec->address, err);
    plan_reader_collect(search->reader, NULL);
    for (size_t i = 0; search->plan && search->spec->keeps_versions && i < holder->part_count; i++)
        versions_keep(versions, holder->parts[i].version);
    versions_flush(versions);
    return search->plan ? 0 : -1;
}

static void search_free(struct search *search)
{
    plan_release(search->plan);
    plan_reader_free(search->reader);
}

static int open_sandboxes(struct world_session *session, const struct session_spec *spec,
                          const struct string_list *hidden, struct error *err)
{
    struct world_means *means = &session->means;

    if (settings_make_folders(spec->settings, err) < 0)
        return -1;
    session->catalog = catalog_open(spec->settings->home, err);

    struct catalog *shared = session->catalog ? catalog_open_another(session->catalog, err) : NULL;

    if (!shared)
        return -1;
    session->queue = catalog_queue_new(shared);
    means->images = image_store_open(spec->settings, spec->identity, session->catalog, err);
    if (!means->images)
        return -1;
    for (size_t i = 0; i < hidden->count; i++)
        image_store_hide(means->images, hidden->items[i]);
    means->provider = provider_open(NULL, spec->settings, spec->identity, err);
    if (!means->provider)
        return -1;
    means->checkpoints = checkpoints_open(spec->settings, spec->identity, session->queue, err);
    return means->checkpoints ? 0 : -1;
}

int world_session_open(struct world_session *session, const struct session_spec *spec, struct error *err)
{
    AUTO(search_free)
    struct search search = {.reader = plan_reader_new(spec->settings), .spec = spec};

    session->means.settings = spec->settings;
    if (fiber_offload(find_plan, &search, err) < 0 ||
        (search.plan->needs_sandboxes &&
         open_sandboxes(session, spec, plan_reader_paths(search.reader), err) < 0))
        return -1;
    session->library = library_open(&session->means);

    struct world *built = world_build(session->library, search.plan, err);

    session->world = built ? world_start(built, spec->seed, err) : NULL;
    world_free(built);
    return session->world ? 0 : -1;
}

void world_session_close(struct world_session *session)
{
    world_free(session->world);
    library_close(session->library);
    if (session->means.provider)
        provider_close(session->means.provider);
    checkpoints_close(session->means.checkpoints);
    if (session->means.images)
        image_store_close(session->means.images);
    catalog_queue_free(session->queue);
    if (session->catalog)
        catalog_close(session->catalog);
    *session = (struct world_session){0};
}
