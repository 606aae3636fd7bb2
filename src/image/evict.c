#include "image/evict.h"

#include <string.h>
#include <sys/file.h>
#include <time.h>

#include "base/file.h"
#include "base/log.h"
#include "image/job.h"
#include "store/catalog.h"
#include "store/objects.h"

struct eviction {
    const struct layer_cache *cache;
    struct inventory *inventory;
    struct catalog *catalog; /* Opened for the first object. */
    const char *object;
    bool removed;
};

/* A layer's own times are the image's, so its time of use is its ctime. */
void cache_touch_layer(int held)
{
    futimens(held, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
}

/* By this machine's clock, with which it is compared, and not by a file server's. */
void cache_touch_object(int held)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    futimens(held, (struct timespec[]){now, now});
}

int cache_hold_object(const struct layer_cache *cache, const char *object, struct error *err)
{
    int fd = object_hold(cache->settings->home, LAYER_OBJECTS, object, err);

    if (fd < 0)
        return -1;
    cache_job_note(cache->job, object);
    cache_touch_object(fd);
    return fd;
}

static int is_kept(struct catalog *catalog, const char *object, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT 1 FROM image_layers JOIN images ON image = name WHERE object = ? AND NOT cached", "s",
        object);

    return catalog_step(catalog, query, err);
}

