/* .harborignore files, which keep parts of tests/ and solution/ out of a sandbox. The patterns are
 * .gitignore's. */
#pragma once

#include "base/file_tree.h"
#include "base/string_list.h"

#define IGNORE_FILE ".harborignore"

/* A zeroed struct has no rules. */
struct ignore_rules {
    struct ignore_rule *rules;
    size_t count;
};

bool is_ignore_file(const char *path);
/* Adds the patterns in `text`, which is the content of the ignore file at `path` in the tree. */
int ignore_rules_add(struct ignore_rules *rules, const char *path, const char *text, struct error *err);
/* Whether the rules name this path itself. It says nothing of the folders above. */
bool ignore_rules_match(const struct ignore_rules *rules, const char *path, bool is_folder);
/* Removes from the tree what the rules name, and the ignore files. */
void ignore_rules_apply(const struct ignore_rules *rules, struct file_tree *tree);
void ignore_rules_free(struct ignore_rules *rules);
