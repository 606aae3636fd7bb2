#include "audit/world/spoilers.h"

#include <ctype.h>

#include "audit/places.h"
#include "audit/script.h"
#include "audit/world/effects.h"
#include "audit/world/slots.h"
#include "base/text.h"

#define SHORTEST_LINE 30
#define MOST_LINES 200
#define SHORTEST_STRUCTURE 16
#define SHOWN 80
#define CANARY "CANARY-"
#define SHORTEST_CANARY 8

/* A generator's text ends up in the world on purpose, but these only occur in code that grades or solves. */
static const char *const code_marks[] = {"world.query", "world.call", "world.try",
                                         "world.diff",  "world.data", "world.actions",
                                         "task.answer", "\"tool\":",  NULL};
static const char *const answer_labels[] = {
    "answer key",  "expected answer", "correct answer",  "right answer",    "reference answer",
    "gold answer", "ground truth",    "expected result", "expected output", NULL};
static const char *const verdict_words[] = {"expected ", "correct ", "gold ", NULL};
static const char *const secret_words[] = {"secret",   "hidden", "expected", "correct",
                                           "solution", "answer", NULL};

static void add_lines(struct string_list *lines, const char *text, const char *const *marks)
{
    while (*text && lines->count < MOST_LINES) {
        size_t size = strcspn(text, "\n");
        AUTO_FREE char *whole = copy_bytes(text, size);
        AUTO_FREE char *line = copy_trimmed(whole);

        if (strlen(line) >= SHORTEST_LINE && text_has_any(line, marks) && !string_list_has(lines, line))
            string_list_add(lines, line);
        text += size + (text[size] != '\0');
    }
}

static void add_sources(struct spoilers *spoilers, const struct audit *audit)
{
    const struct file_tree *code = &task_find_step(audit->task, STEP_WORLD)->world.code;

    add_lines(&spoilers->lines, buffer_string(&audit->scene.tests), (const char *[]){"SELECT ", NULL});
    add_lines(&spoilers->lines, buffer_string(&audit->scene.solution), (const char *[]){"world ", NULL});
    for (const struct tree_entry *entry = code->entries; entry < code->entries + code->count; entry++) {
        if (entry->content)
            add_lines(&spoilers->lines, entry->content, code_marks);
    }
}

static char *text_of(const json_t *value)
{
    return json_is_string(value) ? copy_string(json_string_value(value)) : json_to_string(value);
}

static void add_given(json_t *given, const json_t *script)
{
    size_t index;
    json_t *line;

    json_array_foreach (script, index, line) {
        AUTO_SLOTS struct slots slots = slots_of(NULL, json_object_get(line, "arguments"));

        for (const struct slot *slot = slots.items; slot < slots.items + slots.count; slot++) {
            if (!json_object_get(given, slot->name))
                json_object_set_new(given, slot->name, json_array());
            json_array_append(json_object_get(given, slot->name), slot->value);
        }
    }
}

/* Whether an object is all the parameters, and at most one thing more. */
static bool is_dump(const struct spoilers *spoilers, const json_t *object)
{
    size_t count = json_object_size(spoilers->parameters);
    const char *name;
    json_t *value;

    json_object_foreach (spoilers->parameters, name, value) {
        if (!json_equal(json_object_get(object, name), value))
            return false;
    }
    return json_object_size(spoilers->hidden) > 0 && count > 1 && json_object_size(object) <= count + 1;
}

static void sight(struct sightings *sightings, enum spoiler_kind kind, const char *label, const json_t *value)
{
    struct buffer text = {0};

    if (sightings->items[kind])
        return;
    if (label)
        buffer_printf(&text, "%.*s = ", (int)utf8_valid_prefix(label, strnlen(label, SHOWN)), label);
    effects_append_value(&text, value, SHOWN);
    sightings->items[kind] = buffer_take(&text);
}

