#include "image/obtain.h"

#include <stdatomic.h>
#include <string.h>

#include "base/fiber.h"
#include "image/bucket_images.h"
#include "image/evict.h"
#include "image/job.h"
#include "image/pull.h"
#include "image/shared.h"
#include "store/catalog.h"

#define FAILURES_KEPT 256
/* After this long, a registry that was down is tried again. */
#define OUTAGE_SECONDS 60

struct pull_failure {
    struct pull_failure *next;
    char *name;
    bool named_by_user;
    deadline_t expires;
    struct error error;
};

struct pull_claim {
    struct pull_claim *next;
    const char *name;
};

struct search {
    struct image_sources *sources;
    const struct layer_cache *cache;
    const char *name;
    struct image_record *record;
    bool copies; /* From the shared folder or the bucket. */
};

static void free_failures(struct pull_failure **first)
{
    while (*first) {
        AUTO_FREE struct pull_failure *failure = *first;

        *first = failure->next;
        free(failure->name);
    }
}

void image_sources_free(struct image_sources *sources)
{
    free_failures(&sources->failures);
    image_sources_return_catalog(sources, NULL);
}

struct catalog *image_sources_take_catalog(struct image_sources *sources, struct error *err)
{
    struct catalog *spare = atomic_exchange(&sources->spare, NULL);

    return spare ? spare : catalog_open_another(sources->catalog, err);
}

void image_sources_return_catalog(struct image_sources *sources, struct catalog *catalog)
{
    catalog_close(atomic_exchange(&sources->spare, catalog));
}

/* Finding an image is a use of it. Returns 0 if one of its objects is gone. */
static int touch_objects(const struct layer_cache *cache, const struct image_record *record,
                         struct error *err)
{
    for (size_t i = 0; i < record->layer_count; i++) {
        AUTO_FD int held = cache_hold_object(cache, record->layers[i].object, err);

        if (held < 0)
            return err->code == ENOENT ? 0 : -1;
    }
    return 1;
}

static int search_with(const struct search *search, struct catalog *catalog, struct error *err)
{
    struct image_record *record = search->record;
    int found = 0;

    if (image_record_read(catalog, search->name, record, err) == 0)
        found = record->cached && search->copies ? touch_objects(search->cache, record, err) : 1;
    else if (err->kind != ERROR_INPUT)
        return -1;
    if (found != 0)
        return found;
    image_record_free(record);
    if (shared_find(search->cache->settings, search->name, record))
        found = search->copies ? shared_copy(search->cache, catalog, record, err) : 1;
    if (found != 0 || !bucket_is_set())
        return found;
    image_record_free(record);
    return search->copies ? bucket_image_fetch(search->cache, catalog, search->name, record, err)
                          : bucket_may_have_image(search->name);
}

/* Offloaded, with a connection of its own, since other threads may be using the catalog too. */
static int run_search(void *argument, struct error *err)
{
    const struct search *search = argument;
    struct catalog *catalog = image_sources_take_catalog(search->sources, err);
    int result = catalog ? search_with(search, catalog, err) : -1;

    image_sources_return_catalog(search->sources, catalog);
    if (result <= 0)
        image_record_free(search->record);
    return result;
}

int image_sources_find(struct image_sources *sources, const struct layer_cache *cache, const char *name,
                       struct image_record *record, struct error *err)
{
    return fiber_offload_long(run_search, &(struct search){sources, cache, name, record, true}, err);
}

static int refuse_offline(const char *name, struct error *err)
{
    return error_set(
        err, ERROR_INPUT,
        "there is no image named %s, and none is pulled while offline; run `rollcage prepare` where "
        "there is a network, import it with `rollcage image import %s DIR|TAR`, or see `rollcage "
        "image list`",
        name, name);
}

int image_sources_check(struct image_sources *sources, const struct layer_cache *cache, const char *name,
                        struct error *err)
{
    AUTO_RECORD struct image_record record = {0};
    struct search search = {sources, cache, name, &record, false};
    int found = (bucket_is_set() ? fiber_offload_long : fiber_offload)(run_search, &search, err);

    if (found == 0)
        return refuse_offline(name, err);
    return found < 0 ? -1 : 0;
}

static const struct pull_failure *recall_failure(const struct image_sources *sources, const char *name)
{
    for (const struct pull_failure *failure = sources->failures; failure; failure = failure->next) {
        if (strcmp(failure->name, name) == 0)
            return clock_now() < failure->expires ? failure : NULL;
    }
    return NULL;
}

static void remember_failure(struct image_sources *sources, const struct pull_request *request,
                             const struct error *err)
{
    if (err->kind == ERROR_CANCELLED || err->code == CACHE_IS_BUSY || err->code == CACHE_IS_TOO_SMALL)
        return;

    struct pull_failure *failure = allocate(sizeof *failure);
    struct pull_failure **last = &sources->failures;

    *failure =
        (struct pull_failure){sources->failures, copy_string(request->name), request->named_by_user,
                              err->kind == ERROR_INPUT ? NO_DEADLINE : deadline_in(OUTAGE_SECONDS), *err};
    sources->failures = failure;
    for (size_t i = 0; *last && i < FAILURES_KEPT; i++)
        last = &(*last)->next;
    free_failures(last);
}

static int pull_unless_failed(struct image_sources *sources, const struct layer_cache *cache,
                              const char *name, bool named_by_user, struct image_record *record,
                              struct error *err)
{
    const struct pull_failure *failure = recall_failure(sources, name);

    /* It may have been refused only because a task named it. */
    if (failure && (failure->named_by_user || !named_by_user)) {
        *err = failure->error;
        return -1;
    }

    struct pull_request request = {
        .cache = cache, .catalog = sources->catalog, .name = name, .named_by_user = named_by_user};

    if (cache_allow_slow_work(cache, err) == 0 && image_pull(&request, record, err) == 0)
        return 0;
    remember_failure(sources, &request, err);
    return -1;
}

static struct pull_claim **find_claim(struct image_sources *sources, const char *name)
{
    struct pull_claim **link = &sources->claims;

    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    return link;
}

int image_sources_obtain(struct image_sources *sources, const struct layer_cache *cache, const char *name,
                         bool named_by_user, struct image_record *record, struct error *err)
{
    int found = image_sources_find(sources, cache, name, record, err);

    if (found != 0)
        return found < 0 ? -1 : 0;
    if (cache->settings->offline)
        return refuse_offline(name, err);

    /* Many Dockerfiles have one base. Registries ration manifests, and a tag may move between two pulls. */
    while (*find_claim(sources, name)) {
        if (cache_allow_slow_work(cache, err) < 0 ||
            condition_wait(&sources->claim_ended, NO_DEADLINE, err) < 0)
            return -1;
    }

    struct pull_claim claim = {sources->claims, name};

    sources->claims = &claim;
    /* Another fiber's pull may have ended since the first look. */
    found = image_sources_find(sources, cache, name, record, err);
    if (found == 0)
        found = pull_unless_failed(sources, cache, name, named_by_user, record, err);
    *find_claim(sources, name) = claim.next;
    condition_wake_all(&sources->claim_ended);
    return found < 0 ? -1 : 0;
}
