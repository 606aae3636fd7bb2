/* Decides whether two documents are the same problem. docs/contamination.md gives the rules in words. */
#pragma once

#include "audit/overlap/coverage.h"

struct likeness {
    float share;       /* Of the text that decided it, from 0 to 1. With 0 they are not alike. */
    float rank;        /* Orders the matches of one task. */
    const char *where; /* Names that text, such as "the question". */
};

/* `other` is another task, or an item of a benchmark. */
struct likeness likeness_of(const struct corpus *corpus, const struct profile *task,
                            const struct profile *other);
/* A quick test that two tasks pass if only a word here and there tells them apart. */
bool likeness_may_be_close(const struct document *task, const struct document *other);
