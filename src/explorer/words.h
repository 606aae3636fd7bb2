/* Searching transcripts by their words, with SQLite's FTS5. Calls block. */
#pragma once

#include "episode/episode.h"
#include "store/catalog.h"

/* Numbers of episodes. A zeroed struct is empty. */
struct hits {
    unsigned char *bits;
    size_t size;
};

int words_add(struct catalog *catalog, int64_t number, const struct episode *episode, struct error *err);

/*
 * Finds the episodes that have every term of `search`. A term is a word, or several in a row, as in
 * /tests/test.sh or "exit code", and may end in * to stand for longer words too. Nothing else is syntax.
 */
int words_find(struct catalog *catalog, const char *search, struct hits *hits, struct error *err);
bool hits_have(const struct hits *hits, int64_t number);
void hits_free(struct hits *hits);
