/* Text as words, numbers and symbols, whatever its case and spacing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A hash of its text, above the marks and the kind. */
typedef uint32_t token_t;

enum token_kind {
    TOKEN_SYMBOL,
    TOKEN_WORD,
    TOKEN_NUMBER,
    TOKEN_IDEOGRAPH, /* One character of Chinese or Japanese. */
    TOKEN_LETTER,    /* One of another script that has no spaces, such as Thai. */
};

#define TOKEN_KIND_MASK 7U
#define TOKEN_KEPT 8U  /* Renaming would leave it: it is no variable's name. */
#define TOKEN_SLOT 16U /* A copy of a question may change it freely: a name, a number or a pronoun. */
#define TOKEN_TEXT_SHIFT 5

/* Amounts of text are weights, of which a word has this much. */
#define WORD_WEIGHT 3

/* A zeroed struct is empty. */
struct tokens {
    token_t *items;
    size_t count;
};

static inline enum token_kind token_kind(token_t token)
{
    return token & TOKEN_KIND_MASK;
}

static inline uint32_t token_text(token_t token)
{
    return token >> TOKEN_TEXT_SHIFT;
}

static inline unsigned token_weight(token_t token)
{
    static const unsigned char weights[TOKEN_KIND_MASK + 1] = {
        [TOKEN_SYMBOL] = 1,    [TOKEN_WORD] = WORD_WEIGHT, [TOKEN_NUMBER] = 2,
        [TOKEN_IDEOGRAPH] = 2, [TOKEN_LETTER] = 1,
    };

    return weights[token_kind(token)];
}

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 29);
}

/* Accepts NULL. */
static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = hash_mix(hash, (unsigned char)*text);
    return hash_mix(hash, 0);
}

/* Fills a zeroed struct from any bytes. The caller frees `items`. */
void tokens_read(struct tokens *tokens, const char *text, size_t size);
/* Whether it is a bracket or an equals sign, of which prose has few. */
bool token_suggests_code(token_t token);
