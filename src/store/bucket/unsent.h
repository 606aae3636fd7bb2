/*
 * Writing through. The transaction that changes the home also notes, in the table `unsent`, which record of
 * the bucket is now behind. The note goes once that record has been sent, so neither a crash nor an outage
 * loses anything. With no bucket, none of this does anything.
 */
#pragma once

#include "store/bucket/bucket.h"
#include "store/queue.h"

/* One kind of record. */
struct sent_kind {
    const char *name;
    const char *every_key; /* A query for all that the home has. */
    /* Makes the bucket's records what the catalog now says. ENOENT means that they are gone from the home. */
    int (*send)(struct catalog *catalog, const struct string_list *keys, struct error *err);
    size_t most_keys; /* At once. 0 is 1. */
};

/* These block. Call the first in the transaction. The second returns 1, 0 or -1. */
int unsent_add(struct catalog *catalog, const struct sent_kind *kind, const char *key, struct error *err);
int unsent_has(struct catalog *catalog, const struct sent_kind *kind, const char *key, struct error *err);
/* Whether this process has added any. */
bool unsent_were_added(void);

/* The rest suspend the calling fiber or, outside any, block. */

/* Sends those of the keys that are noted. */
int unsent_send(const struct sent_kind *kind, const struct string_list *keys, struct error *err);
int unsent_send_one(const struct sent_kind *kind, const char *key, struct error *err);
/* The same, for a caller that goes on whatever happens. A failure is a warning. */
void unsent_offer(const struct sent_kind *kind, const char *key);
void unsent_warn(const struct error *err);

/* Runs `work` on a thread of its own, with a connection of its own, and only so many at once. */
int bucket_work(catalog_work *work, void *argument, struct error *err);
/* Closes those connections. */
void bucket_work_close(void);
