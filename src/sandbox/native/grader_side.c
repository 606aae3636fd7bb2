/* What the host does in a graded sandbox's folders. All of it blocks. */
#include "sandbox/native/native.h"

#include <string.h>

#include "base/file.h"
#include "sandbox/native/lures.h"
#include "sandbox/native/replaced.h"
#include "sandbox/native/staging.h"

int native_open_part(struct sandbox *base, const char *part, struct error *err)
{
    struct native_sandbox *box = (struct native_sandbox *)base;

    return berth_open(&box->native->berths, box->berth, part, err);
}

/* The grader that it was for may have moved it, or put links on its way. */
static void unstage(int tests, const char *path)
{
    const char *slash = strrchr(path, '/');
    AUTO_FREE char *parent = slash ? copy_bytes(path, (size_t)(slash - path)) : copy_string(".");
    AUTO_FD int folder = open_beneath(tests, parent, O_PATH | O_DIRECTORY, 0);

    if (folder >= 0)
        unlinkat(folder, slash ? slash + 1 : path, 0);
}

/* What one grader left there must not pass for the next one's verdict. */
static int clear_verdicts(struct sandbox *base, struct error *err)
{
    AUTO_FD int folder = native_open_part(base, VERDICT_FOLDER, err);

    return folder < 0 ? -1 : empty_folder(folder, ".", err);
}

int native_admit_grader(struct sandbox *base, const struct file_tree *tests, struct error *err)
{
    struct native_sandbox *box = (struct native_sandbox *)base;

    if (base->was_graded && clear_verdicts(base, err) < 0)
        return -1;
    watchdog_lend(box->native->watchdog, &box->watch, box->lodger.limits.disk + file_tree_size(tests));
    if (tests->count == 0 && base->staged_tests.count == 0)
        return 0;

    AUTO_FD int folder = native_open_part(base, TESTS_FOLDER, err);

    for (size_t i = 0; folder >= 0 && i < base->staged_tests.count; i++)
        unstage(folder, base->staged_tests.items[i]);
    return folder < 0 ? -1 : stage_tree(folder, tests, box->native->identity, err);
}

void native_dismiss_graders(struct sandbox *base, uint64_t spent, uint64_t used)
{
    struct native_sandbox *box = (struct native_sandbox *)base;

    watchdog_take_back(box->native->watchdog, &box->watch, spent, used);
}

int native_find_traces(struct sandbox *base, bool before_grading, struct traces *traces, struct error *err)
{
    struct native_sandbox *box = (struct native_sandbox *)base;
    AUTO_FD int upper = native_open_part(base, UPPER_FOLDER, err);

    if (upper < 0)
        return -1;
    /* First, so that a process which ends during the scans still counts. */
    if (before_grading)
        traces->left_running = census_has_commands(box->tenancy.proc, box->tenancy.pid);
    list_replaced(upper, box->image, environment_get(&base->env, "PATH"), &traces->replaced);
    if (!before_grading)
        return 0;

    AUTO_FREE char *path = format_string("%d/root", box->tenancy.pid);
    AUTO_FD int root = openat(box->tenancy.proc, path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (root < 0)
        return error_set(err, ERROR_LOST, "the sandbox ended before it was graded (%s)", strerror(errno));
    remove_lures(upper, root, &box->volume_targets, &traces->removed_links);
    return 0;
}

int native_read_verdict(struct sandbox *base, const struct verdict_query *query, struct error *err)
{
    AUTO_FD int folder = native_open_part(base, VERDICT_FOLDER, err);

    if (folder < 0)
        return -1;
    for (const char *const *name = query->names; *name; name++) {
        AUTO_FD int fd = openat(folder, *name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        struct stat status;

        if (fd < 0 && errno == ENOENT)
            continue;
        *query->found = *name;
        if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == EIO))
            return error_errno(err, "cannot open %s", *name);
        if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
            return error_set(err, ERROR_INPUT, "%s is not a regular file", *name);
        return read_all(fd, query->limit, query->content, err) < 0 ? error_wrap(err, "%s", *name) : 0;
    }
    return 0;
}
