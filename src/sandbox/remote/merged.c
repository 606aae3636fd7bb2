#include "sandbox/remote/merged.h"

#include <limits.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/path.h"
#include "image/attributes.h"
#include "image/lower.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

void merged_close(struct merged_folder *folder)
{
    while (folder->count > 0)
        close_fd(&folder->parts[--folder->count].fd);
    free(take_pointer(&folder->parts));
}

int merged_check(const struct merged_folder *folder, int result)
{
    if (result < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == EIO))
        *folder->outage = errno;
    return result;
}

static void add_part(struct merged_folder *folder, int fd, size_t layer)
{
    folder->parts = grow_array(folder->parts, folder->count, sizeof *folder->parts);
    folder->parts[folder->count++] = (struct merged_part){fd, layer};
}

/* A sandbox's root has power only over the files of its own users. */
static bool is_allowed(const struct merged_folder *folder, const struct stat *status, mode_t needed)
{
    errno = EACCES;
    return status->st_uid - folder->identity->uid_base < folder->identity->count ||
           (status->st_mode & needed) == needed;
}

int merged_find(const struct merged_folder *folder, const char *name, struct stat *status)
{
    bool is_plain = *name && !strchr(name, '/') && strcmp(name, "..") != 0;

    for (size_t i = 0; is_plain && i < folder->count; i++) {
        if (merged_check(folder, fstatat(folder->parts[i].fd, name, status, AT_SYMLINK_NOFOLLOW)) < 0)
            continue;
        if (is_whiteout(status))
            break;
        return folder->parts[i].fd;
    }
    errno = ENOENT;
    return -1;
}

/* Only the `host` image has these, and each names one folder at the root of the layers below. */
static bool follow_redirect(struct merged_folder *inner, int fd, size_t layer)
{
    char target[PATH_MAX] = "";

    if (fgetxattr(fd, "trusted.overlay.redirect", target, sizeof target - 1) <= 0)
        return false;
    while (layer-- > 0) {
        AUTO_FD int root = open(inner->image->layers.items[layer], O_PATH | O_DIRECTORY | O_CLOEXEC);
        int found = merged_check(inner, root < 0 ? -1 : open_in_root(root, target, FOLDER_FLAGS, 0));

        if (found >= 0)
            add_part(inner, found, layer);
    }
    return true;
}

static void gather(const struct merged_folder *outer, const char *name, struct merged_folder *inner)
{
    for (const struct merged_part *part = outer->parts; part < outer->parts + outer->count; part++) {
        int fd = merged_check(outer, openat(part->fd, name, FOLDER_FLAGS));

        if (fd < 0 && errno == ENOENT)
            continue;
        if (fd < 0)
            return;
        add_part(inner, fd, part->layer);
        if (attributes_is_opaque(fd, outer->identity) || follow_redirect(inner, fd, part->layer))
            return;
    }
}

static int descend(struct merged_folder *folder, const char *name, const char *path)
{
    struct merged_folder inner = {folder->image, folder->identity, .outage = folder->outage};
    struct stat status;

    if (merged_find(folder, name, &status) < 0 || !is_allowed(folder, &status, S_IXOTH | S_IROTH))
        return -1;
    if (folder->image->binds_usr && strcmp(path, "/usr") == 0)
        add_part(&inner, merged_check(folder, open(path, FOLDER_FLAGS)), 0);
    else if (!string_list_has(&folder->image->hidden, path))
        gather(folder, name, &inner);
    merged_close(folder);
    *folder = inner;
    errno = ENOTDIR;
    return S_ISDIR(status.st_mode) ? 0 : -1;
}

int merged_open(struct merged_folder *folder, const char *path)
{
    AUTO_STRINGS struct string_list names = {0};
    AUTO_BUFFER struct buffer reached = {0};

    for (size_t layer = folder->image->layers.count; layer-- > 0;) {
        int root = open(folder->image->layers.items[layer], O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        if (root < 0) {
            *folder->outage = errno;
            return -1;
        }
        add_part(folder, root, layer);
    }
    path_split(path, &names);
    for (size_t i = 0; i < names.count; i++) {
        /* It would be another spelling of a hidden folder's path. */
        if (strcmp(names.items[i], ".") == 0)
            continue;
        buffer_printf(&reached, "/%s", names.items[i]);
        if (descend(folder, names.items[i], reached.data) < 0)
            return -1;
    }
    return 0;
}

void merged_names(const struct merged_folder *folder, struct string_list *names)
{
    AUTO_STRINGS struct string_list all = {0};

    for (size_t i = 0; i < folder->count; i++) {
        AUTO_DIR DIR *part = open_folder(folder->parts[i].fd, ".");

        merged_check(folder, part ? 0 : -1);
        for (const struct dirent *entry; part && (entry = next_entry(part));)
            string_list_add(&all, entry->d_name);
    }
    string_list_sort(&all);
    for (size_t i = 0; i < all.count; i++) {
        if (i == 0 || strcmp(all.items[i], all.items[i - 1]) != 0)
            string_list_add(names, all.items[i]);
    }
}

int merged_open_entry(const struct merged_folder *folder, const char *name)
{
    struct stat status;
    int dir = merged_find(folder, name, &status);

    if (dir < 0 || !is_allowed(folder, &status, S_IROTH) ||
        !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return -1;
    return merged_check(folder, openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}
