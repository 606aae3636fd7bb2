/* What the native provider sets up on this machine once, for all of its sandboxes. */
#include "sandbox/native/native.h"

#include <stdio.h>
#include <sys/mount.h>

#include "base/file.h"
#include "base/log.h"
#include "base/owned_folder.h"
#include "sandbox/native/frame.h"
#include "sandbox/network/trust.h"

#define FOLDER_PREFIX "sandboxes-"

static int check_identity(const struct identity *identity, struct error *err)
{
    struct stat status;

    if (!identity->has_private_mounts) {
        *err = identity->problem;
        return -1;
    }
    /* The real root owns /proc/sys in every namespace. */
    if (identity->mode == IDENTITY_SINGLE && stat("/proc/sys", &status) == 0 && status.st_uid == geteuid())
        return error_set(err, ERROR_SYSTEM,
                         "the only id here is the machine's root, which a sandbox must never be");
    return 0;
}

static int prepare_host(void *argument, struct error *err)
{
    struct native *native = argument;
    const char *scratch = native->settings->scratch;
    AUTO_BUFFER struct buffer certificates = {0};

    if (trust_read(&native->settings->network, &certificates, err) < 0)
        return -1;
    native->base.gives_trust = certificates.size > 0;
    hierarchy_open(&native->cgroups.hierarchy, native->settings);
    lodgers_init(&native->lodgers, &native->cgroups);
    owned_folder_sweep(scratch, FOLDER_PREFIX, remove_tree);
    native->folder = owned_folder_create(scratch, FOLDER_PREFIX, &native->path, err);
    if (native->folder < 0 || make_folders(native->folder, MOUNTS_FOLDER, 0700, err) < 0)
        return -1;

    AUTO_FREE char *mounts = format_string("%s/" MOUNTS_FOLDER, native->path);

    if (mount("tmpfs", mounts, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700") < 0)
        return error_errno(err, "cannot mount a tmpfs at %s", mounts);
    native->mounts = take_pointer(&mounts);
    native->berths =
        (struct berths){native->folder, native->path, native->frames, .identity = native->identity};
    for (size_t graded = 0; graded < COUNT_OF(native->frames); graded++) {
        native->frames[graded] = format_string("%s/frame%s", native->path, graded ? "-graded" : "");
        if (frame_create(native->frames[graded], graded, certificates.data, native->identity, err) < 0)
            return -1;
    }
    return 0;
}

static int start_helpers(struct native *native, struct error *err)
{
    struct launcher_setup setup = {
        .uid_base = native->identity->uid_base,
        .gid_base = native->identity->gid_base,
        .id_count = native->identity->count,
        .real_root = native->identity->mode == IDENTITY_ROOT,
        .allow_nesting = native->settings->allow_nesting,
        .grader_joins_agent_pids = native->settings->share_pid_namespace,
    };

    snprintf(setup.folder, sizeof setup.folder, "%s", native->path);
    native->launchers = launchers_open(&setup, err);
    if (!native->launchers)
        return -1;
    native->criu = (struct criu){native->settings, native->identity, setup,
                                 .program = launchers_program(native->launchers)};
    native->watchdog = watchdog_start(native->folder, err);
    return native->watchdog ? 0 : -1;
}

static int clean_host(void *argument, struct error *err)
{
    struct native *native = argument;

    cgroups_close(&native->cgroups);
    berths_close(&native->berths);
    if (native->mounts && umount2(native->mounts, MNT_DETACH) < 0)
        return error_errno(err, "cannot unmount %s", native->mounts);
    return native->path ? remove_tree(AT_FDCWD, native->path, err) : 0;
}

void native_close(struct provider *provider)
{
    struct native *native = (struct native *)provider;
    struct error err;

    watchdog_stop(native->watchdog);
    launchers_close(native->launchers);
    criu_close(&native->criu);
    if (fiber_offload(clean_host, native, &err) < 0)
        log_warning("%s", err.message);
    close_fd(&native->folder);
    for (size_t i = 0; i < COUNT_OF(native->frames); i++)
        free(native->frames[i]);
    free(native->mounts);
    free(native->path);
    free(native);
}

struct provider *native_open(const char *name, const struct settings *settings,
                             const struct identity *identity, struct error *err)
{
    struct native *native = allocate(sizeof *native);

    (void)name;
    *native = (struct native){.base = {.type = &native_provider, .settings = settings},
                              .settings = settings,
                              .identity = identity,
                              .folder = -1};
    if (check_identity(identity, err) == 0 && fiber_offload(prepare_host, native, err) == 0 &&
        start_helpers(native, err) == 0)
        return &native->base;
    error_fill(err, ERROR_SYSTEM, "this host cannot make sandboxes: %s (" DOCTOR_HINT ")", err->message);
    native_close(&native->base);
    return NULL;
}
