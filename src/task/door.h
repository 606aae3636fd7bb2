/* The way from a sandbox to its world: an HTTP address on its loopback, and the command `world`. */
#pragma once

#include "base/fiber.h"
#include "sandbox/sandbox.h"
#include "world/world.h"

#define DOOR_FOLDER "/run/rollcage"
/* For login shells, whose PATH is the image's own. */
#define DOOR_LINK_FOLDER "/usr/local/bin"
#define DOOR_LINK DOOR_LINK_FOLDER "/world"

struct door;

/*
 * Gives a sandbox its world as one role, whatever its network policy. Commands that start from now on have
 * the address in ROLLCAGE_WORLD_URL and AGENT_ENV_GATEWAY_URL, and `world` on their PATH. A sandbox has one
 * door at a time. The sandbox and the world must outlast the door, and `role` is copied.
 */
struct door *door_open(struct sandbox *box, struct world *world, const char *role, struct error *err);
/*
 * Returns once no call that came through the door is under way, even in a cancelled fiber or with a lost
 * sandbox. Nothing in the sandbox can reach the world afterwards. Accepts NULL.
 */
void door_close(struct door *door);

/* A sandbox's door, for agents of one role that may work there at once. A zeroed struct is closed. */
struct doorway {
    struct door *door;
    size_t users;
    bool is_moving; /* It is being opened or closed. */
    struct condition moved;
};

/* The first to enter opens the door, and the last to leave closes it. */
int doorway_enter(struct doorway *doorway, struct sandbox *box, struct world *world, const char *role,
                  struct error *err);
void doorway_leave(struct doorway *doorway);
