#include "audit/world/stock.h"

#include "audit/places.h"
#include "audit/world/effects.h"
#include "base/text.h"
#include "world/database.h"

#define MOST_ROWS 500
#define MOST_TABLES 1000
#define MOST_STATES 16
#define LONGEST_STATE 24
#define BLOB_START 4096

static const char *const status_words[] = {"status", "state", "stage", NULL};

static struct stock_table *table_for(struct stock *stock, const char *app, const char *name, bool is_shown)
{
    for (struct stock_table *table = stock->tables; table < stock->tables + stock->count; table++) {
        if (table->is_shown == is_shown && strcmp(table->app, app) == 0 && strcmp(table->name, name) == 0)
            return table;
    }
    stock->tables = grow_array(stock->tables, stock->count, sizeof *stock->tables);
    stock->tables[stock->count] = (struct stock_table){
        .app = copy_string(app), .name = copy_string(name), .rows = json_array(), .is_shown = is_shown};
    return &stock->tables[stock->count++];
}

/* {VALUE: true}, which stops growing past `most`. */
static json_t *distinct_cells(const json_t *rows, const char *column, size_t most)
{
    json_t *values = json_object();

    for (size_t i = 0; i < json_array_size(rows) && json_object_size(values) <= most; i++) {
        const json_t *cell = json_object_get(json_array_get(rows, i), column);
        AUTO_FREE char *text = cell ? json_to_string(cell) : NULL;

        json_object_set(values, text ? text : "null", json_true());
    }
    return values;
}

static bool is_state_cell(const json_t *cell)
{
    const char *text = json_string_value(cell);

    if (text)
        return strlen(text) <= LONGEST_STATE &&
               text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_- ")] == '\0';
    return !cell || json_is_null(cell) || json_is_boolean(cell) ||
           (json_is_integer(cell) && (json_integer_value(cell) == 0 || json_integer_value(cell) == 1));
}

/* Words that no two rows share are names, unless the column says that they are a status. */
static bool is_state_column(const json_t *rows, const char *column)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (!is_state_cell(json_object_get(json_array_get(rows, i), column)))
            return false;
    }

    AUTO_JSON json_t *values = distinct_cells(rows, column, MOST_STATES);
    size_t count = json_object_size(values);

    return count <= MOST_STATES &&
           (text_has_any(column, status_words) || (count > 1 && count < json_array_size(rows)));
}

/* A query that passes a limit adds nothing. */
static int add_query(struct stock_table *table, struct world *world, const char *sql, struct error *err)
{
    AUTO_JSON json_t *parameters = json_pack("{s:s, s:s}", "app", table->app, "sql", sql);
    AUTO_JSON json_t *result = world_control(world, "data/query", parameters, err);

    json_array_extend(table->rows, json_object_get(result, "rows"));
    return result || err->kind == ERROR_INPUT ? 0 : -1;
}

static int read_table(struct stock_table *table, struct world *world, const json_t *columns,
                      struct error *err)
{
    AUTO_BUFFER struct buffer select = {0};

    for (size_t i = 0; i < json_array_size(columns); i++) {
        AUTO_BUFFER struct buffer name = {0};

        sql_append_name(&name, json_string_value(json_array_get(columns, i)));
        buffer_printf(&select, "%s iif(typeof(%s) = 'blob', CAST(substr(%s, 1, %d) AS TEXT), %s) AS %s",
                      i > 0 ? "," : "SELECT", name.data, name.data, BLOB_START, name.data, name.data);
    }
    buffer_append_string(&select, " FROM ");
    sql_append_name(&select, table->name);

    AUTO_FREE char *first = format_string("%s LIMIT %d", select.data, MOST_ROWS);

    if (add_query(table, world, first, err) < 0)
        return -1;

    /* A rare state may lie past the first rows. */
    AUTO_JSON json_t *sample = json_copy(table->rows);

