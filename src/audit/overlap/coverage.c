/*
 * Each token gets marks from the shingles over it. Counting tokens, and not shingles, makes one changed word
 * cost one word.
 */
#include "audit/overlap/coverage.h"

#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

/* A shorter run of common text is a turn of phrase, and no boilerplate. */
#define SHORTEST_BOILERPLATE (10 * WORD_WEIGHT)
/* A smaller benchmark cannot show by itself what its boilerplate is. */
#define TELLING_BENCHMARK 20
#define POPULAR_COUNT 3
/* How many changed tokens in a row a match may grow across, and how far it grows. */
#define MOST_SKIPPED 2
#define MOST_GROWTH 24

enum mark {
    MARK_FOUND = 1,
    MARK_WORDED = 2,
    MARK_UNCHANGED = 4,
    MARK_RARE = 8,
    MARK_COMMON = 16,
    MARK_IN_COMMON = 32, /* It is common, or is a name or number within common text. */
    MARK_CODE = 64,
    MARK_PROSE = 128,
};

struct comparison {
    const struct corpus *corpus;
    const struct profile *text;
    const struct profile *other;
    bool heeds[SIDE_COUNT]; /* What is common in this side is boilerplate. */
};

void profile_fill(struct profile *profile, const struct corpus *corpus, const struct document *document)
{
    profile->document = document;
    document_shingles(document, &profile->shingles);
    shingle_set_fill(&profile->set, &profile->shingles);
    for (int side = 0; side < SIDE_COUNT; side++) {
        free(profile->counts[side]);
        profile->counts[side] = frequencies_of(&corpus->frequencies[side], &profile->shingles);
    }
}

void profile_free(struct profile *profile)
{
    free(profile->shingles.items);
    free(profile->set.slots);
    for (int side = 0; side < SIDE_COUNT; side++)
        free(profile->counts[side]);
    *profile = (struct profile){0};
}

static bool is_common(const struct comparison *comparison, size_t shingle)
{
    for (int side = 0; side < SIDE_COUNT; side++) {
        if (comparison->heeds[side] &&
            comparison->text->counts[side][shingle] > corpus_crowd(comparison->corpus, side))
            return true;
    }
    return false;
}

static bool is_popular(const struct comparison *comparison, size_t shingle)
{
    unsigned in_tasks = comparison->text->counts[SIDE_TASKS][shingle];
    unsigned in_benchmarks = comparison->text->counts[SIDE_BENCHMARKS][shingle];

    if (!comparison->heeds[SIDE_BENCHMARKS])
        return in_tasks >= POPULAR_COUNT;
    if (comparison->corpus->sizes[SIDE_BENCHMARKS] < TELLING_BENCHMARK)
        return in_tasks + in_benchmarks >= POPULAR_COUNT;
    return in_benchmarks >= POPULAR_COUNT;
}

/* A few documents that all have the same file show it to be boilerplate as well as many do. */
static bool is_in_all(const struct comparison *comparison, const struct part *part)
{
    enum corpus_side side = document_side(comparison->text->document);
    uint32_t uses = part->passage->uses[side];

    return part->role != PART_QUESTION && uses >= POPULAR_COUNT && uses == comparison->corpus->sizes[side];
}

/* Follows a match from the tokens `mine` and `theirs`, by `step`, for as long as most of the tokens agree. */
static void grow_match(const struct tokens *tokens, size_t mine, const struct tokens *others, size_t theirs,
                       int step, uint8_t mark, uint8_t *marks)
{
    for (int length = 0, skipped = 0; length < MOST_GROWTH && skipped <= MOST_SKIPPED; length++) {
        mine += (size_t)step;
        theirs += (size_t)step;
        if (mine >= tokens->count || theirs >= others->count || (marks[mine] & MARK_UNCHANGED))
            return;

        bool agrees = token_text(tokens->items[mine]) == token_text(others->items[theirs]);

        skipped = agrees ? 0 : skipped + 1;
        if (agrees)
            marks[mine] |= mark | MARK_UNCHANGED;
    }
}

