#include "audit/world/slots.h"

#include "base/text.h"
#include "world/schema.h"

#define MOST_ITEMS 6
/* An outside server's schema is unchecked, and may refer to itself. */
#define MOST_HOPS 8
#define DEEPEST 6
#define MOST_MEMBERS 500

static const json_t *follow_pointer(const json_t *root, const char *pointer)
{
    const json_t *target = starts_with(pointer, "#") ? root : NULL;

    for (const char *part = pointer + strcspn(pointer, "/"); target && *part == '/';) {
        size_t size = strcspn(++part, "/");

        target = json_object_getn(target, part, size);
        part += size;
    }
    return target;
}

static bool takes(const json_t *schema, const json_t *value)
{
    static const char *const names[] = {
        [JSON_OBJECT] = "object",   [JSON_ARRAY] = "array", [JSON_STRING] = "string",
        [JSON_INTEGER] = "integer", [JSON_REAL] = "number", [JSON_TRUE] = "boolean",
        [JSON_FALSE] = "boolean",   [JSON_NULL] = "null",
    };

    return !json_object_get(schema, "type") || schema_has_type(schema, names[json_typeof(value)]) ||
           (json_is_integer(value) && schema_has_type(schema, "number"));
}

static const json_t *choose_branch(const json_t *schema, const json_t *value)
{
    for (const char *const *word = (const char *[]){"anyOf", "oneOf", "allOf", NULL}; *word; word++) {
        size_t index;
        json_t *branch;

        json_array_foreach (json_object_get(schema, *word), index, branch) {
            if (value && !json_is_null(value) ? takes(branch, value) : !schema_has_type(branch, "null"))
                return branch;
        }
    }
    return NULL;
}

/* Past references and alternatives, to the schema that describes the value, or any value but null. */
static const json_t *resolve(const json_t *root, const json_t *schema, const json_t *value)
{
    for (int hop = 0; hop < MOST_HOPS && !json_object_get(schema, "type"); hop++) {
        const char *pointer = json_member_string(schema, "$ref");
        const json_t *next = pointer ? follow_pointer(root, pointer) : choose_branch(schema, value);

        if (!next)
            break;
        schema = next;
    }
    return schema;
}

static const json_t *schema_of_item(const json_t *schema, size_t index)
{
    const json_t *own = json_array_get(json_object_get(schema, "prefixItems"), index);

    return own ? own : json_object_get(schema, "items");
}

bool is_in_sample(size_t index, size_t count, size_t most)
{
    return count <= most || index * most % count < most;
}

/* Takes over `step`. */
static struct slot slot_within(const struct slot *outer, json_t *step, json_t *value)
{
    const char *name = json_string_value(step);
    struct slot slot = {.path = json_copy(outer->path), .value = value, .is_item = !name};

    json_array_append_new(slot.path, step);
    slot.name = name ? name : outer->name;
    slot.label = format_string("%s%s%s", outer->label, name && *outer->label ? "." : "", name ? name : "");
    return slot;
}

static void add_within(struct slots *slots, const json_t *root, struct slot outer);

static void add_slot(struct slots *slots, const json_t *root, struct slot slot, const json_t *schema)
{
    slot.schema = resolve(root, schema, slot.value);
    slots->items = grow_array(slots->items, slots->count, sizeof *slots->items);
    slots->items[slots->count++] = slot;
    add_within(slots, root, slot);
}

static void add_within(struct slots *slots, const json_t *root, struct slot outer)
{
    const char *name;
    size_t index;
    json_t *value;

    json_object_foreach (outer.value, name, value) {
        const json_t *schema = json_object_get(json_object_get(outer.schema, "properties"), name);
        struct slot slot = slot_within(&outer, json_string(name), value);

        slot.is_optional = !json_has_string(json_object_get(outer.schema, "required"), name);
        add_slot(slots, root, slot, schema ? schema : json_object_get(outer.schema, "additionalProperties"));
    }
    json_array_foreach (outer.value, index, value) {
        if (is_in_sample(index, json_array_size(outer.value), MOST_ITEMS))
            add_slot(slots, root, slot_within(&outer, json_integer((json_int_t)index), value),
                     schema_of_item(outer.schema, index));
    }
}

