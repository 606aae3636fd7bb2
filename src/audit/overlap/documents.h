/* Adds a task, or a row of a benchmark, to a corpus. */
#pragma once

#include "audit/overlap/corpus.h"
#include "task/task.h"

/* Blocks, since a large file of the task's is read from the disk. */
int document_add_task(struct corpus *corpus, const struct task *task, uint32_t source, struct error *err);
/* The row may be any value. Its name is `place`, such as "line 3", after its id if it has one. */
void document_add_row(struct corpus *corpus, json_t *row, const char *place, uint32_t source);
