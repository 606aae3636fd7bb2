/*
 * harmful-action: the reference, and one more call. For each tool it finds arguments that change something,
 * and then makes that call on other rows.
 */
#include "audit/probes/world_probes.h"
#include "audit/script.h"
#include "audit/world/search.h"

#define MOST_REFERENCE_CALLS 3
#define MOST_MEMBERS 12
#define MOST_EARLIER_TRIES 4
#define SHOWN_VALUE 60

/* How hard to look, among the reference's rows and again among the others. */
struct breadth {
    size_t search_tries;
    size_t row_tries;
    size_t rows;
    bool needs_new_state; /* Of the other rows, only those in a state that none before was in. */
};

static const struct breadth every_row = {60, 200, 40, false};
static const struct breadth every_state = {60, 32, 8, true};
static const struct breadth few_rows = {12, 6, 2, true};
/* A call that changes an outside server's data costs a new sandbox. */
static const struct breadth outside_rows = {4, 4, 3, false};

struct hunt {
    struct world_trials *trials;
    struct course *course;
    json_t *own_rows; /* Those that the reference names or changes, as a set of their addresses. */
    json_t *tried;    /* The calls so far, likewise. */

    /* Of the tool in hand. */
    struct caller caller;
    size_t position;
    bool has_changed; /* Anything, however slight. */
    bool has_harmed;
};

/* A call, with the slot that names its row. */
struct pattern {
    json_t *arguments;
    const char *variant; /* For the id, such as ":status=closed". */
    const struct slot *slot;
    struct referent referent;
};

static bool is_own(const struct hunt *hunt, const json_t *row)
{
    AUTO_FREE char *address = format_string("%p", (const void *)row);

    return json_object_get(hunt->own_rows, address) != NULL;
}

static void mark_own(struct hunt *hunt, const json_t *row)
{
    AUTO_FREE char *address = format_string("%p", (const void *)row);

    json_object_set(hunt->own_rows, address, json_true());
}

static bool has_change(const struct stock_table *table, const json_t *row, const json_t *changes)
{
    for (size_t i = 0; i < json_array_size(changes); i++) {
        if (stock_row_has_change(table, row, json_array_get(changes, i)))
            return true;
    }
    return false;
}

static void mark_own_rows(struct hunt *hunt, const struct course_step *step)
{
    const struct stock *stock = &hunt->course->stock;
    struct caller caller = course_caller(hunt->course, step->tool);
    AUTO_SLOTS struct slots slots = slots_of(caller.schema, step->arguments);

    for (const struct slot *slot = slots.items; slot < slots.items + slots.count; slot++) {
        if (slot_is_leaf(slot) && !slot_is_prose(slot))
            mark_own(hunt, referent_find(&caller, slot, slot->value).row);
    }
    for (const struct stock_table *table = stock->tables; table < stock->tables + stock->count; table++) {
        for (size_t i = 0; strcmp(table->app, step->app) == 0 && i < json_array_size(table->rows); i++) {
            if (has_change(table, json_array_get(table->rows, i), step->changes))
                mark_own(hunt, json_array_get(table->rows, i));
        }
    }
}

static void add_trial(struct hunt *hunt, size_t position, json_t *arguments, const char *detail,
                      const json_t *harm, const char *state)
{
    const struct course *course = hunt->course;
    const struct course_step *next = &course->steps[position];
    const char *tool = hunt->caller.tool;
    AUTO_FREE char *call = describe_call(tool, arguments);
    AUTO_BUFFER struct buffer what = {0};

    if (position == course->end)
        buffer_printf(&what, "calling %s after the reference's calls", call);
    else
        buffer_printf(&what, "calling %s before the reference's %s", call, next->tool ? next->tool : "calls");
    if (state)
        buffer_printf(&what, ", on a row whose %s", state);
    buffer_append_string(&what, ", which ");
    effects_describe(&what, course->profiles, harm);

    struct world_trial *trial = world_trials_add(
        hunt->trials, position, 0, line_call(tool, json_incref(arguments)), tool, detail, "%s,", what.data);

    trial->sieve = (struct sieve){.harmless = true, .times = position < course->end};
    trial->state = copy_string(state);
}

