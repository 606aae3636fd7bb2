/*
 * As a layer, /usr puts its folders at the root: /bin, /lib, /share. The skeleton above it therefore holds
 * what overlayfs itself would leave after `mkdir usr; mv * usr`: for each folder X, a folder usr/X that
 * redirects to /X, and a whiteout at X. The host's files keep their owners, who do not exist in a sandbox, so
 * the guest's root reads only what anyone may read. It can change a folder only where the skeleton mirrors
 * that folder with one of its own.
 */
#include "image/host_usr.h"

#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#define MOUNT_TABLE_LIMIT (64 * MIB)
#define MIRRORS_PER_PATTERN 32

/* Configuration may hold tokens, as an npmrc does, and some machines keep their homes under /usr. */
static const char *const always_hidden[] = {"/usr/etc", "/usr/local/etc", "/usr/home", "/home", "/root"};

static const char *const vital_folders[] = {
    "/usr",       "/usr/bin",   "/usr/sbin",      "/usr/lib",       "/usr/lib64",      "/usr/libexec",
    "/usr/share", "/usr/local", "/usr/local/bin", "/usr/local/lib", "/usr/local/sbin", "/usr/include",
};

/* Where people install things, beside the folders directly in /usr. Patterns for glob(). */
static const char *const mirrored_folders[] = {
    "/usr/local/bin",
    "/usr/local/sbin",
    "/usr/local/include",
    "/usr/local/share",
    "/usr/local/src",
    "/usr/local/lib",
    "/usr/local/lib/node_modules",
    "/usr/local/lib/python3*/*-packages",
    "/usr/local/lib64/python3*/*-packages",
    "/usr/lib/python3/dist-packages",
};

static bool is_covered(const char *path, const struct string_list *hidden)
{
    for (size_t i = 0; i < hidden->count; i++) {
        if (path_is_beneath(path, hidden->items[i]))
            return true;
    }
    return false;
}

static bool is_vital(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(vital_folders); i++) {
        if (strcmp(path, vital_folders[i]) == 0)
            return true;
    }
    return false;
}

static char *parent_of(const char *path)
{
    return copy_bytes(path, (size_t)(strrchr(path, '/') - path));
}

static void keep_outermost(struct string_list *paths, struct string_list *outermost)
{
    string_list_sort(paths);
    for (size_t i = 0; i < paths->count; i++) {
        if (!is_covered(paths->items[i], outermost))
            string_list_add(outermost, paths->items[i]);
    }
}

/* A place that no one asked to hide is left alone if it is vital: system accounts have homes such as
 * /usr/sbin. */
static int consider(const char *path, bool asked, struct string_list *found, struct error *err)
{
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;

    if (!real || !path_is_beneath(real, "/usr"))
        return 0;
    if (!is_vital(real))
        string_list_add(found, real);
    else if (asked)
        return error_set(err, ERROR_INPUT,
                         "%s must stay out of sandboxes, but programs need %s; use a folder of its own", path,
                         real);
    return 0;
}

int host_usr_find_hidden(const struct settings *settings, const struct string_list *wanted,
                         struct string_list *hidden, struct error *err)
{
    AUTO_STRINGS struct string_list found = {0};

    for (size_t i = 0; i < COUNT_OF(always_hidden); i++)
        consider(always_hidden[i], false, &found, err);
    consider(getenv("HOME"), false, &found, err);
    if (consider(settings->home, true, &found, err) < 0 || consider(settings->scratch, true, &found, err) < 0)
        return -1;
    if (settings->store.objects && settings->store.objects[0] == '/' &&
        consider(settings->store.objects, true, &found, err) < 0)
        return -1;
    for (size_t i = 0; i < wanted->count; i++) {
        if (consider(wanted->items[i], true, &found, err) < 0)
            return -1;
    }
    keep_outermost(&found, hidden);
    return 0;
}

int host_usr_folders_to_cover(const struct string_list *hidden, struct string_list *folders,
                              struct error *err)
{
    AUTO_STRINGS struct string_list found = {0};

    for (size_t i = 0; i < hidden->count; i++) {
        const char *path = hidden->items[i];
        struct stat status;

        if (lstat(path, &status) < 0)
            return error_errno(err, "cannot read %s", path);

        AUTO_FREE char *folder = S_ISDIR(status.st_mode) ? copy_string(path) : parent_of(path);

        if (is_vital(folder))
            return error_set(err, ERROR_INPUT,
                             "%s must stay out of sandboxes, but programs need the rest of %s; move it to a "
                             "folder of its own",
                             path, folder);
        string_list_add(&found, folder);
    }
    keep_outermost(&found, folders);
    return 0;
}

