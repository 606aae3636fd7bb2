/* The life of a remote provider, and of each of its sandboxes. */
#include "sandbox/remote/remote.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/log.h"
#include "base/owned_folder.h"
#include "base/text.h"
#include "guest/wire.h"
#include "image/name.h"
#include "image/record.h"
#include "sandbox/network/trust.h"
#include "sandbox/remote/lender.h"

#define FOLDER_PREFIX "computers-"
#define KEEPER_PATIENCE_SECONDS 300
#define MOST_WARNINGS 8

static int prepare_provider(void *argument, struct error *err)
{
    struct remote_provider *remote = argument;
    const struct settings *settings = remote->base.settings;

    if (trust_read(&settings->network, &remote->certificates, err) < 0)
        return -1;
    remote->base.gives_trust = remote->certificates.size > 0;
    owned_folder_sweep(settings->scratch, FOLDER_PREFIX, remove_tree);
    remote->folder = owned_folder_create(settings->scratch, FOLDER_PREFIX, &remote->path, err);
    return remote->folder < 0 ? -1 : 0;
}

int remote_provider_open(struct remote_provider *remote, const struct settings *settings,
                         const struct identity *identity, struct error *err)
{
    remote->base.settings = settings;
    remote->identity = identity;
    remote->folder = -1;
    return fiber_offload(prepare_provider, remote, err);
}

static int remove_path(void *path, struct error *err)
{
    if (path && remove_tree(AT_FDCWD, path, err) < 0)
        log_warning("%s", err->message);
    return 0;
}

void remote_provider_close(struct remote_provider *remote)
{
    struct error ignored;

    fiber_offload(remove_path, remote->path, &ignored);
    close_fd(&remote->folder);
    buffer_free(&remote->certificates);
    free(remote->path);
}

char *remote_image_reference(const struct image *image)
{
    AUTO(image_reference_free) struct image_reference parts = {0};

    if (!image->is_cached || image->on_host || starts_with(image->name, IMAGE_BUILD_PREFIX))
        return NULL;
    image_name_split(image->name, &parts);
    return format_string("%s/%s%c%s", parts.registry, parts.repository,
                         image_is_digest(parts.version) ? '@' : ':', parts.version);
}

static void *carry_lanes(void *argument)
{
    lanes_carry(&((struct remote_sandbox *)argument)->lanes);
    return NULL;
}

static void *lend_image(void *argument)
{
    const struct remote_sandbox *box = argument;
    int outage = lender_serve(box->ends[LANE_LENDING], box->image, box->remote->identity);

    /* A grader that found files missing would give a low reward. */
    if (outage) {
        log_warning("a sandbox is ended, as its image cannot be read: %s", strerror(outage));
        eventfd_write(box->lanes.stop, 1);
    }
    return NULL;
}

static int start_thread(struct remote_sandbox *box, void *(*run)(void *), struct error *err)
{
    errno = pthread_create(&box->threads[box->thread_count], NULL, run, box);
    if (errno != 0)
        return error_errno(err, "cannot start a thread");
    box->thread_count++;
    return 0;
}

static int connect_lanes(struct remote_sandbox *box, struct error *err)
{
    box->lanes.stop = eventfd(0, EFD_CLOEXEC);
    if (box->lanes.stop < 0 || lanes_pair(&box->lanes, box->ends) < 0)
        return error_errno(err, "cannot make a socket pair");
    box->calls = (struct talk){box->ends[LANE_CALLS], KEEPER_PATIENCE_SECONDS, .heeds_cancel = true};
    return start_thread(box, carry_lanes, err);
}

struct furnishing {
    struct remote_sandbox *box;
    const struct sandbox_spec *spec;
};

