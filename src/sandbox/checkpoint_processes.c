/*
 * A checkpoint of processes is no layer. Its folder has what the provider saved, and its parent has the files
 * of the same moment, so it is stored, loaded and collected as one more link of the chain.
 */
#include "sandbox/checkpoint_state.h"

#include "base/file.h"
#include "sandbox/provider.h"

#define NOTE_FILE "note"
#define LARGEST_NOTE GIB

int checkpoints_can_keep_processes(struct provider *provider, struct error *err)
{
    if (!provider->type->check_dumping)
        return error_set(err, ERROR_INPUT, "the provider %s cannot keep processes", provider->name);
    return provider->type->check_dumping(provider, NULL, err);
}

struct noting {
    const struct checkpoint *checkpoint;
    struct buffer *note;
};

static int write_note(void *argument, struct error *err)
{
    const struct noting *job = argument;
    AUTO_FD int folder = checkpoint_make_folder(job->checkpoint, err);

    return folder < 0 ? -1 : write_file(folder, NOTE_FILE, job->note->data, job->note->size, 0600, err);
}

static int read_note(void *argument, struct error *err)
{
    const struct noting *job = argument;
    AUTO_FREE char *path = format_string("%s/" NOTE_FILE, job->checkpoint->folder);

    return read_file(AT_FDCWD, path, LARGEST_NOTE, job->note, err);
}

struct checkpoint *checkpoint_take_processes(struct checkpoints *keeper, struct sandbox *box,
                                             struct buffer *note, struct error *err)
{
    AUTO(taking_end) struct taking files = {.folder = -1};

    if (taking_begin(&files, keeper, box, err) < 0)
        return NULL;

    AUTO_CHECKPOINT struct checkpoint *checkpoint = checkpoint_new(keeper, files.checkpoint);
    const struct process_dump dump = {checkpoint->folder, taking_copy, &files, &checkpoint->size.bytes};

    files.checkpoint->users++;
    if (fiber_offload(write_note, &(struct noting){checkpoint, note}, err) < 0 ||
        box->provider->type->dump(box, &dump, err) < 0)
        return NULL;
    return take_pointer(&checkpoint);
}

struct sandbox *checkpoint_restore_processes(struct checkpoint *checkpoint, struct provider *provider,
                                             const struct sandbox_spec *spec, struct buffer *note,
                                             struct error *err)
{
    struct sandbox_spec own = *spec;

    own.processes = checkpoint->folder;
    if (checkpoints_can_keep_processes(provider, err) < 0 ||
        fiber_offload(read_note, &(struct noting){checkpoint, note}, err) < 0)
        return NULL;
    return checkpoint_start_sandbox(checkpoint->parent, provider, &own, err);
}

struct checkpoint *checkpoint_files(const struct checkpoint *processes)
{
    return processes->parent;
}
