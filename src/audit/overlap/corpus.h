/* The texts of the audited tasks and of the benchmarks' items, as tokens. What many of them hold is kept
 * once. */
#pragma once

#include "audit/overlap/shingles.h"

#define MOST_PARTS 64
#define NO_DOCUMENT UINT32_MAX

enum corpus_side {
    SIDE_TASKS,
    SIDE_BENCHMARKS,
    SIDE_COUNT,
};

enum part_role {
    PART_QUESTION, /* An instruction, or a column that the agent is shown. Any column of a benchmark. */
    PART_ANSWER,   /* A solution, or another column. */
    PART_TESTS,
    PART_FRAME, /* What a template puts around a row. Others' text is sought in it, but it is sought nowhere.
                 */
};

struct passage {
    struct tokens tokens;
    uint64_t hash;             /* Of the tokens' text. */
    uint32_t uses[SIDE_COUNT]; /* How many documents have it, without exact copies. */
};

struct part {
    struct passage *passage;
    enum part_role role;
};

/* A task, or an item of a benchmark. */
struct document {
    char *name;
    struct part *parts;
    uint32_t part_count;
    uint32_t token_count;
    uint32_t source;   /* 0 for a task. Otherwise its benchmark's number, from 1. */
    uint32_t original; /* The first document of its source with the same text, which may be itself. A copy has
                          no parts. */
    uint64_t setting;  /* A hash of what else the agent starts with: image, files and world. */
};

/* From hashes to indexes. */
struct hash_table {
    struct hash_slot *slots;
    size_t capacity;
    size_t count;
};

/* A zeroed struct is empty. */
struct corpus {
    struct document *documents;
    uint32_t count;
    struct passage **passages;
    uint32_t passage_count;
    struct hash_table passage_indexes;
    struct hash_table originals;

    /* These leave out exact copies. */
    uint32_t sizes[SIDE_COUNT];
    size_t token_counts[SIDE_COUNT];
    struct frequencies frequencies[SIDE_COUNT]; /* After corpus_count(). */
};

static inline enum corpus_side document_side(const struct document *document)
{
    return document->source == 0 ? SIDE_TASKS : SIDE_BENCHMARKS;
}

/* Copies `name`. Add its parts and then end it, before the next begins. */
struct document *corpus_begin(struct corpus *corpus, const char *name, uint32_t source);
/* Of a very long text it keeps both ends. Past the limits of a document it adds nothing. */
void corpus_add_part(struct corpus *corpus, enum part_role role, const char *text, size_t size);
void corpus_end(struct corpus *corpus);

/* Once all the documents are there. It stops early if offloaded work is cancelled. */
void corpus_count(struct corpus *corpus);
/* Text that more documents of a side have than this is boilerplate. */
unsigned corpus_crowd(const struct corpus *corpus, enum corpus_side side);
/* Replaces the list with the shingles of all its parts, in order. */
void document_shingles(const struct document *document, struct shingles *shingles);
void corpus_free(struct corpus *corpus);

/* Gives the index that is stored for the hash, after storing `index` if there was none. */
uint32_t hash_table_claim(struct hash_table *table, uint64_t hash, uint32_t index);
/* NO_DOCUMENT if there is none. */
uint32_t hash_table_find(const struct hash_table *table, uint64_t hash);
