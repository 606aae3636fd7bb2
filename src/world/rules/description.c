/*
 * A plan's rules: {"clock"?: {...}, "roles": {NAME: {...}}, "triggers": [{"id"?, "spec"}]}, much as they were
 * written. Each clock, role and trigger also has "lines": [{"path", "place"}], which lets a fault that is
 * found later, once the tools are known, name its line. A trigger's spec is JSON text, so that an argument
 * which happens to be called "place" still counts in the plan's version.
 */
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/toml_json.h"
#include "world/rules/clock_tools.h"
#include "world/rules/inside.h"

#define LONGEST_ROLE 64

static void add_lines(const struct toml_value *value, const char *path, json_t *lines)
{
    AUTO_FREE char *place = toml_place(value);

    json_array_append_new(lines, json_pack("{s:s, s:o}", "path", path, "place", json_from_text(place)));
    for (size_t i = 0; i < value->count; i++) {
        const struct toml_value *item = &value->items[i];
        AUTO_FREE char *inner = item->key ? format_string("%s%s%s", path, path[0] ? "." : "", item->key)
                                          : format_string("%s[%zu]", path, i);

        add_lines(item, inner, lines);
    }
}

/* The last, since a table's lines come after those of the tables that it overrides. */
static const char *place_of(const json_t *part, const char *path)
{
    const json_t *lines = json_object_get(part, "lines");

    for (size_t i = json_array_size(lines); i-- > 0;) {
        if (strcmp(json_member_string(json_array_get(lines, i), "path"), path) == 0)
            return json_member_string(json_array_get(lines, i), "place");
    }
    return path[0] ? place_of(part, "") : "the world's rules";
}

static int name_place(const struct reading *reading, const json_t *part)
{
    return error_wrap(reading->err, "%s", place_of(part, buffer_string(&reading->path)));
}

/* Gives the table as JSON, and in `*part` an object with its lines. */
static json_t *read_table(const struct toml_value *table, json_t **part, struct error *err)
{
    json_t *written = NULL;

    if (toml_read_object(table, &written, err) < 0)
        return NULL;
    *part = json_pack("{s:[]}", "lines");
    add_lines(table, "", json_object_get(*part, "lines"));
    return written;
}

/* Sets `holder[key]` to a copy of what it held, with the members of `part` over it. */
static void override(json_t *holder, const char *key, json_t *part)
{
    json_t *earlier = json_object_get(holder, key);
    json_t *merged = earlier ? json_copy(earlier) : json_object();
    json_t *lines = json_array();

    /* A world that is included along several ways would otherwise double its lines each time. */
    for (size_t i = 0; i < json_array_size(json_object_get(earlier, "lines")); i++) {
        json_t *line = json_array_get(json_object_get(earlier, "lines"), i);
        const char *path = json_member_string(line, "path");

        if (path[0] && !strchr(path, '[') && !json_object_get(part, path))
            json_array_append(lines, line);
    }
    json_array_extend(lines, json_object_get(part, "lines"));
    json_object_update(merged, part);
    json_object_set_new(merged, "lines", lines);
    json_object_set_new(holder, key, merged);
}

static void merge_clock(json_t *description, json_t *clock)
{
    json_t *earlier = json_object_get(description, "clock");
    const char *mode = virtual_clock_mode_of(clock);
    const char *earlier_mode = virtual_clock_mode_of(earlier);

    if (mode && earlier_mode && strcmp(mode, earlier_mode) != 0) {
        json_object_del(earlier, "mode");
        json_object_del(earlier, "step");
        json_object_del(earlier, "rate");
    }
    override(description, "clock", clock);
}

/* The index of the same trigger or of one with its id, or else the list's size. */
static size_t find_trigger(const json_t *triggers, const json_t *trigger)
{
    const json_t *id = json_object_get(trigger, "id");
    size_t i = 0;

    for (; i < json_array_size(triggers); i++) {
        const json_t *other = json_array_get(triggers, i);

        if (id ? json_equal(id, json_object_get(other, "id")) : json_equal(trigger, other))
            break;
    }
    return i;
}

static int refuse_repeated_id(const json_t *trigger, const json_t *earlier, struct error *err)
{
    return error_set(err, ERROR_INPUT, "%s: another trigger has the id '%s', at %s", place_of(trigger, "id"),
                     json_member_string(trigger, "id"), place_of(earlier, ""));
}

static int inherit(json_t *description, const json_t *included, struct error *err)
{
    json_t *triggers = json_object_get(description, "triggers");
    const char *name;
    json_t *part;
    size_t i;

    if (json_object_get(included, "clock"))
        merge_clock(description, json_object_get(included, "clock"));
    json_object_foreach (json_object_get(included, "roles"), name, part)
        override(json_object_get(description, "roles"), name, part);
    json_array_foreach (json_object_get(included, "triggers"), i, part) {
        const json_t *earlier = json_array_get(triggers, find_trigger(triggers, part));

        if (!earlier)
            json_array_append(triggers, part);
        else if (!json_equal(json_object_get(earlier, "spec"), json_object_get(part, "spec")))
            return refuse_repeated_id(part, earlier, err);
    }
    return 0;
}