/* In a transaction, since an image of the user's own may have taken the object up meanwhile. */
static int remove_object(void *argument, struct error *err)
{
    struct eviction *eviction = argument;
    AUTO_FREE char *path =
        format_string("%s/objects/" LAYER_OBJECTS "/%s", eviction->cache->settings->home, eviction->object);
    AUTO_FD int fd = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    int kept = is_kept(eviction->catalog, eviction->object, err);

    if (kept < 0)
        return -1;
    eviction->removed = kept || (fd < 0 && access(path, F_OK) < 0);
    if (kept || fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return 0;
    if (catalog_change(eviction->catalog, err,
                       "DELETE FROM images WHERE name IN (SELECT image FROM image_layers WHERE object = ?)",
                       "s", eviction->object) < 0)
        return -1;
    eviction->removed = true;
    return unlink(path) < 0 ? error_errno(err, "cannot remove %s", path) : 0;
}

static int remove_layer(const struct layer_cache *cache, const struct cache_item *item, struct error *err)
{
    AUTO_FREE char *note = usage_note(item);
    AUTO_FREE char *path = usage_path(cache, note);
    int removed = layer_cache_remove(cache, item->name, err);

    if (removed > 0)
        unlink(path);
    return removed;
}

/* Returns 1 if the item no longer counts, 0 if it is held, or -1. */
static int remove_item(struct eviction *eviction, const struct cache_item *item, struct error *err)
{
    if (item->kind == ITEM_LAYER)
        return remove_layer(eviction->cache, item, err);
    if (!eviction->catalog)
        eviction->catalog = catalog_open(eviction->cache->settings->home, err);
    eviction->object = item->name;
    if (!eviction->catalog || catalog_transaction(eviction->catalog, remove_object, eviction, err) < 0)
        return -1;
    return eviction->removed;
}

static int evict_item(struct eviction *eviction, struct cache_item *item, struct error *err)
{
    int removed = item->usage.inodes > 0 ? remove_item(eviction, item, err) : 0;

    if (removed > 0) {
        eviction->inventory->total = usage_minus(eviction->inventory->total, item->usage);
        item->usage = (struct cache_usage){0};
    }
    return removed;
}

static bool is_cut_off(const struct layer_cache *cache)
{
    return cache->settings->offline && !cache->settings->shared_folder && !cache->settings->store.objects;
}

/*
 * An object goes only when nothing else would do if there is nowhere to get it from again, and while
 * preparing, since a task that has not had its turn yet may need it.
 */
static bool objects_are_precious(const struct layer_cache *cache)
{
    return is_cut_off(cache) || cache->keep_since > 0;
}

static bool is_prepared(const struct layer_cache *cache, const struct cache_item *item)
{
    return item->kind == ITEM_OBJECT && cache->keep_since > 0 && item->used_at >= cache->keep_since;
}

static bool is_spare_object(const struct layer_cache *cache, const struct cache_item *item)
{
    return item->kind == ITEM_OBJECT && !is_prepared(cache, item);
}

static int evict_least_used(struct eviction *eviction, struct cache_usage wanted, struct error *err)
{
    struct inventory *inventory = eviction->inventory;

    for (struct cache_item *item = inventory->items; item < inventory->items + inventory->count; item++) {
        struct cache_usage after = usage_plus(inventory->total, wanted);

        if (usage_fits(after, inventory->budget))
            break;

        /* An object is one inode, so it is a poor way to free those. */
        bool takes_objects = after.bytes > inventory->budget.bytes && !objects_are_precious(eviction->cache);
        bool may_go = item->kind == ITEM_LAYER || (takes_objects && is_spare_object(eviction->cache, item));

        if (may_go && evict_item(eviction, item, err) < 0)
            return -1;
    }
    return 0;
}

/* What waiting for others would not free. */
static struct cache_usage lasting_usage(const struct eviction *eviction, const char *draft, bool with_objects)
{
    const struct inventory *inventory = eviction->inventory;
    struct cache_usage sum = CACHE_BOOKKEEPING;

    for (const struct cache_item *item = inventory->items; item < inventory->items + inventory->count;
         item++) {
        if ((with_objects && item->kind == ITEM_OBJECT) || is_prepared(eviction->cache, item) ||
            strcmp(item->name, draft) == 0 || cache_job_holds(eviction->cache->job, item->name))
            sum = usage_plus(sum, item->usage);
    }
    return sum;
}

static int evict_objects_in_the_way(struct eviction *eviction, const char *draft, struct cache_usage needed,
                                    struct error *err)
{
    struct inventory *inventory = eviction->inventory;
    struct cache_usage sum = usage_plus(lasting_usage(eviction, draft, true), needed);

    for (struct cache_item *item = inventory->items; item < inventory->items + inventory->count; item++) {
        struct cache_usage usage = item->usage;

        if (usage_fits(sum, inventory->budget))
            break;

        int removed = is_spare_object(eviction->cache, item) ? evict_item(eviction, item, err) : 0;

        if (removed < 0)
            return -1;
        if (removed)
            sum = usage_minus(sum, usage);
        if (removed && is_cut_off(eviction->cache))
            log_warning("the image cache is full, so it is dropping pulled or built images although offline");
    }
    return 0;
}

static int refuse(const struct layer_cache *cache, struct cache_usage usage, struct cache_usage budget,
                  struct error *err)
{
    AUTO_FREE char *excess = usage_describe_excess(usage, budget);

    error_fill(err, ERROR_SYSTEM, "it does not fit: %s %s",
               cache->keep_since > 0 ? "with what is already prepared, it needs" : "it needs", excess);
    err->code = CACHE_IS_TOO_SMALL;
    return -1;
}

static int make_room(struct eviction *eviction, const char *draft, struct cache_usage needed,
                     struct cache_usage wanted, struct error *err)
{
    const struct inventory *inventory = eviction->inventory;

    if (!usage_fits(needed, inventory->budget))
        return refuse(eviction->cache, needed, inventory->budget, err);
    if (evict_least_used(eviction, wanted, err) < 0)
        return -1;
    if (usage_fits(usage_plus(inventory->total, needed), inventory->budget))
        return 1;
    if (evict_objects_in_the_way(eviction, draft, needed, err) < 0)
        return -1;

    struct cache_usage least = usage_plus(lasting_usage(eviction, draft, false), needed);

    if (!usage_fits(least, inventory->budget))
        return refuse(eviction->cache, least, inventory->budget, err);
    return usage_fits(usage_plus(inventory->total, needed), inventory->budget);
}

int cache_evict(const struct layer_cache *cache, struct inventory *inventory, const char *draft,
                struct cache_usage needed, struct cache_usage wanted, struct error *err)
{
    struct eviction eviction = {.cache = cache, .inventory = inventory};
    int result = make_room(&eviction, draft, needed, wanted, err);

    catalog_close(eviction.catalog);
    return result;
}
