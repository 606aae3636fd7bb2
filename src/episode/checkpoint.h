/* An episode's checkpoint: its world and its agent's sandbox as of one moment. Calls suspend the fiber. */
#pragma once

#include "episode/outcome.h"
#include "sandbox/checkpoint.h"
#include "world/world.h"

/* All of it is borrowed. */
struct episode_store {
    const struct settings *settings;
    struct catalog_queue *queue;
    struct checkpoints *checkpoints;
};

/* A zeroed struct is empty. */
struct episode_checkpoint {
    char *episode; /* Its id, and for the checkpoint of a step "/STEP" after that. */
    char *task;
    char *world_identity; /* NULL if it has no world. */
    struct buffer world;
    struct world *live_world; /* Borrowed, to be forked in place of those bytes. Or NULL. */
    struct checkpoint *files; /* Held. NULL if it has no sandbox. */
    char *image;
    char *image_digest;
    json_t *steps; /* For --from: the last record of each of its episode's steps, by id. Or NULL. */
};

/* Fills only `world` and `files`, and stores nothing. `world` or `box` may be NULL. */
int episode_checkpoint_take(struct episode_checkpoint *checkpoint, struct checkpoints *keeper,
                            struct world *world, struct sandbox *box, struct error *err);
/* Takes a checkpoint, and returns once it is durable under the outcome's episode and the id of `step`, in
 * place of any that was. `step`, `world` or `box` may be NULL. */
int episode_checkpoint_store(const struct episode_store *store, const struct outcome *outcome,
                             const char *step, struct world *world, struct sandbox *box, struct error *err);
/* By the start of the episode's id, and any "/STEP". None is ERROR_INPUT. The caller frees the struct even on
 * failure. */
int episode_checkpoint_load(struct episode_checkpoint *checkpoint, const struct episode_store *store,
                            const char *id, struct error *err);
void episode_checkpoint_free(struct episode_checkpoint *checkpoint);

/* Fails with ERROR_INPUT unless a task with this world, or NULL, can start from it. */
int episode_checkpoint_check(const struct episode_checkpoint *checkpoint, const struct world *world,
                             bool has_sandbox, struct error *err);
struct world *episode_checkpoint_start_world(const struct episode_checkpoint *checkpoint, struct world *model,
                                             struct error *err);
/* Another image than the one that it was taken on is ERROR_INPUT. */
struct sandbox *episode_checkpoint_start_sandbox(const struct episode_checkpoint *checkpoint,
                                                 struct provider *provider, const struct sandbox_spec *spec,
                                                 struct error *err);
