#include "task/door.h"

#include "net/http_guard.h"
#include "sandbox/files.h"
#include "sandbox/hatch.h"
#include "world/command/protocol.h"
#include "world/serve/serve.h"

/* The `host` image's /usr cannot be written, so the program has a folder of its own. */
#define PROGRAM_FOLDER DOOR_FOLDER "/bin"
#define PROGRAM PROGRAM_FOLDER "/world"
#define INSTALL_SECONDS 60
/* Arguments may come down a pipe from a slow program, and a client that stalls holds up only its own sandbox.
 */
#define PATIENCE_SECONDS 900

extern const char world_program_start[], world_program_end[];

static const char *const variable_names[] = {COMMAND_URL_VARIABLE, "AGENT_ENV_GATEWAY_URL", "PATH"};

struct door {
    struct sandbox *box;
    char *role;
    struct world_face face;
    struct http_server *server;
    struct hatch *hatch;
    char *address; /* Set once it is open, as the variables are. */
    char *earlier_values[COUNT_OF(variable_names)];
};

static void answer(void *context, struct http_exchange *http)
{
    struct door *door = context;
    struct error err;

    /* A page in the agent's browser must not act as the agent. */
    if (http_check_source(http, door->address, &door->face.settings->serve, &err) < 0)
        serve_refusal(http, 403, "forbidden", err.message);
    else
        serve_role(&door->face, door->role, http_path(http), http);
}

static int write_program(const struct file_access *access, struct error *err)
{
    return sandbox_write_file(access, PROGRAM, 0755, world_program_start,
                              (size_t)(world_program_end - world_program_start), err);
}

/* An image's own `world` stays, and one that cannot have the link does without. */
static int link_program(const struct file_access *access, struct error *err)
{
    struct file_status status = {0};
    int result = sandbox_file_status(access, DOOR_LINK, &status, err);

    buffer_free(&status.target);
    if (result < 0 && err->kind == ERROR_INPUT && err->code == ENOENT &&
        sandbox_make_folder(access, DOOR_LINK_FOLDER, 0755, err) == 0)
        result = sandbox_make_link(access, DOOR_LINK, PROGRAM, err);
    return result < 0 && err->kind != ERROR_INPUT ? -1 : 0;
}

static int install_program(struct sandbox *box, struct error *err)
{
    const struct file_access access = {box, "0", deadline_in(INSTALL_SECONDS)};

    /* An earlier step may have left anything there, or the program may be running. */
    if (write_program(&access, err) < 0 &&
        (err->kind != ERROR_INPUT || sandbox_remove(&access, DOOR_FOLDER, err) < 0 ||
         write_program(&access, err) < 0))
        return error_wrap(err, "cannot install the command `world`");
    return link_program(&access, err);
}

static void set_variables(struct door *door)
{
    AUTO_FREE char *url = format_string("http://%s", door->address);
    AUTO_FREE char *path = format_string(PROGRAM_FOLDER ":%s", sandbox_variable(door->box, "PATH"));
    const char *values[COUNT_OF(variable_names)] = {url, url, path};

    for (size_t i = 0; i < COUNT_OF(variable_names); i++) {
        door->earlier_values[i] = copy_string(sandbox_variable(door->box, variable_names[i]));
        sandbox_set_variable(door->box, variable_names[i], values[i]);
    }
}

struct door *door_open(struct sandbox *box, struct world *world, const char *role, struct error *err)
{
    const struct settings *settings = sandbox_settings(box);
    struct door *door = allocate(sizeof *door);
    const struct http_server_options options = {
        .header_size = settings->header_size,
        .most_connections = HATCH_MOST_CONNECTIONS,
        .patience = PATIENCE_SECONDS,
        .takes_large_bodies_in_turn = true,
        .handle = answer,
        .context = door,
    };

    *door = (struct door){.box = box,
                          .role = copy_string(role),
                          .face = {.settings = settings, .world = world, .allows_streams = true}};
    if (install_program(box, err) < 0 || !(door->server = http_server_open(&options, err)) ||
        !(door->hatch = hatch_open(box, COMMAND_PORT, http_server_serve, door->server, err))) {
        door_close(door);
        return NULL;
    }
    door->address = format_string("127.0.0.1:%u", hatch_port(door->hatch));
    set_variables(door);
    return door;
}

void door_close(struct door *door)
{
    if (!door)
        return;
    hatch_close(door->hatch);
    http_server_close(door->server);
    face_free(&door->face);
    /* The agent could write to the program's folder, so no grader may have that on its PATH. */
    for (size_t i = 0; door->address && i < COUNT_OF(variable_names); i++) {
        sandbox_set_variable(door->box, variable_names[i], door->earlier_values[i]);
        free(door->earlier_values[i]);
    }
    free(door->address);
    free(door->role);
    free(door);
}

static void stop_moving(struct doorway *doorway)
{
    doorway->is_moving = false;
    condition_wake_all(&doorway->moved);
}

int doorway_enter(struct doorway *doorway, struct sandbox *box, struct world *world, const char *role,
                  struct error *err)
{
    while (doorway->is_moving) {
        if (condition_wait(&doorway->moved, NO_DEADLINE, err) < 0)
            return -1;
    }
    if (!doorway->door) {
        doorway->is_moving = true;
        doorway->door = door_open(box, world, role, err);
        stop_moving(doorway);
    }
    if (!doorway->door)
        return -1;
    doorway->users++;
    return 0;
}

void doorway_leave(struct doorway *doorway)
{
    if (--doorway->users > 0)
        return;
    doorway->is_moving = true;
    door_close(take_pointer(&doorway->door));
    stop_moving(doorway);
}
