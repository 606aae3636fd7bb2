/*
 * A stored point is rows of episode_checkpoints: EPISODE/@TURN/STEP for each sandbox's files, and then
 * EPISODE/@TURN, whose `state` is a line of JSON and the trajectory. Without that last row there is no point.
 */
#include "episode/turn_point.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/fiber.h"
#include "base/file.h"
#include "episode/bucket_checkpoints.h"
#include "episode/trajectory_json.h"
#include "store/stored_changes.h"

#define MOST_STORED_STEPS 1000000
#define STATE_VERSION 1

/* A point on its way in or out. */
struct shipment {
    const char *home;
    const char *key;
    const char *resumes;
    struct stored_changes world;

    const struct turn_point *stored; /* On the way in. */
    const struct outcome *outcome;
    bool is_kept;
    struct buffer state;

    struct turn_point *loaded; /* On the way out. */
    struct string_list files;  /* STEP=CHANGES. */
};

static void shipment_free(struct shipment *shipment)
{
    stored_changes_free(&shipment->world);
    buffer_free(&shipment->state);
    string_list_free(&shipment->files);
}

bool names_turn_point(const char *from)
{
    return from && strchr(from, '@');
}

char *turn_point_name(const struct turn_point *point)
{
    return format_string("%s@%" PRIu64, point->episode, point->turn);
}

const char *turn_point_task(const struct turn_point *point)
{
    return json_member_string(point->state, "task");
}

const char *turn_point_loss(const struct turn_point *point)
{
    return json_member_string(point->state, "loss");
}

void turn_point_free(struct turn_point *point)
{
    for (size_t i = 0; i < point->step_count; i++)
        checkpoint_release(&point->files[i]);
    free(point->files);
    json_decref(point->state);
    trajectory_free(&point->trajectory);
    buffer_free(&point->world);
    *point = (struct turn_point){0};
}

static char *key_of(const struct turn_point *point)
{
    return format_string("%s/@%" PRIu64, point->episode, point->turn);
}

/* Offloaded. */
static int pack(void *argument, struct error *err)
{
    struct shipment *shipment = argument;
    const struct turn_point *point = shipment->stored;
    AUTO_JSON json_t *head = json_pack("{s:i, s:I, s:O}", "version", STATE_VERSION, "steps",
                                       (json_int_t)point->step_count, "state", point->state);

    json_write(&shipment->state, head);
    buffer_append_string(&shipment->state, "\n");
    trajectory_write(&point->trajectory, &shipment->state);
    if (point->world.size == 0)
        return 0;
    id_generate(shipment->world.id);
    if (stored_changes_append(&shipment->world, shipment->home, point->world.data, point->world.size, err) <
        0)
        return -1;
    return stored_changes_seal(&shipment->world, err);
}

static int add_files_row(struct catalog *catalog, const char *files, void *argument, struct error *err)
{
    const struct shipment *shipment = argument;

    return catalog_change(catalog, err,
                          "INSERT OR REPLACE INTO episode_checkpoints (episode, run, task, files, resumes) "
                          "VALUES (?, ?, ?, ?, ?)",
                          "sssss", shipment->key, shipment->outcome->run, shipment->outcome->task, files,
                          shipment->resumes);
}

static int add_state_row(struct catalog *catalog, void *argument, struct error *err)
{
    struct shipment *shipment = argument;

    if ((shipment->world.id[0] && stored_changes_add(catalog, &shipment->world, err) < 0) ||
        (shipment->is_kept && unsent_add(catalog, &sent_kept, shipment->key, err) < 0) ||
        (shipment->resumes && unsent_add(catalog, &sent_resumes, shipment->resumes, err) < 0))
        return -1;
    return catalog_change(
        catalog, err,
        "INSERT OR REPLACE INTO episode_checkpoints (episode, run, task, world, state, resumes)"
        " VALUES (?, ?, ?, nullif(?, ''), ?, ?)",
        "ssssbs", shipment->key, shipment->outcome->run, shipment->outcome->task, shipment->world.id,
        shipment->state.data, shipment->state.size, shipment->resumes);
}

