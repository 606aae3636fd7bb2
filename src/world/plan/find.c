/* Finds apps and worlds by their names and paths. */
#include <string.h>

#include "base/file.h"
#include "base/path.h"
#include "base/spelling.h"
#include "base/text.h"
#include "store/bundles.h"
#include "world/plan/reader.h"
#include "world/program.h"

#define MOST_DEPTH 16

struct plan_reader *plan_reader_new(const struct settings *settings)
{
    struct plan_reader *reader = allocate(sizeof *reader);

    reader->settings = settings;
    reader->versions = versions_open(settings);
    return reader;
}

const struct string_list *plan_reader_paths(const struct plan_reader *reader)
{
    return &reader->paths;
}

void plan_reader_free(struct plan_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < reader->app_count; i++) {
        free(reader->apps[i].path);
        app_plan_release(reader->apps[i].plan);
    }
    for (size_t i = 0; i < reader->world_count; i++) {
        free(reader->worlds[i].path);
        plan_release(reader->worlds[i].plan);
    }
    versions_close(reader->versions);
    free(reader->apps);
    free(reader->worlds);
    string_list_free(&reader->paths);
    free(reader);
}

static struct world_plan *read_world(struct plan_reader *reader, const char *folder, struct error *err)
{
    size_t index = 0;

    while (index < reader->world_count && strcmp(reader->worlds[index].path, folder) != 0)
        index++;
    if (index < reader->world_count && reader->worlds[index].plan)
        return plan_retain(reader->worlds[index].plan);
    if (index < reader->world_count || reader->depth == MOST_DEPTH) {
        error_fill(err, ERROR_INPUT, "the world %s includes itself, or worlds nest deeper than %d",
                   path_last_name(folder), MOST_DEPTH);
        return NULL;
    }
    reader->worlds = grow_array(reader->worlds, reader->world_count, sizeof *reader->worlds);
    reader->worlds[reader->world_count++].path = copy_string(folder);
    string_list_add(&reader->paths, folder);
    reader->depth++;

    AUTO_VERSION struct version *source = version_new(VERSION_WORLD, path_last_name(folder), folder);
    struct version *outer = reader->holder;

    string_list_add(&source->entries, WORLD_FILE);
    reader->holder = source;

    struct toml_value *root = place_read_toml(folder, WORLD_FILE, reader->settings, err);
    struct world_plan *plan = root ? plan_read(reader, root, folder, path_last_name(folder), err) : NULL;

    toml_free(root);
    reader->holder = outer;
    reader->depth--;
    /* After a failure, a later attempt must meet that failure and not a seeming cycle. */
    if (!plan) {
        reader->worlds[index].path[0] = '\0';
        return NULL;
    }
    plan->is_shared = true;
    memcpy(source->hash, plan->version, HASH_SIZE);
    plan->source = take_pointer(&source);
    reader->worlds[index].plan = plan;
    return plan_retain(plan);
}

/* Sets `*folder` to NULL if there is none. */
static int unpack_world(struct plan_reader *reader, const char *name, char **folder, struct error *err)
{
    *folder = NULL;
    for (const struct bundle_file *file = bundle_files; file->path; file++) {
        AUTO_FREE char *found = built_in_world_name(file->path);

        if (!found || strcmp(found, name) != 0)
            continue;

        AUTO_FREE char *bundle = copy_bytes(file->path, strcspn(file->path, "/"));
        AUTO_FREE char *top = bundle_unpack(bundle, reader->settings, err);
        AUTO_FREE char *path = top ? format_string("%s/worlds/%s", top, name) : NULL;

        if (!top)
            return -1;
        *folder = realpath(path, NULL);
        return *folder ? 0 : error_errno(err, "cannot open %s", path);
    }
    return 0;
}

static void refuse_name(const char *name, const char *what, bool with_worlds, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};
    AUTO_BUFFER struct buffer known = {0};

    list_built_in_apps(&names);
    for (const struct bundle_file *file = bundle_files; with_worlds && file->path; file++) {
        AUTO_FREE char *world = built_in_world_name(file->path);

        if (world)
            string_list_add(&names, world);
    }
    for (size_t i = 0; i < names.count; i++)
        buffer_printf(&known, "%s%s", i > 0 ? ", " : "", names.items[i]);

    const char *nearest = nearest_word(name, &names);

    if (nearest)
        error_fill(err, ERROR_INPUT, "there is no %s \"%s\"; did you mean %s?", what, name, nearest);
    else
        error_fill(err, ERROR_INPUT, "there is no %s \"%s\"; the built-in ones are %s", what, name,
                   buffer_string(&known));
}

static struct app_plan *find_app(struct plan_reader *reader, const char *folder, const char *name,
                                 struct error *err)
{
    AUTO_FREE char *own = NULL;
    struct stored_version stored;
    struct app_plan *app;
    int is_stored = plan_find_part(reader, folder, "app", name, &stored, err);