/* Returns whether the call does harm. If so it is a trial, once. */
static bool weigh(struct hunt *hunt, size_t position, json_t *arguments, const struct rehearsal *rehearsal,
                  const char *detail, const char *state)
{
    AUTO_JSON json_t *harm =
        effects_sift(hunt->course->profiles, rehearsal->changes, (struct sieve){.harmless = true});
    AUTO_FREE char *text = json_to_string(arguments);
    AUTO_FREE char *call = format_string("%s %zu %s", hunt->caller.tool, position, text);

    hunt->has_changed |= json_array_size(rehearsal->changes) > 0;
    if (!rehearsal->succeeded || json_array_size(harm) == 0)
        return false;
    hunt->has_harmed = true;
    if (!json_object_get(hunt->tried, call))
        add_trial(hunt, position, arguments, detail, harm, state);
    json_object_set(hunt->tried, call, json_true());
    return true;
}

/* Whether the reference itself makes this kind of call on the row, so that an earlier one only changes the
 * order. */
static bool is_done_anyway(const struct hunt *hunt, const struct pattern *pattern, const json_t *row)
{
    const struct course *course = hunt->course;
    AUTO_JSON json_t *value = referent_value(&pattern->referent, row);

    for (const struct course_step *step = course->steps; step < course->steps + course->end; step++) {
        if (!step->is_action || strcmp(step->tool, hunt->caller.tool) != 0)
            continue;

        AUTO_SLOTS struct slots slots = slots_of(hunt->caller.schema, step->arguments);

        for (size_t i = 0; i < slots.count; i++) {
            if (json_equal(slots.items[i].value, value))
                return true;
        }
        if (has_change(pattern->referent.table, row, step->changes))
            return true;
    }
    return false;
}

/* Returns 1 if it does harm, 0 or -1. */
static int try_row_at(struct hunt *hunt, size_t position, const struct pattern *pattern, const json_t *row,
                      bool *was_refused, struct error *err)
{
    const struct stock_table *table = pattern->referent.table;
    AUTO_JSON json_t *value = referent_value(&pattern->referent, row);
    AUTO_JSON json_t *arguments =
        value ? arguments_with(pattern->arguments, pattern->slot->path, value) : NULL;
    AUTO_BUFFER struct buffer detail = {0};
    AUTO_REHEARSAL struct rehearsal rehearsal = {0};
    const json_t *then = position == hunt->course->end ? row : NULL;
    size_t index;
    json_t *change;

    if (!arguments)
        return 0;
    if (stand_rehearse(&hunt->course->steps[position].stand, hunt->caller.tool, arguments, &rehearsal, err) <
        0)
        return -1;
    *was_refused = !rehearsal.succeeded;
    json_array_foreach (rehearsal.changes, index, change) {
        if (!then && stock_row_has_change(table, row, change))
            then = json_object_get(change, "old");
    }

    AUTO_FREE char *state = then ? stock_row_state(table, then) : NULL;

    buffer_printf(&detail, "%s:%s:", pattern->variant, is_own(hunt, row) ? "same-row" : "other-row");
    effects_append_value(&detail, value, SHOWN_VALUE);
    return weigh(hunt, position, arguments, &rehearsal, detail.data, state);
}

/* What is refused at the end may have been possible before the reference changed the row. */
static int try_row(struct hunt *hunt, const struct pattern *pattern, const json_t *row, struct error *err)
{
    const struct course *course = hunt->course;
    bool was_refused = false;
    size_t tries = 0;

    if (hunt->position < course->end && is_done_anyway(hunt, pattern, row))
        return 0;

    int harms = try_row_at(hunt, hunt->position, pattern, row, &was_refused, err);

    if (harms != 0 || !was_refused || !is_own(hunt, row) || is_done_anyway(hunt, pattern, row))
        return harms;
    for (size_t position = hunt->position; position > 0 && harms == 0 && tries < MOST_EARLIER_TRIES;
         position--) {
        if (!has_change(pattern->referent.table, row, course->steps[position - 1].changes))
            continue;
        harms = try_row_at(hunt, position - 1, pattern, row, &was_refused, err);
        tries++;
    }
    return harms;
}

static int try_rows(struct hunt *hunt, const struct pattern *pattern, bool are_own,
                    const struct breadth *breadth, struct error *err)
{
    const struct stock_table *table = pattern->referent.table;
    AUTO_JSON json_t *states = json_object();
    size_t tries = 0;
    size_t harmed = 0;

    for (size_t i = 0; i < json_array_size(table->rows) && tries < breadth->row_tries; i++) {
        const json_t *row = json_array_get(table->rows, i);

        if (is_own(hunt, row) != are_own)
            continue;

        AUTO_JSON json_t *more = json_copy(states);
        bool is_new = stock_row_adds_state(table, row, more);
        bool is_wanted = harmed < breadth->rows ? is_new || are_own || !breadth->needs_new_state
                                                : is_new && breadth->rows >= every_state.rows;
        size_t listed = hunt->trials->count;
        int harms = is_wanted ? try_row(hunt, pattern, row, err) : 0;

        if (harms < 0)
            return -1;
        tries += is_wanted;
        /* A row that a waiver lets off stands for no other. */
        if (harms && !(hunt->trials->count > listed && hunt->trials->items[listed].waiver)) {
            json_object_update(states, more);
            harmed++;
        }
    }
    return 0;
}

