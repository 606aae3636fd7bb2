/* rollcage new hub. No code of the package runs here: an image's build installs it and lists its rows. */
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "base/path.h"
#include "base/shell_word.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/new/copy.h"
#include "cli/new/scaffold.h"
#include "dockerfile/build.h"
#include "dockerfile/view.h"
#include "dockerfile/writer.h"
#include "store/catalog.h"

struct hub_options {
    const char *arguments;
    const char *split;
    uint64_t limit;
    const char *index;
    const char *module;
    const char *requirements;
    struct string_list pip;
    const char *base;
    const char *bundle;
};

struct making {
    const struct invocation *call;
    const char *folder;
    char *context;
    struct image_store *images;
    bool is_colocated; /* A tool server of the package runs beside the model's commands. */
    struct error *err;
    int result;
};

/* Gives what pip is to be asked for: the copy's name, or else the requirement as it stands. */
static const char *place_package(const struct making *making, const char *package, struct error *err)
{
    bool is_file = ends_with(package, ".whl") || ends_with(package, ".tar.gz") || ends_with(package, ".zip");
    bool is_path = strchr(package, '/') || is_file;

    if (access(package, F_OK) < 0 && (!is_path || strstr(package, "://")))
        return package;
    if (access(package, F_OK) < 0) {
        error_fill(err, ERROR_INPUT,
                   "there is no %s; for the Hub's OWNER/NAME, give NAME and the owner's --index", package);
        return NULL;
    }

    const char *name = is_file ? path_last_name(package) : "source";
    AUTO_FREE char *holder = format_string("%s/package", making->context);
    AUTO_FREE char *copy = format_string("%s/%s", holder, name);

    if (make_folders(AT_FDCWD, holder, 0777, err) < 0 || copy_project(package, copy, making->folder, err) < 0)
        return NULL;
    return name;
}

static int write_wish(const struct making *making, const char *package, struct error *err)
{
    const struct hub_options *options = making->call->options;
    AUTO_JSON json_t *arguments =
        json_parse(options->arguments, strlen(options->arguments), "--arguments", 1, err);
    AUTO_BUFFER struct buffer text = {0};

    if (!arguments)
        return -1;
    if (!json_is_object(arguments))
        return error_set(err, ERROR_INPUT, "--arguments: expected a JSON object");

    AUTO_JSON json_t *wish = json_pack(
        "{s:o, s:o, s:o, s:o, s:O, s:s?, s:I}", "package", json_from_text(package), "index",
        json_from_text(options->index ? options->index : ""), "module",
        json_from_text(options->module ? options->module : ""), "pip", json_from_strings(&options->pip),
        "arguments", arguments, "split", options->split, "limit", (json_int_t)options->limit);

    json_write(&text, wish);
    buffer_append_string(&text, "\n");
    return scaffold_write(making->context, "hub.json", &text, err);
}

static int write_context(const struct making *making, struct error *err)
{
    const struct hub_options *options = making->call->options;
    AUTO_FREE char *pins = format_string("%s/requirements.txt", making->context);

    if (strpbrk(options->base, " \t\r\n$\\"))
        return error_set(err, ERROR_INPUT, "--base: \"%s\" is not the name of an image", options->base);
    if (scaffold_copy_all(making->context, "hub/environment", "BASE_IMAGE", options->base, err) < 0 ||
        (options->requirements && copy_project(options->requirements, pins, making->folder, err) < 0))
        return -1;

    const char *package = place_package(making, making->call->arguments.items[1], err);

    return package ? write_wish(making, package, err) : -1;
}

static int take_rows(struct making *making, const struct image *image, struct error *err)
{
    AUTO_VIEW struct view view = {0};
    AUTO_NODE struct node rows = {0};
    AUTO_NODE struct node mark = {0};
    AUTO_FREE char *path = format_string("%s/rows.jsonl", making->folder);

    if (view_open_image(&view, image, &making->call->identity, err) < 0 ||
        view_find(&view, "/opt/hub/rows.jsonl", &rows, err) < 0 ||
        view_find(&view, "/opt/hub/colocated", &mark, err) < 0)
        return -1;
    if (!S_ISREG(rows.status.st_mode))
        return error_set(err, ERROR_INPUT, "the package ended the listing of its rows");
    making->is_colocated = S_ISREG(mark.status.st_mode);
    return copy_to_file(node_fd(&rows), path, 0644, err);
}