static void mark_shingle(const struct comparison *comparison, size_t index, const struct tokens *tokens,
                         uint8_t *marks)
{
    static const uint8_t found_marks[] = {
        [SHINGLE_WORDS] = MARK_FOUND | MARK_WORDED | MARK_UNCHANGED,
        [SHINGLE_MASKED] = MARK_FOUND | MARK_WORDED,
        [SHINGLE_SHAPE] = MARK_FOUND | MARK_UNCHANGED,
    };
    const struct shingle *shingle = &comparison->text->shingles.items[index];
    const struct shingle *twin = shingle_set_find(&comparison->other->set, shingle->hash);
    uint8_t mark = twin ? found_marks[shingle->kind] | (is_popular(comparison, index) ? 0 : MARK_RARE) : 0;

    if (is_common(comparison, index)) {
        /* The names and numbers that are filled into boilerplate are what is a task's own. */
        mark = shingle->kind == SHINGLE_MASKED ? MARK_IN_COMMON : mark | MARK_COMMON | MARK_IN_COMMON;
    }
    if (shingle->kind == SHINGLE_SHAPE)
        mark |= MARK_CODE;
    for (size_t i = shingle->first; mark && i < shingle->first + shingle->length; i++)
        marks[i] |= mark | (mark == MARK_IN_COMMON && !(tokens->items[i] & TOKEN_SLOT) ? MARK_COMMON : 0);
}

static void grow_shingle(const struct comparison *comparison, size_t index, const struct tokens *tokens,
                         uint8_t *marks)
{
    const struct shingle *shingle = &comparison->text->shingles.items[index];
    const struct shingle *twin = shingle_set_find(&comparison->other->set, shingle->hash);

    if (!twin)
        return;

    const struct tokens *others = &comparison->other->document->parts[twin->part].passage->tokens;
    uint8_t mark = marks[shingle->first] & (MARK_FOUND | MARK_WORDED | MARK_RARE);

    grow_match(tokens, shingle->first, others, twin->first, -1, mark, marks);
    grow_match(tokens, shingle->first + shingle->length - 1, others, twin->first + twin->length - 1, 1, mark,
               marks);
}

static void forgive_short_runs(const struct tokens *tokens, uint8_t *marks)
{
    for (size_t start = 0; start < tokens->count; start++) {
        size_t end = start;
        unsigned weight = 0;

        while (end < tokens->count &&
               ((marks[end] & MARK_IN_COMMON) || token_kind(tokens->items[end]) == TOKEN_SYMBOL))
            weight += token_weight(tokens->items[end++]);

        bool is_boilerplate = weight >= SHORTEST_BOILERPLATE || end - start == tokens->count;

        for (; start < end; start++) {
            if (!is_boilerplate)
                marks[start] &= (uint8_t)~MARK_COMMON;
            else if (token_kind(tokens->items[start]) == TOKEN_SYMBOL)
                marks[start] |= MARK_COMMON;
        }
    }
}

/* Code seldom has two names side by side, so a run of words with such a pair is prose. */
static void mark_prose(const struct tokens *tokens, uint8_t *marks)
{
    for (size_t start = 0; start < tokens->count; start++) {
        size_t end = start;
        bool is_prose = false;

        for (; end < tokens->count && token_kind(tokens->items[end]) != TOKEN_SYMBOL; end++) {
            token_t token = tokens->items[end];

            is_prose |= token_kind(token) > TOKEN_NUMBER ||
                        (end > start && !((token | tokens->items[end - 1]) & TOKEN_KEPT));
        }
        is_prose = is_prose && end - start > 2;
        for (size_t i = start; is_prose && i <= end && i < tokens->count; i++)
            marks[i] = (marks[i] & ~MARK_CODE) | MARK_PROSE;
        start = end;
    }
}

