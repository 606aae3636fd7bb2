/* Copies of the user's files, for what a command makes. All of it blocks. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Writes what is left of `source` to a new file. */
int copy_to_file(int source, const char *path, mode_t mode, struct error *err);
/*
 * Copies a file or a folder to `to`, which must not exist. Links within stay links. It leaves out `made`, a
 * folder that may lie within, and what tools keep in a project: .git, .venv and __pycache__.
 */
int copy_project(const char *from, const char *to, const char *made, struct error *err);
