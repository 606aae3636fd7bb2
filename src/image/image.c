/* The images that one process holds. Each has a slot from its first get to its last release. */
#include "image/store.h"

#include <string.h>

#include "base/fiber.h"
#include "base/file.h"
#include "base/owned_folder.h"
#include "image/evict.h"
#include "image/host_slot.h"
#include "image/job.h"
#include "image/name.h"
#include "image/obtain.h"
#include "image/stack.h"
#include "image/substitute.h"

#define BUSY_PAUSE_SECONDS 0.02
#define REMOVAL_RACES 3
#define CHECKS_KEPT 64

enum slot_kind {
    SLOT_NAMED,  /* As a task names it. */
    SLOT_STORED, /* As the catalog does. */
    SLOT_RECORD,
};

struct slot {
    struct image image; /* First, so that a release finds its slot. */
    struct slot *next;
    enum slot_kind kind;
    char *name;
    size_t users; /* Those that wait for it too. */

    bool ready;
    bool loading;
    struct condition loaded;

    struct layer_stack stack;
    int *objects; /* Descriptors that keep them from being evicted. */
    size_t object_count;
};

struct shelf {
    struct image_sources sources;
    struct slot *slots;
    struct host_slot host;
    struct host_slot host_with_sudo;
    uint64_t loads;
    struct string_list checked; /* Names that were lately found to exist. */
};

struct loading {
    const struct layer_cache *cache;
    struct slot *slot;
    const struct image_record *record;
};

static int sweep(void *argument, struct error *err)
{
    struct image_store *store = argument;

    (void)err;
    owned_folder_sweep(store->cache.settings->scratch, IMAGE_WORK_PREFIX, remove_tree);
    return 0;
}

struct image_store *image_store_open(const struct settings *settings, const struct identity *identity,
                                     struct catalog *catalog, struct error *err)
{
    struct image_store *store = allocate(sizeof *store);

    store->shelf = allocate(sizeof *store->shelf);
    store->shelf->sources.catalog = catalog;
    store->cache = (struct layer_cache){.settings = settings, .identity = identity};
    fiber_offload(sweep, store, err);
    return store;
}

void image_free(struct image *image)
{
    free(image->name);
    free(image->digest);
    image_config_free(&image->config);
    string_list_free(&image->layers);
    free(image->stored_layers);
    string_list_free(&image->substitutions);
    string_list_free(&image->hidden);
    *image = (struct image){0};
}

static void let_go(struct slot *slot)
{
    for (size_t i = 0; i < slot->stack.hold_count; i++)
        cache_touch_layer(slot->stack.holds[i]);
    layer_stack_free(&slot->stack);
    for (size_t i = 0; i < slot->object_count; i++) {
        cache_touch_object(slot->objects[i]);
        close(slot->objects[i]);
    }
    free(take_pointer(&slot->objects));
    slot->object_count = 0;
}

/* Offloaded, since the objects may be on a file server. */
static int free_slot(void *argument, struct error *err)
{
    AUTO_FREE struct slot *slot = argument;

    (void)err;
    let_go(slot);
    image_free(&slot->image);
    free(slot->name);
    return 0;
}

static int free_shelf(void *argument, struct error *err)
{
    AUTO_FREE struct shelf *shelf = argument;

    while (shelf->slots) {
        struct slot *slot = shelf->slots;

        shelf->slots = slot->next;
        free_slot(slot, err);
    }
    host_slot_free(&shelf->host);
    host_slot_free(&shelf->host_with_sudo);
    string_list_free(&shelf->checked);
    image_sources_free(&shelf->sources);
    return 0;
}

void image_store_close(struct image_store *store)
{
    struct error ignored;

    if (!store)
        return;
    fiber_offload(free_shelf, store->shelf, &ignored);
    free(store);
}

const struct layer_cache *image_store_cache(const struct image_store *store)
{
    return &store->cache;
}

const struct catalog *image_store_catalog(const struct image_store *store)
{
    return store->shelf->sources.catalog;
}

struct catalog *image_store_take_catalog(struct image_store *store, struct error *err)
{
    return image_sources_take_catalog(&store->shelf->sources, err);
}

void image_store_return_catalog(struct image_store *store, struct catalog *catalog)
{
    image_sources_return_catalog(&store->shelf->sources, catalog);
}

void image_store_hide(struct image_store *store, const char *path)
{
    host_slot_hide(&store->shelf->host, path);
    host_slot_hide(&store->shelf->host_with_sudo, path);
}

void image_store_keep_all(struct image_store *store)
{
    store->cache.keep_since = clock_wall();
}

static const struct image *get_from_slot(struct image_store *store, struct host_slot *slot, struct error *err)
{
    struct image *host = host_slot_get(slot, &store->cache, err);

    if (host && !host->serial)
        host->serial = ++store->shelf->loads;
    return host;
}

