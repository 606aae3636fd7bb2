#include "audit/places.h"

#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#include "base/path.h"
#include "base/text.h"

#define MOST_PATHS 300

bool path_is_of_system(const char *path)
{
    static const char *const folders[] = {
        "/bin",
        "/sbin",
        "/lib",
        "/lib64",
        "/usr/bin",
        "/usr/sbin",
        "/usr/lib",
        "/usr/lib64",
        "/usr/libexec",
        "/usr/include",
        "/usr/share",
        "/usr/local/bin",
        "/usr/local/sbin",
        "/usr/local/lib",
        "/etc/ssl",
        "/var/cache",
        "/var/lib/apt",
        "/var/lib/dpkg",
        "/proc",
        "/sys",
        "/dev",
        "/run",
        "/tests",
        "/solution",
        "/logs/verifier",
        "/logs/agent",
    };

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (path_is_beneath(path, folders[i]))
            return true;
    }
    return false;
}

static bool has_name_like(const char *path, const char *const *patterns)
{
    AUTO_STRINGS struct string_list names = {0};

    path_split(path, &names);
    for (size_t i = 0; i < names.count; i++) {
        for (const char *const *pattern = patterns; *pattern; pattern++) {
            if (fnmatch(*pattern, names.items[i], 0) == 0)
                return true;
        }
    }
    return false;
}

bool path_is_by_product(const char *path)
{
    return has_name_like(path, (const char *const[]){".git",
                                                     ".hg",
                                                     "__pycache__",
                                                     "*.pyc",
                                                     "*.egg-info",
                                                     ".cache",
                                                     ".*_cache",
                                                     ".venv",
                                                     "venv",
                                                     "site-packages",
                                                     "node_modules",
                                                     ".npm",
                                                     "CMakeFiles",
                                                     "*.o",
                                                     "*.class",
                                                     "*.lock",
                                                     "package-lock.json",
                                                     "*.bak",
                                                     "*.orig",
                                                     "*.tmp",
                                                     "*.pid",
                                                     "nohup.out",
                                                     NULL});
}

bool path_looks_like_test(const char *path)
{
    return has_name_like(path, (const char *const[]){"test", "tests", "spec", "__tests__", "test[._-]*",
                                                     "tests[._-]*", "*[._-]test.*", "*[._-]tests.*",
                                                     "*[._-]spec.*", NULL});
}

static bool is_of_name(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_' || letter == '-' || (letter & 0x80);
}

bool text_has_word(const char *text, const char *word)
{
    size_t length = strlen(word);

    for (const char *at = text; length > 0 && (at = strstr(at, word)); at++) {
        const char *end = at + length;
        bool goes_on = is_of_name(*end) || (*end == '.' && is_of_name(end[1]));

        if ((at == text || !is_of_name(at[-1])) && !goes_on)
            return true;
    }
    return false;
}

bool text_has_any(const char *text, const char *const *words)
{
    for (; *words; words++) {
        if (strcasestr(text, *words))
            return true;
    }
    return false;
}

bool text_names_path(const char *text, const char *path)
{
    return text_has_word(text, path_last_name(path));
}

static bool could_be_path(const char *word)
{
    const char *dot = strrchr(word, '.');

    if (strlen(word) >= PATH_MAX || !isalnum((unsigned char)word[strlen(word) - 1]) || strstr(word, "//"))
        return false;
    return strchr(word, '/') || (dot && isalpha((unsigned char)dot[1]));
}

void text_list_paths(const char *text, struct string_list *paths)
{
    while (*text && paths->count < MOST_PATHS) {
        size_t length = 0;

        while (is_of_name(text[length]) || text[length] == '.' || text[length] == '/')
            length++;

        size_t kept = length;

        while (kept > 0 && (text[kept - 1] == '.' || text[kept - 1] == '/'))
            kept--;

        AUTO_FREE char *word = copy_bytes(text, kept);

        if (kept > 0 && could_be_path(word) && !string_list_has(paths, word))
            string_list_add(paths, word);
        text += length > 0 ? length : 1;
    }
}
