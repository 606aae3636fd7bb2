/* Tasks that repeat one another, or an item of a benchmark. docs/contamination.md describes the search. */
#pragma once

#include "audit/report.h"
#include "task/source.h"

#define PROBE_CONTAMINATION "contamination"
#define PROBE_DUPLICATES "duplicates"

struct overlap;

/* Whether it is one of those two. */
bool overlap_has_probe(const char *name);

/*
 * Reads all the tasks and the benchmarks, of which there may be none, and searches them. It starts no
 * sandbox. It suspends the calling fiber, and can be cancelled. Bad input is ERROR_INPUT.
 */
struct overlap *overlap_search(const struct source_options *tasks, const struct string_list *benchmarks,
                               const struct settings *settings, struct error *err);
/* Accepts NULL. */
void overlap_free(struct overlap *overlap);

size_t overlap_task_count(const struct overlap *overlap);
/* An empty report for the task at an index, in the order of task_source_next(). */
struct audit_report overlap_new_report(const struct overlap *overlap, size_t index);
/*
 * Adds what was found of the report's task. Unless it `was_asked_for`, a near copy of another task is only a
 * note: the two may differ in just what the other probes test.
 */
void overlap_report(const struct overlap *overlap, bool was_asked_for, struct audit_report *report);
