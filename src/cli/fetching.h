/* Fetches the bundles that a command line names. */
#pragma once

#include "base/settings.h"

/*
 * Writes in place of each reference its pinned form. Call it before identity_enter() and any thread. Returns
 * 0, -1, or the exit status for a signal that came meanwhile.
 */
int fetch_as_user(struct string_list *targets, const struct settings *settings, struct error *err);
