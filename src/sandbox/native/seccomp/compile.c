/*
 * The system calls that a sandbox may make. Run at build time: compile-filter KIND OUTPUT, where the kind
 * is strict or nesting, or one_id for a second filter that lies over either.
 *
 * Whatever is not listed fails with ENOSYS, which programs take as an old kernel and work around. That
 * includes bpf, io_uring, keyrings, perf events, userfaultfd, modules, clocks, swap, quotas and file handles.
 */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/socket.h>

#include "sandbox/native/seccomp/placeholder.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LARGEST_PID (1 << 22)
#define NAMESPACE_FLAGS                                                                        \
    (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | \
     CLONE_NEWCGROUP)
#define NEW_TIME_NAMESPACE 0x80

/* Names are separated by spaces. One that an architecture lacks is passed over. */
static const char *const allowed[] = {
    /* Descriptors. */
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range dup "
    "dup2 dup3 "
    "fcntl ioctl flock pipe pipe2 sendfile splice tee vmsplice copy_file_range fadvise64 readahead fallocate "
    "fsync fdatasync sync_file_range sync syncfs memfd_create",
    /* Files. */
    "open openat openat2 creat stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 "
    "getdents "
    "getdents64 getcwd chdir fchdir chroot mkdir mkdirat rmdir mknod mknodat link linkat symlink symlinkat "
    "readlink "
    "readlinkat unlink unlinkat rename renameat renameat2 truncate ftruncate chmod fchmod fchmodat fchmodat2 "
    "chown "
    "fchown lchown fchownat umask utime utimes futimesat utimensat getxattr lgetxattr fgetxattr setxattr "
    "lsetxattr "
    "fsetxattr listxattr llistxattr flistxattr removexattr lremovexattr fremovexattr",
    /* Waiting. */
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 "
    "eventfd "
    "eventfd2 signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime inotify_init inotify_init1 "
    "inotify_add_watch inotify_rm_watch io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents "
    "futex "
    "futex_waitv",
    /* Memory. */
    "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall munlockall "
    "membarrier "
    "remap_file_pages pkey_alloc pkey_free pkey_mprotect get_mempolicy set_mempolicy mbind map_shadow_stack",
    /* Processes. */
    "fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp setpgid "
    "getsid "
    "setsid set_tid_address set_robust_list get_robust_list rseq prctl arch_prctl seccomp "
    "landlock_create_ruleset "
    "landlock_add_rule landlock_restrict_self ptrace process_vm_readv process_vm_writev pidfd_open "
    "pidfd_send_signal "
    "getrlimit setrlimit getrusage times restart_syscall",
    /* Scheduling. */
    "getpriority setpriority ioprio_get ioprio_set getcpu sched_yield sched_getaffinity sched_setaffinity "
    "sched_getparam sched_setparam sched_getscheduler sched_setscheduler sched_getattr sched_setattr "
    "sched_get_priority_max sched_get_priority_min sched_rr_get_interval",
    /* Users. */
    "getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid setfsuid setgid "
    "setregid "
    "setresgid setfsgid setgroups capget capset",
    /* Signals and time. */
    "kill tkill tgkill pause alarm sigaltstack rt_sigaction rt_sigprocmask rt_sigpending rt_sigsuspend "
    "rt_sigreturn "
    "rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo time gettimeofday clock_gettime clock_getres "
    "nanosleep "
    "clock_nanosleep getitimer setitimer timer_create timer_settime timer_gettime timer_getoverrun "
    "timer_delete",
    /* Sockets that exist already, and IPC. */
    "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt sendto "
    "recvfrom "
    "sendmsg recvmsg sendmmsg recvmmsg shmget shmat shmdt shmctl semget semop semtimedop semctl msgget "
    "msgsnd msgrcv "
    "msgctl mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr",
    /* The system. Commands lack the capability to set its names. */
    "uname sysinfo getrandom sethostname setdomainname",
    /* What 32-bit x86 programs call instead. */
    "_llseek _newselect mmap2 fcntl64 stat64 lstat64 fstat64 fstatat64 statfs64 fstatfs64 truncate64 "
    "ftruncate64 "
    "sendfile64 fadvise64_64 chown32 fchown32 lchown32 getuid32 geteuid32 getresuid32 getgid32 getegid32 "
    "getresgid32 "
    "getgroups32 setuid32 setreuid32 setresuid32 setgid32 setregid32 setresgid32 setgroups32 ugetrlimit "
    "waitpid "
    "sigreturn sigaction sigprocmask signal set_thread_area get_thread_area clock_gettime64 "
    "clock_getres_time64 "
    "clock_nanosleep_time64 futex_time64 ppoll_time64 pselect6_time64 utimensat_time64 "
    "rt_sigtimedwait_time64",
};

/* These need the key, unless nesting is allowed. */
static const char mounts_and_namespaces[] =
    "mount umount2 pivot_root fsopen fsconfig fsmount fspick open_tree "
    "move_mount mount_setattr setns clone clone3 unshare";

/*
 * With one id there is no other owner or user to be had, and package managers give up at the first refusal.
 * So these succeed and do nothing. The launcher and the guest only ever ask for the id that they have
 * already.
 */
static const char changes_of_id[] =
    "chown fchown lchown fchownat setuid setreuid setresuid setgid setregid setresgid setgroups "
    "chown32 fchown32 lchown32 setuid32 setreuid32 setresuid32 setgid32 setregid32 setresgid32 setgroups32";

