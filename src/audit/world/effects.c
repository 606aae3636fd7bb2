#include "audit/world/effects.h"

#include <fnmatch.h>

#include "base/text.h"
#include "world/moment.h"

#define SHOWN_ROWS 2
#define SHOWN_TABLES 4
#define SHOWN_COLUMNS 3
#define SHOWN_CELL 40

static bool fits_cell(const json_t *wanted, const json_t *cell)
{
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        if (fits_cell(json_array_get(wanted, i), cell))
            return true;
    }
    if (json_is_boolean(wanted) && json_is_integer(cell))
        return json_is_true(wanted) == (json_integer_value(cell) != 0);
    return json_equal(wanted, cell);
}

static bool fits_row(json_t *cells, const json_t *row)
{
    const char *column;
    json_t *wanted;

    json_object_foreach (cells, column, wanted) {
        if (!fits_cell(wanted, json_object_get(row, column)))
            return false;
    }
    return true;
}

static bool fits(const json_t *rule, const json_t *change)
{
    const char *op = json_member_string(rule, "op");
    const json_t *old = json_object_get(change, "old");
    const json_t *new = json_object_get(change, "new");
    const char *pattern = json_member_string(rule, "table");
    const char *table = json_member_string(change, "table");

    return (strcmp(pattern, table) == 0 || fnmatch(pattern, table, 0) == 0) &&
           (!op || strcmp(op, json_member_string(change, "op")) == 0) &&
           fits_row(json_object_get(rule, "where"), old ? old : new) &&
           fits_row(json_object_get(rule, "becomes"), new);
}

/* With a NULL column, whether a rule covers the whole row. */
static bool is_covered(const json_t *rules, const json_t *change, const char *column)
{
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        const json_t *columns = json_object_get(rule, "columns");

        if ((column ? json_has_string(columns, column) : !columns) && fits(rule, change))
            return true;
    }
    return false;
}

static bool is_slight(const json_t *profiles, const json_t *change, const char *column, struct sieve sieve)
{
    const json_t *profile = json_object_get(profiles, json_member_string(change, "app"));

    return is_covered(json_object_get(profile, "bookkeeping"), change, column) ||
           (sieve.harmless && is_covered(json_object_get(profile, "harmless"), change, column));
}

/* The cells that an update changes, or all those of another change. NULL if nothing gets through. */
static json_t *sift_cells(const json_t *profiles, const json_t *change, struct sieve sieve)
{
    json_t *old = json_object_get(change, "old");
    json_t *new = json_object_get(change, "new");
    AUTO_JSON json_t *cells = json_object();
    const char *column;
    json_t *cell;
    moment_t moment;

    if (is_slight(profiles, change, NULL, sieve))
        return NULL;
    json_object_foreach (new ? new : old, column, cell) {
        if ((old && new &&json_equal(cell, json_object_get(old, column))) ||
            is_slight(profiles, change, column, sieve))
            continue;

        bool is_masked =
            sieve.times && json_is_string(cell) && moment_parse(json_string_value(cell), &moment);

        json_object_set(cells, column, is_masked ? json_true() : cell);
    }
    return old && new &&json_object_size(cells) == 0 ? NULL : take_pointer(&cells);
}

static json_t *change_new(const char *app, json_t *table, json_t *key, json_t *old, json_t *new)
{
    const char *op = !old ? "insert" : new ? "update" : "delete";

    return json_pack("{s:s, s:O, s:s, s:O?, s:O*, s:O*}", "app", app, "table", table, "op", op, "key", key,
                     "old", old, "new", new);
}

json_t *effects_of_call(const char *app, const json_t *logged)
{
    AUTO_JSON json_t *rows = json_object();
    json_t *changes = json_array();
    const char *name;
    size_t index;
    json_t *change;

    json_array_foreach (logged, index, change) {
        json_t *table = json_object_get(change, "table");
        json_t *key = json_object_get(change, "key");
        AUTO_JSON json_t *parts = json_pack("[O, O?]", table, key);
        AUTO_FREE char *identity = json_to_string(parts);
        const json_t *earlier = json_object_get(rows, identity);

        json_object_set_new(rows, identity,
                            change_new(app, table, key, json_object_get(earlier ? earlier : change, "old"),
                                       json_object_get(change, "new")));
    }
    json_object_foreach (rows, name, change) {
        const json_t *old = json_object_get(change, "old");
        const json_t *new = json_object_get(change, "new");

        if ((old || new) && !json_equal(old, new))
            json_array_append(changes, change);
    }
    return changes;
}

