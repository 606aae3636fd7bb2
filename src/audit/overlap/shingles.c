#include "audit/overlap/shingles.h"

#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

/* A shingle grows until it has enough different tokens, so that rows of 0 and 1 do not match by chance. */
#define LONGEST_SHINGLE 32
#define WORDS_SPAN 12
#define MASKED_SPAN 9
#define SHAPE_LENGTH 9
#define SHAPE_DIFFERENT 7
#define SHAPE_KEPT 4

/* A shingle's counters share a line of the processor's cache. */
#define BLOCK_SIZE 32
#define PROBES 3
#define LOOK_AHEAD 16
#define ROOMY_COUNTERS (2 * MIB)

static const unsigned char spans[TOKEN_KIND_MASK + 1] = {
    [TOKEN_WORD] = 3,
    [TOKEN_NUMBER] = 2,
    [TOKEN_IDEOGRAPH] = 3,
    [TOKEN_LETTER] = 1,
};

/* The tokens from which one shingle may be made. */
struct window {
    const token_t *tokens;
    const uint8_t *echoes; /* How far back each last occurred, or LONGEST_SHINGLE. */
    size_t size;
};

/* These three give the shingle's length, or 0 if none starts here. */
static size_t hash_words(const struct window *window, uint64_t *hash)
{
    unsigned span = 0;

    for (size_t i = 0; i < window->size && token_kind(window->tokens[0]) != TOKEN_SYMBOL; i++) {
        token_t token = window->tokens[i];

        if (token_kind(token) == TOKEN_SYMBOL)
            continue;
        *hash = hash_mix(*hash, token_text(token));
        span += window->echoes[i] > i ? spans[token_kind(token)] : 0;
        if (span >= WORDS_SPAN || (i + 2 >= LONGEST_SHINGLE && span >= WORDS_SPAN / 2))
            return i + 1;
    }
    return 0;
}

static size_t hash_masked(const struct window *window, uint64_t *hash)
{
    unsigned span = 0;
    unsigned slots = 0;

    for (size_t i = 0; i < window->size && token_kind(window->tokens[0]) != TOKEN_SYMBOL; i++) {
        token_t token = window->tokens[i];

        if (token_kind(token) == TOKEN_SYMBOL)
            continue;
        *hash = hash_mix(*hash, token & TOKEN_SLOT ? token_kind(token) == TOKEN_NUMBER : token_text(token));
        if (token & TOKEN_SLOT)
            slots++;
        else if (window->echoes[i] > i)
            span += spans[token_kind(token)];
        if (slots > 3)
            return 0;
        if (span >= MASKED_SPAN)
            return slots > 0 ? i + 1 : 0;
    }
    return 0;
}

static size_t hash_shape(const struct window *window, uint64_t *hash)
{
    unsigned different = 0;
    unsigned kept = 0;

    for (size_t i = 0; i < window->size; i++) {
        token_t token = window->tokens[i];
        bool is_new = window->echoes[i] > i;

        if (token & TOKEN_KEPT)
            *hash = hash_mix(*hash, token_text(token));
        else
            *hash = hash_mix(*hash, is_new ? 0 : window->echoes[i]);
        different += is_new;
        kept += is_new && (token & TOKEN_KEPT);
        if (i + 1 >= SHAPE_LENGTH && different >= SHAPE_DIFFERENT)
            return kept >= SHAPE_KEPT ? i + 1 : 0;
    }
    return 0;
}

static uint8_t *find_echoes(const struct tokens *tokens)
{
    uint8_t *echoes = allocate(tokens->count + 1);

    for (size_t i = 0; i < tokens->count; i++) {
        size_t reach = MIN(i + 1, LONGEST_SHINGLE);
        size_t back = 1;

        while (back < reach && token_text(tokens->items[i - back]) != token_text(tokens->items[i]))
            back++;
        echoes[i] = (uint8_t)(back < reach ? back : LONGEST_SHINGLE);
    }
    return echoes;
}

