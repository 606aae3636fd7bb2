/*
 * A graded sandbox has two sides, which share the files, the network and the ids:
 *
 *   the grader's   the guest's own pid and mount namespaces, with the host's tests and verdict folders
 *   the agent's    a child pid namespace, and a copy of the mounts taken before those two were added
 *
 * So the grader sees the agent's processes and reaches its services, while the agent can name none of the
 * grader's.
 */
#include "sandbox/native/launcher/inside.h"

#include <grp.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/file.h"
#include "guest/guest.h"
#include "guest/privileged.h"

#define HOSTNAME "sandbox"
#define INIT_STACK_SIZE (16 * 1024)
#define BIT(capability) (1ULL << (capability))

/* What root's commands keep: enough to own files and change user, and nothing over mounts, tracing or the
 * network. */
static const uint64_t kept_capabilities =
    BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) | BIT(CAP_FSETID) | BIT(CAP_KILL) |
    BIT(CAP_SETGID) | BIT(CAP_SETUID) | BIT(CAP_SETPCAP) | BIT(CAP_NET_BIND_SERVICE) | BIT(CAP_NET_RAW) |
    BIT(CAP_SYS_CHROOT) | BIT(CAP_MKNOD) | BIT(CAP_AUDIT_WRITE) | BIT(CAP_SETFCAP);

static void require(const struct plan *plan, long result, const char *what)
{
    if (result < 0)
        guest_refuse(plan->launch->stream, what);
}

static void take_on_identity(const struct plan *plan)
{
    eventfd_t ignored;

    /* On cgroup v1, a thread that moves itself skips the global lock. */
    for (int i = 0; i < LAUNCH_MAX_CGROUPS && !plan->launch->request.unified_cgroup; i++) {
        if (plan->cgroups[i] >= 0)
            require(plan, write(plan->cgroups[i], "0", 1), "cannot join a cgroup");
    }
    require(plan, privileged_unshare(CLONE_NEWCGROUP), "cannot make a cgroup namespace");
    require(plan, eventfd_read(plan->ids_mapped, &ignored), "cannot wait for the id maps");
    if (plan->setup->id_count > 1)
        require(plan, setgroups(0, NULL), "cannot drop the host's groups");
    require(plan, setresgid(0, 0, 0), "cannot become the sandbox's root group");
    require(plan, setresuid(0, 0, 0), "cannot become the sandbox's root");
    require(plan, prctl(PR_SET_DUMPABLE, 0), "cannot become untraceable");
    require(plan, sethostname(HOSTNAME, strlen(HOSTNAME)), "cannot set the host name");
    require(plan, setdomainname("(none)", strlen("(none)")), "cannot clear the domain name");
}

static void attach(const struct plan *plan, enum piece piece, const char *path)
{
    if (plan->pieces[piece] >= 0)
        require(plan, mount_attach(plan->pieces[piece], path), path);
}

/* The root goes on top of the empty one, where ".." cannot get past it. pivot_root would walk every task on
 * the host. */
static void build_root(const struct plan *plan)
{
    const struct launch_request *request = &plan->launch->request;
    const char *hidden = plan->launch->hidden;
    char shm_options[64];

    attach(plan, PIECE_ROOT, "/");
    require(plan, fchdir(plan->pieces[PIECE_ROOT]), "cannot enter the root");
    require(plan, chroot("."), "cannot change root");
    attach(plan, PIECE_DEV, "/dev");
    /* A checkpoint of a sandbox that moved /sys has no place for it. */
    if (plan->pieces[PIECE_SYS] >= 0 && mount_attach(plan->pieces[PIECE_SYS], CPU_FOLDER) < 0)
        require(plan, errno == ENOENT || errno == ENOTDIR || errno == EINVAL || errno == ELOOP ? 0 : -1,
                CPU_FOLDER);
    attach(plan, PIECE_USR, "/usr");
    for (uint32_t i = 0; i < request->hidden_count; i++, hidden = next_string(hidden)) {
        /* One that the sandbox cannot reach needs no hiding. */
        if (privileged_mount("tmpfs", hidden, "tmpfs", MS_RDONLY, "mode=755") < 0 && errno != ENOENT &&
            errno != EACCES)
            require(plan, -1, hidden);
    }

    require(plan,
            privileged_mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
                             plan->setup->id_count > 1 ? "ptmxmode=666,mode=620,max=256,gid=5"
                                                       : "ptmxmode=666,mode=620,max=256"),
            "cannot mount /dev/pts");
    snprintf(shm_options, sizeof shm_options, "mode=1777,size=%" PRIu64, request->memory / 2 + 1);
    require(plan, privileged_mount("shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, shm_options),
            "cannot mount /dev/shm");
}

