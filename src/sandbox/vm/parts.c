/* Finding what a virtual machine is made from. */
#include "sandbox/vm/vm.h"

#include <glob.h>

#include "base/file.h"
#include "base/log.h"
#include "base/path.h"
#include "base/text.h"

#define QEMU "qemu-system-x86_64"
#define READINGS 16
#define MEASURING_MICROSECONDS 20000
#define KERNEL_PREFIX "vmlinuz-"
#define KERNEL_ADVICE "install linux-image-cloud-amd64, or set providers.vm.kernel"

static char *find_tool(const char *name, const char *fallback, const char *advice, struct error *err)
{
    char *path = host_program_find(name);

    if (!path && fallback)
        path = host_program_find(fallback);
    if (path && path[0] == '/')
        return path;
    free(path);
    error_fill(err, ERROR_INPUT, "the provider vm needs the program %s; %s", name, advice);
    return NULL;
}

/* A cloud kernel has few drivers, and boots soonest. */
static char *newest_kernel(void)
{
    static const char *const patterns[] = {"/boot/" KERNEL_PREFIX "*-cloud-*", "/boot/" KERNEL_PREFIX "*"};
    char *newest = NULL;

    for (size_t i = 0; !newest && i < COUNT_OF(patterns); i++) {
        glob_t found = {0};
        const char *best = NULL;

        glob(patterns[i], 0, NULL, &found);
        for (size_t j = 0; j < found.gl_pathc; j++) {
            if (!best || strverscmp(found.gl_pathv[j], best) > 0)
                best = found.gl_pathv[j];
        }
        newest = copy_string(best);
        globfree(&found);
    }
    return newest;
}

/* Where a package has them, installed or only unpacked. NULL suits a kernel that has its drivers built in. */
static char *modules_beside(const char *kernel)
{
    static const char *const places[] = {"lib", "usr/lib"};
    const char *name = path_last_name(kernel);

    for (size_t i = 0; starts_with(name, KERNEL_PREFIX) && i < COUNT_OF(places); i++) {
        AUTO_FREE char *path = format_string("%.*s../%s/modules/%s", (int)(name - kernel), kernel, places[i],
                                             name + strlen(KERNEL_PREFIX));

        if (access(path, F_OK) == 0)
            return take_pointer(&path);
    }
    return NULL;
}

struct reading {
    int64_t clock;
    uint64_t counter;
};

/* The closest pair of several, since the thread may be put aside between the two. */
static struct reading read_counter(void)
{
    struct reading best = {0};

#ifdef __x86_64__
    for (int64_t i = 0, least = INT64_MAX; i < READINGS; i++) {
        const struct reading next = {clock_now(), __builtin_ia32_rdtsc()};
        int64_t gap = clock_now() - next.clock;

        if (gap < least) {
            least = gap;
            best = next;
        }
    }
#endif
    return best;
}

/* An emulated kernel on a busy host fails to measure this, and then never boots. */
static uint64_t measure_counter(void)
{
    struct reading first = read_counter();

    usleep(MEASURING_MICROSECONDS);

    struct reading last = read_counter();

    return (uint64_t)((double)(last.counter - first.counter) * MILLISECOND /
                      (double)(last.clock - first.clock));
}

static int choose_accelerator(struct vm *vm, const char *wanted, struct error *err)
{
    if (wanted && strcmp(wanted, "tcg") == 0)
        return 0;
    vm->uses_kvm = access("/dev/kvm", R_OK | W_OK) == 0;
    if (!vm->uses_kvm && wanted)
        return error_errno(err, "providers.vm.accelerator is \"kvm\", but /dev/kvm cannot be used");
    if (!vm->uses_kvm)
        log_warning(
            "/dev/kvm cannot be used (%s), so virtual machines are emulated, which is many times slower",
            strerror(errno));
    return 0;
}

int vm_gather_parts(struct vm *vm, struct error *err)
{
    const struct provider_settings *settings = &vm->remote.base.settings->providers;
    AUTO_BUFFER struct buffer initramfs = {0};

#ifndef __x86_64__
    return error_set(err, ERROR_INPUT, "the provider vm needs an x86-64 machine");
#endif
    vm->qemu = find_tool(settings->vm.qemu ? settings->vm.qemu : QEMU, NULL,
                         "install qemu-system-x86, or set providers.vm.qemu", err);
    vm->mke2fs = vm->qemu ? find_tool("mke2fs", "/sbin/mke2fs", "install e2fsprogs", err) : NULL;
    if (!vm->mke2fs)
        return -1;
    vm->kernel = settings->vm.kernel ? copy_string(settings->vm.kernel) : newest_kernel();
    if (!vm->kernel)
        return error_set(err, ERROR_INPUT,
                         "the provider vm needs a kernel, and /boot has none; " KERNEL_ADVICE);
    if (access(vm->kernel, R_OK) < 0)
        return error_set(err, ERROR_INPUT, "the provider vm cannot read the kernel %s (%s); " KERNEL_ADVICE,
                         vm->kernel, strerror(errno));

    AUTO_FREE char *modules =
        settings->vm.modules ? copy_string(settings->vm.modules) : modules_beside(vm->kernel);

    if (choose_accelerator(vm, settings->vm.accelerator, err) < 0 ||
        initramfs_pack(modules, &initramfs, err) < 0)
        return -1;
    vm->counter_khz = vm->uses_kvm ? 0 : measure_counter();
    return write_file(vm->remote.folder, VM_INITRAMFS, initramfs.data, initramfs.size, 0600, err);
}
