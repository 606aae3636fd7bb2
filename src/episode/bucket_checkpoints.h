/* Rows of episode_checkpoints in the bucket: what a run keeps, and the turn points that episodes resume from.
 */
#pragma once

#include "store/bucket/unsent.h"

/* In a `resumes`, it stands in place of the run's id for episodes that any run may go on with. */
#define ANY_RUN "lineage"

/* By the row's key: EPISODE, EPISODE/STEP or EPISODE/@TURN. */
extern const struct sent_kind sent_kept;
/* By `resumes`. The record is the last point, and there is none once that has been retired. */
extern const struct sent_kind sent_resumes;

/* These bring rows into the catalog, and suspend the fiber. They return 1, 0 if the bucket has none, or -1.
 */

/*
 * The first `length` bytes of `start` begin an episode's id, and `part` is the rest of a key: "", "/STEP" or
 * "/@TURN". If there is none, `err` is left as it was.
 */
int bucket_kept_fetch(const char *start, size_t length, const char *part, struct error *err);
/* It leaves alone a point that this home has yet to send. */
int bucket_resume_fetch(const char *resumes, struct error *err);

/* Removes all that the bucket has of these for a run or an episode, by its whole id. Blocks. */
int bucket_kept_forget(const char *id, struct error *err);
