#include "task/discovery.h"

#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "store/bundles.h"
#include "task/agentenv/agentenv.h"
#include "task/folder.h"
#include "task/share/fetch.h"

#define MAX_DEPTH 64

static bool holds(const char *folder, const char *name)
{
    AUTO_FREE char *path = format_string("%s/%s", folder, name);
    struct stat status;

    return lstat(path, &status) == 0;
}

static bool is_task(const char *folder)
{
    return holds(folder, task_file_name(AT_FDCWD, folder)) && !agentenv_has_task_named_task(folder);
}

static bool is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* `name_offset` is where the name starts in the path. */
static void add_task(struct found_tasks *found, const char *path, size_t name_offset)
{
    found->tasks = grow_array(found->tasks, found->count, sizeof *found->tasks);

    struct found_task *task = &found->tasks[found->count++];

    task->path = copy_string(path);
    task->name = task->path + name_offset;
}

static int refuse_incomplete_task(const char *path, struct error *err)
{
    static const char *const signs[] = {"instruction.md", "tests/test.sh", "solution/solve.sh", "task.yaml"};

    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (holds(path, signs[i]))
            return error_set(err, ERROR_INPUT,
                             "%s: has %s but no task.toml; add one, or move the folder away", path, signs[i]);
    }
    return 0;
}

/* A link may pick out one task. None is searched, since that could lead anywhere, or round in a circle. */
static int follow_link(struct found_tasks *found, const char *path, size_t name_offset, struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);

    if (!real) {
        log_warning("%s is a broken link, and is skipped", path);
    } else if (is_task(real)) {
        add_task(found, path, name_offset);
        string_list_add(&found->roots, real);
    } else if (is_folder(real)) {
        if (refuse_incomplete_task(path, err) < 0)
            return -1;
        log_warning("%s is a link to a folder that is not a task, and is skipped", path);
    }
    return 0;
}

static int search(struct found_tasks *found, const char *folder, size_t name_offset, int depth,
                  struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};

    if (depth > MAX_DEPTH)
        return error_set(err, ERROR_INPUT, "%s: folders nest deeper than the limit of %d", folder, MAX_DEPTH);
    if (refuse_incomplete_task(folder, err) < 0 || list_folder(AT_FDCWD, folder, &names, err) < 0)
        return error_blame(err, ERROR_INPUT);

    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = format_string("%s/%s", folder, names.items[i]);
        struct stat status;
        int result = 0;

        if (names.items[i][0] == '.' || strcmp(names.items[i], "__MACOSX") == 0 || lstat(path, &status) < 0)
            continue;
        if (S_ISLNK(status.st_mode))
            result = follow_link(found, path, name_offset, err);
        else if (is_task(path))
            add_task(found, path, name_offset);
        else if (S_ISDIR(status.st_mode))
            result = search(found, path, name_offset, depth + 1, err);
        if (result < 0)
            return -1;
    }
    return 0;
}

static bool is_built_in(const char *target)
{
    AUTO_STRINGS struct string_list names = {0};

    bundle_names(&names);
    return string_list_has(&names, target);
}

