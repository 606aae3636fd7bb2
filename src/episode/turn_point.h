/*
 * A turn point: a whole episode as its agent is about to take a turn. Others can go on from it, in this
 * process or, once it is stored, in any. docs/turn-points.md has its rules. Calls suspend the fiber.
 */
#pragma once

#include "episode/checkpoint.h"
#include "episode/trajectory.h"

/* A zeroed struct is empty. */
struct turn_point {
    char episode[ID_SIZE];
    uint64_t turn; /* How many the agent had taken. */
    json_t *state; /* See task/turn_points.c. */
    struct trajectory trajectory;
    struct buffer world;
    struct checkpoint **files; /* By step: held, or NULL. */
    size_t step_count;
};

/* Whether a --from names one, as EPISODE@TURN. */
bool names_turn_point(const char *from);
/* EPISODE@TURN, which the caller frees. */
char *turn_point_name(const struct turn_point *point);
const char *turn_point_task(const struct turn_point *point);
/* Why it is less than all of its episode, or NULL. */
const char *turn_point_loss(const struct turn_point *point);
void turn_point_free(struct turn_point *point);

/*
 * Returns once it is durable. `resumes` says which episode may go on from it by itself, or is NULL. One that
 * `is_kept` outlasts that, and other homes can find it by name.
 */
int turn_point_store(const struct turn_point *point, const struct episode_store *store,
                     const struct outcome *outcome, const char *resumes, bool is_kept, struct error *err);
/* By the start of the episode's id and "@TURN". None has the code ENOENT. Free it even on failure. */
int turn_point_load(struct turn_point *point, const struct episode_store *store, const char *name,
                    struct error *err);
/* The last that was stored with `resumes`, by any home. Returns 1, 0 or -1. */
int turn_point_load_resumed(struct turn_point *point, const struct episode_store *store, const char *resumes,
                            struct error *err);
/* Nothing is to resume from those any more, but from `spared`, which may be NULL. They go unless `keeps`. */
int turn_points_retire(const struct episode_store *store, const char *resumes,
                       const struct turn_point *spared, bool keeps, struct error *err);
