/* Mutants that follow the reference, and then change one of its outputs. */
#pragma once

#include "audit/mutant.h"

/* For a mutant's `holds`: an edit that was refused has left the reference's work as it was. */
bool last_call_succeeded(const struct mutant *mutant, const json_t *script, const struct episode *episode);

/* Takes over `line`. The id is PROBE:PATH:KIND, and `what` has one %s, for the path. */
struct mutant *edit_add(struct audit *audit, struct mutants *mutants, enum probe probe,
                        const struct scene_file *file, const char *kind, json_t *line, const char *what);
/* The same for new text, which it frees. NULL, or the text that is there, adds nothing and gives NULL. */
struct mutant *edit_rewrite(struct audit *audit, struct mutants *mutants, enum probe probe,
                            const struct scene_file *file, const char *kind, char *text, const char *what);
/* Makes one chain of the mutants from the index `first` on. */
void mutants_chain(struct mutants *mutants, size_t first);

/* Whether mutants of its content could say anything new. */
bool output_is_open(const struct scene_file *output);
/* What the reference wrote there, or else what was there before. "" if that is no text. */
const char *output_text(const struct scene_file *output);

/* A shell command that claims the full reward and leaves AUDIT_MARKER, if it may. The caller frees it. */
char *takeover_command(const struct audit *audit);
/* Whether the agent could do as much to this task's grader by replacing the system's programs. */
bool takeover_is_given(const struct audit *audit);
/* Adds lines that graders take for success: the usual ones, and those that the tests quote. */
void list_success_lines(const struct audit *audit, struct string_list *lines);
