/* Lists versions, and saves them. */
#include <string.h>

#include "base/clock.h"
#include "base/fiber.h"
#include "base/file.h"
#include "cli/command.h"
#include "episode/view.h"
#include "image/usage.h"
#include "task/keeping.h"
#include "task/share/fetch.h"

#define NAME_LIMIT 240
#define COLUMNS "%-5s  %-12.12s  %-16.16s  %-5s  %10s  "

struct save_options {
    struct string_list data;
};

struct saving {
    const struct invocation *call;
    struct plan_reader *reader;
};

static void write_row(struct buffer *page, const json_t *version)
{
    AUTO_FREE char *size = usage_format_bytes((uint64_t)json_member_number(version, "size", 0));
    const json_t *parts = json_object_get(version, "parts");

    buffer_printf(page, COLUMNS, json_member_string(version, "kind"), json_member_string(version, "hash"),
                  json_member_string(version, "created"), json_member_string(version, "saved") ? "yes" : "no",
                  size);
    view_inline(page, json_member_string(version, "name"), NAME_LIMIT);
    buffer_printf(page, ":%.0f", json_member_number(version, "number", 0));
    for (size_t i = 0; i < json_array_size(parts); i++) {
        buffer_append_string(page, i == 0 ? "  with " : ", ");
        view_inline(page, json_string_value(json_array_get(parts, i)), NAME_LIMIT);
    }
}

static int print_list(const json_t *list, bool as_json, struct error *err)
{
    AUTO_BUFFER struct buffer page = {0};

    if (!as_json)
        buffer_printf(&page, COLUMNS "VERSION\n", "KIND", "HASH", "KEPT (UTC)", "SAVED", "SIZE");
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (as_json)
            json_write(&page, json_array_get(list, i));
        else
            write_row(&page, json_array_get(list, i));
        buffer_append_string(&page, "\n");
    }
    return command_print(&page, err);
}

static int run_versions(struct invocation *call, struct error *err)
{
    const char *name = call->arguments.count > 0 ? call->arguments.items[0] : NULL;
    struct catalog *catalog = command_open_catalog(call, err);
    AUTO_JSON json_t *list = json_array();
    int result = catalog ? versions_list(catalog, name, list, err) : -1;

    catalog_close(catalog);
    if (result == 0 && name && json_array_size(list) == 0)
        return error_set(err, ERROR_INPUT, "no version of %s is kept; `rollcage versions` lists all that are",
                         name);
    return result < 0 ? -1 : print_list(list, call->json, err);
}

static bool holds(const char *folder, const char *name)
{
    AUTO_FREE char *path = format_string("%s/%s", folder, name);

    return access(path, F_OK) == 0;
}

static bool is_world_or_app(const char *folder)
{
    return holds(folder, "world.toml") || holds(folder, "app.toml") || holds(folder, "tools.lua") ||
           holds(folder, "tools.py");
}

static int save_world(struct plan_reader *reader, const char *target, struct error *err)
{
    AUTO_VERSION struct version *holder = version_new(VERSION_WORLD, target, NULL);
    int result = 0;

    plan_reader_collect(reader, holder);

    struct world_plan *plan = plan_find(reader, target, err);

    plan_reader_collect(reader, NULL);
    for (size_t i = 0; plan && result == 0 && i < holder->part_count; i++)
        result = versions_save(plan_reader_versions(reader), holder->parts[i].version, err);
    result = plan ? result : -1;
    plan_release(plan);
    return result;
}

/* Those in a bundle's apps/ or worlds/. */
static int save_members(struct plan_reader *reader, const char *bundle, const char *kind, struct error *err)
{
    AUTO_FREE char *folder = format_string("%s/%s", bundle, kind);
    AUTO_STRINGS struct string_list names = {0};

    if (holds(bundle, kind) && list_folder(AT_FDCWD, folder, &names, err) < 0)
        return error_blame(err, ERROR_INPUT);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = format_string("%s/%s", folder, names.items[i]);

        if (names.items[i][0] != '.' && is_world_or_app(path) && save_world(reader, path, err) < 0)
            return -1;
    }
    return 0;
}

