/* Findings that a command can show again. Their scripts are kept in the home folder, named by their content.
 */
#pragma once

#include "audit/audit.h"

/* Reports it with `replay`, the command, and with `script`, the file's path. */
int replay_report(struct audit *audit, const struct finding *finding, const json_t *script,
                  struct error *err);
/* The command that plays the audit's task with this --agent, which the caller frees. */
char *replay_command(const struct audit *audit, const char *agent);
