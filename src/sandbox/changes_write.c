/*
 * The folders above the entry in hand stay open, so no path is resolved and none can lead out. Each gets its
 * time when the entries have moved on from it.
 */
#include "sandbox/changes.h"

#include <string.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/text.h"
#include "image/attributes.h"

struct open_folder {
    int fd;
    struct timespec time;
};

struct change_writer {
    int root;
    const struct identity *identity;
    struct open_folder folders[CHANGES_DEEPEST + 1];
    size_t depth;
    struct change_size size;

    /* Where the content of the entry in hand is. */
    struct tar_stream *tar;
    int content;
};

struct change_writer *change_writer_new(int folder, const struct identity *identity)
{
    struct change_writer *writer = allocate(sizeof *writer);

    writer->root = folder;
    writer->identity = identity;
    return writer;
}

static struct timespec time_of(struct archive_entry *entry)
{
    return (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
}

static int leave_folders(struct change_writer *writer, size_t depth, struct error *err)
{
    while (writer->depth > depth) {
        struct open_folder *folder = &writer->folders[--writer->depth];
        AUTO_FD int fd = folder->fd;

        if (futimens(fd, (struct timespec[]){folder->time, folder->time}) < 0)
            return error_errno(err, "cannot set a folder's time");
    }
    return 0;
}

static int set_owner(const struct change_writer *writer, int dir, const char *name,
                     struct archive_entry *entry)
{
    return fchownat(dir, name, identity_uid(writer->identity, (unsigned long)archive_entry_uid(entry)),
                    identity_gid(writer->identity, (unsigned long)archive_entry_gid(entry)),
                    AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
}

/* In this order, because chown clears setuid bits and capabilities. */
static int set_properties(const struct change_writer *writer, int fd, struct archive_entry *entry,
                          struct error *err)
{
    if (set_owner(writer, fd, "", entry) < 0)
        return error_errno(err, "cannot set the owner");
    if (attributes_apply(fd, entry, writer->identity, err) < 0)
        return -1;
    if (fchmod(fd, archive_entry_perm(entry)) < 0 ||
        futimens(fd, (struct timespec[]){time_of(entry), time_of(entry)}) < 0)
        return error_errno(err, "cannot set the mode and time");
    return 0;
}

static bool is_opaque(struct archive_entry *entry)
{
    const char *name;
    const void *value;
    size_t size;

    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
        if (strcmp(name, CHANGES_OPAQUE) == 0)
            return true;
    }
    return false;
}

static void drop_user_attributes(int fd)
{
    char names[4096];
    ssize_t size = flistxattr(fd, names, sizeof names);

    for (const char *name = names; name < names + size; name += strlen(name) + 1) {
        if (starts_with(name, "user.") && !starts_with(name, "user.overlay."))
            fremovexattr(fd, name);
    }
}

/* Returns whether it hides what lower layers have, or -1. */
static int make_folder(int dir, const char *name, struct archive_entry *entry, struct error *err)
{
    struct stat status;

    if (mkdirat(dir, name, 0700) == 0)
        return is_opaque(entry);
    if (errno != EEXIST || fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "cannot make the folder");
    if (S_ISDIR(status.st_mode) && (!is_opaque(entry) || strcmp(name, ".") == 0))
        return false;
    /* What it replaces hid the layers below, and so must it. */
    if (remove_tree(dir, name, err) < 0)
        return -1;
    return mkdirat(dir, name, 0700) < 0 ? error_errno(err, "cannot make the folder") : true;
}

static int write_folder(struct change_writer *writer, int dir, const char *name, struct archive_entry *entry,
                        struct error *err)
{
    int hides = make_folder(dir, name, entry, err);

    if (hides < 0 || (hides && attributes_mark_opaque(dir, name, writer->identity, err) < 0))
        return -1;

    int fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "cannot open the folder");
    writer->folders[writer->depth++] = (struct open_folder){fd, time_of(entry)};
    drop_user_attributes(fd);
    return set_properties(writer, fd, entry, err);
}

static int write_file_entry(struct change_writer *writer, int dir, const char *name,
                            struct archive_entry *entry, struct error *err)
{
    AUTO_FD int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    la_int64_t size = archive_entry_size(entry);
    struct stat status;

    if (fd < 0)
        return error_errno(err, "cannot make the file");
    if (writer->tar ? tar_stream_copy(writer->tar, fd, size, err) < 0
                    : copy_file_content(writer->content, fd, size, err) < 0)
        return -1;
    /* Holes cost nothing to copy. */
    if (fstat(fd, &status) == 0 && status.st_blocks * S_BLKSIZE < size)
        size = status.st_blocks * S_BLKSIZE;
    writer->size.bytes += (uint64_t)size;
    return set_properties(writer, fd, entry, err);
}

