#include "sandbox/native/root.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/xattr.h>

#include <linux/fs.h>

#include "base/file.h"
#include "base/text.h"

#define OPTIONS_LIMIT 4096
#define MOST_UNDONE 128
#define LARGEST_KEPT_FOLDER 4096
#define NAMES_SIZE 1024

/* Beside the root and the workdir. */
static const char *const usual_paths[] = {"/tmp", "/root", "/logs/agent", "/logs/artifacts"};

unsigned inode_flags(int fd)
{
    unsigned flags = 0;

    return ioctl(fd, FS_IOC_GETFLAGS, &flags) < 0 ? 0 : flags & FS_FL_USER_MODIFIABLE;
}

bool is_security_label(const char *name)
{
    return starts_with(name, "security.") && strcmp(name, "security.capability") != 0;
}

static bool has_no_attributes(int fd)
{
    char names[NAMES_SIZE];
    ssize_t size = flistxattr(fd, names, sizeof names);

    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1) {
        if (!is_security_label(names + at))
            return false;
    }
    return size >= 0;
}

static const struct usual_folder *find_usual(const struct root *root, const char *path)
{
    for (size_t i = 0; i < root->folder_count; i++) {
        if (strcmp(root->folders[i].path, path) == 0)
            return &root->folders[i];
    }
    return NULL;
}

/* Notes how `path` and the folders above it are now. One that is missing, or that is not plain, is left out.
 */
static void note_usual(struct root *root, int top, const char *path, size_t length)
{
    AUTO_FREE char *folder = copy_bytes(path, length);
    const char *slash = strrchr(folder, '/');

    if (find_usual(root, folder))
        return;
    if (slash)
        note_usual(root, top, path, (size_t)(slash - folder));

    AUTO_FD int fd = open_in_root(top, length > 0 ? folder : "/", O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || !has_no_attributes(fd))
        return;
    root->folders = grow_array(root->folders, root->folder_count, sizeof *root->folders);
    root->folders[root->folder_count++] =
        (struct usual_folder){take_pointer(&folder), status, inode_flags(fd)};
}

struct descriptors {
    int *items;
    size_t count;
};

static void close_descriptors(struct descriptors *descriptors)
{
    while (descriptors->count > 0)
        close_fd(&descriptors->items[--descriptors->count]);
    free(descriptors->items);
}

int root_mount(struct root *root, const struct root_plan *plan, struct error *err)
{
    AUTO(close_descriptors)
    struct descriptors layers = {reallocate(NULL, plan->layers->count, sizeof(int)), 0};
    AUTO_BUFFER struct buffer options = {0};

    /*
     * Without "volatile", unmounting would sync the whole of the scratch file system. Naming folders by
     * descriptor keeps the options short, needs no escaping, and keeps the host's paths out of the sandbox's
     * mount table.
     */
    buffer_printf(&options, "volatile,%s,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d,lowerdir=",
                  !plan->real_root    ? "userxattr"
                  : plan->keeps_upper ? "redirect_dir=follow,metacopy=off"
                                      : "redirect_dir=on,metacopy=off",
                  plan->upper, plan->work);
    for (size_t i = plan->layers->count; i-- > 0;) {
        int layer = layers.items[layers.count++] =
            open(plan->layers->items[i], O_PATH | O_DIRECTORY | O_CLOEXEC);

        if (layer < 0)
            return error_errno(err, "cannot open the layer %s", plan->layers->items[i]);
        buffer_printf(&options, "/proc/self/fd/%d%s", layer, i > 0 ? ":" : "");
    }
    if (options.size >= OPTIONS_LIMIT)
        return error_set(err, ERROR_INPUT, "the image has %zu layers, more than one overlay can name",
                         layers.count);
    if (make_folders(AT_FDCWD, plan->path, 0700, err) < 0)
        return -1;
    if (mount("overlay", plan->path, "overlay", MS_NODEV, options.data) < 0)
        return error_errno(err, "cannot mount an overlay at %s", plan->path);
    root->path = copy_string(plan->path);
    string_list_extend(&root->layers, plan->layers);

    AUTO_FD int top = open(root->path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    note_usual(root, top, plan->workdir, strlen(plan->workdir));
    for (size_t i = 0; i < COUNT_OF(usual_paths); i++)
        note_usual(root, top, usual_paths[i], strlen(usual_paths[i]));
    return 0;
}

void root_unmount(struct root *root)
{
    if (root->path && umount2(root->path, MNT_DETACH) == 0)
        rmdir(root->path);
    for (size_t i = 0; i < root->folder_count; i++)
        free(root->folders[i].path);
    free(root->folders);
    string_list_free(&root->layers);
    free(root->path);
    *root = (struct root){0};
}

/* Whether overlayfs has given a folder of the writable layer this mark. Guests can neither see nor set them.
 */
static bool has_mark(int fd, const char *mark)
{
    char names[NAMES_SIZE];
    ssize_t size = flistxattr(fd, names, sizeof names);

    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1) {
        if (ends_with(names + at, mark))
            return true;
    }
    return size < 0;
}

