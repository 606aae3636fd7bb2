/* The files of an image that the engine lends. Each folder is asked for once, and kept. All of it blocks. */
#pragma once

#include "sandbox/remote/entry_record.h"

struct borrowed_file {
    struct borrowed_file *parent; /* NULL at the root. */
    struct entry_record record;   /* Its path is its name. */
    uint64_t number;

    bool is_listed;
    struct lane_message listing;
    struct borrowed_file *children; /* Sorted by name. */
    size_t child_count;
};

struct borrowed_image {
    struct talk lending;
    int borrowing; /* See struct keeper. */
    struct borrowed_file root;
    uint64_t numbered;
};

/* These return 0 or an errno. */
int borrowed_list(struct borrowed_image *image, struct borrowed_file *folder);
int borrowed_read(struct borrowed_image *image, const struct borrowed_file *file, struct lend_range range,
                  struct buffer *bytes);
/* In a folder that is listed. Or NULL. */
struct borrowed_file *borrowed_find(const struct borrowed_file *folder, const char *name);
