/* A server's checkpoints in the bucket, as checkpoints/AB/ID. Names and parked sandboxes stay in their home.
 */
#pragma once

#include "store/bucket/unsent.h"

/* By id. Sending one that the catalog no longer has removes it. */
extern const struct sent_kind sent_checkpoints;

/* Brings one into the catalog, with its image. Returns 1, 0 or -1. Suspends the fiber. */
int bucket_checkpoint_fetch(const char *id, struct error *err);
