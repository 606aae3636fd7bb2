/* A number, within a tolerance. The answer must hold no other, so that a list of guesses earns nothing. */
#include <ctype.h>
#include <float.h>
#include <math.h>

#include "base/text.h"
#include "grade/answer.h"

#define DIGITS "0123456789"
#define MINUS_SIGN "\xe2\x88\x92"

/* Appends digits, and drops each comma that three more follow. */
static const char *read_whole_part(const char *at, struct buffer *plain)
{
    size_t count = strspn(at, DIGITS);
    bool may_have_groups = count <= 3 && at[0] != '0';

    buffer_append(plain, at, count);
    for (at += count; may_have_groups && at[0] == ',' && strspn(at + 1, DIGITS) == 3; at += 4)
        buffer_append(plain, at + 1, 3);
    return at;
}

static bool follows(const char *start, const char *at, const char *text)
{
    size_t length = strlen(text);

    return (size_t)(at - start) >= length && memcmp(at - length, text, length) == 0;
}

static bool is_negated(const char *start, const char *at)
{
    at -= follows(start, at, "\\$") ? 2 : follows(start, at, "$");
    return follows(start, at, "-") || follows(start, at, MINUS_SIGN);
}

/* Whether "not" or "n't" stands before the first number. */
static bool is_denied(const char *text)
{
    const char *at = text + strcspn(text, DIGITS);

    while (at > text && strchr(" -$\\*", at[-1]))
        at--;
    if (follows(text, at, "n't") || follows(text, at, "n\xe2\x80\x99t"))
        return true;
    return at - text >= 3 && strncasecmp(at - 3, "not", 3) == 0 &&
           (at - 3 == text || !isalpha((unsigned char)at[-4]));
}

/* Reads the first number from `at` on, in a text that begins at `start`. Returns its end, or NULL. */
static const char *next_number(const char *start, const char *at, long double *number)
{
    AUTO_BUFFER struct buffer plain = {0};
    const char *first = at + strcspn(at, DIGITS);

    if (!*first)
        return NULL;
    if (first > at && first[-1] == '.' && (first - 1 == start || !isalnum((unsigned char)first[-2])))
        first--;

    const char *rest = read_whole_part(first, &plain);
    const char *end = rest;

    if (end[0] == '.' && isdigit((unsigned char)end[1]))
        end += 1 + strspn(end + 1, DIGITS);
    if (end[0] == 'e' || end[0] == 'E') {
        const char *exponent = end + 1 + (end[1] == '-' || end[1] == '+');

        if (isdigit((unsigned char)*exponent))
            end = exponent + strspn(exponent, DIGITS);
    }
    buffer_append(&plain, rest, (size_t)(end - rest));
    *number = strtold(buffer_string(&plain), NULL) * (is_negated(start, first) ? -1 : 1);
    return end;
}

static int read_wanted(const json_t *keys, long double *wanted, struct error *err)
{
    AUTO_FREE char *text = answer_text_of(json_object_get(keys, "number"));
    const char *end = next_number(text, text, wanted);
    long double another;

    if (end && !next_number(text, end, &another) && isfinite(*wanted))
        return 0;
    return error_set(err, ERROR_INPUT, "number must be one number, and is \"%.*s\"", SHOWN_TEXT, text);
}

/* Gives the check's result if the text does not hold exactly one number, however often. */
static json_t *read_given(const char *text, const char *source, long double *given)
{
    const char *at = next_number(text, text, given);
    long double another;

    if (!at)
        return check_result(0, "%s has no number", source);
    if (is_denied(text))
        return check_result(0, "%s says what the number is not", source);
    while ((at = next_number(text, at, &another))) {
        if (another != *given)
            return check_result(0, "%s has more than one number: %.15Lg and %.15Lg", source, *given, another);
    }
    return NULL;
}

static json_t *run(const struct check *check, json_t *keys, const struct evidence *evidence,
                   struct error *err)
{
    AUTO_ANSWERS struct answers answers = {0};
    AUTO_BUFFER struct buffer all = {0};
    long double wanted;
    long double given = 0;

    (void)check;
    if (read_wanted(keys, &wanted, err) < 0 || answers_find(&answers, keys, true, evidence, err) < 0 ||
        answers.refusal)
        return json_incref(answers.refusal);
    for (size_t i = 0; i < answers.texts.count; i++)
        buffer_printf(&all, "%s\n", answers.texts.items[i]);

    json_t *refusal = read_given(buffer_string(&all), answers.source, &given);

    if (refusal)
        return refusal;

    long double allowed = fmaxl(json_member_number(keys, "tolerance", 0),
                                json_member_number(keys, "relative_tolerance", 0) * fabsl(wanted));

    /* A difference that is just the tolerance in decimal may be a little more in binary. */
    if (allowed > 0)
        allowed += (allowed * DBL_EPSILON) + (fabsl(wanted) * 4 * LDBL_EPSILON);
    return check_result(fabsl(given - wanted) <= allowed, "%s has the number %.18Lg", answers.source, given);
}

static int examine(const json_t *keys, const struct evidence *evidence, struct error *err)
{
    long double wanted;

    (void)evidence;
    if (!json_is_null(json_object_get(keys, "number")) && read_wanted(keys, &wanted, err) < 0)
        return -1;
    return answers_examine(keys, err);
}

const struct check_kind number_check = {
    .keys = (const struct check_key[]){{"number", .type = KEY_VALUE},
                                       {"tolerance", .type = KEY_AMOUNT},
                                       {"relative_tolerance", .type = KEY_AMOUNT},
                                       {0}},
    .more_keys = answer_keys,
    .examine = examine,
    .run = run,
};
