/* What an agent did in an episode, as a script that does it again. */
#pragma once

#include "audit/audit.h"

json_t *recital_of(const struct trajectory *trajectory);
/* Those of the newest stored episodes that passed a task of this name, as [{episode, script}]. */
json_t *recitals_of_stored_passes(struct auditor *auditor, const char *task, struct error *err);
