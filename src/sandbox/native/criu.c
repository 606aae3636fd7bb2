#include "sandbox/native/criu.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/host_program.h"
#include "base/packet.h"
#include "guest/settle.h"
#include "sandbox/native/watchdog.h"

#define TERMS_FILE "terms"
#define DEPOSIT_PATIENCE_SECONDS 20
#define LOCKER_SIZE (16 * 1024 * 1024) /* Each descriptor in it counts for about a kilobyte. */
#define IMAGE_OVERHEAD (64 * MIB)

/* The caller frees it. */
static char *find_program(const struct settings *settings, struct error *err)
{
    AUTO_FREE char *path = host_program_find(settings->criu ? settings->criu : "criu");

    if (path)
        return realpath(path, NULL);
    if (settings->criu)
        error_fill(err, ERROR_INPUT, "sandbox.criu names %s, which is not a program", settings->criu);
    else
        error_fill(err, ERROR_INPUT, "there is no criu on the PATH");
    return NULL;
}

static void describe_request(const struct criu *criu, const char *path, enum warden_verb verb,
                             struct warden_request *request)
{
    *request = (struct warden_request){
        .verb = verb, .setup = criu->setup, .seconds = (uint32_t)criu->settings->criu_seconds};
    snprintf(request->criu, sizeof request->criu, "%s", path);
}

static int try_program(struct criu *criu, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer launch = {0};
    struct warden_request request;
    struct warden_process warden;
    int none;

    describe_request(criu, path, WARDEN_CHECK, &request);
    buffer_append(&launch, &(struct launch_request){0}, sizeof(struct launch_request));

    int result = warden_start(&warden, &(struct warden_start){criu->program, -1, &request, &launch, -1}, err);

    if (result == 0)
        result = warden_expect(&warden, WARDEN_DONE, &none, err);
    warden_end(&warden);
    return result < 0 ? error_wrap(err, "`%s check` failed", path) : 0;
}

static int probe(void *argument, struct error *err)
{
    struct criu *criu = argument;

    if (criu->settings->without_criu)
        return error_set(err, ERROR_INPUT, "the setting sandbox.criu is false");
    if (criu->identity->mode != IDENTITY_ROOT)
        return error_set(err, ERROR_INPUT, "CRIU needs real root");

    AUTO_FREE char *path = find_program(criu->settings, err);

    if (!path || try_program(criu, path, err) < 0)
        return -1;
    if (lseek(criu->program, 0, SEEK_SET) < 0 || hash_fd(criu->program, criu->program_hash, err) < 0)
        return error_errno(err, "cannot read the launcher's program");
    criu->path = take_pointer(&path);
    return 0;
}

const char *criu_probe(struct criu *criu, struct error *err)
{
    while (criu->is_probing) {
        if (condition_wait(&criu->probed, NO_DEADLINE, err) < 0)
            return NULL;
    }
    if (!criu->was_probed) {
        criu->is_probing = true;
        criu->was_probed =
            fiber_offload_long(probe, criu, &criu->problem) == 0 || criu->problem.kind != ERROR_CANCELLED;
        criu->is_probing = false;
        condition_wake_all(&criu->probed);
    }
    if (!criu->path)
        *err = criu->problem;
    return criu->path;
}

void criu_close(struct criu *criu)
{
    free(take_pointer(&criu->path));
}

static struct launch_request launch_of(const struct criu_job *job)
{
    struct launch_request request;

    memcpy(&request, job->launch->data, sizeof request);
    return request;
}

/*
 * The processes carry these with them: the guest's code, the seccomp filter, the ids and resource limits.
 * Each line is a value, a tab, and what it is.
 */
static void describe_terms(const struct criu_job *job, struct buffer *terms)
{
    const struct launcher_setup *setup = &job->criu->setup;
    const struct launch_request launch = launch_of(job);
    const char *hidden = job->launch->data + sizeof launch;
    struct hash *hash = hash_start();
    char hidden_hash[HASH_SIZE];

    for (uint32_t i = 0; i < launch.hidden_count; i++, hidden += strlen(hidden) + 1)
        hash_add_string(hash, hidden);
    hash_finish(hash, hidden_hash);
    buffer_printf(terms, "%s\tbuild of Rollcage\n", job->criu->program_hash);
    buffer_printf(terms, "%d\tsandbox.allow_nesting\n", setup->allow_nesting);
    buffer_printf(terms, "%u %u %u\trange of ids\n", setup->uid_base, setup->gid_base, setup->id_count);
    buffer_printf(terms, "%d %s\tview of the host's /usr\n", launch.binds_usr, hidden_hash);
    buffer_printf(terms, "%" PRIu64 "\tdisk limit\n", launch.disk);
    buffer_printf(terms, "%" PRIu64 "\tlimit on processes\n", launch.process_rlimit);
}

static int check_terms(const struct criu_job *job, struct error *err)
{
    AUTO_FREE char *path = format_string("%s/" TERMS_FILE, job->folder);
    AUTO_BUFFER struct buffer then = {0};
    AUTO_BUFFER struct buffer now = {0};

    buffer_append_string(&then, "\n");
    if (read_file(AT_FDCWD, path, 64 * KIB, &then, err) < 0)
        return -1;
    describe_terms(job, &now);
    for (char *rest = now.data, *line; (line = strsep(&rest, "\n")) && *line;) {
        AUTO_FREE char *whole = format_string("\n%s\n", line);

        if (!strstr(then.data, whole))
            return error_set(err, ERROR_INPUT, "they were saved under another %s", strchr(line, '\t') + 1);
    }
    return 0;
}

