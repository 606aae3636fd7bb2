/* Saving and loading a machine, through QEMU's monitor protocol (QMP). */
#include "sandbox/vm/vm.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/json.h"
#include "base/packet.h"
#include "base/text.h"

#define ANSWER_SECONDS 120
#define LONGEST_ANSWER MIB
#define PIECE_SIZE (256 * KIB)
#define LOOK_AGAIN_MILLISECONDS 1

/* `arguments` is JSON. `fd` goes with the command unless it is -1. Returns what the command does. */
static json_t *execute(struct qemu *qemu, const char *command, const char *arguments, int fd,
                       struct error *err)
{
    AUTO_FREE char *order = format_string("{\"execute\":\"%s\",\"arguments\":%s}\n", command, arguments);

    /* If it has ended, reading finds that out. */
    packet_send(qemu->monitor, order, strlen(order), fd);
    for (;;) {
        AUTO_BUFFER struct buffer line = {0};

        if (read_preamble(qemu->monitor, "\n", LONGEST_ANSWER, ANSWER_SECONDS, &line, err) < 0) {
            error_prefix(err, "QEMU did not answer");
            return NULL;
        }

        AUTO_JSON json_t *answer = json_loadb(line.data, line.size, 0, NULL);
        const char *refusal = json_member_string(json_object_get(answer, "error"), "desc");

        if (refusal) {
            error_fill(err, ERROR_SYSTEM, "QEMU refused %s: %s", command, refusal);
            return NULL;
        }
        if (json_object_get(answer, "return"))
            return json_incref(json_object_get(answer, "return"));
    }
}

static int tell(struct qemu *qemu, const char *command, const char *arguments, int fd, struct error *err)
{
    AUTO_JSON json_t *result = execute(qemu, command, arguments, fd, err);

    return result ? 0 : -1;
}

int qemu_greet(struct qemu *qemu, struct error *err)
{
    return tell(qemu, "qmp_capabilities", "{}", -1, err);
}

int qemu_resume(struct qemu *qemu, struct error *err)
{
    return tell(qemu, "cont", "{}", -1, err);
}

/* Returns our end of the state's way. Newer QEMUs take no plain file for theirs. */
static int begin_migration(struct qemu *qemu, const char *command, bool is_warm, struct error *err)
{
    AUTO_FREE char *capabilities = format_string(
        "{\"capabilities\":[{\"capability\":\"x-ignore-shared\",\"state\":%s}]}", is_warm ? "true" : "false");
    const struct timeval patience = {.tv_sec = ANSWER_SECONDS};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket pair");

    AUTO_FD int ours = ends[0];
    AUTO_FD int theirs = ends[1];

    setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (tell(qemu, "migrate-set-capabilities", capabilities, -1, err) < 0 ||
        tell(qemu, "migrate-set-parameters", "{\"max-bandwidth\":1099511627776}", -1, err) < 0 ||
        tell(qemu, "getfd", "{\"fdname\":\"state\"}", theirs, err) < 0 ||
        tell(qemu, command, "{\"uri\":\"fd:state\"}", -1, err) < 0)
        return -1;
    return take_fd(&ours);
}

static int await_migration(struct qemu *qemu, struct error *err)
{
    for (deadline_t deadline = deadline_in(ANSWER_SECONDS); clock_now() < deadline;) {
        AUTO_JSON json_t *progress = execute(qemu, "query-migrate", "{}", -1, err);
        const char *status = json_member_string(progress, "status");
        const char *reason = json_member_string(progress, "error-desc");

        if (!progress)
            return -1;
        if (status && strcmp(status, "completed") == 0)
            return 0;
        if (status && strcmp(status, "failed") == 0)
            return error_set(err, ERROR_SYSTEM, "QEMU failed: %s", reason ? reason : "it gave no reason");
        poll(NULL, 0, LOOK_AGAIN_MILLISECONDS);
    }
    return error_set(err, ERROR_SYSTEM, "QEMU took more than %d seconds", ANSWER_SECONDS);
}

static int move_state(int from, int to, uint64_t *total, struct error *err)
{
    AUTO_FREE char *piece = reallocate(NULL, PIECE_SIZE, 1);
    ssize_t size;

    while ((size = TEMP_FAILURE_RETRY(read(from, piece, PIECE_SIZE))) > 0 &&
           write_all(to, piece, (size_t)size) == 0)
        *total += (uint64_t)size;
    return size != 0 ? error_errno(err, "cannot move a machine's state") : 0;
}

static int open_state(const char *folder, int flags, struct error *err)
{
    AUTO_FREE char *path = format_string("%s/" VM_STATE, folder);
    int file = open(path, flags | O_CLOEXEC, 0600);

    return file < 0 ? error_errno(err, "cannot open %s", path) : file;
}

int qemu_save(struct qemu *qemu, const char *folder, bool is_warm, uint64_t *size, struct error *err)
{
    AUTO_FD int file = open_state(folder, O_WRONLY | O_CREAT | O_TRUNC, err);
    AUTO_FD int way = file < 0 || tell(qemu, "stop", "{}", -1, err) < 0
                          ? -1
                          : begin_migration(qemu, "migrate", is_warm, err);
    struct error ignored;

    if (way < 0)
        return -1;
    if (move_state(way, file, size, err) == 0)
        return await_migration(qemu, err);
    /* It cannot go on until it has seen the failure. */
    close_fd(&way);
    await_migration(qemu, &ignored);
    return -1;
}

int qemu_load(struct qemu *qemu, const char *folder, bool is_warm, struct error *err)
{
    AUTO_FD int file = open_state(folder, O_RDONLY, err);
    AUTO_FD int way = file < 0 ? -1 : begin_migration(qemu, "migrate-incoming", is_warm, err);

    if (way < 0 || move_state(file, way, &(uint64_t){0}, err) < 0)
        return -1;
    close_fd(&way);
    return await_migration(qemu, err);
}
