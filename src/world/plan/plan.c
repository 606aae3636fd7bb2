/* Makes, hashes and frees a world's plan. */
#include <string.h>

#include "world/plan/reader.h"
#include "world/rules.h"

struct world_plan *plan_new(const char *name)
{
    struct world_plan *plan = allocate(sizeof *plan);

    plan->name = copy_string(name);
    plan->references = 1;
    return plan;
}

void plan_include(struct world_plan *plan, struct world_plan *included)
{
    plan->includes = grow_array(plan->includes, plan->include_count, sizeof *plan->includes);
    plan->includes[plan->include_count++] = included;
    plan->needs_sandboxes |= included->needs_sandboxes;
    if (plan->depth <= included->depth)
        plan->depth = included->depth + 1;
}

struct instance_plan *plan_add_instance(struct world_plan *plan, const char *name, const char *place,
                                        struct app_plan *app)
{
    plan->instances = grow_array(plan->instances, plan->instance_count, sizeof *plan->instances);

    struct instance_plan *instance = &plan->instances[plan->instance_count++];

    instance->name = copy_string(name);
    instance->place = copy_string(place);
    instance->app = app;
    plan->needs_sandboxes |= app && (app->outside || language_of(app->main)->needs_sandbox);
    return instance;
}

/* Rules keep their lines in members named "place", which say nothing of what the world is. */
static void drop_places(json_t *value)
{
    const char *name;
    size_t index;
    json_t *inner;

    if (json_member_string(value, "place"))
        json_object_del(value, "place");
    json_object_foreach (value, name, inner)
        drop_places(inner);
    json_array_foreach (value, index, inner)
        drop_places(inner);
}

static json_t *describe_instance(const struct instance_plan *instance, bool identity)
{
    const struct app_plan *app = instance->app;
    json_t *files = json_array();

    for (size_t i = 0; i < instance->data_count; i++) {
        for (size_t j = 0; j < instance->data[i].count; j++) {
            const struct tree_entry *entry = &instance->data[i].entries[j];

            json_array_append_new(files, json_pack("[o, s]", json_from_text(entry->path), entry->hash));
        }
    }
    return json_pack("[s, s?, s?, O?, O?, o]", instance->name,
                     !app       ? NULL
                     : identity ? app->identity
                                : app->version,
                     instance->prefix, instance->settings, instance->rows, files);
}

static void hash_plan(const struct world_plan *plan, bool identity, char hex[HASH_SIZE])
{
    AUTO_JSON json_t *parts =
        json_pack("[o, o]", json_deep_copy(plan->rules), json_from_text(identity ? "" : plan->name));

    drop_places(parts);
    for (size_t i = 0; i < plan->include_count; i++)
        json_array_append_new(
            parts, json_string(identity ? plan->includes[i]->identity : plan->includes[i]->version));
    for (size_t i = 0; i < plan->instance_count; i++)
        json_array_append_new(parts, describe_instance(&plan->instances[i], identity));

    AUTO_FREE char *text = json_to_string(parts);

    hash_bytes(text, strlen(text), hex);
}

int plan_finish(struct world_plan *plan, const struct toml_value *table, struct error *err)
{
    AUTO_JSON json_t *inherited = json_array();

    /* Copies, since the loop may be using those plans' own. */
    for (size_t i = 0; i < plan->include_count; i++)
        json_array_append_new(inherited, json_deep_copy(plan->includes[i]->rules));
    if (!plan->description)
        plan->description = copy_string(plan->include_count == 1 ? plan->includes[0]->description : "");
    plan->rules = rules_read(table, inherited, err);
    if (!plan->rules)
        return -1;
    hash_plan(plan, false, plan->version);
    hash_plan(plan, true, plan->identity);
    return 0;
}

/* An object that has members, or NULL. */
static json_t *filled_member(const json_t *object, const char *key)
{
    json_t *member = json_object_get(object, key);

    return json_object_size(member) > 0 ? member : NULL;
}

struct world_plan *plan_extend(struct world_plan *base, const struct plan_extension *extension,
                               struct error *err)
{
    json_t *rules = rules_extend(base->rules, extension, err);

    if (!rules)
        return NULL;

    struct world_plan *plan = plan_new(base->name);
    AUTO_JSON json_t *named = extension->data ? json_copy(extension->data) : json_object();
    const char *name;
    json_t *unused;

    plan->description = copy_string(base->description);
    plan_include(plan, plan_retain(base));
    json_object_update_missing(named, extension->settings);
    json_object_foreach (named, name, unused) {
        json_t *rows = filled_member(extension->data, name);
        json_t *settings = filled_member(extension->settings, name);

        if (!rows && !settings)
            continue;

        struct instance_plan *instance = plan_add_instance(plan, name, extension->place, NULL);

        instance->rows = json_incref(rows);
        instance->settings = json_incref(settings);
    }
    plan->rules = rules;
    hash_plan(plan, false, plan->version);
    hash_plan(plan, true, plan->identity);
    return plan;
}

struct world_plan *plan_retain(struct world_plan *plan)
{
    plan->references++;
    return plan;
}

static void free_instance(struct instance_plan *instance)
{
    for (size_t i = 0; i < instance->data_count; i++)
        file_tree_free(&instance->data[i]);
    free(instance->data);
    free(instance->name);
    free(instance->place);
    free(instance->prefix);
    json_decref(instance->settings);
    json_decref(instance->rows);
    app_plan_release(instance->app);
}

void plan_release(struct world_plan *plan)
{
    if (!plan || --plan->references > 0)
        return;
    for (size_t i = 0; i < plan->include_count; i++)
        plan_release(plan->includes[i]);
    for (size_t i = 0; i < plan->instance_count; i++)
        free_instance(&plan->instances[i]);
    free(plan->includes);
    free(plan->instances);
    free(plan->name);
    free(plan->description);
    json_decref(plan->rules);
    version_release(&plan->source);
    free(plan);
}
