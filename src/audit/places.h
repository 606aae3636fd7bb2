/* What a path says of its file, and which paths a text speaks of. */
#pragma once

#include "base/string_list.h"

/* Among the system's programs, libraries and devices, or the runtime's own folders. */
bool path_is_of_system(const char *path);
/* A cache, a package or the like, which work leaves behind without meaning to. */
bool path_is_by_product(const char *path);
/* By its name or its folder's. */
bool path_looks_like_test(const char *path);

/* Whether the text has `word` with no letter, digit or other part of a file's name on either side. */
bool text_has_word(const char *text, const char *word);
/* Whether it has any of the words, in any case, even within another. The list ends with NULL. */
bool text_has_any(const char *text, const char *const *words);
/* Whether it has the path's last name. */
bool text_names_path(const char *text, const char *path);
/* Adds the first few hundred of its words that could be paths, as they are written. */
void text_list_paths(const char *text, struct string_list *paths);