static int read_clock(const struct toml_value *table, json_t *description, struct error *err)
{
    AUTO_JSON json_t *part = NULL;
    AUTO_JSON json_t *written = read_table(table, &part, err);
    AUTO_READING struct reading reading = {.root = written, .is_strict = true, .err = err};
    struct virtual_clock clock;

    if (!written)
        return -1;
    if (virtual_clock_read(&reading, written, &clock) < 0)
        return name_place(&reading, part);
    json_object_update(part, written);
    merge_clock(description, part);
    return 0;
}

static bool is_role_name(const char *name)
{
    size_t length = 0;

    while (isalnum((unsigned char)name[length]) || name[length] == '_' || name[length] == '-')
        length++;
    return length > 0 && length <= LONGEST_ROLE && !name[length];
}

static int read_role(const struct toml_value *table, json_t *roles, struct error *err)
{
    AUTO_JSON json_t *part = NULL;
    AUTO_JSON json_t *written = read_table(table, &part, err);
    AUTO_READING struct reading reading = {.root = written, .is_strict = true, .err = err};

    if (!written)
        return -1;
    if (!is_role_name(table->key))
        return toml_fail(table, err, "a role's name is up to %d letters, digits, _ and -", LONGEST_ROLE);
    if (access_read_role(&reading, table->key, written, NULL) < 0)
        return name_place(&reading, part);
    json_object_update(part, written);
    override(roles, table->key, part);
    return 0;
}

/* Gives the trigger's part of the description. */
static json_t *read_trigger(const struct toml_value *table, struct error *err)
{
    AUTO_JSON json_t *part = NULL;
    AUTO_JSON json_t *written = read_table(table, &part, err);
    AUTO_READING struct reading reading = {.root = written, .is_strict = true, .err = err};

    if (!written)
        return NULL;

    AUTO_FREE char *text = json_to_string(written);

    json_object_set_new(part, "spec", json_string(text));
    if (json_object_get(written, "id"))
        json_object_set(part, "id", json_object_get(written, "id"));
    rules_name_trigger(&(struct rules){0}, written);

    struct trigger *trigger = trigger_read(&reading);

    if (!trigger) {
        name_place(&reading, part);
        return NULL;
    }
    trigger_release(trigger);
    return take_pointer(&part);
}

/* A world's own trigger replaces an included one that has its id. */
static int read_triggers(const struct toml_value *list, json_t *triggers, struct error *err)
{
    AUTO_JSON json_t *own = json_object();

    if (toml_expect(list, TOML_ARRAY, "an array of tables, each under [[triggers]]", err) < 0)
        return -1;
    if (list->count + json_array_size(triggers) > MOST_TRIGGERS)
        return toml_fail(list, err, "a world may have at most %d triggers", MOST_TRIGGERS);
    for (size_t i = 0; i < list->count; i++) {
        AUTO_JSON json_t *part = read_trigger(&list->items[i], err);

        if (!part)
            return -1;

        const char *id = json_member_string(part, "id");

        if (id && json_object_get(own, id))
            return refuse_repeated_id(part, json_object_get(own, id), err);
        if (id)
            json_object_set(own, id, part);
        if (!id || json_array_set(triggers, find_trigger(triggers, part), part) < 0)
            json_array_append(triggers, part);
    }
    return 0;
}

json_t *rules_read(const struct toml_value *table, const json_t *inherited, struct error *err)
{
    AUTO_JSON json_t *description = json_pack("{s:{}, s:[]}", "roles", "triggers");
    const struct toml_value *clock = toml_get(table, "clock");
    const struct toml_value *roles = toml_get(table, "roles");
    const struct toml_value *triggers = toml_get(table, "triggers");

    for (size_t i = 0; i < json_array_size(inherited); i++) {
        if (inherit(description, json_array_get(inherited, i), err) < 0)
            return NULL;
    }
    if (clock && read_clock(clock, description, err) < 0)
        return NULL;
    if (roles && toml_expect(roles, TOML_TABLE, "a table for each role, as in [roles.default]", err) < 0)
        return NULL;
    for (size_t i = 0; roles && i < roles->count; i++) {
        if (read_role(&roles->items[i], json_object_get(description, "roles"), err) < 0)
            return NULL;
    }
    if (triggers && read_triggers(triggers, json_object_get(description, "triggers"), err) < 0)
        return NULL;
    return take_pointer(&description);
}

static int set_start(json_t *description, const char *start, struct error *err)
{
    moment_t moment;

    if (!moment_parse(start, &moment))
        return error_set(err, ERROR_INPUT, "its start must be a time such as 2031-03-03T09:00:00Z");

    AUTO_JSON json_t *part = json_pack("{s:s, s:[]}", "start", start, "lines");

    merge_clock(description, part);
    return 0;
}

