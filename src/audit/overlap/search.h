/* Finds the documents that are alike, in time and memory that grow in step with their number. */
#pragma once

#include "audit/overlap/likeness.h"
#include "base/error.h"

struct match {
    uint32_t document;
    struct likeness likeness; /* Its share is 0 if there is no match. */
};

/*
 * The tasks must come first in the corpus. Gives `source_count` matches for each task: an earlier task, and
 * then the best item of each benchmark. An exact copy gets none; see its original. The caller frees the
 * result. Blocks, and fails only when cancelled.
 */
struct match *search_corpus(struct corpus *corpus, uint32_t task_count, uint32_t source_count,
                            struct error *err);
