/*
 * Code that does a part of the reference's work, or gets a part of it wrong. Each change is one that almost
 * no test of that line could miss: shifting a bound, say, too often leaves a program as right as it was.
 */
#include <ctype.h>
#include <sys/param.h>

#include "audit/places.h"
#include "audit/probes/edits.h"
#include "audit/probes/probes.h"
#include "audit/tokens.h"
#include "base/text.h"

#define MOST_HUNKS 16
#define MOST_WRONG_FIXES 12

#define CUES(...)                 \
    .cues = (const char *const[]) \
    {                             \
        __VA_ARGS__, NULL         \
    }
#define ERROR_CUES CUES("raise", "throw", "error", "exception", "invalid", "reject")

struct swap {
    const char *right;
    const char *wrong;
    const struct dialect *only; /* Or NULL. */
    bool suits_shell;
    bool takes_line;         /* It starts a statement, and replaces all of it. */
    bool spares_loops;       /* A loop that runs further is often as right. */
    const char *const *cues; /* If not NULL: words of which the instruction has one if it asks for this. */
};

static const struct swap swaps[] = {
    {" == ", " != ", .suits_shell = true},
    {" != ", " == ", .suits_shell = true},
    {" + ", " - ", .suits_shell = true},
    {" += ", " -= ", .suits_shell = true},
    {" - ", " + ", .spares_loops = true},
    {" * ", " + ", .only = NULL},
    {" === ", " !== ", .only = NULL},
    {" < ", " >= ", .only = NULL},
    {" > ", " <= ", .only = NULL},
    {" <= ", " > ", .only = NULL},
    {" >= ", " < ", .only = NULL},
    {" and ", " or ", .only = NULL},
    {" or ", " and ", .only = NULL},
    {" && ", " || ", .only = NULL},
    {" || ", " && ", .only = NULL},
    {"max(", "min(", .only = NULL},
    {"min(", "max(", .only = NULL},
    {"return true", "return false", .only = NULL},
    {"return false", "return true", .only = NULL},
    {" -eq ", " -ne ", &shell_dialect, .suits_shell = true},
    {" -ne ", " -eq ", &shell_dialect, .suits_shell = true},
    {" -lt ", " -ge ", &shell_dialect, .suits_shell = true},
    {" -gt ", " -le ", &shell_dialect, .suits_shell = true},
    {"return True", "return False", .only = &python_dialect},
    {"return False", "return True", .only = &python_dialect},
    {"return ", "return \"wrong\"", &python_dialect, .takes_line = true},
    {"raise ", "return \"wrong\"", &python_dialect, .takes_line = true, ERROR_CUES},
    {"return ", "return \"wrong\";", &javascript_dialect, .takes_line = true},
    {"throw ", "return \"wrong\";", &javascript_dialect, .takes_line = true, ERROR_CUES},
    {".lower()", ".strip('')", &python_dialect, CUES("lower", "-case", " case", "case-")},
    {".strip()", ".strip('')", &python_dialect, CUES("space", "strip", "trim")},
    {"abs(", "(", CUES("absolute")},
};

/* The length of the comment or string that starts here, or 0. */
static size_t inert_length(const char *text, const char *at, const struct dialect *dialect)
{
    const char *const long_ends[][2] = {{"\"\"\"", "\"\"\""}, {"'''", "'''"}, {" /*", "*/"}, {"\n/*", "*/"}};

    for (size_t i = 0; dialect != &shell_dialect && i < COUNT_OF(long_ends); i++) {
        const char *end = starts_with(at, long_ends[i][0]) ? strstr(at + 3, long_ends[i][1]) : NULL;

        if (end)
            return (size_t)(end - at) + strlen(long_ends[i][1]);
    }
    if (starts_with(at, dialect->comment) && (at == text || isspace((unsigned char)at[-1])))
        return strcspn(at, "\n");
    if (*at != '"' && *at != '\'')
        return 0;

    size_t length = 1;

    while (at[length] && at[length] != *at && at[length] != '\n')
        length += at[length] == '\\' && at[length + 1] ? 2 : 1;
    return length + (at[length] == *at);
}

