/*
 * A sandbox's root: an overlay in the engine's own mount namespace, of which the sandbox gets a copy.
 *
 * Mounting one writes to the disk, and a new one has to look up every path again. Together that is a third of
 * a short episode. So when a sandbox has only added a few files to its usual folders, they are deleted
 * through the overlay and the root serves again. That leaves the writable layer with nothing but those
 * folders, each checked against how it was. Any change to a file of the image rules it out. Everything here
 * blocks.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/string_list.h"

struct usual_folder {
    char *path; /* Absolute; "" for the root itself. */
    struct stat status;
    unsigned flags;
};

/* A zeroed struct is not mounted. */
struct root {
    char *path;
    struct string_list layers; /* Lowest first. */
    struct usual_folder *folders;
    size_t folder_count;
};

struct root_plan {
    const char *path;
    const struct string_list *layers; /* Lowest first. */
    int upper;
    int work;
    bool real_root;
    const char *workdir;
    bool keeps_upper; /* It will become a layer, so it must hold whole files and folders. */
};

int root_mount(struct root *root, const struct root_plan *plan, struct error *err);
/* Once no sandbox uses it. Returns whether the root is now as it was when mounted. */
bool root_restore(const struct root *root, int upper);
void root_unmount(struct root *root);

/* The flags that chattr sets, or 0. */
unsigned inode_flags(int fd);
/* Whether an attribute is a security module's label, which no guest can set. */
bool is_security_label(const char *name);
