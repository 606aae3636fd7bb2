#include "task/registry/checkout.h"

#include "base/file.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "net/url.h"
#include "task/git.h"

struct checkout {
    const char *url;
    const char *commit;
    const json_t *paths; /* Each task's, by its name. */
    const char *name;    /* Of its folder. */
    const char *bundle;
    bool may_be_local;
};

static int git(const struct checkout *checkout, const char *const *words, const struct buffer *input,
               struct error *err)
{
    AUTO_FREE char *folder = format_string("%s/%s", checkout->bundle, checkout->name);

    return git_run(&(struct git_place){folder, checkout->may_be_local}, words,
                   &(struct host_program){.input = input}, err);
}

/* Leaves `list` empty if a task is the whole repository. */
static void list_paths(const json_t *paths, struct buffer *list)
{
    const char *name;
    json_t *path;

    json_object_foreach ((json_t *)paths, name, path) {
        if (json_string_length(path) == 0) {
            buffer_resize(list, 0);
            return;
        }
        buffer_printf(list, "%s\n", json_string_value(path));
    }
}

static int clone_paths(const struct checkout *checkout, struct error *err)
{
    AUTO_FREE char *folder = format_string("%s/%s", checkout->bundle, checkout->name);
    AUTO_FREE char *repository = format_string("%s/.git", folder);
    AUTO_BUFFER struct buffer list = {0};

    list_paths(checkout->paths, &list);
    if (make_folders(AT_FDCWD, folder, 0755, err) < 0 ||
        git(checkout, GIT_WORDS("init", "-q"), NULL, err) < 0 ||
        git(checkout, GIT_WORDS("remote", "add", "--", "origin", checkout->url), NULL, err) < 0 ||
        git(checkout,
            GIT_WORDS("fetch", "-q", "--depth=1", "--filter=blob:none", "--", "origin", checkout->commit),
            NULL, err) < 0 ||
        (list.size > 0 && (git(checkout, GIT_WORDS("sparse-checkout", "init", "--cone"), NULL, err) < 0 ||
                           git(checkout, GIT_WORDS("sparse-checkout", "set", "--stdin"), &list, err) < 0)) ||
        git(checkout, GIT_WORDS("checkout", "-q", "FETCH_HEAD"), NULL, err) < 0)
        return -1;
    return remove_tree(AT_FDCWD, repository, err);
}

static int link_task(const char *bundle, const char *name, const char *target, struct error *err)
{
    AUTO_FREE char *link = format_string("%s/tasks/%s", bundle, name);
    AUTO_FREE char *file = format_string("%s/task.toml", link);

    if (symlink(target, link) < 0)
        return errno == EEXIST ? error_set(err, ERROR_INPUT, "two tasks have the name %s", name)
                               : error_errno(err, "cannot make %s", link);
    return access(file, F_OK) == 0 ? 0 : error_set(err, ERROR_INPUT, "the task %s has no task.toml", name);
}

static int link_tasks(const struct checkout *checkout, struct error *err)
{
    AUTO_FREE char *folder = format_string("%s/%s", checkout->bundle, checkout->name);
    AUTO_FD int top = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    const char *name;
    json_t *value;

    json_object_foreach ((json_t *)checkout->paths, name, value) {
        const char *path = json_string_value(value);
        AUTO_FD int task = open_beneath(top, *path ? path : ".", O_PATH | O_DIRECTORY, 0);
        AUTO_FREE char *target = format_string("../%s/%s", checkout->name, path);

        if (task < 0)
            return error_set(err, ERROR_INPUT, "it has no folder %s for the task %s", path, name);
        if (link_task(checkout->bundle, name, target, err) < 0)
            return -1;
    }
    return 0;
}

static int fetch_repository(const struct checkout *checkout, struct error *err)
{
    AUTO_FREE char *shown =
        strstr(checkout->url, "://") ? url_for_display(checkout->url) : copy_string(checkout->url);

    log_line("fetching %s at %.12s", shown, checkout->commit);
    if (strcmp(checkout->commit, "HEAD") == 0)
        log_warning("the registry names no commit of %s, so its newest is kept from now on", shown);
    if (clone_paths(checkout, err) < 0 || link_tasks(checkout, err) < 0)
        return error_wrap(err, "%s", shown);
    return 0;
}

static json_t *member_table(json_t *table, const char *key)
{
    if (!json_object_get(table, key))
        json_object_set_new(table, key, json_object());
    return json_object_get(table, key);
}

static int add_local_task(const char *bundle, const char *name, const char *path, struct error *err)
{
    AUTO_FREE char *real = realpath(path, NULL);

    if (!real)
        return error_set(err, ERROR_INPUT, "the task %s: %s: %s", name, path, strerror(errno));
    return link_task(bundle, name, real, err);
}

/* `wanted` has a table for each URL, in which is one for each commit. */
static int sort_task(const json_t *task, const struct checkout *terms, json_t *wanted, struct error *err)
{
    const char *name = json_member_string(task, "name");
    const char *path = json_member_string(task, "path");
    const char *url = json_member_string(task, "git_url");
    const char *commit = json_member_string(task, "git_commit_id");

    if (!name || !path || !*name || *name == '.' || strchr(name, '/') || strchr(path, '\n'))
        return error_set(err, ERROR_INPUT, "a task needs a path, and a name that suits a folder: %s",
                         name ? name : "it has none");
    if (!url && terms->may_be_local)
        return add_local_task(terms->bundle, name, path, err);
    if (!url)
        return error_set(err, ERROR_INPUT, "the task %s has no git_url", name);

    AUTO_FREE char *clean = path_absolute("/", path);
    json_t *paths = member_table(member_table(wanted, url), commit ? commit : "HEAD");
    const char *earlier = json_member_string(paths, name);

    if (earlier && strcmp(earlier, clean + 1) != 0)
        return error_set(err, ERROR_INPUT, "two tasks have the name %s", name);
    return json_object_set_new(paths, name, json_string(clean + 1));
}

int checkout_tasks(const json_t *tasks, const char *folder, bool may_be_local, struct error *err)
{
    struct checkout checkout = {.bundle = folder, .may_be_local = may_be_local};
    AUTO_FREE char *links = format_string("%s/tasks", folder);
    AUTO_JSON json_t *wanted = json_object();
    size_t count = 0;
    json_t *commits;
    json_t *paths;

    if (json_array_size(tasks) == 0)
        return error_set(err, ERROR_INPUT, "the registry lists no task for it");
    if (make_folders(AT_FDCWD, links, 0755, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        if (sort_task(json_array_get(tasks, i), &checkout, wanted, err) < 0)
            return -1;
    }
    json_object_foreach (wanted, checkout.url, commits) {
        json_object_foreach (commits, checkout.commit, paths) {
            AUTO_FREE char *name = format_string("checkout-%zu", ++count);

            checkout.name = name;
            checkout.paths = paths;
            if (fetch_repository(&checkout, err) < 0)
                return -1;
        }
    }
    return 0;
}