/* Whether an entry of the writable layer is small and brings in nothing of the image, so deleting it is
 * quick. */
static bool is_small_addition(DIR *parent, const struct dirent *entry, size_t *budget)
{
    if (*budget == 0 || entry->d_type == DT_CHR)
        return false;
    --*budget;
    if (entry->d_type != DT_DIR)
        return true;

    AUTO_DIR DIR *folder = open_folder(dirfd(parent), entry->d_name);

    if (!folder || has_mark(dirfd(folder), ".overlay.origin"))
        return false;
    for (const struct dirent *inner; (inner = next_entry(folder));) {
        if (!is_small_addition(folder, inner, budget))
            return false;
    }
    return true;
}

/* If the name was the image's, deleting it leaves a whiteout in the writable layer. */
static bool delete_addition(int upper, int merged, const char *name)
{
    struct error ignored;

    return remove_tree(merged, name, &ignored) == 0 &&
           faccessat(upper, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT;
}

static bool is_as_before(const struct usual_folder *usual, int upper, int merged)
{
    const struct stat *before = &usual->status;
    struct stat now;

    return fstat(merged, &now) == 0 && now.st_mode == before->st_mode && now.st_uid == before->st_uid &&
           now.st_gid == before->st_gid && now.st_size <= LARGEST_KEPT_FOLDER && has_no_attributes(merged) &&
           inode_flags(merged) == usual->flags && !has_mark(upper, ".overlay.opaque") &&
           !has_mark(upper, ".overlay.redirect");
}

struct restoration {
    const struct root *root;
    size_t budget;
};

static bool restore_folder(struct restoration *job, const struct usual_folder *usual, int upper_parent,
                           int merged_parent, const char *upper_name, const char *merged_name)
{
    AUTO_DIR DIR *upper = open_folder(upper_parent, upper_name);
    AUTO_FD int merged = openat(merged_parent, merged_name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (!upper || merged < 0 || !is_as_before(usual, dirfd(upper), merged))
        return false;
    for (const struct dirent *entry; (entry = next_entry(upper));) {
        const char *name = entry->d_name;
        AUTO_FREE char *path = format_string("%s/%s", usual->path, name);
        const struct usual_folder *inner = find_usual(job->root, path);

        if (inner ? !restore_folder(job, inner, dirfd(upper), merged, name, name)
                  : !is_small_addition(upper, entry, &job->budget) ||
                        !delete_addition(dirfd(upper), merged, name))
            return false;
    }
    return futimens(merged, (struct timespec[]){usual->status.st_atim, usual->status.st_mtim}) == 0;
}

bool root_restore(const struct root *root, int upper)
{
    const struct usual_folder *top = find_usual(root, "");

    return top &&
           restore_folder(&(struct restoration){root, MOST_UNDONE}, top, upper, AT_FDCWD, ".", root->path);
}
