/* What each kind of bucket provides. Keys and prefixes have been checked, and need no escaping. */
#pragma once

#include "store/bucket/bucket.h"

struct bucket_backend {
    const char *scheme;
    int (*put)(const char *key, const struct bucket_body *body, struct error *err);
    int (*get)(const char *key, const struct bucket_sink *sink, struct error *err);
    int (*find)(const char *key, int64_t *written_at, struct error *err);
    int (*list)(const char *prefix, struct bucket_listing *listing, struct error *err);
    int (*remove)(const char *key, struct error *err);
    int (*remove_unfinished)(int64_t before, struct error *err); /* Or NULL. */
};

extern const struct bucket_backend folder_bucket;
extern const struct bucket_backend s3_bucket;
extern const struct bucket_backend gcs_bucket;

/* For a cloud: the bucket's name, and what goes before each key, which is "" or ends with a slash. */
const char *bucket_name(void);
const char *bucket_prefix(void);

/* Calls `attempt` until it gives anything but a failure with the code EAGAIN, or the time for that is up. */
int bucket_persist(int (*attempt)(void *argument, struct error *err), void *argument, struct error *err);

/* The folders that Rollcage writes in. It ends with NULL. The store may hold other things beside them. */
extern const char *const bucket_folders[];
bool bucket_is_own_key(const char *key);

/* It passes over a key that Rollcage cannot have written. */
void bucket_listing_add(struct bucket_listing *listing, const char *key, uint64_t size, int64_t written_at);
/* Replaces what `part` holds with at most `most` bytes from `offset`. */
int bucket_body_read(const struct bucket_body *body, uint64_t offset, uint64_t most, struct buffer *part,
                     struct error *err);
