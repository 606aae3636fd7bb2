#include "sandbox/layer_list.h"

#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "image/attributes.h"

#define MOST_PATH_BYTES (2 * MIB)
#define BLOCK_BYTES 8192

struct walk {
    struct layer_list *list;
    const struct layer_view *view;
    struct path_filter filter;
    size_t room; /* For items, with those that are passed over. */
};

int layer_open_item(int layer, const struct layer_item *item)
{
    const char *path = item->path[0] ? item->path + 1 : ".";
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | (S_ISDIR(item->mode) ? O_DIRECTORY : 0);
    int fd = open_beneath(layer, path, flags | O_NOATIME, 0);

    return fd < 0 && errno == EPERM ? open_beneath(layer, path, flags, 0) : fd;
}

static void add_item(struct layer_list *list, struct layer_item item)
{
    list->items = grow_array(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = item;
    list->path_bytes += strlen(item.path);
}

static void add_entry(struct walk *walk, size_t parent, int folder, const char *name)
{
    struct layer_list *list = walk->list;
    AUTO_FREE char *path = format_string("%s/%s", list->items[parent].path, name);
    struct stat status;

    list->items[parent].has_entries = true;
    if (walk->filter.leaves_out(walk->filter.context, path) ||
        fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    add_item(list, (struct layer_item){
                       .path = take_pointer(&path),
                       .parent = (uint32_t)parent,
                       .mode = status.st_mode,
                       .inode = status.st_ino,
                       .size = status.st_size,
                       .changed = status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec,
                       .is_removal = is_whiteout(&status),
                   });
}

/* Returns false once there is no room. readdir() would take two more system calls for each folder. */
static bool list_entries(struct walk *walk, size_t index, int folder)
{
    _Alignas(struct dirent64) char block[BLOCK_BYTES];
    ssize_t size;

    while ((size = getdents64(folder, block, sizeof block)) > 0) {
        const struct dirent64 *entry;

        for (ssize_t at = 0; at < size; at += entry->d_reclen) {
            entry = (const struct dirent64 *)(block + at);
            if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
                continue;
            if (walk->room == 0 || walk->list->path_bytes >= MOST_PATH_BYTES)
                return false;
            walk->room--;
            add_entry(walk, index, folder, entry->d_name);
        }
    }
    walk->list->items[index].is_listed = size == 0;
    return true;
}

bool layer_list_read(struct layer_list *list, const struct layer_view *view, struct path_filter filter,
                     size_t most)
{
    struct walk walk = {list, view, filter, most};
    bool has_room = true;

    add_item(list, (struct layer_item){.path = copy_string(""), .mode = S_IFDIR});
    for (size_t i = 0; has_room && i < list->count; i++) {
        if (!S_ISDIR(list->items[i].mode))
            continue;

        /* This fails past PATH_MAX, which bounds the depth. */
        AUTO_FD int folder = layer_open_item(view->top, &list->items[i]);

        if (folder >= 0) {
            list->items[i].is_opaque = attributes_is_opaque(folder, view->identity);
            list->items[i].is_renamed = attributes_is_redirected(folder, view->identity);
            has_room = list_entries(&walk, i, folder);
        }
        list->is_partial |= !list->items[i].is_listed;
    }
    return has_room;
}

void layer_list_free(struct layer_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i].path);
    free(list->items);
    *list = (struct layer_list){0};
}
