/* Images in the bucket: a record for each name and architecture, and the layers' objects. Calls block. */
#pragma once

#include "image/layer_cache.h"
#include "store/bucket/records.h"
#include "store/bucket/unsent.h"

/* By normalized name. */
extern const struct sent_kind sent_images;

/* As image_record_write(), for an image that other homes are to get. Then offer it as one of sent_images. */
int image_record_publish(struct catalog *catalog, struct image_record *record, struct error *err);

/* Returns 1 after copying it into the cache and filling the zeroed `record`, 0 or -1. */
int bucket_image_fetch(const struct layer_cache *cache, struct catalog *catalog, const char *name,
                       struct image_record *record, struct error *err);
/* False only if the bucket is known to lack it. */
bool bucket_may_have_image(const char *name);
/* Returns 1, 0 if there was none, or -1. Its layers stay until a sweep. */
int bucket_image_remove(const char *name, struct error *err);

/* For another record that carries an image. Adding sends the layers, and taking fetches them. */
int bucket_record_add_image(struct bucket_record *carrier, const struct image_record *image,
                            struct error *err);
int bucket_record_take_image(struct bucket_record *carrier, struct image_record *image, struct error *err);
