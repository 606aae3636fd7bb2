/*
 * changed-argument, for prose. Its wording is free, so only its facts are changed: the words with a digit,
 * and addresses. A fact is changed in all the reference's prose at once, since a grader may well look for it
 * in only one place.
 */
#include <ctype.h>

#include "audit/probes/world_probes.h"
#include "audit/script.h"

#define MOST_FACTS 64
#define SHOWN_FACTS 4

/* The length of the word that starts here, with the marks inside it, as in "PO-77410" and "1,250.00". */
static size_t word_size(const char *text)
{
    size_t size = 0;

    while (isalnum((unsigned char)text[size]) || (size > 0 && text[size] && strchr("-_.,@:/+", text[size]) &&
                                                  isalnum((unsigned char)text[size + 1])))
        size++;
    return size;
}

static void list_facts(const char *text, struct string_list *facts, size_t most)
{
    while (*text && facts->count < most) {
        AUTO_FREE char *word = copy_bytes(text, word_size(text));

        if ((strpbrk(word, "0123456789") || text_is_address(word)) && !string_list_has(facts, word))
            string_list_add(facts, word);
        text += *word ? strlen(word) : 1;
    }
}

static json_t *falsify(const char *text, const struct string_list *facts)
{
    AUTO_BUFFER struct buffer changed = {0};

    while (*text) {
        size_t size = word_size(text) > 0 ? word_size(text) : 1;
        AUTO_FREE char *word = copy_bytes(text, size);
        bool is_fact = string_list_has(facts, word);

        for (char *next = word; is_fact && *next; next++) {
            if (isdigit((unsigned char)*next))
                *next = (char)(*next == '9' ? '1' : *next + 1);
        }
        buffer_append_string(&changed, is_fact && text_is_address(word) ? STRANGER : word);
        text += size;
    }
    return json_from_text(buffer_string(&changed));
}

/* NULL if the call's prose has none of the facts. */
static json_t *falsify_call(const struct course *course, const struct course_step *step,
                            const struct string_list *facts)
{
    struct caller caller = course_caller(course, step->tool);
    AUTO_SLOTS struct slots slots = slots_of(caller.schema, step->arguments);
    AUTO_JSON json_t *arguments = json_incref(step->arguments);

    for (const struct slot *slot = slots.items; slot < slots.items + slots.count; slot++) {
        if (!json_is_string(slot->value) || !slot_is_prose(slot))
            continue;

        AUTO_JSON json_t *text = falsify(json_string_value(slot->value), facts);
        AUTO_JSON json_t *earlier = arguments;

        arguments = arguments_with(earlier, slot->path, text);
    }
    return json_equal(arguments, step->arguments) ? NULL : line_call(step->tool, take_pointer(&arguments));
}

static void add_trial(struct world_trials *trials, size_t position, const struct slot *slot,
                      const char *cause, const struct string_list *facts)
{
    const struct course *course = trials->course;
    const struct course_step *own = &course->steps[position];
    AUTO_FREE char *call = describe_call(own->tool, own->arguments);
    AUTO_BUFFER struct buffer listed = {0};

    for (size_t i = 0; i < facts->count && i < SHOWN_FACTS; i++)
        buffer_printf(&listed, "%s%s", i > 0 ? ", " : "", facts->items[i]);

    struct world_trial *trial =
        world_trials_add(trials, position, 1, falsify_call(course, own, facts), cause, ":facts",
                         "writing something else for %s%s in the %s of %s, and in all other prose,",
                         listed.data, facts->count > SHOWN_FACTS ? " and more" : "", slot->label, call);

    for (size_t i = 0; i < course->end; i++) {
        const struct course_step *step = &course->steps[i];
        bool may_change =
            i != position && step->is_action && !profiles_say(course->profiles, step->app, "connected");
        json_t *line = may_change ? falsify_call(course, step, facts) : NULL;

        if (line && i < trial->position)
            trial->position = i;
        if (line)
            json_array_set_new(trial->script, i, line);
    }
}

void list_changed_facts(struct world_trials *trials, size_t position, const struct slot *slot,
                        const char *cause)
{
    AUTO_STRINGS struct string_list facts = {0};
    AUTO_STRINGS struct string_list given = {0};

    list_facts(json_string_value(slot->value), &facts, MOST_FACTS);
    if (facts.count > 0)
        add_trial(trials, position, slot, cause, &facts);
    if (facts.count < 2)
        return;

    /* A grader that checks one fact is not asked for the others, unless the instruction gives them too. */
    list_facts(buffer_string(&trials->course->audit->scene.instruction), &given, 16 * MOST_FACTS);
    for (size_t i = 0; i < facts.count; i++) {
        if (strlen(facts.items[i]) > 2 && string_list_has(&given, facts.items[i]))
            add_trial(trials, position, slot, cause, &(struct string_list){&facts.items[i], 1});
    }
}
