#include "audit/world/search.h"

#include "audit/places.h"

/* A refusal that stays the same this often has nothing to do with the values. */
#define MOST_REPEATS 10

struct blank {
    const struct slot *slot;
    json_t *values;
    size_t pick;
};

struct blanks {
    struct blank *items;
    size_t count;
};

static void blanks_free(struct blanks *blanks)
{
    for (size_t i = 0; i < blanks->count; i++)
        json_decref(blanks->items[i].values);
    free(blanks->items);
}

static json_t *value_of(const struct blank *blank)
{
    return json_array_get(blank->values, blank->pick % json_array_size(blank->values));
}

static json_t *fill(json_t *form, const struct blanks *blanks)
{
    json_t *arguments = json_incref(form);

    for (const struct blank *blank = blanks->items; blank < blanks->items + blanks->count; blank++) {
        AUTO_JSON json_t *earlier = arguments;

        arguments = arguments_with(earlier, blank->slot->path, value_of(blank));
    }
    return arguments;
}

/* How likely it is that the call came to nothing because of this value, from 0. */
static int suspect(const struct search *search, const struct blank *blank, const struct rehearsal *rehearsal)
{
    const json_t *value = value_of(blank);
    AUTO_FREE char *text =
        json_is_string(value) ? copy_string(json_string_value(value)) : json_to_string(value);
    const char *member = json_string_value(json_array_get(blank->slot->path, 0));

    if (json_array_size(blank->values) < 2)
        return 0;
    if (!rehearsal->succeeded && text_has_word(rehearsal->reply, text))
        return slot_is_prose(blank->slot) ? 3 : 4;
    if (rehearsal->succeeded ? search->added && strcmp(member, search->added) == 0
                             : text_has_word(rehearsal->reply, blank->slot->name))
        return 3;
    return slot_is_prose(blank->slot) ? 1 : 2;
}

/* Equal suspects take turns. Returns false when there is nothing left to vary. */
static bool advance(const struct search *search, struct blanks *blanks, const struct rehearsal *rehearsal,
                    size_t turn)
{
    struct blank *worst = NULL;
    int most = 0;

    for (size_t i = 0; i < blanks->count; i++) {
        struct blank *blank = &blanks->items[(i + turn) % blanks->count];
        int suspicion =
            blank->pick < 2 * json_array_size(blank->values) ? suspect(search, blank, rehearsal) : 0;

        if (suspicion > most) {
            worst = blank;
            most = suspicion;
        }
    }
    return worst && ++worst->pick > 0;
}

int search_call(const struct search *search, json_t **arguments, struct rehearsal *rehearsal,
                struct error *err)
{
    AUTO_SLOTS struct slots slots = slots_of(search->caller->schema, search->form);
    AUTO(blanks_free) struct blanks blanks = {allocate((slots.count + 1) * sizeof *blanks.items), 0};
    AUTO_FREE char *last_reply = NULL;
    size_t repeats = 0;

    for (const struct slot *slot = slots.items; slot < slots.items + slots.count; slot++) {
        if (json_is_null(slot->value))
            blanks.items[blanks.count++] = (struct blank){slot, values_to_fill(search->caller, slot), 0};
    }
    for (size_t turn = 0; turn < search->most_tries && repeats < MOST_REPEATS; turn++) {
        AUTO_JSON json_t *filled = fill(search->form, &blanks);

        if (stand_rehearse(search->stand, search->caller->tool, filled, rehearsal, err) < 0)
            return -1;
        if (rehearsal->succeeded && (!search->needs_change || json_array_size(rehearsal->changes) > 0)) {
            values_learn(search->caller, filled);
            *arguments = take_pointer(&filled);
            return 1;
        }
        repeats = last_reply && strcmp(last_reply, rehearsal->reply) == 0 ? repeats + 1 : 0;
        free(last_reply);
        last_reply = copy_string(rehearsal->reply);
        if (!advance(search, &blanks, rehearsal, turn))
            break;
    }
    return 0;
}

/* A row that the call changed settles which table a number is an id of. */
static bool find_changed_row(const struct caller *caller, const json_t *value, const json_t *changes,
                             struct referent *referent)
{
    const struct stock *stock = caller->stock;
    size_t index;
    json_t *change;

    json_array_foreach (changes, index, change) {
        const json_t *old = json_object_get(change, "old");

        for (const struct stock_table *table = stock->tables; old && table < stock->tables + stock->count;
             table++) {
            const char *key = stock_sole_key(table);

            if (key && json_equal(json_object_get(old, key), value) &&
                stock_row_has_change(table, old, change)) {
                *referent = (struct referent){.table = table, .column = key, .row = old};
                return true;
            }
        }
    }
    return false;
}

const struct slot *search_subject(const struct caller *caller, const struct slots *slots,
                                  const json_t *changes, struct referent *referent)
{
    for (const struct slot *slot = slots->items; slot < slots->items + slots->count; slot++) {
        if (!slot_is_leaf(slot) || slot_is_prose(slot) || json_object_get(slot->schema, "enum"))
            continue;
        *referent = referent_find(caller, slot, slot->value);
        if (find_changed_row(caller, slot->value, changes, referent) || referent->table)
            return slot;
    }
    return NULL;
}
