/*
 * The shared folder: another home, which is only read. What is wrong with it gives a warning and counts as a
 * miss, since the image may still be pulled or built. All of it blocks.
 */
#pragma once

#include "image/layer_cache.h"

/* Whether it has an image of this normalized name. Fills the zeroed `record`, which the caller frees either
 * way. */
bool shared_find(const struct settings *settings, const char *name, struct image_record *record);

/*
 * Copies an image that shared_find() gave into the cache, checking its digests. Returns 1, 0 if it is
 * damaged, or -1. It takes room as image/room.h describes.
 */
int shared_copy(const struct layer_cache *cache, struct catalog *catalog, struct image_record *record,
                struct error *err);
/* The last step of any such copy, once its objects are held. An image that came meanwhile takes its place. */
int shared_write_record(struct catalog *catalog, struct image_record *record, struct error *err);
