#include "image/shared.h"

#include <string.h>
#include <time.h>

#include "base/fiber.h"
#include "base/log.h"
#include "image/evict.h"
#include "image/room.h"
#include "store/catalog.h"
#include "store/objects.h"

#define COPY_SIZE (1 * MIB)
#define BUSY_PAUSE (20 * MILLISECOND)

struct copy {
    const struct layer_cache *cache;
    struct catalog *catalog;
    struct image_record *record;
    int *holds; /* One for each object so far. */
    size_t hold_count;
};

static void warn(const struct settings *settings, const char *problem)
{
    log_warning("the shared folder %s: %s", settings->shared_folder, problem);
}

bool shared_find(const struct settings *settings, const char *name, struct image_record *record)
{
    struct error err;

    if (!settings->shared_folder)
        return false;

    struct catalog *catalog = catalog_open_read_only(settings->shared_folder, &err);
    int result = catalog ? image_record_read(catalog, name, record, &err) : -1;

    catalog_close(catalog);
    if (result < 0 && err.kind != ERROR_INPUT)
        warn(settings, err.message);
    for (size_t i = 0; result == 0 && i < record->layer_count; i++) {
        if (!is_hash(record->layers[i].object) || !is_hash(record->layers[i].content)) {
            warn(settings, "its catalog is damaged");
            return false;
        }
    }
    return result == 0;
}

/* What is the shared folder's fault is ERROR_INPUT. */
static int copy_bytes_checked(int source, const struct stored_layer *layer, struct object_draft *draft,
                              struct error *err)
{
    AUTO_FREE char *block = allocate(COPY_SIZE);
    char hash[HASH_SIZE];
    uint64_t size = 0;

    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(source, block, COPY_SIZE))) != 0;
         size += (uint64_t)got) {
        if (fiber_offload_cancelled())
            return error_set(err, ERROR_CANCELLED, "cancelled");
        if (got < 0)
            return error_set(err, ERROR_INPUT, "cannot read the layer %s: %s", layer->object,
                             strerror(errno));
        if (size + (uint64_t)got > layer->size)
            return error_set(err, ERROR_INPUT, "the layer %s is longer than its catalog says", layer->object);
        if (object_draft_write(draft, block, (size_t)got, err) < 0)
            return -1;
    }
    if (object_draft_seal(draft, hash, &size, err) < 0)
        return -1;
    if (strcmp(hash, layer->object) != 0)
        return error_set(err, ERROR_INPUT, "the layer %s does not match its digest", layer->object);
    return 0;
}

/* Returns a descriptor that holds the copy. Fails with code EBUSY while another is copying it. */
static int copy_object(const struct settings *settings, const struct stored_layer *layer, struct error *err)
{
    AUTO_FD int source = object_open(settings->shared_folder, LAYER_OBJECTS, layer->object, err);

    if (source < 0)
        return error_blame(err, ERROR_INPUT);

    AUTO_OBJECT_DRAFT struct object_draft *draft =
        object_draft_resume(settings->home, LAYER_OBJECTS, layer->object, err);
    struct error ignored;

    if (!draft || object_draft_restart(draft, err) < 0)
        return -1;
    if (copy_bytes_checked(source, layer, draft, err) == 0)
        return object_draft_commit_held(draft, err);
    object_draft_restart(draft, &ignored);
    return -1;
}

static int hold_or_copy(const struct layer_cache *cache, const struct stored_layer *layer, struct error *err)
{
    while (!fiber_offload_cancelled()) {
        int held = cache_hold_object(cache, layer->object, err);

        if (held < 0 && err->code == ENOENT)
            held = copy_object(cache->settings, layer, err);
        if (held >= 0 || err->code != EBUSY)
            return held;
        nanosleep(&(struct timespec){.tv_nsec = BUSY_PAUSE}, NULL);
    }
    return error_set(err, ERROR_CANCELLED, "cancelled");
}

static int write_record(void *argument, struct error *err)
{
    const struct copy *copy = argument;
    struct image_record *record = copy->record;
    AUTO_FREE char *digest = copy_string(record->digest);
    AUTO_RECORD struct image_record newcomer = {0};

    /* An image that came meanwhile may be the user's own. */
    if (image_record_read(copy->catalog, record->name, &newcomer, err) == 0) {
        image_record_free(record);
        *record = newcomer;
        newcomer = (struct image_record){0};
        return 0;
    }
    record->cached = true;
    if (image_record_write(copy->catalog, record, err) < 0)
        return -1;
    if (strcmp(digest, record->digest) != 0)
        return error_set(err, ERROR_INPUT, "its settings do not match its digest");
    return 0;
}

static int copy_image(struct copy *copy, struct error *err)
{
    const struct image_record *record = copy->record;
    AUTO_ROOM struct room *room = room_new(copy->cache);

    if (room_take_objects(room, record->layers, record->layer_count, err) < 0)
        return error_wrap(err, "cannot copy the image %s", record->name);
    for (size_t i = 0; i < record->layer_count; i++) {
        int held = hold_or_copy(copy->cache, &record->layers[i], err);

        if (held < 0)
            return error_wrap(err, "cannot copy the image %s", record->name);
        copy->holds[copy->hold_count++] = held;
    }
    if (catalog_transaction(copy->catalog, write_record, copy, err) < 0)
        return error_wrap(err, "cannot copy the image %s", record->name);
    return 0;
}

int shared_write_record(struct catalog *catalog, struct image_record *record, struct error *err)
{
    return catalog_transaction(catalog, write_record, &(struct copy){.catalog = catalog, .record = record},
                               err);
}

int shared_copy(const struct layer_cache *cache, struct catalog *catalog, struct image_record *record,
                struct error *err)
{
    AUTO_FREE int *holds = allocate((record->layer_count + 1) * sizeof *holds);
    struct copy copy = {cache, catalog, record, holds, 0};
    int result = copy_image(&copy, err);

    while (copy.hold_count > 0)
        close(holds[--copy.hold_count]);
    if (result == 0)
        return 1;
    if (err->kind != ERROR_INPUT)
        return -1;
    warn(cache->settings, err->message);
    return 0;
}
