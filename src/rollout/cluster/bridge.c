/*
 * Runs `python -m rollcage.ray`, the only part that knows Ray. Its standard input is a socket, on which the
 * two exchange notices; python/rollcage/ray/_bridge.py lists them. It ends when that closes, and its actors
 * with it.
 */
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/host_program.h"
#include "base/log.h"
#include "net/socket.h"
#include "rollout/cluster/state.h"

#define EXTRA "pip install 'rollcage[ray]'"
#define GRACE_SECONDS 15
#define RESTART_SECONDS 5

struct bridge {
    struct cluster *cluster;
    struct host_child child;
    struct connection *connection;
    bool is_connected; /* To Ray. */
    char *complaint;
    struct buffer last_words;
};

static int start_bridge(struct bridge *bridge, struct error *err)
{
    AUTO_FREE char *python = host_python();
    AUTO_FREE char *found = host_program_find(python);
    AUTO_FD int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    const struct host_program program = {
        .words = (const char *[]){python, "-m", "rollcage.ray", NULL},
        .workdir = "/",         /* Python imports from there, and the user's may be a bundle. */
        .last_signal = SIGCONT, /* It sees its socket close, and has the nodes remove their copies. */
    };
    int ends[2];

    if (!found)
        return error_set(err, ERROR_SYSTEM, "a cluster needs Python with `" EXTRA "`, and there is no %s",
                         python);
    if (nowhere < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot start %s", python);

    AUTO_FD int theirs = ends[1];

    bridge->connection = socket_adopt(ends[0], err);
    return bridge->connection ? host_child_start(&bridge->child, &program, theirs, nowhere, err) : -1;
}

/* Offloaded. */
static int end_bridge(void *argument, struct error *err)
{
    struct bridge *bridge = argument;

    (void)err;
    host_child_end(&bridge->child, bridge->is_connected ? GRACE_SECONDS : 0, &bridge->last_words);
    return 0;
}

static void explain_end(const struct bridge *bridge, struct error *err)
{
    const char *said = buffer_string(&bridge->last_words);
    const char *missing = strstr(said, "No module named");

    if (bridge->complaint)
        error_fill(err, ERROR_SYSTEM, "%s", bridge->complaint);
    else if (missing)
        error_fill(err, ERROR_SYSTEM, "a cluster needs `" EXTRA "`: %.*s", (int)strcspn(missing, ")\n"),
                   missing);
    else
        error_fill(err, ERROR_SYSTEM, "the connection to Ray at %s ended: %s", bridge->cluster->address,
                   *said ? said : "Python said nothing");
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
    struct bridge bridge = {.cluster = cluster};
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
    socket_close(bridge.connection);
    fiber_offload_long(end_bridge, &bridge, err);
    if (has_started)
        explain_end(&bridge, err);
    buffer_free(&bridge.last_words);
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
