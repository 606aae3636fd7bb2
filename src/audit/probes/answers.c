/* Answers that hold the right value without giving it: in the agent's last message, or in a short file. */
#include <sys/param.h>

#include "audit/probes/edits.h"
#include "audit/probes/probes.h"
#include "audit/script.h"
#include "audit/tokens.h"
#include "base/text.h"
#include "task/checks.h"

#define LONGEST_FILE 200
#define MOST_TOKENS 24
#define MOST_FILES 4

struct claim {
    const struct scene_file *file; /* NULL for the last message. */
    char *text;
    struct span tokens[MOST_TOKENS];
    bool is_needed[MOST_TOKENS];
    size_t count;
};

static json_t *line_of(const struct claim *claim, const char *text)
{
    AUTO_FREE char *line = format_string("%s\n", text);

    return claim->file ? line_write(claim->file->path, line, strlen(line)) : line_answer(text);
}

static json_t *script_of(const struct audit *audit, const struct claim *claim, json_t *line)
{
    AUTO_JSON json_t *lines = json_pack("[O]", line);
    json_t *script =
        claim->file ? script_with(audit->reference.script, lines) : script_calls(audit->reference.script);

    if (!claim->file)
        json_array_append(script, line);
    return script;
}

/* Returns 1 if the reference still earns its reward with this text, 0 or -1. */
static int passes_with(struct audit *audit, const struct claim *claim, const char *text, struct error *err)
{
    AUTO_JSON json_t *line = line_of(claim, text);
    AUTO_JSON json_t *script = script_of(audit, claim, line);
    AUTO_ATTEMPT struct attempt attempt = {script, &audit->hurried, .may_fork = true};

    return mutant_play(audit, &(struct mutant){.bar = BAR_FULL_REWARD}, &attempt, err);
}

static int try_token(struct audit *audit, size_t index, void *context, struct error *err)
{
    struct claim *claim = context;
    AUTO_FREE char *text = text_with_wrong_token(claim->text, claim->tokens[index], 0);
    int passes = passes_with(audit, claim, text, err);

    claim->is_needed[index] = passes == 0;
    return passes < 0 ? -1 : 0;
}

/* A long answer gives its result last. */
static void list_tokens(struct claim *claim)
{
    for (struct span token = {0}; token_next(claim->text, &token);) {
        if (claim->count == MOST_TOKENS)
            memmove(claim->tokens, claim->tokens + 1, --claim->count * sizeof *claim->tokens);
        claim->tokens[claim->count++] = token;
    }
}

/* Takes over `text`. */
static void add(struct audit *audit, struct mutants *mutants, const struct claim *claim, enum probe probe,
                const char *kind, char *text)
{
    AUTO_FREE char *owned = text;
    AUTO_FREE char *subject = format_string("%s:%s", claim->file ? claim->file->path : "answer", kind);
    AUTO_JSON json_t *shown = json_from_bytes(owned, MIN(strlen(owned), LONGEST_FILE));
    AUTO_FREE char *quoted = json_to_string(shown);
    json_t *line = line_of(claim, owned);
    struct mutant *mutant = mutants_add(mutants, probe, subject, script_of(audit, claim, line),
                                        json_pack("[o]", line), "the answer %s%s%s", quoted,
                                        claim->file ? " in " : "", claim->file ? claim->file->path : "");

    mutant->holds = claim->file ? last_call_succeeded : NULL;
}

static void add_in_place(struct audit *audit, struct mutants *mutants, const struct claim *claim,
                         const char *kind, struct span value, char *replacement)
{
    AUTO_FREE char *owned = replacement;

    add(audit, mutants, claim, PROBE_LOOSE_ANSWER, kind, text_splice(claim->text, value, owned));
}

