/*
 * What the bucket holds: objects, named by their hash, and records, which refer to them. A record is a line
 * with its version and the hash of the rest, a line of JSON, and any further bytes. It is written after its
 * objects. All of it blocks.
 */
#pragma once

#include "base/json.h"
#include "store/bucket/bucket.h"

#define BUCKET_OBJECTS "objects/"
/* The collector spares an object that is younger, and a writer renews one that is half as old. */
#define BUCKET_GRACE_MILLISECONDS (24 * 60 * 60 * 1000LL)

/* A zeroed struct is empty. */
struct bucket_record {
    json_t *head; /* Its "objects" lists the keys of all that it needs. */
    struct buffer rest;
    int *holds; /* On the objects that were fetched for it. */
    size_t hold_count;
};

#define AUTO_BUCKET_RECORD AUTO(bucket_record_free)
void bucket_record_free(struct bucket_record *record);

int bucket_record_put(const char *key, const struct bucket_record *record, struct error *err);
/* Fills a zeroed record, having checked it. Returns 1, 0 if there is none, or -1. */
int bucket_record_get(const char *key, struct bucket_record *record, struct error *err);

/*
 * Sends one of the home's objects, unless the bucket has it, and lists it in the head. With an `owner`, which
 * is the record's key, it is kept as OWNER.HASH for that record alone. One that the home lacks has the code
 * ENOENT.
 */
int bucket_record_add_object(struct bucket_record *record, const char *kind, const char *hash,
                             const char *owner, struct error *err);
/* Brings one that the head lists into the home, unless it is there, and holds it until the record is freed.
 */
int bucket_record_take_object(struct bucket_record *record, const char *kind, const char *hash,
                              struct error *err);
/* From now on, objects are sent even if the bucket has them, which mends damaged ones. */
void bucket_distrust(void);

/* Fills `err` with the code BUCKET_IS_DAMAGED, and returns -1. */
int bucket_damaged(const char *what, const char *problem, struct error *err);
/* FOLDER/AB/ABREST, so that no folder gets too many. It also takes the start of an id. The caller frees it.
 */
char *bucket_spread_key(const char *folder, const char *name);
/* FOLDER/HASH, for a name that may hold anything. The caller frees it. */
char *bucket_hashed_key(const char *folder, const char *name);