void shingles_append(struct shingles *shingles, const struct tokens *tokens, uint16_t part)
{
    AUTO_FREE uint8_t *echoes = find_echoes(tokens);
    size_t next_code = 0; /* The next token that suggests code. */

    if (shingles->count + 3 * tokens->count >= shingles->capacity) {
        shingles->capacity = 2 * (shingles->count + 3 * tokens->count) + 1;
        shingles->items = reallocate(shingles->items, shingles->capacity, sizeof *shingles->items);
    }
    for (size_t first = 0; first < tokens->count; first++) {
        const struct window window = {tokens->items + first, echoes + first,
                                      MIN(tokens->count - first, LONGEST_SHINGLE)};
        uint64_t hashes[] = {SHINGLE_WORDS + 1, SHINGLE_MASKED + 1, SHINGLE_SHAPE + 1};

        while (next_code < tokens->count &&
               (next_code < first || !token_suggests_code(tokens->items[next_code])))
            next_code++;

        bool is_code = next_code < MIN(first + SHAPE_LENGTH, tokens->count);
        const size_t lengths[] = {
            hash_words(&window, &hashes[SHINGLE_WORDS]),
            hash_masked(&window, &hashes[SHINGLE_MASKED]),
            is_code ? hash_shape(&window, &hashes[SHINGLE_SHAPE]) : 0,
        };

        for (size_t kind = 0; kind < COUNT_OF(lengths); kind++) {
            if (lengths[kind] > 0)
                shingles->items[shingles->count++] =
                    (struct shingle){hash_mix(hashes[kind], kind), (uint32_t)first, (uint8_t)lengths[kind],
                                     (uint8_t)kind, part};
        }
    }
}

static uint32_t *find_slot(const struct shingle_set *set, uint64_t hash)
{
    size_t slot = hash & set->mask;

    while (set->slots[slot] && set->shingles->items[set->slots[slot] - 1].hash != hash)
        slot = (slot + 1) & set->mask;
    return &set->slots[slot];
}

void shingle_set_fill(struct shingle_set *set, const struct shingles *shingles)
{
    size_t size = 16;

    while (size < 3 * shingles->count)
        size *= 2;
    free(set->slots);
    *set = (struct shingle_set){shingles, allocate(size * sizeof *set->slots), size - 1};
    for (size_t i = shingles->count; i > 0; i--)
        *find_slot(set, shingles->items[i - 1].hash) = (uint32_t)i;
}

const struct shingle *shingle_set_find(const struct shingle_set *set, uint64_t hash)
{
    uint32_t found = *find_slot(set, hash);

    return found ? &set->shingles->items[found - 1] : NULL;
}

void frequencies_start(struct frequencies *frequencies, size_t token_count)
{
    /* In a small set each count matters, and room is cheap. */
    size_t counters = MAX(4 * token_count, MIN(64 * token_count, ROOMY_COUNTERS));

    frequencies->block_count = counters / BLOCK_SIZE + 1;
    frequencies->counts = allocate(frequencies->block_count * BLOCK_SIZE * sizeof *frequencies->counts);
}

static uint16_t *block_of(const struct frequencies *frequencies, uint64_t hash)
{
    return frequencies->counts + ((hash >> 32) * frequencies->block_count >> 32) * BLOCK_SIZE;
}

static size_t probe(uint64_t hash, int number)
{
    return (hash >> (8 * number)) % BLOCK_SIZE;
}

/* Also fetches what a later call will need. */
static uint16_t count_at(const struct frequencies *frequencies, const struct shingles *shingles, size_t index)
{
    uint64_t hash = shingles->items[index].hash;
    const uint16_t *block = block_of(frequencies, hash);
    uint16_t least = UINT16_MAX;

    if (index + LOOK_AHEAD < shingles->count) {
        const uint16_t *later = block_of(frequencies, shingles->items[index + LOOK_AHEAD].hash);

        __builtin_prefetch(later);
        __builtin_prefetch(later + BLOCK_SIZE - 1);
    }
    for (int i = 0; i < PROBES; i++)
        least = MIN(least, block[probe(hash, i)]);
    return least;
}

void frequencies_add(struct frequencies *frequencies, const struct shingle_set *text)
{
    for (size_t index = 0; index < text->shingles->count; index++) {
        const struct shingle *shingle = &text->shingles->items[index];
        uint16_t count = count_at(frequencies, text->shingles, index);

        if (count == UINT16_MAX || shingle_set_find(text, shingle->hash) != shingle)
            continue;
        for (int i = 0; i < PROBES; i++) {
            uint16_t *counter = &block_of(frequencies, shingle->hash)[probe(shingle->hash, i)];

            *counter = (uint16_t)MAX(*counter, count + 1);
        }
    }
}

uint16_t *frequencies_of(const struct frequencies *frequencies, const struct shingles *shingles)
{
    uint16_t *counts = reallocate(NULL, shingles->count + 1, sizeof *counts);

    for (size_t index = 0; index < shingles->count; index++)
        counts[index] = count_at(frequencies, shingles, index);
    return counts;
}