static const int socket_families[] = {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK};
static const unsigned personalities[] = {PER_LINUX, PER_LINUX32, ADDR_NO_RANDOMIZE,
                                         PER_LINUX32 | ADDR_NO_RANDOMIZE, 0xffffffff};

static void check(int result, const char *what)
{
    if (result < 0) {
        fprintf(stderr, "compile-filter: %s: %s\n", what, strerror(-result));
        exit(1);
    }
}

/* `condition` may be NULL. */
static void add_rules(scmp_filter_ctx filter, uint32_t action, const char *names,
                      const struct scmp_arg_cmp *condition)
{
    char *copy = strdup(names);

    for (char *rest = copy, *name; (name = strsep(&rest, " "));) {
        int number = seccomp_syscall_resolve_name(name);

        if (number != __NR_SCMP_ERROR)
            check(seccomp_rule_add_array(filter, action, number, condition ? 1 : 0, condition), name);
    }
    free(copy);
}

static void allow(scmp_filter_ctx filter, const char *names, const struct scmp_arg_cmp *condition)
{
    add_rules(filter, SCMP_ACT_ALLOW, names, condition);
}

static scmp_filter_ctx new_filter(uint32_t otherwise)
{
    scmp_filter_ctx filter = seccomp_init(otherwise);

    check(filter ? 0 : -ENOMEM, "seccomp_init");
    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)), "other architectures");
    check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2), "a binary search");
    return filter;
}

/*
 * Root could otherwise give PID 1 a limit that ends the sandbox, and so turn a low reward into an error. A
 * filter has no "differs under this mask", so any other pid is known by a higher bit.
 */
static void allow_limits_of_all_but_init(scmp_filter_ctx filter)
{
    allow(filter, "prlimit64", &SCMP_A0(SCMP_CMP_MASKED_EQ, 0xffffffff, 0));
    allow(filter, "prlimit64", &SCMP_A2(SCMP_CMP_EQ, 0));
    for (uint64_t bit = 2; bit <= LARGEST_PID; bit *= 2)
        allow(filter, "prlimit64", &SCMP_A0(SCMP_CMP_MASKED_EQ, bit, bit));
}

static void allow_ordinary_calls(scmp_filter_ctx filter)
{
    for (size_t i = 0; i < COUNT_OF(allowed); i++)
        allow(filter, allowed[i], NULL);
    for (size_t i = 0; i < COUNT_OF(personalities); i++)
        allow(filter, "personality", &SCMP_A0(SCMP_CMP_MASKED_EQ, 0xffffffff, personalities[i]));
    allow_limits_of_all_but_init(filter);
    allow(filter, "clone", &SCMP_A0(SCMP_CMP_MASKED_EQ, NAMESPACE_FLAGS, 0));
    allow(filter, "unshare", &SCMP_A0(SCMP_CMP_MASKED_EQ, NAMESPACE_FLAGS | NEW_TIME_NAMESPACE, 0));
}

/* 32-bit programs get no sockets: they make them through socketcall, whose arguments a filter cannot see. */
static void add_32_bit_x86(scmp_filter_ctx filter)
{
    if (seccomp_arch_native() != SCMP_ARCH_X86_64)
        return;

    scmp_filter_ctx narrow = new_filter(SCMP_ACT_ERRNO(ENOSYS));

    check(seccomp_arch_add(narrow, SCMP_ARCH_X86), "adding x86");
    check(seccomp_arch_remove(narrow, SCMP_ARCH_NATIVE), "removing x86-64");
    allow_ordinary_calls(narrow);
    check(seccomp_merge(filter, narrow), "merging x86");
}

static scmp_filter_ctx make_allow_list(bool nesting)
{
    scmp_filter_ctx filter = new_filter(SCMP_ACT_ERRNO(ENOSYS));

    allow_ordinary_calls(filter);
    for (size_t i = 0; i < COUNT_OF(socket_families); i++)
        allow(filter, "socket socketpair", &SCMP_A0(SCMP_CMP_MASKED_EQ, 0xffffffff, socket_families[i]));
    allow(filter, mounts_and_namespaces, nesting ? NULL : &SCMP_A5(SCMP_CMP_EQ, KEY_PLACEHOLDER));
    add_32_bit_x86(filter);
    return filter;
}

/* The kernel obeys the strictest of a process's filters, so this one lets nothing more through. */
static scmp_filter_ctx make_one_id_filter(void)
{
    scmp_filter_ctx filter = new_filter(SCMP_ACT_ALLOW);

    if (seccomp_arch_native() == SCMP_ARCH_X86_64)
        check(seccomp_arch_add(filter, SCMP_ARCH_X86), "adding x86");
    add_rules(filter, SCMP_ACT_ERRNO(0), changes_of_id, NULL);
    return filter;
}

int main(int argc, char **argv)
{
    check(argc == 3 ? 0 : -EINVAL, "usage: compile-filter strict|nesting|one_id OUTPUT");

    scmp_filter_ctx filter = strcmp(argv[1], "one_id") == 0
                                 ? make_one_id_filter()
                                 : make_allow_list(strcmp(argv[1], "nesting") == 0);
    int output = open(argv[2], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    check(output < 0 ? -errno : 0, argv[2]);
    check(seccomp_export_bpf(filter, output), argv[2]);
    seccomp_release(filter);
    return 0;
}
