#include "base/file.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#define READ_SIZE (64 * KIB)
#define RACE_RETRIES 64
#define MAX_OPEN_FOLDERS 32

static int open_resolving(int dir, const char *path, int flags, mode_t mode, uint64_t resolve)
{
    struct open_how how = {
        .flags = (unsigned)flags | O_CLOEXEC,
        .mode = flags & O_CREAT ? mode : 0,
        .resolve = resolve | RESOLVE_NO_MAGICLINKS,
    };
    int fd = -1;

    /* The kernel gives EAGAIN when any rename or mount on the host races with a "..". */
    for (int attempt = 0; attempt < RACE_RETRIES; attempt++) {
        fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
        if (fd >= 0 || errno != EAGAIN)
            break;
    }
    return fd;
}

int open_in_root(int root, const char *path, int flags, mode_t mode)
{
    return open_resolving(root, path, flags, mode, RESOLVE_IN_ROOT);
}

int open_beneath(int dir, const char *path, int flags, mode_t mode)
{
    return open_resolving(dir, path, flags, mode, RESOLVE_BENEATH);
}

int read_all(int fd, size_t limit, struct buffer *content, struct error *err)
{
    char block[READ_SIZE];

    for (size_t total = 0;;) {
        ssize_t size = read(fd, block, sizeof block);

        if (size < 0 && errno == EINTR)
            continue;
        if (size <= 0)
            return size < 0 ? error_errno(err, "cannot read") : 0;
        total += (size_t)size;
        if (total > limit) {
            error_fill(err, ERROR_INPUT, "larger than the limit of %zu bytes", limit);
            err->code = EFBIG;
            return -1;
        }
        buffer_append(content, block, (size_t)size);
    }
}

int read_file(int dir, const char *path, size_t limit, struct buffer *content, struct error *err)
{
    AUTO_FD int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "cannot open %s", path);
    if (read_all(fd, limit, content, err) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}

int write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);

        if (written < 0 && errno != EINTR)
            return -1;
        if (written > 0)
            done += (size_t)written;
    }
    return 0;
}

int write_file(int dir, const char *path, const void *bytes, size_t size, mode_t mode, struct error *err)
{
    AUTO_FD int fd = openat(dir, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);

    if (fd < 0 || write_all(fd, bytes, size) < 0)
        return error_errno(err, "cannot write %s", path);
    return 0;
}

int make_folders(int dir, const char *path, mode_t mode, struct error *err)
{
    if (mkdirat(dir, path, mode) == 0 || errno == EEXIST)
        return 0;

    const char *slash = strrchr(path, '/');

    if (errno != ENOENT || !slash || slash == path)
        return error_errno(err, "cannot make the folder %s", path);

    AUTO_FREE char *parent = copy_bytes(path, (size_t)(slash - path));

    if (make_folders(dir, parent, mode, err) < 0)
        return -1;
    if (mkdirat(dir, path, mode) < 0 && errno != EEXIST)
        return error_errno(err, "cannot make the folder %s", path);
    return 0;
}

DIR *open_folder(int dir, const char *path)
{
    int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    if (!folder)
        close_fd(&fd);
    return folder;
}

struct dirent *next_entry(DIR *folder)
{
    struct dirent *entry;
    struct stat status;

    do
        entry = readdir(folder);
    while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));

    if (entry && entry->d_type == DT_UNKNOWN &&
        fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        entry->d_type = IFTODT(status.st_mode);
    return entry;
}

int list_folder(int dir, const char *path, struct string_list *names, struct error *err)
{
    AUTO_DIR DIR *folder = open_folder(dir, path);

    if (!folder)
        return error_errno(err, "cannot list %s", path);
    for (struct dirent *entry; (entry = next_entry(folder));)
        string_list_add(names, entry->d_name);
    string_list_sort(names);
    return 0;
}

struct removal {
    int top;
    unsigned long hoisted;
};

/* Moves a folder that lies too deep up to the top, for a later pass. That bounds both stack and descriptors.
 */
static int hoist(struct removal *removal, int dir, const char *name)
{
    for (;;) {
        char new_name[32];

        snprintf(new_name, sizeof new_name, ".deep-%lu", removal->hoisted++);
        if (renameat(dir, name, removal->top, new_name) == 0)
            return 0;
        if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOTDIR)
            return -1;
    }
}

static DIR *open_for_removal(int dir, const char *name)
{
    if (faccessat(dir, name, R_OK | W_OK | X_OK, AT_EACCESS) < 0 && errno == EACCES)
        fchmodat(dir, name, 0700, AT_SYMLINK_NOFOLLOW);
    return open_folder(dir, name);
}

static int remove_entries(struct removal *removal, DIR *folder, int depth)
{
    int dir = dirfd(folder);

    for (struct dirent *entry; (entry = next_entry(folder));) {
        bool is_folder = entry->d_type == DT_DIR;

        if (unlinkat(dir, entry->d_name, is_folder ? AT_REMOVEDIR : 0) == 0 || errno == ENOENT)
            continue;
        if (!is_folder || (errno != ENOTEMPTY && errno != EEXIST))
            return -1;

        AUTO_DIR DIR *child = open_for_removal(dir, entry->d_name);

        if (!child)
            return -1;
        if (depth >= MAX_OPEN_FOLDERS) {
            if (hoist(removal, dir, entry->d_name) < 0)
                return -1;
        } else if (remove_entries(removal, child, depth + 1) < 0 ||
                   unlinkat(dir, entry->d_name, AT_REMOVEDIR) < 0) {
            return -1;
        }
    }
    return 0;
}

int empty_folder(int dir, const char *path, struct error *err)
{
    AUTO_DIR DIR *folder = open_for_removal(dir, path);

    if (!folder)
        return errno == ENOENT ? 0 : error_errno(err, "cannot empty %s", path);

    struct removal removal = {.top = dirfd(folder)};

    for (;;) {
        unsigned long hoisted_before = removal.hoisted;

        if (remove_entries(&removal, folder, 0) < 0)
            return error_errno(err, "cannot empty %s", path);
        if (removal.hoisted == hoisted_before)
            return 0;
        rewinddir(folder);
    }
}

int remove_tree(int dir, const char *path, struct error *err)
{
    if (unlinkat(dir, path, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return error_errno(err, "cannot remove %s", path);
    if (empty_folder(dir, path, err) < 0)
        return -1;
    if (unlinkat(dir, path, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return error_errno(err, "cannot remove %s", path);
    return 0;
}

/* copy_file_range() shares blocks where the file system can. */
static int copy_range(int source, int target, off_t start, off_t end)
{
    for (off_t position = start; position < end;) {
        size_t wanted = (size_t)(end - position);
        ssize_t size = copy_file_range(source, &position, target, &(off_t){position}, wanted, 0);

        if (size < 0 && (errno == EXDEV || errno == EINVAL || errno == EOPNOTSUPP || errno == ENOSYS))
            size = lseek(target, position, SEEK_SET) < 0 ? -1 : sendfile(target, source, &position, wanted);
        if (size <= 0)
            return (int)size;
    }
    return 0;
}

int copy_file_content(int source, int target, off_t size, struct error *err)
{
    off_t end = 0;

    for (off_t start; end < size && (start = lseek(source, end, SEEK_DATA)) >= 0;) {
        end = lseek(source, start, SEEK_HOLE);
        if (end < 0 || copy_range(source, target, start, end) < 0)
            return error_errno(err, "cannot copy");
    }
    if (end < size && (errno != ENXIO || ftruncate(target, size) < 0))
        return error_errno(err, "cannot copy");
    return 0;
}