/* The real path of a target's folder. An existing path wins over a built-in bundle's name. */
static char *locate(const char *target, const struct settings *settings, struct error *err)
{
    AUTO_STRINGS struct string_list built_in = {0};
    AUTO_FREE char *unpacked = target_fetched_folder(target, settings);

    if (!unpacked && !is_folder(target) && bundle_reference_has_scheme(target)) {
        error_fill(err, ERROR_INPUT, "%s: is not in this home; get it with `rollcage pull`", target);
        return NULL;
    }
    bundle_names(&built_in);
    if (!is_folder(target) && string_list_has(&built_in, target)) {
        unpacked = bundle_unpack(target, settings, err);
        if (!unpacked)
            return NULL;
    }

    AUTO_FREE char *real = realpath(unpacked ? unpacked : target, NULL);
    const char *cause = real ? "a file, but a target is a folder (rows go with --data)" : strerror(errno);
    AUTO_BUFFER struct buffer names = {0};

    if (real && is_folder(real))
        return take_pointer(&real);
    for (size_t i = 0; i < built_in.count; i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", built_in.items[i]);
    error_fill(err, ERROR_INPUT,
               "%s: %s; give a task folder, a folder of tasks, a data set's NAME@VERSION, an oci:// or git "
               "URL, or a built-in bundle (%s)",
               target, cause, buffer_string(&names));
    return NULL;
}

/* Returns 1 if the real path names tasks of one of AgentEnv's bundles, 0 if not, or -1. */
static int add_foreign(struct found_tasks *found, const char *path, const struct settings *settings,
                       struct error *err)
{
    AUTO_STRINGS struct string_list tasks = {0};
    AUTO_FREE char *bundle = NULL;

    if (agentenv_find_tasks(path, settings, &bundle, &tasks, err) < 0)
        return -1;
    if (bundle)
        string_list_add(&found->roots, bundle);
    for (size_t i = 0; i < tasks.count; i++)
        add_task(found, tasks.items[i], (size_t)(strrchr(tasks.items[i], '/') + 1 - tasks.items[i]));
    return bundle != NULL;
}

static int add_folder(struct found_tasks *found, const char *target, const struct settings *settings,
                      struct error *err)
{
    AUTO_FREE char *file = is_folder(target) ? NULL : realpath(target, NULL);
    int is_foreign = file ? add_foreign(found, file, settings, err) : 0;

    if (is_foreign > 0)
        string_list_add(&found->places, file);
    if (is_foreign != 0)
        return is_foreign < 0 ? -1 : 0;

    AUTO_FREE char *path = locate(target, settings, err);

    if (!path)
        return -1;
    string_list_add(&found->places, !is_folder(target) && is_built_in(target) ? target : path);
    string_list_add(&found->roots, path);
    if (is_task(path)) {
        add_task(found, path, (size_t)(strrchr(path, '/') + 1 - path));
        return 0;
    }

    AUTO_FREE char *tasks = format_string("%s/tasks/.", path);
    bool is_bundle = is_folder(tasks) && !is_task(tasks);
    AUTO_FREE char *real_tasks = is_bundle ? realpath(tasks, NULL) : NULL;
    const char *top = real_tasks ? real_tasks : path;
    size_t count_before = found->count;

    if (real_tasks)
        string_list_add(&found->roots, real_tasks);
    if (search(found, top, strlen(top) + 1, 0, err) < 0)
        return -1;
    if (found->count == count_before && add_foreign(found, path, settings, err) < 0)
        return -1;
    if (found->count == count_before)
        return error_set(err, ERROR_INPUT, "%s: holds no task; a task is a folder with a task.toml", top);
    return 0;
}

static int add_target(struct found_tasks *found, const char *target, const struct settings *settings,
                      struct versions *versions, struct error *err)
{
    struct stored_version stored;
    int is_stored = is_folder(target) || is_built_in(target) || bundle_reference_has_scheme(target)
                        ? 0
                        : versions_find(versions, VERSION_TASK, target, true, &stored, err);

    if (is_stored < 0)
        return -1;
    string_list_add(&found->targets, is_stored ? stored.reference : target);
    if (!is_stored)
        return add_folder(found, target, settings, err);
    string_list_add(&found->places, stored.reference);
    string_list_add(&found->roots, stored.path);
    add_task(found, stored.path, 0);
    found->tasks[found->count - 1].name = stored.name;
    found->tasks[found->count - 1].is_stored = true;
    return 0;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp((*(struct found_task *const *)left)->name, (*(struct found_task *const *)right)->name);
}

/* Adds the folder above to the name, if there is one. */
static bool lengthen_name(struct found_task *task)
{
    const char *slash =
        task->is_stored ? NULL : memrchr(task->path, '/', (size_t)(task->name - 1 - task->path));

    if (slash)
        task->name = slash + 1;
    return slash != NULL;
}

/* Lengthens the names that tasks share. Returns how many groups of such tasks there were, or -1. */
static int separate_names(struct found_task **tasks, size_t count, struct error *err)
{
    int clashes = 0;

    qsort(tasks, count, sizeof *tasks, compare_names);
    for (size_t first = 0, end; first < count; first = end) {
        bool lengthened = false;

        for (end = first + 1; end < count && compare_names(&tasks[first], &tasks[end]) == 0;)
            end++;
        if (end == first + 1)
            continue;
        for (size_t i = first; i < end; i++)
            lengthened |= lengthen_name(tasks[i]);
        if (!lengthened && tasks[first]->is_stored)
            return error_set(
                err, ERROR_INPUT,
                "the targets name the task %s twice; give each version a run of its own, and compare those",
                tasks[first]->name);
        if (!lengthened)
            return error_set(err, ERROR_INPUT,
                             "%s: the targets name this task twice; to repeat a task, use -n",
                             tasks[first]->path);
        clashes++;
    }
    return clashes;
}

int discover_tasks(struct found_tasks *found, const struct string_list *targets,
                   const struct settings *settings, struct versions *versions, struct error *err)
{
    *found = (struct found_tasks){0};
    for (size_t i = 0; i < targets->count; i++) {
        if (add_target(found, targets->items[i], settings, versions, err) < 0)
            return -1;
    }

    AUTO_FREE struct found_task **by_name = allocate((found->count + 1) * sizeof *by_name);
    int clashes;

    for (size_t i = 0; i < found->count; i++)
        by_name[i] = &found->tasks[i];
    do
        clashes = separate_names(by_name, found->count, err);
    while (clashes > 0);
    return clashes;
}

void found_tasks_free(struct found_tasks *found)
{
    for (size_t i = 0; i < found->count; i++)
        free(found->tasks[i].path);
    free(found->tasks);
    string_list_free(&found->roots);
    string_list_free(&found->targets);
    string_list_free(&found->places);
}
