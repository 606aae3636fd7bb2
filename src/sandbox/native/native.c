/* The native provider: namespaces, an overlay and cgroups on this machine's own kernel. */
#include "sandbox/native/native.h"
#include "image/lower.h"

#include <string.h>
#include <sys/socket.h>

#include "base/log.h"
#include "sandbox/native/meter.h"
#include "sandbox/native/volumes.h"

static void add_string(struct buffer *packet, const char *text, uint32_t *count)
{
    buffer_append(packet, text, strlen(text) + 1);
    ++*count;
}

static int encode_request(const struct native_sandbox *box, const struct sandbox_spec *spec,
                          struct buffer *packet, struct error *err)
{
    const struct image *image = spec->image;
    char *const *cgroups = box->lodger.cgroup->folders;
    struct launch_request request = {
        .verb = LAUNCH_START,
        .number = box->tenancy.number,
        .berth = box->berth->number,
        .graded = spec->graded,
        .tests_in_image = spec->tests_in_image,
        .binds_usr = image->binds_usr,
        .connected = spec->network != NULL,
        .unified_cgroup = box->native->cgroups.hierarchy.unified && cgroups[CONTROLLER_MEMORY],
        .memory = spec->limits.memory,
        .disk = spec->limits.disk,
        .process_rlimit = cgroups[CONTROLLER_PIDS] ? 0 : spec->limits.processes,
    };

    buffer_append(packet, &request, sizeof request);
    for (size_t i = 0; i < image->hidden.count; i++)
        add_string(packet, image->hidden.items[i], &request.hidden_count);
    for (int i = 0; i < (request.unified_cgroup ? 1 : CONTROLLER_COUNT); i++) {
        if (cgroups[i])
            add_string(packet, cgroups[i], &request.cgroup_count);
    }
    memcpy(packet->data, &request, sizeof request);
    if (packet->size > sizeof request + LAUNCH_STRINGS_SIZE)
        return error_set(err, ERROR_INPUT, "the image %s has too many hidden folders", image->name);
    return 0;
}

static void note_weak_limits(struct native_sandbox *box, const struct resource_limits *limits)
{
    const char *problem = box->native->cgroups.hierarchy.problem.message;
    struct string_list *warnings = &box->base.warnings;

    if (!box->lodger.cgroup->folders[CONTROLLER_MEMORY])
        string_list_add(warnings,
                        "no cgroup limits memory, so a watchdog does, and a sandbox can briefly exceed it");
    if (!box->lodger.cgroup->folders[CONTROLLER_CPU] && limits->cpus > 0)
        string_list_add(warnings, "no cgroup limits CPU, so the CPU limit is not enforced");
    for (size_t i = 0; i < warnings->count; i++)
        log_warning("%s (%s); " DOCTOR_HINT, warnings->items[i], problem);
}

static int clean_sandbox(void *argument, struct error *err)
{
    struct native_sandbox *box = argument;

    (void)err;
    box->berth_is_reusable = berth_clean(&box->native->berths, box->berth);
    box->cgroup_is_reusable =
        box->lodger.cgroup && cgroup_is_reusable(&box->native->cgroups, box->lodger.cgroup);
    return 0;
}

static void release_sandbox(struct native_sandbox *box)
{
    struct error ignored;

    if (box->berth && !box->is_stuck)
        fiber_offload(clean_sandbox, box, &ignored);
    if (box->berth)
        berth_release(&box->native->berths, box->berth, box->berth_is_reusable);
    lodger_leave(&box->native->lodgers, &box->lodger, box->cgroup_is_reusable);
    string_list_free(&box->volume_targets);
    free(box);
}

static int restore(struct native_sandbox *box, const char *folder, const struct buffer *packet, int stream,
                   struct error *err)
{
    struct criu_job job = {&box->native->criu, packet, folder, .stream = stream, .warden = &box->warden};

