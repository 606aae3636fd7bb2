/* Providers that are programs. docs/providers.md has their protocol. */
#pragma once

#include "base/settings.h"

#define PROVIDER_PROGRAM_PREFIX "rollcage-provider-"

/* Whether the settings have a table for it, or its program is on the PATH or beside this one. */
bool program_provider_exists(const char *name, const struct settings *settings);
