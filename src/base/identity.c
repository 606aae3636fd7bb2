#include "base/identity.h"

#include <linux/capability.h>
#include <pwd.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"

#define GUEST_IDS 65536U
#define NOBODY 65534U
/* Above what useradd and systemd hand out, and below 2^31, past which some programs break. */
#define ROOT_RANGE_START 0x70100000U
#define SUBORDINATE_FILE_LIMIT (64 * MIB)

/* Finds a whole range for this user in /etc/subuid or /etc/subgid. */
static bool find_subordinate_range(const char *path, unsigned *start)
{
    AUTO_BUFFER struct buffer content = {0};
    struct error ignored;

    if (read_file(AT_FDCWD, path, SUBORDINATE_FILE_LIMIT, &content, &ignored) < 0)
        return false;

    const struct passwd *user = getpwuid(geteuid());
    AUTO_FREE char *number = format_string("%u", geteuid());

    for (char *rest = content.data, *line; (line = strsep(&rest, "\n"));) {
        const char *owner = strsep(&line, ":");
        const char *first = strsep(&line, ":");

        if (line && (strcmp(owner, number) == 0 || (user && strcmp(owner, user->pw_name) == 0)) &&
            strtoul(line, NULL, 10) >= GUEST_IDS) {
            *start = (unsigned)strtoul(first, NULL, 10);
            return *start > 0;
        }
    }
    return false;
}

/* Finds a whole range, without id 0, among the ids that this process's own namespace holds. */
static bool find_own_range(const char *path, unsigned *start, bool *holds_every_id)
{
    AUTO_BUFFER struct buffer content = {0};
    struct error ignored;

    if (read_file(AT_FDCWD, path, MIB, &content, &ignored) < 0)
        return false;
    for (char *rest = content.data, *line; (line = strsep(&rest, "\n"));) {
        unsigned long first = strtoul(line, &line, 10);

        strtoul(line, &line, 10);
        unsigned long count = strtoul(line, NULL, 10);

        *holds_every_id = count == 0xffffffffUL;
        if (count >= GUEST_IDS + (first == 0)) {
            *start = *holds_every_id ? ROOT_RANGE_START : (unsigned)(first + count - GUEST_IDS);
            return true;
        }
    }
    return false;
}

/* Runs newuidmap or newgidmap so that our own id becomes 0 and the range follows it. */
static int run_map_helper(const char *program, pid_t holder, unsigned own, unsigned start, struct error *err)
{
    AUTO_STRINGS struct string_list argv = {0};
    const unsigned numbers[] = {(unsigned)holder, 0, own, 1, 1, start, GUEST_IDS};
    posix_spawn_file_actions_t actions;
    pid_t helper;
    int status = 0;

    string_list_add(&argv, program);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        string_list_addf(&argv, "%u", numbers[i]);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    errno = posix_spawnp(&helper, program, &actions, NULL, argv.items, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    if (errno != 0)
        return error_errno(err, "cannot run %s (install the uidmap package)", program);
    if (TEMP_FAILURE_RETRY(waitpid(helper, &status, 0)) < 0 || status != 0)
        return error_set(err, ERROR_SYSTEM, "%s refused to map the subordinate ids", program);
    return 0;
}

static int write_proc_file(pid_t holder, const char *name, const char *text, struct error *err)
{
    AUTO_FREE char *path = format_string("/proc/%d/%s", holder, name);

    return write_file(AT_FDCWD, path, text, strlen(text), 0, err);
}

static int map_range(pid_t holder, const char *kind, unsigned own, unsigned start, struct error *err)
{
    AUTO_FREE char *helper = format_string("new%smap", kind);
    AUTO_FREE char *file = format_string("%s_map", kind);
    AUTO_FREE char *map = start == 0 ? format_string("0 0 %u", GUEST_IDS)
                                     : format_string("0 %u 1\n1 %u %u", own, start, GUEST_IDS);

    return geteuid() == 0 ? write_proc_file(holder, file, map, err)
                          : run_map_helper(helper, holder, own, start, err);
}

static int map_ids(pid_t holder, const struct identity *wanted, struct error *err)
{
    AUTO_FREE char *uid_map = format_string("0 %u 1", geteuid());
    AUTO_FREE char *gid_map = format_string("0 %u 1", getegid());

    if (wanted->mode == IDENTITY_SUBORDINATE) {
        if (map_range(holder, "uid", geteuid(), wanted->uid_base, err) < 0)
            return -1;
        return map_range(holder, "gid", getegid(), wanted->gid_base, err);
    }
    if (write_proc_file(holder, "setgroups", "deny", err) < 0 ||
        write_proc_file(holder, "uid_map", uid_map, err) < 0)
        return -1;
    return write_proc_file(holder, "gid_map", gid_map, err);
}

/* As a slave it passes no mount to the host, yet sees the host's, and does not pin what the host unmounts. */
static int make_mounts_private(void)
{
    return unshare(CLONE_NEWNS) < 0 ? -1 : mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL);
}

/* A child that makes a user namespace, reports whether it has any power there, and holds it until told to go.
 */
static _Noreturn void hold_namespace(int channel)
{
    int code = 0;

    if (unshare(CLONE_NEWUSER) < 0 || make_mounts_private() < 0)
        code = errno;
    if (write(channel, &code, sizeof code) > 0)
        _exit(read(channel, &code, 1) < 0);
    _exit(1);
}

