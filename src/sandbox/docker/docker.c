/*
 * The docker provider: a container for each sandbox, through the Engine API. A container's image holds only
 * the keeper, to which the sandbox's own is lent, so no image is pulled or stored a second time.
 */
#include "base/hash.h"
#include "base/id.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"

#include "net/http_client.h"
#include "sandbox/docker/attachment.h"
#include "sandbox/remote/ordering.h"
#include "sandbox/remote/packing.h"
#include "sandbox/remote/remote.h"

#define USUAL_SOCKET "/var/run/docker.sock"
#define SOCKET_SCHEME "unix://"
#define REPOSITORY "rollcage-keeper"
#define TAG_LENGTH 16
#define FOLDER "keeper"
#define CALL_SECONDS 120
#define HTTP_NOT_FOUND 404
#define HTTP_CONFLICT 409

struct docker {
    struct remote_provider remote;
    struct http_client *client;
    char *socket;
    char *image;
};

struct docker_sandbox {
    struct remote_sandbox remote;
    char *name;
    struct attachment attachment;
};

/* Leaves a refusal's status in `code`. */
static int call(const struct docker *docker, const char *method, const char *path, const char *type,
                const struct buffer *body, struct error *err)
{
    AUTO_FREE char *url = format_string("http://docker%s", path);
    AUTO_STRINGS struct string_list headers = {0};
    AUTO_RESPONSE struct http_response response = {0};
    const struct http_request request = {method,
                                         url,
                                         &headers,
                                         body,
                                         .deadline = deadline_in(CALL_SECONDS),
                                         .direct = true,
                                         .unix_socket = docker->socket};

    if (type)
        string_list_addf(&headers, "Content-Type: %s", type);
    if (http_send(docker->client, &request, &response, err) < 0) {
        if (err->kind != ERROR_CANCELLED)
            error_fill(err, ERROR_SYSTEM,
                       "the provider docker cannot reach dockerd at %s (%s); start it, or set "
                       "providers.docker.socket",
                       docker->socket, err->message);
        return -1;
    }
    if (response.status / 100 == 2)
        return 0;

    AUTO_JSON json_t *refusal = json_loads(buffer_string(&response.body), 0, NULL);
    const char *message = json_member_string(refusal, "message");

    error_fill(err, ERROR_SYSTEM, "dockerd answered %d: %s", response.status,
               message ? message : buffer_string(&response.body));
    err->code = response.status;
    return -1;
}

static int pack_keeper(void *tar, struct error *err)
{
    const struct packed_file files[] = {{FOLDER, NULL, 0},
                                        {FOLDER "/" KEEPER_NAME, keeper_program_start, KEEPER_PROGRAM_SIZE}};

    return pack_files(PACK_AS_TAR, files, COUNT_OF(files), tar, err);
}

static int provide_image(const struct docker *docker, struct error *err)
{
    AUTO_BUFFER struct buffer tar = {0};
    AUTO_FREE char *look = format_string("/images/%s/json", docker->image);
    AUTO_FREE char *import = format_string("/images/create?fromSrc=-&repo=%s", docker->image);

    if (call(docker, "GET", look, NULL, NULL, err) == 0)
        return 0;
    if (err->code != HTTP_NOT_FOUND || fiber_offload(pack_keeper, &tar, err) < 0 ||
        call(docker, "POST", import, "application/x-tar", &tar, err) < 0)
        return -1;
    /* An import that fails does so after its status. */
    return call(docker, "GET", look, NULL, NULL, err);
}

/* The keeper makes the sandbox's namespaces and mounts, which Docker's own confinement forbids. */
static json_t *describe_container(const struct docker *docker)
{
    json_t *host = json_pack(
        "{s:b,s:s,s:[sss],s:[sss],s:[],s:[],s:[{s:s,s:s,s:s}],s:{s:s}}", "AutoRemove", true, "NetworkMode",
        "none", "CapAdd", "SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE", "SecurityOpt", "seccomp=unconfined",
        "apparmor=unconfined", "label=disable", "MaskedPaths", "ReadonlyPaths", "Devices", "PathOnHost",
        "/dev/fuse", "PathInContainer", "/dev/fuse", "CgroupPermissions", "rw", "LogConfig", "Type", "none");

    return json_pack("{s:s,s:[ss],s:b,s:b,s:b,s:b,s:b,s:b,s:{s:{}},s:o}", "Image", docker->image,
                     "Entrypoint", "/" FOLDER "/" KEEPER_NAME, KEEPER_CONTAINER_ROLE, "AttachStdin", true,
                     "AttachStdout", true, "AttachStderr", true, "OpenStdin", true, "StdinOnce", true,
                     "NetworkDisabled", true, "Volumes", "/" FOLDER, "HostConfig", host);
}