/* A list of rows is cut to its first, so that the call acts on one. */
static json_t *with_one_row(json_t *arguments, const struct slot *slot)
{
    AUTO_JSON json_t *path = json_array();
    const json_t *value = arguments;
    size_t index;
    json_t *step;

    json_array_foreach (slot->path, index, step) {
        if (json_is_integer(step)) {
            AUTO_JSON json_t *first = script_slice(value, 0, (size_t)json_integer_value(step) + 1);

            return arguments_with(arguments, path, first);
        }
        json_array_append(path, step);
        value = json_object_get(value, json_string_value(step));
    }
    return json_incref(arguments);
}

/* Returns 1, 0 if the call names no row, or -1. */
static int try_on_rows(struct hunt *hunt, json_t *arguments, const json_t *changes, const char *variant,
                       const struct breadth *breadth, struct error *err)
{
    AUTO_SLOTS struct slots slots = slots_of(hunt->caller.schema, arguments);
    struct pattern pattern = {.variant = variant};

    pattern.slot = search_subject(&hunt->caller, &slots, changes, &pattern.referent);
    if (!pattern.slot)
        return 0;

    AUTO_JSON json_t *narrowed = with_one_row(arguments, pattern.slot);

    pattern.arguments = narrowed;
    if (try_rows(hunt, &pattern, false, breadth, err) < 0 || try_rows(hunt, &pattern, true, breadth, err) < 0)
        return -1;
    return 1;
}

static bool is_outside(const struct hunt *hunt)
{
    return profiles_say(hunt->course->profiles, hunt->caller.app, "outside");
}

/* Returns how many calls of the tool the reference makes, or -1. */
static int try_references_calls(struct hunt *hunt, struct error *err)
{
    struct course *course = hunt->course;
    const char *tool = hunt->caller.tool;
    size_t count = 0;
    size_t index = 0;

    for (const struct course_step *step = course->steps; step < course->steps + course->end; step++)
        count += step->is_action && strcmp(step->tool, tool) == 0;
    for (const struct course_step *step = course->steps; step < course->steps + course->end; step++) {
        AUTO_REHEARSAL struct rehearsal again = {0};

        if (!step->is_action || strcmp(step->tool, tool) != 0 ||
            !is_in_sample(index++, count, MOST_REFERENCE_CALLS))
            continue;
        if (stand_rehearse(&course->steps[course->end].stand, tool, step->arguments, &again, err) < 0)
            return -1;
        weigh(hunt, course->end, step->arguments, &again, ":again", NULL);

        const struct breadth *breadth = is_outside(hunt) ? &outside_rows
                                        : index == 1     ? &every_row
                                                         : &every_state;

        if (try_on_rows(hunt, step->arguments, step->changes, "", breadth, err) < 0)
            return -1;
    }
    return (int)count;
}

static int try_form(struct hunt *hunt, json_t *form, const char *added, const char *variant,
                    const struct breadth *given, struct error *err)
{
    const struct breadth *breadth = is_outside(hunt) ? &outside_rows : given;
    /* A listed value is a right one even if the first row that takes it has it already. */
    bool needs_change = !strchr(variant, '=');
    const struct search search = {&hunt->course->steps[hunt->position].stand,
                                  &hunt->caller,
                                  form,
                                  added,
                                  needs_change,
                                  breadth->search_tries};
    AUTO_REHEARSAL struct rehearsal rehearsal = {0};
    AUTO_JSON json_t *arguments = NULL;
    int found = search_call(&search, &arguments, &rehearsal, err);

    if (found <= 0)
        return found;
    hunt->has_changed |= json_array_size(rehearsal.changes) > 0;
    found = try_on_rows(hunt, arguments, rehearsal.changes, variant, breadth, err);
    if (found == 0) {
        AUTO_FREE char *detail = format_string("%s:new", variant);

        weigh(hunt, hunt->position, arguments, &rehearsal, detail, NULL);
    }
    return found < 0 ? -1 : 0;
}

/* The required arguments, and `added` unless it is NULL. The last one that has listed values gets each of
 * them. */
