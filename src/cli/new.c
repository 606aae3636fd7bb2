/* rollcage new app|world|task|gym. Each also makes what it needs and the bundle lacks, so that it runs at
 * once.
 */
#include <string.h>

#include "base/file.h"
#include "base/shell_word.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/new/code.h"
#include "cli/new/gym.h"
#include "cli/new/scaffold.h"
#include "cli/new/sources.h"
#include "store/bundles.h"
#include "world/database.h"

#define SQLITE_MAGIC "SQLite format 3"

struct new_options {
    const char *language;
    const char *bundle;
    const char *from;
    const char *world;
    struct string_list apps;
    const char *name;
    struct gym_options gym;
};

struct making {
    const char *name;
    const char *argument; /* The command's own, which is usually the name. */
    const struct new_options *options;
    const struct settings *settings;
    enum dialect dialect;
    struct scaffold scaffold;
    struct buffer notes;
    struct buffer next; /* The command to try it with. */
};

static void suggest(struct making *making, const char *before, const char *folder, const char *after)
{
    buffer_free(&making->next);
    buffer_append_string(&making->next, before);
    shell_word_append(&making->next, folder);
    buffer_append_string(&making->next, after);
}

static void suggest_call(struct making *making, const char *tool, const char *arguments, const char *folder)
{
    AUTO_FREE char *before = format_string("echo '{\"tool\": \"%s_%s\", \"arguments\": %s}' | rollcage play ",
                                           making->name, tool, arguments);

    suggest(making, before, folder, "");
}

static int copy_code(const struct making *making, const char *folder, const char *group, const char *stem,
                     struct error *err)
{
    AUTO_FREE char *name = format_string("%s.%s", stem, making->dialect == DIALECT_LUA ? "lua" : "py");

    return scaffold_copy(folder, group, name, err);
}

static int write_description(const char *folder, const char *description, struct error *err)
{
    AUTO_BUFFER struct buffer toml = {0};

    buffer_append_string(&toml, "description = ");
    literal_string(&toml, DIALECT_PYTHON, description);
    buffer_append_string(&toml, "\n");
    return scaffold_write(folder, "app.toml", &toml, err);
}

static int make_starter_app(struct making *making, struct error *err)
{
    const char *folder = scaffold_add_folder(&making->scaffold, "apps", making->name, err);

    if (!folder || write_description(folder, "Keeps notes.", err) < 0 ||
        scaffold_copy(folder, "app", "schema.sql", err) < 0 ||
        copy_code(making, folder, "app", "tools", err) < 0)
        return -1;
    suggest_call(making, "add_note", "{\"title\": \"Hello\"}", folder);
    return 0;
}

static int write_world(const char *folder, const struct string_list *apps, bool has_data, struct error *err)
{
    AUTO_BUFFER struct buffer toml = {0};

    for (size_t i = 0; i < apps->count; i++) {
        buffer_append_string(&toml, "[apps.");
        if (strchr(apps->items[i], '.') || !is_argument_name(apps->items[i]))
            literal_string(&toml, DIALECT_PYTHON, apps->items[i]);
        else
            buffer_append_string(&toml, apps->items[i]);
        buffer_append_string(&toml, has_data ? "]\ndata = [\"data\"]\n\n"
                                             : "]\n# data = [\"TABLE.csv\"]   # rows to start with\n\n");
    }
    buffer_append_string(&toml, "[clock]\nstart = 2031-03-03T09:00:00Z\n\n"
                                "[roles.default]\nuser = \"sam@firm.example\"\n");
    return scaffold_write(folder, "world.toml", &toml, err);
}

/* Gives the folder of the world that holds the database's rows. */
static const char *import_database(struct making *making, struct sketch *sketch, struct error *err)
{
    const char *folder = scaffold_add_folder(&making->scaffold, "worlds", making->name, err);
    AUTO_FREE char *path = folder ? format_string("%s/data", folder) : NULL;
    AUTO_STRINGS struct string_list apps = {0};

    if (!folder || make_folders(AT_FDCWD, path, 0755, err) < 0)
        return NULL;

    AUTO_FD int data = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (data < 0) {
        error_fill_errno(err, "cannot open %s", path);
        return NULL;
    }
    string_list_add(&apps, making->name);
    if (sketch_from_sqlite(sketch, making->options->from, data, err) < 0)
        return NULL;
    /* It goes if there were no rows. */
    return write_world(folder, &apps, rmdir(path) < 0, err) < 0 ? NULL : folder;
}

