/* Finds the task folders that targets name. Blocks. */
#pragma once

#include "store/versions.h"

struct found_task {
    char *path;       /* Absolute. */
    const char *name; /* The end of `path`, or a stored version's. */
    bool is_stored;
};

struct found_tasks {
    struct found_task *tasks; /* In the order of the targets, and by name within each. */
    size_t count;
    struct string_list roots;   /* Real paths that together hold them all. */
    struct string_list targets; /* As given, but each stored version by its whole hash. */
    struct string_list places;  /* The same, with a real path for each that is neither stored nor built in. */
};

/* Names are unique, and may be borrowed from `versions`. A target that holds no task is ERROR_INPUT. Free the
 * result even after a failure. */
int discover_tasks(struct found_tasks *found, const struct string_list *targets,
                   const struct settings *settings, struct versions *versions, struct error *err);
void found_tasks_free(struct found_tasks *found);
