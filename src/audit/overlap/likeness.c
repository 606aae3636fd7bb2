#include "audit/overlap/likeness.h"

#include <stdlib.h>
#include <sys/param.h>

#define ROLE(role) (1U << (role))
#define QUESTION ROLE(PART_QUESTION)
#define ANSWER ROLE(PART_ANSWER)
#define TESTS ROLE(PART_TESTS)
#define EVERYTHING (QUESTION | ANSWER | TESTS)

/* No part counts for more than this, so that one long file does not decide. */
#define HEAVIEST_PART (50 * WORD_WEIGHT)
/* A run that is not found and is this long says something of its own. */
#define TELLING_GAP (5 * WORD_WEIGHT)

/* How much must be found: of a question that is found whole, of prose, of code, and of code with no context.
 */
#define LEAST_QUESTION (4 * WORD_WEIGHT)
#define LEAST_PROSE (12 * WORD_WEIGHT)
#define LEAST_CODE (16 * WORD_WEIGHT)
#define LEAST_LONE_CODE (30 * WORD_WEIGHT)

/* Different problems share far more of their code than of their prose. */
#define PROSE_SHARE 0.65F
#define CODE_SHARE 0.9F
#define MOST_SHARE 0.85F
#define WHOLE_SHARE 0.97F
#define ANSWER_SHARE 0.75F
#define HALF 0.5F
#define SOME_SHARE 0.25F

#define CLOSE_RUN (2 * WORD_WEIGHT + 2)
#define CLOSE_SHARE 0.9F
#define CLOSE_TOKENS 4

/* One document, as it is covered by the other. */
struct view {
    const struct document *document;
    struct coverage parts[MOST_PARTS];
};

static float ratio(uint32_t part, uint32_t whole)
{
    return (float)part / (float)MAX(whole, 1);
}

static uint32_t scaled(uint32_t weight, const struct coverage *part)
{
    return part->own <= HEAVIEST_PART
               ? weight
               : (uint32_t)(((uint64_t)weight * HEAVIEST_PART + part->own / 2) / part->own);
}

static void add_part(struct coverage *sum, const struct coverage *part)
{
    sum->own += scaled(part->own, part);
    sum->found += scaled(part->found, part);
    sum->worded += scaled(part->worded, part);
    sum->rare += scaled(part->rare, part);
    sum->code += scaled(part->code, part);
    sum->code_found += scaled(part->code_found, part);
    sum->prose += scaled(part->prose, part);
    sum->prose_found += scaled(part->prose_found, part);
    sum->gap = MAX(sum->gap, part->gap);
    sum->whole += part->whole;
    sum->changed += part->changed;
    sum->changed_run = MAX(sum->changed_run, part->changed_run);
}

static struct coverage sum_of(const struct view *view, unsigned roles)
{
    struct coverage sum = {0};
    const struct coverage *last = NULL;
    size_t count = 0;

    for (size_t i = 0; i < view->document->part_count; i++) {
        if (!(roles & ROLE(view->document->parts[i].role)))
            continue;
        last = &view->parts[i];
        add_part(&sum, last);
        count++;
    }
    return count == 1 ? *last : sum;
}

static bool is_mostly_prose(const struct coverage *text)
{
    return 4 * text->code < text->own;
}

static bool has_its_code_found(const struct coverage *text, float share, uint32_t least)
{
    return text->code_found >= least && ratio(text->code_found, text->code) >= share;
}

/* The share of a text that is found, if that makes it a copy. Otherwise 0. */
static float share_of(const struct coverage *text)
{
    float share = ratio(text->found, text->own);

    if (is_mostly_prose(text))
        return share >= PROSE_SHARE && text->worded >= LEAST_PROSE ? share : 0;

    bool has_other_examples = text->prose_found >= LEAST_PROSE && 2 * text->prose >= text->code &&
                              ratio(text->prose_found, text->prose) >= CODE_SHARE;
    bool is_small_copy = share >= MOST_SHARE && text->prose_found >= LEAST_QUESTION &&
                         text->found >= LEAST_CODE && has_its_code_found(text, WHOLE_SHARE, 0);

    return has_its_code_found(text, CODE_SHARE, LEAST_CODE) || has_other_examples || is_small_copy ? share
                                                                                                   : 0;
}

static float share_of_question(const struct view *view)
{
    struct coverage question = sum_of(view, QUESTION);

    return question.changed == 0 && question.worded >= LEAST_QUESTION && question.worded == question.own
               ? 1
               : share_of(&question);
}

/* Tests or a solution alone prove nothing, since two tasks may share their harness. */
static float share_of_whole(const struct view *view)
{
    struct coverage whole = sum_of(view, EVERYTHING);
    struct coverage problem = sum_of(view, QUESTION | ANSWER);
    struct coverage answer = sum_of(view, ANSWER);
    float least = sum_of(view, TESTS).own > 0 ? PROSE_SHARE / 2 : SOME_SHARE;

    if (ratio(problem.found, problem.own) < least || problem.found < LEAST_QUESTION)
        return 0;
    if (has_its_code_found(&answer, WHOLE_SHARE, LEAST_CODE) &&
        sum_of(view, QUESTION).found >= LEAST_QUESTION)
        return ratio(whole.found, whole.own);
    return share_of(&whole);
}