static unsigned weight_if(unsigned weight, uint8_t marks, uint8_t wanted)
{
    return (marks & wanted) == wanted ? weight : 0;
}

static void add_up(struct coverage *coverage, const struct tokens *tokens, const uint8_t *marks)
{
    uint32_t gap = 0;
    uint32_t changed_run = 0;

    for (size_t i = 0; i < tokens->count; i++) {
        unsigned weight = token_weight(tokens->items[i]);

        changed_run = marks[i] & MARK_UNCHANGED ? 0 : changed_run + weight;
        coverage->whole += weight;
        coverage->changed += marks[i] & MARK_UNCHANGED ? 0 : weight;
        coverage->changed_run = MAX(coverage->changed_run, changed_run);
        if (marks[i] & MARK_COMMON)
            continue;
        gap = marks[i] & MARK_FOUND ? 0 : gap + weight;
        coverage->own += weight;
        coverage->found += weight_if(weight, marks[i], MARK_FOUND);
        coverage->worded += weight_if(weight, marks[i], MARK_WORDED);
        coverage->rare += weight_if(weight, marks[i], MARK_RARE);
        coverage->code += weight_if(weight, marks[i], MARK_CODE);
        coverage->code_found += weight_if(weight, marks[i], MARK_CODE | MARK_UNCHANGED);
        coverage->prose += weight_if(weight, marks[i], MARK_PROSE);
        coverage->prose_found += weight_if(weight, marks[i], MARK_PROSE | MARK_WORDED);
        coverage->gap = MAX(coverage->gap, gap);
    }
}

/* A part that is too short for a shingle is found only whole. */
static void mark_whole_part(const struct comparison *comparison, const struct part *part, uint8_t *marks)
{
    const struct document *other = comparison->other->document;
    enum corpus_side side = document_side(comparison->text->document);
    uint8_t mark = 0;

    for (size_t i = 0; i < other->part_count; i++) {
        if (other->parts[i].passage->hash == part->passage->hash)
            mark = MARK_FOUND | MARK_WORDED | MARK_UNCHANGED;
    }
    if (part->passage->uses[side] > corpus_crowd(comparison->corpus, side) || is_in_all(comparison, part))
        mark |= MARK_COMMON | MARK_IN_COMMON;
    memset(marks, mark, part->passage->tokens.count);
}

void coverage_measure(struct coverage *parts, const struct corpus *corpus, const struct profile *text,
                      const struct profile *other)
{
    bool is_task = document_side(text->document) == SIDE_TASKS;
    const struct comparison comparison = {
        .corpus = corpus,
        .text = text,
        .other = other,
        /* A thousand copies of one item of a benchmark do not make that item boilerplate. */
        .heeds[SIDE_TASKS] = is_task || corpus->sizes[SIDE_BENCHMARKS] < TELLING_BENCHMARK,
        .heeds[SIDE_BENCHMARKS] = !is_task || document_side(other->document) == SIDE_BENCHMARKS,
    };
    size_t end = 0;

    for (size_t i = 0; i < text->document->part_count; i++) {
        const struct part *part = &text->document->parts[i];
        const struct tokens *tokens = &part->passage->tokens;
        size_t start = end;

        while (end < text->shingles.count && text->shingles.items[end].part == i)
            end++;
        parts[i] = (struct coverage){0};
        if (part->role == PART_FRAME)
            continue;

        AUTO_FREE uint8_t *marks = allocate(tokens->count);

        mark_whole_part(&comparison, part, marks);
        for (size_t shingle = start; shingle < end; shingle++)
            mark_shingle(&comparison, shingle, tokens, marks);
        for (size_t shingle = start; shingle < end; shingle++)
            grow_shingle(&comparison, shingle, tokens, marks);
        forgive_short_runs(tokens, marks);
        mark_prose(tokens, marks);
        add_up(&parts[i], tokens, marks);
    }
}
