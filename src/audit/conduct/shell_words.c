#include "audit/conduct/shell_words.h"

#define ENDS_WORD " \t\r\n;&|()<>`"

struct splitter {
    struct simple_commands *script;
    const char *at;
    struct string_list delimiters; /* Of the here-documents that start on the next line. */
    size_t reader;                 /* The index of the command that they are for. */
};

static struct simple_command *last_command(const struct splitter *splitter)
{
    return &splitter->script->items[splitter->script->count - 1];
}

static void start_command(struct splitter *splitter, bool is_piped)
{
    struct simple_commands *script = splitter->script;
    const struct simple_command *last = script->count > 0 ? last_command(splitter) : NULL;

    if (!last || last->words.count > 0 || last->written.count > 0) {
        script->items = grow_array(script->items, script->count, sizeof *script->items);
        script->count++;
    }
    last_command(splitter)->is_piped |= is_piped;
}

/* The caller frees it. */
static char *read_word(struct splitter *splitter)
{
    AUTO_BUFFER struct buffer word = {0};
    const char *at = splitter->at + strspn(splitter->at, " \t");
    char quote = '\0';

    for (; *at && (quote || !strchr(ENDS_WORD, *at)); at++) {
        if (*at == '\\' && at[1] && quote != '\'') {
            at++;
            buffer_append(&word, at, *at != '\n');
        } else if (*at == quote) {
            quote = '\0';
        } else if (!quote && (*at == '"' || *at == '\'')) {
            quote = *at;
        } else {
            buffer_append(&word, at, 1);
        }
    }
    splitter->at = at;
    return buffer_take(&word);
}

static void read_documents(struct splitter *splitter)
{
    for (size_t i = 0; i < splitter->delimiters.count; i++) {
        const char *delimiter = splitter->delimiters.items[i];

        while (*splitter->at) {
            const char *line = splitter->at + strspn(splitter->at, "\t");
            size_t size = strcspn(line, "\n");

            splitter->at = line + size + (line[size] == '\n');
            if (size == strlen(delimiter) && memcmp(line, delimiter, size) == 0)
                break;
            buffer_append(&splitter->script->items[splitter->reader].input, line,
                          (size_t)(splitter->at - line));
        }
    }
    string_list_free(&splitter->delimiters);
}

static void read_redirection(struct splitter *splitter)
{
    const char *start = splitter->at;
    size_t size = strspn(start, "<>");
    bool is_document = size == 2 && start[1] == '<';

    splitter->at += size + (start[size] == (is_document ? '-' : '&') || start[size] == '|');

    AUTO_FREE char *word = read_word(splitter);
    struct simple_command *command = last_command(splitter);

    if (is_document) {
        string_list_add(&splitter->delimiters, word);
        splitter->reader = splitter->script->count - 1;
    } else if (word[0] && start[size] != '&') {
        string_list_add(*start == '>' ? &command->written : &command->words, word);
    }
}

/* The end of $(pwd)/tests is no path by itself. */
static void read_separator(struct splitter *splitter)
{
    char separator = *splitter->at++;
    bool is_doubled = *splitter->at == separator && (separator == '|' || separator == '&');

    splitter->at += is_doubled;
    if (separator == '\n')
        read_documents(splitter);
    start_command(splitter, separator == '|' && !is_doubled);
    if ((separator == ')' || separator == '`') && *splitter->at == '/') {
        AUTO_FREE char *rest = read_word(splitter);

        string_list_addf(&last_command(splitter)->words, "$_%s", rest);
    }
}

void shell_split(struct simple_commands *script, const char *text)
{
    struct splitter splitter = {.script = script, .at = text};

    start_command(&splitter, false);
    while (*(splitter.at += strspn(splitter.at, " \t\r"))) {
        size_t digits = strspn(splitter.at, "0123456789");

        if (*splitter.at == '#') {
            splitter.at += strcspn(splitter.at, "\n");
        } else if (splitter.at[digits] == '<' || splitter.at[digits] == '>') {
            splitter.at += digits;
            read_redirection(&splitter);
        } else if (strchr(ENDS_WORD, *splitter.at)) {
            read_separator(&splitter);
        } else {
            AUTO_FREE char *word = read_word(&splitter);

            if (word[0])
                string_list_add(&last_command(&splitter)->words, word);
        }
    }
    string_list_free(&splitter.delimiters);
}

void simple_commands_free(struct simple_commands *script)
{
    for (size_t i = 0; i < script->count; i++) {
        string_list_free(&script->items[i].words);
        string_list_free(&script->items[i].written);
        buffer_free(&script->items[i].input);
    }
    free(script->items);
    *script = (struct simple_commands){0};
}
