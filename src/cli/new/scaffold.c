#include "cli/new/scaffold.h"

#include <ctype.h>
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "store/bundles.h"

/* templates/, which cmake/bundles.cmake builds in. */
extern const struct bundle_file template_files[];

static const struct {
    const char *kind;
    const char *marks[2]; /* A folder of this kind has one of these files. */
} kinds[] = {
    {"apps", {"schema.sql", "app.toml"}},
    {"worlds", {"world.toml", "world.toml"}},
    {"tasks", {"task.toml", "instruction.md"}},
};

static void list_in(const char *bundle, const char *kind, struct string_list *names)
{
    AUTO_FREE char *folder = format_string("%s%s", bundle, kind);
    AUTO_STRINGS struct string_list all = {0};
    struct error ignored;
    size_t row = 0;

    while (row < COUNT_OF(kinds) && strcmp(kinds[row].kind, kind) != 0)
        row++;
    if (row == COUNT_OF(kinds) || list_folder(AT_FDCWD, folder, &all, &ignored) < 0)
        return;
    for (size_t i = 0; i < all.count; i++) {
        AUTO_FREE char *one = format_string("%s/%s/%s", folder, all.items[i], kinds[row].marks[0]);
        AUTO_FREE char *other = format_string("%s/%s/%s", folder, all.items[i], kinds[row].marks[1]);

        if (all.items[i][0] != '.' && (access(one, F_OK) == 0 || access(other, F_OK) == 0))
            string_list_add(names, all.items[i]);
    }
}

void scaffold_list(const struct scaffold *scaffold, const char *kind, struct string_list *names)
{
    list_in(scaffold->bundle, kind, names);
}

/* Any folder may be called "apps", so one counts only if it holds an app. */
static char *find_bundle(void)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    AUTO_BUFFER struct buffer way_up = {0};
    AUTO_STRINGS struct string_list found = {0};

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        list_in("", kinds[i].kind, &found);
    for (char *slash; found.count == 0 && here && (slash = strrchr(here, '/')); *slash = '\0') {
        buffer_append_string(&way_up, "../");
        list_in(way_up.data, slash + 1, &found);
    }
    return copy_string(found.count > 0 ? buffer_string(&way_up) : "");
}

struct scaffold scaffold_open(const char *folder)
{
    if (!folder)
        return (struct scaffold){.bundle = find_bundle()};
    /* The paths are printed in a command, where they must not look like flags. */
    return (struct scaffold){.bundle = format_string("%s%s%s", *folder == '-' ? "./" : "", folder,
                                                     ends_with(folder, "/") ? "" : "/")};
}

void scaffold_close(struct scaffold *scaffold)
{
    struct error ignored;

    for (size_t i = 0; !scaffold->is_kept && i < scaffold->folders.count; i++)
        remove_tree(AT_FDCWD, scaffold->folders.items[i], &ignored);
    for (size_t i = scaffold->parents.count; !scaffold->is_kept && i > 0; i--)
        rmdir(scaffold->parents.items[i - 1]);
    string_list_free(&scaffold->folders);
    string_list_free(&scaffold->parents);
    free(scaffold->bundle);
}

int scaffold_check_name(const char *name, struct error *err)
{
    size_t length = 0;

    while (isalnum((unsigned char)name[length]) || name[length] == '_' || name[length] == '-')
        length++;
    if (isalpha((unsigned char)*name) && !name[length] && length <= LONGEST_OWN_NAME)
        return 0;
    return error_set(
        err, ERROR_INPUT,
        "\"%s\" will not do as a name: start with a letter, and use up to %d letters, digits, _ and -", name,
        LONGEST_OWN_NAME);
}

const char *scaffold_add_folder(struct scaffold *scaffold, const char *kind, const char *name,
                                struct error *err)
{
    AUTO_FREE char *path = format_string("%s%s/%s", scaffold->bundle, kind, name);

    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0777) == 0)
            string_list_add(&scaffold->parents, path);
        *slash = '/';
    }
    if (mkdir(path, 0777) == 0) {
        string_list_add(&scaffold->folders, path);
        return scaffold->folders.items[scaffold->folders.count - 1];
    }
    if (errno == EEXIST)
        error_fill(err, ERROR_INPUT, "%s exists already; choose another name, or remove it", path);
    else
        error_fill_errno(err, "cannot create %s", path);
    return NULL;
}

static int write_bytes(const char *folder, const char *name, const char *bytes, size_t size,
                       struct error *err)
{
    AUTO_FREE char *path = format_string("%s/%s", folder, name);

    return write_file(AT_FDCWD, path, bytes, size, 0644, err);
}

int scaffold_write(const char *folder, const char *name, const struct buffer *content, struct error *err)
{
    return write_bytes(folder, name, buffer_string(content), content->size, err);
}

int scaffold_copy(const char *folder, const char *group, const char *name, struct error *err)
{
    AUTO_FREE char *path = format_string("%s/%s", group, name);

    for (const struct bundle_file *file = template_files; file->path; file++) {
        if (strcmp(file->path, path) == 0)
            return write_bytes(folder, name, file->start, (size_t)(file->end - file->start), err);
    }
    return error_set(err, ERROR_SYSTEM, "the program has no template %s", path);
}

static int write_template(const char *path, const struct bundle_file *file, const char *mark,
                          const char *value, struct error *err)
{
    AUTO_FREE char *parent = copy_bytes(path, (size_t)(strrchr(path, '/') - path));
    AUTO_BUFFER struct buffer text = {0};
    const char *rest = file->start;

    for (const char *found; (found = memmem(rest, (size_t)(file->end - rest), mark, strlen(mark)));
         rest = found + strlen(mark)) {
        buffer_append(&text, rest, (size_t)(found - rest));
        buffer_append_string(&text, value);
    }
    buffer_append(&text, rest, (size_t)(file->end - rest));
    if (make_folders(AT_FDCWD, parent, 0777, err) < 0)
        return -1;
    return write_file(AT_FDCWD, path, buffer_string(&text), text.size, 0644, err);
}

int scaffold_copy_all(const char *folder, const char *group, const char *mark, const char *value,
                      struct error *err)
{
    for (const struct bundle_file *file = template_files; file->path; file++) {
        if (!path_is_beneath(file->path, group))
            continue;

        AUTO_FREE char *path = format_string("%s%s", folder, file->path + strlen(group));

        if (write_template(path, file, mark, value, err) < 0)
            return -1;
    }
    return 0;
}
