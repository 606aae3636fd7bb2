/* Images: immutable root file systems with their OCI settings. */
#pragma once

#include "image/layer_cache.h"

#define HOST_IMAGE "host"

struct catalog;

/* An image that is ready to run. The store owns all of it. */
struct image {
    char *name;   /* After substitution. */
    char *digest; /* "sha256:…", of the content and settings. */
    struct image_config config;
    /* Absolute folders for overlayfs, lowest first, with owners as the identity maps them. */
    struct string_list layers;
    /* New each time that an image is made ready, so equal serials mean the very same folders. 0 is no serial.
     */
    uint64_t serial;

    /* What a build that starts from this image puts in its own record. */
    struct stored_layer *stored_layers;
    size_t stored_layer_count;
    bool is_cached;                   /* As its record has it. */
    bool on_host;                     /* It is `host`, or its stored layers lie on top of that. */
    struct string_list substitutions; /* ASKED=USED: its own name's, and those of what it was built from. */

    /* With on_host. */
    bool binds_usr;            /* The machine's /usr is no layer, and must be bound read-only at /usr. */
    struct string_list hidden; /* With binds_usr: folders under /usr that an empty one must cover. */
};

/*
 * The images that one process uses. Its calls are made in a fiber, and suspend only the fibers that need the
 * same work. When the cache has no room just now, they fail with code CACHE_IS_BUSY: release every image and
 * pass that failure up to image_store_job(), which tries again.
 */
struct image_store;

/* Borrows its arguments until it is closed, which also releases what is still held. */
struct image_store *image_store_open(const struct settings *settings, const struct identity *identity,
                                     struct catalog *catalog, struct error *err);
void image_store_close(struct image_store *store);

/* For code that stores images of its own. Use the catalog only through catalog_open_another(). */
const struct layer_cache *image_store_cache(const struct image_store *store);
const struct catalog *image_store_catalog(const struct image_store *store);
/* Or borrow a connection for one thread, which is quicker. These block. */
struct catalog *image_store_take_catalog(struct image_store *store, struct error *err);
void image_store_return_catalog(struct image_store *store, struct catalog *catalog);

/* Keeps a host path, such as a task folder or a data file, out of the `host` image. Call it before the first
 * get. A check may come earlier. */
void image_store_hide(struct image_store *store, const char *path);

/*
 * Holds an image, under the name that the settings substitute for `name`. It comes from the home folder, else
 * the shared folder or the bucket, else its registry, and is unpacked if need be. An image that is already
 * held costs nothing. A name that does not exist, or that is missing while offline, is ERROR_INPUT.
 */
const struct image *image_store_get(struct image_store *store, const char *name, struct error *err);
/* The same for what a build has stored. It substitutes and pulls nothing, and an evicted one has code ENOENT.
 */
const struct image *image_store_get_stored(struct image_store *store, const char *name, struct error *err);
/* The same for a record, which is copied and need not be in the catalog. Its objects must be stored. */
const struct image *image_store_get_record(struct image_store *store, const struct image_record *record,
                                           struct error *err);
/* `host`, but any user can become root in it. No name leads to it. It lasts as long as the store, unheld. */
const struct image *image_store_host_with_sudo(struct image_store *store, struct error *err);
/* Once for each get, when no sandbox uses the image any more. Accepts a NULL image. */
void image_store_release(struct image_store *store, const struct image *image);

/*
 * Looks in the home folder and then in the shared one and the bucket, from which it copies. It substitutes,
 * pulls and unpacks nothing. Returns 1 after filling the zeroed `record`, 0, or -1.
 */
int image_store_find(struct image_store *store, const char *name, struct image_record *record,
                     struct error *err);

/* Substitutes and fetches as image_store_get() does, and fills the zeroed `record`, but holds nothing. */
int image_store_resolve(struct image_store *store, const char *name, struct image_record *record,
                        struct error *err);
/* Refuses a name that is sure to fail: a malformed one or, while offline, a missing one. Fetches nothing. */
int image_store_check(struct image_store *store, const char *name, struct error *err);
/* From now on, the store evicts no object of an image that it uses. Their unpacked layers may still go. */
void image_store_keep_all(struct image_store *store);

/* On failure it must have released what it got. */
typedef int image_work(struct image_store *store, void *argument, struct error *err);

/*
 * Calls `work`, which may get and build any number of images that it needs at once, through the store that it
 * is given and no other. That store waits for room in the cache where this cannot deadlock; otherwise `work`
 * is called again later. The images that it keeps are released to `store`.
 */
int image_store_job(struct image_store *store, image_work *work, void *argument, struct error *err);
/* The same for what is ready: it fails with code CACHE_IS_BUSY rather than pull, build, unpack or wait. */
int image_store_hurried_job(struct image_store *store, image_work *work, void *argument, struct error *err);
