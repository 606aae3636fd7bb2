/* Finds a way to pass the task: its own solution, or else a stored episode that passed. */
#pragma once

#include "audit/audit.h"

/* Fills the audit's `reference` and `full_reward`, and what its scene says of the reference. */
int audit_reference_establish(struct audit *audit, struct error *err);
void audit_reference_free(struct audit_reference *reference);
