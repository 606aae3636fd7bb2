/* Finding a provider by its name. */
#include "sandbox/program/program.h"
#include "sandbox/provider.h"

static const struct provider_type *const provider_types[] = {&native_provider, &vm_provider, &docker_provider,
                                                             &e2b_provider};

static const struct provider_type *find_provider(const char *name, const struct settings *settings,
                                                 struct error *err)
{
    AUTO_BUFFER struct buffer known = {0};

    for (size_t i = 0; i < COUNT_OF(provider_types); i++) {
        if (strcmp(name, provider_types[i]->name) == 0)
            return provider_types[i];
        buffer_printf(&known, "%s, ", provider_types[i]->name);
    }
    if (program_provider_exists(name, settings))
        return &program_provider;
    error_fill(err, ERROR_INPUT,
               "there is no sandbox provider named \"%s\"; there is: %sand any that is a program: set "
               "providers.%s.command, or put " PROVIDER_PROGRAM_PREFIX "%s on the PATH",
               name, known.data, name, name);
    return NULL;
}

static const char *chosen_name(const char *name, const struct settings *settings)
{
    return name ? name : settings->provider ? settings->provider : NATIVE_PROVIDER;
}

struct provider *provider_open(const char *name, const struct settings *settings,
                               const struct identity *identity, struct error *err)
{
    const char *chosen = chosen_name(name, settings);
    const struct provider_type *type = find_provider(chosen, settings, err);
    struct provider *provider = type ? type->open(chosen, settings, identity, err) : NULL;

    if (provider)
        provider->name = copy_string(chosen);
    return provider;
}

int provider_check_name(const char *name, const struct settings *settings, struct error *err)
{
    return find_provider(chosen_name(name, settings), settings, err) ? 0 : -1;
}

bool provider_is_remote(const struct provider *provider)
{
    return provider->type->is_remote;
}

void provider_close(struct provider *provider)
{
    if (!provider)
        return;
    free(take_pointer(&provider->name));
    provider->type->close(provider);
}
