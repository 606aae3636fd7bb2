/* Bundles in git repositories. Both calls suspend. */
#pragma once

#include "task/share/shelf.h"

/* The commit that the revision has now, which the caller frees. If git fails, the code is EAGAIN. */
char *repository_resolve(const struct bundle_reference *reference, const struct settings *settings,
                         struct error *err);
/* Puts a pinned reference on the shelf. */
int repository_pull(const struct bundle_reference *reference, const struct settings *settings,
                    struct error *err);
/* Whether it is on this machine, and so within reach when Rollcage is offline. */
bool repository_is_local(const struct bundle_reference *reference);