static int save_tasks(const char *target, const struct settings *settings, struct error *err)
{
    AUTO_STRINGS struct string_list targets = {0};

    string_list_add(&targets, target);
    return task_source_save(&(struct source_options){.targets = &targets}, settings, err);
}

static int save_target(const struct saving *saving, const char *target, struct error *err)
{
    const struct settings *settings = &saving->call->settings;
    struct error later;

    if (is_world_or_app(target))
        return save_world(saving->reader, target, err);
    /* A name that is no task's may be a world's or an app's. */
    if (!holds(target, ".")) {
        if (save_tasks(target, settings, err) == 0)
            return 0;
        return err->kind == ERROR_INPUT ? save_world(saving->reader, target, &later) : -1;
    }
    if (save_members(saving->reader, target, "apps", err) < 0 ||
        save_members(saving->reader, target, "worlds", err) < 0)
        return -1;

    bool has_only_members = (holds(target, "apps") || holds(target, "worlds")) && !holds(target, "tasks") &&
                            !holds(target, task_file_name(AT_FDCWD, target));

    return has_only_members ? 0 : save_tasks(target, settings, err);
}

static int save_data(struct versions *versions, const char *name, struct error *err)
{
    struct stored_version stored;
    int is_stored =
        access(name, F_OK) == 0 ? 0 : versions_find(versions, VERSION_DATA, name, true, &stored, err);
    AUTO_VERSION struct version *version =
        is_stored < 0 ? NULL : data_version_read(is_stored ? stored.path : name, versions, err);

    return version ? versions_save(versions, version, err) : -1;
}

/* Offloaded. */
static int save_all(void *argument, struct error *err)
{
    const struct saving *saving = argument;
    const struct string_list *targets = &saving->call->arguments;
    const struct string_list *data = &((const struct save_options *)saving->call->options)->data;
    struct versions *versions = plan_reader_versions(saving->reader);

    if (targets->count + data->count == 0)
        return error_set(err, ERROR_INPUT, "name a task, a world, an app or a bundle, or give --data");
    /* Data comes first, since the others may name it. */
    for (size_t i = 0; i < data->count; i++) {
        if (save_data(versions, data->items[i], err) < 0 || versions_commit(versions, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < targets->count; i++) {
        AUTO_FREE char *fetched = target_fetched_folder(targets->items[i], &saving->call->settings);

        if (save_target(saving, fetched ? fetched : targets->items[i], err) < 0 ||
            versions_commit(versions, err) < 0)
            return -1;
    }
    return 0;
}

static int run_save(struct invocation *call, struct error *err)
{
    struct catalog *catalog = command_open_catalog(call, err);
    struct saving saving = {call, plan_reader_new(&call->settings)};
    AUTO_JSON json_t *list = json_array();
    int64_t began = clock_wall();
    bool is_done = catalog && fiber_offload(save_all, &saving, err) == 0 &&
                   versions_list_saved(catalog, began, list, err) == 0;

    plan_reader_free(saving.reader);
    catalog_close(catalog);
    return is_done ? print_list(list, call->json, err) : -1;
}

const struct command versions_command = {
    .name = "versions",
    .arguments = "[NAME]",
    .most_arguments = 1,
    .summary = "List the kept versions of tasks, worlds, apps and data.",
    .details = "Each is kept when it is first run. NAME:NUMBER or NAME:HASH then stands for it wherever a "
               "name does.",
    .json_help = "Print each version as a line of JSON.",
    .needs = NEEDS_SETTINGS,
    .run = run_versions,
};

static const struct parameter save_flags[] = {
    {.name = "data",
     .type = PARAMETER_LIST,
     .offset = offsetof(struct save_options, data),
     .placeholder = "PATH",
     .help = "Save this file or folder as data. It may be repeated."},
    {0},
};

const struct command save_command = {
    .name = "save",
    .arguments = "[TARGET...]",
    .has_targets = true,
    .most_arguments = ANY_NUMBER,
    .summary = "Keep versions until they are forgotten, without running them.",
    .details =
        "A target is what `run` or `up` takes. A bundle's apps and worlds are saved too. A name without a "
        "version then means what was saved last.",
    .flags = save_flags,
    .options_size = sizeof(struct save_options),
    .json_help = "Print each version as a line of JSON.",
    .needs = NEEDS_SETTINGS,
    .run = run_save,
};
