#include "image/bucket_images.h"

#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "image/job.h"
#include "image/room.h"
#include "image/shared.h"

static char *key_of(const char *name)
{
    return bucket_hashed_key("images/" IMAGE_ARCHITECTURE, name);
}

/* A build's steps are of use only to the next build in the same home. */
static bool is_for_bucket(const char *name)
{
    return bucket_is_set() && !starts_with(name, IMAGE_STEP_PREFIX);
}

int image_record_publish(struct catalog *catalog, struct image_record *record, struct error *err)
{
    if (image_record_write(catalog, record, err) < 0)
        return -1;
    return is_for_bucket(record->name) ? unsent_add(catalog, &sent_images, record->name, err) : 0;
}

int bucket_record_add_image(struct bucket_record *carrier, const struct image_record *image,
                            struct error *err)
{
    AUTO_JSON json_t *layers = json_array();

    for (const struct stored_layer *layer = image->layers; layer < image->layers + image->layer_count;
         layer++) {
        if (bucket_record_add_object(carrier, LAYER_OBJECTS, layer->object, NULL, err) < 0)
            return -1;
        json_array_append_new(layers, json_pack("{s:s, s:s, s:I}", "object", layer->object, "content",
                                                layer->content, "size", (json_int_t)layer->size));
    }
    return json_object_set_new(carrier->head, "image",
                               json_pack("{s:s, s:s, s:I, s:b, s:b, s:o, s:o, s:O}", "name", image->name,
                                         "digest", image->digest, "created_at", (json_int_t)image->created_at,
                                         "cached", image->cached, "on_host", image->on_host, "substitutions",
                                         json_from_strings(&image->substitutions), "config",
                                         image_config_to_json(&image->config), "layers", layers));
}

static bool copy_hash(char hash[HASH_SIZE], const char *text)
{
    return is_hash(text) && snprintf(hash, HASH_SIZE, "%s", text) > 0;
}

static int read_image(const struct bucket_record *carrier, struct image_record *image, struct error *err)
{
    const json_t *given = json_object_get(carrier->head, "image");
    const json_t *layers = json_object_get(given, "layers");
    const json_t *substitutions = json_object_get(given, "substitutions");

    image->name = copy_string(json_member_string(given, "name"));
    image->digest = copy_string(json_member_string(given, "digest"));
    image->created_at = (int64_t)json_member_number(given, "created_at", 0);
    image->cached = json_member_switch(given, "cached", false);
    image->on_host = json_member_switch(given, "on_host", false);
    for (size_t i = 0; json_is_string(json_array_get(substitutions, i)); i++)
        string_list_add(&image->substitutions, json_string_value(json_array_get(substitutions, i)));

    bool is_sound = image->name && image->digest &&
                    image_config_from_json(json_object_get(given, "config"), &image->config, err) == 0;

    for (size_t i = 0; is_sound && i < json_array_size(layers); i++) {
        const json_t *item = json_array_get(layers, i);
        struct stored_layer layer = {.size = (uint64_t)json_integer_value(json_object_get(item, "size"))};

        is_sound = copy_hash(layer.object, json_member_string(item, "object")) &&
                   copy_hash(layer.content, json_member_string(item, "content"));
        image_record_add_layers(image, &layer, 1);
    }
    return is_sound ? 0 : bucket_damaged("a record", "describes no image", err);
}

static int take_layers(struct bucket_record *carrier, const struct image_record *image, struct error *err)
{
    for (size_t i = 0; i < image->layer_count; i++) {
        if (bucket_record_take_object(carrier, LAYER_OBJECTS, image->layers[i].object, err) < 0)
            return -1;
    }
    return 0;
}

int bucket_record_take_image(struct bucket_record *carrier, struct image_record *image, struct error *err)
{
    return read_image(carrier, image, err) < 0 ? -1 : take_layers(carrier, image, err);
}

static int send_image(struct catalog *catalog, const struct string_list *names, struct error *err)
{
    AUTO_RECORD struct image_record image = {0};
    AUTO_BUCKET_RECORD struct bucket_record record = {.head = json_object()};
    AUTO_FREE char *key = key_of(names->items[0]);

    if (image_record_read(catalog, names->items[0], &image, err) < 0)
        return err->kind == ERROR_INPUT ? 0 : -1;
    return bucket_record_add_image(&record, &image, err) < 0 ? -1 : bucket_record_put(key, &record, err);
}

const struct sent_kind sent_images = {
    "image", "SELECT name FROM images WHERE name NOT GLOB '" IMAGE_STEP_PREFIX "*'", .send = send_image};

static int fetch_image(const struct layer_cache *cache, struct catalog *catalog, const char *name,
                       struct image_record *image, struct error *err)
{
    AUTO_BUCKET_RECORD struct bucket_record record = {0};
    AUTO_FREE char *key = key_of(name);
    int found = bucket_record_get(key, &record, err);

    if (found <= 0)
        return found;

    AUTO_ROOM struct room *room = room_new(cache);

    if (read_image(&record, image, err) < 0)
        return -1;
    if (strcmp(image->name, name) != 0)
        return bucket_damaged(key, "is of another image", err);
    if (cache_allow_slow_work(cache, err) < 0 ||
        room_take_objects(room, image->layers, image->layer_count, err) < 0 ||
        take_layers(&record, image, err) < 0)
        return -1;
    return shared_write_record(catalog, image, err) < 0 ? error_blame(err, ERROR_SYSTEM) : 1;
}

int bucket_image_fetch(const struct layer_cache *cache, struct catalog *catalog, const char *name,
                       struct image_record *record, struct error *err)
{
    int found = is_for_bucket(name) ? fetch_image(cache, catalog, name, record, err) : 0;

    if (found >= 0)
        return found;
    error_prefix(err, "cannot fetch the image %s", name);
    /* Unless it is known to be a registry's or a build's, a registry could have another image of that name.
     */
    if ((err->code != BUCKET_FAILED && err->code != BUCKET_IS_DAMAGED) ||
        (!starts_with(name, IMAGE_BUILD_PREFIX) && (!record->cached || cache->settings->offline)))
        return -1;
    log_warning("%s", err->message);
    return 0;
}

bool bucket_may_have_image(const char *name)
{
    AUTO_FREE char *key = key_of(name);
    int64_t written_at;
    struct error ignored;

    return is_for_bucket(name) && bucket_find(key, &written_at, &ignored) != 0;
}

int bucket_image_remove(const char *name, struct error *err)
{
    AUTO_FREE char *key = key_of(name);
    int64_t written_at;
    int found = bucket_find(key, &written_at, err);

    return found > 0 && bucket_remove(key, err) < 0 ? -1 : found;
}