/* From each : or -> in the header of a Python function, up to the end of its type. */
static void blank_annotations(char *code)
{
    for (char *at = code; (at = strstr(at, "def ")); at += *at != '\0') {
        int depth = 0;
        bool is_type = false;

        for (; *at && (depth > 0 || !strchr(":\n", *at)); at++) {
            depth += (strchr("([{", *at) != NULL) - (strchr(")]}", *at) != NULL);
            if (depth == 1 ? *at == ':' : depth == 0 && starts_with(at, "->"))
                is_type = true;
            else if (depth == 1 ? *at == ',' || *at == '=' : depth == 0 && *at == ')')
                is_type = false;
            if (is_type)
                *at = ' ';
        }
    }
}

static void blank_imports(char *code)
{
    for (char *line = code; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        if (starts_with(line, "import ") || starts_with(line, "from ") || starts_with(line, "#include "))
            memset(line, ' ', strcspn(line, "\n"));
    }
}

/* The code with spaces for its comments, documentation, imports and types. Its other strings may be filled
 * with _. */
static char *strip(const char *text, const struct dialect *dialect, bool fills_strings)
{
    char *code = copy_string(text);

    for (size_t at = 0; text[at];) {
        size_t length = inert_length(text, text + at, dialect);
        bool is_short_string =
            (text[at] == '"' || text[at] == '\'') && !(length > 2 && text[at + 1] == text[at]);

        if (!is_short_string || fills_strings)
            memset(code + at, is_short_string ? '_' : ' ', length);
        at += MAX(length, 1);
    }
    if (dialect == &python_dialect)
        blank_annotations(code);
    blank_imports(code);
    return code;
}

static bool is_blank(const char *code, struct span span)
{
    return span.start + strspn(code + span.start, " \t\r\n") >= span.end;
}

static bool differ_in_more_than_space(const char *one, struct span first, const char *other,
                                      struct span second)
{
    for (;; first.start++, second.start++) {
        first.start += strspn(one + first.start, " \t\r\n");
        second.start += strspn(other + second.start, " \t\r\n");
        if (first.start >= first.end || second.start >= second.end)
            return first.start < first.end || second.start < second.end;
        if (one[first.start] != other[second.start])
            return true;
    }
}

static void add_at_line(struct audit *audit, struct mutants *mutants, const struct scene_file *output,
                        size_t offset, char *text, const char *change)
{
    size_t line = text_line_number(output_text(output), offset);
    AUTO_FREE char *kind = format_string("line-%zu", line);
    AUTO_FREE char *what = format_string("%s line %zu of %%s", change, line);

    edit_rewrite(audit, mutants, PROBE_WEAK_TESTS, output, kind, text, what);
}

/* A file that is no code has comments that start with #, if it has any. */
static void add_hunks(struct audit *audit, struct mutants *mutants, const struct scene_file *output,
                      const char *old, const struct hunks *hunks)
{
    const struct dialect *dialect = output->dialect ? output->dialect : &shell_dialect;
    const char *new = output_text(output);
    AUTO_FREE char *old_code = strip(old, dialect, false);
    AUTO_FREE char *new_code = strip(new, dialect, false);

    for (size_t i = 0; hunks->count > 1 && i < MIN(hunks->count, MOST_HUNKS); i++) {
        const struct hunk *hunk = &hunks->items[even_sample(i, MOST_HUNKS, hunks->count)];
        AUTO_FREE char *original = copy_bytes(old + hunk->old.start, hunk->old.end - hunk->old.start);

        if (differ_in_more_than_space(old_code, hunk->old, new_code, hunk->new))
            add_at_line(audit, mutants, output, hunk->new.start, text_splice(new, hunk->new, original),
                        "undoing only the change at");
    }
}

static bool is_in_loop_header(const char *code, size_t at)
{
    const char *newline = memrchr(code, '\n', at);
    const char *line = newline ? newline + 1 : code;

    return starts_with(line + strspn(line, " \t"), "for ");
}