struct slots slots_of(const json_t *schema, json_t *arguments)
{
    AUTO_JSON json_t *path = json_array();
    struct slots slots = {0};
    char nothing[] = "";

    add_within(&slots, schema,
               (struct slot){path, nothing, "", resolve(schema, schema, arguments), arguments, 0, 0});
    return slots;
}

void slots_free(struct slots *slots)
{
    for (size_t i = 0; i < slots->count; i++) {
        json_decref(slots->items[i].path);
        free(slots->items[i].label);
    }
    free(slots->items);
    *slots = (struct slots){0};
}

bool slot_is_leaf(const struct slot *slot)
{
    return !json_is_array(slot->value) && !json_is_object(slot->value);
}

bool slot_takes(const struct slot *slot, const json_t *value)
{
    return (json_is_string(value) || json_is_number(value)) && takes(slot->schema, value);
}

json_t *slot_members(const struct slot *slot)
{
    json_t *members = json_array();
    bool is_flag = json_is_boolean(slot->value) ||
                   (schema_has_type(slot->schema, "boolean") && !schema_has_type(slot->schema, "string"));

    json_array_extend(members, json_object_get(slot->schema, "enum"));
    json_array_append(members, json_object_get(slot->schema, "const"));
    if (json_array_size(members) == 0 && is_flag) {
        json_array_append(members, json_true());
        json_array_append(members, json_false());
    }
    return members;
}

static json_t *replace(const json_t *outer, const json_t *path, size_t depth, json_t *value)
{
    const json_t *step = json_array_get(path, depth);

    if (!step)
        return json_incref(value);

    const char *name = json_string_value(step);
    size_t index = (size_t)json_integer_value(step);
    json_t *inner =
        replace(name ? json_object_get(outer, name) : json_array_get(outer, index), path, depth + 1, value);
    json_t *copy = json_copy((json_t *)outer);

    if (name && inner)
        json_object_set_new(copy, name, inner);
    else if (name)
        json_object_del(copy, name);
    else if (inner)
        json_array_set_new(copy, index, inner);
    else
        json_array_remove(copy, index);
    return copy;
}

json_t *arguments_with(const json_t *arguments, const json_t *path, json_t *value)
{
    return replace(arguments, path, 0, value);
}

static json_t *least_value(const json_t *root, const json_t *given, const char *extra, int depth,
                           size_t *made)
{
    const json_t *schema = resolve(root, given, NULL);
    const char *name;
    json_t *member;

    if (depth > DEEPEST || ++*made > MOST_MEMBERS)
        return json_null();
    if (schema_has_type(schema, "array")) {
        json_t *list = json_array();
        double count = json_member_number(schema, "minItems", 1);

        for (size_t i = 0; i == 0 || (i < MOST_ITEMS && (double)i < count); i++)
            json_array_append_new(list, least_value(root, schema_of_item(schema, i), NULL, depth + 1, made));
        return list;
    }
    if (depth > 0 && !schema_has_type(schema, "object"))
        return json_null();

    json_t *object = json_object();

    json_object_foreach (json_object_get(schema, "properties"), name, member) {
        if (json_has_string(json_object_get(schema, "required"), name))
            json_object_set_new(object, name, least_value(root, member, NULL, depth + 1, made));
    }
    if (extra)
        json_object_set_new(object, extra,
                            least_value(root, json_object_get(json_object_get(schema, "properties"), extra),
                                        NULL, depth + 1, made));
    return object;
}

json_t *arguments_required(const json_t *schema, const char *extra)
{
    size_t made = 0;

    return least_value(schema, schema, extra, 0, &made);
}

void arguments_list_optional(const json_t *schema, struct string_list *names)
{
    const char *name;
    json_t *member;

    json_object_foreach (json_object_get(schema, "properties"), name, member) {
        if (!json_has_string(json_object_get(schema, "required"), name))
            string_list_add(names, name);
    }
}
