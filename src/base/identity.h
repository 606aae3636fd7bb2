/*
 * Which ids sandboxes get, and the power to handle their files.
 *
 * Real root has that power already. An ordinary user gains it by becoming root of a user namespace that holds
 * the user's own id and subordinate ids. Either way, guest id N is `base + N` as this process sees it.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

enum identity_mode {
    IDENTITY_NONE,        /* User namespaces do not work here; `problem` says why. */
    IDENTITY_ROOT,        /* Real root. Overlays use trusted.* attributes. */
    IDENTITY_SUBORDINATE, /* An ordinary user with subordinate ids. Overlays use user.* attributes. */
    IDENTITY_SINGLE, /* An ordinary user with one id, so every guest file is root's. The same overlays. */
};

struct identity {
    enum identity_mode mode;
    uid_t uid_base;
    gid_t gid_base;
    unsigned count; /* Guest ids that exist: 65,536, or 1. */
    char key[48]; /* Names the mode and the host's ids. Files unpacked under one key are wrong under another.
                   */
    bool has_private_mounts; /* This process has a mount namespace of its own, as sandboxes need. */
    struct error problem;    /* Why it has none; otherwise, why the mode is SINGLE. */
};

/* Call once, before any thread starts. Afterwards getuid() is 0 unless the mode is NONE. */
void identity_enter(struct identity *identity);
/* The same on a computer that holds one sandbox. If it has no id to spare, the sandbox's root is its own. */
void identity_enter_alone(struct identity *identity);

/* The owner to give a guest's file. An id that does not exist becomes nobody's, or root's when there is only
 * one. */
uid_t identity_uid(const struct identity *identity, unsigned long guest_uid);
gid_t identity_gid(const struct identity *identity, unsigned long guest_gid);