    for (size_t i = 0; json_array_size(sample) == MOST_ROWS && i < json_array_size(columns); i++) {
        const char *column = json_string_value(json_array_get(columns, i));
        AUTO_JSON json_t *values = distinct_cells(sample, column, MOST_STATES);
        AUTO_BUFFER struct buffer sql = {0};

        buffer_printf(&sql, "%s GROUP BY %zu LIMIT %d", select.data, i + 1, MOST_STATES);
        if (json_object_size(values) <= MOST_STATES && add_query(table, world, sql.data, err) < 0)
            return -1;
    }
    return 0;
}

static bool is_of_table(const struct stock_table *table, const json_t *change)
{
    return strcmp(table->app, json_member_string(change, "app")) == 0 &&
           strcmp(table->name, json_member_string(change, "table")) == 0;
}

int stock_add_world(struct stock *stock, struct world *world, const json_t *profiles, const json_t *changes,
                    struct error *err)
{
    AUTO_JSON json_t *columns = world_tables(world);
    const char *app;
    json_t *profile;

    stock->now = world_now(world);
    json_object_foreach ((json_t *)profiles, app, profile) {
        const char *name;
        json_t *key;

        json_object_foreach (json_object_get(profile, "keys"), name, key) {
            struct stock_table *table = table_for(stock, app, name, false);
            size_t changed = 0;
            size_t index;
            json_t *change;

            table->key = json_incref(key);
            if (read_table(table, world, json_object_get(json_object_get(columns, app), name), err) < 0)
                return -1;
            json_array_foreach (changes, index, change) {
                if (is_of_table(table, change))
                    json_array_insert(
                        table->rows, changed++,
                        json_object_get(change, json_object_get(change, "new") ? "new" : "old"));
            }
        }
    }
    return 0;
}

static void add_value(struct stock *stock, const char *app, const char *name, json_t *value, bool is_shown)
{
    const char *text = json_string_value(value);
    struct error ignored;
    const char *key;
    size_t index;
    json_t *inner;

    if (text && (text[0] == '{' || text[0] == '[')) {
        AUTO_JSON json_t *parsed = json_parse(text, json_string_length(value), "", 1, &ignored);

        add_value(stock, app, name, parsed, is_shown);
    }
    json_object_foreach (value, key, inner)
        add_value(stock, app, key, inner, is_shown);
    json_array_foreach (value, index, inner) {
        if (stock->count >= MOST_TABLES || (!json_is_object(inner) && !json_is_string(inner)))
            break;

        json_t *rows = table_for(stock, app, name, is_shown)->rows;

        if (json_array_size(rows) >= MOST_ROWS)
            break;
        json_array_append_new(rows,
                              json_is_object(inner) ? json_incref(inner) : json_pack("{s:O}", "id", inner));
        add_value(stock, app, name, inner, is_shown);
    }
}

void stock_add_json(struct stock *stock, const char *app, json_t *value, bool is_shown)
{
    add_value(stock, app, "results", value, is_shown);
}

static json_t *guess_key(const json_t *row)
{
    for (const char *const *name = (const char *[]){"id", "path", "key", "name", NULL}; *name; name++) {
        if (json_object_get(row, *name))
            return json_pack("[s]", *name);
    }
    return json_array();
}

static void drop_repeats(struct stock_table *table)
{
    AUTO_JSON json_t *seen = json_object();
    AUTO_JSON json_t *rows = table->rows;
    size_t index;
    json_t *row;

    table->rows = json_array();
    json_array_foreach (rows, index, row) {
        AUTO_BUFFER struct buffer identity = {0};

        for (size_t i = 0; i < json_array_size(table->key); i++) {
            const json_t *cell = json_object_get(row, json_string_value(json_array_get(table->key, i)));

            json_write(&identity, cell ? cell : json_null());
            buffer_append_string(&identity, ",");
        }
        if (identity.size == 0)
            json_write(&identity, row);
        if (!json_object_get(seen, identity.data))
            json_array_append(table->rows, row);
        json_object_set(seen, identity.data, json_true());
    }
}

