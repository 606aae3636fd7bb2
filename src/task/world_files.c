#include "task/world_files.h"

#include <string.h>

#include "agent/calls.h"
#include "base/file.h"
#include "base/text.h"
#include "task/modules.h"
#include "task/task.h"

#define CALLS "solution.jsonl"

int world_check_parameters(const json_t *parameters, struct error *err)
{
    if (json_object_get(parameters, "answer"))
        return error_set(err, ERROR_INPUT,
                         "no parameter may be named \"answer\", which is the agent's last message");
    return 0;
}

static int refuse_world_keys(const struct toml_value *root, struct error *err)
{
    const struct toml_value *found =
        toml_get_any(root, (const char *[]){"role", "variants", "modules", "python", NULL});

    return found ? toml_fail(found, err,
                             "is for a task with a world; add world = \"NAME\" above the first table")
                 : 0;
}

static int refuse_sandbox_keys(const struct toml_value *root, struct error *err)
{
    const struct toml_value *found[] = {
        toml_get_any(root, (const char *[]){"artifacts", "solution", NULL}),
        toml_get_any(toml_get(root, "agent"), (const char *[]){"user", NULL}),
        toml_get_any(toml_get(root, "verifier"),
                     (const char *[]){"user", "env", "environment", "collect", NULL}),
        toml_get_any(toml_get(root, "dataset"), (const char *[]){"files", "image", "paths", NULL}),
    };

    for (size_t i = 0; i < COUNT_OF(found); i++) {
        if (found[i])
            return toml_fail(found[i], err,
                             "is for a sandbox, and the task has none; add an [environment] table");
    }
    return 0;
}

static bool wants_sandbox(const struct task_folder *folder, const struct harbor_config *config)
{
    return config->graph || toml_get(config->root, "environment") || task_folder_has(folder, "environment") ||
           task_folder_has(folder, "tests") || task_folder_has(folder, "solution/solve.sh") ||
           (config->dataset.table && task_folder_has(folder, "setup"));
}

/* The files of the main one's language that lie beside it, and task.toml, which may name Python's image. */
static int read_sources(struct world_files *files, struct task_folder *folder, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};

    if (list_folder(AT_FDCWD, folder->path, &names, err) < 0)
        return error_blame(err, ERROR_INPUT);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        AUTO_BUFFER struct buffer text = {0};

        if (strcmp(name, task_file_name(folder->fd, ".")) != 0 &&
            (name[0] == '.' || !ends_with(name, strchr(files->main, '.'))))
            continue;
        if (task_folder_read_text(folder, name, &text, err) < 0)
            return -1;
        file_tree_put(&files->code, name, 0644, buffer_string(&text), text.size);
    }
    return 0;
}

static int read_code(struct world_files *files, struct task_folder *folder, const struct toml_value *python,
                     struct error *err)
{
    bool has_lua = task_folder_has(folder, "task.lua");
    bool has_python = task_folder_has(folder, "task.py");

    if (has_lua && has_python)
        return error_set(err, ERROR_INPUT, "%s: has both task.lua and task.py; keep one", folder->path);
    if (python && !has_python)
        return toml_fail(python, err, "is for task.py, which is missing");
    if (!has_lua && !has_python)
        return 0;
    files->main = has_lua ? "task.lua" : "task.py";
    /* The folder is then a build's context. */
    if (toml_get(python, "dockerfile"))
        return task_folder_read_whole(folder, &files->code, err);
    return read_sources(files, folder, err);
}

static int read_modules(struct world_files *files, struct task_folder *folder, const struct toml_value *root,
                        struct plan_reader *reader, struct error *err)
{
    const struct toml_value *names = toml_get(root, "modules");

    if (!names)
        return 0;
    if (!files->main)
        return toml_fail(names, err, "is for task.lua or task.py, and the task has neither");
    return modules_read(names, strchr(files->main, '.'), folder, reader, &files->code, err);
}

static int read_calls(struct world_files *files, struct task_folder *folder, struct error *err)
{
    AUTO_FREE char *path = format_string("%s/" CALLS, folder->path);
    AUTO_BUFFER struct buffer text = {0};

    if (!task_folder_has(folder, CALLS))
        return 0;
    if (task_folder_read_text(folder, CALLS, &text, err) < 0)
        return -1;
    files->solution_calls = calls_parse(buffer_string(&text), path, err);
    return files->solution_calls ? 0 : -1;
}

static int check_variants(const struct world_files *files, const struct harbor_config *config,
                          struct error *err)
{
    const struct toml_value *variants = toml_get(config->root, "variants");

    if (variants && config->dataset.table)
        return toml_fail(variants, err, "conflicts with [dataset]; remove one of them");
    if (variants && !files->main)
        return toml_fail(variants, err, "needs a generator in task.lua or task.py");
    return 0;
}

static int read_checks_needs(struct world_files *files, const struct harbor_config *config,
                             const struct check_list *checks, struct error *err)
{
    for (size_t i = 0; i < checks->count; i++) {
        files->has_sandbox |= check_needs_sandbox(&checks->items[i]);
        if (checks->items[i].kind->needs_world && !config->world.value)
            return toml_fail(&config->checks->items[i], err,
                             "is for a task with a world; add world = \"NAME\" above the first table");
    }
    return 0;
}

int world_files_read(struct world_files *files, struct task_folder *folder,
                     const struct harbor_config *config, const struct check_list *checks,
                     struct plan_reader *reader, struct error *err)
{
    files->has_sandbox = (!config->world.value && checks->count == 0) || wants_sandbox(folder, config);
    if (read_checks_needs(files, config, checks, err) < 0)
        return -1;
    if (!config->world.value) {
        if (refuse_world_keys(config->root, err) < 0 ||
            (!files->has_sandbox && refuse_sandbox_keys(config->root, err) < 0))
            return -1;
        return checks->count > 0 || config->graph ? read_calls(files, folder, err) : 0;
    }
    if ((!files->has_sandbox && refuse_sandbox_keys(config->root, err) < 0) ||
        read_code(files, folder, toml_get(config->root, "python"), err) < 0 ||
        read_modules(files, folder, config->root, reader, err) < 0 || read_calls(files, folder, err) < 0 ||
        check_variants(files, config, err) < 0)
        return -1;
    files->plan = plan_read(reader, config->world.value, folder->path, strrchr(folder->path, '/') + 1, err);
    if (!files->plan)
        return -1;
    json_object_set_new(folder->manifest, MANIFEST_WORLD, json_string(files->plan->version));
    return 0;
}

void world_files_free(struct world_files *files)
{
    plan_release(files->plan);
    file_tree_free(&files->code);
    json_decref(files->solution_calls);
}
