/* Sandboxes and the providers that make them. Calls that can wait suspend the calling fiber. */
#pragma once

#include "base/clock.h"
#include "base/identity.h"
#include "base/settings.h"
#include "image/image.h"
#include "sandbox/network.h"

struct provider;
struct sandbox;

#define NATIVE_PROVIDER "native"
#define PROVIDER_HELP \
    "What makes the sandboxes: native, vm, docker, e2b or a program. By default, sandbox.provider."

#define SANDBOX_MAX_MOUNTS 16
/* In a build's folder. */
#define SANDBOX_TOP_LAYER "top"
#define SANDBOX_CHANGES "changes"

struct sandbox_mount {
    const char *source; /* A file or folder in the build's folder, or NULL for a new tmpfs. */
    const char *target;
    bool read_only;
    uint64_t size; /* A tmpfs's, or 0. */
};

/* What a step of a build needs of its sandbox. */
struct sandbox_build {
    /*
     * On scratch. The sandbox takes it away and counts it against its disk limit, and only sandbox_finish()
     * brings it back. SANDBOX_TOP_LAYER in it goes above all other layers.
     */
    const char *folder;
    const struct sandbox_mount *mounts; /* Outer ones first. */
    size_t mount_count;
};

/* The files that a sandbox starts with, over those of its image. */
struct sandbox_start {
    const struct string_list *layers; /* Folders of changes, lowest first. They must outlast the sandbox. */
    /* Fills the writable layer before it is mounted, on a thread that may block. Or NULL. */
    int (*fill)(void *argument, int folder, struct error *err);
    void *argument;
};

struct volume_use;

struct sandbox_spec {
    const struct image *image; /* Borrowed for the sandbox's life. The rest is copied. */
    /* More folders to go over the image's layers, borrowed likewise. Or NULL. */
    const struct string_list *added_layers;
    struct resource_limits limits;

    /* Defaults for commands, over those of the image. Each may be NULL. */
    const struct string_list *env;
    const char *workdir; /* Created if it is missing. */
    const char *user;

    /* The policy to start with. With NULL it has loopback alone, for good. */
    const struct network_policy *network;

    const struct volume_use *volumes; /* Outer ones first. See sandbox/volume.h. */
    size_t volume_count;

    const struct sandbox_build *build; /* Or NULL. */
    const struct sandbox_start *start; /* Or NULL. */
    /* The folder of a dump, or NULL. The sandbox is then frozen at first, for process_adopt(). */
    const char *processes;

    bool graded;         /* Give it /logs, and a side for the grader that the agent cannot reach. */
    bool tests_in_image; /* The grader's /tests is the image's own. */
};

/* The limit, if any, that a sandbox's processes were last stopped by. */
enum exhaustion {
    EXHAUSTED_NOTHING,
    EXHAUSTED_MEMORY,
    EXHAUSTED_DISK,
    EXHAUSTED_PROCESSES,
};

/* NULL names the settings' own. An unknown name is ERROR_INPUT. Borrows the other arguments. */
struct provider *provider_open(const char *name, const struct settings *settings,
                               const struct identity *identity, struct error *err);
/* Only checks the name. */
int provider_check_name(const char *name, const struct settings *settings, struct error *err);
/* Such a one's sandboxes are on other computers, and so can serve no build and share no volume. */
bool provider_is_remote(const struct provider *provider);
/* Every sandbox must have been destroyed. */
void provider_close(struct provider *provider);

/* Fails rather than start with less isolation. */
struct sandbox *sandbox_create(struct provider *provider, const struct sandbox_spec *spec, struct error *err);
/* Returns once its processes, mounts and files are gone, even in a cancelled fiber. Accepts NULL. */
void sandbox_destroy(struct sandbox *box);
/*
 * Ends the guest's stream at once, and with it every process. Each wait on the sandbox then fails with
 * ERROR_LOST, and the struct stays valid until sandbox_destroy(). It does not wait, and may be repeated.
 */
void sandbox_sever(struct sandbox *box);
/* Whether it was severed, or its guest has died or broken the protocol. */
bool sandbox_is_lost(const struct sandbox *box);
/*
 * Destroys a build's sandbox, and brings its folder back to `folder`. SANDBOX_CHANGES in it is then the
 * writable layer, with an overlay's whiteouts and opaque folders.
 */
int sandbox_finish(struct sandbox *box, const char *folder, struct error *err);

/*
 * Says that nothing will be asked of it until sandbox_rouse() has succeeded, or it is destroyed. What it runs
 * goes on. If that is nothing, it may give up parts that are costly to keep.
 */
void sandbox_rest(struct sandbox *box);
int sandbox_rouse(struct sandbox *box, struct error *err);

/* Where commands start, and what relative paths are relative to. */
const char *sandbox_workdir(const struct sandbox *box);
/* Whom commands run as, unless they say otherwise. "" is root. */
const char *sandbox_user(const struct sandbox *box);
/* A variable that commands start with, or NULL. The sandbox always has a PATH. */
const char *sandbox_variable(const struct sandbox *box, const char *name);
/* For commands that start from now on. A NULL value removes it. */
void sandbox_set_variable(struct sandbox *box, const char *name, const char *value);
/* Its provider's. */
const struct settings *sandbox_settings(const struct sandbox *box);
/* What was asked of this sandbox and is not enforced on this host, a sentence each. */
const struct string_list *sandbox_warnings(const struct sandbox *box);
/* Whether all its users are really one, who owns every file. */
bool sandbox_has_one_id(const struct sandbox *box);
/* Reports a limit that was met since the last call. A lost sandbox can still be asked. It may wait. */
enum exhaustion sandbox_exhaustion(struct sandbox *box);
/* ERROR_LOST if its computer has died or hangs, whatever state the sandbox on it is in. Else `err` stays. */
int sandbox_check_computer(struct sandbox *box, struct error *err);
/* Ends every process that commands started. Afterwards a graded sandbox runs only the grader's commands. */
int sandbox_kill_all(struct sandbox *box, struct error *err);
