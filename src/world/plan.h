/*
 * A world as its files describe it: read, checked and hashed, with none of its code run. Reading blocks and
 * touches nothing of the loop. A plan is then only read, and any thread may retain or release it. Failure is
 * ERROR_INPUT, "FILE:LINE: cause".
 */
#pragma once

#include <stdatomic.h>

#include "base/file_tree.h"
#include "base/json.h"
#include "base/settings.h"
#include "base/toml.h"
#include "store/versions.h"

/* An app's folder. */
struct app_plan {
    char *name;
    char *label; /* The folder, for messages. */
    char *description;
    struct file_tree files;
    const char *main;             /* "tools.lua" or "tools.py"; NULL for an outside server. */
    struct toml_value *toml;      /* Its app.toml, or NULL. */
    struct outside_plan *outside; /* Or NULL. */
    char version[HASH_SIZE];
    char identity[HASH_SIZE]; /* The version, but of a built-in app only its schema's. */
    struct version *source;
    atomic_uint references;
};

/* An [apps.NAME] table. */
struct instance_plan {
    char *name;
    char *place;            /* "FILE:LINE: apps.NAME". */
    struct app_plan *app;   /* NULL when it adds to an instance of an included world. */
    char *prefix;           /* Or NULL for the default. */
    json_t *settings;       /* Or NULL. */
    struct file_tree *data; /* A tree for each file or folder that it names. */
    size_t data_count;
    json_t *rows; /* Collections that are written in the table itself, or NULL. */
};

struct world_plan {
    char *name;
    char *description;
    struct world_plan **includes;
    size_t include_count;
    struct instance_plan *instances; /* By name. */
    size_t instance_count;
    /*
     * {"clock": {...}, "roles": {...}, "triggers": [...]}: what this world says, over what those that it
     * includes say. rules_read() makes it.
     */
    json_t *rules;
    size_t depth;           /* Of its includes. */
    bool is_shared;         /* It has a world.toml of its own, which others may name. */
    struct version *source; /* Of that file, or NULL. */
    bool needs_sandboxes;   /* For it, or for a world that it includes. */
    char version[HASH_SIZE];
    char identity[HASH_SIZE]; /* Stays the same when a release changes only the code of a built-in app. */
    atomic_uint references;
};

/* Remembers the apps and worlds that it has read. One thread uses it at a time. */
struct plan_reader;

struct plan_reader *plan_reader_new(const struct settings *settings);
/* The real paths of the folders that it has read, which no sandbox may see. */
const struct string_list *plan_reader_paths(const struct plan_reader *reader);
/* Where it finds stored versions, and where its owner may keep them. */
struct versions *plan_reader_versions(struct plan_reader *reader);
/* What is named from now on becomes a part of `holder`, which it borrows, unless that is NULL. */
void plan_reader_collect(struct plan_reader *reader, struct version *holder);
/* Makes it such a part. `key` and `text` are those of the key that names it in a file. */
void plan_note_part(struct plan_reader *reader, const char *key, const char *text, struct version *part);
/* What it meant when it was kept, if `folder` is a stored version. Returns 1, 0 or -1. */
int plan_find_part(struct plan_reader *reader, const char *folder, const char *key, const char *text,
                   struct stored_version *found, struct error *err);
/* Plans outlive it. Accepts NULL. */
void plan_reader_free(struct plan_reader *reader);

/* What holds the worlds/ that a real folder is in, or the nearest tasks/ above it; else a copy of the folder.
 */
char *bundle_of(const char *folder);

/* What a user types: the folder of a world, of an app or of a bundle with one world, or names joined by "+".
 */
struct world_plan *plan_find(struct plan_reader *reader, const char *target, struct error *err);

enum world_origin {
    ORIGIN_TYPED,    /* As plan_find() takes it. Only this kind depends on the working folder. */
    ORIGIN_BUNDLE,   /* The name of one of a bundle's worlds. */
    ORIGIN_BUILT_IN, /* The name of a world or an app. */
    ORIGIN_STORED,   /* NAME:VERSION of a world. */
};

/* Its strings are borrowed. */
struct world_address {
    enum world_origin origin;
    const char *reference;
    const char *bundle; /* For ORIGIN_BUNDLE, its real path. */
};

struct world_plan *plan_find_at(struct plan_reader *reader, const struct world_address *address,
                                struct error *err);
/* Adds the names of the worlds in a folder's worlds/, unless the folder is itself a world or an app. */
int plan_list_bundle(const char *folder, struct string_list *names, struct error *err);
/* Sets NAME to its description, or to null, for each that is built in. It touches no file. */
void plan_describe_built_in(const struct settings *settings, json_t *worlds, json_t *apps);

/*
 * A table with the keys of a world.toml, such as a task's [world], or a string that names a world. `folder`
 * is the real path of the folder that holds its file.
 */
struct world_plan *plan_read(struct plan_reader *reader, const struct toml_value *table, const char *folder,
                             const char *name, struct error *err);

/* What a generator adds to a world. Each member but `place` may be NULL. */
struct plan_extension {
    json_t *data;           /* {INSTANCE: collections}. */
    json_t *settings;       /* {INSTANCE: settings}, over those that it has. */
    json_t *users;          /* {ROLE: user}. */
    const json_t *triggers; /* An array. */
    const char *start;      /* Of the clock, in RFC 3339. */
    const char *place;      /* For messages. */
};

/* `base` with those changes, or NULL. Data, settings and triggers are checked when the world is built. */
struct world_plan *plan_extend(struct world_plan *base, const struct plan_extension *extension,
                               struct error *err);
struct world_plan *plan_retain(struct world_plan *plan);
/* These accept NULL. */
void plan_release(struct world_plan *plan);
void app_plan_release(struct app_plan *app);
