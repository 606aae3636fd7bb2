/* The files of a task whose referee plays a Gymnasium or GEM environment. All of it blocks. */
#pragma once

#include "base/error.h"
#include "base/string_list.h"

struct gym_options {
    bool is_gem;
    const char *image; /* Or NULL. */
    struct string_list packages;
};

/* A name for the environment's app and task, of at most `longest` bytes. The caller frees it. */
char *gym_name_of(const char *id, size_t longest);
int gym_write_app(const char *folder, const char *id, const struct gym_options *options, struct error *err);
int gym_write_task(const char *folder, const char *app, struct error *err);
