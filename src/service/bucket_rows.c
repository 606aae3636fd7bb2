#include "service/bucket_rows.h"

#include "base/id.h"
#include "base/text.h"
#include "image/bucket_images.h"
#include "image/image.h"
#include "store/bucket/rows.h"

static int send_checkpoint(struct catalog *catalog, const struct string_list *ids, struct error *err)
{
    AUTO_FREE char *key = bucket_spread_key("checkpoints", ids->items[0]);
    AUTO_JSON json_t *rows = record_rows_read(
        catalog,
        catalog_query(catalog, err,
                      "SELECT id, sandbox, image, changes, kept, reason, terms, shell, created_at"
                      " FROM checkpoints WHERE id = ? AND NOT parked",
                      "s", ids->items[0]),
        err);
    json_t *row = json_array_get(rows, 0);

    if (!row)
        return rows ? bucket_remove(key, err) : -1;

    AUTO_BUCKET_RECORD struct bucket_record record = {.head = json_pack("{s:O}", "row", row)};
    AUTO_RECORD struct image_record image = {0};
    const char *image_name = json_member_string(row, "image");

    if (strcmp(image_name, HOST_IMAGE) != 0 && (image_record_read(catalog, image_name, &image, err) < 0 ||
                                                bucket_record_add_image(&record, &image, err) < 0))
        return -1;
    if (record_add_changes(catalog, &record, json_member_string(row, "changes"), NULL, err) < 0)
        return -1;
    return bucket_record_put(key, &record, err);
}

const struct sent_kind sent_checkpoints = {"checkpoint", "SELECT id FROM checkpoints WHERE NOT parked",
                                           .send = send_checkpoint};

struct arrival {
    struct catalog *catalog;
    struct bucket_record record;
    struct image_record image; /* Empty for `host`. */
};

static void arrival_free(struct arrival *arrival)
{
    bucket_record_free(&arrival->record);
    image_record_free(&arrival->image);
}

static int write_checkpoint(void *argument, struct error *err)
{
    struct arrival *arrival = argument;

    if ((arrival->image.name && image_record_write(arrival->catalog, &arrival->image, err) < 0) ||
        record_write_changes(arrival->catalog, &arrival->record, err) < 0)
        return -1;
    return record_row_write(
        arrival->catalog,
        "INSERT INTO checkpoints (id, parked, sandbox, token, image, changes, kept, reason, terms, shell,"
        " created_at, ends_at) VALUES (:id, 0, :sandbox, '', :image, :changes, :kept, :reason, :terms, "
        ":shell,"
        " :created_at, 0) ON CONFLICT DO NOTHING",
        json_object_get(arrival->record.head, "row"), err);
}

/* An image under any other name would take the place of the user's own. */
static bool is_sound(const json_t *head, const char *id)
{
    const json_t *row = json_object_get(head, "row");
    const json_t *image = json_object_get(head, "image");
    const char *name = json_member_string(image, "name");

    if (!record_row_has(row, "id", id))
        return false;
    return image ? record_row_has(row, "image", name) && starts_with(name, IMAGE_STEP_PREFIX)
                 : record_row_has(row, "image", HOST_IMAGE);
}

static int fetch_checkpoint(struct catalog *catalog, void *id, struct error *err)
{
    AUTO(arrival_free) struct arrival arrival = {.catalog = catalog};
    AUTO_FREE char *key = bucket_spread_key("checkpoints", id);
    /* Then this home has removed it. */
    int is_ahead = unsent_has(catalog, &sent_checkpoints, id, err);

    if (is_ahead != 0)
        return is_ahead < 0 ? -1 : 0;

    int found = bucket_record_get(key, &arrival.record, err);

    if (found <= 0)
        return found;
    if (!is_sound(arrival.record.head, id))
        return bucket_damaged(key, "describes no such checkpoint", err);
    if ((json_object_get(arrival.record.head, "image") &&
         bucket_record_take_image(&arrival.record, &arrival.image, err) < 0) ||
        record_fetch_changes(&arrival.record, err) < 0)
        return -1;
    return catalog_transaction(catalog, write_checkpoint, &arrival, err) < 0 ? -1 : 1;
}

int bucket_checkpoint_fetch(const char *id, struct error *err)
{
    return bucket_is_set() && is_id(id) ? bucket_work(fetch_checkpoint, (char *)id, err) : 0;
}
