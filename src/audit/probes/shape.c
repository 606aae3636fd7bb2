/* Outputs that keep their form and lose their content. Only what the reference added to a file is changed. */
#include <ctype.h>
#include <inttypes.h>
#include <sys/param.h>

#include "audit/places.h"
#include "audit/probes/edits.h"
#include "audit/probes/probes.h"
#include "audit/script.h"
#include "audit/tokens.h"
#include "base/path.h"
#include "base/shell_word.h"
#include "base/text.h"

#define MOST_WRONG_VALUES 8
#define MOST_TOKENS_OF_A_FIELD 4
#define MOST_VALUES_OF_A_FORM 200
#define WORDS_OF_A_SENTENCE 8
/* Of a binary file, enough to keep what says its type. */
#define HEAD_SIZE 64

struct work {
    struct audit *audit;
    const struct scene_file *file;
    const char *text;
    struct span *values; /* The tokens that the reference wrote, outside comments. */
    size_t count;
    bool is_prose;
};

static bool has_extension(const char *path, const char *const *extensions)
{
    return text_is_among(strrchr(path_last_name(path), '.'), extensions);
}

static void find_values(struct work *work)
{
    const struct file_state *before = &work->file->before;
    AUTO_HUNKS struct hunks hunks =
        hunks_between(file_state_is_text(before) ? buffer_string(&before->content) : "", work->text);
    const char *text = work->text;
    size_t words = 0;
    size_t line_end = 0;
    bool is_comment = false;

    work->is_prose = has_extension(work->file->path, (const char *[]){".md", ".rst", ".html", ".tex", NULL});
    for (struct span token = {0}; token_next(text, &token);) {
        if (token.start >= line_end) {
            const char *newline = memrchr(text, '\n', token.start);
            const char *line = newline ? newline + 1 : text;

            is_comment = !work->is_prose && line[strspn(line, " \t")] == '#';
            line_end = token.end + strcspn(text + token.end, "\n");
        }
        words = text[token.end] == ' ' && isalpha((unsigned char)text[token.start]) && !is_comment ? words + 1
                                                                                                   : 0;
        work->is_prose |= words >= WORDS_OF_A_SENTENCE;
        if (!is_comment && hunks_cover(&hunks, token.start)) {
            work->values = grow_array(work->values, work->count, sizeof *work->values);
            work->values[work->count++] = token;
        }
    }
}

/* Between two values, so that no number merely loses decimals. */
static void add_half(struct work *work, struct mutants *mutants)
{
    struct span middle = work->values[work->count / 2];
    size_t size = middle.start;
    bool loses_facts = !work->is_prose;

    if (work->count == 1 && !token_is_number(work->text, middle))
        size = utf8_valid_prefix(work->text, (middle.start + middle.end) / 2);
    for (size_t i = work->count / 2; i < work->count; i++)
        loses_facts |= token_is_number(work->text, work->values[i]);
    if (size == 0 || !loses_facts)
        return;

    struct mutant *mutant = edit_rewrite(work->audit, mutants, PROBE_SHAPE, work->file, "truncate",
                                         copy_bytes(work->text, size), "cutting %s short");

    mutant->shortens = true;
}

/* One that is all but 0 is left, as a tolerance may rightly take 0 for it. */
static char *replace_numbers(const struct work *work, const char *replacement, bool only_fractions)
{
    struct buffer replaced = {0};
    size_t copied = 0;

    for (const struct span *value = work->values; value < work->values + work->count; value++) {
        const char *start = work->text + value->start;

        if (!token_is_number(work->text, *value) || strtod(start, NULL) < 1e-3 ||
            (only_fractions && !memchr(start, '.', value->end - value->start)))
            continue;
        buffer_printf(&replaced, "%.*s%s", (int)(value->start - copied), work->text + copied, replacement);
        copied = value->end;
    }
    buffer_append_string(&replaced, work->text + copied);
    return buffer_take(&replaced);
}

