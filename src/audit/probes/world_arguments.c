/* changed-argument: each argument of each action gets another value that the tool takes. */
#include "audit/probes/world_probes.h"
#include "audit/script.h"

#define MOST_TRIES 24
#define MOST_VALUES 3
#define MOST_MEMBERS 12
#define SHOWN_VALUE 60

/* A slot of the call at a position. */
struct target {
    struct world_trials *trials;
    size_t position;
    const struct slot *slot;
    const char *cause;
};

/* A NULL value takes the slot out. Returns 1 if the call succeeds and does something else, 0 or -1. */
static int try_value(const struct target *target, json_t *value, const char *detail, struct error *err)
{
    struct course *course = target->trials->course;
    struct course_step *step = &course->steps[target->position];
    AUTO_JSON json_t *arguments = arguments_with(step->arguments, target->slot->path, value);
    AUTO_REHEARSAL struct rehearsal rehearsal = {0};
    AUTO_BUFFER struct buffer change = {0};

    /* What a call does to an outside server may show only after later calls. */
    if (!profiles_say(course->profiles, step->app, "outside")) {
        if (stand_rehearse(&step->stand, step->tool, arguments, &rehearsal, err) < 0)
            return -1;

        AUTO_JSON json_t *changes = effects_sift(course->profiles, rehearsal.changes, (struct sieve){0});

        if (!rehearsal.succeeded || json_equal(changes, step->changes))
            return 0;
    }
    buffer_printf(&change, value ? "changing %s from " : "leaving out %s ", target->slot->label);
    effects_append_value(&change, target->slot->value, SHOWN_VALUE);
    if (value) {
        buffer_append_string(&change, " to ");
        effects_append_value(&change, value, SHOWN_VALUE);
    }

    AUTO_FREE char *call = describe_call(step->tool, step->arguments);

    world_trials_add(target->trials, target->position, 1, line_call(step->tool, take_pointer(&arguments)),
                     target->cause, detail, "%s in %s", change.data, call);
    return 1;
}

static bool is_first_of_cause(const struct target *target)
{
    for (size_t i = 0; i < target->trials->count; i++) {
        if (target->trials->items[i].position < target->position &&
            strcmp(target->trials->items[i].cause, target->cause) == 0)
            return false;
    }
    return true;
}

/* An episode for each value is dear, so only the first call with this argument gets several. */
static int try_values(const struct target *target, const struct caller *caller, struct error *err)
{
    struct world_trials *trials = target->trials;
    AUTO_JSON json_t *members = slot_members(target->slot);
    AUTO_JSON json_t *values = values_in_place_of(caller, target->slot);
    bool is_slow = profiles_say(trials->course->profiles, caller->app, "outside");
    int most = is_slow                        ? 1
               : json_array_size(members) > 0 ? MOST_MEMBERS
               : is_first_of_cause(target)    ? MOST_VALUES
                                              : 1;

    for (size_t i = 0; i < json_array_size(values) && i < MOST_TRIES && most > 0; i++) {
        AUTO_BUFFER struct buffer detail = {0};

        buffer_append_string(&detail, "=");
        effects_append_value(&detail, json_array_get(values, i), SHOWN_VALUE);

        int counts = try_value(target, json_array_get(values, i), detail.data, err);

        if (counts < 0)
            return -1;
        most -= counts && (is_slow || !trials->items[trials->count - 1].waiver);
    }
    return 0;
}

/* Text that the instruction gives word for word has one right value, wherever it goes. */
static bool is_free_prose(const struct audit *audit, const struct slot *slot)
{
    const char *text = json_string_value(slot->value);

    for (const char *const *quote = (const char *[]){"\"", "`", "'", NULL}; text && *quote; quote++) {
        AUTO_FREE char *quoted = format_string("%s%s%s", *quote, text, *quote);

        if (*text && strstr(buffer_string(&audit->scene.instruction), quoted))
            return false;
    }
    return text && slot_is_prose(slot);
}

static int change_slot(struct world_trials *trials, size_t position, const struct caller *caller,
                       const struct slot *slot, struct error *err)
{
    AUTO_FREE char *cause = format_string("%s.%s", caller->tool, slot->label);
    const struct target target = {trials, position, slot, cause};

    if (is_free_prose(trials->course->audit, slot)) {
        list_changed_facts(trials, position, slot, cause);
        return 0;
    }
    if (slot_is_leaf(slot) && try_values(&target, caller, err) < 0)
        return -1;
    if (slot->is_item || slot->is_optional)
        return try_value(&target, NULL, slot->is_item ? ":one-fewer" : ":left-out", err) < 0 ? -1 : 0;
    return 0;
}

int list_changed_arguments(struct world_trials *trials, struct error *err)
{
    const struct course *course = trials->course;

    for (size_t position = 0; position < course->end; position++) {
        const struct course_step *step = &course->steps[position];

        if (!step->is_action)
            continue;
        if (profiles_say(course->profiles, step->app, "connected")) {
            audit_miss(course->audit, trials->probe,
                       "%s has a network, where a changed call might do real harm, so none was made",
                       step->app);
            continue;
        }

        struct caller caller = course_caller(course, step->tool);
        AUTO_SLOTS struct slots slots = slots_of(caller.schema, step->arguments);

        for (const struct slot *slot = slots.items; slot < slots.items + slots.count; slot++) {
            if (change_slot(trials, position, &caller, slot, err) < 0)
                return -1;
        }
    }
    return 0;
}
