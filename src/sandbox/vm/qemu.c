/* QEMU's process. Its monitor is its standard input, and the machine's one port is its standard output. */
#include "sandbox/vm/vm.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/socket.h>

/*
 * A saved machine's clock jumps, which must not look like a fault. Its memory is small beside a host's, so
 * without overcommit it would refuse mappings that other providers allow.
 */
#define KERNEL_ARGUMENTS                                                                 \
    "console=ttyS0 loglevel=2 panic=-1 reboot=t no_timer_check tsc=reliable nowatchdog " \
    "rcupdate.rcu_cpu_stall_suppress=1 cryptomgr.notests audit=0 selinux=0 apparmor=0 "  \
    "sysctl.vm.overcommit_memory=1"

/* A guest that misuses its devices can make QEMU complain without end. */
#define MOST_ERRORS (64 * KIB)

static const char disk_drive[] =
    "if=none,id=disk,format=raw,cache=unsafe,discard=unmap,file.locking=off,file.filename=" VM_DISK;

/* The machine has no network card, display or other device that it could attack. */
static const char *const common_words[] = {
    /* clang-format off */
    "-M", "microvm,memory-backend=ram,rtc=on,pcie=off,usb=off",
    "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
    "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
    "-chardev", "socket,id=monitor,fd=0", "-mon", "chardev=monitor,mode=control",
    "-chardev", "socket,id=port,fd=1",
    "-global", "virtio-mmio.force-legacy=false",
    "-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=port",
    "-drive", disk_drive,
    "-device", "virtio-blk-device,drive=disk",
    /* clang-format on */
};

static void add_option(struct string_list *words, const char *name, char *value)
{
    string_list_add(words, name);
    string_list_add(words, value);
    free(value);
}

static char *describe_memory(const struct qemu_plan *plan)
{
    if (!plan->boots && !plan->memory)
        return format_string("memory-backend-ram,id=ram,size=%" PRIu64 "M", plan->shape.memory);
    return format_string("memory-backend-file,id=ram,size=%" PRIu64 "M,mem-path=%s,share=%s",
                         plan->shape.memory, plan->boots ? VM_MEMORY : plan->memory,
                         plan->boots ? "on" : "off");
}

static void write_words(const struct vm *vm, const struct qemu_plan *plan, struct string_list *words)
{
    string_list_add(words, vm->qemu);
    for (size_t i = 0; i < COUNT_OF(common_words); i++)
        string_list_add(words, common_words[i]);
    add_option(words, "-accel", copy_string(vm->uses_kvm ? "kvm" : "tcg,tb-size=256"));
    add_option(words, "-cpu", copy_string(vm->uses_kvm ? "host" : "max,la57=off"));
    add_option(words, "-smp", format_string("%" PRIu64, plan->shape.cpus));
    add_option(words, "-m", format_string("%" PRIu64 "M", plan->shape.memory));
    add_option(words, "-object", describe_memory(plan));
    add_option(words, "-kernel", copy_string(vm->kernel));
    add_option(words, "-append",
               format_string(KERNEL_ARGUMENTS " tsc_early_khz=%" PRIu64 " -- " KEEPER_MACHINE_ROLE,
                             vm->counter_khz));
    add_option(words, "-initrd", format_string("%s/" VM_INITRAMFS, vm->remote.path));
    add_option(words, "-serial", copy_string(plan->boots ? "file:" VM_CONSOLE : "null"));
    if (!plan->boots)
        add_option(words, "-incoming", copy_string("defer"));
}

int qemu_start(struct qemu *qemu, const struct vm *vm, const struct qemu_plan *plan, int *port,
               struct error *err)
{
    AUTO_STRINGS struct string_list words = {0};
    int ends[2][2] = {{-1, -1}, {-1, -1}};
    bool has_sockets = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends[0]) == 0 &&
                       socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends[1]) == 0;
    AUTO_FD int monitor = ends[0][0];
    AUTO_FD int its_monitor = ends[0][1];
    AUTO_FD int our_port = ends[1][0];
    AUTO_FD int its_port = ends[1][1];

    if (!has_sockets)
        return error_errno(err, "cannot make a socket pair");
    write_words(vm, plan, &words);

    const struct host_program program = {.words = (const char *const *)words.items,
                                         .workdir = plan->folder,
                                         .last_signal = SIGKILL,
                                         .most_errors = MOST_ERRORS};

    if (host_child_start(&qemu->child, &program, its_monitor, its_port, err) < 0)
        return -1;
    qemu->monitor = take_fd(&monitor);
    *port = take_fd(&our_port);
    return 0;
}

struct stopping {
    struct qemu *qemu;
    struct buffer *complaint;
};

static int end_qemu(void *argument, struct error *err)
{
    const struct stopping *job = argument;

    (void)err;
    host_child_end(&job->qemu->child, 0, job->complaint);
    close(job->qemu->monitor);
    return 0;
}

void qemu_stop(struct qemu *qemu, struct buffer *complaint)
{
    struct error ignored;

    if (qemu->child.pid)
        fiber_offload_long(end_qemu, &(struct stopping){qemu, complaint}, &ignored);
}