static const struct image *get_host(struct image_store *store, struct error *err)
{
    return get_from_slot(store, &store->shelf->host, err);
}

const struct image *image_store_host_with_sudo(struct image_store *store, struct error *err)
{
    store->shelf->host_with_sudo.has_sudo = true;
    return get_from_slot(store, &store->shelf->host_with_sudo, err);
}

static int hold_objects(const struct loading *loading, struct error *err)
{
    const struct image_record *record = loading->record;
    struct slot *slot = loading->slot;

    slot->objects = allocate((record->layer_count + 1) * sizeof *slot->objects);
    for (size_t i = 0; i < record->layer_count; i++) {
        int held = cache_hold_object(loading->cache, record->layers[i].object, err);

        if (held < 0)
            return -1;
        slot->objects[slot->object_count++] = held;
    }
    return 0;
}

/* Offloaded. The objects of the user's own images are never evicted, so they need no hold. */
static int hold_layers(void *argument, struct error *err)
{
    const struct loading *loading = argument;
    const struct image_record *record = loading->record;
    struct slot *slot = loading->slot;

    if ((!(record->cached || slot->kind == SLOT_RECORD) || hold_objects(loading, err) == 0) &&
        layer_stack_hold(loading->cache, record->layers, record->layer_count, &slot->stack, err) == 0)
        return 0;
    let_go(slot);
    return -1;
}

/* Waits for another's unpacking here, where the wait can be cancelled. */
static int hold_patiently(const struct layer_cache *cache, struct slot *slot,
                          const struct image_record *record, struct error *err)
{
    while (fiber_offload_long(hold_layers, &(struct loading){cache, slot, record}, err) < 0) {
        if (err->code != EBUSY)
            return error_wrap(err, "cannot unpack the image %s", record->name ? record->name : "of a build");
        if (cache_has_other_waiter(cache))
            return cache_busy(err);
        if (fiber_sleep_until(deadline_in(BUSY_PAUSE_SECONDS), err) < 0)
            return -1;
    }
    return 0;
}

static int load_record(struct image_store *store, struct slot *slot, const struct image_record *record,
                       struct error *err)
{
    const struct image *host = record->on_host ? get_host(store, err) : NULL;
    struct image *image = &slot->image;

    if ((record->on_host && !host) || hold_patiently(&store->cache, slot, record, err) < 0)
        return -1;
    if (host) {
        image->on_host = true;
        image->binds_usr = host->binds_usr;
        string_list_extend(&image->hidden, &host->hidden);
        string_list_extend(&image->layers, &host->layers);
    }
    string_list_extend(&image->layers, &slot->stack.folders);
    string_list_extend(&image->substitutions, &record->substitutions);
    image->name = copy_string(record->name ? record->name : "");
    image->digest = copy_string(record->digest ? record->digest : "");
    image_config_copy(&image->config, &record->config);
    image->stored_layer_count = record->layer_count;
    image->is_cached = record->cached;
    image->stored_layers = allocate((record->layer_count + 1) * sizeof *record->layers);
    for (size_t i = 0; i < record->layer_count; i++)
        image->stored_layers[i] = record->layers[i];
    return 0;
}

static int describe_host(struct image_store *store, struct image_record *record, struct error *err)
{
    const struct image *host = get_host(store, err);

    if (!host)
        return -1;
    record->name = copy_string(host->name);
    record->digest = copy_string(host->digest);
    record->on_host = true;
    image_config_copy(&record->config, &host->config);
    return 0;
}

int image_store_resolve(struct image_store *store, const char *name, struct image_record *record,
                        struct error *err)
{
    AUTO_STRINGS struct string_list substitutions = {0};
    AUTO_FREE char *used = image_substitute(store->cache.settings, name, &substitutions, err);

    if (!used)
        return -1;

    bool is_substitute = substitutions.count > 0;

    if (strcmp(used, HOST_IMAGE) == 0 ? describe_host(store, record, err) < 0
                                      : image_sources_obtain(&store->shelf->sources, &store->cache, used,
                                                             is_substitute, record, err) < 0)
        return is_substitute ? error_wrap(err, "the substitute for %s", name) : -1;
    string_list_extend(&record->substitutions, &substitutions);
    return 0;
}

int image_store_find(struct image_store *store, const char *name, struct image_record *record,
                     struct error *err)
{
    AUTO_FREE char *normalized = image_name_normalize(name, err);

    return normalized ? image_sources_find(&store->shelf->sources, &store->cache, normalized, record, err)
                      : -1;
}

static int find_stored(struct image_store *store, const char *name, struct image_record *record,
                       struct error *err)
{
    int found = image_store_find(store, name, record, err);

    if (found == 0) {
        error_fill(err, ERROR_SYSTEM, "the image %s is no longer stored", name);
        err->code = ENOENT;
    }
    return found > 0 ? 0 : -1;
}