    if (criu_restore(&job, err) < 0)
        return -1;
    box->tenancy.proc = job.proc;
    box->tenancy.pid = job.guest;
    return 0;
}

static int launch(struct native_sandbox *box, const struct sandbox_spec *spec, int *stream, struct error *err)
{
    AUTO_BUFFER struct buffer packet = {0};
    int ends[2];

    box->berth = berth_acquire(&box->native->berths, spec, err);
    if (!box->berth ||
        (!spec->tests_in_image && berth_copy_images_tests(&box->native->berths, box->berth, err) < 0) ||
        encode_request(box, spec, &packet, err) < 0)
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");

    AUTO_FD int ours = ends[0];
    AUTO_FD int theirs = ends[1];

    if (spec->processes ? restore(box, spec->processes, &packet, theirs, err) < 0
                        : tenancy_begin(&box->tenancy, box->native->launchers, &packet, theirs, err) < 0)
        return -1;
    *stream = take_fd(&ours);
    return 0;
}

static struct sandbox *create_sandbox(struct provider *provider, const struct sandbox_spec *spec, int *stream,
                                      struct error *err)
{
    struct native *native = (struct native *)provider;
    struct native_sandbox *box = allocate(sizeof *box);

    if (lodger_admit(&native->lodgers, &box->lodger, &spec->limits, err) < 0) {
        free(box);
        return NULL;
    }
    box->base.has_one_id = native->identity->count == 1;
    box->native = native;
    box->image = spec->image;
    for (size_t i = 0; i < spec->volume_count; i++)
        string_list_add(&box->volume_targets, spec->volumes[i].target);

    box->tenancy.number = ++native->made;
    if (launch(box, spec, stream, err) < 0) {
        release_sandbox(box);
        return NULL;
    }
    box->watch.number = box->tenancy.number;
    box->watch.berth = box->berth->number;
    box->watch.proc = box->tenancy.proc;
    box->watch.guest = box->tenancy.pid;
    box->watch.memory = box->lodger.cgroup->folders[CONTROLLER_MEMORY] ? 0 : spec->limits.memory;
    box->watch.disk = spec->limits.disk;
    box->watch.graded = spec->graded;
    watchdog_add(native->watchdog, &box->watch);
    note_weak_limits(box, &spec->limits);
    return &box->base;
}

static bool end_restored(struct native_sandbox *box)
{
    bool is_gone = criu_dismiss(&box->warden);

    close_fd(&box->tenancy.proc);
    return is_gone;
}

static void end_processes(struct native_sandbox *box)
{
    if (box->has_ended)
        return;
    box->has_ended = true;
    lodger_settle(&box->native->lodgers, &box->lodger);
    watchdog_remove(box->native->watchdog, &box->watch);
    box->is_stuck = box->warden.pid ? !end_restored(box) : !tenancy_end(&box->tenancy);
    if (box->is_stuck)
        log_warning("a sandbox has a process that the kernel will not end");
}

static void destroy_sandbox(struct sandbox *base)
{
    end_processes((struct native_sandbox *)base);
    release_sandbox((struct native_sandbox *)base);
}

static int finish_sandbox(struct sandbox *base, const char *folder, struct error *err)
{
    struct native_sandbox *box = (struct native_sandbox *)base;

    end_processes(box);
    if (box->is_stuck)
        return error_set(err, ERROR_SYSTEM, "a process of the sandbox could still change its files");
    return berth_give_back(&box->native->berths, box->berth, folder, err);
}

static enum exhaustion find_exhaustion(struct sandbox *base)
{
    struct native_sandbox *box = (struct native_sandbox *)base;
    enum exhaustion watched = atomic_exchange(&box->watch.exhausted, EXHAUSTED_NOTHING);

    if (watched != EXHAUSTED_NOTHING || !box->lodger.cgroup)
        return watched;
    if (cgroup_ran_out_of_memory(&box->native->cgroups, box->lodger.cgroup))
        return EXHAUSTED_MEMORY;
    return cgroup_ran_out_of_processes(&box->native->cgroups, box->lodger.cgroup) ? EXHAUSTED_PROCESSES
                                                                                  : EXHAUSTED_NOTHING;
}