static int create_container(void *argument, struct error *err)
{
    const struct docker_sandbox *box = argument;
    const struct docker *docker = (struct docker *)box->remote.remote;
    AUTO_FREE char *create = format_string("/containers/create?name=%s", box->name);
    AUTO_JSON json_t *container = describe_container(docker);
    AUTO_BUFFER struct buffer body = {0};

    json_write(&body, container);
    if (call(docker, "POST", create, "application/json", &body, err) == 0)
        return 0;
    /* Between sandboxes nothing uses the image, so pruning removes it. */
    if (err->code != HTTP_NOT_FOUND || provide_image(docker, err) < 0)
        return -1;
    return call(docker, "POST", create, "application/json", &body, err);
}

static int start_container(struct remote_sandbox *base, const struct sandbox_spec *spec, struct error *err)
{
    struct docker_sandbox *box = (struct docker_sandbox *)base;
    const struct docker *docker = (struct docker *)base->remote;
    char id[ID_SIZE];

    (void)spec;
    id_generate(id);
    box->name = format_string("rollcage-%s", id);

    AUTO_FREE char *start = format_string("/containers/%s/start", box->name);

    if (order_computer(create_container, box, err) < 0 ||
        attachment_open(&box->attachment, docker->socket, box->name, &base->lanes, err) < 0)
        return -1;
    return call(docker, "POST", start, "application/json", &(struct buffer){0}, err);
}

/* dockerd removes it by itself once the keeper has ended, but not one that never started. */
static void remove_container(void *argument)
{
    const struct docker_sandbox *box = argument;
    const struct docker *docker = (struct docker *)box->remote.remote;
    AUTO_FREE char *removal = format_string("/containers/%s?force=1&v=1", box->name);
    AUTO_FREE char *waiting = format_string("/containers/%s/wait?condition=removed", box->name);
    struct error err;

    if (call(docker, "DELETE", removal, NULL, NULL, &err) == 0 ||
        (err.code == HTTP_CONFLICT &&
         call(docker, "POST", waiting, "application/json", &(struct buffer){0}, &err) == 0))
        return;
    if (err.code != HTTP_NOT_FOUND)
        log_warning("a container may be left: %s", err.message);
}

static void stop_container(struct remote_sandbox *base, struct buffer *complaint)
{
    struct docker_sandbox *box = (struct docker_sandbox *)base;

    fiber_join(fiber_start(remove_container, box));
    attachment_close(&box->attachment, complaint);
    free(box->name);
}

static const struct computer_type containers = {
    .sandbox_size = sizeof(struct docker_sandbox),
    .is_near = true,
    .start = start_container,
    .stop = stop_container,
};

static int name_image(void *argument, struct error *err)
{
    char hash[HASH_SIZE];

    (void)err;
    hash_bytes(keeper_program_start, KEEPER_PROGRAM_SIZE, hash);
    ((struct docker *)argument)->image = format_string(REPOSITORY ":%.*s", TAG_LENGTH, hash);
    return 0;
}

static int find_socket(struct docker *docker, const struct settings *settings, struct error *err)
{
    const char *named = settings->providers.docker.socket;
    const char *host = getenv("DOCKER_HOST");

    if (!named && host && *host && !starts_with(host, SOCKET_SCHEME))
        return error_set(err, ERROR_INPUT,
                         "the provider docker needs a Unix socket, and DOCKER_HOST is %s; set "
                         "providers.docker.socket",
                         host);
    docker->socket = copy_string(named ? named : host && *host ? host + strlen(SOCKET_SCHEME) : USUAL_SOCKET);
    return 0;
}

static void close_docker(struct provider *base)
{
    struct docker *docker = (struct docker *)base;

    http_client_close(docker->client);
    remote_provider_close(&docker->remote);
    free(docker->socket);
    free(docker->image);
    free(docker);
}

static struct provider *open_docker(const char *name, const struct settings *settings,
                                    const struct identity *identity, struct error *err)
{
    struct docker *docker = allocate(sizeof *docker);

    (void)name;
    docker->remote.base.type = &docker_provider;
    docker->remote.computers = &containers;
    if (remote_provider_open(&docker->remote, settings, identity, err) == 0 &&
        find_socket(docker, settings, err) == 0 && (docker->client = http_client_open(settings, err)) &&
        fiber_offload(name_image, docker, err) == 0 && provide_image(docker, err) == 0)
        return &docker->remote.base;
    close_docker(&docker->remote.base);
    return NULL;
}

const struct provider_type docker_provider = {
    .name = "docker", .open = open_docker, .close = close_docker, REMOTE_OPERATIONS};