static int find_format(const char *path, bool *is_sqlite, struct error *err)
{
    AUTO_FD int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char magic[sizeof SQLITE_MAGIC] = "";

    if (file < 0 || pread(file, magic, sizeof magic, 0) < 0)
        return error_set(err, ERROR_INPUT, "cannot read %s: %s", path, strerror(errno));
    *is_sqlite = memcmp(magic, SQLITE_MAGIC, sizeof magic) == 0;
    return 0;
}

static int write_sketch(const struct making *making, const struct sketch *sketch, const char *folder,
                        struct error *err)
{
    struct database *trial =
        database_open(buffer_string(&sketch->schema), "schema.sql", &making->settings->world, err);
    AUTO_BUFFER struct buffer code = {0};

    if (!trial)
        return error_wrap(err, "%s has a schema that an app cannot have", making->options->from);
    database_close(trial);
    code_write(&code, making->dialect, sketch);
    if (write_description(folder, sketch->description ? sketch->description : making->name, err) < 0 ||
        scaffold_write(folder, "schema.sql", &sketch->schema, err) < 0 ||
        copy_code(making, folder, "records", "records", err) < 0)
        return -1;
    return scaffold_write(folder, making->dialect == DIALECT_LUA ? "tools.lua" : "tools.py", &code, err);
}

static void report_sketch(struct making *making, const struct sketch *sketch, const char *folder)
{
    size_t missing = 0;

    suggest(making, "rollcage up ", folder, "");
    for (size_t i = sketch->tool_count; i > 0; i--) {
        const struct sketch_tool *tool = &sketch->tools[i - 1];

        missing += !tool->table;
        if (tool->table && tool->read_only && !json_object_get(tool->schema, "required"))
            suggest_call(making, tool->name, "{}", folder);
    }
    buffer_printf(&making->notes, "tools: %zu", sketch->tool_count);
    if (missing > 0)
        buffer_printf(&making->notes, ", of which %zu fail with not_implemented until you write them",
                      missing);
    buffer_append_string(&making->notes, "\n");
}

static int make_app(struct making *making, struct error *err)
{
    const char *from = making->options->from;
    bool is_sqlite = false;

    if (!from)
        return make_starter_app(making, err);
    if (find_format(from, &is_sqlite, err) < 0)
        return -1;

    const char *folder = scaffold_add_folder(&making->scaffold, "apps", making->name, err);
    const char *to_play = folder;
    AUTO(sketch_free) struct sketch sketch = sketch_new(making->name);

    if (folder && is_sqlite)
        to_play = import_database(making, &sketch, err);
    if (!to_play || (!is_sqlite && sketch_from_openapi(&sketch, from, making->settings, err) < 0) ||
        write_sketch(making, &sketch, folder, err) < 0)
        return -1;
    report_sketch(making, &sketch, to_play);
    return 0;
}

static bool is_built_in(const struct bundle_file *files, const char *wanted_ending)
{
    for (; files->path; files++) {
        AUTO_FREE char *path = format_string("/%s", files->path);

        if (ends_with(path, wanted_ending))
            return true;
    }
    return false;
}

static int check_app(const struct string_list *own, const char *name, struct error *err)
{
    AUTO_FREE char *schema = format_string("/%s/schema.sql", name);
    AUTO_FREE char *toml = format_string("/%s/app.toml", name);

    if (string_list_has(own, name) || is_built_in(app_files, schema) || is_built_in(app_files, toml))
        return 0;
    return error_set(err, ERROR_INPUT, "there is no app %s in the bundle, and none is built in", name);
}

