/* The tasks that a list of targets names, read one at a time so that memory does not grow with their number.
 */
#pragma once

#include "task/filter.h"
#include "task/timeouts.h"

/* From the command line. All of it is borrowed; a string may be NULL. */
struct source_options {
    const struct string_list
        *targets;           /* Task folders, folders of tasks, bundles, or built-in bundles' names. */
    const char *data;       /* The rows for data-set templates, in place of their own file. */
    const char *network;    /* Overrides the tasks' network policy. */
    const char *reward_key; /* Overrides which named reward is the scalar. */
    uint64_t limit;         /* At most this many tasks; 0 for all. */
    struct filter_options filter;
    uint64_t seed; /* Of the sample, and of the episodes. */
    struct timeout_multipliers timeouts;
    bool keeps_no_version; /* The tasks are only looked at. */
};

struct task_source;

/* These block, and touch nothing of the loop, so they suit fiber_offload(). Bad input is ERROR_INPUT,
 * "FILE:LINE: cause". */
struct task_source *task_source_open(const struct source_options *options, const struct settings *settings,
                                     struct error *err);
/* Returns 1 with a task that the caller releases, 0 at the end, or -1. The order is fixed, and names are
 * unique. */
int task_source_next(struct task_source *source, struct task **task, struct error *err);
/* Reads each task folder, but no row, and saves its version unless the options keep none. */
int task_source_save(const struct source_options *options, const struct settings *settings,
                     struct error *err);
/* Starts again from the first task. */
int task_source_rewind(struct task_source *source, struct error *err);
/* The absolute paths of the folders and data files behind the targets, which no sandbox may see. */
const struct string_list *task_source_paths(const struct task_source *source);
/* The same for the worlds and apps of the tasks that have been read so far. */
const struct string_list *task_source_world_paths(const struct task_source *source);
/* The targets, for another machine: each is a real path, a stored version or a built-in bundle's name. */
const struct string_list *task_source_places(const struct task_source *source);
/* What found the stored versions that it has read. */
const struct versions *task_source_versions(const struct task_source *source);
/* Changes the targets and the data in `options` to names that will always mean the stored versions that they
 * do now. It borrows those. */
void task_source_pin(const struct task_source *source, struct source_options *options);
void task_source_close(struct task_source *source);
