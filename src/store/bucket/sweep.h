/* The bucket's collector, which is safe beside homes that are writing. It blocks. */
#pragma once

#include "store/bucket/bucket.h"

struct bucket_garbage {
    uint64_t objects;
    uint64_t bytes;
};

/* Removes old objects that no record lists, abandoned lineages and unfinished writes. */
int bucket_sweep(struct bucket_garbage *freed, struct error *err);