static int make_world(struct making *making, struct error *err)
{
    const struct string_list *named = &making->options->apps;
    AUTO_STRINGS struct string_list own = {0};
    AUTO_STRINGS struct string_list chosen = {0};

    scaffold_list(&making->scaffold, "apps", &own);
    for (size_t i = 0; i < named->count; i++) {
        if (check_app(&own, named->items[i], err) < 0)
            return -1;
        if (!string_list_has(&chosen, named->items[i]))
            string_list_add(&chosen, named->items[i]);
    }
    if (named->count == 0)
        string_list_extend(&chosen, &own);
    if (chosen.count == 0) {
        string_list_add(&chosen, making->name);
        if (make_starter_app(making, err) < 0)
            return -1;
    }

    const char *folder = scaffold_add_folder(&making->scaffold, "worlds", making->name, err);

    if (!folder || write_world(folder, &chosen, false, err) < 0)
        return -1;
    suggest(making, "rollcage up ", folder, "");
    return 0;
}

/* The caller frees its name. */
static char *choose_world(struct making *making, struct error *err)
{
    const char *named = making->options->world;
    AUTO_FREE char *file = named ? format_string("/worlds/%s/world.toml", named) : NULL;
    AUTO_STRINGS struct string_list own = {0};

    scaffold_list(&making->scaffold, "worlds", &own);
    if (named && (string_list_has(&own, named) || is_built_in(bundle_files, file)))
        return copy_string(named);
    if (named)
        error_fill(err, ERROR_INPUT, "there is no world %s in the bundle, and none is built in", named);
    else if (own.count == 1)
        return copy_string(own.items[0]);
    else if (own.count > 1)
        error_fill(err, ERROR_INPUT, "the bundle has %zu worlds; choose one, as in --world %s", own.count,
                   own.items[0]);
    else if (make_world(making, err) == 0)
        return copy_string(making->name);
    return NULL;
}

static int make_task(struct making *making, struct error *err)
{
    AUTO_FREE char *world = choose_world(making, err);
    const char *folder = world ? scaffold_add_folder(&making->scaffold, "tasks", making->name, err) : NULL;
    AUTO_BUFFER struct buffer toml = {0};

    if (!folder)
        return -1;
    buffer_append_string(&toml, "world = ");
    literal_string(&toml, DIALECT_PYTHON, world);
    buffer_append_string(&toml, "\n");
    if (scaffold_write(folder, "task.toml", &toml, err) < 0 ||
        scaffold_copy(folder, "task", "instruction.md", err) < 0 ||
        copy_code(making, folder, "task", "task", err) < 0)
        return -1;
    suggest(making, "rollcage run ", folder, " --agent oracle");
    return 0;
}

static int make_gym(struct making *making, struct error *err)
{
    const char *app = scaffold_add_folder(&making->scaffold, "apps", making->name, err);
    const char *task = app ? scaffold_add_folder(&making->scaffold, "tasks", making->name, err) : NULL;

    if (!task || gym_write_app(app, making->argument, &making->options->gym, err) < 0 ||
        gym_write_task(task, making->name, err) < 0)
        return -1;
    suggest(making, "rollcage run ", task, " --agent human");
    return 0;
}

static int run_new(struct invocation *call, const char *name, int (*make)(struct making *, struct error *),
                   struct error *err)
{
    const struct new_options *options = call->options;
    struct making making = {
        .name = name,
        .argument = call->arguments.items[0],
        .options = options,
        .settings = &call->settings,
        .dialect = options->language && strcmp(options->language, "lua") == 0 ? DIALECT_LUA : DIALECT_PYTHON,
        .scaffold = scaffold_open(options->bundle),
    };
    AUTO_BUFFER struct buffer text = {0};

    making.scaffold.is_kept = scaffold_check_name(making.name, err) == 0 && make(&making, err) == 0;
    for (size_t i = 0; i < making.scaffold.folders.count; i++)
        buffer_printf(&text, "created %s\n", making.scaffold.folders.items[i]);
    buffer_printf(&text, "%snext: %s\n", buffer_string(&making.notes), buffer_string(&making.next));
    buffer_free(&making.notes);
    buffer_free(&making.next);
    scaffold_close(&making.scaffold);
    return making.scaffold.is_kept ? command_print(&text, err) : -1;
}

static int run_new_app(struct invocation *call, struct error *err)
{
    return run_new(call, call->arguments.items[0], make_app, err);
}