int turn_point_store(const struct turn_point *point, const struct episode_store *store,
                     const struct outcome *outcome, const char *resumes, bool is_kept, struct error *err)
{
    AUTO_FREE char *key = key_of(point);
    AUTO(shipment_free)
    struct shipment shipment = {store->settings->home, .resumes = resumes, .stored = point,
                                .outcome = outcome, .is_kept = is_kept};

    for (size_t i = 0; i < point->step_count; i++) {
        AUTO_FREE char *own_key = format_string("%s/%zu", key, i);

        shipment.key = own_key;
        if (point->files[i] && checkpoint_store(point->files[i], add_files_row, &shipment, err) < 0)
            return -1;
    }
    shipment.key = key;
    if (fiber_offload(pack, &shipment, err) < 0 ||
        catalog_queue_write(store->queue, add_state_row, &shipment, err) < 0)
        return -1;
    if (is_kept)
        unsent_offer(&sent_kept, key);
    if (resumes)
        unsent_offer(&sent_resumes, resumes);
    return 0;
}

static int unpack(struct turn_point *point, const char *bytes, size_t size, struct error *err)
{
    const char *end = size > 0 ? memchr(bytes, '\n', size) : NULL;
    size_t head_size = end ? (size_t)(end - bytes) + 1 : size;
    AUTO_JSON json_t *head = json_parse(bytes, head_size, "a stored turn point", 1, err);

    if (!head)
        return error_blame(err, ERROR_SYSTEM);
    if (json_member_number(head, "version", 0) != STATE_VERSION)
        return error_set(err, ERROR_INPUT, "a newer Rollcage stored this turn point; upgrade to use it");

    double steps = json_member_number(head, "steps", 0);

    if (steps < 0 || steps > MOST_STORED_STEPS)
        return error_set(err, ERROR_SYSTEM, "a stored turn point is damaged");
    point->state = json_incref(json_object_get(head, "state"));
    point->step_count = (size_t)steps;
    point->files = allocate(point->step_count * sizeof(struct checkpoint *));
    return trajectory_parse(&point->trajectory, bytes + head_size, size - head_size, err);
}

static int read_files_rows(struct catalog *catalog, struct shipment *shipment, const char *key,
                           struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err,
                      "SELECT substr(episode, length(?1) + 2), files FROM episode_checkpoints"
                      " WHERE episode > ?1 || '/' AND episode < ?1 || '0'",
                      "s", key);
    int found;

    while ((found = catalog_step(catalog, query, err)) > 0)
        string_list_addf(&shipment->files, "%s=%s", sqlite3_column_text(query, 0),
                         sqlite3_column_text(query, 1));
    return found;
}

/* `row` has the key, the state and the world. */
static int read_point(struct catalog *catalog, struct shipment *shipment, sqlite3_stmt *row,
                      struct error *err)
{
    struct turn_point *point = shipment->loaded;
    const char *key = (const char *)sqlite3_column_text(row, 0);
    const char *state = sqlite3_column_blob(row, 1);

    snprintf(point->episode, ID_SIZE, "%.*s", ID_SIZE - 1, key);
    point->turn = strtoull(strchr(key, '@') + 1, NULL, 10);
    snprintf(shipment->world.id, ID_SIZE, "%s", sqlite3_column_text(row, 2));
    if (unpack(point, state, (size_t)sqlite3_column_bytes(row, 1), err) < 0 ||
        read_files_rows(catalog, shipment, key, err) < 0)
        return -1;
    if (!shipment->world.id[0])
        return 0;

    AUTO_FD int fd = stored_changes_read(catalog, &shipment->world, err) < 0
                         ? -1
                         : stored_changes_open(&shipment->world, shipment->home, err);

    return fd < 0 ? -1 : read_all(fd, SSIZE_MAX, &point->world, err);
}

static int read_named(struct catalog *catalog, void *argument, struct error *err)
{
    struct shipment *shipment = argument;
    const char *turn = strchr(shipment->key, '@');
    AUTO_FREE char *start = copy_bytes(shipment->key, (size_t)(turn - shipment->key));
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err,
                      "SELECT episode, state, ifnull(world, '') FROM episode_checkpoints WHERE episode >= ?1"
                      " AND episode < ?1 || '~' AND substr(episode, 17) = '/' || ?2 AND state IS NOT NULL",
                      "ss", start, turn);
    int found = catalog_step(catalog, query, err);

    if (found == 0) {
        error_fill(err, ERROR_INPUT, "there is no turn point %.100s; a run with --keep-turns stores them",
                   shipment->key);
        err->code = ENOENT;
    }
    if (found <= 0 || read_point(catalog, shipment, query, err) < 0)
        return -1;
    found = catalog_step(catalog, query, err);
    if (found > 0)
        return error_set(err, ERROR_INPUT, "more than one id starts with \"%s\"; give more of it", start);
    return found < 0 ? -1 : 1;
}

