/* The bundles in a registry, without their files. */
#pragma once

#include "base/json.h"
#include "base/settings.h"

/*
 * Appends a card, with `reference`, `tag` and `origin`, for each tag of a bundle. `text` is a repository, or
 * else a host or a path on one, for which the registry must offer its catalog. Suspends.
 */
int browse_registry(const char *text, const struct settings *settings, json_t *list, struct error *err);
