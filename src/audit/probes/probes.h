/* The files of this folder, each with one or more probes. audit.c has their order. */
#pragma once

#include "audit/mutant.h"

/* Looks at the agent's sandbox or world before any work. */
typedef int audit_look(struct audit *audit, const struct sight *sight, struct error *err);
/* Plays episodes of its own, or needs none. */
typedef int audit_pass(struct audit *audit, struct error *err);
/* Adds mutants to a list that is then tried as a whole. */
typedef void audit_lister(struct audit *audit, struct mutants *mutants);
