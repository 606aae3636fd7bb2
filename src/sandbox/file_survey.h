/*
 * Which files of a sandbox changed between two moments, for people to read. The host lists the writable layer
 * each time, while the guest's processes run on, so nothing may be graded by it. Calls may suspend, and never
 * fail.
 */
#pragma once

#include "base/json.h"

struct sandbox;
struct file_survey;

/* Says which absolute paths are left out, with all beneath them. Any thread may call it. */
struct path_filter {
    bool (*leaves_out)(const void *context, const char *path);
    const void *context;
};

/* NULL if the layer cannot be read. */
struct file_survey *file_survey_take(struct sandbox *box, struct path_filter filter);
/*
 * {changed: [{path, change, size?}], more, partial?}, or NULL. A folder is listed only if it was removed,
 * replaced, renamed or left empty. `partial` says that the layer was too large to be seen whole.
 */
json_t *file_survey_compare(const struct file_survey *before, struct sandbox *box);
void file_survey_free(struct file_survey **address);
