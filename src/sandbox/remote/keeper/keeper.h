/* The inside of the keeper, for the files that make it up. See sandbox/remote/protocol.h. */
#pragma once

#include "sandbox/provider.h"
#include "sandbox/remote/lanes.h"
#include "sandbox/remote/messages.h"

/* In its folder, which is the working one. */
#define BORROWED_FOLDER "borrowed"

struct keeper {
    struct identity identity;
    struct lanes lanes;
    struct talk calls;
    bool is_machine;
    pid_t borrower; /* Or 0. */
    int borrowing;  /* A semaphore, held while a question is on the lending lane. */
    bool is_hushed; /* The keeper holds it. */
    char *folder;

    struct keeper_plan plan;
    struct settings settings;
    struct image image;
    struct provider *provider;
    struct sandbox *box;
};

/* `argument` is the keeper. A fiber, which answers calls until their lane ends. */
void keeper_serve(void *argument);

typedef int keeper_call(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                        struct error *err);

/* Making the sandbox. */
keeper_call keeper_prepare, keeper_fill, keeper_launch;
/* The absolute folder of a part, which the caller frees. */
char *keeper_part_path(const struct keeper *keeper, enum keeper_part part);
void keeper_dismantle(struct keeper *keeper);

/* As a virtual machine's init. The first makes the disk the root, and returns the port to the engine. */
int machine_boot(struct error *err);
keeper_call machine_freeze, machine_hush, machine_wake;
int machine_take_moment(const struct keeper_moment *moment, struct error *err);

/* As a container's init: lets the native provider make cgroups beneath the container's. */
void container_free_cgroups(pid_t borrower);

/* Mounts BORROWED_FOLDER and starts the process that serves it, if this computer has FUSE. Takes `lane`. */
void borrower_start(struct keeper *keeper, int lane);
