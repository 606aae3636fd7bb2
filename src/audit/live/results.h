/* Where a simulated result differs from the live one. */
#pragma once

#include "audit/live/ids.h"

/* A pattern that is no path is ERROR_INPUT. */
int results_check_ignored(const char *pattern, struct error *err);
/* Whether a pattern covers this path of a tool's result. */
bool results_ignore(const struct string_list *ignored, const char *tool, const char *path);

/*
 * Learns ids from the two, and gives [{path, kind, live, simulated, count}]. What differs in the same way in
 * many items of a list is one entry, with the first path.
 */
json_t *results_compare(struct id_map *ids, const struct string_list *ignored, const char *tool, json_t *live,
                        json_t *simulated);
/* Such an entry. Borrows the values, and one that is NULL is left out. */
json_t *difference_new(const char *path, const char *kind, json_t *live, json_t *simulated);
