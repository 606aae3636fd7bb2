/* Checkpoints on scratch. Each is a layer, and a sandbox that starts from one mounts its whole chain. */
#include "sandbox/checkpoint_state.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/log.h"
#include "base/owned_folder.h"
#include "sandbox/freeze.h"
#include "sandbox/provider.h"

#define FOLDER_PREFIX "checkpoints-"
/* Each layer slows the look-up of a missing file. */
#define LONGEST_CHAIN 8
#define MOST_COPIED_ENTRIES 2000
#define MOST_COPIED_BYTES (16 * MIB)

static int make_keepers_folder(void *argument, struct error *err)
{
    struct checkpoints *keeper = argument;

    owned_folder_sweep(keeper->settings->scratch, FOLDER_PREFIX, remove_tree);
    keeper->folder = owned_folder_create(keeper->settings->scratch, FOLDER_PREFIX, &keeper->path, err);
    return keeper->folder < 0 ? -1 : 0;
}

struct checkpoints *checkpoints_open(const struct settings *settings, const struct identity *identity,
                                     struct catalog_queue *queue, struct error *err)
{
    AUTO_FREE struct checkpoints *keeper = allocate(sizeof *keeper);

    *keeper = (struct checkpoints){.settings = settings, .identity = identity, .queue = queue};
    TAILQ_INIT(&keeper->stored);
    return fiber_offload(make_keepers_folder, keeper, err) < 0 ? NULL : take_pointer(&keeper);
}

static int remove_folder(void *path, struct error *err)
{
    if (remove_tree(AT_FDCWD, path, err) < 0)
        log_warning("%s", err->message);
    return 0;
}

void checkpoints_close(struct checkpoints *keeper)
{
    struct error ignored;

    if (!keeper)
        return;
    for (struct checkpoint *idle = TAILQ_FIRST(&keeper->stored), *next; idle; idle = next) {
        next = TAILQ_NEXT(idle, siblings);
        free(idle->folder);
        free(idle);
    }
    fiber_offload(remove_folder, keeper->path, &ignored);
    close(keeper->folder);
    free(keeper->path);
    free(keeper);
}

struct checkpoint *checkpoint_new(struct checkpoints *keeper, struct checkpoint *parent)
{
    struct checkpoint *checkpoint = allocate(sizeof *checkpoint);

    *checkpoint = (struct checkpoint){.keeper = keeper, .parent = parent, .users = 1};
    checkpoint->folder = format_string("%s/%" PRIu64, keeper->path, ++keeper->made);
    id_generate(checkpoint->id);
    return checkpoint;
}

