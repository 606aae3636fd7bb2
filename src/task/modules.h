/* Code that the tasks of a bundle share: the folders of its lib/ that a task.toml names as `modules`. */
#pragma once

#include "task/folder.h"
#include "world/plan.h"

/*
 * For each NAME of `names`, adds to `code` as NAME/PATH each file under lib/NAME whose name
 * ends in `extension`. They become part of the task's version. Blocks. Failure is ERROR_INPUT.
 */
int modules_read(const struct toml_value *names, const char *extension, struct task_folder *task,
                 struct plan_reader *reader, struct file_tree *code, struct error *err);
