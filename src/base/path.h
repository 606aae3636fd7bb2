/* Paths as text. Nothing here looks at a file system. */
#pragma once

#include "base/string_list.h"

/* Adds the names between the slashes. */
void path_split(const char *path, struct string_list *names);
/*
 * `path`, taken from the absolute `folder` unless it is absolute itself, without ".", ".." or spare slashes.
 * It starts with a slash, and ".." stops there. The caller frees it.
 */
NEVER_NULL char *path_absolute(const char *folder, const char *path);
/* Whether it is `folder`, which has no last slash, or something in it. */
bool path_is_beneath(const char *path, const char *folder);
/* What follows the last slash. */
const char *path_last_name(const char *path);

/* Whether each name matches its shell pattern. The pattern "**" stands for any number of names. */
bool path_matches(const struct string_list *patterns, const struct string_list *names);
