/* Reads an app's folder. */
#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "base/toml_json.h"
#include "store/bundles.h"
#include "world/outside.h"
#include "world/plan/reader.h"
#include "world/profile.h"

#define SHARED_FOLDER "lib/"

void app_plan_release(struct app_plan *app)
{
    if (!app || --app->references > 0)
        return;
    outside_plan_free(app->outside);
    toml_free(app->toml);
    version_release(&app->source);
    file_tree_free(&app->files);
    free(app->name);
    free(app->label);
    free(app->description);
    free(app);
}

static int read_toml(struct app_plan *app, const struct settings *settings, struct error *err)
{
    static const struct toml_key keys[] = {
        {"format", plan_read_format, 0, NULL},   {"description", toml_read_string, 0, NULL},
        {"server", toml_read_anything, 0, NULL}, {"python", toml_read_anything, 0, NULL},
        {"audit", profile_read_rules, 0, NULL},  {0},
    };
    const struct tree_entry *entry = file_tree_find(&app->files, "app.toml");
    AUTO_FREE char *name = format_string("%s/app.toml", app->label);
    AUTO_BUFFER struct buffer text = {0};
    const char *description = "";

    if (entry && file_tree_content(&app->files, entry, settings->file_size, &text, err) < 0)
        return error_wrap(err, "%s", name);
    if (entry && (text_decode(&text, name, err) < 0 ||
                  !(app->toml = toml_parse(buffer_string(&text), name, settings->nesting_depth, err)) ||
                  toml_read_table(app->toml, keys, &description, err) < 0))
        return -1;
    app->description = copy_string(description);
    return 0;
}

static int adopt_server(struct app_plan *app, const struct toml_value *server, struct error *err)
{
    AUTO_JSON json_t *places = json_object();
    AUTO_JSON json_t *root = json_pack("{s:o}", "server", toml_to_json(server, err));

    if (!root)
        return -1;
    toml_note_place(places, root, server);
    toml_free(app->toml);
    app->toml = toml_of_json(root, places);
    return 0;
}

/* What tells one app from another that has the same folder. The caller frees it. */
static char *key_of(const struct plan_reader *reader, const char *path)
{
    struct error ignored;
    AUTO_JSON json_t *server = reader->server ? toml_to_json(reader->server, &ignored) : NULL;
    AUTO_FREE char *text = server ? json_to_string(server) : NULL;

    return format_string("%s%s", path, text ? text : "");
}

static int choose_kind(struct app_plan *app, const struct settings *settings, struct error *err)
{
    const struct toml_value *server = toml_get(app->toml, "server");
    bool has_lua = file_tree_find(&app->files, "tools.lua");
    bool has_python = file_tree_find(&app->files, "tools.py");

    if (server) {
        app->outside = outside_plan_read(server, app, settings, err);
        return app->outside ? 0 : -1;
    }
    if (has_lua && has_python)
        return error_set(err, ERROR_INPUT, "%s: has both tools.lua and tools.py; keep one", app->label);
    if (!has_lua && !has_python)
        return error_set(err, ERROR_INPUT,
                         "%s: an app needs tools.lua, tools.py, or a [server] table in app.toml", app->label);
    app->main = has_lua ? "tools.lua" : "tools.py";
    return 0;
}

void app_plan_set_version(struct app_plan *app, const char *version)
{
    const struct tree_entry *schema = file_tree_find(&app->files, "schema.sql");
    bool is_built_in = app->source->is_built_in;

    memcpy(app->version, version, HASH_SIZE);
    memcpy(app->source->hash, version, HASH_SIZE);
    if (is_built_in && !schema)
        hash_bytes(app->name, strlen(app->name), app->identity);
    else
        memcpy(app->identity, is_built_in ? schema->hash : app->version, HASH_SIZE);
}

static void hash_app(const struct plan_reader *reader, struct app_plan *app)
{
    struct hash *hash = hash_start();
    bool is_built_in = app->source->is_built_in;
    AUTO_FREE char *server = key_of(reader, "");
    char version[HASH_SIZE];

    hash_add(hash, server, strlen(server));
    for (size_t i = 0; i < app->files.count; i++) {
        const struct tree_entry *entry = &app->files.entries[i];

        if (S_ISDIR(entry->mode) || strstr(entry->path, "__pycache__/"))
            continue;
        hash_add_string(hash, entry->path);
        hash_add_string(hash, entry->hash);
    }
    for (const struct bundle_file *file = app_files; is_built_in && file->path; file++) {
        if (starts_with(file->path, SHARED_FOLDER))
            hash_add(hash, file->start, (size_t)(file->end - file->start));
    }
    hash_finish(hash, version);
    app_plan_set_version(app, version);
}

static struct app_plan *recall(struct plan_reader *reader, const char *path)
{
    AUTO_FREE char *key = key_of(reader, path);

    for (size_t i = 0; i < reader->app_count; i++) {
        if (strcmp(reader->apps[i].path, key) == 0) {
            reader->apps[i].plan->references++;
            return reader->apps[i].plan;
        }
    }
    return NULL;
}

/* Takes over `files`. */
static struct app_plan *make_plan(struct plan_reader *reader, const char *path, struct version *source,
                                  struct file_tree files, struct error *err)
{
    struct app_plan *app = allocate(sizeof *app);

    app->name = copy_string(source->name);
    app->source = version_retain(source);
    app->label = copy_string(path);
    app->files = files;
    app->references = 1;
    if (read_toml(app, reader->settings, err) < 0 ||
        (reader->server && adopt_server(app, reader->server, err) < 0) ||
        choose_kind(app, reader->settings, err) < 0) {
        app_plan_release(app);
        return NULL;
    }
    hash_app(reader, app);
    reader->apps = grow_array(reader->apps, reader->app_count, sizeof *reader->apps);
    reader->apps[reader->app_count++] = (struct known_app){key_of(reader, path), app};
    app->references++;
    return app;
}

struct app_plan *app_plan_in_folder(struct plan_reader *reader, const char *folder, struct error *err)
{
    struct app_plan *known = recall(reader, folder);
    AUTO_VERSION struct version *source = version_new(VERSION_APP, path_last_name(folder), folder);
    struct file_tree files;

    if (known || file_tree_read(&files, folder, err) < 0)
        return known;
    string_list_add(&reader->paths, folder);
    return make_plan(reader, folder, source, files, err);
}

int app_plan_built_in(struct plan_reader *reader, const char *name, struct app_plan **app, struct error *err)
{
    AUTO_FREE char *prefix = format_string("%s/", name);
    struct file_tree files = {0};

    *app = recall(reader, name);
    if (*app || strchr(name, '/') || strcmp(prefix, SHARED_FOLDER) == 0)
        return 0;
    for (const struct bundle_file *file = app_files; file->path; file++) {
        if (starts_with(file->path, prefix))
            file_tree_put(&files, file->path + strlen(prefix), 0644, file->start,
                          (size_t)(file->end - file->start));
    }
    if (files.count == 0)
        return 0;

    AUTO_VERSION struct version *source = version_new(VERSION_APP, name, NULL);

    source->is_built_in = true;
    *app = make_plan(reader, name, source, files, err);
    return *app ? 0 : -1;
}

void list_built_in_apps(struct string_list *names)
{
    for (const struct bundle_file *file = app_files; file->path; file++) {
        AUTO_FREE char *name = copy_bytes(file->path, strcspn(file->path, "/"));

        if (!starts_with(file->path, SHARED_FOLDER) && !string_list_has(names, name))
            string_list_add(names, name);
    }
}
