#include "base/path.h"

#include <fnmatch.h>
#include <string.h>

#include "base/buffer.h"

void path_split(const char *path, struct string_list *names)
{
    AUTO_FREE char *copy = copy_string(path);
    char *rest;

    for (char *name = strtok_r(copy, "/", &rest); name; name = strtok_r(NULL, "/", &rest))
        string_list_add(names, name);
}

char *path_absolute(const char *folder, const char *path)
{
    AUTO_STRINGS struct string_list names = {0};
    struct buffer clean = {0};

    if (path[0] != '/')
        path_split(folder, &names);
    path_split(path, &names);
    for (size_t i = 0; i < names.count; i++) {
        if (strcmp(names.items[i], "..") == 0) {
            if (clean.size > 0)
                buffer_resize(&clean, (size_t)(strrchr(clean.data, '/') - clean.data));
        } else if (strcmp(names.items[i], ".") != 0) {
            buffer_printf(&clean, "/%s", names.items[i]);
        }
    }
    if (clean.size == 0)
        buffer_append_string(&clean, "/");
    return buffer_take(&clean);
}

bool path_is_beneath(const char *path, const char *folder)
{
    size_t length = strlen(folder);

    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

const char *path_last_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

/* On a mismatch only the latest "**" takes one more name, which is enough and keeps the work quadratic. */
bool path_matches(const struct string_list *patterns, const struct string_list *names)
{
    size_t pattern = 0;
    size_t after_stars = 0;
    size_t retry = 0;

    for (size_t name = 0; name < names->count;) {
        if (pattern < patterns->count && strcmp(patterns->items[pattern], "**") == 0) {
            after_stars = ++pattern;
            retry = name;
        } else if (pattern < patterns->count &&
                   fnmatch(patterns->items[pattern], names->items[name], 0) == 0) {
            pattern++;
            name++;
        } else if (after_stars > 0) {
            pattern = after_stars;
            name = ++retry;
        } else {
            return false;
        }
    }
    return pattern == patterns->count;
}
