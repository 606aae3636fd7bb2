#include "task/share/archive.h"

#include <inttypes.h>
#include <limits.h>

#include "base/file.h"
#include "base/path.h"
#include "image/tar_writer.h"

#define MOST_NAMES 128
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct tally {
    const struct settings *settings;
    uint64_t entries;
    uint64_t bytes;
};

struct packing {
    struct tally tally;
    const struct ignore_rules *rules;
    struct bundle_contents *contents;
    struct tar_writer *writer;
    int output;
    uint64_t written;
};

void bundle_contents_free(struct bundle_contents *contents)
{
    string_list_free(&contents->files);
    string_list_free(&contents->left_out);
}

int bundle_check_size(uint64_t size, const struct settings *settings, struct error *err)
{
    if (size <= settings->bundle_size)
        return 0;
    error_fill(err, ERROR_INPUT, "the bundle has more than the %" PRIu64 " bytes of limits.bundle_size",
               settings->bundle_size);
    err->code = EFBIG;
    return -1;
}

static int count_entry(struct tally *tally, const char *path, uint64_t size, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};

    path_split(path, &names);
    if (names.count > MOST_NAMES || strlen(path) >= PATH_MAX / 2)
        return error_set(err, ERROR_INPUT, "a path may have %d names and %d bytes", MOST_NAMES,
                         PATH_MAX / 2 - 1);
    if (++tally->entries > tally->settings->bundle_files) {
        error_fill(err, ERROR_INPUT,
                   "the bundle has more than the %" PRIu64 " files and folders of limits.bundle_files",
                   tally->settings->bundle_files);
        err->code = EFBIG;
        return -1;
    }
    if (bundle_check_size(size, tally->settings, err) < 0)
        return -1;
    tally->bytes += size;
    return bundle_check_size(tally->bytes, tally->settings, err);
}

/* A link may climb only at first, through real folders: after another link, ".." could be anywhere. */
static int check_link(const char *target, size_t depth, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};
    bool stays_inside = target[0] != '/';
    bool has_descended = false;

    path_split(target, &names);
    for (size_t i = 0; stays_inside && i < names.count; i++) {
        if (strcmp(names.items[i], "..") == 0)
            stays_inside = !has_descended && depth-- > 0;
        else if (strcmp(names.items[i], ".") != 0)
            has_descended = true;
    }
    if (stays_inside)
        return 0;
    return error_set(err, ERROR_INPUT, "is a link to %.300s, which can lead out of the bundle", target);
}

static mode_t permissions_for(mode_t mode)
{
    return S_ISREG(mode) && !(mode & S_IXUSR) ? 0644 : 0755;
}

static int write_piece(void *argument, const void *bytes, size_t size, struct error *err)
{
    struct packing *packing = argument;

    packing->written += size;
    if (bundle_check_size(packing->written, packing->tally.settings, err) < 0)
        return -1;
    return write_all(packing->output, bytes, size) < 0 ? error_errno(err, "cannot write the archive") : 0;
}

static bool is_same_folder(const struct stat *status, const char *path)
{
    struct stat other;

    return S_ISDIR(status->st_mode) && stat(path, &other) == 0 && other.st_dev == status->st_dev &&
           other.st_ino == status->st_ino;
}

static bool is_left_out(const struct packing *packing, const char *path, const struct stat *status)
{
    const struct settings *settings = packing->tally.settings;

    return ignore_rules_match(packing->rules, path, S_ISDIR(status->st_mode)) ||
           is_same_folder(status, settings->home) || is_same_folder(status, settings->scratch);
}

static int pack_entry(struct packing *packing, int dir, const char *path, size_t depth,
                      const struct stat *status, struct error *err)
{
    const char *name = path_last_name(path);
    const struct stat plain = {.st_mode = (status->st_mode & S_IFMT) | permissions_for(status->st_mode),
                               .st_size = status->st_size,
                               .st_nlink = 1};
    AUTO_TAR_ENTRY struct archive_entry *entry = tar_entry_describe(path, &plain);
    AUTO_FD int content = -1;
    char target[PATH_MAX] = "";

    if (count_entry(&packing->tally, path, (uint64_t)archive_entry_size(entry), err) < 0)
        return -1;
    if (S_ISLNK(status->st_mode)) {
        if (readlinkat(dir, name, target, sizeof target - 1) < 0)
            return error_errno(err, "cannot read the link");
        if (check_link(target, depth, err) < 0)
            return -1;
        archive_entry_copy_symlink(entry, target);
    } else if (S_ISREG(status->st_mode)) {
        content = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (content < 0)
            return error_errno(err, "cannot open");
    } else if (!S_ISDIR(status->st_mode)) {
        return error_set(err, ERROR_INPUT, "is a device, socket or pipe");
    }
    if (!S_ISDIR(status->st_mode))
        string_list_add(&packing->contents->files, path);
    return tar_writer_add(packing->writer, entry, content, err);
}

