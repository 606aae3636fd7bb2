#include "service/garbage.h"

#include <string.h>

#include "base/file.h"
#include "base/owned_folder.h"
#include "image/manage.h"
#include "rollout/kept.h"
#include "service/rows.h"
#include "store/stored_changes.h"
#include "store/versions.h"
#include "task/share/shelf.h"

struct collection {
    const struct settings *settings;
    struct catalog *catalog;
    const struct string_list *forgotten;
    struct garbage *freed;
};

static bool is_bundle(const char *name)
{
    return bundle_reference_has_scheme(name) || bundle_reference_is_scp_like(name);
}

static int collect_bundles(const struct collection *job, struct error *err)
{
    for (size_t i = 0; i < job->forgotten->count; i++) {
        const char *name = job->forgotten->items[i];

        if (is_bundle(name) && shelf_forget(name, job->settings, &job->freed->versions, err) < 0)
            return -1;
    }
    job->freed->versions += shelf_collect(job->settings);
    return 0;
}

static int forget(const struct collection *job, struct error *err)
{
    for (size_t i = 0; i < job->forgotten->count; i++) {
        const char *name = job->forgotten->items[i];

        if (is_bundle(name))
            continue;
        if ((strchr(name, ':') ? versions_forget(job->catalog, name, err)
                               : kept_forget(job->catalog, name, &job->freed->episodes, err)) < 0)
            return -1;
    }
    return kept_forget_orphans(job->catalog, job->settings->home, &job->freed->episodes, err);
}

static int delete_rows(void *argument, struct error *err)
{
    const struct collection *job = argument;
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        job->catalog, err, "DELETE FROM checkpoints WHERE ends_at > 0 AND ends_at <= ?", "i", clock_wall());

    if (catalog_step(job->catalog, query, err) < 0)
        return -1;
    job->freed->expired = (uint64_t)sqlite3_changes(sqlite3_db_handle(query));
    if (forget(job, err) < 0 || versions_collect(job->catalog, job->settings, &job->freed->versions, err) < 0)
        return -1;

    int64_t changes = stored_changes_delete_unused(job->catalog, err);
    int images = changes < 0 ? -1 : kept_images_delete_unused(job->catalog, NULL, err);

    job->freed->changes = (uint64_t)changes;
    job->freed->images = (uint64_t)images;
    return images < 0 ? -1 : 0;
}

static int free_objects(void *argument, struct error *err)
{
    const struct collection *job = argument;

    if (versions_free_objects(job->catalog, job->settings->home, err) < 0)
        return -1;
    return stored_changes_free_objects(job->catalog, job->settings->home, err);
}

static uint64_t size_of_objects(const char *home)
{
    return objects_size(home, CHANGES_OBJECTS) + objects_size(home, LAYER_OBJECTS) +
           objects_size(home, VERSION_OBJECTS);
}

int garbage_collect(const struct settings *settings, const struct identity *identity,
                    const struct string_list *forgotten, struct garbage *freed, struct error *err)
{
    static const char *const owned[] = {"sandboxes-", "checkpoints-"};
    struct collection job = {settings, catalog_open(settings->home, err), forgotten, freed};
    uint64_t before = size_of_objects(settings->home);

    if (!job.catalog)
        return -1;
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        owned_folder_sweep(settings->scratch, owned[i], remove_tree);

    bool is_done =
        catalog_transaction(job.catalog, delete_rows, &job, err) == 0 && collect_bundles(&job, err) == 0 &&
        catalog_transaction(job.catalog, free_objects, &job, err) == 0 &&
        image_collect(&(struct layer_cache){.settings = settings, .identity = identity}, job.catalog, err) ==
            0;
    uint64_t after = size_of_objects(settings->home);

    catalog_close(job.catalog);
    freed->bytes = before > after ? before - after : 0;
    return is_done ? 0 : -1;
}
