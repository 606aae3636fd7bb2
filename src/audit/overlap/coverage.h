/* How much of one document's text is in another. */
#pragma once

#include "audit/overlap/corpus.h"

/* A document, ready to be compared. A zeroed struct is empty. */
struct profile {
    const struct document *document;
    struct shingles shingles;
    struct shingle_set set;
    uint16_t *counts[SIDE_COUNT]; /* Of each shingle, in each side. */
};

/* Replaces what it held. */
void profile_fill(struct profile *profile, const struct corpus *corpus, const struct document *document);
void profile_free(struct profile *profile);

/* Of one part. All are weights. */
struct coverage {
    uint32_t own;    /* Its text without boilerplate. The members up to `prose_found` are of that. */
    uint32_t found;  /* In the other document, in some form. */
    uint32_t worded; /* Found, and not just by its shape. */
    uint32_t rare;   /* Found, and in no further document. */
    uint32_t gap;    /* The longest run that was not found. */
    uint32_t code;
    uint32_t code_found;
    uint32_t prose; /* Some text is neither. */
    uint32_t prose_found;

    /* With the boilerplate. */
    uint32_t whole;
    uint32_t changed; /* What is not found as it is, or with other names for variables. */
    uint32_t changed_run;
};

/* Fills one for each part of `text`. A frame's stays zero. */
void coverage_measure(struct coverage *parts, const struct corpus *corpus, const struct profile *text,
                      const struct profile *other);