static int measure_sandbox(struct sandbox *base, struct sandbox_usage *usage, struct error *err)
{
    struct native_sandbox *box = (struct native_sandbox *)base;
    struct meter meter = {
        .proc = box->tenancy.proc,
        .guest = box->tenancy.pid,
        .cgroups = &box->native->cgroups,
        .cgroup = box->lodger.cgroup,
        .berths = box->native->folder,
        .berth = box->berth->number,
        .usage = usage,
    };

    return fiber_offload(meter_read, &meter, err);
}

static void note_requests(struct sandbox *base, bool has_some)
{
    struct native_sandbox *box = (struct native_sandbox *)base;

    /* No command may start outside its limits. */
    if (has_some && (!box->lodger.cgroup || box->lodger.is_moving || box->lodger.is_listed))
        sandbox_sever(base);
    watchdog_note_requests(box->native->watchdog, &box->watch, has_some);
}

static void rest(struct sandbox *base)
{
    struct native_sandbox *box = (struct native_sandbox *)base;

    lodger_rest(&box->native->lodgers, &box->lodger);
}

static int rouse(struct sandbox *base, struct error *err)
{
    struct native_sandbox *box = (struct native_sandbox *)base;

    return lodger_rouse(&box->native->lodgers, &box->lodger, err);
}

static int walk_changes(struct sandbox *base, struct change_sink sink, struct error *err)
{
    const struct native_sandbox *box = (struct native_sandbox *)base;
    AUTO_FD int upper = native_open_part(base, UPPER_FOLDER, err);

    return upper < 0 ? -1 : changes_walk(upper, box->berth->root.path, box->native->identity, sink, err);
}

static int view_layers(struct sandbox *base, struct layer_view *view, struct error *err)
{
    const struct native_sandbox *box = (struct native_sandbox *)base;

    *view = (struct layer_view){native_open_part(base, UPPER_FOLDER, err), &box->berth->root.layers,
                                box->native->identity};
    return view->top < 0 ? -1 : 0;
}

static int check_dumping(struct provider *provider, const char **program, struct error *err)
{
    const char *path = criu_probe(&((struct native *)provider)->criu, err);

    if (program)
        *program = path;
    return path ? 0 : -1;
}

static int dump_processes(struct sandbox *base, const struct process_dump *dump, struct error *err)
{
    struct native_sandbox *box = (struct native_sandbox *)base;
    const struct sandbox_spec spec = {.image = box->image, .limits = box->lodger.limits};
    AUTO_BUFFER struct buffer packet = {0};
    struct criu_job job = {&box->native->criu, &packet,          dump->folder,
                           box->tenancy.proc,  box->tenancy.pid, .dump = dump};

    if (box->berth->graded)
        return error_set(err, ERROR_INPUT, "a graded sandbox has two sides, which CRIU cannot save");
    return encode_request(box, &spec, &packet, err) < 0 ? -1 : criu_dump(&job, err);
}

const struct provider_type native_provider = {
    .name = NATIVE_PROVIDER,
    .open = native_open,
    .close = native_close,
    .create = create_sandbox,
    .destroy = destroy_sandbox,
    .finish = finish_sandbox,
    .exhaustion = find_exhaustion,
    .note_requests = note_requests,
    .rest = rest,
    .rouse = rouse,
    .measure = measure_sandbox,
    .check_dumping = check_dumping,
    .dump = dump_processes,
    .new_volume = native_new_volume,
    .free_volume = native_free_volume,
    .admit_grader = native_admit_grader,
    .dismiss_graders = native_dismiss_graders,
    .find_traces = native_find_traces,
    .read_verdict = native_read_verdict,
    .walk_changes = walk_changes,
    .view_layers = view_layers,
};
