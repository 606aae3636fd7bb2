/* The inside of the native provider, for the files that make it up. */
#pragma once

#include "sandbox/native/berths.h"
#include "sandbox/native/criu.h"
#include "sandbox/native/launchers.h"
#include "sandbox/native/lodgers.h"
#include "sandbox/native/watchdog.h"
#include "sandbox/provider.h"

#define DOCTOR_HINT "see `rollcage doctor`"

struct native {
    struct provider base;
    const struct settings *settings;
    const struct identity *identity;
    char *path; /* Our folder in scratch: the frames and the berths. */
    int folder;
    char *mounts;    /* Set while MOUNTS_FOLDER is mounted. */
    char *frames[2]; /* Plain, and graded. */
    struct cgroups cgroups;
    struct lodgers lodgers;
    struct berths berths;
    struct launchers *launchers;
    struct watchdog *watchdog;
    struct criu criu;
    uint64_t made;
};

struct native_sandbox {
    struct sandbox base;
    struct native *native;
    const struct image *image;
    struct lodger lodger;
    struct berth *berth;
    struct string_list volume_targets;
    bool has_ended;
    bool is_stuck; /* A process outlived its killing, so nothing of the sandbox may be used again. */
    bool cgroup_is_reusable;
    bool berth_is_reusable;
    struct tenancy tenancy;
    struct warden_process warden; /* A restored sandbox has this for its launcher. */
    struct watch watch;
};

/* These are members of the provider's type; see sandbox/provider.h. */
struct provider *native_open(const char *name, const struct settings *settings,
                             const struct identity *identity, struct error *err);
void native_close(struct provider *provider);
int native_admit_grader(struct sandbox *base, const struct file_tree *tests, struct error *err);
void native_dismiss_graders(struct sandbox *base, uint64_t spent, uint64_t used);
int native_find_traces(struct sandbox *base, bool before_grading, struct traces *traces, struct error *err);
int native_read_verdict(struct sandbox *base, const struct verdict_query *query, struct error *err);

/* Opens one of its berth's folders, such as UPPER_FOLDER. */
int native_open_part(struct sandbox *base, const char *part, struct error *err);