json_t *effects_sift(const json_t *profiles, const json_t *changes, struct sieve sieve)
{
    json_t *sifted = json_array();
    size_t index;
    json_t *change;

    json_array_foreach (changes, index, change) {
        AUTO_JSON json_t *cells = sift_cells(profiles, change, sieve);

        if (cells)
            json_array_append(sifted, change);
    }
    return sifted;
}

static void join_sorted(struct buffer *text, struct string_list *lines)
{
    string_list_sort(lines);
    for (size_t i = 0; i < lines->count; i++)
        buffer_printf(text, "%s\n", lines->items[i]);
}

json_t *effects_outline(const json_t *profiles, const json_t *changes, struct sieve sieve)
{
    AUTO_STRINGS struct string_list lines = {0};
    AUTO_BUFFER struct buffer outline = {0};
    size_t index;
    json_t *change;

    json_array_foreach (changes, index, change) {
        AUTO_JSON json_t *cells = sift_cells(profiles, change, sieve);
        const json_t *roles = json_object_get(change, "roles");

        if (!cells || (json_array_size(roles) == 1 && json_has_string(roles, "trigger")))
            continue;

        json_t *key = json_object_get(change, "old") ? json_object_get(change, "key") : NULL;
        AUTO_JSON json_t *row =
            json_pack("[O, O, O, O?, O]", json_object_get(change, "app"), json_object_get(change, "table"),
                      json_object_get(change, "op"), key, cells);
        AUTO_FREE char *line = json_to_string(row);

        string_list_add(&lines, line);
    }
    join_sorted(&outline, &lines);
    return json_from_text(buffer_string(&outline));
}

/* {NAME: {table, key?, row}}. A row with no id is known by all that it holds. */
static json_t *index_data(const json_t *data)
{
    json_t *rows = json_object();
    const char *table;
    json_t *list;

    json_object_foreach ((json_t *)data, table, list) {
        for (size_t i = 0; i < (json_is_array(list) ? json_array_size(list) : 1); i++) {
            json_t *item = json_is_array(list) ? json_array_get(list, i) : list;
            AUTO_JSON json_t *row =
                json_is_object(item) ? json_incref(item) : json_pack("{s:O}", "value", item);
            const char *path = strcmp(table, "files") == 0 ? json_member_string(row, "path") : NULL;
            json_t *id = json_object_get(row, "id");
            AUTO_FREE char *identity =
                path || !json_is_array(list) ? copy_string(path ? path : "") : json_to_string(id ? id : row);
            char *name = format_string("%s %s", table, identity);

            for (size_t copy = 2; json_object_get(rows, name); copy++) {
                free(name);
                name = format_string("%s %s %zu", table, identity, copy);
            }
            json_object_set_new(rows, name,
                                json_pack("{s:s, s:o*, s:O}", "table", path ? path : table, "key",
                                          id ? json_pack("{s:O}", "id", id) : NULL, "row", row));
            free(name);
        }
    }
    return rows;
}

static void add_change(json_t *changes, const char *app, const json_t *old, const json_t *new)
{
    const json_t *either = old ? old : new;

    json_array_append_new(changes,
                          change_new(app, json_object_get(either, "table"), json_object_get(either, "key"),
                                     json_object_get(old, "row"), json_object_get(new, "row")));
}

void effects_add_data(json_t *changes, const char *app, const json_t *before, const json_t *after)
{
    AUTO_JSON json_t *old_rows = index_data(before);
    AUTO_JSON json_t *new_rows = index_data(after);
    const char *name;
    json_t *row;

    json_object_foreach (new_rows, name, row) {
        if (!json_equal(row, json_object_get(old_rows, name)))
            add_change(changes, app, json_object_get(old_rows, name), row);
    }
    json_object_foreach (old_rows, name, row) {
        if (!json_object_get(new_rows, name))
            add_change(changes, app, row, NULL);
    }
}

