/* The names and descriptions of the worlds and apps that are built into the program. */
#include <string.h>

#include "base/text.h"
#include "store/bundles.h"
#include "world/plan/reader.h"

char *built_in_world_name(const char *path)
{
    const char *rest = path + strcspn(path, "/");

    if (!starts_with(rest, "/worlds/"))
        return NULL;
    rest += strlen("/worlds/");

    size_t size = strcspn(rest, "/");

    return strcmp(rest + size, "/" WORLD_FILE) == 0 ? copy_bytes(rest, size) : NULL;
}

/* What is wrong with a file is said when it is read as a plan. */
static json_t *description_in(const struct bundle_file *file, const struct settings *settings)
{
    AUTO_FREE char *text = copy_bytes(file->start, (size_t)(file->end - file->start));
    struct error ignored;
    struct toml_value *root = toml_parse(text, file->path, settings->nesting_depth, &ignored);
    const struct toml_value *value = root ? toml_get(root, "description") : NULL;
    json_t *description = json_from_text(value && value->type == TOML_STRING ? value->string : NULL);

    toml_free(root);
    return description;
}

void plan_describe_built_in(const struct settings *settings, json_t *worlds, json_t *apps)
{
    AUTO_STRINGS struct string_list names = {0};

    for (const struct bundle_file *file = bundle_files; file->path; file++) {
        AUTO_FREE char *name = built_in_world_name(file->path);

        if (name)
            json_object_set_new(worlds, name, description_in(file, settings));
    }
    list_built_in_apps(&names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = format_string("%s/app.toml", names.items[i]);
        const struct bundle_file *file = app_files;

        while (file->path && strcmp(file->path, path) != 0)
            file++;
        json_object_set_new(apps, names.items[i], file->path ? description_in(file, settings) : json_null());
    }
}
