#include "image/manage.h"

#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/owned_folder.h"
#include "image/bucket_images.h"
#include "image/image.h"
#include "image/job.h"
#include "image/name.h"
#include "image/pack.h"
#include "image/saved.h"
#include "image/unpack.h"
#include "image/usage.h"
#include "store/catalog.h"
#include "store/objects.h"

#define TURN_PAUSE (10 * MILLISECOND)

/* What the transactions below need. */
struct change {
    struct layer_cache *cache;
    struct catalog *catalog;
    struct object_draft *object;
    struct image_record *record;
    const struct string_list *names;
};

static int collect_objects(void *argument, struct error *err)
{
    struct change *change = argument;

    return objects_collect(change->cache->settings->home, LAYER_OBJECTS, image_record_uses_object,
                           change->catalog, err);
}

/* Frees what nothing uses, and what dead processes left. */
static int collect(struct change *change, struct error *err)
{
    owned_folder_sweep(change->cache->settings->scratch, IMAGE_WORK_PREFIX, remove_tree);
    if (catalog_transaction(change->catalog, collect_objects, change, err) < 0)
        return -1;
    return layer_cache_collect(change->cache, image_record_uses_content, change->catalog, err);
}

int image_collect(const struct layer_cache *cache, struct catalog *catalog, struct error *err)
{
    struct layer_cache own = *cache;

    return collect(&(struct change){.cache = &own, .catalog = catalog}, err);
}

static char *stored_name(const char *name, struct error *err)
{
    AUTO_FREE char *normalized = image_name_normalize(name, err);

    if (normalized && strcmp(normalized, HOST_IMAGE) == 0) {
        error_fill(err, ERROR_INPUT,
                   "the image " HOST_IMAGE " is built in, and cannot be replaced or removed");
        return NULL;
    }
    return take_pointer(&normalized);
}

/* It would otherwise show only as a missing shell in every episode. */
static int check_root(int root, struct error *err)
{
    AUTO_DIR DIR *folder = open_folder(root, ".");

    return folder && !next_entry(folder) ? error_set(err, ERROR_INPUT, "it holds no files") : 0;
}

static int write_to_object(void *object, const void *bytes, size_t size, struct error *err)
{
    return object_draft_write(object, bytes, size, err);
}

static int unpack_whole_tar(const struct layer_cache *cache, int tar, struct byte_sink copy, int root,
                            struct error *err)
{
    AUTO_TAR_STREAM struct tar_stream *stream = tar_stream_open(tar, copy, err);
    const struct string_list nothing_below = {0};

    if (!stream || layer_unpack_over(stream, root, &nothing_below, cache->identity, err) < 0 ||
        check_root(root, err) < 0)
        return -1;
    if (!tar_stream_has_end_mark(stream))
        return error_set(err, ERROR_INPUT, "the tar is truncated: it stops without an end mark");
    return tar_stream_drain(stream, err);
}

/* A folder goes through its tar too, so that what runs now equals what a later unpacking gives. */
static int read_source(const struct layer_cache *cache, int source, struct object_draft *object, int root,
                       struct error *err)
{
    struct byte_sink to_object = {write_to_object, object};
    AUTO_STRINGS struct string_list own_folders = {0};
    struct stat status;

    if (fstat(source, &status) < 0)
        return error_errno(err, "cannot read");
    if (isatty(source))
        return error_set(err, ERROR_INPUT, "this is a terminal; pipe a tar into it");
    if (!S_ISDIR(status.st_mode))
        return unpack_whole_tar(cache, source, to_object, root, err);

    string_list_add(&own_folders, cache->settings->home);
    string_list_add(&own_folders, cache->settings->scratch);
    if (check_root(source, err) < 0 || layer_pack(source, &own_folders, cache->identity, to_object, err) < 0)
        return -1;

    int tar = object_draft_rewind(object, err);

    return tar < 0 ? -1 : unpack_whole_tar(cache, tar, (struct byte_sink){0}, root, err);
}

static int commit_image(void *argument, struct error *err)
{
    struct change *change = argument;

    if (object_draft_commit(change->object, err) < 0)
        return -1;
    return image_record_publish(change->catalog, change->record, err);
}

/* An import cannot give way and start again, as other jobs do, so it gets the turn before it holds any room.
 */
static int start_job(struct layer_cache *cache, struct error *err)
{
    AUTO_FD int notes = usage_lock(cache, err);

    if (notes < 0)
        return -1;
    close_fd(&notes);
    cache->job = cache_job_new(cache, false);
    while (!cache_job_take_turn(cache->job))
        nanosleep(&(struct timespec){.tv_nsec = TURN_PAUSE}, NULL);
    return 0;
}

