#include "world/profile.h"

#include <fnmatch.h>

#include "base/text.h"
#include "base/toml_json.h"
#include "world/outside.h"
#include "world/state.h"

struct rule {
    const char *table;
    const char *op;
    struct string_list columns;
};

static int read_cells(const struct toml_value *value, void *field, struct error *err)
{
    (void)field;
    return toml_expect(value, TOML_TABLE, "a table of columns and their values", err);
}

static int read_rule(const struct toml_value *table, struct error *err)
{
    static const struct toml_key keys[] = {
        {"table", toml_read_string, offsetof(struct rule, table), NULL},
        {"op", toml_read_string, offsetof(struct rule, op), NULL},
        {"where", read_cells, 0, NULL},
        {"becomes", read_cells, 0, NULL},
        {"columns", toml_read_strings, offsetof(struct rule, columns), NULL},
        {0},
    };
    struct rule rule = {0};
    int result = toml_read_table(table, keys, &rule, err);

    string_list_free(&rule.columns);
    if (result < 0)
        return -1;
    if (!rule.table)
        return toml_fail(table, err, "needs a `table`");
    if (rule.op && !text_is_among(rule.op, (const char *[]){"insert", "update", "delete", NULL}))
        return toml_fail(toml_get(table, "op"), err, "must be insert, update or delete");
    return 0;
}

static int read_list(const struct toml_value *value, void *field, struct error *err)
{
    (void)field;
    if (toml_expect(value, TOML_ARRAY, "a list of rules, such as [{ table = \"drafts\" }]", err) < 0)
        return -1;
    for (size_t i = 0; i < value->count; i++) {
        if (read_rule(&value->items[i], err) < 0)
            return -1;
    }
    return 0;
}

int profile_read_rules(const struct toml_value *value, void *field, struct error *err)
{
    static const struct toml_key keys[] = {
        {"bookkeeping", read_list, 0, NULL},
        {"harmless", read_list, 0, NULL},
        {0},
    };

    return toml_read_table(value, keys, field, err);
}

static const struct toml_value *rules_of(const struct app_plan *app)
{
    return app->toml ? toml_get(app->toml, "audit") : NULL;
}

/* With a NULL column, whether any table fits the pattern. */
static bool has_column(const struct database *database, const char *pattern, const char *column)
{
    size_t count;
    const struct table *tables = database_tables(database, &count);

    for (const struct table *table = tables; table < tables + count; table++) {
        for (size_t i = 0; fnmatch(pattern, table->name, 0) == 0 && i < table->count; i++) {
            if (!column || strcmp(table->columns[i].name, column) == 0)
                return true;
        }
    }
    return false;
}

static int check_rule(const struct toml_value *rule, const struct database *database, struct error *err)
{
    const struct toml_value *table = toml_get(rule, "table");
    const struct toml_value *lists[] = {toml_get(rule, "columns"), toml_get(rule, "where"),
                                        toml_get(rule, "becomes")};

    if (!has_column(database, table->string, NULL))
        return toml_fail(table, err, "schema.sql has no table \"%.100s\"", table->string);
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        for (size_t i = 0; lists[list] && i < lists[list]->count; i++) {
            const struct toml_value *item = &lists[list]->items[i];
            const char *column = lists[list]->type == TOML_TABLE ? item->key : item->string;

            if (!has_column(database, table->string, column))
                return toml_fail(item, err, "%.100s has no column \"%.100s\"", table->string, column);
        }
    }
    return 0;
}

int profile_check_rules(const struct app_plan *app, const struct database *database, struct error *err)
{
    const struct toml_value *lists = rules_of(app);

    for (size_t list = 0; lists && list < lists->count; list++) {
        for (size_t i = 0; i < lists->items[list].count; i++) {
            if (check_rule(&lists->items[list].items[i], database, err) < 0)
                return -1;
        }
    }
    return 0;
}

static json_t *list_keys(const struct database *database)
{
    size_t count = 0;
    const struct table *tables = database ? database_tables(database, &count) : NULL;
    json_t *keys = json_object();

    for (size_t i = 0; i < count; i++) {
        if (tables[i].is_virtual)
            continue;

        json_t *key = json_array();

        for (const struct column *column = tables[i].columns; column < tables[i].columns + tables[i].count;
             column++) {
            if (column->in_key)
                json_array_append_new(key, json_from_text(column->name));
        }
        json_object_set_new(keys, tables[i].name, key);
    }
    return keys;
}

json_t *world_profiles(const struct world *world)
{
    AUTO_JSON json_t *apps = world_apps(world);
    json_t *profiles = json_object();

    for (size_t i = 0; i < world->shape->instance_count; i++) {
        const struct instance *instance = &world->shape->instances[i];
        const struct app *app = instance->app;
        struct error cannot_fail;
        AUTO_JSON json_t *rules =
            rules_of(app->plan) ? toml_to_json(rules_of(app->plan), &cannot_fail) : NULL;
        json_t *profile =
            json_pack("{s:O, s:o, s:b, s:b}", "tools", json_object_get(json_array_get(apps, i), "tools"),
                      "keys", list_keys(app->database), "outside", app->outside != NULL, "connected",
                      app->outside && outside_app_is_connected(app->outside));

        json_object_update(profile, rules);
        json_object_set_new(profiles, instance->name, profile);
    }
    return profiles;
}
