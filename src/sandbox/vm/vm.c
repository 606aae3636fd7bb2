#include "sandbox/vm/vm.h"

#include <math.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/json.h"
#include "base/path.h"

/* For the kernel and the keeper, beside a share for the kernel's tables. */
#define SPARE_MEMORY (160 * MIB)
#define TABLES_SHARE 32
/* A grader has an allowance of its own. */
#define SPARE_DISK GIB
#define DISK_ALLOWANCES 2
#define USUAL_CPUS 2

#define DESCRIPTION "machine.json"
#define DESCRIPTION_VERSION 1

struct vm_sandbox {
    struct remote_sandbox remote;
    struct vm_shape shape;
    struct qemu qemu;
};

static struct vm_shape shape_for(const struct resource_limits *limits)
{
    double cpus = fmin(limits->cpus > 0 ? ceil(limits->cpus) : USUAL_CPUS, uv_available_parallelism());

    return (struct vm_shape){
        .memory = (limits->memory / MIB + limits->memory / TABLES_SHARE / MIB) + SPARE_MEMORY / MIB,
        .disk = DISK_ALLOWANCES * (limits->disk / MIB) + SPARE_DISK / MIB,
        .cpus = (uint64_t)cpus,
    };
}

static int copy_disk(const char *from, const char *to, uint64_t *size, struct error *err)
{
    AUTO_FREE char *source_path = format_string("%s/" VM_DISK, from);
    AUTO_FREE char *target_path = format_string("%s/" VM_DISK, to);
    AUTO_FD int source = open(source_path, O_RDONLY | O_CLOEXEC);
    AUTO_FD int target = source < 0 ? -1 : open(target_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct stat status;

    if (target < 0 || fstat(source, &status) < 0)
        return error_errno(err, "cannot copy %s", source_path);
    *size += (uint64_t)status.st_blocks * DEV_BSIZE;
    return copy_file_content(source, target, status.st_size, err);
}

struct starting {
    struct vm_sandbox *box;
    const char *saved; /* The folder of the machine that it is a copy of. */
    bool is_warm;
};

static int read_description(const struct starting *job, struct error *err)
{
    AUTO_FREE char *path = format_string("%s/" DESCRIPTION, job->saved);
    AUTO_JSON json_t *description = json_load_file(path, 0, NULL);
    json_int_t numbers[4];

    if (json_unpack(description, "{s:I,s:I,s:I,s:I}", "version", &numbers[0], "memory", &numbers[1], "disk",
                    &numbers[2], "cpus", &numbers[3]) < 0 ||
        numbers[0] != DESCRIPTION_VERSION)
        return error_set(err, ERROR_INPUT, "its processes were not saved by the provider vm");
    job->box->shape = (struct vm_shape){(uint64_t)numbers[1], (uint64_t)numbers[2], (uint64_t)numbers[3]};
    return 0;
}

static int lay_out(void *argument, struct error *err)
{
    const struct starting *job = argument;

    if (!job->is_warm && read_description(job, err) < 0)
        return -1;
    return copy_disk(job->saved, job->box->remote.folder, &(uint64_t){0}, err);
}

static int bring_up(void *argument, struct error *err)
{
    const struct starting *job = argument;
    struct qemu *qemu = &job->box->qemu;

    if (qemu_greet(qemu, err) < 0 || qemu_load(qemu, job->saved, job->is_warm, err) < 0)
        return -1;
    return qemu_resume(qemu, err);
}

static int start_machine(struct remote_sandbox *base, const struct sandbox_spec *spec, struct error *err)
{
    struct vm_sandbox *box = (struct vm_sandbox *)base;
    struct vm *vm = (struct vm *)base->remote;
    struct starting job = {box, spec->processes, .is_warm = !spec->processes};
    AUTO_FREE char *memory = NULL;

    if (job.is_warm) {
        box->shape = shape_for(&spec->limits);

        const struct warm_machine *warm = vm_warm_machine(vm, box->shape, err);

        if (!warm)
            return -1;
        job.saved = warm->folder;
        memory = format_string("../%s/" VM_MEMORY, path_last_name(warm->folder));
    }
    if (fiber_offload_long(lay_out, &job, err) < 0 ||
        qemu_start(&box->qemu, vm, &(struct qemu_plan){box->shape, base->folder, .memory = memory},
                   &base->lanes.input, err) < 0)
        return -1;
    base->lanes.output = base->lanes.input;
    return fiber_offload_long(bring_up, &job, err);
}

static void stop_machine(struct remote_sandbox *base, struct buffer *complaint)
{
    qemu_stop(&((struct vm_sandbox *)base)->qemu, complaint);
}

static const struct computer_type machines = {
    .sandbox_size = sizeof(struct vm_sandbox), .is_near = true, .start = start_machine, .stop = stop_machine};

struct saving {
    struct vm_sandbox *box;
    const struct process_dump *dump;
};

static int write_description(const struct saving *job, struct error *err)
{
    const struct vm_shape *shape = &job->box->shape;
    AUTO_FREE char *path = format_string("%s/" DESCRIPTION, job->dump->folder);
    AUTO_JSON json_t *description =
        json_pack("{s:i,s:I,s:I,s:I}", "version", DESCRIPTION_VERSION, "memory", (json_int_t)shape->memory,
                  "disk", (json_int_t)shape->disk, "cpus", (json_int_t)shape->cpus);
    AUTO_FREE char *text = json_to_string(description);

    return write_file(AT_FDCWD, path, text, strlen(text), 0600, err);
}

static int save_frozen(const struct saving *job, struct error *err)
{
    const struct process_dump *dump = job->dump;
    struct vm_sandbox *box = job->box;
    struct error failure;

    if (remote_ask(&box->remote, CALL_FREEZE, NULL, NULL, err) < 0 ||
        dump->copy_files(dump->argument, err) < 0 || write_description(job, err) < 0 ||
        remote_ask(&box->remote, CALL_HUSH, NULL, NULL, err) < 0)
        return -1;

    bool is_saved = qemu_save(&box->qemu, dump->folder, false, dump->size, err) == 0 &&
                    copy_disk(box->remote.folder, dump->folder, dump->size, err) == 0;

    return qemu_resume(&box->qemu, is_saved ? err : &failure) == 0 && is_saved ? 0 : -1;
}

static int save_machine(void *argument, struct error *err)
{
    const struct saving *job = argument;
    struct remote_sandbox *box = &job->box->remote;
    struct error failure;

    /* A call that was on its way would be in each copy. */
    pthread_mutex_lock(&box->calling);

    int saved = save_frozen(job, err);
    int woken = remote_wake(box, saved < 0 ? &failure : err);

    pthread_mutex_unlock(&box->calling);
    return saved < 0 ? -1 : woken;
}

struct shielded_saving {
    struct saving saving;
    struct error *err;
    int result;
};

static void save_to_the_end(void *argument)
{
    struct shielded_saving *job = argument;

    job->result = fiber_offload_long(save_machine, &job->saving, job->err);
}

/* In a fiber of its own, since a machine that was left half way could not go on. */
static int dump_machine(struct sandbox *base, const struct process_dump *dump, struct error *err)
{
    struct shielded_saving job = {{(struct vm_sandbox *)base, dump}, err, 0};

    fiber_join(fiber_start(save_to_the_end, &job));
    return job.result;
}

static int allow_dumping(struct provider *provider, const char **program, struct error *err)
{
    (void)err;
    if (program)
        *program = ((struct vm *)provider)->qemu;
    return 0;
}

static void close_vm(struct provider *base)
{
    struct vm *vm = (struct vm *)base;

    for (struct warm_machine *warm; (warm = vm->warm); free(warm)) {
        vm->warm = warm->next;
        free(warm->folder);
    }
    remote_provider_close(&vm->remote);
    free(vm->qemu);
    free(vm->mke2fs);
    free(vm->kernel);
    free(vm);
}

static int gather(void *vm, struct error *err)
{
    return vm_gather_parts(vm, err);
}

static struct provider *open_vm(const char *name, const struct settings *settings,
                                const struct identity *identity, struct error *err)
{
    struct vm *vm = allocate(sizeof *vm);

    (void)name;
    vm->remote.base.type = &vm_provider;
    vm->remote.computers = &machines;
    if (remote_provider_open(&vm->remote, settings, identity, err) == 0 &&
        fiber_offload_long(gather, vm, err) == 0)
        return &vm->remote.base;
    close_vm(&vm->remote.base);
    return NULL;
}

const struct provider_type vm_provider = {
    .name = "vm",
    .open = open_vm,
    .close = close_vm,
    .check_dumping = allow_dumping,
    .dump = dump_machine,
    REMOTE_OPERATIONS,
};
