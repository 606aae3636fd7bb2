/* Brings what targets name to this machine. */
#pragma once

#include "task/share/shelf.h"

/* Whether it has the form of a reference, and is no path. */
bool target_may_be_reference(const char *target);
/* Fetches a reference, and writes in its place the pinned form, which always means the same bytes. Leaves any
 * other target alone. Suspends. */
int target_fetch(char **target, const struct settings *settings, struct error *err);
/* The same for each, and for data sets of Harbor's registry. Call it before the targets are read. */
int targets_fetch(struct string_list *targets, const struct settings *settings, struct error *err);
/* Pins a reference and shelves it. With `may_be_stale`, an outage is met with what it meant last. */
int bundle_fetch(struct bundle_reference *reference, bool may_be_stale, const struct settings *settings,
                 struct error *err);

/* The folder of a target that has been fetched, which the caller frees. NULL for any other. These block. */
char *target_fetched_folder(const char *target, const struct settings *settings);
/* The real path of that, or of a folder or a built-in bundle. */
char *target_find_folder(const char *target, const struct settings *settings, struct error *err);
