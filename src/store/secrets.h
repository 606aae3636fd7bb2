/*
 * Secrets: the names under [secrets] in the user's config.toml, each of which stands in for the host's
 * variable of that name. Like the environment, they belong to the whole process. Any thread or fiber may ask
 * for one.
 */
#pragma once

#include "base/settings.h"

/* Call it once, before any other thread starts. Borrows `settings` until secrets_close(). */
void secrets_open(const struct settings *settings);
void secrets_close(void);

/*
 * Sets `*value` from [secrets], or else from the host's environment, or else to NULL, which is no failure.
 * The value is borrowed, and lasts until secrets_close(). It fails only for a name under [secrets] that
 * cannot be read. The first use of one that a cloud holds suspends the fiber, or blocks the thread.
 *
 * Never pass a name that a task chose, unless the user's settings allow that name.
 */
int secret_or_variable(const char *name, const char **value, struct error *err);

/* Whether [secrets] has the name, and whether a cloud holds its value. Neither reads it. */
bool secret_is_named(const char *name);
bool secret_is_in_cloud(const char *name);
