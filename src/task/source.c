#include "task/source.h"

#include <inttypes.h>
#include <libgen.h>
#include <string.h>

#include "base/fiber.h"
#include "base/text.h"
#include "task/dataset.h"
#include "task/discovery.h"
#include "task/keeping.h"

struct task_source {
    struct source_options options;
    const struct settings *settings;
    struct found_tasks found;
    struct task_filter *filter;
    struct plan_reader *worlds;
    struct versions *versions; /* The reader's. */
    const char *stored_data;   /* The reference of --data, if it is a stored version. */
    struct version *rows;      /* Of --data, once a template has used it. */

    /* How far the reading has come. */
    size_t next_folder;
    uint64_t given;
    struct name_set names;
    struct harbor_task *harbor; /* The last folder. */
    json_t *folder_versions;    /* What its tasks' outcomes name. */
    struct dataset *dataset;    /* Its rows, if it is a template. */
    uint64_t variant;           /* The last one, if it has a generator. */
};

/*
 * Rows that no task would use are a mistake, best caught before anything runs. Where rows name files beside
 * them, their whole folder is kept from sandboxes.
 */
static int check_data_is_used(struct task_source *source, struct error *err)
{
    bool is_used = false;

    for (size_t i = 0; i < source->found.count; i++) {
        struct harbor_task *harbor =
            harbor_read(source->found.tasks[i].path, &source->options, source->settings, source->worlds, err);

        /* If the run takes this task, it says what is wrong. */
        if (!harbor) {
            is_used = true;
            continue;
        }

        AUTO_FREE char *data = copy_string(source->options.data);
        AUTO_FREE char *folder =
            harbor->config.dataset.paths.count > 0 ? realpath(dirname(data), NULL) : NULL;

        if (folder)
            string_list_add(&source->found.roots, folder);
        is_used |= harbor->config.dataset.table != NULL;
        harbor_free(harbor);
    }
    if (is_used)
        return 0;
    return error_set(err, ERROR_INPUT,
                     "--data needs a template, but no task.toml here has a [dataset] table");
}

/* The filter takes no task in this pass, so one call reads to the end. */
static int draw_sample(struct task_source *source, struct error *err)
{
    struct task *none = NULL;
    int result = task_source_next(source, &none, err);

    task_release(none);
    task_filter_draw_sample(source->filter);
    return result < 0 ? -1 : task_source_rewind(source, err);
}

static int find_stored_data(struct task_source *source, struct error *err)
{
    const char *name = source->options.data;
    struct stored_version stored;
    int is_stored =
        access(name, F_OK) == 0 ? 0 : versions_find(source->versions, VERSION_DATA, name, true, &stored, err);

    if (is_stored > 0) {
        source->options.data = stored.path;
        source->stored_data = stored.reference;
    }
    return is_stored < 0 ? error_wrap(err, "--data") : 0;
}

struct task_source *task_source_open(const struct source_options *options, const struct settings *settings,
                                     struct error *err)
{
    struct task_source *source = allocate(sizeof *source);

    source->options = *options;
    source->options.filter.has_rows = options->data != NULL;
    source->settings = settings;
    source->filter = task_filter_new(&source->options.filter, options->seed, settings);
    source->worlds = plan_reader_new(settings);
    source->versions = plan_reader_versions(source->worlds);
    if (discover_tasks(&source->found, options->targets, settings, source->versions, err) < 0 ||
        (options->data && (find_stored_data(source, err) < 0 || check_data_is_used(source, err) < 0)) ||
        (options->filter.sample > 0 && draw_sample(source, err) < 0)) {
        task_source_close(source);
        return NULL;
    }

    AUTO_FREE char *data = options->data ? realpath(source->options.data, NULL) : NULL;

    if (data)
        string_list_add(&source->found.roots, data);
    return source;
}

static void leave_folder(struct task_source *source)
{
    dataset_close(take_pointer(&source->dataset));
    harbor_free(take_pointer(&source->harbor));
    json_decref(take_pointer(&source->folder_versions));
    source->variant = 0;
}

/* Reads a folder into `source->harbor`, and returns its version. */
static struct version *read_folder(struct task_source *source, const struct found_task *found,
                                   struct error *err)
{
    AUTO_VERSION struct version *version = version_new(VERSION_TASK, found->name, NULL);

    if (utf8_valid_prefix(found->name, strlen(found->name)) < strlen(found->name)) {
        error_fill(err, ERROR_INPUT, "%s: a task's name must be UTF-8; rename the folder", found->path);
        return NULL;
    }
    plan_reader_collect(source->worlds, version);
    source->harbor = harbor_read(found->path, &source->options, source->settings, source->worlds, err);
    plan_reader_collect(source->worlds, NULL);
    if (!source->harbor ||
        task_version_finish(version, source->harbor, !source->options.data, source->versions, err) < 0)
        return NULL;
    return take_pointer(&version);
}