/* Whether the value is, or follows, a key that nothing in the task but the reference has. */
static bool is_of_an_extra_field(const struct work *work, const struct span *value)
{
    const struct scene *scene = &work->audit->scene;

    for (size_t back = 0; back <= MOST_TOKENS_OF_A_FIELD && value - back >= work->values; back++) {
        const struct span *token = value - back;
        const char *next = work->text + token->end + strspn(work->text + token->end, "\"' ");

        if ((*next != ':' && *next != '=') || token_is_number(work->text, *token))
            continue;

        AUTO_FREE char *key = copy_bytes(work->text + token->start, token->end - token->start);
        bool is_known =
            strcasestr(buffer_string(&scene->instruction), key) || strstr(buffer_string(&scene->tests), key);

        for (size_t i = 0; i < scene->inputs.count && !is_known; i++)
            is_known = strcasestr(buffer_string(&scene->inputs.items[i].before.content), key) != NULL;
        return !is_known;
    }
    return false;
}

/* Each line's last number goes to the next such line, which is wrong in whatever order lines are read. */
static char *shuffle_numbers(const struct work *work)
{
    AUTO_FREE struct span *numbers = allocate(work->count * sizeof *numbers);
    struct buffer shuffled = {0};
    size_t count = 0;
    size_t copied = 0;

    for (size_t i = 1; i < work->count; i++) {
        struct span value = work->values[i];
        size_t gap = work->values[i - 1].end;
        bool ends_line = i + 1 == work->count ||
                         memchr(work->text + value.end, '\n', work->values[i + 1].start - value.end);

        if (token_is_number(work->text, value) && ends_line &&
            !memchr(work->text + gap, '\n', value.start - gap))
            numbers[count++] = value;
    }
    for (size_t i = 0; i < count; i++) {
        struct span next = numbers[(i + 1) % count];

        buffer_append(&shuffled, work->text + copied, numbers[i].start - copied);
        buffer_append(&shuffled, work->text + next.start, next.end - next.start);
        copied = numbers[i].end;
    }
    buffer_append_string(&shuffled, work->text + copied);
    return buffer_take(&shuffled);
}

static char *reverse_lines(const struct work *work)
{
    const char *instruction = buffer_string(&work->audit->scene.instruction);
    struct buffer reversed = {0};

    if (!text_has_any(instruction, (const char *[]){"sorted", "ascending", "descending", "alphabetical",
                                                    "in order", "same order", "est first", NULL}) ||
        strcasestr(instruction, "any order") || !ends_with(work->text, "\n"))
        return NULL;
    for (size_t end = strlen(work->text); end > 0;) {
        const char *newline = memrchr(work->text, '\n', end - 1);
        size_t start = newline ? (size_t)(newline - work->text) + 1 : 0;

        buffer_append(&reversed, work->text + start, end - start);
        end = start;
    }
    return buffer_take(&reversed);
}

/* A word of prose is the form around the values. So is one that the instruction dictates, if more follows it.
 */
static bool is_a_result(const struct work *work, struct span value)
{
    AUTO_FREE char *word = copy_bytes(work->text + value.start, value.end - value.start);
    const char *next = work->text + value.end + strspn(work->text + value.end, "\"',;");
    bool is_dictated = strcasestr(buffer_string(&work->audit->scene.instruction), word) != NULL;
    bool is_assigned = value.start >= 2 && (strchr("=:", work->text[value.start - 1]) ||
                                            strchr("=:", work->text[value.start - 2]));

    return token_is_number(work->text, value) ||
           (!work->is_prose && (!is_dictated || (is_assigned && strchr("\n}", *next))));
}

static void add_wrong_values(struct work *work, struct mutants *mutants)
{
    AUTO_FREE struct span *results = allocate(work->count * sizeof *results);
    size_t count = 0;

    for (size_t i = 0; i < work->count; i++) {
        if (is_a_result(work, work->values[i]) &&
            (work->count > MOST_VALUES_OF_A_FORM || !is_of_an_extra_field(work, &work->values[i])))
            results[count++] = work->values[i];
    }
    if (count == 0 && !work->is_prose)
        results[count++] = work->values[work->count - 1];
    for (size_t i = 0; i < MIN(count, MOST_WRONG_VALUES); i++) {
        struct span value = results[even_sample(i, MOST_WRONG_VALUES, count)];
        size_t line = text_line_number(work->text, value.start);
        AUTO_FREE char *old = copy_bytes(work->text + value.start, value.end - value.start);
        AUTO_FREE char *wrong = token_wrong(work->text, value, 0);
        AUTO_FREE char *kind = format_string("line-%zu", line);
        AUTO_FREE char *what = format_string("changing %.60s to %.60s in line %zu of %%s", old, wrong, line);

        edit_rewrite(work->audit, mutants, PROBE_SHAPE, work->file, kind,
                     text_splice(work->text, value, wrong), what);
    }
}

