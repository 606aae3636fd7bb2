#include "sandbox/volume.h"

#include "sandbox/provider.h"

struct volume *volume_new(const struct volume *wanted, struct error *err)
{
    const struct provider_type *type = wanted->provider->type;

    if (type->new_volume)
        return type->new_volume(wanted);
    error_fill(err, ERROR_INPUT, "the provider %s cannot share a volume between sandboxes",
               wanted->provider->name);
    return NULL;
}

void volume_free(struct volume *volume)
{
    if (volume)
        volume->provider->type->free_volume(volume);
}