static int pack_folder(struct packing *packing, int parent, const char *name, const char *prefix,
                       size_t depth, struct error *err)
{
    AUTO_FD int dir = openat(parent, name, FOLDER_FLAGS);
    AUTO_STRINGS struct string_list names = {0};

    if (dir < 0)
        return error_errno(err, "cannot open %s", depth > 0 ? prefix : name);
    if (list_folder(dir, ".", &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = format_string("%s%s", prefix, names.items[i]);
        AUTO_FREE char *inner = format_string("%s/", path);
        struct stat status;

        if (fstatat(dir, names.items[i], &status, AT_SYMLINK_NOFOLLOW) < 0)
            return error_errno(err, "cannot read %s", path);
        if (is_left_out(packing, path, &status))
            string_list_add(&packing->contents->left_out, path);
        else if (pack_entry(packing, dir, path, depth, &status, err) < 0)
            return error_wrap(err, "%.300s", path);
        else if (S_ISDIR(status.st_mode) &&
                 pack_folder(packing, dir, names.items[i], inner, depth + 1, err) < 0)
            return -1;
    }
    return 0;
}

int bundle_archive_write(const char *folder, const struct ignore_rules *rules,
                         const struct settings *settings, int output, struct bundle_contents *contents,
                         struct error *err)
{
    struct packing packing = {{.settings = settings}, rules, contents, .output = output};
    AUTO_TAR_WRITER struct tar_writer *writer =
        tar_writer_open(TAR_REPEATABLE, (struct byte_sink){write_piece, &packing}, err);

    packing.writer = writer;
    if (!writer || pack_folder(&packing, AT_FDCWD, folder, "", 0, err) < 0)
        return -1;
    return tar_writer_finish(writer, err);
}

static int refuse_or_fail(struct error *err)
{
    if (errno == EEXIST || errno == ENOTDIR || errno == ELOOP)
        return error_set(err, ERROR_INPUT, "an earlier file or link is in its way");
    if (errno == ENAMETOOLONG || errno == ENOENT)
        return error_set(err, ERROR_INPUT, "a name is empty or too long");
    return error_errno(err, "cannot write");
}

/* Opens the folder that the first `count` names lead to. It makes what is missing, and follows no link. */
static int descend(struct tally *tally, int root, const struct string_list *names, size_t count,
                   struct error *err)
{
    AUTO_FD int dir = openat(root, ".", FOLDER_FLAGS);

    for (size_t i = 0; dir >= 0 && i < count; i++) {
        AUTO_FD int parent = take_fd(&dir);

        if (mkdirat(parent, names->items[i], 0755) == 0) {
            if (count_entry(tally, "", 0, err) < 0)
                return -1;
        } else if (errno != EEXIST) {
            return refuse_or_fail(err);
        }
        dir = openat(parent, names->items[i], FOLDER_FLAGS);
    }
    return dir < 0 ? refuse_or_fail(err) : take_fd(&dir);
}

static int unpack_file(struct tar_stream *stream, struct archive_entry *entry, int dir, const char *name,
                       struct error *err)
{
    AUTO_FD int file = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (file < 0 || fchmod(file, permissions_for(archive_entry_mode(entry))) < 0)
        return refuse_or_fail(err);
    return tar_stream_copy(stream, file, archive_entry_size(entry), err);
}

static int split_inside(const char *path, struct string_list *names, struct error *err)
{
    AUTO_FREE char *clean = path_absolute("/", path);
    AUTO_STRINGS struct string_list written = {0};

    path_split(path, &written);
    path_split(clean, names);
    if (path[0] == '/' || string_list_has(&written, ".."))
        return error_set(err, ERROR_INPUT, "lies outside the bundle");
    return 0;
}

static int unpack_entry(struct tally *tally, struct tar_stream *stream, struct archive_entry *entry, int root,
                        struct error *err)
{
    const char *path = archive_entry_pathname(entry);
    const char *target = archive_entry_symlink(entry);
    mode_t type = archive_entry_filetype(entry);
    AUTO_STRINGS struct string_list names = {0};

    if (count_entry(tally, path, (uint64_t)archive_entry_size(entry), err) < 0 ||
        split_inside(path, &names, err) < 0)
        return -1;
    if (archive_entry_hardlink(entry) ||
        !(type == AE_IFDIR || type == AE_IFREG || (type == AE_IFLNK && target)))
        return error_set(err, ERROR_INPUT, "a bundle holds only files, folders and symbolic links");
    if (names.count == 0)
        return type == AE_IFDIR ? 0 : error_set(err, ERROR_INPUT, "a file needs a name");
    /* Its settings could name programs, which a shell's prompt would run on entering the folder. */
    if (strcasecmp(names.items[0], ".git") == 0)
        return 0;

    const char *name = names.items[names.count - 1];
    AUTO_FD int dir = descend(tally, root, &names, names.count - 1, err);

    if (dir < 0)
        return -1;
    if (type == AE_IFREG)
        return unpack_file(stream, entry, dir, name, err);
    if (type == AE_IFDIR)
        return mkdirat(dir, name, 0755) < 0 && errno != EEXIST ? refuse_or_fail(err) : 0;
    if (check_link(target, names.count - 1, err) < 0)
        return -1;
    return symlinkat(target, dir, name) < 0 ? refuse_or_fail(err) : 0;
}

int bundle_archive_read(int input, const char *folder, const struct settings *settings, struct error *err)
{
    AUTO_TAR_STREAM struct tar_stream *stream = tar_stream_open(input, (struct byte_sink){0}, err);
    struct tally tally = {.settings = settings};
    struct archive_entry *entry;
    int more;

    if (!stream || make_folders(AT_FDCWD, folder, 0755, err) < 0)
        return -1;

    AUTO_FD int root = open(folder, FOLDER_FLAGS);

    if (root < 0)
        return error_errno(err, "cannot open %s", folder);
    while ((more = tar_stream_next(stream, &entry, err)) > 0) {
        if (!archive_entry_pathname(entry))
            return error_set(err, ERROR_INPUT, "an entry of the tar has no name");
        if (unpack_entry(&tally, stream, entry, root, err) < 0)
            return error_wrap(err, "%.300s", archive_entry_pathname(entry));
    }
    if (more == 0 && !tar_stream_has_end_mark(stream))
        return error_set(err, ERROR_INPUT, "the tar is truncated");
    return more;
}
