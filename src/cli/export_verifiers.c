/*
 * rollcage export verifiers. The bundle travels as a tar, since a wheel keeps no links or empty folders, and
 * pip would leave compiled files in tasks.
 */
#include <archive_entry.h>
#include <ctype.h>
#include <string.h>

#include "base/file.h"
#include "base/file_tree.h"
#include "base/path.h"
#include "base/shell_word.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/new/copy.h"
#include "cli/new/scaffold.h"
#include "image/tar_writer.h"
#include "task/share/fetch.h"
#include "task/source.h"

#define ARCHIVE "bundle.tar"

struct export_options {
    const char *output;
    const char *name;
    const char *data;
};

/* The caller frees it. */
static int count_tasks(const char *bundle, const char *data, const struct settings *settings, uint64_t *count,
                       struct error *err)
{
    AUTO_STRINGS struct string_list targets = {0};
    const struct source_options options = {.targets = &targets, .data = data};
    struct task *task;

    string_list_add(&targets, bundle);

    struct task_source *source = task_source_open(&options, settings, err);
    int found = source ? 1 : -1;

    while (found > 0 && (found = task_source_next(source, &task, err)) > 0) {
        task_release(task);
        ++*count;
    }
    if (source)
        task_source_close(source);
    return found;
}

/* Fills `stage` with what the archive is to hold, and shows that this is all that its tasks need. */
static int stage_bundle(const struct invocation *call, const char *bundle, const char *name,
                        const char *stage, uint64_t *count, struct error *err)
{
    const struct export_options *options = call->options;
    AUTO_FREE char *holder = format_string("%s/bundle", stage);
    AUTO_FREE char *copy = format_string("%s/%s", holder, name);
    AUTO_FREE char *data_holder = format_string("%s/data", stage);
    AUTO_FREE char *data =
        options->data ? format_string("%s/%s", data_holder, path_last_name(options->data)) : NULL;
    uint64_t copied = 0;

    if (count_tasks(bundle, options->data, &call->settings, count, err) < 0 ||
        make_folders(AT_FDCWD, holder, 0755, err) < 0 || make_folders(AT_FDCWD, data_holder, 0755, err) < 0 ||
        copy_project(bundle, copy, options->output, err) < 0 ||
        (data && copy_project(options->data, data, options->output, err) < 0))
        return -1;
    if (count_tasks(copy, data, &call->settings, &copied, err) < 0)
        return error_wrap(err, "%s needs something outside itself; export the bundle that has both", bundle);
    if (copied != *count)
        return error_set(err, ERROR_INPUT, "%s links to tasks outside itself; copy them in", bundle);
    return 0;
}

static int write_piece(void *argument, const void *bytes, size_t size, struct error *err)
{
    return write_all(*(int *)argument, bytes, size) < 0 ? error_errno(err, "cannot write " ARCHIVE) : 0;
}

static int add_entry(struct tar_writer *writer, const struct file_tree *tree, const struct tree_entry *file,
                     struct error *err)
{
    const struct stat status = {.st_mode = file->mode, .st_size = (off_t)file->size, .st_nlink = 1};
    AUTO_TAR_ENTRY struct archive_entry *entry = tar_entry_describe(file->path, &status);
    AUTO_FD int content = S_ISREG(file->mode) ? file_tree_open(tree, file, err) : -1;

    if (S_ISREG(file->mode) && content < 0)
        return -1;
    if (S_ISLNK(file->mode))
        archive_entry_copy_symlink(entry, file->content);
    return tar_writer_add(writer, entry, content, err);
}

static int write_archive(const char *stage, const char *module, struct error *err)
{
    AUTO(file_tree_free) struct file_tree tree = {0};
    AUTO_FREE char *path = format_string("%s/" ARCHIVE, module);
    AUTO_FD int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

    if (file < 0)
        return error_errno(err, "cannot create %s", path);

    AUTO_TAR_WRITER struct tar_writer *writer =
        tar_writer_open(TAR_FOR_IMAGES, (struct byte_sink){write_piece, &file}, err);

    if (!writer || file_tree_read(&tree, stage, err) < 0)
        return -1;
    for (size_t i = 0; i < tree.count; i++) {
        if (add_entry(writer, &tree, &tree.entries[i], err) < 0)
            return -1;
    }
    return tar_writer_finish(writer, err);
}