/* Short code is often a piece of other solutions, so it must be most of the task's. */
static float share_of_part(const struct coverage *part, const struct coverage *answer)
{
    bool is_the_answer = answer->code > 0 && ratio(answer->code_found, answer->code) >= ANSWER_SHARE;

    if (part->changed == 0 && part->prose_found >= LEAST_PROSE / 2)
        return 1;
    if (8 * part->prose < part->code &&
        !has_its_code_found(part, WHOLE_SHARE, is_the_answer ? LEAST_CODE : LEAST_LONE_CODE))
        return 0;
    return share_of(part);
}

/* Which column of a benchmark holds the question is not known, so each is tried. */
static float share_of_best_part(const struct view *item, const struct view *task)
{
    struct coverage answer = sum_of(task, ANSWER);
    float best = 0;

    for (size_t i = 0; i < item->document->part_count; i++) {
        if (item->document->parts[i].role == PART_QUESTION)
            best = MAX(best, share_of_part(&item->parts[i], &answer));
    }
    return best;
}

/* They have in common only what others have too, such as a preamble or a passage, and each asks its own
 * question. */
static bool only_share_background(const struct view *task, const struct view *other)
{
    struct coverage all = sum_of(task, EVERYTHING);
    struct coverage answer = sum_of(task, ANSWER);

    return share_of(&answer) == 0 && ratio(all.rare, all.found) < SOME_SHARE &&
           sum_of(task, QUESTION).gap >= TELLING_GAP && sum_of(other, QUESTION).gap >= TELLING_GAP;
}

/* Boilerplate and all: a word here and there differs in the question, and at most names in the rest. */
static float share_if_close(const struct view *view)
{
    struct coverage question = sum_of(view, QUESTION);
    float share = 1 - ratio(question.changed, question.whole);
    bool is_close = question.whole >= LEAST_PROSE && question.changed_run <= CLOSE_RUN &&
                    share >= CLOSE_SHARE && sum_of(view, ANSWER | TESTS).changed == 0;

    return is_close ? share : 0;
}

bool likeness_may_be_close(const struct document *task, const struct document *other)
{
    return task->setting == other->setting && task->part_count == other->part_count &&
           labs((long)task->token_count - (long)other->token_count) <= CLOSE_TOKENS;
}

static void consider(struct likeness *likeness, float share, const char *where)
{
    if (likeness->share == 0 && share > 0)
        *likeness = (struct likeness){.share = share, .where = where};
}

/* One may hold the other, but not as a small piece. */
static float share_between(const struct view *task, const struct view *other,
                           float (*measure)(const struct view *), unsigned roles)
{
    struct coverage mine = sum_of(task, roles);
    struct coverage theirs = sum_of(other, roles);
    float one = ratio(mine.found, mine.own);
    float another = ratio(theirs.found, theirs.own);
    float mean = (one + another) / 2;

    return MAX(measure(task), measure(other)) > 0 && MIN(one, another) >= SOME_SHARE && mean >= HALF ? mean
                                                                                                     : 0;
}

static void compare_tasks(struct likeness *likeness, const struct view *task, const struct view *other)
{
    consider(likeness, share_between(task, other, share_of_whole, EVERYTHING), "their text");
    /* The same words ask for something else where the files or the world differ. */
    if (task->document->setting == other->document->setting)
        consider(likeness, share_between(task, other, share_of_question, QUESTION), "their questions");
}

static void compare_with_item(struct likeness *likeness, const struct view *task, const struct view *item)
{
    consider(likeness, share_of_whole(task), "this task's text");
    consider(likeness, share_of_question(task), "this task's question");
    consider(likeness, share_of_whole(item), "that item's text");
    consider(likeness, share_of_best_part(item, task), "a part of that item");
}

struct likeness likeness_of(const struct corpus *corpus, const struct profile *task,
                            const struct profile *other)
{
    struct view mine = {.document = task->document};
    struct view theirs = {.document = other->document};
    bool is_item = document_side(other->document) == SIDE_BENCHMARKS;
    struct likeness likeness = {0};

    coverage_measure(mine.parts, corpus, task, other);
    coverage_measure(theirs.parts, corpus, other, task);
    if (!only_share_background(&mine, &theirs))
        (is_item ? compare_with_item : compare_tasks)(&likeness, &mine, &theirs);
    if (is_item)
        consider(&likeness, share_if_close(&theirs), "that item's text");
    else if (likeness_may_be_close(task->document, other->document))
        consider(&likeness, MIN(share_if_close(&mine), share_if_close(&theirs)), "their questions");

    struct coverage my_text = sum_of(&mine, EVERYTHING);
    struct coverage their_text = sum_of(&theirs, EVERYTHING);

    likeness.rank = 2 - ratio(my_text.changed, my_text.whole) - ratio(their_text.changed, their_text.whole);
    return likeness;
}