/* In lower case, with a space for each mark between its words. */
static char *words_of(const char *name)
{
    struct buffer words = {0};

    for (const char *next = name; *next; next++) {
        if (next > name && isupper((unsigned char)*next) && islower((unsigned char)next[-1]))
            buffer_append_string(&words, " ");
        buffer_printf(&words, "%c", strchr("_-", *next) ? ' ' : tolower((unsigned char)*next));
    }
    return buffer_take(&words);
}

static bool is_among(const json_t *values, const char *text)
{
    for (size_t i = 0; i < json_array_size(values); i++) {
        AUTO_FREE char *own = text_of(json_array_get(values, i));

        if (strcmp(own, text) == 0)
            return true;
    }
    return false;
}

static bool reference_uses(const struct spoilers *spoilers, const char *text)
{
    const char *name;
    json_t *values;

    json_object_foreach (spoilers->given, name, values) {
        if (is_among(values, text))
            return true;
    }
    return spoilers->answer && text_has_word(spoilers->answer, text);
}

/* Whether the reference answers with the value or passes it to a tool, or does so with any part of it. */
static bool is_references(const struct spoilers *spoilers, json_t *value)
{
    AUTO_JSON json_t *holder = json_pack("[O]", value);
    AUTO_SLOTS struct slots slots = slots_of(NULL, holder);

    for (const struct slot *slot = slots.items; slot < slots.items + slots.count; slot++) {
        AUTO_FREE char *text = slot_is_leaf(slot) && !json_is_null(slot->value) ? text_of(slot->value) : NULL;

        if (text && *text && reference_uses(spoilers, text))
            return true;
    }
    return false;
}

/* Such as expected_status, where the reference gives a tool that status. An expected date is a forecast. */
static bool names_right_argument(const struct spoilers *spoilers, const char *words, const json_t *value)
{
    for (const char *const *verdict = verdict_words; *verdict; verdict++) {
        if (!starts_with(words, *verdict) || text_has_any(words, (const char *[]){"date", "time", NULL}))
            continue;

        AUTO_FREE char *text = text_of(value);
        const char *name;
        json_t *values;

        json_object_foreach (spoilers->given, name, values) {
            AUTO_FREE char *own = words_of(name);

            if (strcmp(own, words + strlen(*verdict)) == 0 && is_among(values, text))
                return true;
        }
    }
    return false;
}

static void search_member(const struct spoilers *spoilers, const char *name, json_t *value,
                          struct sightings *sightings)
{
    AUTO_FREE char *words = words_of(name);

    if ((text_is_among(words, answer_labels) && is_references(spoilers, value)) ||
        names_right_argument(spoilers, words, value))
        sight(sightings, SPOILER_ANSWER, name, value);
    if (!json_equal(json_object_get(spoilers->hidden, name), value))
        return;

    AUTO_FREE char *text = text_of(value);
    bool is_structure = json_is_object(value) && strlen(text) >= SHORTEST_STRUCTURE;

    if (text_has_any(words, secret_words) || (is_structure && !spoilers->are_looked_up))
        sight(sightings, SPOILER_PARAMETERS, name, value);
}

/* Such as "Expected answer: 42". */
static void search_labelled_text(const struct spoilers *spoilers, const char *text,
                                 struct sightings *sightings)
{
    for (const char *const *label = answer_labels; *label; label++) {
        for (const char *at = text; (at = strcasestr(at, *label)); at++) {
            const char *after = at + strlen(*label);
            const char *start = after + strspn(after, " :=*\"`$");

            start += starts_with(start, "is ") ? 3 + strspn(start + 3, " *\"`$") : 0;

            AUTO_FREE char *word = copy_bytes(start, strcspn(start, " \n*\"`"));

            while (*word && strchr(".,;", word[strlen(word) - 1]))
                word[strlen(word) - 1] = '\0';

            AUTO_JSON json_t *line = json_from_text(at);

            if (start > after + 1 && *word && reference_uses(spoilers, word))
                sight(sightings, SPOILER_ANSWER, NULL, line);
        }
    }
}