static void build_and_list(void *argument)
{
    struct making *making = argument;
    struct error *err = making->err;
    const struct build_request request = {.context = making->context};
    AUTO_FREE char *name = dockerfile_build(making->images, NULL, &request, err);
    const struct image *image = name ? image_store_get(making->images, name, err) : NULL;

    making->result = image ? take_rows(making, image, err) : -1;
    image_store_release(making->images, image);
}

/* Gives the command's exit status, or -1. */
static int list_rows(struct making *making, struct error *err)
{
    const struct invocation *call = making->call;
    struct catalog *catalog = command_open_catalog(call, err);
    int status = -1;

    making->images = catalog ? image_store_open(&call->settings, &call->identity, catalog, err) : NULL;
    if (making->images) {
        image_store_hide(making->images, making->folder);

        int signal_number = interrupt_guard(build_and_list, making);

        status = signal_number == 0 ? making->result : EXIT_SIGNAL_BASE + signal_number;
        image_store_close(making->images);
    }
    catalog_close(catalog);
    return status;
}

static int report(const struct making *making, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "created %s\n", making->folder);
    if (making->is_colocated)
        buffer_append_string(&text,
                             "note: it has a colocated tool server, so the model's commands can read the "
                             "package and its data\n");
    buffer_append_string(&text, "next: rollcage run ");
    shell_word_append(&text, making->folder);
    buffer_append_string(&text, " --agent hub:MODEL\n");
    return command_print(&text, err);
}

static int run_new_hub(struct invocation *call, struct error *err)
{
    const struct hub_options *options = call->options;
    const char *name = call->arguments.items[0];
    AUTO_SCAFFOLD struct scaffold scaffold = scaffold_open(options->bundle);

    if (scaffold_check_name(name, err) < 0)
        return -1;

    const char *folder = scaffold_add_folder(&scaffold, "tasks", name, err);
    AUTO_FREE char *context = folder ? format_string("%s/environment", folder) : NULL;
    struct making making = {.call = call, .folder = folder, .context = context, .err = err};
    int status = folder && write_context(&making, err) == 0 ? list_rows(&making, err) : -1;

    if (status != 0)
        return status;
    if (scaffold_copy_all(folder, "hub/task", "WORK_PART",
                          making.is_colocated ? "package" : "without-package", err) < 0)
        return -1;
    scaffold.is_kept = true;
    return report(&making, err);
}

/* clang-format off */
#define FLAG(member) .offset = offsetof(struct hub_options, member)

static const struct parameter hub_flags[] = {
    {"arguments", .type = PARAMETER_TEXT, FLAG(arguments), .placeholder = "JSON", .fallback = "{}",
     .help = "verifiers' table `env`, or for an older package the arguments of load_environment."},
    {"split", .type = PARAMETER_TEXT, FLAG(split), .placeholder = "train|eval",
     .help = "Which rows of an older package. By default those for training, if it has any."},
    {"limit", .type = PARAMETER_COUNT, FLAG(limit), .placeholder = "ROWS", .help = "Take only the first rows."},
    {"index", .type = PARAMETER_TEXT, FLAG(index), .placeholder = "URL",
     .help = "The index that has the package. Its dependencies come from pip's usual one."},
    {"module", .type = PARAMETER_TEXT, FLAG(module), .placeholder = "NAME",
     .help = "The module to load, if it is not named for the package."},
    {"requirements", .type = PARAMETER_TEXT, FLAG(requirements), .placeholder = "FILE",
     .help = "Install exactly these in place of its dependencies, verifiers among them."},
    {"pip", .type = PARAMETER_LIST, FLAG(pip), .placeholder = "OPTION",
     .help = "An option for pip, such as --pip=--index-url=URL. May be repeated."},
    {"base", .type = PARAMETER_TEXT, FLAG(base), .placeholder = "IMAGE", .fallback = "host",
     .help = "The image to install into. It needs Python with venv."},
    {"bundle", .type = PARAMETER_TEXT, FLAG(bundle), .placeholder = "DIR",
     .help = "The bundle to add to. By default the current folder, or the bundle that it is in."},
    {0},
};
/* clang-format on */

const struct command new_hub_command = {
    .name = "new hub",
    .arguments = "NAME PACKAGE",
    .least_arguments = 2,
    .most_arguments = 2,
    .summary = "Make tasks/NAME from an Environments Hub package.",
    .details =
        "PACKAGE is a folder, a wheel, a source archive or a requirement for pip. It is built, installed "
        "and asked for its rows in a sandbox. The agent hub plays the task.",
    .flags = hub_flags,
    .options_size = sizeof(struct hub_options),
    .needs = NEEDS_IDENTITY,
    .run = run_new_hub,
};
