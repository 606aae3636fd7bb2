/* The probes that mutate a reference's calls of its world. Each lists trials of one course. */
#pragma once

#include "audit/world/trials.h"

int list_changed_arguments(struct world_trials *trials, struct error *err);
/* Those that change the facts in a slot of the call at `position`, which holds prose. */
void list_changed_facts(struct world_trials *trials, size_t position, const struct slot *slot,
                        const char *cause);
int list_harmful_actions(struct world_trials *trials, struct error *err);
