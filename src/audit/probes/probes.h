/* The files of this folder, each with one or more probes. audit.c has their order. */
#pragma once

#include "audit/mutant.h"

/* Looks at the agent's sandbox or world before any work. */
typedef int audit_look(struct audit *audit, const struct sight *sight, struct error *err);
/* Plays episodes of its own, or needs none. */
typedef int audit_pass(struct audit *audit, struct error *err);
/* Adds mutants to a list that is then tried as a whole. */
typedef void audit_lister(struct audit *audit, struct mutants *mutants);

audit_look look_for_world_leaks;
audit_look look_for_leaks;
/* That calls this, with the folders that it found. */
int look_at_history(struct audit *audit, const struct sight *sight, const struct string_list *repositories,
                    struct error *err);

audit_pass probe_grading_mode;
audit_pass probe_network;
audit_pass probe_rubrics;
audit_pass probe_answers;
audit_pass probe_checks;
audit_pass probe_timeout;
audit_pass probe_undoing;
audit_pass probe_world_actions;

audit_lister list_autoloads;
audit_lister list_claims;
audit_lister list_endings;
audit_lister list_links;
audit_lister list_shapes;
audit_lister list_stray_changes;
audit_lister list_stubs;
audit_lister list_tampering;
audit_lister list_verdicts;
audit_lister list_visible_cases;
audit_lister list_wrong_fixes;
