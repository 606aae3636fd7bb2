/*
 * The bundles that a home has pulled or been sent, each under its pinned reference. One appears whole or not
 * at all, and never changes. All of it blocks, but for parcel_receive().
 */
#pragma once

#include "base/hash.h"
#include "base/json.h"
#include "base/settings.h"
#include "task/share/reference.h"

/* A bundle on its way in or out: a private folder, which ends with this process at the latest. */
struct parcel {
    const struct settings *settings;
    char *path;
    int lock;
    int tar;       /* A file with no name. */
    uint64_t size; /* Of what parcel_receive() has put in it. */
    char *files;   /* Where the bundle has been unpacked, or NULL. */
};

#define AUTO_PARCEL AUTO(parcel_close)

/* These two may be called in a fiber, and then leave the loop for what is slow. */
struct parcel *parcel_open(const struct settings *settings, struct error *err);
void parcel_close(struct parcel **address);
/* In a fiber, adds bytes to a parcel's tar, up to the limit on a bundle's size. */
int parcel_receive(void *argument, const char *bytes, size_t size, struct error *err);
/* The tar's "sha256:…", which the caller frees. It sets `size` too. */
char *parcel_digest(struct parcel *parcel, struct error *err);
/* Unpacks `input`, which is a pipe or `tar`, into a folder of that name, and sets `files`. */
int parcel_unpack(struct parcel *parcel, int input, const char *name, struct error *err);

/* Moves an unpacked parcel to the shelf. If the reference is there already, that stays. */
int shelf_add(struct parcel *parcel, const struct bundle_reference *reference, const json_t *card,
              struct error *err);
/* The folder of a pinned reference, which the caller frees, or NULL if it is not on the shelf. */
char *shelf_find(const struct bundle_reference *reference, const struct settings *settings);
/* Its card, with `reference`, `origin` and `folder`, or NULL. */
json_t *shelf_describe(const struct bundle_reference *reference, const struct settings *settings);
/* Adds the same for each. */
void shelf_list(const struct settings *settings, json_t *list);
/* Removes what a reference means or last meant, and adds 1 to `*count`. */
int shelf_forget(const char *text, const struct settings *settings, uint64_t *count, struct error *err);
/* Removes the uploads that have not been sent or run for `versions.days`, and returns how many. */
uint64_t shelf_collect(const struct settings *settings);

/* Notes the pin that the reference's version has now. */
int shelf_note_pin(const struct bundle_reference *reference, const struct settings *settings,
                   struct error *err);
/* The pin that it had last, which the caller frees, or NULL. */
char *shelf_recall_pin(const struct bundle_reference *reference, const struct settings *settings);

/* The part of a repository that a folder in it needs: the bundle whose tasks/ it is in, or else itself. It
 * is "" for all. The caller frees it. */
char *shelf_part_for(const char *folder);
