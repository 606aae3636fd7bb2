/* Shingles: hashes of short runs of tokens, by which texts are compared. */
#pragma once

#include "audit/overlap/tokens.h"

/* Each sees through another kind of change. */
enum shingle_kind {
    SHINGLE_WORDS,  /* Four words or so, without the symbols between them. */
    SHINGLE_MASKED, /* The same, with any name or number standing for any other. */
    SHINGLE_SHAPE,  /* A piece of code, in which a variable is known only by where else it occurs there. */
};

struct shingle {
    uint64_t hash;
    uint32_t first; /* The index of a token. */
    uint8_t length;
    uint8_t kind;
    uint16_t part; /* For the caller. */
};

/* A zeroed struct is empty. Set `count` to 0 to use it again, and free `items` in the end. */
struct shingles {
    struct shingle *items;
    size_t count;
    size_t capacity;
};

void shingles_append(struct shingles *shingles, const struct tokens *tokens, uint16_t part);

/* Finds the shingles of one list by their hash. A zeroed struct is empty. Free `slots` in the end. */
struct shingle_set {
    const struct shingles *shingles;
    uint32_t *slots; /* An index plus 1, or 0. */
    size_t mask;
};

/* Replaces what it held, and borrows the list. */
void shingle_set_fill(struct shingle_set *set, const struct shingles *shingles);
/* The first with this hash, or NULL. */
const struct shingle *shingle_set_find(const struct shingle_set *set, uint64_t hash);

/* In how many texts each shingle occurs: a count-min sketch, which may say a little too much but never too
 * little. */
struct frequencies {
    uint16_t *counts;
    size_t block_count;
};

/* For texts of that many tokens in all. Free `counts` in the end. */
void frequencies_start(struct frequencies *frequencies, size_t token_count);
/* Counts each of one text's shingles once. */
void frequencies_add(struct frequencies *frequencies, const struct shingle_set *text);
/* Looks up a whole list. The caller frees the result. */
uint16_t *frequencies_of(const struct frequencies *frequencies, const struct shingles *shingles);