static int write_hard_link(const struct change_writer *writer, int dir, const char *name, const char *target,
                           struct error *err)
{
    const char *slash = strrchr(target, '/');
    AUTO_FREE char *parent = copy_bytes(target, slash ? (size_t)(slash - target) : 0);
    AUTO_FD int from = open_beneath(writer->root, parent, O_PATH | O_DIRECTORY, 0);

    if (from < 0 || !slash || linkat(from, slash + 1, dir, name, 0) < 0)
        return error_errno(err, "cannot make the hard link");
    return 0;
}

static int write_special(const struct change_writer *writer, int dir, const char *name,
                         struct archive_entry *entry, struct error *err)
{
    const char *target = archive_entry_symlink(entry);
    const struct timespec times[] = {time_of(entry), time_of(entry)};

    if ((target ? symlinkat(target, dir, name) : mkfifoat(dir, name, 0600)) < 0 ||
        set_owner(writer, dir, name, entry) < 0 ||
        (!target && fchmodat(dir, name, archive_entry_perm(entry), 0) < 0) ||
        utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "cannot make the %s", target ? "link" : "pipe");
    return 0;
}

/* Fails with code EEXIST, before reading any content, if the name is taken. */
static int create(struct change_writer *writer, int dir, const char *name, struct archive_entry *entry,
                  struct error *err)
{
    if (archive_entry_hardlink(entry))
        return write_hard_link(writer, dir, name, archive_entry_hardlink(entry), err);
    switch (archive_entry_filetype(entry)) {
    case AE_IFDIR:
        return write_folder(writer, dir, name, entry, err);
    case AE_IFREG:
        return write_file_entry(writer, dir, name, entry, err);
    case AE_IFCHR:
        if (mknodat(dir, name, S_IFCHR, 0) < 0)
            return error_errno(err, "cannot note the removal");
        return attributes_mark_whiteouts(dir, writer->identity, err);
    default:
        return write_special(writer, dir, name, entry, err);
    }
}

static int write_entry(struct change_writer *writer, struct archive_entry *entry, struct error *err)
{
    const char *given = archive_entry_pathname(entry);
    /* A tar adds a slash to a folder's name. */
    AUTO_FREE char *path = given ? copy_bytes(given, strlen(given) - ends_with(given, "/")) : copy_string("");
    const char *name = path;
    size_t depth = 0;

    for (const char *slash; (slash = strchr(name, '/')); name = slash + 1)
        depth++;
    if (depth > writer->depth || depth > CHANGES_DEEPEST || (depth == 0) != (strcmp(name, ".") == 0) ||
        strcmp(name, "..") == 0 || (depth == 0 && archive_entry_filetype(entry) != AE_IFDIR))
        return error_set(err, ERROR_SYSTEM, "the entry %.512s is out of place", path);
    if (leave_folders(writer, depth, err) < 0)
        return -1;

    int dir = depth > 0 ? writer->folders[depth - 1].fd : writer->root;

    writer->size.entries++;
    if (create(writer, dir, name, entry, err) == 0)
        return 0;
    return err->code != EEXIST || remove_tree(dir, name, err) < 0 ? -1
                                                                  : create(writer, dir, name, entry, err);
}

static int take_entry(void *argument, struct archive_entry *entry, int content, struct error *err)
{
    struct change_writer *writer = argument;

    writer->content = content;
    return write_entry(writer, entry, err);
}

struct change_sink change_writer_sink(struct change_writer *writer)
{
    return (struct change_sink){take_entry, writer};
}

int change_writer_read(struct change_writer *writer, int tar, struct error *err)
{
    AUTO_TAR_STREAM struct tar_stream *stream = tar_stream_open(tar, (struct byte_sink){0}, err);
    struct archive_entry *entry;
    int more = stream ? 1 : -1;

    writer->tar = stream;
    while (more > 0 && (more = tar_stream_next(stream, &entry, err)) > 0) {
        if (write_entry(writer, entry, err) < 0)
            more = -1;
    }
    writer->tar = NULL;
    return more < 0 ? -1 : tar_stream_drain(stream, err);
}

int change_writer_finish(struct change_writer *writer, struct change_size *size, struct error *err)
{
    if (size) {
        size->entries += writer->size.entries;
        size->bytes += writer->size.bytes;
    }
    return leave_folders(writer, 0, err);
}

void change_writer_free(struct change_writer **address)
{
    AUTO_FREE struct change_writer *writer = take_pointer(address);

    while (writer && writer->depth > 0)
        close(writer->folders[--writer->depth].fd);
}