static int read_resumed(struct catalog *catalog, void *argument, struct error *err)
{
    struct shipment *shipment = argument;
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err,
                      "SELECT episode, state, ifnull(world, '') FROM episode_checkpoints"
                      " WHERE resumes = ? AND state IS NOT NULL ORDER BY rowid DESC LIMIT 1",
                      "s", shipment->resumes);
    int found = catalog_step(catalog, query, err);

    return found > 0 && read_point(catalog, shipment, query, err) < 0 ? -1 : found;
}

static int load(struct shipment *shipment, const struct episode_store *store, catalog_work *read,
                struct error *err)
{
    struct turn_point *point = shipment->loaded;
    int found = catalog_queue_read(store->queue, read, shipment, err);

    for (size_t i = 0; found > 0 && i < shipment->files.count; i++) {
        char *changes;
        size_t step = strtoul(shipment->files.items[i], &changes, 10);

        if (step >= point->step_count)
            return error_set(err, ERROR_SYSTEM, "a stored turn point has files for a step that it lacks");
        point->files[step] = checkpoint_load(store->checkpoints, changes + 1, err);
        if (!point->files[step])
            return -1;
    }
    return found;
}

int turn_point_load(struct turn_point *point, const struct episode_store *store, const char *name,
                    struct error *err)
{
    AUTO(shipment_free) struct shipment shipment = {store->settings->home, name, .loaded = point};

    if (!names_turn_point(name))
        return error_set(err, ERROR_INPUT, "name a turn point as EPISODE@TURN, not \"%.100s\"", name);
    if (load(&shipment, store, read_named, err) >= 0)
        return 0;

    AUTO_FREE char *part = format_string("/%s", strchr(name, '@'));

    if (point->episode[0] || bucket_kept_fetch(name, strcspn(name, "@"), part, err) <= 0)
        return -1;
    return load(&shipment, store, read_named, err) < 0 ? -1 : 0;
}

int turn_point_load_resumed(struct turn_point *point, const struct episode_store *store, const char *resumes,
                            struct error *err)
{
    AUTO(shipment_free)
    struct shipment shipment = {store->settings->home, .resumes = resumes, .loaded = point};

    struct error failure;
    bool is_unsure = bucket_resume_fetch(resumes, &failure) < 0;
    int found = load(&shipment, store, read_resumed, err);

    if (found != 0 || !is_unsure)
        return found;
    *err = failure;
    return -1;
}

#define RETIRED "resumes = ?1 AND NOT (episode = ?2 OR (episode > ?2 || '/' AND episode < ?2 || '0'))"

/* The bucket has only the last point, so it has nothing to retire while one is spared. */
static int note_retirement(struct catalog *catalog, const struct shipment *shipment, struct error *err)
{
    return shipment->key[0] ? 0 : unsent_add(catalog, &sent_resumes, shipment->resumes, err);
}

static int detach_rows(struct catalog *catalog, void *argument, struct error *err)
{
    const struct shipment *shipment = argument;

    if (note_retirement(catalog, shipment, err) < 0)
        return -1;
    return catalog_change(catalog, err, "UPDATE episode_checkpoints SET resumes = NULL WHERE " RETIRED, "ss",
                          shipment->resumes, shipment->key);
}

static int delete_rows(struct catalog *catalog, void *argument, struct error *err)
{
    struct shipment *shipment = argument;
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err, "DELETE FROM episode_checkpoints WHERE " RETIRED " RETURNING ifnull(files, world)",
        "ss", shipment->resumes, shipment->key);
    int found;

    while ((found = catalog_step(catalog, query, err)) > 0) {
        if (sqlite3_column_text(query, 0))
            string_list_add(&shipment->files, (const char *)sqlite3_column_text(query, 0));
    }
    return found < 0 ? -1 : note_retirement(catalog, shipment, err);
}

int turn_points_retire(const struct episode_store *store, const char *resumes,
                       const struct turn_point *spared, bool keeps, struct error *err)
{
    AUTO_FREE char *key = spared ? key_of(spared) : copy_string("");
    AUTO(shipment_free) struct shipment shipment = {.key = key, .resumes = resumes};

    if (catalog_queue_write(store->queue, keeps ? detach_rows : delete_rows, &shipment, err) < 0)
        return -1;
    for (size_t i = 0; i < shipment.files.count; i++)
        checkpoints_forget(store->checkpoints, shipment.files.items[i]);
    if (!spared)
        unsent_offer(&sent_resumes, resumes);
    return 0;
}