/* The kernel lets the machine's root write to these from any namespace, and with no capability. */
static int guard_kernel_settings(void)
{
    static const char *const paths[] = {"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"};

    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        AUTO_FD int copy = copy_mounts(paths[i], MOUNT_ATTR_RDONLY);

        if (copy < 0 ? errno != ENOENT : mount_attach(copy, paths[i]) < 0)
            return -1;
    }
    return 0;
}

static int mount_proc(const struct plan *plan)
{
    if (privileged_mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return -1;
    /* With one id, the sandbox's root is the user, whose keys this file would list. */
    if (plan->setup->id_count == 1 && privileged_mount("/dev/null", "/proc/keys", NULL, MS_BIND, NULL) < 0 &&
        errno != ENOENT)
        return -1;
    return plan->setup->real_root && plan->setup->uid_base == 0 ? guard_kernel_settings() : 0;
}

/* Only a process itself may open its namespaces, since none here can be traced. */
static int hold_side(struct guest_side *side)
{
    side->pids = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    side->mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    return side->pids < 0 || side->mounts < 0 ? -1 : 0;
}

struct init_start {
    const struct plan *plan;
    struct guest_side *side;
    int proc;  /* A copy of its /proc, for a grader that shares its pids. */
    int ready; /* An eventfd, which gets errno + 1. */
};

static int build_agent_side(struct init_start *start)
{

    /* Removing or renaming one of these would detach the grader's mounts. A mount point can be neither. */
    static const char *const pinned[] = {"/logs", "/logs/verifier", "/tests"};

    if (privileged_unshare(CLONE_NEWNS) < 0 || mount_proc(start->plan) < 0 || hold_side(start->side) < 0)
        return -1;
    if (start->plan->setup->grader_joins_agent_pids && (start->proc = copy_mounts("/proc", 0)) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(pinned); i++) {
        if (privileged_mount(pinned[i], pinned[i], NULL, MS_BIND | MS_REC, NULL) < 0)
            return -1;
    }
    /* The kernel then reaps the orphans that come to this process. */
    return signal(SIGCHLD, SIG_IGN) == SIG_ERR ? -1 : 0;
}

/* PID 1 of the agent's side. It shares the guest's memory and descriptors, so once it has reported it touches
 * neither. */
static int run_agent_init(void *argument)
{
    struct init_start *start = argument;
    sigset_t awaited;

    sigemptyset(&awaited);
    sigaddset(&awaited, CLEAR_SIDE_SIGNAL);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    eventfd_write(start->ready, build_agent_side(start) < 0 ? (eventfd_t)errno + 1 : 1);
    for (;;) {
        if (sigwaitinfo(&awaited, NULL) > 0)
            kill(-1, SIGKILL);
    }
    return 0;
}

/* Returns init_start.proc. */
static int start_agent_init(const struct plan *plan, struct guest_setup *guest)
{
    static _Alignas(16) char stack[INIT_STACK_SIZE];
    struct init_start start = {.plan = plan, .side = &guest->agent, .proc = -1, .ready = plan->ids_mapped};
    eventfd_t report = 0;

    require(plan, privileged_unshare(CLONE_NEWPID), "cannot make the agent's pid namespace");
    guest->agent_init = clone(run_agent_init, stack + sizeof stack, CLONE_VM | CLONE_FILES | SIGCHLD, &start);

    require(plan, guest->agent_init, "cannot start the agent's init");
    require(plan, eventfd_read(start.ready, &report), "cannot wait for the agent's init");
    errno = (int)report - 1;
    require(plan, errno ? -1 : 0, "cannot mount the agent's side");
    return start.proc;
}

static void add_grader_side(const struct plan *plan, struct guest_setup *guest, int agent_proc)
{
    attach(plan, PIECE_TESTS, "/tests");
    attach(plan, PIECE_VERDICT, "/logs/verifier");
    require(plan, hold_side(&guest->grader), "cannot hold the grader's namespaces");
    guest->grader_joins_agent_pids = plan->setup->grader_joins_agent_pids;
    if (agent_proc >= 0)
        require(plan, mount_attach(agent_proc, "/proc"), "cannot show the grader the agent's /proc");
}

static void lower_rlimit(const struct plan *plan, int resource, uint64_t value)
{
    struct rlimit limit;

    require(plan, getrlimit(resource, &limit), "cannot read a resource limit");
    if (value < limit.rlim_max)
        limit.rlim_max = value;
    limit.rlim_cur = limit.rlim_max;
    require(plan, setrlimit(resource, &limit), "cannot set a resource limit");
}

/* The bounding set takes effect at exec, so commands lose what the guest keeps. That also stops them tracing
 * it. */
static void restrict_commands(const struct plan *plan)
{
    const struct launch_request *request = &plan->launch->request;

    for (int capability = 0; capability < 64; capability++) {
        if ((kept_capabilities & BIT(capability)) || prctl(PR_CAPBSET_DROP, capability) == 0)
            continue;
        require(plan, errno == EINVAL ? 0 : -1, "cannot drop a capability");
        break;
    }
    lower_rlimit(plan, RLIMIT_FSIZE, request->disk);
    /* The kernel counts this for each user namespace, and so for each sandbox. */
    if (request->process_rlimit > 0)
        lower_rlimit(plan, RLIMIT_NPROC, request->process_rlimit);
}

static int lowest_from(const int *numbers, size_t count, int least)
{
    int lowest = INT32_MAX;

    for (size_t i = 0; i < count; i++) {
        if (numbers[i] >= least && numbers[i] < lowest)
            lowest = numbers[i];
    }
    return lowest;
}

static void close_all_but_the_guests(const struct plan *plan, const struct guest_setup *guest)
{
    int kept[] = {guest->stream,       guest->proc,         guest->agent.pids,
                  guest->agent.mounts, guest->grader.pids,  guest->grader.mounts,
                  guest->raw[RAW_TCP], guest->raw[RAW_UDP], guest->raw[RAW_ICMP]};

    for (int next = 0;;) {
        int stop = lowest_from(kept, COUNT_OF(kept), next);

        if (stop > next)
            require(plan, syscall(SYS_close_range, next, stop - 1, 0),
                    "cannot close the launcher's descriptors");
        if (stop == INT32_MAX)
            break;
        next = stop + 1;
    }
    /* The host's /dev/null would show the host's mounts in a command's /proc/self/fdinfo. */
    require(plan, open("/dev/null", O_RDWR), "cannot open /dev/null");
    require(plan, dup(0) < 0 ? -1 : dup(0), "cannot open /dev/null");
}

void become_guest(const struct plan *plan)
{
    struct guest_setup guest = {
        .stream = plan->launch->stream,
        .single_id = plan->setup->id_count == 1,
        .agent = {-1, -1},
        .grader = {-1, -1},
    };

    memcpy(guest.raw, plan->launch->raw, sizeof guest.raw);
    take_on_identity(plan);
    build_root(plan);
    int agent_proc = plan->launch->request.graded ? start_agent_init(plan, &guest) : -1;

    require(plan, mount_proc(plan), "cannot mount /proc");
    guest.proc = dup3(open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC), GUEST_PROC, O_CLOEXEC);
    require(plan, guest.proc, "cannot open /proc");
    if (plan->launch->request.graded)
        add_grader_side(plan, &guest, agent_proc);
    restrict_commands(plan);
    close_all_but_the_guests(plan, &guest);
    guest_serve(&guest);
}