int checkpoint_make_folder(const struct checkpoint *checkpoint, struct error *err)
{
    int folder = mkdir(checkpoint->folder, 0700) < 0
                     ? -1
                     : open(checkpoint->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return folder < 0 ? error_errno(err, "cannot make %s", checkpoint->folder) : folder;
}

void checkpoint_destroy(struct checkpoint *checkpoint)
{
    struct checkpoint *parent = checkpoint->parent;
    struct error ignored;

    if (checkpoint->is_stored)
        TAILQ_REMOVE(&checkpoint->keeper->stored, checkpoint, siblings);
    (checkpoint->size.entries > MOST_COPIED_ENTRIES ? fiber_offload_long : fiber_offload)(
        remove_folder, checkpoint->folder, &ignored);
    free(checkpoint->folder);
    free(checkpoint);
    checkpoint_release(&parent);
}

void checkpoint_release(struct checkpoint **address)
{
    struct checkpoint *checkpoint = take_pointer(address);

    if (!checkpoint || --checkpoint->users > 0)
        return;
    if (checkpoint->is_stored && !checkpoint->is_broken)
        checkpoint_retire(checkpoint);
    else
        checkpoint_destroy(checkpoint);
}

struct checkpoint *checkpoint_hold(struct checkpoint *checkpoint)
{
    if (checkpoint)
        checkpoint->users++;
    return checkpoint;
}

static size_t chain_length(const struct checkpoint *checkpoint)
{
    return checkpoint ? 1 + chain_length(checkpoint->parent) : 0;
}

static int copy_chain(const struct checkpoint *checkpoint, struct change_writer *writer, struct error *err)
{
    if (!checkpoint)
        return 0;
    if (copy_chain(checkpoint->parent, writer, err) < 0)
        return -1;

    AUTO_FD int layer = open(checkpoint->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (layer < 0)
        return error_errno(err, "cannot open %s", checkpoint->folder);
    return changes_walk(layer, NULL, checkpoint->keeper->identity, change_writer_sink(writer), err);
}

static int begin_layer(void *argument, struct error *err)
{
    struct taking *job = argument;

    job->folder = checkpoint_make_folder(job->checkpoint, err);
    if (job->folder < 0)
        return -1;
    job->writer = change_writer_new(job->folder, job->checkpoint->keeper->identity);
    return job->checkpoint->parent ? 0 : copy_chain(job->box->origin, job->writer, err);
}

int taking_copy(void *argument, struct error *err)
{
    struct taking *job = argument;

    if ((!job->writer && begin_layer(job, err) < 0) ||
        sandbox_walk_changes(job->box, change_writer_sink(job->writer), err) < 0)
        return -1;
    return change_writer_finish(job->writer, &job->checkpoint->size, err);
}

int taking_begin(struct taking *job, struct checkpoints *keeper, struct sandbox *box, struct error *err)
{
    bool flattens = chain_length(box->origin) >= LONGEST_CHAIN;

    *job = (struct taking){checkpoint_new(keeper, flattens ? NULL : checkpoint_hold(box->origin)), box,
                           .folder = -1};
    /* The chain cannot change, so the sandbox need not be still while that is copied. */
    return flattens ? fiber_offload_long(begin_layer, job, err) : 0;
}

void taking_end(struct taking *job)
{
    change_writer_free(&job->writer);
    close_fd(&job->folder);
    checkpoint_release(&job->checkpoint);
}

struct checkpoint *checkpoint_take(struct checkpoints *keeper, struct sandbox *box, struct error *err)
{
    AUTO(taking_end) struct taking job = {.folder = -1};
    int result = taking_begin(&job, keeper, box, err);

    if (result == 0 && (result = sandbox_freeze(box, err)) >= 0) {
        result = fiber_offload_long(taking_copy, &job, err);
        sandbox_thaw(box);
    }
    if (result >= 0)
        return take_pointer(&job.checkpoint);
    error_prefix(err, "cannot make a checkpoint");
    return NULL;
}

/*
 * Only real root's overlay can rename a folder of a lower layer. For other users, a small chain is copied
 * into the writable layer, so that the new sandbox can do all that the old one could.
 */
static bool is_better_copied(const struct checkpoint *origin)
{
    struct change_size size = {0};

    for (const struct checkpoint *layer = origin; layer; layer = layer->parent) {
        size.entries += layer->size.entries;
        size.bytes += layer->size.bytes;
    }
    return origin && origin->keeper->identity->mode != IDENTITY_ROOT && size.entries <= MOST_COPIED_ENTRIES &&
           size.bytes <= MOST_COPIED_BYTES;
}

struct filling {
    const struct identity *identity;
    const struct checkpoint *copied;
    const struct addition *addition;
};

static int fill_writable_layer(void *argument, int folder, struct error *err)
{
    const struct filling *job = argument;
    AUTO_CHANGE_WRITER struct change_writer *writer = change_writer_new(folder, job->identity);

    if (copy_chain(job->copied, writer, err) < 0 ||
        (job->addition && job->addition->write(job->addition->argument, writer, err) < 0))
        return -1;
    return change_writer_finish(writer, NULL, err);
}

static void list_layers(const struct checkpoint *checkpoint, struct string_list *layers)
{
    if (checkpoint) {
        list_layers(checkpoint->parent, layers);
        string_list_add(layers, checkpoint->folder);
    }
}

struct sandbox *checkpoints_start_over(struct checkpoints *keeper, struct checkpoint *origin,
                                       const struct addition *addition, struct provider *provider,
                                       const struct sandbox_spec *spec, struct error *err)
{
    bool copies = provider->type->is_remote || is_better_copied(origin);
    struct filling filling = {keeper->identity, copies ? origin : NULL, addition};
    struct checkpoint *mounted = filling.copied ? NULL : origin;
    AUTO_STRINGS struct string_list layers = {0};
    const struct sandbox_start start = {&layers, filling.copied || addition ? fill_writable_layer : NULL,
                                        &filling};
    struct sandbox_spec own = *spec;

    list_layers(mounted, &layers);
    own.start = &start;

    struct sandbox *box = sandbox_create(provider, &own, err);

    if (box)
        box->origin = checkpoint_hold(mounted);
    return box;
}

struct sandbox *checkpoint_start_sandbox(struct checkpoint *checkpoint, struct provider *provider,
                                         const struct sandbox_spec *spec, struct error *err)
{
    return checkpoints_start_over(checkpoint->keeper, checkpoint, NULL, provider, spec, err);
}