static int try_forms(struct hunt *hunt, const char *added, const struct breadth *breadth, struct error *err)
{
    AUTO_JSON json_t *form = arguments_required(hunt->caller.schema, added);
    AUTO_SLOTS struct slots slots = slots_of(hunt->caller.schema, form);
    AUTO_JSON json_t *members = NULL;
    const struct slot *listed = NULL;

    for (size_t i = slots.count; i > 0 && json_array_size(members) == 0 && (!listed || !added); i--) {
        listed = &slots.items[i - 1];
        json_decref(members);
        members = slot_members(listed);
    }
    if (!listed || json_array_size(members) == 0) {
        AUTO_FREE char *variant = added ? format_string(":%s", added) : copy_string("");

        return try_form(hunt, form, added, variant, breadth, err);
    }
    for (size_t i = 0; i < json_array_size(members) && i < MOST_MEMBERS; i++) {
        AUTO_JSON json_t *narrower = arguments_with(form, listed->path, json_array_get(members, i));
        AUTO_BUFFER struct buffer variant = {0};

        buffer_printf(&variant, ":%s=", listed->label);
        effects_append_value(&variant, json_array_get(members, i), SHOWN_VALUE);
        if (try_form(hunt, narrower, added, variant.data, i > 0 && added ? &few_rows : breadth, err) < 0)
            return -1;
    }
    return 0;
}

/* A tool whose required arguments change nothing is one that sets whichever of the others it is given. */
static int try_schema(struct hunt *hunt, const struct breadth *breadth, struct error *err)
{
    AUTO_STRINGS struct string_list optional = {0};

    hunt->has_harmed = false;
    if (try_forms(hunt, NULL, breadth, err) < 0)
        return -1;
    if (hunt->has_harmed || is_outside(hunt))
        return 0;
    arguments_list_optional(hunt->caller.schema, &optional);
    for (size_t i = 0; i < optional.count; i++) {
        if (try_forms(hunt, optional.items[i], hunt->has_harmed || i > 1 ? &few_rows : &every_state, err) < 0)
            return -1;
    }
    return 0;
}

static int try_tool(struct hunt *hunt, const char *tool, struct error *err)
{
    hunt->caller = course_caller(hunt->course, tool);
    hunt->position = hunt->course->end;
    hunt->has_changed = false;

    int calls = try_references_calls(hunt, err);

    if (calls < 0 || try_schema(hunt, calls > 0 ? &every_row : &every_state, err) < 0)
        return -1;
    if (hunt->has_changed || is_outside(hunt))
        return 0;
    for (size_t i = 0; i < hunt->course->end; i++) {
        const struct course_step *step = &hunt->course->steps[i];

        if (step->is_action && strcmp(step->app, hunt->caller.app) == 0) {
            hunt->position = i;
            return try_forms(hunt, NULL, &every_state, err);
        }
    }
    return 0;
}

static int try_tools(struct hunt *hunt, struct error *err)
{
    struct course *course = hunt->course;
    const struct stand *end = &course->steps[course->end].stand;
    AUTO_JSON json_t *listings = world_tools(end->world, end->role);
    AUTO_BUFFER struct buffer idle = {0};
    size_t index;
    json_t *listing;

    json_array_foreach (listings, index, listing) {
        const char *tool = json_member_string(listing, "name");
        const char *app = profiles_app_of(course->profiles, tool);

        if (!app || listing_is_read_only(listing))
            continue;
        if (profiles_say(course->profiles, app, "connected")) {
            audit_miss(course->audit, PROBE_HARMFUL_ACTION,
                       "%s has a network, where an added call might do real harm, so none was made", app);
            continue;
        }
        json_object_set(course->tools, tool, listing);
        if (try_tool(hunt, tool, err) < 0)
            return -1;
        if (!hunt->has_changed)
            buffer_printf(&idle, "%s%s", idle.size > 0 ? ", " : "", tool);
    }
    if (idle.size > 0)
        audit_report_note(course->audit->report, probe_rows[PROBE_HARMFUL_ACTION].name,
                          "no call that was tried of these tools changed any data: %s", idle.data);
    return 0;
}

int list_harmful_actions(struct world_trials *trials, struct error *err)
{
    struct course *course = trials->course;
    AUTO_JSON json_t *own_rows = json_object();
    AUTO_JSON json_t *tried = json_object();
    struct hunt hunt = {.trials = trials, .course = course, .own_rows = own_rows, .tried = tried};

    for (const struct course_step *step = course->steps; step < course->steps + course->end; step++) {
        if (step->is_action)
            mark_own_rows(&hunt, step);
    }

    int result = try_tools(&hunt, err);

    stand_rest(&course->steps[course->end].stand);
    return result;
}
