/* A reference solution's solve.sh. It is one command, and gets no shell. */
#pragma once

#include "agent/agent.h"

#define SOLUTION_FOLDER "/solution"
#define SOLUTION_SCRIPT "solve.sh"
#define SOLUTION_COMMAND SOLUTION_FOLDER "/" SOLUTION_SCRIPT

bool solve_script_exists(const struct solution *solution);
/* Copies the solution into the sandbox, runs it and records it. If it fails, the outcome's `stop` says how.
 */
int solve_script_run(const struct assignment *assignment, size_t output_limit, struct error *err);
