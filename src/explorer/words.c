#include "explorer/words.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/text.h"

#define MOST_TEXT (16 * MIB)
#define MOST_TERMS 32
/* A shorter one stands for so many words that a search of 100,000 episodes takes seconds. */
#define SHORTEST_PREFIX 3
#define ESCAPE '\x1b'

/* Members of an event's data that nobody wrote or read. */
static const char *const unread[] = {"tokens", "images", "raw_base64", "id", "call_id", "state", NULL};

/* A colour code, or the \n of a reply in JSON, would become part of the word that follows it. */
static void append_plain(struct buffer *text, const char *bytes, size_t size)
{
    bool is_json = size > 0 && (bytes[0] == '{' || bytes[0] == '[');
    char *start = buffer_reserve(text, size + 1);
    char *end = start;

    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == ESCAPE && bytes[i + 1] == '[') {
            i += 2 + strspn(bytes + i + 2, "0123456789;?");
        } else if (is_json && bytes[i] == '\\' && bytes[i + 1] && strchr("nrt\\", bytes[i + 1])) {
            *end++ = ' ';
            i++;
        } else {
            *end++ = (char)(bytes[i] ? bytes[i] : ' ');
        }
    }
    *end++ = '\n';
    buffer_resize(text, text->size + (size_t)(end - start));
}

static void append_value(struct buffer *text, json_t *value)
{
    const char *name;
    json_t *member;

    if (text->size > MOST_TEXT)
        return;
    if (json_is_string(value))
        append_plain(text, json_string_value(value), json_string_length(value));
    for (size_t i = 0; i < json_array_size(value); i++)
        append_value(text, json_array_get(value, i));
    json_object_foreach (value, name, member) {
        /* A call's arguments are the agent's own, whatever their names. */
        if (strcmp(name, "arguments") == 0 && !json_is_string(member)) {
            AUTO_FREE char *arguments = json_to_string(member);

            append_plain(text, arguments, strlen(arguments));
        } else if (!text_is_among(name, unread)) {
            append_value(text, member);
        }
    }
}

int words_add(struct catalog *catalog, int64_t number, const struct episode *episode, struct error *err)
{
    const char *error = episode->outcome.error;
    AUTO_BUFFER struct buffer text = {0};

    if (error)
        append_plain(&text, error, strlen(error));
    for (size_t i = 0; i < episode->trajectory.count; i++) {
        const struct event *event = &episode->trajectory.events[i];

        if (event->kind != EVENT_STEP && event->kind != EVENT_WORLD)
            append_value(&text, event->data);
    }
    return catalog_change(catalog, err, "INSERT INTO words (rowid, text) VALUES (?, ?)", "is", number,
                          buffer_string(&text));
}

/* The bytes of the word that a final * follows, or 0. */
static size_t prefix_length(const char *term, size_t length)
{
    size_t count = 0;

    if (length == 0 || term[--length] != '*')
        return 0;
    for (; count < length; count++) {
        unsigned char byte = (unsigned char)term[length - 1 - count];

        if (isascii(byte) && !isalnum(byte))
            break;
    }
    return count;
}

/* Each term goes within quotes, where FTS5 gives no character but the quote a meaning. */
static int write_expression(struct buffer *expression, const char *search, struct error *err)
{
    for (int terms = 0; *(search += strspn(search, " \t\r\n")); terms++) {
        bool is_quoted = *search == '"';
        const char *term = search + is_quoted;
        size_t length = strcspn(term, is_quoted ? "\"" : "\" \t\r\n");
        size_t prefix = prefix_length(term, length);

        if (prefix > 0 && prefix < SHORTEST_PREFIX)
            return error_set(err, ERROR_INPUT,
                             "a word needs %d letters before its *; add some, or take the * away",
                             SHORTEST_PREFIX);
        if (terms == MOST_TERMS)
            return error_set(err, ERROR_INPUT, "a search may have %d terms; put a phrase within quotes",
                             MOST_TERMS);
        search = term + length + (is_quoted && term[length]);
        buffer_printf(expression, "\"%.*s\"%s ", (int)length, term, prefix > 0 ? "*" : "");
    }
    return 0;
}

static void add_hit(struct hits *hits, size_t number)
{
    size_t byte = number / CHAR_BIT;

    if (byte >= hits->size) {
        size_t size = 2 * byte + 1;

        hits->bits = reallocate(hits->bits, size, 1);
        memset(hits->bits + hits->size, 0, size - hits->size);
        hits->size = size;
    }
    hits->bits[byte] |= (unsigned char)(1U << number % CHAR_BIT);
}

int words_find(struct catalog *catalog, const char *search, struct hits *hits, struct error *err)
{
    AUTO_BUFFER struct buffer expression = {0};

    if (write_expression(&expression, search, err) < 0)
        return -1;

    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err, "SELECT rowid FROM words WHERE words MATCH ?", "s", buffer_string(&expression));
    int found = 0;

    while ((found = catalog_step(catalog, query, err)) > 0)
        add_hit(hits, (size_t)sqlite3_column_int64(query, 0));
    return found;
}

bool hits_have(const struct hits *hits, int64_t number)
{
    size_t byte = (size_t)number / CHAR_BIT;

    return byte < hits->size && hits->bits[byte] >> number % CHAR_BIT & 1;
}

void hits_free(struct hits *hits)
{
    free(hits->bits);
    *hits = (struct hits){0};
}