/* As verifiers turns an id into the name of a module. The caller frees it. */
static char *module_name(const char *id)
{
    char *name = copy_string(id);

    for (char *letter = name; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : tolower((unsigned char)*letter));
    return name;
}

static int write_package(const struct invocation *call, const char *bundle, const char *name, const char *id,
                         uint64_t *count, struct error *err)
{
    const struct export_options *options = call->options;
    AUTO_FREE char *output = realpath(options->output, NULL);

    if (!output)
        return error_errno(err, "cannot read %s", options->output);

    AUTO_FREE char *stage = format_string("%s/stage.tmp", output);
    AUTO_FREE char *identifier = module_name(id);
    AUTO_FREE char *module = format_string("%s/%s", output, identifier);

    if (stage_bundle(call, bundle, name, stage, count, err) < 0 ||
        scaffold_copy_all(output, "verifiers/project", "PACKAGE_NAME", identifier, err) < 0 ||
        scaffold_copy_all(module, "verifiers/module", "ARCHIVE_NAME", ARCHIVE, err) < 0 ||
        write_archive(stage, module, err) < 0)
        return -1;
    return remove_tree(AT_FDCWD, stage, err);
}

static int report(const char *output, const char *id, uint64_t count, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_FREE char *path = format_string("%s%s", strchr("./", *output) ? "" : "./", output);

    buffer_printf(&text, "created %s\ntasks: %llu\nnext: pip install ", output, (unsigned long long)count);
    shell_word_append(&text, path);
    buffer_printf(&text, " && vf-eval %s --no-push\n", id);
    return command_print(&text, err);
}

static int export_verifiers(struct invocation *call, struct error *err)
{
    const struct export_options *options = call->options;

    if (!options->output)
        return error_set(err, ERROR_INPUT, "say where the package goes, with --output DIR");

    AUTO_FREE char *bundle = target_find_folder(call->arguments.items[0], &call->settings, err);

    if (!bundle)
        return -1;

    const char *name = path_last_name(bundle);
    AUTO_FREE char *id = options->name ? copy_string(options->name) : format_string("rollcage-%s", name);
    uint64_t count = 0;
    struct error ignored;

    if (scaffold_check_name(id, err) < 0)
        return error_wrap(err, "give the package another --name");
    if (mkdir(options->output, 0777) < 0)
        return error_set(err, ERROR_INPUT, "cannot create %s: %s", options->output, strerror(errno));
    if (write_package(call, bundle, name, id, &count, err) == 0)
        return report(options->output, id, count, err);
    remove_tree(AT_FDCWD, options->output, &ignored);
    return -1;
}

/* clang-format off */
#define FLAG(member) .offset = offsetof(struct export_options, member)

static const struct parameter export_flags[] = {
    {"output", .letter = 'o', .type = PARAMETER_TEXT, FLAG(output), .placeholder = "DIR",
     .help = "Required. The package's folder, which must not exist."},
    {"name", .type = PARAMETER_TEXT, FLAG(name), .placeholder = "ID",
     .help = "Its name, and its id in verifiers. By default rollcage-BUNDLE."},
    {"data", .type = PARAMETER_TEXT, FLAG(data), .placeholder = "FILE",
     .help = "The rows for a data set's template, to go into the package."},
    {0},
};
/* clang-format on */

const struct command export_verifiers_command = {
    .name = "export verifiers",
    .arguments = "BUNDLE",
    .has_targets = true,
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "Write a bundle as a package for verifiers and prime-rl.",
    .details =
        "BUNDLE is a folder, a built-in bundle's name or a URL, as for run. The package holds a copy of it.",
    .flags = export_flags,
    .options_size = sizeof(struct export_options),
    .needs = NEEDS_SETTINGS,
    .run = export_verifiers,
};