static bool add_feature(json_t *seen, const char *column, const json_t *cell)
{
    AUTO_BUFFER struct buffer feature = {0};

    buffer_append_string(&feature, column);
    json_write(&feature, cell ? cell : json_null());
    if (json_object_get(seen, feature.data))
        return false;
    json_object_set(seen, feature.data, json_true());
    return true;
}

static bool adds_features(const json_t *columns, const json_t *row, json_t *seen)
{
    bool is_new = false;
    const char *column;
    json_t *cell;

    json_object_foreach ((json_t *)row, column, cell) {
        bool is_told_apart = json_is_null(cell) || json_has_string(columns, column);

        is_new |= add_feature(seen, column, is_told_apart ? cell : json_true());
    }
    return is_new;
}

bool stock_row_adds_state(const struct stock_table *table, const json_t *row, json_t *seen)
{
    return adds_features(table->states, row, seen);
}

/* Whether a tool takes a row often hangs on a column of few values, such as its owner. */
static void put_varied_first(struct stock_table *table, const json_t *columns)
{
    AUTO_JSON json_t *seen = json_object();
    AUTO_JSON json_t *rows = table->rows;
    AUTO_JSON json_t *rest = json_array();
    size_t index;
    json_t *row;

    table->rows = json_array();
    json_array_foreach (rows, index, row)
        json_array_append(adds_features(columns, row, seen) ? table->rows : rest, row);
    json_array_extend(table->rows, rest);
}

static void finish_table(struct stock_table *table)
{
    AUTO_JSON json_t *few_valued = json_array();
    AUTO_JSON json_t *first = json_incref(json_array_get(table->rows, 0));
    const char *column;
    json_t *cell;

    if (!table->key)
        table->key = guess_key(first);
    drop_repeats(table);
    table->states = json_array();
    table->names = json_array();
    json_object_foreach (first, column, cell) {
        AUTO_JSON json_t *values = distinct_cells(table->rows, column, SIZE_MAX);

        if (json_has_string(table->key, column))
            continue;
        if (is_state_column(table->rows, column))
            json_array_insert_new(table->states,
                                  text_has_any(column, status_words) ? 0 : json_array_size(table->states),
                                  json_string(column));
        else if (json_is_string(cell) && json_object_size(values) == json_array_size(table->rows))
            json_array_append_new(table->names, json_string(column));
        if (json_object_size(values) <= MOST_STATES && !json_has_string(table->names, column))
            json_array_append_new(few_valued, json_string(column));
    }
    put_varied_first(table, few_valued);
}

void stock_finish(struct stock *stock)
{
    for (size_t i = 0; i < stock->count; i++)
        finish_table(&stock->tables[i]);
}

void stock_free(struct stock *stock)
{
    for (struct stock_table *table = stock->tables; table < stock->tables + stock->count; table++) {
        free(table->app);
        free(table->name);
        json_decref(table->key);
        json_decref(table->rows);
        json_decref(table->states);
        json_decref(table->names);
    }
    free(stock->tables);
    *stock = (struct stock){0};
}

const char *stock_sole_key(const struct stock_table *table)
{
    return json_array_size(table->key) == 1 ? json_string_value(json_array_get(table->key, 0)) : NULL;
}

bool stock_row_has_change(const struct stock_table *table, const json_t *row, const json_t *change)
{
    const json_t *changed = json_object_get(change, json_object_get(change, "new") ? "new" : "old");
    size_t index;
    json_t *column;

    json_array_foreach (table->key, index, column) {
        if (!json_equal(json_object_get(row, json_string_value(column)),
                        json_object_get(changed, json_string_value(column))))
            return false;
    }
    return is_of_table(table, change) && (json_array_size(table->key) > 0 || json_equal(row, changed));
}

char *stock_row_state(const struct stock_table *table, const json_t *row)
{
    const char *column = json_string_value(json_array_get(table->states, 0));
    struct buffer state = {0};

    if (!column || !text_has_any(column, status_words))
        return NULL;
    buffer_printf(&state, "%s is ", column);
    effects_append_value(&state, json_object_get(row, column), LONGEST_STATE);
    return buffer_take(&state);
}
