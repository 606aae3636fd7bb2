/* Booting the machine that all of its shape are copied from. */
#include "sandbox/vm/vm.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/text.h"

#define BOOT_SECONDS 300
#define CONSOLE_SHOWN 600

struct booting {
    const struct vm *vm;
    const struct warm_machine *warm;
    struct qemu qemu;
    int port;
};

/* Next to nothing is written, so that each machine's copy is quick. */
static int format_disk(void *argument, struct error *err)
{
    static const char features[] = "none,extent,ext_attr,dir_index,dir_nlink,filetype,flex_bg,huge_file,"
                                   "large_file,extra_isize,sparse_super,sparse_super2,uninit_bg";
    const struct booting *job = argument;
    AUTO_FREE char *size = format_string("%" PRIu64 "M", job->warm->shape.disk);
    const struct host_program program = {
        /* clang-format off */
        .words = (const char *[]){job->vm->mke2fs, "-q", "-F", "-t", "ext4", "-b", "4096", "-I", "256",
                                  "-m", "0", "-O", features, "-E", "lazy_itable_init=1,num_backup_sb=0",
                                  VM_DISK, size, NULL},
        /* clang-format on */
        .workdir = job->warm->folder,
    };

    if (remove_tree(AT_FDCWD, job->warm->folder, err) < 0 ||
        make_folders(AT_FDCWD, job->warm->folder, 0700, err) < 0)
        return -1;

    AUTO_FREE char *said = host_program_run(&program, err);

    return said ? 0 : -1;
}

static int fail_with_console(const struct booting *job, struct error *err)
{
    AUTO_FREE char *path = format_string("%s/" VM_CONSOLE, job->warm->folder);
    AUTO_BUFFER struct buffer console = {0};
    struct error ignored;

    read_file(AT_FDCWD, path, MIB, &console, &ignored);

    AUTO_FREE char *said = copy_trimmed(buffer_string(&console));

    if (*said && err->kind != ERROR_CANCELLED)
        error_fill(err, err->kind, "%s: %.*s", err->message, CONSOLE_SHOWN, said);
    return -1;
}

static int save_when_booted(void *argument, struct error *err)
{
    struct booting *job = argument;
    AUTO_BUFFER struct buffer said = {0};

    if (qemu_greet(&job->qemu, err) < 0 ||
        read_preamble(job->port, KEEPER_BOOTED, strlen(KEEPER_BOOTED), BOOT_SECONDS, &said, err) < 0)
        return fail_with_console(job, err);
    return qemu_save(&job->qemu, job->warm->folder, true, &(uint64_t){0}, err);
}

static int boot(const struct vm *vm, const struct warm_machine *warm, struct error *err)
{
    const struct qemu_plan plan = {warm->shape, warm->folder, .boots = true};
    struct booting job = {vm, warm, .port = -1};
    AUTO_BUFFER struct buffer complaint = {0};

    if (fiber_offload_long(format_disk, &job, err) < 0 ||
        qemu_start(&job.qemu, vm, &plan, &job.port, err) < 0)
        return -1;

    int result = fiber_offload_long(save_when_booted, &job, err);

    qemu_stop(&job.qemu, &complaint);
    close(job.port);
    if (result < 0 && complaint.size > 0)
        error_fill(err, err->kind, "%s: %s", err->message, complaint.data);
    return result < 0 ? error_wrap(err, "cannot boot %s", vm->kernel) : 0;
}

static struct warm_machine *find_or_add(struct vm *vm, struct vm_shape shape)
{
    size_t count = 0;

    for (struct warm_machine *warm = vm->warm; warm; warm = warm->next, count++) {
        if (memcmp(&warm->shape, &shape, sizeof shape) == 0)
            return warm;
    }

    struct warm_machine *added = allocate(sizeof *added);

    *added = (struct warm_machine){vm->warm, shape,
                                   .folder = format_string("%s/warm-%zu", vm->remote.path, count)};
    return vm->warm = added;
}

const struct warm_machine *vm_warm_machine(struct vm *vm, struct vm_shape shape, struct error *err)
{
    struct warm_machine *warm = find_or_add(vm, shape);

    while (warm->is_booting) {
        if (condition_wait(&vm->has_booted, NO_DEADLINE, err) < 0)
            return NULL;
    }
    if (!warm->is_ready) {
        warm->is_booting = true;
        warm->is_ready = boot(vm, warm, err) == 0;
        warm->is_booting = false;
        condition_wake_all(&vm->has_booted);
    }
    return warm->is_ready ? warm : NULL;
}
