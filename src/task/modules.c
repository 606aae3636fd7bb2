#include "task/modules.h"

#include <string.h>

#include "base/text.h"
#include "base/toml_keys.h"
#include "task/keeping.h"
#include "world/program.h"

#define KEY "modules"

/* The real path of the module's folder, or NULL. */
static char *find_module(const struct toml_value *name, const char *task, struct plan_reader *reader,
                         struct error *err)
{
    struct stored_version stored;
    int is_stored = plan_find_part(reader, task, KEY, name->string, &stored, err);

    if (is_stored != 0)
        return is_stored > 0 ? copy_string(stored.path) : NULL;

    AUTO_FREE char *bundle = bundle_of(task);
    AUTO_FREE char *path = format_string("%s/lib/%s", bundle, name->string);
    AUTO_FREE char *real = realpath(path, NULL);
    struct stat status;

    if (!real || stat(real, &status) < 0 || !S_ISDIR(status.st_mode))
        toml_fail(name, err, "there is no folder %s", path);
    else if (strcmp(real, path) != 0)
        toml_fail(name, err, "%s is reached through a link; put the folder itself there", path);
    else
        return take_pointer(&real);
    return NULL;
}

static int read_sources(const char *name, const char *extension, struct task_folder *module,
                        struct task_folder *task, struct file_tree *code, struct error *err)
{
    AUTO(file_tree_free) struct file_tree listing = {0};

    if (file_tree_read(&listing, module->path, err) < 0)
        return -1;
    for (size_t i = 0; i < listing.count; i++) {
        const struct tree_entry *entry = &listing.entries[i];
        AUTO_FREE char *path = format_string("%s/%s", name, entry->path);
        AUTO_BUFFER struct buffer text = {0};

        if (S_ISDIR(entry->mode) || strstr(path, "/.") || !ends_with(path, extension))
            continue;
        if (task_folder_read_text(module, entry->path, &text, err) < 0)
            return -1;
        file_tree_put(code, path, 0644, buffer_string(&text), text.size);
    }

    const char *file;
    json_t *hash;

    /* In brackets, since it is no path in the task's folder. */
    json_object_foreach (module->manifest, file, hash) {
        AUTO_FREE char *key = format_string("(lib/%s/%s)", name, file);

        json_object_set(task->manifest, key, hash);
    }
    return 0;
}

static int read_module(const struct toml_value *name, const char *extension, struct task_folder *task,
                       struct plan_reader *reader, struct file_tree *code, struct error *err)
{
    if (toml_expect(name, TOML_STRING, "the name of a folder in the bundle's lib/", err) < 0)
        return -1;
    if (!is_plain_name(name->string) || strcmp(name->string, "rollcage") == 0)
        return toml_fail(name, err, "a module's name is letters, digits, _ and -, and is not \"rollcage\"");

    AUTO_FREE char *path = find_module(name, task->path, reader, err);

    if (!path)
        return -1;

    AUTO(task_folder_close) struct task_folder module = {.fd = -1};

    if (task_folder_open(&module, path, task->settings, err) < 0 ||
        read_sources(name->string, extension, &module, task, code, err) < 0)
        return -1;

    AUTO_VERSION struct version *version = data_version_read(path, plan_reader_versions(reader), err);

    if (!version)
        return -1;
    plan_note_part(reader, KEY, name->string, version);
    return 0;
}

int modules_read(const struct toml_value *names, const char *extension, struct task_folder *task,
                 struct plan_reader *reader, struct file_tree *code, struct error *err)
{
    if (toml_expect(names, TOML_ARRAY, "a list of folders in the bundle's lib/", err) < 0)
        return -1;
    for (size_t i = 0; i < names->count; i++) {
        if (read_module(&names->items[i], extension, task, reader, code, err) < 0)
            return -1;
    }
    return 0;
}