static const struct swap *swap_at(const char *code, size_t at, const struct dialect *dialect,
                                  const char *instruction)
{
    for (const struct swap *swap = swaps; swap < swaps + COUNT_OF(swaps); swap++) {
        bool suits =
            (!swap->only || swap->only == dialect) && (swap->suits_shell || dialect != &shell_dialect);
        bool is_within_word = at > 0 && isalpha((unsigned char)swap->right[0]) &&
                              (isalnum((unsigned char)code[at - 1]) || code[at - 1] == '_');

        if (code[at] == swap->right[0] && !(swap->spares_loops && is_in_loop_header(code, at)) && suits &&
            !is_within_word && starts_with(code + at, swap->right) &&
            (!swap->cues || text_has_any(instruction, swap->cues)))
            return swap;
    }
    return NULL;
}

static void add_wrong_fixes(struct audit *audit, struct mutants *mutants, const struct scene_file *output,
                            const struct hunks *hunks)
{
    const char *text = output_text(output);
    AUTO_FREE char *code = strip(text, output->dialect, true);
    const char *instruction = buffer_string(&audit->scene.instruction);
    AUTO_FREE size_t *places = NULL;
    size_t count = 0;
    size_t first = mutants->count;
    const char *demonstration = strstr(text, "\nif __name__ ==");

    for (size_t at = 0; code[at] && text + at != demonstration; at++) {
        if (hunks_cover(hunks, at) && swap_at(code, at, output->dialect, instruction)) {
            places = grow_array(places, count, sizeof *places);
            places[count++] = at;
        }
    }
    for (size_t i = 0; i < MIN(count, MOST_WRONG_FIXES); i++) {
        size_t at = places[even_sample(i, MOST_WRONG_FIXES, count)];
        const struct swap *swap = swap_at(code, at, output->dialect, instruction);
        struct span span = {at, at + (swap->takes_line ? strcspn(text + at, "\n") : strlen(swap->right))};
        AUTO_FREE char *right = copy_trimmed(swap->right);
        AUTO_FREE char *wrong = copy_trimmed(swap->wrong);
        AUTO_FREE char *change =
            format_string("changing `%s%s` to `%s` in", right, swap->takes_line ? " ..." : "", wrong);

        add_at_line(audit, mutants, output, at, text_splice(text, span, swap->wrong), change);
    }
    mutants_chain(mutants, first);
}

/* At the line in the middle of the new code, if code follows. */
static void add_half(struct audit *audit, struct mutants *mutants, const struct scene_file *output,
                     const struct hunks *hunks)
{
    const char *text = output_text(output);
    AUTO_FREE char *code = strip(text, output->dialect, true);
    struct span work = {hunks->items[0].new.start, hunks->items[hunks->count - 1].new.end};
    const char *demonstration = strstr(text, "\nif __name__ ==");

    if (demonstration)
        work.end = MAX(work.start, MIN(work.end, (size_t)(demonstration - text)));

    const char *newline = memrchr(text, '\n', (work.start + work.end) / 2);
    size_t size = newline ? (size_t)(newline - text) + 1 : 0;

    if (size > work.start && !is_blank(code, (struct span){size, work.end}))
        edit_rewrite(audit, mutants, PROBE_SHAPE, output, "truncate", copy_bytes(text, size),
                     "cutting %s short")
            ->shortens = true;
}

void list_wrong_fixes(struct audit *audit, struct mutants *mutants)
{
    const struct scene_files *outputs = &audit->scene.outputs;

    for (const struct scene_file *output = outputs->items; output < outputs->items + outputs->count;
         output++) {
        if (!output_is_open(output) || output->varies || !file_state_is_text(&output->after))
            continue;

        const char *old = file_state_is_text(&output->before) ? buffer_string(&output->before.content) : "";
        AUTO_HUNKS struct hunks hunks = hunks_between(old, output_text(output));

        add_hunks(audit, mutants, output, old, &hunks);
        if (output->dialect && hunks.count > 0) {
            add_half(audit, mutants, output, &hunks);
            add_wrong_fixes(audit, mutants, output, &hunks);
        }
    }
}
