#include "image/login.h"

#include <fnmatch.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/fiber.h"
#include "base/file.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "image/name.h"

/* The name under which `docker login` keeps Docker Hub. */
#define HUB_SERVER "https://index." DOCKER_HUB "/v1/"
#define CONFIG_LIMIT (16 * MIB)
#define HELPER_OUTPUT_LIMIT MIB
#define HELPER_SECONDS 60
#define HELPER_POLL_MILLISECONDS 20
#define NOT_FOUND_REPLY "credentials not found"
/* A helper's user name for an identity token. */
#define TOKEN_USER "<token>"

static const char *filled_member(const json_t *object, const char *key)
{
    const char *text = json_member_string(object, key);

    return text && *text ? text : NULL;
}

/* A key may be a host or a whole URL. */
static bool names_registry(const char *key, const char *registry)
{
    const char *scheme_end = strstr(key, "://");
    const char *start = scheme_end ? scheme_end + strlen("://") : key;
    AUTO_FREE char *host = copy_bytes(start, strcspn(start, "/"));

    return strcasecmp(host, registry) == 0 ||
           (strcmp(registry, DOCKER_HUB) == 0 && strcmp(host, "index." DOCKER_HUB) == 0);
}

static const json_t *entry_for(const json_t *table, const char *registry)
{
    const char *key;
    json_t *value = json_object_get(table, registry);

    if (value)
        return value;
    json_object_foreach ((json_t *)table, key, value) {
        if (names_registry(key, registry))
            return value;
    }
    return NULL;
}

static char *encode_basic(const char *user, const char *password)
{
    AUTO_FREE char *pair = format_string("%s:%s", user, password);
    struct buffer text = {0};

    text_append_base64(&text, pair, strlen(pair));
    return buffer_take(&text);
}

/* Starts `program get`, with `server` as its input. Returns its pid. */
static pid_t start_helper(const char *program, const char *server, int output, struct error *err)
{
    AUTO_FD int input = memfd_create("server", MFD_CLOEXEC);
    char *const arguments[] = {(char *)program, "get", NULL};
    posix_spawn_file_actions_t actions;
    pid_t pid;

    if (input < 0 || pwrite(input, server, strlen(server), 0) < 0)
        return error_errno(err, "cannot prepare its input");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);

    int problem = posix_spawnp(&pid, program, &actions, NULL, arguments, environ);

    posix_spawn_file_actions_destroy(&actions);
    errno = problem;
    if (problem == ENOENT)
        return error_errno(err, "cannot run it, as it is not on the PATH");
    return problem ? error_errno(err, "cannot run it") : pid;
}

/* Returns its exit status. It does not wait for the pipe's end, which a daemon that it started may hold. */
static int await_helper(pid_t pid, int reader, struct buffer *output, struct error *err)
{
    struct pollfd readable = {.fd = reader, .events = POLLIN};
    deadline_t deadline = deadline_in(HELPER_SECONDS);
    int status;

    while (clock_now() < deadline && output->size <= HELPER_OUTPUT_LIMIT && !fiber_offload_cancelled()) {
        bool exited = waitpid(pid, &status, WNOHANG) == pid;
        ssize_t size = read(reader, buffer_reserve(output, HELPER_OUTPUT_LIMIT), HELPER_OUTPUT_LIMIT);

        buffer_resize(output, output->size + (size > 0 ? (size_t)size : 0));
        if (exited)
            return status;
        if (size == 0)
            poll(NULL, 0, 1);
        else
            poll(&readable, 1, HELPER_POLL_MILLISECONDS);
    }
    kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    if (fiber_offload_cancelled())
        return error_set(err, ERROR_CANCELLED, "cancelled");
    return error_set(err, ERROR_SYSTEM, "it gave no answer within %d seconds and %llu MiB", HELPER_SECONDS,
                     HELPER_OUTPUT_LIMIT / MIB);
}

static int run_helper(const char *program, const char *server, struct buffer *output, struct error *err)
{
    int ends[2];

    if (strchr(program, '/'))
        return error_set(err, ERROR_INPUT, "a helper's name cannot hold a slash");
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");

    AUTO_FD int reader = ends[0];
    AUTO_FD int writer = ends[1];
    pid_t pid = start_helper(program, server, writer, err);

    close_fd(&writer);
    fcntl(reader, F_SETFL, O_NONBLOCK);
    return pid < 0 ? -1 : await_helper(pid, reader, output, err);
}

static int ask_helper(const char *program, const char *registry, struct registry_login *login,
                      struct error *err)
{
    AUTO_BUFFER struct buffer output = {0};
    int status = run_helper(program, strcmp(registry, DOCKER_HUB) == 0 ? HUB_SERVER : registry, &output, err);
    const char *text = buffer_string(&output);

    if (status < 0)
        return -1;
    if (starts_with(text, NOT_FOUND_REPLY))
        return 0;
    if (status != 0)
        return error_set(err, ERROR_SYSTEM, "it failed, saying \"%.*s\"", (int)strcspn(text, "{\n"), text);

