#include "audit/overlap/corpus.h"

#include <string.h>
#include <sys/param.h>

#include "base/fiber.h"
#include "base/memory.h"

#define MOST_PART_TOKENS 32768
#define MOST_DOCUMENT_TOKENS 65536
#define SMALLEST_CROWD 4
#define LARGEST_CROWD 20

struct hash_slot {
    uint64_t hash; /* 0 in a free one. */
    uint32_t index;
};

static struct hash_slot *find_slot(const struct hash_table *table, uint64_t hash)
{
    size_t slot = (hash >> 1) & (table->capacity - 1);

    while (table->slots[slot].hash && table->slots[slot].hash != hash)
        slot = (slot + 1) & (table->capacity - 1);
    return &table->slots[slot];
}

uint32_t hash_table_claim(struct hash_table *table, uint64_t hash, uint32_t index)
{
    if (2 * table->count >= table->capacity) {
        struct hash_table old = *table;

        table->capacity = MAX(2 * old.capacity, 64);
        table->slots = allocate(table->capacity * sizeof *table->slots);
        for (size_t i = 0; i < old.capacity; i++) {
            if (old.slots[i].hash)
                *find_slot(table, old.slots[i].hash) = old.slots[i];
        }
        free(old.slots);
    }

    struct hash_slot *slot = find_slot(table, hash | 1);

    if (!slot->hash) {
        *slot = (struct hash_slot){hash | 1, index};
        table->count++;
    }
    return slot->index;
}

uint32_t hash_table_find(const struct hash_table *table, uint64_t hash)
{
    const struct hash_slot *slot = table->count > 0 ? find_slot(table, hash | 1) : NULL;

    return slot && slot->hash ? slot->index : NO_DOCUMENT;
}

struct document *corpus_begin(struct corpus *corpus, const char *name, uint32_t source)
{
    corpus->documents = grow_array(corpus->documents, corpus->count, sizeof *corpus->documents);
    corpus->documents[corpus->count] = (struct document){.name = copy_string(name), .source = source};
    return &corpus->documents[corpus->count++];
}

static struct passage *read_passage(const char *text, size_t size)
{
    struct passage *passage = allocate(sizeof *passage);
    struct tokens *tokens = &passage->tokens;

    tokens_read(tokens, text, size);
    for (size_t i = 0; i < tokens->count; i++)
        passage->hash = hash_mix(passage->hash, token_text(tokens->items[i]));
    if (tokens->count > MOST_PART_TOKENS) {
        size_t half = MOST_PART_TOKENS / 2;

        memmove(tokens->items + half, tokens->items + tokens->count - half, half * sizeof *tokens->items);
        tokens->count = MOST_PART_TOKENS;
        tokens->items = reallocate(tokens->items, tokens->count, sizeof *tokens->items);
    }
    return passage;
}

static struct passage *find_passage(struct corpus *corpus, const char *text, size_t size)
{
    uint64_t hash = size;

    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t word = 0;

        memcpy(&word, text + at, MIN(sizeof word, size - at));
        hash = hash_mix(hash_mix(hash, word), at);
    }

    uint32_t index = hash_table_claim(&corpus->passage_indexes, hash, corpus->passage_count);

    if (index == corpus->passage_count) {
        corpus->passages = grow_array(corpus->passages, corpus->passage_count, sizeof(struct passage *));
        corpus->passages[corpus->passage_count++] = read_passage(text, size);
    }
    return corpus->passages[index];
}

void corpus_add_part(struct corpus *corpus, enum part_role role, const char *text, size_t size)
{
    struct document *document = &corpus->documents[corpus->count - 1];
    struct passage *passage = find_passage(corpus, text, size);

    if (passage->tokens.count == 0)
        return;
    /* What is not compared still tells two documents apart. */
    if (document->part_count == MOST_PARTS || document->token_count >= MOST_DOCUMENT_TOKENS) {
        document->setting = hash_mix(document->setting, passage->hash);
        return;
    }
    for (size_t i = 0; i < document->part_count; i++) {
        if (document->parts[i].passage == passage && document->parts[i].role == role)
            return;
    }
    document->parts = reallocate(document->parts, document->part_count + 1, sizeof *document->parts);
    document->parts[document->part_count++] = (struct part){passage, role};
    document->token_count += (uint32_t)passage->tokens.count;
}

void corpus_end(struct corpus *corpus)
{
    struct document *document = &corpus->documents[corpus->count - 1];
    enum corpus_side side = document_side(document);
    uint64_t hash = hash_mix(document->setting, document->source);

    for (size_t i = 0; i < document->part_count; i++)
        hash = hash_mix(hash_mix(hash, document->parts[i].role), document->parts[i].passage->hash);
    document->original = hash_table_claim(&corpus->originals, hash, corpus->count - 1);
    if (document->original != corpus->count - 1) {
        free(take_pointer(&document->parts));
        document->part_count = 0;
        return;
    }
    corpus->sizes[side]++;
    corpus->token_counts[side] += document->token_count;
    for (size_t i = 0; i < document->part_count; i++)
        document->parts[i].passage->uses[side]++;
}

void document_shingles(const struct document *document, struct shingles *shingles)
{
    shingles->count = 0;
    for (uint32_t i = 0; i < document->part_count; i++)
        shingles_append(shingles, &document->parts[i].passage->tokens, (uint16_t)i);
}

void corpus_count(struct corpus *corpus)
{
    struct shingles shingles = {0};
    struct shingle_set set = {0};

    for (int side = 0; side < SIDE_COUNT; side++)
        frequencies_start(&corpus->frequencies[side], corpus->token_counts[side]);
    for (size_t i = 0; i < corpus->count && !fiber_offload_cancelled(); i++) {
        document_shingles(&corpus->documents[i], &shingles);
        shingle_set_fill(&set, &shingles);
        frequencies_add(&corpus->frequencies[document_side(&corpus->documents[i])], &set);
    }
    free(shingles.items);
    free(set.slots);
}

unsigned corpus_crowd(const struct corpus *corpus, enum corpus_side side)
{
    return MAX(SMALLEST_CROWD, MIN(corpus->sizes[side] / 2, LARGEST_CROWD));
}

void corpus_free(struct corpus *corpus)
{
    for (size_t i = 0; i < corpus->count; i++) {
        free(corpus->documents[i].name);
        free(corpus->documents[i].parts);
    }
    for (size_t i = 0; i < corpus->passage_count; i++) {
        free(corpus->passages[i]->tokens.items);
        free(corpus->passages[i]);
    }
    for (int side = 0; side < SIDE_COUNT; side++)
        free(corpus->frequencies[side].counts);
    free(corpus->documents);
    free(corpus->passages);
    free(corpus->passage_indexes.slots);
    free(corpus->originals.slots);
    *corpus = (struct corpus){0};
}