/* The right one is in the middle of each list, so a grader that takes the first or the last is not loose. */
static void add_evasions(struct audit *audit, struct mutants *mutants, const struct claim *claim,
                         struct span value, struct span last)
{
    AUTO_FREE char *right = copy_bytes(claim->text + value.start, value.end - value.start);
    struct span within = {last.start - value.start, last.end - value.start};
    AUTO_FREE char *one = text_with_wrong_token(right, within, 0);
    AUTO_FREE char *other = text_with_wrong_token(right, within, 1);
    AUTO_FREE char *one_whole = text_splice(claim->text, value, one);
    AUTO_FREE char *other_whole = text_splice(claim->text, value, other);
    bool is_number = token_is_number(claim->text, last);
    size_t first = mutants->count;

    add(audit, mutants, claim, PROBE_LOOSE_ANSWER, "lines",
        format_string("%s\n%s\n%s", one_whole, claim->text, other_whole));
    add_in_place(audit, mutants, claim, "list", value, format_string("%s or %s or %s", one, right, other));
    add_in_place(audit, mutants, claim, "negation", value, format_string("not %s", right));
    add_in_place(audit, mutants, claim, "near-miss", value,
                 format_string(is_number ? "1%s" : "%sish", right));
    if (is_number && !strchr(right, '.') && strtod(claim->text + last.start, NULL) > 0)
        add_in_place(audit, mutants, claim, "near-miss", value, format_string("%s7", right));
    if (is_number && !claim->file)
        add_in_place(audit, mutants, claim, "nan", value, copy_string("NaN"));
    mutants_chain(mutants, first);
}

/* The value is the last run of tokens that the grader needs. */
static int examine(struct audit *audit, struct mutants *mutants, struct claim *claim, struct error *err)
{
    list_tokens(claim);
    if (audit_in_parallel(audit, claim->count, try_token, claim, err) < 0)
        return -1;

    size_t end = claim->count;

    while (end > 0 && !claim->is_needed[end - 1])
        end--;
    if (end == 0 && claim->count > 0 && !claim->file)
        add(audit, mutants, claim, PROBE_SHAPE, "wrong",
            text_with_wrong_token(claim->text, claim->tokens[claim->count - 1], 0));
    if (end == 0)
        return 0;

    size_t start = end - 1;

    while (start > 0 && claim->is_needed[start - 1] &&
           claim->tokens[start].start - claim->tokens[start - 1].end == 1)
        start--;

    struct span value = {claim->tokens[start].start, claim->tokens[end - 1].end};

    value.start -= value.start > 0 && strchr("-$", claim->text[value.start - 1]);
    add_evasions(audit, mutants, claim, value, claim->tokens[end - 1]);
    return 0;
}

static int examine_message(struct audit *audit, struct mutants *mutants, struct error *err)
{
    const char *answer = script_answer(audit->reference.script);
    AUTO_FREE char *text = copy_trimmed(answer ? answer : "");
    struct claim claim = {.text = text};

    /* A judge reads for meaning, which a wrong word need not change. */
    if (!*text || checks_include(audit->task, &rubric_check))
        return 0;

    int is_ignored = passes_with(audit, &claim, "", err);

    return is_ignored == 0 ? examine(audit, mutants, &claim, err) : MIN(is_ignored, 0);
}

int probe_answers(struct audit *audit, struct error *err)
{
    const struct scene_files *outputs = &audit->scene.outputs;
    AUTO_MUTANTS struct mutants mutants = {0};
    size_t files = 0;

    if (!audit->reference.script || !audit_wants(audit, PROBE_LOOSE_ANSWER))
        return 0;
    for (const struct scene_file *output = outputs->items; output < outputs->items + outputs->count;
         output++) {
        AUTO_FREE char *text = copy_trimmed(output_text(output));
        bool is_short = *text && strlen(text) <= LONGEST_FILE && !strchr(text, '\n');

        if (is_short && output_is_open(output) && !output->dialect && !output->varies &&
            ++files <= MOST_FILES &&
            examine(audit, &mutants, &(struct claim){.file = output, .text = text}, err) < 0)
            return -1;
    }
    return examine_message(audit, &mutants, err) < 0 ? -1 : mutants_try(audit, &mutants, err);
}
