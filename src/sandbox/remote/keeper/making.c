/* Taking in a sandbox's files, and starting it. */
#include "sandbox/remote/keeper/keeper.h"

#include <inttypes.h>
#include <sys/mount.h>
#include <sys/sysinfo.h>

#include "base/file.h"
#include "sandbox/remote/change_runs.h"

#define WORK_PLACE "work"
#define CERTIFICATES_FILE "certificates"
#define OWN_MEMORY (128 * MIB) /* For the kernel, the keeper and a service's agent. */

static const char *const part_names[PART_COUNT] = {"image", "added", "upper", "tests"};

char *keeper_part_path(const struct keeper *keeper, enum keeper_part part)
{
    return format_string("%s/%s", keeper->settings.scratch, part_names[part]);
}

/* An overlay cannot write to another overlay, nor to a folder inside one of its own layers. */
static int make_scratch(struct keeper *keeper, struct error *err)
{
    char *scratch = keeper->settings.scratch = format_string("%s/" WORK_PLACE, keeper->folder);

    if (make_folders(AT_FDCWD, scratch, 0700, err) < 0)
        return -1;
    if ((keeper->plan.image == IMAGE_OWN || !can_hold_upper_layer(scratch)) &&
        mount("tmpfs", scratch, "tmpfs", 0, "mode=700,size=100%") < 0)
        return error_errno(err, "cannot mount a tmpfs");
    return 0;
}

static int keep_certificates(struct keeper *keeper, const char *certificates, struct error *err)
{
    struct network_settings *network = &keeper->settings.network;

    network->without_ca_bundle = !*certificates;
    network->ca_bundle = format_string("%s/" CERTIFICATES_FILE, keeper->settings.scratch);
    return write_file(AT_FDCWD, network->ca_bundle, certificates, strlen(certificates), 0600, err);
}

static char *image_path(const struct keeper *keeper)
{
    if (keeper->plan.image == IMAGE_LENT)
        return format_string("%s/" BORROWED_FOLDER, keeper->folder);
    return keeper->plan.image == IMAGE_OWN ? copy_string("/") : keeper_part_path(keeper, PART_IMAGE);
}

int keeper_prepare(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                   struct error *err)
{
    const struct keeper_plan *plan = &keeper->plan;
    const char *certificates =
        message_take(question, &keeper->plan, sizeof *plan) ? message_take_string(question) : NULL;

    (void)answer;
    if (!certificates || keeper->provider)
        return message_refuse(&keeper->calls, err);
    if (!keeper->identity.has_private_mounts)
        return error_set(err, ERROR_SYSTEM, "its computer allows no namespaces: %s",
                         keeper->identity.problem.message);
    if ((keeper->is_machine && machine_take_moment(&plan->moment, err) < 0) ||
        make_scratch(keeper, err) < 0 || keep_certificates(keeper, certificates, err) < 0)
        return -1;
    /* The files have their owners already. */
    if (plan->image == IMAGE_OWN)
        keeper->identity.uid_base = keeper->identity.gid_base = 0;

    AUTO_FREE char *image = image_path(keeper);

    string_list_add(&keeper->image.layers, image);
    keeper->settings.use_cgroups = true;
    keeper->settings.allow_nesting = plan->allow_nesting;
    keeper->settings.share_pid_namespace = plan->grader_joins_agent_pids;
    keeper->provider = native_provider.open(NATIVE_PROVIDER, &keeper->settings, &keeper->identity, err);
    return keeper->provider ? make_folders(AT_FDCWD, image, 0755, err) : -1;
}

static int drop_change(void *argument, struct archive_entry *entry, int content, struct error *err)
{
    (void)argument;
    (void)entry;
    (void)content;
    (void)err;
    return 0;
}

