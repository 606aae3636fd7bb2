#include "base/host_program.h"

#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/capture.h"
#include "base/fiber.h"
#include "base/file.h"
#include "base/text.h"

#define MOST_SECONDS 1800
#define POLL_MILLISECONDS 5
#define OUTPUT_READ (16 * MIB)
#define OUTPUT_SHOWN 1200
#define NOT_STARTED 127

static _Noreturn void become(char *const *argv, char *const *env, const struct host_program *program,
                             const int streams[3])
{
    const struct rlimit file_size = {program->largest_file, program->largest_file};
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, program->last_signal ? program->last_signal : SIGKILL);
    /* Ctrl-C is for the engine, which ends it in good order. */
    if (program->last_signal)
        setsid();
    umask(022);
    /* This fails only if the limit is lower already. */
    if (program->largest_file > 0)
        setrlimit(RLIMIT_FSIZE, &file_size);
    if (chdir(program->workdir) == 0 && dup2(streams[0], 0) == 0 && dup2(streams[1], 1) == 1 &&
        dup2(streams[2], 2) == 2)
        execvpe(argv[0], argv, env);
    _exit(NOT_STARTED);
}

static int await_exit(pid_t pid, int *status, struct error *err)
{
    deadline_t deadline = deadline_in(MOST_SECONDS);

    while (clock_now() < deadline && !fiber_offload_cancelled()) {
        if (waitpid(pid, status, WNOHANG) == pid)
            return 0;
        poll(NULL, 0, POLL_MILLISECONDS);
    }
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    if (fiber_offload_cancelled())
        return error_set(err, ERROR_CANCELLED, "cancelled");
    return error_set(err, ERROR_SYSTEM, "it took more than %d seconds", MOST_SECONDS);
}

static char *read_back(int fd)
{
    AUTO_BUFFER struct buffer content = {0};
    AUTO_BUFFER struct buffer shown = {0};
    AUTO_CAPTURE struct capture capture = {.limit = OUTPUT_SHOWN};
    struct error ignored;

    lseek(fd, 0, SEEK_SET);
    read_all(fd, OUTPUT_READ, &content, &ignored);
    capture_add(&capture, buffer_string(&content), content.size);
    capture_render(&capture, &shown);
    return copy_trimmed(buffer_string(&shown));
}

static bool replaces(const char *const *variables, const char *entry)
{
    for (; variables && *variables; variables++) {
        if (strncmp(*variables, entry, strcspn(*variables, "=") + 1) == 0)
            return true;
    }
    return false;
}

static pid_t start(const struct host_program *program, const int streams[3])
{
    AUTO_STRINGS struct string_list argv = {0};
    AUTO_STRINGS struct string_list env = {0};

    string_list_add(&argv, program->words[0]);
    for (const char *const *word = program->words + 1; *word; word++)
        string_list_add(&argv, *word);
    if (program->more)
        string_list_extend(&argv, program->more);
    for (char **entry = environ; *entry; entry++) {
        if (!replaces(program->variables, *entry))
            string_list_add(&env, *entry);
    }
    for (const char *const *variable = program->variables; variable && *variable; variable++)
        string_list_add(&env, *variable);

    pid_t pid = fork();

    if (pid == 0)
        become(argv.items, env.items ? env.items : environ, program, streams);
    return pid;
}

/* What the program is to read, or -1 with errno. For one that is fed, it sets the pipe's other end. */
static int open_input(const struct host_program *program, int *feed)
{
    const struct buffer *given = program->input;
    int ends[2];

    if (program->feed) {
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -1;
        *feed = ends[1];
        return ends[0];
    }
    AUTO_FD int input = memfd_create("input", MFD_CLOEXEC);

    if (input >= 0 && given &&
        (write_all(input, given->data, given->size) < 0 || lseek(input, 0, SEEK_SET) < 0))
        return -1;
    return take_fd(&input);
}

