/* How the lines of two texts differ. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Bytes of a text, from `start` up to `end`. */
struct span {
    size_t start;
    size_t end;
};

/* Whole lines of the old text, and those in their place in the new one. Either may be empty. */
struct hunk {
    struct span old;
    struct span new;
};

/* A zeroed struct is empty. */
struct hunks {
    struct hunk *items;
    size_t count;
};

#define AUTO_HUNKS AUTO(hunks_free)

/* Where thousands of lines differ, all between the first and the last of them is one hunk. */
struct hunks hunks_between(const char *old, const char *new);
/* Whether a byte of the new text is in one of them. */
bool hunks_cover(const struct hunks *hunks, size_t offset);
void hunks_free(struct hunks *hunks);

/* The text with a span replaced, which the caller frees. */
char *text_splice(const char *text, struct span span, const char *replacement);
/* From 1. */
size_t text_line_number(const char *text, size_t offset);
