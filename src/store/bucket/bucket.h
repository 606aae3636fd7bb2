/*
 * The bucket: the folder, S3 bucket or Google bucket that store.objects names, and that homes share. It maps
 * keys, such as "runs/ID", to bytes, and a reader sees all of a write or none. docs/stores.md has the layout.
 *
 * It belongs to the whole process. Any thread may use it. Calls block, and heed fiber_offload_cancelled().
 */
#pragma once

#include "base/buffer.h"
#include "base/settings.h"

/* Errors' codes, both of ERROR_SYSTEM: the bucket failed or refused, or what it holds is wrong. */
#define BUCKET_FAILED EREMOTEIO
#define BUCKET_IS_DAMAGED EBADMSG

/* Call it once, before any other thread starts. It touches nothing, and borrows `settings` until the close.
 */
void bucket_open(const struct settings *settings);
void bucket_close(void);
/* The rest may be called only if there is one. */
bool bucket_is_set(void);
const struct settings *bucket_settings(void);

/* What is to be written: `size` bytes from `bytes` or, if that is NULL, from the start of `fd`. */
struct bucket_body {
    const char *bytes;
    int fd;
    uint64_t size;
};

/* Takes what is read. A read that breaks off may start again. */
struct bucket_sink {
    int (*write)(void *context, const void *bytes, size_t size, struct error *err);
    int (*restart)(void *context, struct error *err);
    void *context;
};

struct bucket_entry {
    char *key;
    uint64_t size;
    int64_t written_at; /* A clock_wall() value, by the bucket's clock. */
};

/* A zeroed struct is empty. */
struct bucket_listing {
    struct bucket_entry *entries;
    size_t count;
};

#define AUTO_LISTING AUTO(bucket_listing_free)
void bucket_listing_free(struct bucket_listing *listing);

/* Durable on success. */
int bucket_put(const char *key, const struct bucket_body *body, struct error *err);
/* These two return 1, 0 if there is no such key, or -1. */
int bucket_get(const char *key, const struct bucket_sink *sink, struct error *err);
int bucket_find(const char *key, int64_t *written_at, struct error *err);
/* Fills a zeroed listing with the keys that start with `prefix`, sorted. */
int bucket_list(const char *prefix, struct bucket_listing *listing, struct error *err);
/* A missing key is no failure. */
int bucket_remove(const char *key, struct error *err);
/* Removes what writers that died before that time left half written. */
int bucket_remove_unfinished(int64_t before, struct error *err);

/* Calls `work` for each index, on many threads, and stops at the first failure. */
int bucket_each(size_t count, int (*work)(void *argument, size_t index, struct error *err), void *argument,
                struct error *err);

/*
 * A request that fails is tried again for store.retry_seconds. After that the bucket counts as down, and
 * requests fail at once, but for a single try now and then. The first of these grants the next request that
 * try, and the second ends all retrying, for a process that has been told to stop.
 */
void bucket_try_again(void);
void bucket_hurry(void);
