/* Looks around the agent's sandbox as it is before any work. */
#pragma once

#include "audit/audit.h"

/* Completes the scene, whose outputs are known by now. `sight` is of the lead, before its step. */
int inspect_sandbox(struct audit *audit, const struct sight *sight, struct error *err);

/* The files as the agent can read them. */
struct file_access inspection_files(const struct sight *sight);
/* Runs a shell command as the agent, with these arguments from $1 on. One that cannot start has status 127.
 */
int inspection_run(const struct sight *sight, const char *command, const char *const *arguments, int *status,
                   struct buffer *output, struct error *err);
