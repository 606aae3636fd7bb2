#include "audit/overlap/tokens.h"

#include <ctype.h>
#include <pthread.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"
#include "world/lower_case.h"

#define KNOWN_SLOTS 1024
#define LONGEST_QUOTE 2000

/* Keywords and built-in names of the languages that tasks are mostly in. */
static const char kept_words[] =
    "and as assert async await break case catch class const continue def del do done elif else esac except "
    "false fi "
    "finally fn for from func function if import in is lambda let new none not null or pass raise return "
    "static "
    "struct switch then throw true try var void while with yield "
    "abs all any bool char dict double enumerate filter float int isinstance len list long map max min ord "
    "print "
    "range reversed round set sorted str sum tuple zip awk cat echo find grep sed sort";

static const char slot_words[] =
    "he she they him her them his hers their himself herself zero two three four five six seven eight nine "
    "ten "
    "eleven twelve fifteen twenty thirty forty fifty sixty hundred thousand twice thrice";

/* What is not listed is part of a word. */
static const struct {
    uint32_t first;
    uint32_t last;
    enum token_kind kind;
} scripts[] = {
    {0x00a1, 0x00bf, TOKEN_SYMBOL},    {0x00d7, 0x00d7, TOKEN_SYMBOL},      {0x00f7, 0x00f7, TOKEN_SYMBOL},
    {0x060c, 0x061f, TOKEN_SYMBOL},    {0x0964, 0x0965, TOKEN_SYMBOL},      {0x0e00, 0x109f, TOKEN_LETTER},
    {0x1780, 0x17ff, TOKEN_LETTER},    {0x2010, 0x2bff, TOKEN_SYMBOL},      {0x3001, 0x303f, TOKEN_SYMBOL},
    {0x3040, 0x30ff, TOKEN_IDEOGRAPH}, {0x3400, 0x9fff, TOKEN_IDEOGRAPH},   {0xf900, 0xfaff, TOKEN_IDEOGRAPH},
    {0x1f000, 0x1ffff, TOKEN_SYMBOL},  {0x20000, 0x3ffff, TOKEN_IDEOGRAPH},
};

/* The marks of the words above, as tokens in a hash table. */
static token_t known[KNOWN_SLOTS];
static pthread_once_t known_once = PTHREAD_ONCE_INIT;

static token_t token_of(const char *text, size_t size)
{
    uint64_t hash = 0;

    for (size_t i = 0; i < size; i++)
        hash = hash_mix(hash, (unsigned char)text[i]);
    return (token_t)(hash >> 32) << TOKEN_TEXT_SHIFT;
}

static token_t *known_slot(token_t token)
{
    size_t slot = token_text(token) % KNOWN_SLOTS;

    while (known[slot] && token_text(known[slot]) != token_text(token))
        slot = (slot + 1) % KNOWN_SLOTS;
    return &known[slot];
}

static void learn_words(const char *words, token_t mark)
{
    while (*words) {
        size_t size = strcspn(words, " ");
        token_t token = token_of(words, size);

        *known_slot(token) |= token | mark;
        words += size + (words[size] == ' ');
    }
}

static void learn_all_words(void)
{
    learn_words(kept_words, TOKEN_KEPT);
    learn_words(slot_words, TOKEN_SLOT);
}

/* The text must be valid UTF-8. */
static uint32_t next_character(const char **text)
{
    uint32_t character = (unsigned char)*(*text)++;

    if (character < 0x80)
        return character;

    int more = character >= 0xf0 ? 3 : character >= 0xe0 ? 2 : 1;

    for (character &= 0x3fU >> more; more > 0; more--)
        character = character << 6 | ((unsigned char)*(*text)++ & 0x3f);
    return character;
}

/* The ASCII character that a typographic or a full-width one stands for, or 0. */
static char plain_form(uint32_t character)
{
    if (character >= 0xff01 && character <= 0xff5e)
        return (char)(character - 0xff01 + '!');
    if (character == 0xa0 || character == 0x3000 || character == 0xfeff ||
        (character >= 0x2000 && character <= 0x200f))
        return ' ';
    if (character == 0x2018 || character == 0x2019)
        return '\'';
    if (character == 0x201c || character == 0x201d)
        return '"';
    return character == 0x2212 || (character >= 0x2010 && character <= 0x2015) ? '-' : '\0';
}

