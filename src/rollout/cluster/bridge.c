/*
 * Runs `python -m rollcage.ray`, the only part that knows Ray. Its standard input is a socket, on which the
 * two exchange notices; python/rollcage/ray/_bridge.py lists them. It ends when that closes, and its actors
 * with it.
 */
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/host_program.h"
#include "base/log.h"
#include "base/text.h"
#include "net/socket.h"
#include "rollout/cluster/state.h"

#define EXTRA "pip install 'rollcage[ray]'"
#define GRACE_SECONDS 15
#define RESTART_SECONDS 5
#define LOOK_SECONDS 0.01
#define LAST_WORDS_SIZE 600

struct bridge {
    struct cluster *cluster;
    pid_t pid;
    int output; /* All that it prints. */
    struct connection *connection;
    bool is_connected; /* To Ray. */
    char *complaint;
};

static int spawn_python(struct bridge *bridge, char *python, int channel, struct error *err)
{
    char *const words[] = {python, (char[]){"-m"}, (char[]){"rollcage.ray"}, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;

    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    /* In a session of its own it misses Ctrl-C, and the nodes last until their episodes are journaled. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, bridge->output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, bridge->output, STDERR_FILENO);
    /* Python imports from its folder, and the user's may be a bundle. */
    posix_spawn_file_actions_addchdir_np(&actions, "/");
    errno = posix_spawnp(&bridge->pid, python, &actions, &attributes, words, environ);

    int result =
        errno ? error_errno(err, "a cluster needs Python with `" EXTRA "`; cannot run %s", python) : 0;

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return result;
}

static int start_bridge(struct bridge *bridge, struct error *err)
{
    AUTO_FREE char *python = host_python();
    int ends[2];

    bridge->output = memfd_create("bridge", MFD_CLOEXEC);
    if (bridge->output < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot start %s", python);

    AUTO_FD int theirs = ends[1];

    bridge->connection = socket_adopt(ends[0], err);
    return bridge->connection ? spawn_python(bridge, python, theirs, err) : -1;
}

static void end_bridge(struct bridge *bridge)
{
    deadline_t deadline = deadline_in(bridge->is_connected ? GRACE_SECONDS : 0);
    struct condition never = {0};

    socket_close(bridge->connection);
    while (bridge->pid > 0 && waitpid(bridge->pid, NULL, WNOHANG) == 0) {
        if (clock_now() >= deadline)
            kill(bridge->pid, SIGKILL);
        condition_wait_shielded(&never, deadline_in(LOOK_SECONDS));
    }
}

static void explain_end(const struct bridge *bridge, struct error *err)
{
    char words[LAST_WORDS_SIZE + 1] = "";
    off_t size = lseek(bridge->output, 0, SEEK_END);
    ssize_t count = pread(bridge->output, words, LAST_WORDS_SIZE, MAX(0, size - LAST_WORDS_SIZE));
    AUTO_FREE char *said = copy_trimmed(count > 0 ? words : "it said nothing");

    if (bridge->complaint)
        error_fill(err, ERROR_SYSTEM, "%s", bridge->complaint);
    else if (strstr(said, "No module named"))
        error_fill(err, ERROR_SYSTEM, "a cluster needs `" EXTRA "`: %s", said);
    else
        error_fill(err, ERROR_SYSTEM, "the connection to Ray at %s ended: %s", bridge->cluster->address,
                   said);
}

static void drop_nodes(struct cluster *cluster, const json_t *number, const char *cause)
{
    struct node *node;

    LIST_FOREACH (node, &cluster->nodes, siblings) {
        if (!number || json_equal(number, json_object_get(node->greeting, "number")))
            node_drop(node, cause);
    }
}

static int hear_bridge(void *context, const char *name, struct link_message *notice,
                       struct link_message *reply, struct error *err)
{
    struct bridge *bridge = context;
    struct cluster *cluster = bridge->cluster;

    (void)reply;
    if (strcmp(name, "connected") == 0) {
        bridge->is_connected = true;
    } else if (strcmp(name, "joined") == 0) {
        node_add(cluster, notice->body);
    } else if (strcmp(name, "left") == 0) {
        drop_nodes(cluster, json_object_get(notice->body, "number"), "Ray says that its server has ended");
    } else if (strcmp(name, "failed") == 0 && !bridge->complaint) {
        bridge->complaint = copy_string(json_member_string(notice->body, "message"));
    } else {
        return error_set(err, ERROR_SYSTEM, "the Python package is of another version of Rollcage");
    }
    return 0;
}

static json_t *write_order(const struct cluster *cluster)
{
    const struct settings *settings = cluster->order.settings;

    return json_pack("{s:o, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:I}", "address",
                     json_from_text(cluster->address), "run", cluster->order.run, "token", cluster->token,
                     "sandbox", json_from_text(cluster->order.options->sandbox), "config",
                     json_from_text(settings->text), "variables", luggage_variables(settings), "resources",
                     json_from_strings(&settings->cluster.resources), "paths",
                     json_from_strings(&cluster->luggage.paths), "copy_size",
                     (json_int_t)settings->cluster.copy_size);
}

/* Returns when it has ended, or the fiber is cancelled. */
static void run_bridge(struct cluster *cluster, struct error *err)
{
    struct bridge bridge = {.cluster = cluster, .output = -1};
    bool has_started = start_bridge(&bridge, err) == 0;

    if (has_started) {
        cluster->bridge =
            link_start(bridge.connection, NULL, &(struct link_options){hear_bridge, &bridge, 0});
        cluster->wanted = 0;
        link_notify(cluster->bridge, "begin", write_order(cluster));
        link_await_end(cluster->bridge, err);
        link_free(take_pointer(&cluster->bridge));
        drop_nodes(cluster, NULL, "the connection to Ray ended");
    }
    end_bridge(&bridge);
    if (has_started)
        explain_end(&bridge, err);
    close_fd(&bridge.output);
    free(bridge.complaint);
}

void bridge_keep(void *argument)
{
    struct cluster *cluster = argument;
    struct error err;

    do {
        run_bridge(cluster, &err);
        if (fiber_cancelled())
            return;
        cluster->trouble = err;
        if (!cluster->is_open) {
            cluster->has_given_up = true;
            condition_wake_all(&cluster->changed);
            return;
        }
        log_warning("%s; trying again", err.message);
    } while (fiber_sleep_until(deadline_in(RESTART_SECONDS), &err) == 0);
}
