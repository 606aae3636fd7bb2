#include "sandbox/sandbox.h"

#include <string.h>

#include "sandbox/checkpoint.h"
#include "sandbox/link.h"
#include "sandbox/network/gateway.h"
#include "sandbox/provider.h"
#include "sandbox/usage.h"

static const char *first_given(const char *wanted, const char *from_image, const char *otherwise)
{
    return wanted && *wanted ? wanted : from_image && *from_image ? from_image : otherwise;
}

static void set_defaults(struct sandbox *box, const struct sandbox_spec *spec)
{
    const char *workdir = first_given(spec->workdir, spec->image->config.workdir, "/");

    box->workdir = format_string("%s%s", workdir[0] == '/' ? "" : "/", workdir);
    box->user = copy_string(first_given(spec->user, spec->image->config.user, ""));
    environment_set(&box->env, "PATH", IMAGE_DEFAULT_PATH);
    environment_merge(&box->env, &spec->image->config.env);
    if (spec->env)
        environment_merge(&box->env, spec->env);
}

struct sandbox *sandbox_create(struct provider *provider, const struct sandbox_spec *spec, struct error *err)
{
    int stream;
    struct sandbox *box = provider->type->create(provider, spec, &stream, err);

    if (box) {
        box->provider = provider;
        box->freezes = spec->processes != NULL;
        set_defaults(box, spec);
        box->link = link_open(stream, err);
        if (box->link && provider->type->note_requests)
            link_report_requests(box->link, provider->type->note_requests, box);
        if (box->link && spec->network) {
            box->gateway = gateway_open(box->link, &provider->settings->network);
            sandbox_set_network(box, spec->network);
        }
        if (box->link)
            return box;
        sandbox_destroy(box);
    }
    if (!spec->processes)
        error_prefix(err, "cannot start a sandbox");
    return NULL;
}

static void disconnect(struct sandbox *box)
{
    gateway_close(take_pointer(&box->gateway));
    if (box->link)
        link_close(take_pointer(&box->link));
}

void sandbox_destroy(struct sandbox *box)
{
    if (!box)
        return;
    disconnect(box);
    string_list_free(&box->env);
    string_list_free(&box->warnings);
    string_list_free(&box->staged_tests);
    free(box->workdir);
    free(box->user);

    struct checkpoint *origin = box->origin;

    box->provider->type->destroy(box);
    checkpoint_release(&origin);
}

void sandbox_sever(struct sandbox *box)
{
    link_sever(box->link);
}

bool sandbox_is_lost(const struct sandbox *box)
{
    return link_is_lost(box->link);
}

int sandbox_finish(struct sandbox *box, const char *folder, struct error *err)
{
    disconnect(box);

    int result = box->provider->type->finish(box, folder, err);

    sandbox_destroy(box);
    return result;
}

void sandbox_rest(struct sandbox *box)
{
    if (box->provider->type->rest && !link_has_requests(box->link))
        box->provider->type->rest(box);
}

int sandbox_rouse(struct sandbox *box, struct error *err)
{
    return box->provider->type->rouse ? box->provider->type->rouse(box, err) : 0;
}

const char *sandbox_workdir(const struct sandbox *box)
{
    return box->workdir;
}

const char *sandbox_user(const struct sandbox *box)
{
    return box->user;
}

const char *sandbox_variable(const struct sandbox *box, const char *name)
{
    return environment_get(&box->env, name);
}

void sandbox_set_variable(struct sandbox *box, const char *name, const char *value)
{
    if (value)
        environment_set(&box->env, name, value);
    else
        environment_unset(&box->env, name);
}

const struct settings *sandbox_settings(const struct sandbox *box)
{
    return box->provider->settings;
}

const struct string_list *sandbox_warnings(const struct sandbox *box)
{
    return &box->warnings;
}

bool sandbox_has_one_id(const struct sandbox *box)
{
    return box->has_one_id;
}

enum exhaustion sandbox_exhaustion(struct sandbox *box)
{
    return box->provider->type->exhaustion(box);
}

int sandbox_check_computer(struct sandbox *box, struct error *err)
{
    return box->provider->type->check_computer ? box->provider->type->check_computer(box, err) : 0;
}

int sandbox_measure(struct sandbox *box, struct sandbox_usage *usage, struct error *err)
{
    if (sandbox_is_lost(box))
        return error_set(err, ERROR_LOST, "the sandbox was lost");
    return box->provider->type->measure(box, usage, err);
}

int sandbox_kill_all(struct sandbox *box, struct error *err)
{
    AUTO(channel_close) struct channel channel = {0};

    channel_open(&channel, box->link);
    channel_send(&channel, WIRE_KILL_ALL, NULL, 0);
    return channel_expect(&channel, err);
}