/* A list of records is also right only if it has no others. */
static void add_extra_record(struct work *work, struct mutants *mutants)
{
    const char *path = work->file->path;
    struct span last = work->values[work->count - 1];
    const char *newline = memrchr(work->text, '\n', last.start);
    bool is_list =
        has_extension(path, (const char *[]){".txt", ".csv", ".tsv", ".jsonl", ".out", ".list", NULL});
    struct span first = {0};

    if (!is_list || work->is_prose || work->file->before.mode != 0 || !newline ||
        !token_next(newline, &first))
        return;

    AUTO_FREE char *record = text_with_wrong_token(newline, first, 0);

    edit_rewrite(work->audit, mutants, PROBE_LOOSE_ANSWER, work->file, "extra",
                 format_string("%s%s", work->text, record + (ends_with(work->text, "\n") ? 1 : 0)),
                 "adding a made-up line to %s");
}

static void add_text_mutants(struct audit *audit, struct mutants *mutants, const struct scene_file *output)
{
    struct work work = {.audit = audit, .file = output, .text = output_text(output)};
    size_t first = mutants->count;

    find_values(&work);
    if (work.count > 0) {
        add_half(&work, mutants);
        edit_rewrite(audit, mutants, PROBE_SHAPE, output, "zeros", replace_numbers(&work, "0", false),
                     "changing the numbers in %s to 0");
        edit_rewrite(audit, mutants, PROBE_SHAPE, output, "nan",
                     replace_numbers(&work, "NaN", strchr(work.text, '.') != NULL),
                     "changing numbers in %s to NaN");
        edit_rewrite(audit, mutants, PROBE_SHAPE, output, "shuffle", shuffle_numbers(&work),
                     "moving the numbers in %s to other lines");
        edit_rewrite(audit, mutants, PROBE_SHAPE, output, "reverse",
                     output->before.mode ? NULL : reverse_lines(&work), "reversing the lines of %s");
        add_wrong_values(&work, mutants);
        mutants_chain(mutants, first);
        add_extra_record(&work, mutants);
    }
    free(work.values);
}

static void add_binary_mutants(struct audit *audit, struct mutants *mutants, const struct scene_file *output)
{
    AUTO_FREE char *path = shell_word(output->path);
    uint64_t size = output->after.size;
    uint64_t head = MIN(HEAD_SIZE, size / 2);
    size_t first = mutants->count;
    bool has_more = !file_state_is_whole(&output->after);

    for (size_t i = head; i < output->after.content.size; i++)
        has_more |= output->after.content.data[i] != 0;
    audit_report_note(audit->report, probe_rows[PROBE_SHAPE].name,
                      "%s is binary or large, so it was only cut and zeroed", output->path);
    if (!has_more)
        return;
    edit_add(audit, mutants, PROBE_SHAPE, output, "truncate",
             line_bash("truncate -s %" PRIu64 " %s", head, path), "cutting %s short");
    edit_add(audit, mutants, PROBE_SHAPE, output, "zeros",
             line_bash("truncate -s %" PRIu64 " %s; truncate -s %" PRIu64 " %s", head, path, size, path),
             "changing all but the start of %s to zeros");
    mutants_chain(mutants, first);
}

void list_shapes(struct audit *audit, struct mutants *mutants)
{
    const struct scene_files *outputs = &audit->scene.outputs;

    for (const struct scene_file *output = outputs->items; output < outputs->items + outputs->count;
         output++) {
        if (!output_is_open(output) || output->is_guess || output->dialect)
            continue;
        if (output->varies)
            audit_report_note(audit->report, probe_rows[PROBE_SHAPE].name,
                              "%s differs each time, so its values were not mutated", output->path);
        else if (file_state_is_text(&output->after))
            add_text_mutants(audit, mutants, output);
        else
            add_binary_mutants(audit, mutants, output);
    }
}