/* Opens the last folder's rows, if it is a template, and keeps the versions. */
static int open_folder_rows(struct task_source *source, struct version *version, struct error *err)
{
    const char *data = source->options.data;
    bool is_template = source->harbor->config.dataset.table != NULL;

    if (is_template) {
        source->dataset =
            dataset_open(source->harbor, source->found.tasks[source->next_folder - 1].name, data, err);
        if (!source->dataset ||
            (data && !source->rows && !(source->rows = data_version_read(data, source->versions, err))))
            return -1;
        if (data && !source->options.keeps_no_version)
            versions_keep(source->versions, source->rows);
    }
    if (!source->options.keeps_no_version)
        versions_keep(source->versions, version);
    source->folder_versions = version_to_json(version, is_template ? source->rows : NULL);
    return 0;
}

/* Returns 1 with the next folder's task, or 0 after opening its rows or passing it over. */
static int enter_folder(struct task_source *source, struct task **task, struct error *err)
{
    const struct found_task *found = &source->found.tasks[source->next_folder++];

    if (!task_filter_takes_folder(source->filter, found->path, found->name))
        return 0;

    AUTO_VERSION struct version *version = read_folder(source, found, err);

    if (!version || open_folder_rows(source, version, err) < 0)
        return -1;
    if (source->dataset || source->harbor->config.world.variants > 0)
        return 0;
    if (!name_set_add(&source->names, found->name))
        return error_set(err, ERROR_INPUT, "%s: a row of a data set is also named \"%s\"; rename the folder",
                         found->path, found->name);
    *task = harbor_make_task(source->harbor, found->name, NULL, err);
    return *task ? 1 : -1;
}

/* Returns 1, 0 once the last folder has no more, or -1. */
static int next_variant(struct task_source *source, struct task **task, struct error *err)
{
    while (source->harbor && source->variant < source->harbor->config.world.variants) {
        struct harbor_row row = {.variant = ++source->variant};
        AUTO_FREE char *name =
            format_string("%s/%" PRIu64, source->found.tasks[source->next_folder - 1].name, row.variant);
        const char *number = strrchr(name, '/') + 1;

        if (fiber_offload_cancelled())
            return error_set(err, ERROR_CANCELLED, "cancelled");
        if (!task_filter_takes_row(source->filter, name))
            continue;
        if (!name_set_add(&source->names, name))
            return error_set(err, ERROR_INPUT, "%s: an earlier task is also named \"%s\"; rename the folder",
                             source->harbor->folder.path, name);
        hash_bytes(number, strlen(number), row.hash);
        *task = harbor_make_task(source->harbor, name, &row, err);
        return *task ? 1 : -1;
    }
    return 0;
}

static int next_task(struct task_source *source, struct task **task, struct error *err)
{
    if (source->options.limit > 0 && source->given == source->options.limit)
        return 0;
    for (;;) {
        int result = source->dataset
                         ? dataset_next(source->dataset, source->filter, &source->names, task, err)
                         : next_variant(source, task, err);

        if (result == 0) {
            leave_folder(source);
            if (source->next_folder == source->found.count)
                return task_filter_check(source->filter, err);
            result = enter_folder(source, task, err);
        }
        if (result > 0) {
            (*task)->versions = json_incref(source->folder_versions);
            task_multiply_timeouts(*task, &source->options.timeouts);
            source->given++;
        }
        if (result != 0)
            return result;
    }
}

int task_source_next(struct task_source *source, struct task **task, struct error *err)
{
    int result = next_task(source, task, err);

    if (result == 0)
        versions_flush(source->versions);
    return result;
}

int task_source_save(const struct source_options *options, const struct settings *settings, struct error *err)
{
    struct task_source *source = task_source_open(options, settings, err);
    int result = source ? 0 : -1;

    for (size_t i = 0; result == 0 && i < source->found.count; i++) {
        AUTO_VERSION struct version *version = read_folder(source, &source->found.tasks[i], err);

        if (!version || (!options->keeps_no_version && versions_save(source->versions, version, err) < 0))
            result = -1;
        leave_folder(source);
    }
    if (result == 0)
        result = versions_commit(source->versions, err);
    task_source_close(source);
    return result;
}

static void restart(struct task_source *source)
{
    leave_folder(source);
    name_set_free(&source->names);
    source->next_folder = 0;
    source->given = 0;
}

int task_source_rewind(struct task_source *source, struct error *err)
{
    (void)err;
    restart(source);
    return 0;
}

const struct string_list *task_source_paths(const struct task_source *source)
{
    return &source->found.roots;
}

const struct string_list *task_source_world_paths(const struct task_source *source)
{
    return plan_reader_paths(source->worlds);
}

const struct string_list *task_source_places(const struct task_source *source)
{
    return &source->found.places;
}

const struct versions *task_source_versions(const struct task_source *source)
{
    return source->versions;
}

void task_source_pin(const struct task_source *source, struct source_options *options)
{
    options->targets = &source->found.targets;
    if (source->stored_data)
        options->data = source->stored_data;
}

void task_source_close(struct task_source *source)
{
    if (!source)
        return;
    restart(source);
    task_filter_free(source->filter);
    version_release(&source->rows);
    plan_reader_free(source->worlds);
    found_tasks_free(&source->found);
    free(source);
}