static int store_saved(const struct change *change, int folder, const char *label, struct error *err)
{
    if (start_job(change->cache, err) < 0)
        return -1;
    if (saved_image_load(change->cache, change->catalog, folder, change->record, err) < 0)
        return error_wrap(err, "%s", label);
    return 0;
}

static int store_image(struct change *change, int source, const char *label, struct error *err)
{
    const struct layer_cache *cache = change->cache;
    AUTO_OBJECT_DRAFT struct object_draft *object =
        object_draft_start(cache->settings->home, LAYER_OBJECTS, err);
    AUTO_LAYER_DRAFT struct layer_draft *draft = object ? layer_draft_start(cache, err) : NULL;

    if (!draft)
        return -1;
    if (is_saved_image(source))
        return store_saved(change, source, label, err);
    if (read_source(cache, source, object, layer_draft_root(draft), err) < 0)
        return error_wrap(err, "%s", label);
    /* A tar may come from a pipe, and tells what it is only once it has been read. */
    if (is_saved_image(layer_draft_root(draft))) {
        object_draft_free(&object);
        return store_saved(change, layer_draft_root(draft), label, err);
    }

    struct stored_layer *layer = allocate(sizeof *layer);

    change->record->layers = layer;
    change->record->layer_count = 1;
    if (object_draft_seal(object, layer->object, &layer->size, err) < 0 || start_job(change->cache, err) < 0)
        return -1;
    memcpy(layer->content, layer->object, HASH_SIZE);

    /* Held until its row exists, so that no collector takes it. */
    AUTO_FD int held = layer_draft_publish(draft, layer->content, err);

    change->object = object;
    change->record->created_at = clock_wall();
    return held < 0 ? -1 : catalog_transaction(change->catalog, commit_image, change, err);
}

int image_import(const struct layer_cache *cache, struct catalog *catalog, const char *source,
                 struct image_record *record, struct error *err)
{
    struct layer_cache own = *cache;
    struct change change = {.cache = &own, .catalog = catalog, .record = record};
    bool is_piped = strcmp(source, "-") == 0;
    char *name = stored_name(record->name, err);

    if (!name)
        return -1;
    free(record->name);
    record->name = name;

    AUTO_FD int fd =
        is_piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(source, O_RDONLY | O_NOCTTY | O_CLOEXEC);

    if (fd < 0) {
        error_fill_errno(err, "cannot open %s", source);
        return error_blame(err, ERROR_INPUT);
    }
    /* Before, to make room after an import that was killed; and after, for the image that this one replaced,
     * or for the layers of one that failed. */
    if (collect(&change, err) < 0)
        log_warning("%s", err->message);

    int result = store_image(&change, fd, is_piped ? "standard input" : source, err);
    struct error problem;

    if (own.job)
        cache_job_free(take_pointer(&own.job));
    if (collect(&change, &problem) < 0)
        log_warning("%s", problem.message);
    if (result == 0)
        unsent_offer(&sent_images, record->name);
    return result;
}

static int delete_images(void *argument, struct error *err)
{
    struct change *change = argument;

    for (size_t i = 0; i < change->names->count; i++) {
        if (image_record_delete(change->catalog, change->names->items[i], err) < 0)
            return -1;
    }
    return 0;
}

/* Leaves in `names` those that the home is to remove, or to refuse as unknown. */
static int remove_from_bucket(struct catalog *catalog, struct string_list *names, struct error *err)
{
    AUTO_STRINGS struct string_list all = *names;

    *names = (struct string_list){0};
    for (size_t i = 0; i < all.count; i++) {
        AUTO_RECORD struct image_record record = {0};
        int removed = bucket_image_remove(all.items[i], err);

        if (removed < 0)
            return -1;
        if (!removed || image_record_read(catalog, all.items[i], &record, err) == 0)
            string_list_add(names, all.items[i]);
    }
    return 0;
}

int image_remove(const struct layer_cache *cache, struct catalog *catalog, const struct string_list *names,
                 bool from_bucket, struct error *err)
{
    AUTO_STRINGS struct string_list distinct = {0};
    struct layer_cache own = *cache;
    struct change change = {.cache = &own, .catalog = catalog, .names = &distinct};

    for (size_t i = 0; i < names->count; i++) {
        AUTO_FREE char *name = stored_name(names->items[i], err);

        if (!name)
            return -1;
        if (!string_list_has(&distinct, name))
            string_list_add(&distinct, name);
    }
    if ((from_bucket && remove_from_bucket(catalog, &distinct, err) < 0) ||
        catalog_transaction(catalog, delete_images, &change, err) < 0)
        return -1;
    return collect(&change, err);
}