static void make_plain(struct buffer *plain, const char *text, size_t size)
{
    text_append_lossy(plain, text, size);
    if (plain->size == 0)
        return;

    char *out = plain->data;

    for (const char *in = plain->data; in < plain->data + plain->size;) {
        const char *start = in;
        char form = plain_form(next_character(&in));

        if (form)
            *out++ = form;
        while (!form && start < in)
            *out++ = *start++;
    }
    buffer_resize(plain, (size_t)(out - plain->data));
}

static enum token_kind kind_of(uint32_t character)
{
    if (character < 0x80) {
        if (isdigit((int)character))
            return TOKEN_NUMBER;
        return isalpha((int)character) || character == '_' ? TOKEN_WORD : TOKEN_SYMBOL;
    }
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        if (character >= scripts[i].first && character <= scripts[i].last)
            return scripts[i].kind;
    }
    return TOKEN_WORD;
}

/* Moves past one token. The text ends with a NUL. */
static enum token_kind skip_token(const char **text)
{
    enum token_kind kind = kind_of(next_character(text));

    while (kind == TOKEN_WORD || kind == TOKEN_NUMBER) {
        const char *next = *text;
        uint32_t character = next_character(&next);
        enum token_kind more = kind_of(character);
        bool is_point = kind == TOKEN_NUMBER && character == '.' && isdigit((unsigned char)*next);

        if (more != kind && more != TOKEN_NUMBER && !is_point)
            break;
        *text = next;
    }
    return kind;
}

/* Where a string that opens at `quote` closes on the same line, or NULL. An apostrophe opens none. */
static const char *find_closing_quote(const char *start, const char *quote)
{
    if (*quote == '\'' && quote - start >= 2 && isalpha((unsigned char)quote[-1]) &&
        isalpha((unsigned char)quote[-2]))
        return NULL;
    /* Three quotes open a comment, which may hold code. */
    if (quote - start >= 2 && quote[-1] == *quote && quote[-2] == *quote)
        return NULL;
    for (const char *at = quote + 1; *at && *at != '\n' && at - quote < LONGEST_QUOTE; at++) {
        if (*at == *quote && at[-1] != '\\')
            return at;
    }
    return NULL;
}

/* A word that is all in capitals may be any word. A letter has at most two bytes where there are capitals. */
static bool is_capitalised(const char *word, const char *lower, size_t size)
{
    size_t first = (unsigned char)word[0] < 0x80 ? 1 : 2;

    return memcmp(word, lower, first) != 0 &&
           (size == first || memcmp(word + size - 1, lower + size - 1, 1) == 0);
}

void tokens_read(struct tokens *tokens, const char *text, size_t size)
{
    AUTO_BUFFER struct buffer plain = {0};

    pthread_once(&known_once, learn_all_words);
    make_plain(&plain, text, size);

    AUTO_FREE char *lower = copy_bytes(buffer_string(&plain), plain.size);
    const char *quoted_until = lower;

    lower_case(lower, plain.size);
    tokens->items = reallocate(NULL, plain.size + 1, sizeof *tokens->items);
    for (const char *at = lower; at < lower + plain.size;) {
        const char *start = at;
        enum token_kind kind = skip_token(&at);

        if ((unsigned char)*start <= ' ')
            continue;

        bool is_quote = *start == '"' || *start == '\'';
        bool is_member = start > lower && start[-1] == '.';
        token_t token = token_of(is_quote ? "\"" : start, (size_t)(at - start)) | kind;

        if (is_quote && start >= quoted_until) {
            const char *closing = find_closing_quote(lower, start);

            quoted_until = closing ? closing + 1 : quoted_until;
        }
        if (kind != TOKEN_WORD || is_member || start < quoted_until)
            token |= TOKEN_KEPT;
        if (kind == TOKEN_WORD)
            token |= *known_slot(token) & (TOKEN_KEPT | TOKEN_SLOT);
        if (kind == TOKEN_NUMBER || is_capitalised(plain.data + (start - lower), start, (size_t)(at - start)))
            token |= TOKEN_SLOT;
        tokens->items[tokens->count++] = token;
    }
    tokens->items = reallocate(tokens->items, tokens->count + 1, sizeof *tokens->items);
}

bool token_suggests_code(token_t token)
{
    token_t text = token_text(token) << TOKEN_TEXT_SHIFT;

    return text == token_of("(", 1) || text == token_of("[", 1) || text == token_of("{", 1) ||
           text == token_of("=", 1);
}
