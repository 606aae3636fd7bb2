/* New folders in a bundle: either all of them are made, or none. All of it blocks. */
#pragma once

#include "base/buffer.h"
#include "base/string_list.h"

#define LONGEST_OWN_NAME 32

struct scaffold {
    char *bundle;               /* "" for the current folder. Otherwise it ends with a slash. */
    struct string_list folders; /* That it has made, outer ones first. */
    struct string_list parents; /* Such as apps/, where it had to make them. */
    bool is_kept;
};

#define AUTO_SCAFFOLD AUTO(scaffold_close)

/* The bundle is `folder`, or with NULL the one that the current folder is or is in. */
struct scaffold scaffold_open(const char *folder);
/* Removes what was made, unless it is kept. */
void scaffold_close(struct scaffold *scaffold);

/* The names of the bundle's apps, worlds or tasks. `kind` is their folder's name. */
void scaffold_list(const struct scaffold *scaffold, const char *kind, struct string_list *names);
int scaffold_check_name(const char *name, struct error *err);
/* Makes KIND/NAME, which must not exist, and lends its path. */
const char *scaffold_add_folder(struct scaffold *scaffold, const char *kind, const char *name,
                                struct error *err);
int scaffold_write(const char *folder, const char *name, const struct buffer *content, struct error *err);
/* Copies templates/GROUP/NAME. */
int scaffold_copy(const char *folder, const char *group, const char *name, struct error *err);
/* Copies all that is under templates/GROUP, with `value` wherever a file has `mark`. */
int scaffold_copy_all(const char *folder, const char *group, const char *mark, const char *value,
                      struct error *err);
