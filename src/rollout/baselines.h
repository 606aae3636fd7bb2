/* What the runs in this home say of a bundle. */
#pragma once

#include "base/json.h"
#include "base/settings.h"

/*
 * Appends a baseline, as a card has them, for each agent and set of flags that has played all the folder's
 * tasks as they are now. Tasks that do not load have none. Blocks.
 */
int baselines_measure(const char *folder, const char *source, const struct settings *settings,
                      json_t *baselines, struct error *err);
