/* The folder in the sandbox where a command finds what it is given, and keeps what it needs to go on. */
#pragma once

#include "agent/agent.h"
#include "agent/command/declaration.h"

/* Not under /tmp, which agents empty, and where Codex will not keep its helper programs. */
#define AGENT_HOMES "/run/rollcage-agents"

/* What one prompt's command is told. A zeroed struct is empty. */
struct briefing {
    bool is_first;
    char *prompt;
    json_t *values; /* For placeholders. Those in capitals are the command's variables too. */
};

/* `system_prompt` is the user's, or NULL. The session is kept in the assignment's memory. */
void briefing_init(struct briefing *briefing, const struct declaration *declaration,
                   const struct assignment *assignment, const char *system_prompt);
void briefing_free(struct briefing *briefing);

/* Makes the folder if it is missing, and writes this prompt's files there. */
int home_furnish(const struct briefing *briefing, const struct declaration *declaration,
                 const struct assignment *assignment, struct error *err);
