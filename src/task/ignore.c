#include "task/ignore.h"

#include <string.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"

#define MAX_RULES 4096

struct ignore_rule {
    char *folder;             /* Where it applies: "", or a path with a final slash. */
    struct string_list parts; /* A pattern for each name in a path. "**" stands for any number of names. */
    bool keeps;               /* It began with "!". */
    bool folders_only;
};

bool is_ignore_file(const char *path)
{
    return strcmp(path, IGNORE_FILE) == 0 || ends_with(path, "/" IGNORE_FILE);
}

static void parse_pattern(struct ignore_rule *rule, char *pattern)
{
    size_t length = strlen(pattern);

    while (length > 1 && pattern[length - 1] == ' ' && pattern[length - 2] != '\\')
        pattern[--length] = '\0';
    rule->folders_only = pattern[length - 1] == '/';
    if (rule->folders_only)
        pattern[length - 1] = '\0';
    rule->keeps = pattern[0] == '!';
    pattern += rule->keeps;

    if (!strchr(pattern, '/') && pattern[0])
        string_list_add(&rule->parts, "**");
    path_split(pattern, &rule->parts);
    /* At the end, two stars name what is in a folder and not the folder itself. */
    if (ends_with(pattern, "/**"))
        string_list_add(&rule->parts, "*");
}

int ignore_rules_add(struct ignore_rules *rules, const char *path, const char *text, struct error *err)
{
    AUTO_FREE char *copy = copy_string(text);
    char *rest;

    for (char *line = strtok_r(copy, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (line[0] == '#')
            continue;
        if (rules->count == MAX_RULES)
            return error_set(err, ERROR_INPUT, "%s: more than the limit of %d patterns", path, MAX_RULES);
        rules->rules = grow_array(rules->rules, rules->count, sizeof *rules->rules);

        struct ignore_rule *rule = &rules->rules[rules->count++];

        rule->folder = copy_bytes(path, strlen(path) - strlen(IGNORE_FILE));
        parse_pattern(rule, line);
    }
    return 0;
}

/* The deepest file that has a matching rule decides, by its last one. */
bool ignore_rules_match(const struct ignore_rules *rules, const char *path, bool is_folder)
{
    const struct ignore_rule *decider = NULL;

    for (size_t i = 0; i < rules->count; i++) {
        const struct ignore_rule *rule = &rules->rules[i];
        AUTO_STRINGS struct string_list names = {0};

        if (!starts_with(path, rule->folder) || (rule->folders_only && !is_folder) ||
            (decider && strlen(rule->folder) < strlen(decider->folder)))
            continue;
        path_split(path + strlen(rule->folder), &names);
        if (path_matches(&rule->parts, &names))
            decider = rule;
    }
    return decider && !decider->keeps;
}

void ignore_rules_apply(const struct ignore_rules *rules, struct file_tree *tree)
{
    AUTO_FREE char *dropped_folder = NULL;
    size_t kept = 0;

    for (size_t i = 0; i < tree->count; i++) {
        struct tree_entry *entry = &tree->entries[i];
        bool in_dropped_folder = dropped_folder && starts_with(entry->path, dropped_folder);

        if (!in_dropped_folder && !is_ignore_file(entry->path) &&
            !ignore_rules_match(rules, entry->path, S_ISDIR(entry->mode))) {
            tree->entries[kept++] = *entry;
            continue;
        }
        if (!in_dropped_folder) {
            free(dropped_folder);
            dropped_folder = format_string("%s/", entry->path);
        }
        free(entry->path);
        free(entry->content);
    }
    tree->count = kept;
}

void ignore_rules_free(struct ignore_rules *rules)
{
    for (size_t i = 0; i < rules->count; i++) {
        free(rules->rules[i].folder);
        string_list_free(&rules->rules[i].parts);
    }
    free(rules->rules);
}
