/* Where an image's record comes from: the home folder, the shared folder, the bucket or a registry. Names are
 * normalized. */
#pragma once

#include "base/fiber.h"
#include "image/layer_cache.h"

struct pull_failure;
struct pull_claim;

/* What these calls share in one process. Start one zeroed but for the catalog, which it borrows. */
struct image_sources {
    const struct catalog *catalog;
    _Atomic(struct catalog *) spare; /* Another connection to it, which no thread is using. */
    struct pull_failure *failures;   /* The latest first. */
    struct pull_claim *claims;       /* The names that a fiber is pulling. */
    struct condition claim_ended;
};

void image_sources_free(struct image_sources *sources);

/* Lends a connection to one thread, and takes it back or NULL. A new one must read the schema. These block.
 */
struct catalog *image_sources_take_catalog(struct image_sources *sources, struct error *err);
void image_sources_return_catalog(struct image_sources *sources, struct catalog *catalog);

/* These suspend the calling fiber. The caller frees `record`, which starts zeroed, whatever they return. */

/* Returns 1 if the image is in the home folder, or could be copied there without a pull; or 0 or -1. */
int image_sources_find(struct image_sources *sources, const struct layer_cache *cache, const char *name,
                       struct image_record *record, struct error *err);
/*
 * Finds the image, or pulls it, or waits for the fiber that is pulling it. A pull that has just failed fails
 * again at once. See image/pull.h.
 */
int image_sources_obtain(struct image_sources *sources, const struct layer_cache *cache, const char *name,
                         bool named_by_user, struct image_record *record, struct error *err);
/* Fails as that would when offline, and fetches nothing. */
int image_sources_check(struct image_sources *sources, const struct layer_cache *cache, const char *name,
                        struct error *err);
