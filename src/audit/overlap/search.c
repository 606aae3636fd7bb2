/*
 * Each part of a document puts a small sample of its rare shingles into an index: those with the lowest
 * hashes, as in MinHash. Then each document looks up all of its own shingles, and is compared in full with
 * the few whose samples it has most of. So a short text is found within a long one.
 *
 * A rare shingle has few entries by definition. Documents that are alike in their thousands have no rare
 * shingles, so each is instead compared with just the first that had the same least common one.
 */
#include "audit/overlap/search.h"

#include <string.h>
#include <sys/param.h>

#include "base/fiber.h"
#include "base/memory.h"

#define SAMPLE_SIZE 32
/* A candidate has at least one in this many of a sample's shingles. */
#define VOTES_DIVISOR 8
#define CROWD_KEYS 2
/* For each source. An item of a benchmark may have a copy in many tasks. */
#define MOST_CANDIDATES 4
#define MOST_COPIES 24

struct sample {
    uint32_t document;
    uint32_t size;
    uint32_t voter; /* The last document that had one of its shingles, plus 1. */
    uint32_t votes;
};

struct entry {
    uint32_t check; /* The high half of the hash. */
    uint32_t sample;
    uint32_t next; /* An index plus 1, or 0. */
};

struct candidate {
    uint32_t document;
    float strength;
};

struct search {
    struct corpus *corpus;
    uint32_t source_count;
    struct match *matches;

    struct sample *samples;
    uint32_t sample_count;
    struct entry *entries;
    uint32_t entry_count;
    uint32_t *buckets;
    size_t bucket_count;
    struct hash_table crowds;

    /* Of the document in hand. */
    struct profile profile;
    struct profile other;
    struct candidate *candidates;
    size_t candidate_count;
};

/* The few shingles with the lowest keys, in order. */
struct lowest {
    uint64_t keys[SAMPLE_SIZE];
    size_t shingles[SAMPLE_SIZE];
    size_t count;
};

static void offer(struct lowest *lowest, size_t limit, uint64_t key, size_t shingle)
{
    if (lowest->count == limit && key >= lowest->keys[limit - 1])
        return;

    size_t place = lowest->count < limit ? lowest->count++ : limit - 1;

    for (; place > 0 && lowest->keys[place - 1] > key; place--) {
        lowest->keys[place] = lowest->keys[place - 1];
        lowest->shingles[place] = lowest->shingles[place - 1];
    }
    lowest->keys[place] = key;
    lowest->shingles[place] = shingle;
}

static bool is_repeat(const struct profile *profile, size_t index)
{
    const struct shingle *shingle = &profile->shingles.items[index];

    return shingle_set_find(&profile->set, shingle->hash) != shingle;
}

static bool is_elsewhere(const struct profile *profile, size_t shingle)
{
    return profile->counts[SIDE_TASKS][shingle] > (document_side(profile->document) == SIDE_TASKS) ||
           (document_side(profile->document) == SIDE_TASKS && profile->counts[SIDE_BENCHMARKS][shingle] > 0);
}

static void add_sample(struct search *search, uint32_t document, const struct lowest *lowest)
{
    search->samples = grow_array(search->samples, search->sample_count, sizeof *search->samples);
    search->samples[search->sample_count++] =
        (struct sample){.document = document, .size = (uint32_t)lowest->count};
    for (size_t i = 0; i < lowest->count; i++) {
        uint64_t hash = search->profile.shingles.items[lowest->shingles[i]].hash;
        uint32_t *bucket = &search->buckets[(uint32_t)hash * search->bucket_count >> 32];

        if (!is_elsewhere(&search->profile, lowest->shingles[i]))
            continue;
        search->entries = grow_array(search->entries, search->entry_count, sizeof *search->entries);
        search->entries[search->entry_count++] =
            (struct entry){(uint32_t)(hash >> 32), search->sample_count - 1, *bucket};
        *bucket = search->entry_count;
    }
}

static void index_document(struct search *search, uint32_t index)
{
    const struct profile *profile = &search->profile;
    const struct document *document = profile->document;
    enum corpus_side side = document_side(document);
    unsigned crowd = corpus_crowd(search->corpus, side);
    size_t shingle = 0;

    for (size_t part = 0; part < document->part_count; part++) {
        struct lowest lowest = {0};

        for (; shingle < profile->shingles.count && profile->shingles.items[shingle].part == part;
             shingle++) {
            /* The index and the counts use the hash's own bits, and need those to be evenly spread. */
            if (profile->counts[side][shingle] <= crowd && !is_repeat(profile, shingle))
                offer(&lowest, SAMPLE_SIZE, hash_mix(profile->shingles.items[shingle].hash, 1), shingle);
        }
        if (lowest.count > 0 && document->parts[part].role != PART_FRAME)
            add_sample(search, index, &lowest);
    }
}

static void compare(struct search *search, uint32_t index, uint32_t other_index)
{
    const struct document *documents = search->corpus->documents;
    bool is_pair_of_tasks = documents[index].source == documents[other_index].source;
    uint32_t task = is_pair_of_tasks ? MAX(index, other_index) : MIN(index, other_index);
    uint32_t found = index + other_index - task;
    struct match *match = &search->matches[(size_t)task * search->source_count + documents[found].source];

    if (match->likeness.share > 0 && (is_pair_of_tasks || match->document == found))
        return;
    if (search->other.document != &documents[other_index])
        profile_fill(&search->other, search->corpus, &documents[other_index]);

    struct likeness likeness = task == index ? likeness_of(search->corpus, &search->profile, &search->other)
                                             : likeness_of(search->corpus, &search->other, &search->profile);

    if (likeness.share > 0 && likeness.rank > match->likeness.rank)
        *match = (struct match){found, likeness};
}

