#include "episode/checkpoint.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/fiber.h"
#include "base/file.h"
#include "episode/bucket_checkpoints.h"
#include "sandbox/freeze.h"
#include "store/stored_changes.h"

/* One row on its way in or out. */
struct parcel {
    const char *home;
    struct episode_checkpoint *checkpoint;
    struct stored_changes world;
    char files[ID_SIZE];

    const struct outcome *outcome; /* On the way in. */
    const char *step;
    const char *wanted; /* On the way out. */
};

static void parcel_free(struct parcel *parcel)
{
    stored_changes_free(&parcel->world);
}

void episode_checkpoint_free(struct episode_checkpoint *checkpoint)
{
    free(checkpoint->episode);
    free(checkpoint->task);
    free(checkpoint->world_identity);
    buffer_free(&checkpoint->world);
    checkpoint_release(&checkpoint->files);
    free(checkpoint->image);
    free(checkpoint->image_digest);
    json_decref(checkpoint->steps);
    *checkpoint = (struct episode_checkpoint){0};
}

/* The sandbox is frozen throughout, so nothing in it can act between the two. */
int episode_checkpoint_take(struct episode_checkpoint *checkpoint, struct checkpoints *keeper,
                            struct world *world, struct sandbox *box, struct error *err)
{
    if (box && sandbox_freeze(box, err) < 0)
        return -1;

    int result = world ? world_save(world, &checkpoint->world, err) : 0;

    if (!box)
        return result;
    if (result == 0)
        checkpoint->files = checkpoint_take(keeper, box, err);
    sandbox_thaw(box);
    return checkpoint->files ? 0 : -1;
}

/* Offloaded. */
static int pack_world(void *argument, struct error *err)
{
    struct parcel *parcel = argument;
    const struct buffer *bytes = &parcel->checkpoint->world;

    id_generate(parcel->world.id);
    if (stored_changes_append(&parcel->world, parcel->home, bytes->data, bytes->size, err) < 0)
        return -1;
    return stored_changes_seal(&parcel->world, err);
}

static char *key_of(const struct parcel *parcel)
{
    const char *episode = parcel->outcome->episode;

    return parcel->step ? format_string("%s/%s", episode, parcel->step) : copy_string(episode);
}

static int add_row(struct catalog *catalog, const char *files, void *argument, struct error *err)
{
    struct parcel *parcel = argument;
    const struct outcome *outcome = parcel->outcome;
    AUTO_FREE char *key = key_of(parcel);

    if ((parcel->world.id[0] && stored_changes_add(catalog, &parcel->world, err) < 0) ||
        unsent_add(catalog, &sent_kept, key, err) < 0)
        return -1;
    return catalog_change(
        catalog, err,
        "INSERT OR REPLACE INTO episode_checkpoints (episode, run, task, world, world_identity, files, "
        "image, image_digest) "
        "VALUES (?, ?, ?, nullif(?, ''), ?, ?, ?, ?)",
        "ssssssss", key, outcome->run, outcome->task, parcel->world.id, parcel->checkpoint->world_identity,
        files, outcome->image, outcome->image_digest);
}

static int add_row_without_files(struct catalog *catalog, void *parcel, struct error *err)
{
    return add_row(catalog, NULL, parcel, err);
}

int episode_checkpoint_store(const struct episode_store *store, const struct outcome *outcome,
                             const char *step, struct world *world, struct sandbox *box, struct error *err)
{
    AUTO(episode_checkpoint_free) struct episode_checkpoint checkpoint = {0};
    AUTO(parcel_free)
    struct parcel parcel = {store->settings->home, &checkpoint, .outcome = outcome, .step = step};

    checkpoint.world_identity = copy_string(world ? world_plan_of(world)->identity : NULL);
    if (episode_checkpoint_take(&checkpoint, store->checkpoints, world, box, err) < 0 ||
        (world && fiber_offload(pack_world, &parcel, err) < 0))
        return -1;
    if (checkpoint.files ? checkpoint_store(checkpoint.files, add_row, &parcel, err) < 0
                         : catalog_queue_write(store->queue, add_row_without_files, &parcel, err) < 0)
        return -1;

    AUTO_FREE char *key = key_of(&parcel);

    unsent_offer(&sent_kept, key);
    return 0;
}

static char *copy_column(sqlite3_stmt *row, int column)
{
    return copy_string((const char *)sqlite3_column_text(row, column));
}

