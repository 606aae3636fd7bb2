#include "audit/tokens.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"

#define DIGITS "0123456789"
#define MOST_EXACT_DIGITS 15

static bool is_of_word(char letter)
{
    return isalnum((unsigned char)letter) || (letter & 0x80);
}

static size_t number_length(const char *at)
{
    size_t length = strspn(at, DIGITS);

    if (length > 0 && at[length] == '.' && isdigit((unsigned char)at[length + 1]))
        length += 1 + strspn(at + length + 1, DIGITS);
    if (length > 0 && tolower((unsigned char)at[length]) == 'e' &&
        (at[length + 1] == '-' || at[length + 1] == '+'))
        length += 2 + strspn(at + length + 2, DIGITS);
    return is_of_word(at[length]) ? 0 : length;
}

bool token_next(const char *text, struct span *token)
{
    size_t at = token->end;

    while (text[at] && !is_of_word(text[at]))
        at++;
    *token = (struct span){at, at + number_length(text + at)};
    while (is_of_word(text[token->end]))
        token->end++;
    return token->end > token->start;
}

bool token_is_number(const char *text, struct span token)
{
    return number_length(text + token.start) > 0;
}

char *token_wrong(const char *text, struct span token, unsigned choice)
{
    const char *start = text + token.start;
    int whole = (int)strspn(start, DIGITS);
    char *wrong = copy_bytes(start, token.end - token.start);
    bool has_changed = false;

    if (token_is_number(text, token) && whole <= MOST_EXACT_DIGITS) {
        AUTO_FREE char *old = wrong;

        return format_string("%0*llu%s", whole, ((strtoull(old, NULL, 10) + 1) * (2 + choice)) + 1,
                             old + whole);
    }
    /* A hexadecimal digit stays one. */
    for (char *at = wrong; *at; at++) {
        const char *alphabet = isdigit((unsigned char)*at)    ? DIGITS
                               : isxdigit((unsigned char)*at) ? "abcdef"
                                                              : "ghijklmnopqrstuvwxyz";
        const char *place = strchr(alphabet, tolower((unsigned char)*at));

        if (!place)
            continue;

        int next = (unsigned char)alphabet[((size_t)(place - alphabet) + 1 + choice) % strlen(alphabet)];

        *at = (char)(isupper((unsigned char)*at) ? toupper(next) : next);
        has_changed = true;
    }
    if (has_changed)
        return wrong;
    free(wrong);
    return format_string("other%u", choice);
}

char *text_with_wrong_token(const char *text, struct span token, unsigned choice)
{
    AUTO_FREE char *wrong = token_wrong(text, token, choice);

    return text_splice(text, token, wrong);
}

size_t even_sample(size_t index, size_t wanted, size_t count)
{
    return wanted >= count || wanted < 2 ? index : index * (count - 1) / (wanted - 1);
}