static void add_candidate(struct search *search, uint32_t document, float strength)
{
    search->candidates = grow_array(search->candidates, search->candidate_count, sizeof *search->candidates);
    search->candidates[search->candidate_count++] = (struct candidate){document, strength};
}

/* Until all the votes are in, a candidate's `document` is the index of a sample. */
static void vote(struct search *search, uint32_t index, uint64_t hash)
{
    const struct document *documents = search->corpus->documents;

    for (uint32_t next = search->buckets[(uint32_t)hash * search->bucket_count >> 32]; next;) {
        const struct entry *entry = &search->entries[next - 1];
        struct sample *sample = &search->samples[entry->sample];

        next = entry->next;
        if (entry->check != hash >> 32 || sample->document == index)
            continue;
        sample->votes = sample->voter == index + 1 ? sample->votes + 1 : 1;
        sample->voter = index + 1;
        if (sample->votes == howmany(sample->size, VOTES_DIVISOR) &&
            (documents[index].source == 0 || documents[sample->document].source == 0))
            add_candidate(search, entry->sample, 0);
    }
}

static int by_document(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;

    return (a->document > b->document) - (a->document < b->document);
}

static int by_strength(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;

    return a->strength == b->strength ? by_document(a, b) : a->strength < b->strength ? 1 : -1;
}

/* Turns samples into documents, the strongest first. */
static void rank_candidates(struct search *search)
{
    size_t count = 0;

    if (search->candidate_count == 0)
        return;
    qsort(search->candidates, search->candidate_count, sizeof *search->candidates, by_document);
    for (size_t i = 0; i < search->candidate_count; i++) {
        const struct sample *sample = &search->samples[search->candidates[i].document];

        if (count == 0 || search->candidates[count - 1].document != sample->document)
            search->candidates[count++] = (struct candidate){sample->document, 0};
        search->candidates[count - 1].strength +=
            (float)sample->votes / (float)(sample->size + VOTES_DIVISOR);
    }
    search->candidate_count = count;
    qsort(search->candidates, count, sizeof *search->candidates, by_strength);
}

static void search_index(struct search *search, uint32_t index)
{
    const struct profile *profile = &search->profile;
    size_t limit = document_side(profile->document) == SIDE_TASKS ? MOST_CANDIDATES : MOST_COPIES;
    /* For each source, and last for later tasks, which must not crowd out the earlier ones. */
    AUTO_FREE size_t *compared = allocate((search->source_count + 1) * sizeof *compared);

    search->candidate_count = 0;
    for (size_t i = 0; i < profile->shingles.count; i++) {
        if (is_elsewhere(profile, i) && !is_repeat(profile, i))
            vote(search, index, profile->shingles.items[i].hash);
    }
    rank_candidates(search);
    for (size_t i = 0; i < search->candidate_count; i++) {
        uint32_t other = search->candidates[i].document;
        uint32_t source = search->corpus->documents[other].source;

        if (compared[source == 0 && other > index ? search->source_count : source]++ < limit)
            compare(search, index, other);
    }
}

static void search_crowds(struct search *search, uint32_t index)
{
    const struct profile *profile = &search->profile;
    unsigned crowd = corpus_crowd(search->corpus, SIDE_TASKS);
    struct lowest lowest = {0};
    uint32_t last = index;

    for (size_t i = 0; i < profile->shingles.count; i++) {
        const struct shingle *shingle = &profile->shingles.items[i];
        uint64_t count = profile->counts[SIDE_TASKS][i];

        if (count > crowd && profile->document->parts[shingle->part].role != PART_FRAME &&
            !is_repeat(profile, i))
            offer(&lowest, CROWD_KEYS, count << 48 | shingle->hash >> 16, i);
    }
    for (size_t i = 0; i < lowest.count; i++) {
        uint32_t first =
            hash_table_claim(&search->crowds, profile->shingles.items[lowest.shingles[i]].hash, index);

        if (first != index && first != last &&
            likeness_may_be_close(profile->document, &search->corpus->documents[first]))
            compare(search, index, first);
        last = first;
    }
}

static void search_free(struct search *search)
{
    free(search->matches);
    free(search->samples);
    free(search->entries);
    free(search->buckets);
    free(search->crowds.slots);
    free(search->candidates);
    profile_free(&search->profile);
    profile_free(&search->other);
}

struct match *search_corpus(struct corpus *corpus, uint32_t task_count, uint32_t source_count,
                            struct error *err)
{
    AUTO(search_free)
    struct search search = {
        .corpus = corpus,
        .source_count = source_count,
        .matches = allocate(((size_t)task_count * source_count + 1) * sizeof *search.matches),
        .bucket_count =
            ((size_t)corpus->sizes[SIDE_TASKS] + corpus->sizes[SIDE_BENCHMARKS] + 1) * SAMPLE_SIZE,
    };

    search.buckets = allocate(search.bucket_count * sizeof *search.buckets);
    corpus_count(corpus);
    for (uint32_t i = 0; i < corpus->count && !fiber_offload_cancelled(); i++) {
        profile_fill(&search.profile, corpus, &corpus->documents[i]);
        index_document(&search, i);
    }
    for (uint32_t i = 0; i < corpus->count && !fiber_offload_cancelled(); i++) {
        profile_fill(&search.profile, corpus, &corpus->documents[i]);
        search_index(&search, i);
        if (i < task_count)
            search_crowds(&search, i);
    }
    if (fiber_offload_cancelled()) {
        error_fill(err, ERROR_CANCELLED, "cancelled");
        return NULL;
    }
    return take_pointer(&search.matches);
}