static int read_row(struct catalog *catalog, struct parcel *parcel, struct error *err)
{
    struct episode_checkpoint *checkpoint = parcel->checkpoint;
    const char *step = strchrnul(parcel->wanted, '/');
    AUTO_FREE char *start = copy_bytes(parcel->wanted, (size_t)(step - parcel->wanted));
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT episode, ifnull(world, ''), ifnull(files, ''), task, world_identity, image, image_digest "
        "FROM episode_checkpoints WHERE episode >= ?1 AND episode < ?1 || '~' AND substr(episode, 17) = ?2 "
        "LIMIT 2",
        "ss", start, step);
    int found = catalog_step(catalog, query, err);

    if (found == 0)
        return error_set(
            err, ERROR_INPUT,
            "no episode whose id starts with \"%s\" has a checkpoint; `rollcage run --keep` stores them",
            parcel->wanted);
    if (found < 0)
        return -1;
    checkpoint->episode = copy_column(query, 0);
    snprintf(parcel->world.id, ID_SIZE, "%s", sqlite3_column_text(query, 1));
    snprintf(parcel->files, ID_SIZE, "%s", sqlite3_column_text(query, 2));
    checkpoint->task = copy_column(query, 3);
    checkpoint->world_identity = copy_column(query, 4);
    checkpoint->image = copy_column(query, 5);
    checkpoint->image_digest = copy_column(query, 6);
    found = catalog_step(catalog, query, err);
    if (found > 0)
        return error_set(err, ERROR_INPUT, "more than one id starts with \"%s\"; give more of it",
                         parcel->wanted);
    return found;
}

static int read_parcel(struct catalog *catalog, void *argument, struct error *err)
{
    struct parcel *parcel = argument;

    if (read_row(catalog, parcel, err) < 0)
        return -1;
    if (!parcel->world.id[0])
        return 0;

    AUTO_FD int fd = stored_changes_read(catalog, &parcel->world, err) < 0
                         ? -1
                         : stored_changes_open(&parcel->world, parcel->home, err);

    return fd < 0 ? -1 : read_all(fd, SSIZE_MAX, &parcel->checkpoint->world, err);
}

int episode_checkpoint_load(struct episode_checkpoint *checkpoint, const struct episode_store *store,
                            const char *id, struct error *err)
{
    AUTO(parcel_free) struct parcel parcel = {store->settings->home, checkpoint, .wanted = id};

    if (catalog_queue_read(store->queue, read_parcel, &parcel, err) < 0 &&
        (checkpoint->episode || bucket_kept_fetch(id, strcspn(id, "/"), strchrnul(id, '/'), err) <= 0 ||
         catalog_queue_read(store->queue, read_parcel, &parcel, err) < 0))
        return -1;
    if (!parcel.files[0])
        return 0;
    checkpoint->files = checkpoint_load(store->checkpoints, parcel.files, err);
    return checkpoint->files ? 0 : -1;
}

static const char *find_difference(const struct episode_checkpoint *checkpoint, const struct world *world,
                                   bool has_sandbox)
{
    if (!checkpoint->world_identity != !world)
        return world ? "no world" : "a world";
    if (!checkpoint->files == has_sandbox)
        return has_sandbox ? "no sandbox" : "a sandbox";
    if (world && strcmp(checkpoint->world_identity, world_plan_of(world)->identity) != 0)
        return "another world, or another version of it";
    return NULL;
}

int episode_checkpoint_check(const struct episode_checkpoint *checkpoint, const struct world *world,
                             bool has_sandbox, struct error *err)
{
    const char *difference = find_difference(checkpoint, world, has_sandbox);

    if (!difference)
        return 0;
    return error_set(err, ERROR_INPUT, "cannot start from episode %s, whose task %s had %s",
                     checkpoint->episode, checkpoint->task, difference);
}

struct world *episode_checkpoint_start_world(const struct episode_checkpoint *checkpoint, struct world *model,
                                             struct error *err)
{
    if (checkpoint->live_world)
        return world_fork(checkpoint->live_world, err);
    return world_restore(model, checkpoint->world.data, checkpoint->world.size, err);
}

struct sandbox *episode_checkpoint_start_sandbox(const struct episode_checkpoint *checkpoint,
                                                 struct provider *provider, const struct sandbox_spec *spec,
                                                 struct error *err)
{
    /* The host image follows the machine, whatever its digest was. */
    bool both_on_host =
        strcmp(checkpoint->image, HOST_IMAGE) == 0 && strcmp(spec->image->name, HOST_IMAGE) == 0;

    if (both_on_host || strcmp(checkpoint->image_digest, spec->image->digest) == 0)
        return checkpoint_start_sandbox(checkpoint->files, provider, spec, err);
    error_fill(err, ERROR_INPUT, "cannot start from episode %s, whose image was %s (%s) and not %s",
               checkpoint->episode, checkpoint->image, checkpoint->image_digest, spec->image->digest);
    return NULL;
}