    if (is_stored == 0) {
        if (place_find(folder, "apps", name, &own, err) < 0)
            return NULL;
        if (own)
            return app_plan_in_folder(reader, own, err);
        if (app_plan_built_in(reader, name, &app, err) < 0 || app)
            return app;
        is_stored = plan_find_stored(reader, VERSION_APP, name, &stored, err);
    }
    if (is_stored == 0)
        refuse_name(name, "app", false, err);
    return is_stored > 0 ? app_plan_stored(reader, &stored, err) : NULL;
}

struct app_plan *plan_find_app(struct plan_reader *reader, const char *folder, const char *name,
                               struct error *err)
{
    struct app_plan *app = find_app(reader, folder, name, err);

    if (app)
        plan_note_part(reader, "app", name, app->source);
    return app;
}

/* Takes over the app. */
static int add_app(struct world_plan *plan, struct app_plan *app, struct error *err)
{
    AUTO_FREE char *name = copy_string(app->name);

    for (char *letter = name; *letter; letter++) {
        if (!is_plain_name((char[]){*letter, '\0'}))
            *letter = '_';
    }
    plan_add_instance(plan, name, app->label, app);
    for (size_t i = 0; i + 1 < plan->instance_count; i++) {
        if (strcmp(plan->instances[i].name, name) == 0)
            return error_set(err, ERROR_INPUT,
                             "%s is named twice; for two instances of an app, write a " WORLD_FILE, name);
    }
    return 0;
}

static bool is_app(const char *folder)
{
    return folder_has(folder, "tools.lua") || folder_has(folder, "tools.py") ||
           folder_has(folder, "app.toml");
}

/* Takes over the app, if there is one. `name` is what it was called. */
static int add_named_app(struct plan_reader *reader, struct world_plan *plan, struct app_plan *app,
                         const char *name, struct error *err)
{
    if (!app)
        return -1;
    plan_note_part(reader, "world", name, app->source);
    return add_app(plan, app, err);
}

static int add_folder(struct plan_reader *reader, struct world_plan *plan, const char *folder,
                      const char *name, struct error *err)
{
    if (!folder_has(folder, WORLD_FILE) && is_app(folder))
        return add_named_app(reader, plan, app_plan_in_folder(reader, folder, err), name, err);

    struct world_plan *included = read_world(reader, folder, err);

    if (!included)
        return -1;
    plan_note_part(reader, "world", name, included->source);
    plan_include(plan, included);
    return 0;
}

/* A world or an app, as a file in `folder` names it. */
static int add_named(struct plan_reader *reader, struct world_plan *plan, const char *folder,
                     const char *name, struct error *err)
{
    AUTO_FREE char *found = NULL;
    struct stored_version stored;
    struct app_plan *app;
    int is_stored = plan_find_part(reader, folder, "world", name, &stored, err);

    if (is_stored == 0) {
        if (place_find(folder, "worlds", name, &found, err) < 0 ||
            (!found && place_find(folder, "apps", name, &found, err) < 0) ||
            (!found && unpack_world(reader, name, &found, err) < 0))
            return -1;
        if (found)
            return add_folder(reader, plan, found, name, err);
        if (app_plan_built_in(reader, name, &app, err) < 0 || app)
            return add_named_app(reader, plan, app, name, err);
        is_stored = plan_find_stored(reader, VERSION_WORLD | VERSION_APP, name, &stored, err);
    }
    if (is_stored == 0)
        refuse_name(name, "world or app", true, err);
    if (is_stored <= 0)
        return -1;
    if (stored.kind == VERSION_WORLD)
        return add_folder(reader, plan, stored.path, name, err);
    return add_named_app(reader, plan, app_plan_stored(reader, &stored, err), name, err);
}

/* Takes over `plan`. One that only includes another is that other. */
static struct world_plan *conclude(struct world_plan *plan, int result, struct error *err)
{
    struct world_plan *only =
        plan->include_count == 1 && plan->instance_count == 0 ? plan->includes[0] : NULL;

    if (plan->include_count == 0 && plan->instance_count == 1)
        plan->description = copy_string(plan->instances[0].app->description);
    if (result == 0 && !only && plan_finish(plan, &(struct toml_value){.type = TOML_TABLE}, err) == 0)
        return plan;
    only = result == 0 && only ? plan_retain(only) : NULL;
    plan_release(plan);
    return only;
}

struct world_plan *plan_find_world(struct plan_reader *reader, const char *folder, const char *name,
                                   struct error *err)
{
    struct world_plan *plan = plan_new(name);
    AUTO_FREE char *names = copy_string(name);
    int result = 0;

    for (char *rest = names; result == 0 && rest;) {
        const char *part = strsep(&rest, "+");

        result = *part ? add_named(reader, plan, folder, part, err)
                       : error_set(err, ERROR_INPUT, "\"%s\": a name is missing", name);
    }
    return conclude(plan, result, err);
}