static int run_new_world(struct invocation *call, struct error *err)
{
    return run_new(call, call->arguments.items[0], make_world, err);
}

static int run_new_task(struct invocation *call, struct error *err)
{
    return run_new(call, call->arguments.items[0], make_task, err);
}

static int run_new_gym(struct invocation *call, struct error *err)
{
    const struct new_options *options = call->options;
    AUTO_FREE char *derived = gym_name_of(call->arguments.items[0], LONGEST_OWN_NAME);

    return run_new(call, options->name ? options->name : derived, make_gym, err);
}

/* clang-format off */
#define FLAG(member) .offset = offsetof(struct new_options, member)
#define BUNDLE_FLAG \
    {"bundle", .type = PARAMETER_TEXT, FLAG(bundle), .placeholder = "DIR", \
     .help = "The bundle to add to. By default the current folder, or the bundle that it is in."}
#define SHARED_FLAGS \
    {"language", .type = PARAMETER_TEXT, FLAG(language), .placeholder = "python|lua", .fallback = "python", \
     .help = "The language of the code."}, \
    BUNDLE_FLAG

static const struct parameter app_flags[] = {
    {"from", .type = PARAMETER_TEXT, FLAG(from), .placeholder = "FILE",
     .help = "Derive it from a SQLite database, or from an OpenAPI document in JSON or YAML."},
    SHARED_FLAGS,
    {0},
};

static const struct parameter world_flags[] = {
    {"app", .type = PARAMETER_LIST, FLAG(apps), .placeholder = "NAME",
     .help = "An app of the bundle, or a built-in one. By default all of the bundle's."},
    SHARED_FLAGS,
    {0},
};

static const struct parameter task_flags[] = {
    {"world", .type = PARAMETER_TEXT, FLAG(world), .placeholder = "NAME",
     .help = "A world of the bundle, or a built-in one. By default the bundle's only one."},
    SHARED_FLAGS,
    {0},
};

static const struct parameter gym_flags[] = {
    {"gem", .type = PARAMETER_SWITCH, FLAG(gym.is_gem), .help = "The id is GEM's, and not Gymnasium's."},
    {"name", .type = PARAMETER_TEXT, FLAG(name), .placeholder = "NAME",
     .help = "Of the app and the task. By default it comes from the id."},
    {"package", .type = PARAMETER_LIST, FLAG(gym.packages), .placeholder = "REQUIREMENT",
     .help = "Another package for pip to install."},
    {"image", .type = PARAMETER_TEXT, FLAG(gym.image), .placeholder = "IMAGE",
     .help = "The image to install them on, which may be host. By default one of Python's."},
    BUNDLE_FLAG,
    {0},
};
/* clang-format on */

const struct command new_app_command = {
    .name = "new app",
    .arguments = "NAME",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "Start an app in apps/NAME.",
    .details =
        "From a database, it also makes worlds/NAME, with the rows as its data. Nothing is overwritten.",
    .flags = app_flags,
    .options_size = sizeof(struct new_options),
    .needs = NEEDS_SETTINGS,
    .run = run_new_app,
};

const struct command new_world_command = {
    .name = "new world",
    .arguments = "NAME",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "Start a world in worlds/NAME.",
    .details = "If it would have no app, it gets a new one. Nothing is overwritten.",
    .flags = world_flags,
    .options_size = sizeof(struct new_options),
    .needs = NEEDS_SETTINGS,
    .run = run_new_world,
};

const struct command new_task_command = {
    .name = "new task",
    .arguments = "NAME",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "Start a task with a world in tasks/NAME.",
    .details = "If it would have no world, it gets a new one. Nothing is overwritten.",
    .flags = task_flags,
    .options_size = sizeof(struct new_options),
    .needs = NEEDS_SETTINGS,
    .run = run_new_task,
};

const struct command new_gym_command = {
    .name = "new gym",
    .arguments = "ID",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "Make a task of a Gymnasium or GEM environment.",
    .details =
        "The environment runs in a sandbox, as the app apps/NAME of tasks/NAME. Nothing is overwritten.",
    .flags = gym_flags,
    .options_size = sizeof(struct new_options),
    .needs = NEEDS_SETTINGS,
    .run = run_new_gym,
};