int keeper_fill(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                struct error *err)
{
    uint32_t part;

    (void)answer;
    if (!message_take(question, &part, sizeof part) || part >= PART_COUNT)
        return message_refuse(&keeper->calls, err);

    AUTO_FREE char *path = keeper_part_path(keeper, part);
    AUTO_FD int scratch = open(keeper->settings.scratch, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD int folder =
        mkdir(path, 0755) < 0 && errno != EEXIST ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0) {
        struct error ignored;

        error_fill_errno(err, "cannot make %s", path);
        change_run_receive(&keeper->calls, &(struct change_intake){scratch, UINT64_MAX, {drop_change, NULL}},
                           &ignored);
        return -1;
    }

    AUTO_CHANGE_WRITER struct change_writer *writer = change_writer_new(folder, &keeper->identity);
    const struct change_intake intake = {scratch, UINT64_MAX, change_writer_sink(writer)};

    if (change_run_receive(&keeper->calls, &intake, err) < 0)
        return -1;
    return change_writer_finish(writer, NULL, err);
}

static int move_into_upper(void *path, int upper, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};
    AUTO_FD int sent = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;

    if (sent < 0 || fstat(sent, &status) < 0 || list_folder(sent, ".", &names, err) < 0)
        return error_errno(err, "cannot read the starting files");
    for (size_t i = 0; i < names.count; i++) {
        if (renameat(sent, names.items[i], upper, names.items[i]) < 0)
            return error_errno(err, "cannot move /%s", names.items[i]);
    }
    if (fchown(upper, status.st_uid, status.st_gid) < 0 || fchmod(upper, status.st_mode) < 0 ||
        futimens(upper, (struct timespec[]){status.st_atim, status.st_mtim}) < 0)
        return error_errno(err, "cannot set the root's properties");
    return 0;
}

/* A sandbox that could take all of its computer's memory could end the keeper, and pass for an outage. */
static uint64_t affordable_memory(const struct keeper *keeper)
{
    struct sysinfo facts;
    uint64_t total = sysinfo(&facts) < 0 ? 0 : (uint64_t)facts.totalram * facts.mem_unit;

    /* A machine is made to fit. */
    if (keeper->is_machine || total < 2 * OWN_MEMORY || keeper->plan.memory <= total - OWN_MEMORY)
        return keeper->plan.memory;
    return total - OWN_MEMORY;
}

int keeper_launch(struct keeper *keeper, struct lane_message *question, struct buffer *answer,
                  struct error *err)
{
    const struct keeper_plan *plan = &keeper->plan;
    AUTO_FREE char *added = keeper_part_path(keeper, PART_ADDED);
    AUTO_FREE char *upper = keeper_part_path(keeper, PART_UPPER);
    const struct string_list added_layers = {(char *[]){added, NULL}, 1};
    const struct sandbox_start start = {&(struct string_list){0}, move_into_upper, upper};
    const struct sandbox_spec spec = {
        .image = &keeper->image,
        .added_layers = access(added, F_OK) == 0 ? &added_layers : NULL,
        .limits = {affordable_memory(keeper), plan->disk, plan->processes, plan->cpus},
        .network = plan->connected ? &(struct network_policy){0} : NULL,
        .start = access(upper, F_OK) == 0 ? &start : NULL,
        .graded = plan->graded,
        .tests_in_image = plan->tests_in_image,
    };
    AUTO_FD int stream = -1;

    (void)question;
    keeper->box = native_provider.create(keeper->provider, &spec, &stream, err);
    if (!keeper->box)
        return -1;
    keeper->box->provider = keeper->provider;
    /* The guest's requests pass unseen, so it may have one at any time. */
    native_provider.note_requests(keeper->box, true);
    if (spec.limits.memory < plan->memory)
        string_list_addf(&keeper->box->warnings,
                         "its computer is too small for the memory limit, which is lowered to %" PRIu64
                         " MiB",
                         (uint64_t)(spec.limits.memory / MIB));
    message_put_strings(answer, &keeper->box->warnings);
    /* The thread that carries the lanes finds the new socket there when this call's answer wakes it. */
    if (dup3(stream, keeper->lanes.sockets[LANE_GUEST], O_CLOEXEC) < 0)
        return error_errno(err, "cannot join the guest to its lane");
    return 0;
}

void keeper_dismantle(struct keeper *keeper)
{
    if (keeper->box)
        native_provider.destroy(keeper->box);
    if (keeper->provider)
        native_provider.close(keeper->provider);
}
