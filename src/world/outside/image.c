/* What an outside app's sandboxes start from: its image, with the app's own files laid over it. */
#include "world/outside/instance.h"

#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/owned_folder.h"
#include "base/text.h"
#include "dockerfile/build.h"
#include "sandbox/files.h"

#define CONTEXT_PREFIX "app-context-"
#define CHECK_OUTPUT_KEPT 600

static const char *workdir_of(const struct outside_app *app)
{
    const char *own = app->image->config.workdir;
    bool has_own = own && own[0] && !app->image->on_host;

    if (app->server->workdir)
        return app->server->workdir;
    return has_own || app->server->command.count == 0 ? NULL : app->server->app_folder;
}

static const struct network_policy *network_of(const struct outside_app *app)
{
    return app->means->network ? app->means->network : &app->server->network;
}

bool outside_app_is_connected(const struct outside_app *app)
{
    return app->server->host || network_of(app)->mode != NETWORK_NONE;
}

struct sandbox *outside_app_sandbox(const struct outside_app *app, struct checkpoint *origin,
                                    struct error *err)
{
    const struct outside_plan *server = app->server;
    const struct network_policy *network = network_of(app);
    const struct sandbox_spec spec = {
        .image = app->image,
        .limits = server->limits,
        .workdir = workdir_of(app),
        .user = server->user,
        .network = network->mode == NETWORK_NONE ? NULL : network,
    };
    struct sandbox *box = origin ? checkpoint_start_sandbox(origin, app->means->provider, &spec, err)
                                 : sandbox_create(app->means->provider, &spec, err);

    for (size_t i = 0; box && i < sandbox_warnings(box)->count; i++)
        log_warning("%s", sandbox_warnings(box)->items[i]);
    return box;
}

/* A built-in app has no folder, and a build needs one. */
struct context {
    const struct outside_app *app;
    char *path;
    int folder;
};

static int write_context(void *argument, struct error *err)
{
    struct context *context = argument;
    const struct file_tree *files = &context->app->plan->files;
    const char *scratch = context->app->means->settings->scratch;

    owned_folder_sweep(scratch, CONTEXT_PREFIX, remove_tree);
    context->folder = owned_folder_create(scratch, CONTEXT_PREFIX, &context->path, err);
    for (size_t i = 0; context->folder >= 0 && i < files->count; i++) {
        const struct tree_entry *entry = &files->entries[i];

        if ((S_ISDIR(entry->mode) ? make_folders(context->folder, entry->path, 0755, err)
                                  : write_file(context->folder, entry->path, entry->content, entry->size,
                                               entry->mode & 0777, err)) < 0)
            return -1;
    }
    return context->folder < 0 ? -1 : 0;
}

static int remove_context(void *path, struct error *err)
{
    return remove_tree(AT_FDCWD, path, err);
}

static void context_close(struct context *context)
{
    struct error ignored;

    if (context->folder >= 0)
        fiber_offload(remove_context, context->path, &ignored);
    close_fd(&context->folder);
    free(context->path);
}

static int build_image(struct image_store *store, void *argument, struct error *err)
{
    struct outside_app *app = argument;
    const char *folder = app->plan->files.folder;
    AUTO(context_close) struct context context = {app, .folder = -1};

    if (!folder && fiber_offload(write_context, &context, err) < 0)
        return -1;

    const struct build_request request = {.context = folder ? folder : context.path,
                                          .deadline = deadline_in(app->server->build_seconds)};
    AUTO_FREE char *name = dockerfile_build(store, app->means->provider, &request, err);

    if (!name && err->kind != ERROR_CANCELLED && clock_now() >= request.deadline)
        return error_set(err, ERROR_INPUT, "the build took longer than %g s (build_timeout_sec): %s",
                         app->server->build_seconds, err->message);
    app->image = name ? image_store_get_stored(store, name, err) : NULL;
    return app->image ? 0 : -1;
}

static int find_image(struct image_store *store, void *argument, struct error *err)
{
    struct outside_app *app = argument;

    app->image = image_store_get(store, app->server->image ? app->server->image : HOST_IMAGE, err);
    return app->image ? 0 : -1;
}

/* Root makes the two folders, which the server's user might not be able to. */
static int place_files(const struct outside_app *app, struct sandbox *box, struct error *err)
{
    const struct outside_plan *server = app->server;
    const struct file_access as_root = {box, "0", deadline_in(server->data_seconds)};
    const struct file_access as_user = {box, NULL, as_root.deadline};

    if (sandbox_make_folder(&as_root, server->app_folder, 0777, err) < 0 ||
        sandbox_make_folder(&as_root, server->data_folder, 0777, err) < 0 ||
        sandbox_put_tree(&as_user, &app->plan->files, server->app_folder, err) < 0)
        return error_wrap(err, "cannot copy its files into its sandbox");
    return 0;
}

/* Sets `*lack` to what the check printed, if it fails. */
static int run_host_check(const struct outside_app *app, struct sandbox *box, char **lack, struct error *err)
{
    const struct outside_plan *server = app->server;
    AUTO_STRINGS struct string_list argv = {0};
    AUTO_BUFFER struct buffer output = {0};
    AUTO_BUFFER struct buffer printable = {0};
    struct command_result result = {.output.limit = CHECK_OUTPUT_KEPT};

    if (placeholders_expand(&server->host_check, server, server->settings, &argv, err) < 0)
        return -1;
    if (argv.count == 0)
        return 0;

    const struct process_spec command = {.argv = (const char *const *)argv.items};
    int ran = sandbox_run(box, &command, deadline_in(server->start_seconds), &result, err);

    capture_render(&result.output, &output);
    capture_free(&result.output);
    text_append_printable(&printable, buffer_string(&output), output.size);
    if (ran < 0 && err->kind != ERROR_INPUT)
        return -1;
    if (ran < 0)
        *lack = format_string("%s cannot be run: %s", argv.items[0], strerror(err->code));
    else if (result.status != 0 || result.timed_out)
        *lack = printable.size > 0 ? copy_trimmed(printable.data) : copy_string("its host_check failed");
    return 0;
}

/* With `lack`, it also runs the check, and keeps nothing if that fails. */
static int prepare_on(struct outside_app *app, image_work *get_image, char **lack, struct error *err)
{
    if (image_store_job(app->means->images, get_image, app, err) < 0)
        return -1;

    struct sandbox *box = outside_app_sandbox(app, NULL, err);

    if (box && place_files(app, box, err) == 0)
        app->files = checkpoint_take(app->means->checkpoints, box, err);

    int result = !app->files ? -1 : lack ? run_host_check(app, box, lack, err) : 0;

    sandbox_destroy(box);
    if (lack && *lack) {
        checkpoint_release(&app->files);
        image_store_release(app->means->images, take_pointer(&app->image));
    }
    return result;
}

int outside_app_prepare(struct outside_app *app, struct error *err)
{
    const struct outside_plan *server = app->server;
    AUTO_FREE char *lack = NULL;

    if (server->host_check.count == 0)
        return prepare_on(app, server->has_dockerfile && !server->image ? build_image : find_image, NULL,
                          err);
    if (prepare_on(app, find_image, &lack, err) < 0)
        return -1;
    if (!lack)
        return 0;
    if (!server->has_dockerfile)
        return error_set(err, ERROR_INPUT, "it cannot run on this machine: %s", lack);
    log_line("%s runs on an image from its Dockerfile, which is built once: %s", app->plan->name, lack);
    if (prepare_on(app, build_image, NULL, err) < 0)
        return error_wrap(err, "it cannot run on this machine (%s), and its Dockerfile does not build", lack);
    return 0;
}