static int join_holder(pid_t holder, int channel, const struct identity *wanted, struct error *err)
{
    int code = EIO;

    if (TEMP_FAILURE_RETRY(read(channel, &code, sizeof code)) != sizeof code || code != 0) {
        errno = code;
        return error_errno(err, "cannot make a user namespace");
    }
    if (map_ids(holder, wanted, err) < 0)
        return -1;

    AUTO_FREE char *path = format_string("/proc/%d/ns/user", holder);
    AUTO_FD int namespace = open(path, O_RDONLY | O_CLOEXEC);

    if (namespace < 0 || setns(namespace, CLONE_NEWUSER) < 0)
        return error_errno(err, "cannot enter a user namespace");
    return 0;
}

/* The namespace is made in a child first, because entering a useless one cannot be undone. */
static int enter_namespace(const struct identity *wanted, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");

    pid_t holder = fork();

    if (holder == 0) {
        close(ends[0]);
        hold_namespace(ends[1]);
    }
    close_fd(&ends[1]);

    int result = holder < 0 ? error_errno(err, "cannot fork") : join_holder(holder, ends[0], wanted, err);

    close(ends[0]);
    if (holder > 0)
        TEMP_FAILURE_RETRY(waitpid(holder, NULL, 0));
    return result;
}

static int enter_with_range(struct identity *identity, const struct identity *wanted)
{
    if (enter_namespace(wanted, &identity->problem) < 0)
        return -1;
    *identity =
        (struct identity){.mode = IDENTITY_SUBORDINATE, .uid_base = 1, .gid_base = 1, .count = GUEST_IDS};
    snprintf(identity->key, sizeof identity->key, "subordinate-%u-%u", wanted->uid_base, wanted->gid_base);
    return 0;
}

static bool may_mount(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN));
}

static void enter_as_root(struct identity *identity)
{
    struct identity wanted = {.mode = IDENTITY_SUBORDINATE, .count = GUEST_IDS};
    bool real_root = false;

    if (!find_own_range("/proc/self/uid_map", &wanted.uid_base, &real_root) ||
        !find_own_range("/proc/self/gid_map", &wanted.gid_base, &real_root)) {
        identity->mode = IDENTITY_SINGLE;
        error_fill(&identity->problem, ERROR_SYSTEM, "this process's user namespace has too few ids");
    } else if (!may_mount()) {
        /* Root of an ordinary container needs a namespace of its own, as any user does. */
        enter_with_range(identity, &wanted);
    } else {
        /* Root of a rootless container has the ids already, but only an ordinary user's overlays. */
        *identity = wanted;
        identity->mode = real_root ? IDENTITY_ROOT : IDENTITY_SUBORDINATE;
        snprintf(identity->key, sizeof identity->key, "%s-%u-%u", real_root ? "root" : "nested",
                 wanted.uid_base, wanted.gid_base);
    }
}

static void enter_as_user(struct identity *identity)
{
    struct identity wanted = {.mode = IDENTITY_SUBORDINATE};

    if (!find_subordinate_range("/etc/subuid", &wanted.uid_base) ||
        !find_subordinate_range("/etc/subgid", &wanted.gid_base))
        error_fill(&identity->problem, ERROR_SYSTEM,
                   "/etc/subuid and /etc/subgid give this user no range of %u ids", GUEST_IDS);
    else if (enter_with_range(identity, &wanted) == 0)
        return;
    identity->mode = IDENTITY_SINGLE;
    if (enter_namespace(identity, &identity->problem) < 0)
        identity->mode = IDENTITY_NONE;
}

void identity_enter(struct identity *identity)
{
    *identity = (struct identity){.mode = IDENTITY_NONE};
    if (geteuid() == 0)
        enter_as_root(identity);
    else
        enter_as_user(identity);
    identity->has_private_mounts = identity->mode != IDENTITY_NONE && make_mounts_private() == 0;
    if (identity->mode != IDENTITY_NONE && !identity->has_private_mounts)
        error_fill_errno(&identity->problem, "cannot make a private mount namespace");
    if (identity->count == 0) {
        identity->uid_base = geteuid();
        identity->gid_base = getegid();
        identity->count = 1;
        snprintf(identity->key, sizeof identity->key, "single");
    }
}

void identity_enter_alone(struct identity *identity)
{
    const struct identity whole = {.mode = IDENTITY_SUBORDINATE, .count = GUEST_IDS};
    struct error ignored;
    unsigned start;
    bool real_root;

    if (geteuid() == 0 && !find_own_range("/proc/self/uid_map", &start, &real_root) &&
        enter_namespace(&whole, &ignored) == 0 && make_mounts_private() == 0) {
        *identity = whole;
        identity->has_private_mounts = true;
        return;
    }
    identity_enter(identity);
}

static unsigned existing_id(const struct identity *identity, unsigned long id)
{
    if (id < identity->count)
        return (unsigned)id;
    return identity->count > NOBODY ? NOBODY : 0;
}

uid_t identity_uid(const struct identity *identity, unsigned long guest_uid)
{
    return identity->uid_base + existing_id(identity, guest_uid);
}

gid_t identity_gid(const struct identity *identity, unsigned long guest_gid)
{
    return identity->gid_base + existing_id(identity, guest_gid);
}
