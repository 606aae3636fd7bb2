#include "world/outside.h"
#include "world/rules.h"

struct world *world_allocate(struct shape *shape, uint64_t seed)
{
    struct world *world = allocate(sizeof *world + shape->instance_count * sizeof *world->holdings);

    shape->references++;
    world->shape = shape;
    world->holdings = (struct holding *)(world + 1);
    world->seed = seed;
    return world;
}

static int copy_holding(struct holding *copy, const struct holding *source, struct error *err)
{
    *copy = (struct holding){pages_share(source->pages), pages_share(source->start), source->dice, NULL};
    if (source->outside)
        copy->outside = outside_fork(source->outside, err);
    return source->outside && !copy->outside ? -1 : 0;
}

static int make_rules(struct shape *shape, struct error *err)
{
    struct rules *rules = rules_new(shape, shape->plan->rules, 0, err);

    /* Another fiber may have made them meanwhile. */
    if (shape->rules)
        rules_free(rules);
    else
        shape->rules = rules;
    return rules ? 0 : -1;
}

struct world *world_new(struct shape *shape, uint64_t seed, struct error *err)
{
    if (!shape->rules && make_rules(shape, err) < 0)
        return NULL;

    struct world *world = world_allocate(shape, seed);
    int result = 0;

    world->rules = rules_start(shape->rules, seed);
    for (size_t i = 0; result == 0 && i < shape->instance_count; i++) {
        const struct instance *instance = &shape->instances[i];
        const struct holding built = {instance->built, instance->built, dice_new(seed, instance->name),
                                      instance->built_outside};

        result = copy_holding(&world->holdings[i], &built, err);
    }
    if (result == 0)
        return world;
    world_free(world);
    return NULL;
}

struct world *world_start(struct world *built, uint64_t seed, struct error *err)
{
    return world_new(built->shape, seed, err);
}

struct world *world_fork(struct world *source, struct error *err)
{
    AUTO_TURN struct turn turn = {0};

    if (turn_take(&turn, source, err) < 0)
        return NULL;

    struct world *world = world_allocate(source->shape, source->seed);

    world->rules = rules_copy(source->rules);
    world->log = log_share(source->log);
    world->start_number = source->start_number;
    for (size_t i = 0; i < source->shape->instance_count; i++) {
        if (copy_holding(&world->holdings[i], &source->holdings[i], err) < 0) {
            world_free(world);
            return NULL;
        }
    }
    return world;
}

void world_free(struct world *world)
{
    if (!world)
        return;
    for (size_t i = 0; i < world->shape->instance_count; i++) {
        outside_free(world->holdings[i].outside);
        pages_release(world->holdings[i].pages);
        pages_release(world->holdings[i].start);
    }
    rules_free(world->rules);
    log_release(world->log);
    shape_release(world->shape);
    free(world);
}

void world_mark_start(struct world *world)
{
    for (size_t i = 0; i < world->shape->instance_count; i++) {
        pages_release(world->holdings[i].start);
        world->holdings[i].start = pages_share(world->holdings[i].pages);
    }
    world->start_number = world->log ? world->log->number : 0;
}

const struct world_plan *world_plan_of(const struct world *world)
{
    return world->shape->plan;
}

moment_t world_now(const struct world *world)
{
    return rules_now(world->rules);
}

bool world_has_outside_apps(const struct world *world)
{
    for (size_t i = 0; i < world->shape->instance_count; i++) {
        if (world->holdings[i].outside)
            return true;
    }
    return false;
}

int world_check_servers(const struct world *world, struct error *err)
{
    for (size_t i = 0; i < world->shape->instance_count; i++) {
        if (world->holdings[i].outside && outside_check_outage(world->holdings[i].outside, err) < 0)
            return -1;
    }
    return 0;
}

json_t *world_apps(const struct world *world)
{
    const struct shape *shape = world->shape;
    json_t *apps = json_array();

    for (size_t i = 0; i < shape->instance_count; i++) {
        const struct app *app = shape->instances[i].app;

        json_array_append_new(apps,
                              json_pack("{s:s, s:o, s:s, s:b, s:[]}", "name", shape->instances[i].name, "app",
                                        json_from_text(app->plan->name), "description",
                                        app->plan->description, "outside", app->outside != NULL, "tools"));
    }
    for (size_t i = 0; i < shape->tool_count; i++)
        json_array_append_new(json_object_get(json_array_get(apps, shape->tools[i].instance), "tools"),
                              json_string(shape->tools[i].name));
    return apps;
}

static json_t *describe_tables(const struct database *database)
{
    size_t count;
    const struct table *tables = database_tables(database, &count);
    json_t *described = json_object();

    for (const struct table *table = tables; table < tables + count; table++) {
        json_t *columns = json_array();

        for (size_t i = 0; i < table->count; i++)
            json_array_append_new(columns, json_from_text(table->columns[i].name));
        json_object_set_new(described, table->name, columns);
    }
    return described;
}

json_t *world_tables(const struct world *world)
{
    const struct shape *shape = world->shape;
    json_t *tables = json_object();

    for (size_t i = 0; i < shape->instance_count; i++) {
        const struct database *database = shape->instances[i].app->database;

        if (database)
            json_object_set_new(tables, shape->instances[i].name, describe_tables(database));
    }
    return tables;
}

void world_roles(const struct world *world, struct string_list *names)
{
    rules_roles(world->rules, names);
}

json_t *world_tools(const struct world *world, const char *role)
{
    json_t *listings = json_array();

    for (size_t i = 0; i < world->shape->tool_count; i++) {
        if (rules_allow(world->rules, role, &world->shape->tools[i]))
            json_array_append(listings, world->shape->tools[i].listing);
    }
    rules_list_tools(world->rules, role, listings);
    return listings;
}

uint64_t world_change_count(const struct world *world)
{
    return world->log ? world->log->changes_so_far : 0;
}