static int choose_source(struct remote_sandbox *box, enum image_source *source, struct error *err)
{
    AUTO_MESSAGE struct lane_message answer = {0};
    struct keeper_greeting greeting;

    if (remote_ask(box, CALL_GREET, NULL, &answer, err) < 0)
        return -1;
    if (!message_take(&answer, &greeting, sizeof greeting) || greeting.version != KEEPER_VERSION)
        return message_refuse(&box->calls, err);
    box->base.has_one_id = greeting.has_one_id;
    *source = box->has_image && greeting.is_real_root                  ? IMAGE_OWN
              : box->remote->computers->is_near && greeting.can_borrow ? IMAGE_LENT
                                                                       : IMAGE_SENT;
    if (*source == IMAGE_SENT && box->image->on_host)
        return error_set(err, ERROR_SYSTEM, "its computer has no FUSE, which the image `host` needs there");
    return *source == IMAGE_LENT ? start_thread(box, lend_image, err) : 0;
}

static int send_plan(const struct furnishing *job, enum image_source source, struct error *err)
{
    const struct sandbox_spec *spec = job->spec;
    struct remote_sandbox *box = job->box;
    const struct settings *settings = box->remote->base.settings;
    AUTO_BUFFER struct buffer bytes = {0};
    struct keeper_plan *plan = memset(buffer_reserve(&bytes, sizeof *plan), 0, sizeof *plan);

    plan->moment = remote_moment();
    plan->memory = spec->limits.memory;
    plan->disk = spec->limits.disk;
    plan->processes = spec->limits.processes;
    plan->cpus = spec->limits.cpus;
    plan->image = source;
    plan->graded = spec->graded;
    plan->tests_in_image = spec->tests_in_image;
    plan->connected = spec->network != NULL;
    plan->allow_nesting = settings->allow_nesting;
    plan->grader_joins_agent_pids = settings->share_pid_namespace;
    buffer_resize(&bytes, sizeof *plan);
    message_put_string(&bytes, buffer_string(&box->remote->certificates));
    return remote_ask(box, CALL_PREPARE, &bytes, NULL, err);
}

static int launch(struct remote_sandbox *box, struct error *err)
{
    AUTO_MESSAGE struct lane_message answer = {0};

    if (remote_ask(box, CALL_LAUNCH, NULL, &answer, err) < 0)
        return -1;
    message_take_strings(&answer, MOST_WARNINGS, &box->base.warnings);
    for (size_t i = 0; i < box->base.warnings.count; i++)
        log_warning("%s", box->base.warnings.items[i]);
    return 0;
}

static int send_layers(struct remote_sandbox *box, enum keeper_part part, const struct string_list *layers,
                       struct error *err)
{
    for (size_t i = 0; layers && i < layers->count; i++) {
        if (remote_fill(box, part, layers->items[i], err) < 0)
            return error_wrap(err, "cannot send a layer");
    }
    return 0;
}

static int send_start(struct remote_sandbox *box, const struct sandbox_start *start, struct error *err)
{
    AUTO_FREE char *path = format_string("%s/upper", box->folder);

    if (send_layers(box, PART_UPPER, start->layers, err) < 0)
        return -1;
    if (!start->fill)
        return 0;

    AUTO_FD int upper = mkdir(path, 0755) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (upper < 0)
        return error_errno(err, "cannot make %s", path);
    if (start->fill(start->argument, upper, err) < 0 || remote_fill(box, PART_UPPER, path, err) < 0)
        return -1;
    return remove_tree(AT_FDCWD, path, err);
}

static int furnish(void *argument, struct error *err)
{
    const struct furnishing *job = argument;
    const struct sandbox_spec *spec = job->spec;
    struct remote_sandbox *box = job->box;
    enum image_source source = IMAGE_SENT;

    if (choose_source(box, &source, err) < 0 || send_plan(job, source, err) < 0 ||
        (source == IMAGE_SENT && send_layers(box, PART_IMAGE, &spec->image->layers, err) < 0) ||
        send_layers(box, PART_ADDED, spec->added_layers, err) < 0 ||
        (spec->start && send_start(box, spec->start, err) < 0))
        return -1;
    return launch(box, err);
}

