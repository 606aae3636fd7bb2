/*
 * A bucket that is a folder, on NFS or the like. It takes no locks: a file is written under a name that
 * starts with a dot, and then renamed. Modes follow the umask, so that a group can share it.
 */
#include "store/bucket/backend.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/file.h"
#include "base/id.h"
#include "base/text.h"

#define BLOCK_BYTES MIB

struct errand {
    const char *key;
    int (*run)(int root, struct errand *errand, struct error *err);

    const struct bucket_body *body;
    const struct bucket_sink *sink;
    struct bucket_listing *listing;
    int64_t time;
};

/* Once it has been seen, a folder that is missing has lost its mount, and is not made again. */
static int open_root(struct error *err)
{
    static atomic_bool was_seen;
    const char *path = bucket_settings()->store.objects;
    int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (root < 0 && errno == ENOENT && !was_seen) {
        if (make_folders(AT_FDCWD, path, 0777, err) < 0)
            return -1;
        root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    if (root < 0)
        return error_errno(err, "cannot open the folder");
    was_seen = true;
    return root;
}

static int attempt(void *argument, struct error *err)
{
    static const int passing[] = {ENOENT, ESTALE, EIO, ETIMEDOUT, ENOTCONN, EHOSTDOWN};
    struct errand *errand = argument;
    AUTO_FD int root = open_root(err);
    int result = root < 0 ? -1 : errand->run(root, errand, err);

    for (size_t i = 0; result < 0 && i < COUNT_OF(passing); i++)
        err->code = err->code == passing[i] ? EAGAIN : err->code;
    return result;
}

/* EINVAL: this file system has no such operation. */
static int flush(int fd, struct error *err)
{
    return fsync(fd) < 0 && errno != EINVAL ? error_errno(err, "cannot write") : 0;
}

/* Opens the folder that holds `path`, making it durably if need be. */
static int open_parent(int root, const char *path, struct error *err)
{
    const char *slash = strrchr(path, '/');
    AUTO_FREE char *parent = slash ? copy_bytes(path, (size_t)(slash - path)) : copy_string(".");
    int fd = openat(root, parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 && errno == ENOENT && slash) {
        AUTO_FD int above = open_parent(root, parent, err);

        if (above < 0)
            return -1;
        if (mkdirat(root, parent, 0777) < 0 && errno != EEXIST)
            return error_errno(err, "cannot make %s", parent);
        if (flush(above, err) < 0)
            return -1;
        fd = openat(root, parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    return fd < 0 ? error_errno(err, "cannot open %s", parent) : fd;
}

static int write_draft(int folder, const char *draft, const struct bucket_body *body, struct error *err)
{
    AUTO_FD int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    AUTO_BUFFER struct buffer block = {0};

    if (fd < 0)
        return error_errno(err, "cannot make a file");
    for (uint64_t offset = 0; offset < body->size; offset += block.size) {
        if (bucket_body_read(body, offset, BLOCK_BYTES, &block, err) < 0)
            return -1;
        if (write_all(fd, block.data, block.size) < 0)
            return error_errno(err, "cannot write");
    }
    return flush(fd, err);
}

static int write_key(int root, struct errand *errand, struct error *err)
{
    AUTO_FD int folder = open_parent(root, errand->key, err);
    char draft[1 + ID_SIZE] = ".";

    if (folder < 0)
        return -1;
    id_generate(draft + 1);
    if (write_draft(folder, draft, errand->body, err) == 0) {
        if (renameat(folder, draft, root, errand->key) == 0)
            return flush(folder, err);
        error_fill_errno(err, "cannot rename a file");
    }
    unlinkat(folder, draft, 0);
    return -1;
}

static int read_key(int root, struct errand *errand, struct error *err)
{
    const struct bucket_sink *sink = errand->sink;
    AUTO_FD int fd = openat(root, errand->key, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    AUTO_FREE char *block = reallocate(NULL, BLOCK_BYTES, 1);
    ssize_t size;

    if (fd < 0)
        return errno == ENOENT ? 0 : error_errno(err, "cannot open it");
    if (sink->restart(sink->context, err) < 0)
        return -1;
    while ((size = TEMP_FAILURE_RETRY(read(fd, block, BLOCK_BYTES))) > 0) {
        if (sink->write(sink->context, block, (size_t)size, err) < 0)
            return -1;
    }
    return size < 0 ? error_errno(err, "cannot read") : 1;
}

static int64_t time_of(const struct stat *status)
{
    return status->st_mtim.tv_sec * 1000 + status->st_mtim.tv_nsec / 1000000;
}

static int find_key(int root, struct errand *errand, struct error *err)
{
    struct stat status;

    if (fstatat(root, errand->key, &status, 0) < 0)
        return errno == ENOENT ? 0 : error_errno(err, "cannot look at it");
    errand->time = time_of(&status);
    return 1;
}

static bool is_draft(const char *name)
{
    return name[0] == '.' && is_id(name + 1);
}

/* Lists the files whose path starts with `prefix`. With no listing, it removes old drafts instead. */
static int walk(int root, const char *prefix, const struct errand *errand, struct error *err)
{
    const char *start = strrchr(prefix, '/') ? strrchr(prefix, '/') + 1 : prefix;
    AUTO_FREE char *path = copy_bytes(prefix, (size_t)(start - prefix));
    AUTO_DIR DIR *folder = open_folder(root, *path ? path : ".");
    const struct dirent *entry;
    struct stat status;

    if (!folder)
        return errno == ENOENT ? 0 : error_errno(err, "cannot open %s", path);
    /* A listing that broke off must not pass for a whole one, since the collector goes by it. */
    while (errno = 0, (entry = readdir(folder))) {
        const char *name = entry->d_name;

        if (!starts_with(name, start) || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        if (fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
            if (errno == ENOENT)
                continue;
            break;
        }

        AUTO_FREE char *key = format_string("%s%s%s", path, name, S_ISDIR(status.st_mode) ? "/" : "");

        if (S_ISDIR(status.st_mode) && walk(root, key, errand, err) < 0)
            return -1;
        if (errand->listing)
            bucket_listing_add(errand->listing, key, (uint64_t)status.st_size, time_of(&status));
        else if (is_draft(name) && time_of(&status) < errand->time)
            unlinkat(dirfd(folder), name, 0);
    }
    return errno ? error_errno(err, "cannot list %s", path) : 0;
}

static int list_keys(int root, struct errand *errand, struct error *err)
{
    bucket_listing_free(errand->listing);
    return walk(root, errand->key, errand, err);
}

static int remove_drafts(int root, struct errand *errand, struct error *err)
{
    for (const char *const *folder = bucket_folders; *folder; folder++) {
        if (walk(root, *folder, errand, err) < 0)
            return -1;
    }
    return 0;
}

static int remove_key(int root, struct errand *errand, struct error *err)
{
    return unlinkat(root, errand->key, 0) < 0 && errno != ENOENT ? error_errno(err, "cannot unlink it") : 0;
}

static int put(const char *key, const struct bucket_body *body, struct error *err)
{
    return bucket_persist(attempt, &(struct errand){key, write_key, .body = body}, err);
}

static int get(const char *key, const struct bucket_sink *sink, struct error *err)
{
    return bucket_persist(attempt, &(struct errand){key, read_key, .sink = sink}, err);
}

static int find(const char *key, int64_t *written_at, struct error *err)
{
    struct errand errand = {key, .run = find_key};
    int found = bucket_persist(attempt, &errand, err);

    *written_at = errand.time;
    return found;
}

static int list(const char *prefix, struct bucket_listing *listing, struct error *err)
{
    return bucket_persist(attempt, &(struct errand){prefix, list_keys, .listing = listing}, err);
}

static int drop(const char *key, struct error *err)
{
    return bucket_persist(attempt, &(struct errand){key, .run = remove_key}, err);
}

static int drop_unfinished(int64_t before, struct error *err)
{
    return bucket_persist(attempt, &(struct errand){.run = remove_drafts, .time = before}, err);
}

const struct bucket_backend folder_bucket = {"/", put, get, find, list, drop, drop_unfinished};
