/* The keeper as the init of a virtual machine: booting, and being copied. */
#include "sandbox/remote/keeper/keeper.h"

#include <linux/random.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/text.h"
#include "sandbox/native/native.h"

#define DISK "/dev/vda"
#define DISK_PLACE "/disk"
#define PORTS "/sys/class/virtio-ports"
#define DEVICE_PATIENCE_SECONDS 60
#define FREEZE_PATIENCE_SECONDS 60
#define LOOK_AGAIN_MILLISECONDS 2
#define OPEN_FILES 1048576

static int load_modules(struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};

    if (list_folder(AT_FDCWD, "/" KEEPER_MODULES, &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = format_string("/" KEEPER_MODULES "/%s", names.items[i]);
        AUTO_FD int module = open(path, O_RDONLY | O_CLOEXEC);

        if (syscall(SYS_finit_module, module, "", 0) < 0 && errno != EEXIST)
            return error_errno(err, "cannot load the module %s", names.items[i]);
        unlink(path);
    }
    return 0;
}

static int mount_at(const char *source, const char *path, const char *type, const char *options,
                    struct error *err)
{
    mkdir(path, 0755);
    return mount(source, path, type, MS_NOATIME, options) < 0 ? error_errno(err, "cannot mount %s", path) : 0;
}

static bool look_again(deadline_t deadline)
{
    poll(NULL, 0, LOOK_AGAIN_MILLISECONDS);
    return clock_now() < deadline;
}

/* The launcher pivots, which nothing can do from an initramfs. */
static int enter_disk(struct error *err)
{
    deadline_t deadline = deadline_in(DEVICE_PATIENCE_SECONDS);

    if (mount_at("dev", "/dev", "devtmpfs", NULL, err) < 0)
        return -1;
    while (access(DISK, F_OK) < 0 && look_again(deadline))
        continue;
    if (mount_at(DISK, DISK_PLACE, "ext4", "noinit_itable,nobarrier,discard", err) < 0)
        return -1;
    if (chdir(DISK_PLACE) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
        chdir("/") < 0)
        return error_errno(err, "cannot make the disk the root");
    if (mount_at("dev", "/dev", "devtmpfs", NULL, err) < 0 ||
        mount_at("proc", "/proc", "proc", NULL, err) < 0 || mount_at("sys", "/sys", "sysfs", NULL, err) < 0 ||
        mount_at("cgroup", "/sys/fs/cgroup", "cgroup2", NULL, err) < 0)
        return -1;
    return mkdir("keeper", 0700) < 0 || chdir("keeper") < 0 ? error_errno(err, "cannot write to the disk")
                                                            : 0;
}

/* Until the host's end is known to be open, reading would find the end of the stream. */
static int open_connected_port(void)
{
    AUTO_DIR DIR *ports = open_folder(AT_FDCWD, PORTS);
    const struct dirent *entry = ports ? next_entry(ports) : NULL;
    AUTO_FREE char *path = entry ? format_string("/dev/%s", entry->d_name) : NULL;
    AUTO_FD int port = path ? open(path, O_RDWR | O_CLOEXEC) : -1;

    return port >= 0 && poll(&(struct pollfd){.fd = port}, 1, 0) == 0 ? take_fd(&port) : -1;
}

int machine_boot(struct error *err)
{
    int port;

    setrlimit(RLIMIT_NOFILE, &(struct rlimit){OPEN_FILES, OPEN_FILES});
    if (load_modules(err) < 0 || enter_disk(err) < 0)
        return -1;
    for (deadline_t deadline = deadline_in(DEVICE_PATIENCE_SECONDS); (port = open_connected_port()) < 0;) {
        if (!look_again(deadline))
            return error_set(err, ERROR_SYSTEM, "the kernel found no virtio port");
    }
    return port;
}

int machine_take_moment(const struct keeper_moment *moment, struct error *err)
{
    const struct timespec now = {moment->wall / 1000, moment->wall % 1000 * MILLISECOND};
    AUTO_FREE struct rand_pool_info *entropy = allocate(sizeof *entropy + sizeof moment->seed);
    AUTO_FD int random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);

    entropy->entropy_count = 8 * sizeof moment->seed;
    entropy->buf_size = sizeof moment->seed;
    memcpy(entropy->buf, moment->seed, sizeof moment->seed);
    if (ioctl(random, RNDADDENTROPY, entropy) < 0 || ioctl(random, RNDRESEEDCRNG) < 0)
        return error_errno(err, "cannot seed the kernel's randomness");
    return clock_settime(CLOCK_REALTIME, &now) < 0 ? error_errno(err, "cannot set the clock") : 0;
}

static int set_frozen(const struct keeper *keeper, bool is_frozen, struct error *err)
{
    const char *cgroup =
        ((const struct native_sandbox *)keeper->box)->lodger.cgroup->folders[CONTROLLER_MEMORY];

    if (!cgroup)
        return error_set(err, ERROR_SYSTEM, "the machine's kernel has no memory cgroups");
    if (cgroup_write(cgroup, "cgroup.freeze", is_frozen ? "1" : "0", err) < 0)
        return -1;

    AUTO_FREE char *path = format_string("%s/cgroup.events", cgroup);

    for (deadline_t deadline = deadline_in(FREEZE_PATIENCE_SECONDS); is_frozen;) {
        AUTO_BUFFER struct buffer events = {0};

        if (read_file(AT_FDCWD, path, KIB, &events, err) < 0)
            return -1;
        if (strstr(buffer_string(&events), "frozen 1"))
            break;
        if (!look_again(deadline))
            return error_set(err, ERROR_SYSTEM, "a process would not freeze");
    }
    return 0;
}

int machine_freeze(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                   struct error *err)
{
    (void)question;
    (void)answer;
    return set_frozen(keeper, true, err);
}

int machine_hush(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                 struct error *err)
{
    eventfd_t token;

    (void)question;
    (void)answer;
    if (eventfd_read(keeper->borrowing, &token) < 0)
        return error_errno(err, "cannot stop borrowing");
    keeper->is_hushed = true;
    return 0;
}

int machine_wake(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                 struct error *err)
{
    struct keeper_moment moment;

    (void)answer;
    if (!message_take(question, &moment, sizeof moment))
        return message_refuse(&keeper->calls, err);
    if (keeper->is_hushed)
        eventfd_write(keeper->borrowing, 1);
    keeper->is_hushed = false;
    return machine_take_moment(&moment, err) < 0 ? -1 : set_frozen(keeper, false, err);
}
