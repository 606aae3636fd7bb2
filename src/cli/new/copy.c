#include "cli/new/copy.h"

#include <limits.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

#define PIECE_SIZE (1 << 30)

int copy_to_file(int source, const char *path, mode_t mode, struct error *err)
{
    AUTO_FD int target = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    ssize_t size = target < 0 ? -1 : 1;

    while (size > 0)
        size = sendfile(target, source, NULL, PIECE_SIZE);
    return size < 0 ? error_errno(err, "cannot write %s", path) : 0;
}

static int copy_link(const char *from, const char *to, struct error *err)
{
    char target[PATH_MAX] = "";

    if (readlink(from, target, sizeof target - 1) < 0 || symlink(target, to) < 0)
        return error_errno(err, "cannot copy the link %s", from);
    return 0;
}

static bool is_tools_own(const char *name)
{
    return strcmp(name, ".git") == 0 || strcmp(name, ".venv") == 0 || strcmp(name, "__pycache__") == 0;
}

static int copy_entry(const char *from, const char *to, const struct stat *made, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};
    struct stat status;

    if (lstat(from, &status) < 0)
        return error_errno(err, "cannot read %s", from);
    if (S_ISLNK(status.st_mode))
        return copy_link(from, to, err);
    if (S_ISREG(status.st_mode)) {
        AUTO_FD int source = open(from, O_RDONLY | O_CLOEXEC);

        return source < 0 ? error_errno(err, "cannot read %s", from)
                          : copy_to_file(source, to, (status.st_mode & 0777) | 0600, err);
    }
    if (!S_ISDIR(status.st_mode))
        return error_set(err, ERROR_INPUT, "%s is neither a file nor a folder", from);
    if (status.st_dev == made->st_dev && status.st_ino == made->st_ino)
        return 0;
    if (list_folder(AT_FDCWD, from, &names, err) < 0 ||
        make_folders(AT_FDCWD, to, (status.st_mode & 0777) | 0700, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *inner_from = format_string("%s/%s", from, names.items[i]);
        AUTO_FREE char *inner_to = format_string("%s/%s", to, names.items[i]);

        if (!is_tools_own(names.items[i]) && copy_entry(inner_from, inner_to, made, err) < 0)
            return -1;
    }
    return 0;
}

int copy_project(const char *from, const char *to, const char *made, struct error *err)
{
    AUTO_FREE char *real = realpath(from, NULL);
    struct stat status;

    if (!real)
        return error_set(err, ERROR_INPUT, "cannot read %s: %s", from, strerror(errno));
    if (stat(made, &status) < 0)
        return error_errno(err, "cannot read %s", made);
    return copy_entry(real, to, &status, err);
}
