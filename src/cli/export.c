/* The commands of the group `export` that write episodes. commands.c lists the whole group. */
#include "rollout/export.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "base/host_program.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/command.h"
#include "episode/atif.h"

extern const char parquet_script_start[];
extern const char parquet_script_end[];

struct export_options {
    const char *output;
    bool all;
};

/* Where an export goes. A file takes its name only once it is whole. */
struct output {
    const char *path; /* NULL for standard output. */
    char *partial;    /* What is written meanwhile. NULL for a device, a pipe or a link. */
    int fd;
};

static int output_open(struct output *output, const char *path, struct error *err)
{
    struct stat status;

    *output = (struct output){.path = path, .fd = STDOUT_FILENO};
    if (!path)
        return 0;
    if (lstat(path, &status) < 0 || S_ISREG(status.st_mode))
        output->partial = format_string("%s.%d.partial", path, (int)getpid());
    output->fd =
        open(output->partial ? output->partial : path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return output->fd < 0 ? error_errno(err, "cannot write %s", path) : 0;
}

static int output_finish(struct output *output, struct error *err)
{
    if (!output->path)
        return 0;
    if (close(take_fd(&output->fd)) < 0 || (output->partial && rename(output->partial, output->path) < 0))
        return error_errno(err, "cannot write %s", output->path);
    free(take_pointer(&output->partial));
    return 0;
}

static void output_free(struct output *output)
{
    if (output->path)
        close_fd(&output->fd);
    if (output->partial)
        unlink(output->partial);
    free(output->partial);
}

#define AUTO_OUTPUT AUTO(output_free)

static int write_row(void *fd, struct episode *episode, struct error *err)
{
    return export_write_row(*(int *)fd, episode, err);
}

static int write_document(void *fd, struct episode *episode, struct error *err)
{
    AUTO_JSON json_t *document = atif_from_episode(episode);
    AUTO_BUFFER struct buffer line = {0};

    json_write(&line, document);
    buffer_append_string(&line, "\n");
    return export_flush(*(int *)fd, &line, err);
}

static int write_document_into(void *folder, struct episode *episode, struct error *err)
{
    AUTO_FREE char *path = format_string("%s/%s.json", (const char *)folder, episode->outcome.episode);
    AUTO_OUTPUT struct output output = {0};

    if (output_open(&output, path, err) < 0 || write_document(&output.fd, episode, err) < 0)
        return -1;
    return output_finish(&output, err);
}

static int write_lines(struct export *export, const char *path,
                       int (*write_line)(void *fd, struct episode *episode, struct error *err),
                       struct error *err)
{
    AUTO_OUTPUT struct output output = {0};

    if (output_open(&output, path, err) < 0 || export_each(export, write_line, &output.fd, err) < 0)
        return -1;
    return output_finish(&output, err);
}

static int write_jsonl(struct export *export, const char *path, struct error *err)
{
    return write_lines(export, path, write_row, err);
}

static int write_atif(struct export *export, const char *path, struct error *err)
{
    struct stat status;

    if (!path || !(ends_with(path, "/") || (stat(path, &status) == 0 && S_ISDIR(status.st_mode))))
        return write_lines(export, path, write_document, err);
    if (make_folders(AT_FDCWD, path, 0777, err) < 0)
        return -1;
    return export_each(export, write_document_into, (void *)path, err);
}

static int feed_rows(void *export, int fd, struct error *err)
{
    return export_each(export, write_row, &fd, err);
}

static int write_parquet(struct export *export, const char *path, struct error *err)
{
    AUTO_OUTPUT struct output output = {0};

    if (!path && isatty(STDOUT_FILENO))
        return error_set(err, ERROR_INPUT, "Parquet is not for a terminal; name a file with --output");
    if (output_open(&output, path, err) < 0)
        return -1;

    AUTO_FREE char *python = host_python();
    AUTO_FREE char *script =
        copy_bytes(parquet_script_start, (size_t)(parquet_script_end - parquet_script_start));
    const struct host_program program = {
        .words = (const char *[]){python, "-c", script, NULL},
        .workdir = "/", /* Python imports from there, and the user's may be a bundle. */
        .feed = feed_rows,
        .feed_context = export,
        .output = &output.fd,
    };
    AUTO_FREE char *said = host_program_run(&program, err);

    return said ? output_finish(&output, err) : -1;
}

static void report(const struct export *export)
{
    uint64_t flawed = export->failed + export->untrainable;
    AUTO_BUFFER struct buffer line = {0};

    buffer_printf(&line, "exported %" PRIu64 " of %" PRIu64 " episodes", export->taken,
                  export->taken + (export->takes_all ? 0 : flawed));
    if (flawed > 0)
        buffer_printf(&line, "; %s: %" PRIu64 " in error or cancelled, %" PRIu64 " untrainable%s",
                      export->takes_all ? "with a null reward" : "left out", export->failed,
                      export->untrainable, export->takes_all ? "" : " (--all includes them)");
    log_line("%s", line.data);
}

static int run_export(struct invocation *call,
                      int (*write_format)(struct export *export, const char *path, struct error *err),
                      struct error *err)
{
    const struct export_options *options = call->options;
    AUTO(export_free)
    struct export export = {.catalog = command_open_catalog(call, err), .takes_all = options->all};
    const char *path = options->output && strcmp(options->output, "-") != 0 ? options->output : NULL;

    if (!export.catalog)
        return -1;

    int result = export_choose(&export, &call->arguments, err) < 0 ? -1 : write_format(&export, path, err);

    catalog_close(export.catalog);
    if (result == 0)
        report(&export);
    return result;
}

static int export_jsonl(struct invocation *call, struct error *err)
{
    return run_export(call, write_jsonl, err);
}

static int export_atif(struct invocation *call, struct error *err)
{
    return run_export(call, write_atif, err);
}

static int export_parquet(struct invocation *call, struct error *err)
{
    return run_export(call, write_parquet, err);
}

static const struct parameter export_flags[] = {
    {.name = "output",
     .letter = 'o',
     .type = PARAMETER_TEXT,
     .offset = offsetof(struct export_options, output),
     .placeholder = "PATH",
     .help = "Where to write, in place of standard output."},
    {.name = "all",
     .offset = offsetof(struct export_options, all),
     .help = "Include errors, cancellations and untrainable episodes, with a null reward."},
    {0},
};

#define OF_EPISODES                                                                    \
    .arguments = "RUN|EPISODE...", .least_arguments = 1, .most_arguments = ANY_NUMBER, \
    .flags = export_flags, .options_size = sizeof(struct export_options), .needs = NEEDS_SETTINGS

const struct command export_jsonl_command = {
    .name = "export jsonl",
    .summary = "Write episodes as JSON Lines, for training.",
    .details = "Each row has an episode's reward and messages, and its samples if the run had --tokens.",
    .run = export_jsonl,
    OF_EPISODES,
};

const struct command export_atif_command = {
    .name = "export atif",
    .summary = "Write episodes in Harbor's trajectory format.",
    .details =
        "Each is a line of JSON. If --output is a folder or ends in /, each is a file EPISODE.json there.",
    .run = export_atif,
    OF_EPISODES,
};

const struct command export_parquet_command = {
    .name = "export parquet",
    .summary = "Write episodes as a Parquet file that `datasets` loads.",
    .details = "The rows are those of `export jsonl`. It needs a Python that has pyarrow.",
    .run = export_parquet,
    OF_EPISODES,
};
