/*
 * The vm provider: a QEMU micro-VM for each sandbox, whose init is the keeper.
 *
 * One machine of each shape boots, and is saved. Each sandbox's machine maps that one's memory privately and
 * loads the state of its devices, so it starts without booting and shares the pages that it has not changed.
 */
#pragma once

#include "base/host_program.h"
#include "sandbox/remote/remote.h"

/* In the provider's folder. */
#define VM_INITRAMFS "initramfs"
/* In the folder of a machine, or of a saved one. */
#define VM_DISK "disk"
#define VM_STATE "state"
#define VM_MEMORY "memory"
#define VM_CONSOLE "console"

struct vm_shape {
    uint64_t memory; /* MiB, as is the next. */
    uint64_t disk;
    uint64_t cpus;
};

struct warm_machine {
    struct warm_machine *next;
    struct vm_shape shape;
    char *folder;
    bool is_booting;
    bool is_ready;
};

struct vm {
    struct remote_provider remote;
    char *qemu;
    char *mke2fs;
    char *kernel;
    bool uses_kvm;
    uint64_t counter_khz; /* Without KVM: the rate of the time stamp counter, which is the host's. */
    struct warm_machine *warm;
    struct condition has_booted;
};

/* Finds the programs and the kernel, and writes VM_INITRAMFS. Blocks. */
int vm_gather_parts(struct vm *vm, struct error *err);
/* Appends an initramfs with the keeper, and those of the modules beneath `modules` that it needs. Blocks. */
int initramfs_pack(const char *modules, struct buffer *archive, struct error *err);

/* Boots one if need be. The provider owns it. */
const struct warm_machine *vm_warm_machine(struct vm *vm, struct vm_shape shape, struct error *err);

/* A zeroed struct is not running. */
struct qemu {
    struct host_child child;
    int monitor;
};

struct qemu_plan {
    struct vm_shape shape;
    const char *folder; /* It has VM_DISK. */
    bool boots;         /* Into VM_MEMORY there. Otherwise it waits for qemu_load(). */
    const char *memory; /* A warm machine's, relative to the folder. Or NULL. */
};

/* Gives the host's end of the machine's port. */
int qemu_start(struct qemu *qemu, const struct vm *vm, const struct qemu_plan *plan, int *port,
               struct error *err);
void qemu_stop(struct qemu *qemu, struct buffer *complaint);

/* The rest blocks. Call the first once, before any other. */
int qemu_greet(struct qemu *qemu, struct error *err);
/* VM_STATE in `folder` leaves out the memory of a machine that `is_warm`. Saving leaves it stopped. */
int qemu_save(struct qemu *qemu, const char *folder, bool is_warm, uint64_t *size, struct error *err);
int qemu_load(struct qemu *qemu, const char *folder, bool is_warm, struct error *err);
int qemu_resume(struct qemu *qemu, struct error *err);