static int load_by_name(struct image_store *store, struct slot *slot, struct error *err)
{
    for (int race = 1;; race++) {
        AUTO_RECORD struct image_record record = {0};

        if (slot->kind == SLOT_NAMED ? image_store_resolve(store, slot->name, &record, err) < 0
                                     : find_stored(store, slot->name, &record, err) < 0)
            return -1;
        if (load_record(store, slot, &record, err) == 0)
            return 0;
        /* An object vanishes when the image is replaced or evicted after its row was read. */
        if (err->code != ENOENT || race == REMOVAL_RACES)
            return -1;
    }
}

static struct slot *use_slot(struct shelf *shelf, enum slot_kind kind, const char *name)
{
    struct slot *slot = kind == SLOT_RECORD ? NULL : shelf->slots;

    while (slot && (slot->kind != kind || strcmp(slot->name, name) != 0))
        slot = slot->next;
    if (!slot) {
        slot = allocate(sizeof *slot);
        *slot = (struct slot){.next = shelf->slots, .kind = kind, .name = copy_string(name)};
        shelf->slots = slot;
    }
    slot->users++;
    return slot;
}

void image_store_release(struct image_store *store, const struct image *image)
{
    struct slot *slot = (struct slot *)image;
    struct slot **link = &store->shelf->slots;
    struct error ignored;

    if (!image || image == &store->shelf->host.image || --slot->users > 0)
        return;
    while (*link != slot)
        link = &(*link)->next;
    *link = slot->next;
    fiber_offload(free_slot, slot, &ignored);
}

static void note_holdings(struct cache_job *job, const struct slot *slot)
{
    for (size_t i = 0; job && i < slot->stack.folders.count; i++)
        cache_job_note(job, strrchr(slot->stack.folders.items[i], '/') + 1);
    for (size_t i = 0; job && i < slot->object_count; i++)
        cache_job_note(job, slot->image.stored_layers[i].object);
}

static int make_ready(struct image_store *store, struct slot *slot, struct error *err)
{
    while (slot->loading) {
        if (cache_allow_slow_work(&store->cache, err) < 0 ||
            condition_wait(&slot->loaded, NO_DEADLINE, err) < 0)
            return -1;
    }
    /* If the fiber that was loading it failed or was cancelled, the next one tries. */
    if (!slot->ready) {
        slot->loading = true;
        slot->ready = load_by_name(store, slot, err) == 0;
        slot->image.serial = ++store->shelf->loads;
        slot->loading = false;
        condition_wake_all(&slot->loaded);
    }
    return slot->ready ? 0 : -1;
}

static const struct image *get_by_name(struct image_store *store, enum slot_kind kind, const char *name,
                                       struct error *err)
{
    struct slot *slot = use_slot(store->shelf, kind, name);

    if (make_ready(store, slot, err) < 0) {
        image_store_release(store, &slot->image);
        return NULL;
    }
    note_holdings(store->cache.job, slot);
    return &slot->image;
}

const struct image *image_store_get(struct image_store *store, const char *name, struct error *err)
{
    return strcmp(name, HOST_IMAGE) == 0 ? get_host(store, err) : get_by_name(store, SLOT_NAMED, name, err);
}

const struct image *image_store_get_stored(struct image_store *store, const char *name, struct error *err)
{
    return get_by_name(store, SLOT_STORED, name, err);
}

const struct image *image_store_get_record(struct image_store *store, const struct image_record *record,
                                           struct error *err)
{
    /* Only a build that has steps left to run needs one. */
    if (cache_allow_slow_work(&store->cache, err) < 0)
        return NULL;

    struct slot *slot = use_slot(store->shelf, SLOT_RECORD, NULL);

    if (load_record(store, slot, record, err) < 0) {
        image_store_release(store, &slot->image);
        return NULL;
    }
    slot->image.serial = ++store->shelf->loads;
    return &slot->image;
}

int image_store_check(struct image_store *store, const char *name, struct error *err)
{
    struct shelf *shelf = store->shelf;

    if (string_list_has(&shelf->checked, name))
        return 0;

    AUTO_STRINGS struct string_list substitutions = {0};
    AUTO_FREE char *used = image_substitute(store->cache.settings, name, &substitutions, err);

    if (!used)
        return -1;
    if (strcmp(used, HOST_IMAGE) == 0)
        return get_host(store, err) ? 0 : -1;
    if (store->cache.settings->offline && image_sources_check(&shelf->sources, &store->cache, used, err) < 0)
        return substitutions.count > 0 ? error_wrap(err, "the substitute for %s", name) : -1;
    if (shelf->checked.count == CHECKS_KEPT)
        string_list_free(&shelf->checked);
    string_list_add(&shelf->checked, name);
    return 0;
}