/* A copy of a machine has its sandbox already. */
static int renew_copy(void *argument, struct error *err)
{
    struct remote_sandbox *box = ((const struct furnishing *)argument)->box;
    const struct wire_header renewal = {.type = WIRE_RENEW};
    enum image_source source = IMAGE_SENT;

    if (choose_source(box, &source, err) < 0 || remote_wake(box, err) < 0)
        return -1;
    if (send(box->ends[LANE_GUEST], &renewal, sizeof renewal, MSG_NOSIGNAL) < 0)
        return error_errno(err, "cannot reach the copy");
    return 0;
}

static int check_spec(const struct remote_provider *remote, const struct sandbox_spec *spec,
                      struct error *err)
{
    const char *name = remote->base.name;

    if (spec->image->on_host && !remote->computers->is_near)
        return error_set(err, ERROR_INPUT,
                         "the image `host` is this machine's /usr, which the provider %s cannot reach; name "
                         "another image, in the task or under [images.substitutes]",
                         name);
    if (spec->build || spec->volume_count > 0)
        return error_set(err, ERROR_INPUT, "the provider %s has no mounts from this machine", name);
    return 0;
}

static int join_threads(void *argument, struct error *err)
{
    struct remote_sandbox *box = argument;

    (void)err;
    if (box->lanes.stop >= 0)
        eventfd_write(box->lanes.stop, 1);
    while (box->thread_count > 0)
        pthread_join(box->threads[--box->thread_count], NULL);
    return 0;
}

static void dismantle(struct remote_sandbox *box, struct buffer *complaint)
{
    struct error ignored;

    fiber_offload(join_threads, box, &ignored);
    for (int i = 0; i < LANE_COUNT; i++) {
        close_fd(&box->lanes.sockets[i]);
        close_fd(&box->ends[i]);
    }
    if (box->lanes.output >= 0)
        shutdown(box->lanes.output, SHUT_WR);
    if (box->lanes.output != box->lanes.input)
        close_fd(&box->lanes.output);
    close_fd(&box->lanes.input);
    close_fd(&box->lanes.stop);
    box->remote->computers->stop(box, complaint);
    fiber_offload(remove_path, box->folder, &ignored);
    pthread_mutex_destroy(&box->calling);
    string_list_free(&box->base.warnings);
    free(box->folder);
    free(box);
}

static struct remote_sandbox *new_sandbox(struct remote_provider *remote, const struct sandbox_spec *spec)
{
    struct remote_sandbox *box = allocate(remote->computers->sandbox_size);

    *box = (struct remote_sandbox){
        .base.provider = &remote->base,
        .remote = remote,
        .image = spec->image,
        .limits = spec->limits,
        .folder = format_string("%s/%" PRIu64, remote->path, ++remote->made),
        .lanes = {-1, -1, {-1, -1, -1}, -1},
        .ends = {-1, -1, -1},
        .calling = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
    };
    return box;
}

struct sandbox *remote_create(struct provider *provider, const struct sandbox_spec *spec, int *stream,
                              struct error *err)
{
    struct remote_provider *remote = (struct remote_provider *)provider;
    AUTO_BUFFER struct buffer complaint = {0};

    if (check_spec(remote, spec, err) < 0)
        return NULL;

    struct remote_sandbox *box = new_sandbox(remote, spec);

    if (make_folders(AT_FDCWD, box->folder, 0700, err) < 0) {
        free(box->folder);
        free(box);
        return NULL;
    }
    if (remote->computers->start(box, spec, err) == 0 && connect_lanes(box, err) == 0 &&
        fiber_offload_long(spec->processes ? renew_copy : furnish, &(struct furnishing){box, spec}, err) ==
            0) {
        box->calls.heeds_cancel = false;
        *stream = take_fd(&box->ends[LANE_GUEST]);
        return &box->base;
    }
    dismantle(box, &complaint);

    AUTO_FREE char *said = copy_trimmed(buffer_string(&complaint));

    if (*said && err->kind != ERROR_CANCELLED)
        error_fill(err, err->kind, "%s: %s", err->message, said);
    return NULL;
}

void remote_destroy(struct sandbox *base)
{
    AUTO_BUFFER struct buffer complaint = {0};

    dismantle((struct remote_sandbox *)base, &complaint);
}