bool host_usr_can_be_layer(const struct settings *settings)
{
    AUTO_FREE char *scratch = realpath(settings->scratch, NULL);
    AUTO_BUFFER struct buffer mounts = {0};
    struct error ignored;

    /* Layers may not overlap. */
    if (!scratch || path_is_beneath(scratch, "/usr"))
        return false;
    /* A layer shows nothing that is mounted beneath it, such as a container's GPU drivers. */
    if (read_file(AT_FDCWD, "/proc/self/mounts", MOUNT_TABLE_LIMIT, &mounts, &ignored) < 0)
        return false;
    return !strstr(buffer_string(&mounts), " /usr/");
}

/* Gives the skeleton its own copy of the host's folder `path`, and of those above it, without their contents.
 */
static int mirror(const struct skeleton *skeleton, const char *path, struct error *err)
{
    const mode_t open_to_all = S_IROTH | S_IXOTH;
    const char *inner = path + 1;
    struct stat status;

    if (faccessat(skeleton->root, inner, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;

    AUTO_FREE char *parent = parent_of(path);

    if (lstat(path, &status) < 0)
        return error_errno(err, "cannot read %s", path);
    if (mirror(skeleton, parent, err) < 0 ||
        skeleton_folder(skeleton, inner, status.st_mode & 01777, err) < 0)
        return -1;
    /* As its owner, the guest's root could list a folder that the host keeps private. */
    if ((status.st_mode & open_to_all) != open_to_all &&
        fchownat(skeleton->root, inner, status.st_uid, status.st_gid, 0) < 0)
        return error_errno(err, "cannot set the owner of %s", path);
    return 0;
}

static int mirror_matches(const struct skeleton *skeleton, const char *pattern,
                          const struct string_list *hidden, struct error *err)
{
    AUTO(globfree) glob_t matches = {0};
    struct stat status;

    if (glob(pattern, 0, NULL, &matches) != 0)
        return 0;
    for (size_t i = 0; i < matches.gl_pathc && i < MIRRORS_PER_PATTERN; i++) {
        AUTO_FREE char *real = realpath(matches.gl_pathv[i], NULL);

        if (real && path_is_beneath(real, "/usr") && !is_covered(real, hidden) && lstat(real, &status) == 0 &&
            S_ISDIR(status.st_mode) && mirror(skeleton, real, err) < 0)
            return -1;
    }
    return 0;
}

static int mark_folder(const struct skeleton *skeleton, const char *path, const char *attribute,
                       const char *value, struct error *err)
{
    AUTO_FD int fd = openat(skeleton->root, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0 || fsetxattr(fd, attribute, value, strlen(value), 0) < 0)
        return error_errno(err, "cannot set %s on /%s", attribute, path);
    return 0;
}

/* Makes whatever the layer below has at `path` vanish. */
static int cover(const struct skeleton *skeleton, const char *path, struct error *err)
{
    struct stat status;

    if (fstatat(skeleton->root, path, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return S_ISDIR(status.st_mode) ? mark_folder(skeleton, path, "trusted.overlay.opaque", "y", err) : 0;
    if (mknodat(skeleton->root, path, S_IFCHR, 0) < 0)
        return error_errno(err, "cannot make a whiteout at /%s", path);
    return 0;
}

static int move_into_usr(const struct skeleton *skeleton, const struct dirent *entry,
                         const struct string_list *hidden, struct error *err)
{
    AUTO_FREE char *path = format_string("/usr/%s", entry->d_name);
    char target[PATH_MAX] = {0};

    if (cover(skeleton, entry->d_name, err) < 0)
        return -1;
    if (string_list_has(hidden, path))
        return 0;
    if (readlink(path, target, sizeof target - 1) > 0)
        return skeleton_link(skeleton, path + 1, target, err);
    if (entry->d_type != DT_DIR)
        return skeleton_copy(skeleton, path + 1, err);
    if (mirror(skeleton, path, err) < 0)
        return -1;
    return mark_folder(skeleton, path + 1, "trusted.overlay.redirect", path + strlen("/usr"), err);
}

int host_usr_redirect(const struct skeleton *skeleton, const struct string_list *hidden, struct error *err)
{
    AUTO_DIR DIR *usr = open_folder(AT_FDCWD, "/usr");

    if (!usr)
        return error_errno(err, "cannot list /usr");
    for (struct dirent *entry; (entry = next_entry(usr));) {
        if (move_into_usr(skeleton, entry, hidden, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < hidden->count; i++) {
        AUTO_FREE char *parent = parent_of(hidden->items[i]);

        /* One directly in /usr was left out above. */
        if (strcmp(parent, "/usr") != 0 &&
            (mirror(skeleton, parent, err) < 0 || cover(skeleton, hidden->items[i] + 1, err) < 0))
            return -1;
    }
    for (size_t i = 0; i < COUNT_OF(mirrored_folders); i++) {
        if (mirror_matches(skeleton, mirrored_folders[i], hidden, err) < 0)
            return -1;
    }
    return 0;
}
