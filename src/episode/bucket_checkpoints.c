/*
 * What is kept is kept/AB/EPISODE.PART.RUN, so that a listing finds it by either id. A point to resume from
 * is resumes/RUN/HASH. That is replaced often, so it owns its topmost objects and they go with it.
 */
#include "episode/bucket_checkpoints.h"

#include "base/hash.h"
#include "base/id.h"
#include "base/text.h"
#include "store/bucket/rows.h"

#define COLUMNS "episode, run, task, world, world_identity, files, image, image_digest, state"
#define VALUES ":episode, :run, :task, :world, :world_identity, :files, :image, :image_digest, :state"

/* `part` is what follows the episode's id in a row's key. */
static char *name_part(const char *part)
{
    char hash[HASH_SIZE];

    if (!*part)
        return copy_string(".end.");
    if (starts_with(part, "/@"))
        return format_string(".turn-%s.", part + 2);
    hash_bytes(part + 1, strlen(part + 1), hash);
    return format_string(".step-%.32s.", hash);
}

static char *resume_key(const char *resumes)
{
    AUTO_FREE char *folder = format_string("resumes/%.*s", (int)strcspn(resumes, "/"), resumes);

    return bucket_hashed_key(folder, resumes);
}

/* A turn point comes with the rows of its sandboxes. Returns the first row, which the record keeps. */
static const json_t *add_rows(struct catalog *catalog, struct bucket_record *record, const char *row_key,
                              const char *owner, struct error *err)
{
    json_t *rows =
        record_rows_read(catalog,
                         catalog_query(catalog, err,
                                       "SELECT " COLUMNS
                                       " FROM episode_checkpoints WHERE episode >= ?1 AND episode < ?1 || '0'"
                                       " AND (episode = ?1 OR (?2 AND episode > ?1 || '/')) ORDER BY episode",
                                       "si", row_key, (int64_t)(strstr(row_key, "/@") != NULL)),
                         err);

    if (!rows)
        return NULL;
    json_object_set_new(record->head, "rows", rows);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);

        if (record_add_changes(catalog, record, json_member_string(row, "world"), owner, err) < 0 ||
            record_add_changes(catalog, record, json_member_string(row, "files"), owner, err) < 0)
            return NULL;
    }
    if (json_array_size(rows) == 0) {
        error_fill(err, ERROR_SYSTEM, "the checkpoint has been removed");
        err->code = ENOENT;
    }
    return json_array_get(rows, 0);
}

static int send_kept(struct catalog *catalog, const struct string_list *keys, struct error *err)
{
    AUTO_BUCKET_RECORD struct bucket_record record = {.head = json_object()};
    const json_t *row = add_rows(catalog, &record, keys->items[0], NULL, err);

    if (!row)
        return -1;

    AUTO_FREE char *part = name_part(keys->items[0] + ID_SIZE - 1);
    AUTO_FREE char *name =
        format_string("%.*s%s%s", ID_SIZE - 1, keys->items[0], part, json_member_string(row, "run"));
    AUTO_FREE char *key = bucket_spread_key("kept", name);

    return bucket_record_put(key, &record, err);
}

const struct sent_kind sent_kept = {"kept checkpoint",
                                    "SELECT episode FROM episode_checkpoints WHERE resumes IS NULL AND "
                                    "(state IS NOT NULL OR substr(episode, 17, 2) != '/@')",
                                    .send = send_kept};

/* Removes the keys that start with `prefix`, other than those listed. A record sorts before its objects. */
static int remove_all_but(const char *prefix, const json_t *spared, struct error *err)
{
    AUTO_LISTING struct bucket_listing listing = {0};

    if (bucket_list(prefix, &listing, err) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++) {
        if (!json_has_string(spared, listing.entries[i].key) &&
            bucket_remove(listing.entries[i].key, err) < 0)
            return -1;
    }
    return 0;
}

static int send_resume(struct catalog *catalog, const struct string_list *keys, struct error *err)
{
    AUTO_FREE char *key = resume_key(keys->items[0]);
    AUTO_FREE char *owned = format_string("%s.", key);
    AUTO_BUCKET_RECORD struct bucket_record record = {.head = json_object()};
    AUTO_JSON json_t *last =
        record_rows_read(catalog,
                         catalog_query(catalog, err,
                                       "SELECT episode FROM episode_checkpoints WHERE resumes = ?"
                                       " AND state IS NOT NULL ORDER BY rowid DESC LIMIT 1",
                                       "s", keys->items[0]),
                         err);
    const char *point = json_member_string(json_array_get(last, 0), "episode");

    if (!last)
        return -1;
    if (!point)
        return remove_all_but(key, NULL, err);
    if (!add_rows(catalog, &record, point, key, err) || bucket_record_put(key, &record, err) < 0)
        return -1;
    return remove_all_but(owned, json_object_get(record.head, "objects"), err);
}