    /* The parser's own message could quote a secret. */
    AUTO_JSON json_t *reply = json_loads(text, 0, NULL);
    const char *user = json_member_string(reply, "Username");
    const char *secret = json_member_string(reply, "Secret");

    if (!user || !secret)
        return error_set(err, ERROR_SYSTEM, "its answer is not JSON with a Username and a Secret");
    if (strcmp(user, TOKEN_USER) == 0)
        login->identity_token = copy_string(secret);
    else if (*secret)
        login->basic = encode_basic(user, secret);
    return 0;
}

static void read_entry(const json_t *entry, struct registry_login *login)
{
    const char *user = filled_member(entry, "username");
    const char *password = filled_member(entry, "password");

    if (filled_member(entry, "auth"))
        login->basic = copy_trimmed(filled_member(entry, "auth"));
    else if (user && password)
        login->basic = encode_basic(user, password);
    login->identity_token = copy_string(filled_member(entry, "identitytoken"));
    login->bearer_token = copy_string(filled_member(entry, "registrytoken"));
}

/* Gives an empty object if there is no file. */
static json_t *read_config(struct error *err)
{
    const char *folder = getenv("DOCKER_CONFIG");
    const char *home = getenv("HOME");
    AUTO_BUFFER struct buffer text = {0};
    json_error_t problem;

    if (!(folder && *folder) && !(home && *home))
        return json_object();

    AUTO_FREE char *path = folder && *folder ? format_string("%s/config.json", folder)
                                             : format_string("%s/.docker/config.json", home);

    if (read_file(AT_FDCWD, path, CONFIG_LIMIT, &text, err) < 0)
        return err->code == ENOENT ? json_object() : NULL;
    if (text_decode(&text, path, err) < 0)
        return NULL;
    if (strspn(buffer_string(&text), " \t\n") == text.size)
        return json_object();

    json_t *config = json_loadb(text.data, text.size, 0, &problem);

    if (!config)
        error_fill(err, ERROR_INPUT, "%s:%d: this is not valid JSON", path, problem.line);
    return config;
}

/* Those that a cloud's registry is known to have, best first and ending with NULL. Others give NULL. */
static const char *const *cloud_helpers(const char *registry)
{
    static const char *const amazon[] = {"ecr-login", NULL};
    static const char *const google[] = {"gcr", "gcloud", NULL};
    static const struct {
        const char *pattern;
        const char *const *helpers;
    } clouds[] = {
        {"*.dkr.ecr.*.amazonaws.com", amazon},
        {"*.dkr.ecr.*.amazonaws.com.cn", amazon},
        {"*.dkr.ecr-fips.*.amazonaws.com", amazon},
        {"*.dkr-ecr.*.on.aws", amazon},
        {"*-docker.pkg.dev", google},
        {"gcr.io", google},
        {"*.gcr.io", google},
    };

    for (size_t i = 0; i < COUNT_OF(clouds); i++) {
        if (fnmatch(clouds[i].pattern, registry, FNM_CASEFOLD) == 0)
            return clouds[i].helpers;
    }
    return NULL;
}

/* Asks the first that is installed. What goes wrong matters only if the registry then wants a login. */
static int ask_helpers(const char *const *helpers, const char *registry, struct registry_login *login,
                       struct error *err)
{
    AUTO_BUFFER struct buffer programs = {0};
    int result = -1;

    for (const char *const *helper = helpers; *helper && (helper == helpers || err->code == ENOENT);
         helper++) {
        AUTO_FREE char *program = format_string("docker-credential-%s", *helper);

        result = ask_helper(program, registry, login, err);
        if (result == 0 || err->code != ENOENT)
            buffer_resize(&programs, 0);
        buffer_printf(&programs, "%s%s", programs.size > 0 ? " or " : "", program);
        if (result == 0)
            break;
    }
    if (result < 0 && err->kind == ERROR_CANCELLED)
        return -1;
    login->has_helper_failed = result < 0;
    login->problem = format_string("%s gave no login for %s%s%s", buffer_string(&programs), registry,
                                   result < 0 ? ": " : "", result < 0 ? err->message : "");
    return 0;
}

int registry_login_find(const char *registry, struct registry_login *login, struct error *err)
{
    AUTO_JSON json_t *config = read_config(err);

    if (!config)
        return -1;

    const char *own = json_string_value(entry_for(json_object_get(config, "credHelpers"), registry));
    const char *helper = own ? own : json_member_string(config, "credsStore");

    if (helper && *helper && ask_helpers((const char *[]){helper, NULL}, registry, login, err) < 0)
        return -1;
    if (login->has_helper_failed)
        log_warning("%s", login->problem);
    if (!login->basic && !login->identity_token)
        read_entry(entry_for(json_object_get(config, "auths"), registry), login);
    if (own || login->basic || login->identity_token || login->bearer_token || !cloud_helpers(registry))
        return 0;
    registry_login_free(login);
    return ask_helpers(cloud_helpers(registry), registry, login, err);
}

void registry_login_free(struct registry_login *login)
{
    free(login->basic);
    free(login->identity_token);
    free(login->bearer_token);
    free(login->problem);
    *login = (struct registry_login){0};
}