static int set_users(json_t *roles, json_t *users, struct error *err)
{
    const char *role;
    json_t *user;

    json_object_foreach (users, role, user) {
        if (!json_object_get(roles, role) && strcmp(role, DEFAULT_ROLE) != 0)
            return error_set(err, ERROR_INPUT, "its users name the role \"%.100s\", which the world lacks",
                             role);
        if (json_string_length(user) == 0)
            return error_set(err, ERROR_INPUT, "its user for the role %s must be text", role);

        AUTO_JSON json_t *part = json_pack("{s:O, s:[]}", "user", user, "lines");

        override(roles, role, part);
    }
    return 0;
}

json_t *rules_extend(const json_t *description, const struct plan_extension *extension, struct error *err)
{
    AUTO_JSON json_t *extended = json_deep_copy(description);
    const json_t *triggers = extension->triggers;

    if ((extension->start && set_start(extended, extension->start, err) < 0) ||
        set_users(json_object_get(extended, "roles"), extension->users, err) < 0)
        return NULL;
    for (size_t i = 0; i < json_array_size(triggers); i++) {
        AUTO_FREE char *spec = json_to_string(json_array_get(triggers, i));
        AUTO_FREE char *own_place = format_string("%s: trigger %zu", extension->place, i + 1);

        json_array_append_new(json_object_get(extended, "triggers"),
                              json_pack("{s:s, s:[{s:s, s:o}]}", "spec", spec, "lines", "path", "", "place",
                                        json_from_text(own_place)));
    }
    return take_pointer(&extended);
}

static int make_clock(const json_t *description, struct virtual_clock *clock, struct error *err)
{
    const json_t *part = json_object_get(description, "clock");
    AUTO_READING struct reading reading = {.root = part, .err = err};

    return virtual_clock_read(&reading, part, clock) < 0 ? name_place(&reading, part) : 0;
}

moment_t rules_start_time(const json_t *description)
{
    struct virtual_clock clock;
    struct error unused;

    make_clock(description, &clock, &unused);
    return clock.start;
}

static int make_role(const struct shape *shape, const char *name, const json_t *part, struct rules *rules,
                     struct error *err)
{
    AUTO_READING struct reading reading = {.root = part, .shape = shape, .err = err};
    const char *user = json_member_string(part, "user");

    json_object_set_new(rules->users, name, json_string(user ? user : name));
    return access_read_role(&reading, name, part, rules->access) < 0 ? name_place(&reading, part) : 0;
}

static int make_trigger(const struct shape *shape, const json_t *part, struct rules *rules, struct error *err)
{
    AUTO_JSON json_t *spec = json_loads(json_member_string(part, "spec"), 0, NULL);
    AUTO_READING struct reading reading = {.root = spec, .shape = shape, .is_strict = true, .err = err};

    rules_name_trigger(rules, spec);

    struct trigger *trigger = trigger_read(&reading);

    if (!trigger)
        return name_place(&reading, part);

    bool is_repeated = schedule_find(rules->schedule, trigger->id);

    slot_start(schedule_add(&rules->schedule, trigger), &rules->clock, rules->seed);
    if (is_repeated || rules->schedule->count > MOST_TRIGGERS)
        return error_set(err, ERROR_INPUT,
                         "%s: a world may have at most %d triggers, each with an id of its own",
                         place_of(part, ""), MOST_TRIGGERS);
    return 0;
}

static int make_triggers(const struct shape *shape, const json_t *parts, struct rules *rules,
                         struct error *err)
{
    for (size_t i = 0; i < json_array_size(parts); i++) {
        if (make_trigger(shape, json_array_get(parts, i), rules, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < schedule_count(rules->schedule); i++) {
        const char *after = rules->schedule->slots[i].trigger->timing.after;

        if (after && !schedule_find(rules->schedule, after))
            return error_set(err, ERROR_INPUT, "%s: no trigger has the id '%s'",
                             place_of(json_array_get(parts, i), "when.after"), after);
    }
    return 0;
}

struct rules *rules_new(const struct shape *shape, const json_t *description, uint64_t seed,
                        struct error *err)
{
    AUTO_RULES struct rules *rules = allocate(sizeof *rules);
    const char *name;
    json_t *part;

    *rules = (struct rules){.seed = seed, .users = json_object(), .access = json_object()};
    if (make_clock(description, &rules->clock, err) < 0)
        return NULL;
    json_object_foreach (json_object_get(description, "roles"), name, part) {
        if (make_role(shape, name, part, rules, err) < 0)
            return NULL;
    }
    if (make_triggers(shape, json_object_get(description, "triggers"), rules, err) < 0)
        return NULL;
    if (clock_tools_check_names(&rules->clock, shape, err) < 0 ||
        schedule_check_load(rules->schedule, &rules->clock, seed,
                            MIN(rules->clock.now + rules->clock.step, MOMENT_LAST),
                            limits_of(shape)->turn_firings, err) < 0) {
        error_prefix(err, "%s", place_of(json_object_get(description, "clock"), ""));
        return NULL;
    }
    return take_pointer(&rules);
}