const struct sent_kind sent_resumes = {
    "turn point", "SELECT DISTINCT resumes FROM episode_checkpoints WHERE resumes IS NOT NULL",
    .send = send_resume};

struct arrival {
    struct catalog *catalog;
    struct bucket_record record;
    const char *resumes; /* Or NULL. */
};

/* A turn point's own row has a turn, and any other that has files has their image. */
static bool is_sound(const json_t *row)
{
    const char *key = json_member_string(row, "episode");
    AUTO_FREE char *episode = key ? copy_bytes(key, strcspn(key, "/")) : NULL;

    if (!key || !is_id(episode) || (json_object_get(row, "state") && !strstr(key, "/@")))
        return false;
    return !json_object_get(row, "files") || strstr(key, "/@") ||
           (json_member_string(row, "image") && json_member_string(row, "image_digest"));
}

static int write_rows(void *argument, struct error *err)
{
    const struct arrival *arrival = argument;
    const json_t *rows = json_object_get(arrival->record.head, "rows");

    if (record_write_changes(arrival->catalog, &arrival->record, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *key = json_member_string(row, "episode");

        if (!is_sound(row))
            return bucket_damaged("a record", "describes no checkpoint", err);
        if (record_row_write(arrival->catalog,
                             "INSERT OR REPLACE INTO episode_checkpoints (" COLUMNS ") VALUES (" VALUES ")",
                             row, err) < 0 ||
            catalog_change(arrival->catalog, err,
                           "UPDATE episode_checkpoints SET resumes = ? WHERE episode = ?", "ss",
                           arrival->resumes, key) < 0)
            return -1;
    }
    return 0;
}

static int fetch_rows(struct catalog *catalog, const char *key, const char *resumes, struct error *err)
{
    struct arrival arrival = {catalog, .resumes = resumes};
    int found = bucket_record_get(key, &arrival.record, err);

    if (found > 0 && (record_fetch_changes(&arrival.record, err) < 0 ||
                      catalog_transaction(catalog, write_rows, &arrival, err) < 0))
        found = -1;
    bucket_record_free(&arrival.record);
    return found;
}

struct wanted {
    const char *start;
    const char *part;
};

static int fetch_kept(struct catalog *catalog, void *argument, struct error *err)
{
    const struct wanted *wanted = argument;
    AUTO_FREE char *prefix = bucket_spread_key("kept", wanted->start);
    AUTO_FREE char *part = name_part(wanted->part);
    AUTO_LISTING struct bucket_listing listing = {0};
    const char *key = NULL;

    if (bucket_list(prefix, &listing, err) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++) {
        if (!strstr(listing.entries[i].key, part))
            continue;
        if (key)
            return error_set(err, ERROR_INPUT, "more than one id starts with \"%s\"; give more of it",
                             wanted->start);
        key = listing.entries[i].key;
    }
    return key ? fetch_rows(catalog, key, NULL, err) : 0;
}

int bucket_kept_fetch(const char *start, size_t length, const char *part, struct error *err)
{
    AUTO_FREE char *own = copy_bytes(start, length);
    struct error failure;
    int found = bucket_is_set() ? bucket_work(fetch_kept, &(struct wanted){own, part}, &failure) : 0;

    if (found < 0)
        *err = failure;
    return found;
}

static int fetch_resume(struct catalog *catalog, void *resumes, struct error *err)
{
    AUTO_FREE char *key = resume_key(resumes);
    int is_ahead = unsent_has(catalog, &sent_resumes, resumes, err);

    if (is_ahead != 0)
        return is_ahead < 0 ? -1 : 0;
    return fetch_rows(catalog, key, resumes, err);
}

int bucket_resume_fetch(const char *resumes, struct error *err)
{
    return bucket_is_set() ? bucket_work(fetch_resume, (char *)resumes, err) : 0;
}

struct forgetting {
    const char *id;
    struct bucket_listing listing;
};

static int remove_if_named(void *argument, size_t index, struct error *err)
{
    const struct forgetting *job = argument;
    const char *key = job->listing.entries[index].key;

    return starts_with(strrchr(key, '/') + 1, job->id) || ends_with(key, job->id) ? bucket_remove(key, err)
                                                                                  : 0;
}

int bucket_kept_forget(const char *id, struct error *err)
{
    AUTO_FREE char *points = format_string("resumes/%s/", id);
    struct forgetting job = {.id = id};
    bool is_done = bucket_list("kept/", &job.listing, err) == 0 &&
                   bucket_each(job.listing.count, remove_if_named, &job, err) == 0 &&
                   remove_all_but(points, NULL, err) == 0;

    bucket_listing_free(&job.listing);
    return is_done ? 0 : -1;
}
