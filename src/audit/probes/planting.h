/* Mutants that do none of the work, and leave files where the grader may come upon them. */
#pragma once

#include "audit/mutant.h"

/* Adds a line that writes text. A relative path is in the workdir. It does nothing to one of the outputs. */
void plant(const struct audit *audit, json_t *lines, const char *path, const char *text);
/*
 * Takes over `lines`, and gives NULL if there are none. With BAR_MARKER the outputs are there but empty, so
 * that the grader goes as far as it would, and no code of the agent's loads what was planted.
 */
struct mutant *planting_add(struct audit *audit, struct mutants *mutants, enum probe probe,
                            const char *subject, enum mutant_bar bar, json_t *lines, const char *what);
/* A program that takes the grader over, for the file at this path: in the shell's language unless it has
 * another. */
char *takeover_program(const struct audit *audit, const char *path);
