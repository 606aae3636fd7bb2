/* Adding and removing stored images. All of it blocks. */
#pragma once

#include "image/layer_cache.h"

/*
 * Stores the root file system or the saved image at `source`, and unpacks it. `source` is a folder, a tar, or
 * "-" for standard input. `record` comes with a name, as the user wrote it, and a config, and leaves
 * complete. An image of the same name is replaced only on success. Call it in a fiber.
 */
int image_import(const struct layer_cache *cache, struct catalog *catalog, const char *source,
                 struct image_record *record, struct error *err);

/* Removes all of the named images, or none, and then frees what no image or running process uses. */
int image_remove(const struct layer_cache *cache, struct catalog *catalog, const struct string_list *names,
                 bool from_bucket, struct error *err);

/* Frees what no image or running process uses. */
int image_collect(const struct layer_cache *cache, struct catalog *catalog, struct error *err);
