/*
 * An image's folders as a sandbox would see them, worked out from its layers with no mount. What the `host`
 * image hides, or what its owners keep from other users, cannot be reached. All of it blocks, and fails with
 * errno.
 */
#pragma once

#include <sys/stat.h>

#include "base/identity.h"
#include "image/image.h"

struct merged_part {
    int fd;
    size_t layer;
};

/* The folders that make up one, uppermost first. */
struct merged_folder {
    const struct image *image;
    const struct identity *identity;
    struct merged_part *parts;
    size_t count;
    int *outage; /* Gets the errno of a failure that is this machine's, after which no result is true. */
};

/* The caller has set `image`, `identity` and `outage`, and closes it either way. `path` leads through no
 * link. */
int merged_open(struct merged_folder *folder, const char *path);
#define AUTO_MERGED AUTO(merged_close)
void merged_close(struct merged_folder *folder);

/* Passes on a system call's result, and notes an outage if it is one. */
int merged_check(const struct merged_folder *folder, int result);

/* Sorted, and with those that are removed too. */
void merged_names(const struct merged_folder *folder, struct string_list *names);
/* Lends the descriptor of the part that holds the entry. */
int merged_find(const struct merged_folder *folder, const char *name, struct stat *status);
/* Opens a regular file, or a folder's uppermost part, for reading. */
int merged_open_entry(const struct merged_folder *folder, const char *name);