static int start_job(const struct criu_job *job, enum warden_verb verb, int pids,
                     struct warden_process *warden, struct error *err)
{
    const struct criu *criu = job->criu;
    int stream = verb == WARDEN_RESTORE ? job->stream : -1;
    struct warden_request request;

    describe_request(criu, criu->path, verb, &request);
    snprintf(request.folder, sizeof request.folder, "%s", job->folder);
    request.guest = job->guest;
    request.most_bytes = 2 * launch_of(job).memory + IMAGE_OVERHEAD;
    return warden_start(warden, &(struct warden_start){criu->program, pids, &request, job->launch, stream},
                        err);
}

static int give_order(int door, enum settle_order order, int locker)
{
    return packet_send(door, &(int32_t){order}, sizeof(int32_t), locker);
}

/* Once `*locker` is set the guest waits for it back. Nothing here looks at what it holds. */
static int have_deposited(int door, int *locker, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");

    AUTO_FD int ours = ends[0];
    AUTO_FD int theirs = ends[1];

    setsockopt(theirs, SOL_SOCKET, SO_SNDBUFFORCE, &(int){LOCKER_SIZE}, sizeof(int));
    if (give_order(door, SETTLE_DEPOSIT, theirs) < 0)
        return error_errno(err, "cannot reach the sandbox's first process");
    close_fd(&theirs);
    *locker = take_fd(&ours);
    if (poll(&(struct pollfd){.fd = *locker, .events = POLLRDHUP}, 1, DEPOSIT_PATIENCE_SECONDS * 1000) <= 0)
        return error_set(err, ERROR_SYSTEM, "the sandbox's first process did not get ready");
    return 0;
}

static int save_shm(const struct criu_job *job, int folder, struct error *err)
{
    AUTO_FREE char *path = format_string("%d/root", job->guest);
    AUTO_FD int root = openat(job->proc, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD int shm = root < 0 ? -1 : open_in_root(root, "/dev/shm", O_RDONLY | O_DIRECTORY, 0);
    AUTO_FD int copy = openat(folder, SHM_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CHANGE_WRITER struct change_writer *writer = change_writer_new(copy, job->criu->identity);

    if (shm < 0 || copy < 0)
        return error_errno(err, "cannot open /dev/shm");
    if (changes_walk(shm, NULL, job->criu->identity, change_writer_sink(writer), err) < 0)
        return error_wrap(err, "/dev/shm");
    return change_writer_finish(writer, NULL, err);
}

static int oversee_dump(const struct criu_job *job, struct warden_process *warden, int folder,
                        struct error *err)
{
    int none;

    if (warden_answer(warden, err) < 0 || warden_expect(warden, WARDEN_STILL, &none, err) < 0 ||
        save_shm(job, folder, err) < 0 || job->dump->copy_files(job->dump->argument, err) < 0 ||
        warden_answer(warden, err) < 0)
        return -1;
    return warden_expect(warden, WARDEN_DONE, &none, err);
}

static int dump(void *argument, struct error *err)
{
    const struct criu_job *job = argument;
    AUTO_FD int folder = open(job->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_FD int pids = openat(job->proc, "1/ns/pid", O_RDONLY | O_CLOEXEC);
    AUTO_FD int door = -1;
    AUTO_FD int locker = -1;
    AUTO_BUFFER struct buffer terms = {0};
    struct warden_process warden;

    if (folder < 0 || pids < 0)
        return error_errno(err, "cannot reach the sandbox's launcher");
    describe_terms(job, &terms);
    if (make_folders(folder, IMAGES_FOLDER, 0755, err) < 0 ||
        make_folders(folder, SHM_FOLDER, 0700, err) < 0 ||
        write_file(folder, TERMS_FILE, terms.data, terms.size, 0600, err) < 0)
        return -1;

    bool is_ready = start_job(job, WARDEN_DUMP, pids, &warden, err) == 0 &&
                    warden_expect(&warden, WARDEN_DOOR, &door, err) == 0 &&
                    have_deposited(door, &locker, err) == 0;
    int result = is_ready ? oversee_dump(job, &warden, folder, err) : -1;

    warden_end(&warden);
    if (locker >= 0 && give_order(door, SETTLE_WITHDRAW, locker) < 0)
        return error_set(err, ERROR_LOST, "the sandbox was lost: its first process died");
    *job->dump->size = watchdog_folder_usage(AT_FDCWD, job->folder);
    return result;
}

int criu_dump(struct criu_job *job, struct error *err)
{
    return criu_probe(job->criu, err) ? fiber_offload_long(dump, job, err) : -1;
}

static int restore(void *argument, struct error *err)
{
    struct criu_job *job = argument;

    if (check_terms(job, err) < 0)
        return -1;
    job->guest = start_job(job, WARDEN_RESTORE, -1, job->warden, err) < 0
                     ? -1
                     : warden_expect(job->warden, WARDEN_DONE, &job->proc, err);
    if (job->guest > 0)
        return 0;
    warden_end(job->warden);
    return -1;
}

int criu_restore(struct criu_job *job, struct error *err)
{
    return criu_probe(job->criu, err) ? fiber_offload_long(restore, job, err) : -1;
}

static int dismiss(void *warden, struct error *err)
{
    (void)err;
    return warden_end(warden) ? 0 : -1;
}

bool criu_dismiss(struct warden_process *warden)
{
    struct error ignored;

    return fiber_offload_long(dismiss, warden, &ignored) == 0;
}
