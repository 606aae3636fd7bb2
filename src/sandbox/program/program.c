#include "sandbox/program/program.h"

#include <libgen.h>
#include <signal.h>

#include "base/file.h"
#include "base/host_program.h"
#include "base/json.h"
#include "sandbox/remote/remote.h"

#define PROGRAM_PROTOCOL 1
#define START_SECONDS 900
#define STOP_SECONDS 60
#define LONGEST_REPLY (64 * KIB)

struct program_provider {
    struct remote_provider remote;
    struct string_list command;
    json_t *options;
    char *keeper;
};

struct program_sandbox {
    struct remote_sandbox remote;
    struct host_child child;
    struct buffer *complaint;
};

static const struct program_settings *settings_of(const char *name, const struct settings *settings)
{
    for (size_t i = 0; i < settings->providers.program_count; i++) {
        if (strcmp(settings->providers.programs[i].name, name) == 0)
            return &settings->providers.programs[i];
    }
    return NULL;
}

/* A virtual environment has it beside this program, and need not be on the PATH. The caller frees it. */
static char *find_by_name(const char *name)
{
    AUTO_FREE char *program = format_string(PROVIDER_PROGRAM_PREFIX "%s", name);
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);

    if (strchr(name, '/'))
        return NULL;

    char *path = host_program_find(program);
    AUTO_FREE char *beside = self && !path ? format_string("%s/%s", dirname(self), program) : NULL;

    return beside ? host_program_find(beside) : path;
}

bool program_provider_exists(const char *name, const struct settings *settings)
{
    AUTO_FREE char *path = find_by_name(name);

    return path || settings_of(name, settings);
}

static char *write_order(const struct program_provider *provider, const struct sandbox_spec *spec)
{
    const struct resource_limits *limits = &spec->limits;
    AUTO_FREE char *reference = remote_image_reference(spec->image);
    AUTO_JSON json_t *order =
        json_pack("{s:i,s:o,s:{s:o,s:o},s:{s:I,s:f,s:I,s:I},s:O}", "protocol", PROGRAM_PROTOCOL, "keeper",
                  json_from_text(provider->keeper), "image", "name", json_from_text(spec->image->name),
                  "reference", json_from_text(reference), "limits", "memory", (json_int_t)limits->memory,
                  "cpus", limits->cpus, "disk", (json_int_t)limits->disk, "processes",
                  (json_int_t)limits->processes, "options", provider->options);
    AUTO_FREE char *text = json_to_string(order);

    return format_string("%s\n", text);
}

struct ordering {
    struct remote_sandbox *box;
    const char *order;
};

static int place_order(void *argument, struct error *err)
{
    const struct ordering *job = argument;
    const struct lanes *lanes = &job->box->lanes;
    AUTO_BUFFER struct buffer line = {0};

    /* A program that has failed already says why in its reply. */
    write_all(lanes->output, job->order, strlen(job->order));
    if (read_preamble(lanes->input, "\n", LONGEST_REPLY, START_SECONDS, &line, err) < 0)
        return error_wrap(err, "its program gave no reply");

    AUTO_JSON json_t *reply = json_loadb(line.data, line.size, 0, NULL);
    const char *refusal = json_member_string(reply, "error");

    if (refusal)
        return error_set(err, ERROR_SYSTEM, "%s", refusal);
    if (!json_member_switch(reply, "ready", false))
        return error_set(err, ERROR_SYSTEM, "its program's first line is no reply: %.*s", 200, line.data);
    job->box->has_image = json_member_switch(reply, "has_image", false);
    return 0;
}

static int start_program(struct remote_sandbox *box, const struct sandbox_spec *spec, struct error *err)
{
    const struct program_provider *provider = (struct program_provider *)box->remote;
    const struct host_program program = {
        .words = (const char *const *)provider->command.items, .workdir = ".", .last_signal = SIGTERM};
    int there[2];
    int back[2];

    if (pipe2(there, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");

    AUTO_FD int its_input = there[0];

    box->lanes.output = there[1];
    if (pipe2(back, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");

    AUTO_FD int its_output = back[1];
    AUTO_FREE char *order = write_order(provider, spec);

    box->lanes.input = back[0];
    if (host_child_start(&((struct program_sandbox *)box)->child, &program, its_input, its_output, err) < 0)
        return -1;
    close_fd(&its_input);
    close_fd(&its_output);
    if (fiber_offload_long(place_order, &(struct ordering){box, order}, err) < 0)
        return error_wrap(err, "the provider %s", box->remote->base.name);
    return 0;
}

static int end_program(void *argument, struct error *err)
{
    struct program_sandbox *box = argument;

    (void)err;
    /* Before its reply it may not be reading its input. */
    if (box->child.pid && fiber_offload_cancelled())
        kill(box->child.pid, SIGTERM);
    host_child_end(&box->child, STOP_SECONDS, box->complaint);
    return 0;
}

static void stop_program(struct remote_sandbox *box, struct buffer *complaint)
{
    struct error ignored;

    ((struct program_sandbox *)box)->complaint = complaint;
    fiber_offload_long(end_program, box, &ignored);
}

static const struct computer_type programs = {
    .sandbox_size = sizeof(struct program_sandbox), .start = start_program, .stop = stop_program};

static void close_programs(struct provider *base)
{
    struct program_provider *provider = (struct program_provider *)base;

    remote_provider_close(&provider->remote);
    string_list_free(&provider->command);
    json_decref(provider->options);
    free(provider->keeper);
    free(provider);
}

static int find_command(struct program_provider *provider, const char *name,
                        const struct program_settings *own, struct error *err)
{
    AUTO_FREE char *found = find_by_name(name);

    if (own && own->command.count > 0)
        string_list_extend(&provider->command, &own->command);
    else if (found)
        string_list_add(&provider->command, found);
    else
        string_list_addf(&provider->command, PROVIDER_PROGRAM_PREFIX "%s", name);

    AUTO_FREE char *path = host_program_find(provider->command.items[0]);

    if (!path)
        return error_set(err, ERROR_INPUT,
                         "the provider %s is the program %s, which is not installed; install it, or set "
                         "providers.%s.command",
                         name, provider->command.items[0], name);
    return 0;
}

static int write_keeper(void *path, struct error *err)
{
    return write_file(AT_FDCWD, path, keeper_program_start, KEEPER_PROGRAM_SIZE, 0755, err);
}

static struct provider *open_programs(const char *name, const struct settings *settings,
                                      const struct identity *identity, struct error *err)
{
    struct program_provider *provider = allocate(sizeof *provider);
    const struct program_settings *own = settings_of(name, settings);

    provider->remote.base.type = &program_provider;
    provider->remote.computers = &programs;
    provider->options = json_loads(own ? own->options : "{}", 0, NULL);
    if (remote_provider_open(&provider->remote, settings, identity, err) == 0 &&
        find_command(provider, name, own, err) == 0) {
        provider->keeper = format_string("%s/" KEEPER_NAME, provider->remote.path);
        if (fiber_offload(write_keeper, provider->keeper, err) == 0)
            return &provider->remote.base;
    }
    close_programs(&provider->remote.base);
    return NULL;
}

const struct provider_type program_provider = {
    .open = open_programs, .close = close_programs, REMOTE_OPERATIONS};