char *host_program_run(const struct host_program *program, struct error *err)
{
    const char *name = program->words[0];
    AUTO_FD int feed = -1;
    AUTO_FD int input = open_input(program, &feed);
    AUTO_FD int output = memfd_create("output", MFD_CLOEXEC);
    AUTO_FD int errors = memfd_create("errors", MFD_CLOEXEC);
    const int streams[] = {input, program->output ? *program->output : output, errors};
    pid_t pid = input >= 0 && output >= 0 && errors >= 0 ? start(program, streams) : -1;
    int status;

    if (pid < 0) {
        error_fill_errno(err, "cannot start %s", name);
        return NULL;
    }
    close_fd(&input);

    /* A program that fails breaks the pipe, and its own complaint then says more. */
    bool is_fed = !program->feed || program->feed(program->feed_context, feed, err) == 0;

    close_fd(&feed);
    if (await_exit(pid, &status, err) < 0)
        return NULL;
    if (status == 0)
        return is_fed ? read_back(output) : NULL;

    AUTO_FREE char *complaint = read_back(errors);

    if (WEXITSTATUS(status) == NOT_STARTED && !*complaint)
        error_fill(err, ERROR_SYSTEM, "this takes %s, which is not on the PATH", name);
    else
        error_fill(err, ERROR_SYSTEM, "%s failed: %s", name, complaint);
    return NULL;
}

static int open_errors(size_t most)
{
    AUTO_FD int errors = memfd_create("errors", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (errors >= 0 && most > 0 &&
        (ftruncate(errors, (off_t)most) < 0 || fcntl(errors, F_ADD_SEALS, F_SEAL_GROW) < 0))
        return -1;
    return take_fd(&errors);
}

int host_child_start(struct host_child *child, const struct host_program *program, int input, int output,
                     struct error *err)
{
    AUTO_FD int errors = open_errors(program->most_errors);
    pid_t pid = errors < 0 ? -1 : start(program, (const int[]){input, output, errors});

    if (pid < 0)
        return error_errno(err, "cannot start %s", program->words[0]);
    *child = (struct host_child){pid, take_fd(&errors)};
    return 0;
}

void host_child_end(struct host_child *child, double grace, struct buffer *complaint)
{
    deadline_t deadline = deadline_in(grace);
    siginfo_t ending = {0};

    if (child->pid == 0)
        return;
    while (waitid(P_PID, (id_t)child->pid, &ending, WEXITED | WNOHANG | WNOWAIT) == 0 && !ending.si_pid &&
           clock_now() < deadline)
        poll(NULL, 0, POLL_MILLISECONDS);
    /* Until it is reaped, its group's number is nobody else's. */
    kill(child->pid, SIGKILL);
    kill(-child->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
    /* A bounded one had its full size from the start. */
    if (fcntl(child->errors, F_GET_SEALS) & F_SEAL_GROW)
        (void)!ftruncate(child->errors, lseek(child->errors, 0, SEEK_CUR));

    AUTO_FREE char *said = read_back(child->errors);

    buffer_append_string(complaint, said);
    close(child->errors);
    *child = (struct host_child){0};
}

static bool is_program(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

char *host_program_find(const char *name)
{
    AUTO_FREE char *folders = copy_string(getenv("PATH"));

    if (strchr(name, '/'))
        return is_program(name) ? copy_string(name) : NULL;
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = format_string("%s/%s", folder, name);

        if (folder[0] == '/' && is_program(path))
            return take_pointer(&path);
    }
    return NULL;
}

/* In a virtual environment, that interpreter is beside us, and need not be on the PATH. */
char *host_python(void)
{
    const char *named = getenv("ROLLCAGE_PYTHON");
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    const char *folder = self ? dirname(self) : "";
    AUTO_FREE char *mark = format_string("%s/../pyvenv.cfg", folder);

    if (named && *named)
        return copy_string(named);
    return access(mark, F_OK) == 0 ? format_string("%s/python3", folder) : copy_string("python3");
}
