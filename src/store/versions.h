/*
 * The versions that a home keeps. A stored one is unpacked on scratch and read there as any folder is, except
 * that what its files name is what they named when it was kept. All of it blocks, for one thread at a time.
 */
#pragma once

#include "base/settings.h"
#include "store/catalog.h"
#include "store/version.h"

#define VERSION_OBJECTS "versions"

struct versions;

/* Touches nothing until it is used. Borrows `settings`. */
struct versions *versions_open(const struct settings *settings);
/* Flushes. Accepts NULL. */
void versions_close(struct versions *versions);

/*
 * Keeps a version and its parts, by the next flush. One that is known costs a look-up. A run matters more
 * than its record, so a failure of these two is only a warning.
 */
void versions_keep(struct versions *versions, struct version *version);
void versions_flush(struct versions *versions);
/* The same at the user's word: at any size, and until it is forgotten. It is durable after versions_commit().
 */
int versions_save(struct versions *versions, struct version *version, struct error *err);
int versions_commit(struct versions *versions, struct error *err);

/* hash_file_tree() of its files. Large ones are read only if their stamp is new. */
int versions_hash_files(struct versions *versions, const struct version *version, char hash[HASH_SIZE],
                        struct error *err);

/* Its strings last as long as the `versions` that found it. */
struct stored_version {
    int64_t id;
    enum version_kind kind;
    char *name;
    char hash[HASH_SIZE];
    bool is_built_in;
    char *path;      /* Real, of its folder or its one file. */
    char *reference; /* NAME:HASH, with all of the hash. */
};

/*
 * Finds and unpacks NAME or NAME:VERSION among `kinds`. Returns 1, 0 if there is none of that name, or -1. A
 * bare name is the last that was saved. If none was, and `is_typed` says that the user gave it, it is the
 * newest.
 */
int versions_find(struct versions *versions, unsigned kinds, const char *reference, bool is_typed,
                  struct stored_version *found, struct error *err);
/* The same for what `mention` meant, if `folder` is the path of a stored version. */
int versions_find_part(struct versions *versions, const char *folder, const char *mention,
                       struct stored_version *found, struct error *err);

/* Whether those two have found any. */
bool versions_any_found(const struct versions *versions);
/* Makes an empty folder a home that has each of those, with its parts. */
int versions_copy_found(const struct versions *versions, const char *home, struct error *err);

/* Appends an object for each version that `text` names, or for all if it is NULL. docs/versions.md gives the
 * members. */
int versions_list(struct catalog *catalog, const char *text, json_t *list, struct error *err);
/* The same for those that were saved at or after a clock_wall(). */
int versions_list_saved(struct catalog *catalog, int64_t since, json_t *list, struct error *err);
/* Adds NAME:NUMBER for the newest version of each name of one kind. */
int versions_list_newest(struct catalog *catalog, enum version_kind kind, struct string_list *references,
                         struct error *err);

/* In a transaction. Lets the next collection take NAME:VERSION. An unknown one is ERROR_INPUT. */
int versions_forget(struct catalog *catalog, const char *text, struct error *err);
/* In a transaction. Frees those that are not saved, in recent use or part of one that is, and adds to
 * `*count`. */
int versions_collect(struct catalog *catalog, const struct settings *settings, uint64_t *count,
                     struct error *err);
/* In a later one, once that is durable. */
int versions_free_objects(struct catalog *catalog, const char *home, struct error *err);
