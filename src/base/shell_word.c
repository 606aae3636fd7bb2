#include "base/shell_word.h"

#include <ctype.h>

void shell_word_append(struct buffer *line, const char *text)
{
    bool is_plain = *text != '\0';

    for (const char *next = text; *next; next++)
        is_plain &= isalnum((unsigned char)*next) || strchr("_-./:@", *next);
    buffer_append_string(line, is_plain ? "" : "'");
    for (; *text; text++)
        buffer_append(line, *text == '\'' ? "'\\''" : text, *text == '\'' ? 4 : 1);
    buffer_append_string(line, is_plain ? "" : "'");
}

char *shell_word(const char *text)
{
    struct buffer word = {0};

    shell_word_append(&word, text);
    return buffer_take(&word);
}
