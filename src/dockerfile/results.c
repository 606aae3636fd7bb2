#include "dockerfile/results.h"

#include <string.h>

#include "base/fiber.h"
#include "base/file.h"
#include "image/bucket_images.h"
#include "image/evict.h"
#include "image/intake.h"
#include "image/job.h"
#include "image/pack.h"
#include "image/room.h"
#include "store/catalog.h"
#include "store/objects.h"

#define CLAIMS_FILE "build-claims"
/* 60 bits of a name's hash choose its byte of that file. */
#define CLAIM_DIGITS 15
#define CLAIM_PAUSE_SECONDS 0.02
#define BLOCK_SIZE 4096

/* What the offloaded functions below need. */
struct filing {
    struct results *results;
    const char *name;
    const struct image_record *wanted;
    struct image_record *record;
    int folder;
    struct catalog *catalog;
    struct object_draft *object;
    struct room *room;
};

void results_free(struct results *results)
{
    while (results->hold_count > 0)
        close(results->holds[--results->hold_count]);
    free(take_pointer(&results->holds));
}

static int add_hold(struct results *results, int held)
{
    if (held < 0)
        return -1;
    results->holds = grow_array(results->holds, results->hold_count, sizeof *results->holds);
    results->holds[results->hold_count++] = held;
    return 0;
}

static int hold_objects(void *argument, struct error *err)
{
    const struct filing *filing = argument;
    const struct layer_cache *cache = image_store_cache(filing->results->images);

    for (size_t i = 0; i < filing->wanted->layer_count; i++) {
        if (add_hold(filing->results, cache_hold_object(cache, filing->wanted->layers[i].object, err)) < 0)
            return err->code == ENOENT ? cache_busy(err) : -1;
    }
    return 0;
}

int results_hold(struct results *results, const struct image_record *record, struct error *err)
{
    return fiber_offload(hold_objects, &(struct filing){.results = results, .wanted = record}, err);
}

static int try_claim(void *argument, struct error *err)
{
    const struct filing *filing = argument;
    AUTO_FREE char *path =
        format_string("%s/" CLAIMS_FILE, image_store_cache(filing->results->images)->settings->home);
    char hash[HASH_SIZE];

    hash_bytes(filing->name, strlen(filing->name), hash);
    hash[CLAIM_DIGITS] = '\0';

    struct flock byte = {.l_type = F_WRLCK, .l_start = strtoll(hash, NULL, 16), .l_len = 1};
    AUTO_FD int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0 || fcntl(fd, F_OFD_SETLK, &byte) < 0)
        return error_errno(err, "cannot lock %s", path);
    return take_fd(&fd);
}

int results_claim(struct results *results, const char *name, struct error *err)
{
    for (;;) {
        int claim = fiber_offload(try_claim, &(struct filing){.results = results, .name = name}, err);

        if (claim >= 0 || err->code != EAGAIN)
            return claim;
        if (fiber_sleep_until(deadline_in(CLAIM_PAUSE_SECONDS), err) < 0)
            return -1;
    }
}

static int keep_every_object(void *argument, const char *hash, struct error *err)
{
    (void)argument;
    (void)hash;
    (void)err;
    return 1;
}

static int write_to_object(void *argument, const void *bytes, size_t size, struct error *err)
{
    const struct filing *filing = argument;

    if (room_take(filing->room, (struct cache_usage){.bytes = size}, err) < 0)
        return -1;
    return object_draft_write(filing->object, bytes, size, err);
}

static int pack_layer(void *argument, struct error *err)
{
    struct filing *filing = argument;
    struct results *results = filing->results;
    const struct layer_cache *cache = image_store_cache(results->images);
    const char *home = cache->settings->home;
    AUTO_DIR DIR *changes = open_folder(filing->folder, ".");
    struct stored_layer layer;

    if (changes && !next_entry(changes))
        return 0;
    /* Removes the drafts of builds that were killed. */
    if (!results->has_swept && objects_collect(home, LAYER_OBJECTS, keep_every_object, NULL, err) < 0)
        return -1;
    results->has_swept = true;

    AUTO_ROOM struct room *room = filing->room = room_new(cache);
    AUTO_OBJECT_DRAFT struct object_draft *object = NULL;

    /* The object's last block, its inode, and the room's own note. */
    if (room_take(room, (struct cache_usage){BLOCK_SIZE, 2}, err) < 0)
        return -1;
    object = filing->object = object_draft_start(home, LAYER_OBJECTS, err);
    if (!object ||
        layer_pack_changes(filing->folder, cache->identity, (struct byte_sink){write_to_object, filing},
                           err) < 0 ||
        object_draft_seal(object, layer.object, &layer.size, err) < 0)
        return -1;
    memcpy(layer.content, layer.object, HASH_SIZE);
    cache_job_note(cache->job, layer.object);

    /* Committing would replace an equal object, and with it the holds that others have on that. */
    int held = cache_hold_object(cache, layer.object, err);

    if (add_hold(results, held >= 0 ? held : object_draft_commit_held(object, err)) < 0)
        return -1;
    image_record_add_layers(filing->record, &layer, 1);
    return 0;
}

int results_pack(struct results *results, int folder, struct image_record *record, struct error *err)
{
    return fiber_offload_long(pack_layer,
                              &(struct filing){.results = results, .record = record, .folder = folder}, err);
}

static int take_catalog(void *argument, struct error *err)
{
    struct filing *filing = argument;

    filing->catalog = image_store_take_catalog(filing->results->images, err);
    return filing->catalog ? 0 : -1;
}

static int return_catalog(void *argument, struct error *err)
{
    const struct filing *filing = argument;

    (void)err;
    image_store_return_catalog(filing->results->images, filing->catalog);
    return 0;
}

int results_save(struct results *results, struct image_record *record, struct error *err)
{
    struct filing filing = {.results = results};
    struct error ignored;

    if (fiber_offload(take_catalog, &filing, err) < 0)
        return -1;

    int result = intake_record(image_store_cache(results->images), filing.catalog, record, err);

    fiber_offload(return_catalog, &filing, &ignored);
    return result;
}

static bool is_equal(const struct image_record *one, const struct image_record *other)
{
    bool equal = strcmp(one->digest, other->digest) == 0 && one->cached == other->cached &&
                 one->on_host == other->on_host && one->substitutions.count == other->substitutions.count;

    for (size_t i = 0; equal && i < one->substitutions.count; i++)
        equal = string_list_has(&other->substitutions, one->substitutions.items[i]);
    return equal;
}

static int write_record(void *argument, struct error *err)
{
    const struct filing *filing = argument;

    return image_record_publish(filing->catalog, filing->record, err);
}

static int write_unless_equal(void *argument, struct error *err)
{
    struct filing *filing = argument;
    AUTO_RECORD struct image_record stored = {0};

    if (take_catalog(filing, err) < 0)
        return -1;

    bool is_stored = image_record_read(filing->catalog, filing->record->name, &stored, err) == 0 &&
                     is_equal(&stored, filing->record);
    int result = is_stored ? 0 : catalog_transaction(filing->catalog, write_record, filing, err);

    image_store_return_catalog(filing->results->images, filing->catalog);
    return result;
}

int results_name(struct results *results, struct image_record *record, struct error *err)
{
    if (fiber_offload(write_unless_equal, &(struct filing){.results = results, .record = record}, err) < 0)
        return -1;
    unsent_offer(&sent_images, record->name);
    return 0;
}
