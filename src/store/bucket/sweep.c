#include "store/bucket/sweep.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "store/bucket/records.h"

#define LINEAGES "resumes/lineage/"
#define LINEAGE_MILLISECONDS (7 * BUCKET_GRACE_MILLISECONDS)

struct sweep {
    struct bucket_listing listing; /* Of the folder in hand. */
    int64_t now;

    pthread_mutex_t lock; /* For the rest. */
    json_t *used;         /* A set of keys. */
    struct bucket_garbage *freed;
};

static void sweep_free(struct sweep *sweep)
{
    bucket_listing_free(&sweep->listing);
    json_decref(sweep->used);
}

/* Only what has the form of one, since the store may be a folder that holds other things too. */
static bool is_object(const char *key)
{
    size_t length = strlen(key);

    return length > HASH_SIZE && is_hash(key + length - (HASH_SIZE - 1)) &&
           (starts_with(key, BUCKET_OBJECTS) || key[length - HASH_SIZE] == '.');
}

/* A record that cannot be read stops it, since that may need any object. */
static int mark(void *argument, size_t index, struct error *err)
{
    struct sweep *sweep = argument;
    const struct bucket_entry *entry = &sweep->listing.entries[index];
    AUTO_BUCKET_RECORD struct bucket_record record = {0};

    if (is_object(entry->key))
        return 0;
    if (starts_with(entry->key, LINEAGES) && sweep->now - entry->written_at > LINEAGE_MILLISECONDS)
        return bucket_remove(entry->key, err);
    if (bucket_record_get(entry->key, &record, err) < 0)
        return -1;

    const json_t *keys = json_object_get(record.head, "objects");

    pthread_mutex_lock(&sweep->lock);
    for (size_t i = 0; i < json_array_size(keys); i++)
        json_object_set_new(sweep->used, json_string_value(json_array_get(keys, i)), json_true());
    pthread_mutex_unlock(&sweep->lock);
    return 0;
}

static int remove_unmarked(void *argument, size_t index, struct error *err)
{
    struct sweep *sweep = argument;
    const struct bucket_entry *entry = &sweep->listing.entries[index];
    int64_t oldest_spared = sweep->now - BUCKET_GRACE_MILLISECONDS;
    int64_t written_at = entry->written_at;

    if (!is_object(entry->key) || written_at >= oldest_spared || json_object_get(sweep->used, entry->key))
        return 0;

    /* A writer may have renewed it since the listing. */
    int found = bucket_find(entry->key, &written_at, err);

    if (found <= 0 || written_at >= oldest_spared)
        return found;
    if (bucket_remove(entry->key, err) < 0)
        return -1;
    pthread_mutex_lock(&sweep->lock);
    sweep->freed->objects++;
    sweep->freed->bytes += entry->size;
    pthread_mutex_unlock(&sweep->lock);
    return 0;
}

int bucket_sweep(struct bucket_garbage *freed, struct error *err)
{
    static const struct {
        const char *folder;
        int (*work)(void *sweep, size_t index, struct error *err);
    } passes[] = {
        {"images/", mark},
        {"checkpoints/", mark},
        {"kept/", mark},
        {"resumes/", mark},
        {BUCKET_OBJECTS "layers/", remove_unmarked},
        {BUCKET_OBJECTS "changes/", remove_unmarked},
        {"resumes/", remove_unmarked},
    };
    AUTO(sweep_free)
    struct sweep sweep = {
        .now = clock_wall(), .lock = PTHREAD_MUTEX_INITIALIZER, .used = json_object(), .freed = freed};

    for (size_t i = 0; i < COUNT_OF(passes); i++) {
        bucket_listing_free(&sweep.listing);
        if (bucket_list(passes[i].folder, &sweep.listing, err) < 0 ||
            bucket_each(sweep.listing.count, passes[i].work, &sweep, err) < 0)
            return -1;
    }
    return bucket_remove_unfinished(sweep.now - BUCKET_GRACE_MILLISECONDS, err);
}