int plan_list_bundle(const char *folder, struct string_list *names, struct error *err)
{
    AUTO_FREE char *worlds = format_string("%s/worlds", folder);
    AUTO_STRINGS struct string_list entries = {0};

    if (folder_has(folder, WORLD_FILE) || is_app(folder) || !folder_has(folder, "worlds"))
        return 0;
    if (list_folder(AT_FDCWD, worlds, &entries, err) < 0)
        return error_blame(err, ERROR_INPUT);
    for (size_t i = 0; i < entries.count; i++) {
        AUTO_FREE char *file = format_string("%s/" WORLD_FILE, entries.items[i]);

        if (folder_has(worlds, file))
            string_list_add(names, entries.items[i]);
    }
    return 0;
}

static int add_only_world(struct plan_reader *reader, struct world_plan *plan, const char *bundle,
                          struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};
    AUTO_BUFFER struct buffer listed = {0};

    if (plan_list_bundle(bundle, &names, err) < 0)
        return -1;
    if (names.count == 1)
        return add_named(reader, plan, bundle, names.items[0], err);
    for (size_t i = 0; i < names.count; i++)
        buffer_printf(&listed, "%s%s", i > 0 ? ", " : ": ", names.items[i]);
    return error_set(err, ERROR_INPUT, "%s/worlds: holds %zu worlds; name the folder of one%s", bundle,
                     names.count, buffer_string(&listed));
}

/* What a user types may be any path. Returns 0 with nothing added if it is none that holds a world or an app.
 */
static int add_path(struct plan_reader *reader, struct world_plan *plan, const char *path, struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);

    if (real && ends_with(real, "/" WORLD_FILE))
        *strrchr(real, '/') = '\0';
    if (real && (folder_has(real, WORLD_FILE) || is_app(real)))
        return add_folder(reader, plan, real, path, err) < 0 ? -1 : 1;
    if (real && folder_has(real, "worlds"))
        return add_only_world(reader, plan, real, err) < 0 ? -1 : 1;
    return 0;
}

static int add_target(struct plan_reader *reader, struct world_plan *plan, const char *target,
                      struct error *err)
{
    AUTO_FREE char *here = realpath(".", NULL);
    AUTO_FREE char *names = copy_string(target);
    int result = add_path(reader, plan, target, err);

    for (char *rest = result == 0 ? names : NULL; rest && result >= 0;) {
        const char *part = strsep(&rest, "+");

        result = add_path(reader, plan, part, err);
        if (result == 0 && (!*part || strchr(part, '/') || part[0] == '.'))
            return error_set(err, ERROR_INPUT,
                             "\"%s\" is no folder with a " WORLD_FILE ", tools.lua or tools.py", part);
        if (result == 0)
            result = add_named(reader, plan, here ? here : "/", part, err);
    }
    return result < 0 ? -1 : 0;
}

struct world_plan *plan_find(struct plan_reader *reader, const char *target, struct error *err)
{
    struct world_plan *plan = plan_new("");
    AUTO_BUFFER struct buffer name = {0};

    reader->is_typed = true;

    int result = add_target(reader, plan, target, err);

    reader->is_typed = false;
    for (size_t i = 0; i < plan->include_count + plan->instance_count; i++)
        buffer_printf(&name, "%s%s", i > 0 ? "+" : "",
                      i < plan->include_count ? plan->includes[i]->name
                                              : plan->instances[i - plan->include_count].name);
    free(plan->name);
    plan->name = buffer_take(&name);
    return conclude(plan, result, err);
}

static int add_built_in(struct plan_reader *reader, struct world_plan *plan, const char *name,
                        struct error *err)
{
    AUTO_FREE char *folder = NULL;
    struct app_plan *app;

    if (unpack_world(reader, name, &folder, err) < 0)
        return -1;
    if (folder)
        return add_folder(reader, plan, folder, name, err);
    if (app_plan_built_in(reader, name, &app, err) == 0 && !app)
        refuse_name(name, "world or app", true, err);
    return add_named_app(reader, plan, app, name, err);
}

static int add_stored(struct plan_reader *reader, struct world_plan *plan, const char *reference,
                      struct error *err)
{
    struct stored_version stored;
    int found = plan_find_stored(reader, VERSION_WORLD, reference, &stored, err);

    if (found == 0)
        return error_set(err, ERROR_INPUT, "there is no stored world \"%s\"", reference);
    return found < 0 ? -1 : add_folder(reader, plan, stored.path, reference, err);
}

struct world_plan *plan_find_at(struct plan_reader *reader, const struct world_address *address,
                                struct error *err)
{
    const char *reference = address->reference;

    if (address->origin == ORIGIN_TYPED)
        return plan_find(reader, reference, err);

    struct world_plan *plan = plan_new(reference);

    if (address->origin == ORIGIN_BUNDLE)
        return conclude(plan, add_named(reader, plan, address->bundle, reference, err), err);
    if (address->origin == ORIGIN_BUILT_IN)
        return conclude(plan, add_built_in(reader, plan, reference, err), err);
    return conclude(plan, add_stored(reader, plan, reference, err), err);
}