static void search_text(const struct spoilers *spoilers, const char *text, struct sightings *sightings)
{
    for (const char *at = text; (at = strstr(at, CANARY)); at++) {
        size_t size = strspn(at + strlen(CANARY), "0123456789abcdefABCDEF-");
        AUTO_JSON json_t *canary = json_stringn(at, strlen(CANARY) + size);

        if (size >= SHORTEST_CANARY)
            sight(sightings, SPOILER_CANARY, NULL, canary);
    }
    if (strnlen(text, SHORTEST_LINE) == SHORTEST_LINE) {
        for (size_t i = 0; i < spoilers->lines.count; i++) {
            AUTO_JSON json_t *line =
                strstr(text, spoilers->lines.items[i]) ? json_from_text(spoilers->lines.items[i]) : NULL;

            if (line)
                sight(sightings, SPOILER_SOURCE, NULL, line);
        }
    }
    search_labelled_text(spoilers, text, sightings);
}

static void search(const struct spoilers *spoilers, json_t *value, struct sightings *sightings)
{
    const char *text = json_string_value(value);
    struct error ignored;
    const char *name;
    size_t index;
    json_t *inner;

    if (text) {
        AUTO_JSON json_t *parsed =
            *text == '{' || *text == '[' ? json_parse(text, strlen(text), "", 1, &ignored) : NULL;

        if (parsed)
            search(spoilers, parsed, sightings);
        else
            search_text(spoilers, text, sightings);
    }
    if (json_is_object(value) && !spoilers->are_looked_up && is_dump(spoilers, value))
        sight(sightings, SPOILER_PARAMETERS, NULL, value);
    json_object_foreach (value, name, inner) {
        search_member(spoilers, name, inner, sightings);
        search(spoilers, inner, sightings);
    }
    json_array_foreach (value, index, inner)
        search(spoilers, inner, sightings);
}

bool spoilers_search(const struct spoilers *spoilers, json_t *value, struct sightings *sightings)
{
    bool has_any = false;

    search(spoilers, value, sightings);
    for (size_t kind = 0; kind < SPOILER_KIND_COUNT; kind++)
        has_any |= sightings->items[kind] != NULL;
    return has_any;
}

static bool reference_sees_parameters(const struct spoilers *spoilers, const struct trajectory *trajectory)
{
    AUTO_SIGHTINGS struct sightings sightings = {0};

    for (const struct event *event = trajectory->events; event < trajectory->events + trajectory->count;
         event++) {
        if (event->kind == EVENT_TOOL_RESULT && !event->is_supporting)
            search(spoilers, json_object_get(event->data, "text"), &sightings);
    }
    return sightings.items[SPOILER_PARAMETERS] != NULL;
}

struct spoilers spoilers_of(const struct audit *audit)
{
    struct spoilers spoilers = {
        .answer = script_answer(audit->reference.script),
        .parameters = audit->stage->parameters,
        .hidden = json_object(),
        .given = json_object(),
    };
    const char *name;
    json_t *value;

    add_sources(&spoilers, audit);
    add_given(spoilers.given, audit->reference.script);
    json_object_foreach (spoilers.parameters, name, value) {
        AUTO_FREE char *text = text_of(value);

        if (*text && !text_has_word(buffer_string(&audit->scene.instruction), text))
            json_object_set(spoilers.hidden, name, value);
    }
    spoilers.are_looked_up = json_object_size(spoilers.hidden) > 0 &&
                             reference_sees_parameters(&spoilers, &audit->reference.episode.trajectory);
    return spoilers;
}

void spoilers_free(struct spoilers *spoilers)
{
    string_list_free(&spoilers->lines);
    json_decref(spoilers->hidden);
    json_decref(spoilers->given);
}

void sightings_free(struct sightings *sightings)
{
    for (size_t kind = 0; kind < SPOILER_KIND_COUNT; kind++)
        free(sightings->items[kind]);
}
