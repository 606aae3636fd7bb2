/* A bounded list of what a sandbox's writable layer holds. The guest may be changing it. All of it blocks. */
#pragma once

#include "image/lower.h"
#include "sandbox/file_survey.h"

struct layer_item {
    char *path;      /* Absolute; "" for the root. */
    uint32_t parent; /* An index. */
    mode_t mode;
    ino_t inode;
    off_t size;
    int64_t changed; /* Its ctime, in nanoseconds. */
    bool is_removal; /* Of what a lower layer has. */

    /* Of a folder. */
    bool is_listed; /* To its end. */
    bool has_entries;
    bool is_opaque;  /* It hides a lower layer's folder of its name, if there is one. */
    bool is_renamed; /* A lower layer holds its content, under another name. */
};

/* The root comes first, and no item lies deeper than a later one. A zeroed struct is empty. */
struct layer_list {
    struct layer_item *items;
    size_t count;
    size_t path_bytes;
    bool is_partial;
};

/* Returns false if it stopped for want of room, after `most` items. */
bool layer_list_read(struct layer_list *list, const struct layer_view *view, struct path_filter filter,
                     size_t most);
void layer_list_free(struct layer_list *list);
/* Opens an item for reading, with no trace in its times. Returns -1 with errno. */
int layer_open_item(int layer, const struct layer_item *item);