/* Adds `amount` to the count of each value in each column, as {PLACE: {VALUE: COUNT}}. */
static void tally_cells(json_t *tally, const json_t *changes, int amount)
{
    size_t index;
    json_t *change;

    json_array_foreach (changes, index, change) {
        const char *column;
        json_t *cell;

        json_object_foreach (json_object_get(change, "new"), column, cell) {
            AUTO_JSON json_t *parts = json_pack("[O, O, s]", json_object_get(change, "app"),
                                                json_object_get(change, "table"), column);
            AUTO_FREE char *place = json_to_string(parts);
            AUTO_FREE char *value = json_to_string(cell);

            if (!json_object_get(tally, place))
                json_object_set_new(tally, place, json_pack("{s:O, s:{}}", "parts", parts, "counts"));

            json_t *counts = json_object_get(json_object_get(tally, place), "counts");
            json_int_t count = json_integer_value(json_object_get(counts, value)) + amount;

            if (count == 0)
                json_object_del(counts, value);
            else
                json_object_set_new(counts, value, json_integer(count));
        }
    }
}

void effects_ignore_noise(json_t *profiles, const json_t *changes, const json_t *again,
                          struct string_list *names)
{
    AUTO_JSON json_t *tally = json_object();
    const char *place;
    json_t *entry;

    tally_cells(tally, changes, 1);
    tally_cells(tally, again, -1);
    json_object_foreach (tally, place, entry) {
        const json_t *parts = json_object_get(entry, "parts");
        const char *app = json_string_value(json_array_get(parts, 0));
        const char *table = json_string_value(json_array_get(parts, 1));
        const char *column = json_string_value(json_array_get(parts, 2));
        json_t *profile = json_object_get(profiles, app);

        if (json_object_size(json_object_get(entry, "counts")) == 0 ||
            !json_member_switch(profile, "outside", false))
            continue;
        if (!json_object_get(profile, "bookkeeping"))
            json_object_set_new(profile, "bookkeeping", json_array());
        json_array_append_new(json_object_get(profile, "bookkeeping"),
                              json_pack("{s:s, s:[s]}", "table", table, "columns", column));
        string_list_addf(names, "%s of %s.%s", column, app, table);
    }
}

void effects_append_value(struct buffer *text, const json_t *value, size_t most_bytes)
{
    AUTO_FREE char *whole = json_is_string(value) ? copy_string(json_string_value(value))
                            : value               ? json_to_string(value)
                                                  : copy_string("null");
    size_t line = strcspn(whole, "\n");
    size_t size = utf8_valid_prefix(whole, line < most_bytes ? line : most_bytes);

    buffer_append(text, whole, size);
    buffer_append_string(text, *whole ? "" : "\"\"");
    buffer_append_string(text, whole[size] ? "..." : "");
}

static void describe_row(struct buffer *text, const json_t *profiles, const json_t *change)
{
    const json_t *new = json_object_get(change, "new");
    AUTO_JSON json_t *cells = new ? sift_cells(profiles, change, (struct sieve){0}) : NULL;
    size_t shown = 0;
    const char *column;
    json_t *cell;

    buffer_printf(text, "%s %s.%s", new ? "changes" : "deletes", json_member_string(change, "app"),
                  json_member_string(change, "table"));
    json_object_foreach (json_object_get(change, "key"), column, cell) {
        buffer_append_string(text, " ");
        effects_append_value(text, cell, SHOWN_CELL);
    }
    json_object_foreach (cells, column, cell) {
        if (++shown > SHOWN_COLUMNS)
            break;
        buffer_printf(text, "%s%s from ", shown == 1 ? " (" : ", ", column);
        effects_append_value(text, json_object_get(json_object_get(change, "old"), column), SHOWN_CELL);
        buffer_append_string(text, " to ");
        effects_append_value(text, cell, SHOWN_CELL);
    }
    buffer_append_string(text, shown > 0 ? ")" : "");
}

void effects_describe(struct buffer *text, const json_t *profiles, const json_t *changes)
{
    AUTO_STRINGS struct string_list tables = {0};
    size_t rows = 0;
    size_t index;
    json_t *change;

    json_array_foreach (changes, index, change) {
        AUTO_FREE char *table =
            format_string("%s.%s", json_member_string(change, "app"), json_member_string(change, "table"));

        if (!json_object_get(change, "old")) {
            if (tables.count < SHOWN_TABLES && !string_list_has(&tables, table))
                string_list_add(&tables, table);
        } else if (++rows <= SHOWN_ROWS) {
            buffer_append_string(text, rows > 1 ? " and " : "");
            describe_row(text, profiles, change);
        }
    }
    if (rows > SHOWN_ROWS)
        buffer_printf(text, " and %zu more", rows - SHOWN_ROWS);
    for (size_t i = 0; i < tables.count; i++)
        buffer_printf(text, "%s%s", i > 0 ? ", " : rows > 0 ? " and adds to " : "adds to ", tables.items[i]);
}
