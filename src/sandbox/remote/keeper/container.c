#include "sandbox/remote/keeper/keeper.h"

#include <sys/mount.h>

#include "base/file.h"
#include "sandbox/native/hierarchy.h"

#define CGROUPS "/sys/fs/cgroup"
#define BORROWERS_CGROUP CGROUPS "/borrower"

/* Docker mounts the container's own cgroups, read-only. What fails here, the native provider warns of. */
void container_free_cgroups(pid_t borrower)
{
    static const char *const mounts[] = {CGROUPS, CGROUPS "/memory", CGROUPS "/pids", CGROUPS "/cpu"};
    AUTO_FREE char *pid = format_string("%d", borrower);
    struct error ignored;

    for (size_t i = 0; i < COUNT_OF(mounts); i++)
        mount(NULL, mounts[i], NULL, MS_REMOUNT | MS_BIND | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL);
    /* On version 2 the keeper must be alone in its cgroup. */
    if (borrower && access(CGROUPS "/cgroup.controllers", F_OK) == 0 && mkdir(BORROWERS_CGROUP, 0700) == 0)
        cgroup_write(BORROWERS_CGROUP, "cgroup.procs", pid, &ignored);
}
