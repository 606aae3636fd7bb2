/* The two values are walked twice: first to learn ids, since a URL may come before the id that it holds. */
#include "audit/live/results.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
/* 2001, in seconds since 1970. A smaller number is a duration. */
#define EARLIEST_TIME 1e9

struct walk {
    struct id_map *ids;
    const struct string_list *ignored;
    const char *tool;
    bool is_learning;
    struct buffer path;
    struct buffer outline; /* The path without its indexes. */
    json_t *differences;   /* By kind and outline. */
};

/* The keys that a value is under. */
struct place {
    const char *key;
    const char *parent; /* The tool's name, at the top. */
};

static void compare(struct walk *walk, struct place place, json_t *live, json_t *simulated);

int results_check_ignored(const char *pattern, struct error *err)
{
    const char *dollar = strchr(pattern, '$');

    if (pattern[0] && pattern[0] != '/' &&
        (!dollar || dollar == pattern || dollar[-1] == ':' || dollar[-1] == '"'))
        return 0;
    return error_set(err, ERROR_INPUT, "--ignore %s: expected a member's name, $.path or TOOL:$.path",
                     pattern);
}

static bool covers(const char *pattern, const char *tool, const char *path)
{
    size_t named = strspn(pattern, NAME_CHARACTERS "*");
    AUTO_FREE char *tools = pattern[named] == ':' ? copy_bytes(pattern, named) : NULL;
    AUTO_BUFFER struct buffer glob = {0};

    if (tools && fnmatch(tools, tool, 0) != 0)
        return false;
    pattern += tools ? named + 1 : 0;
    if (starts_with(pattern, "$.."))
        pattern += 3;
    buffer_append_string(&glob, pattern[0] == '$' ? "" : "*.");
    for (; *pattern; pattern++)
        buffer_printf(&glob, strchr("[]?\\", *pattern) ? "\\%c" : "%c", *pattern);
    if (fnmatch(buffer_string(&glob), path, 0) == 0)
        return true;
    buffer_append_string(&glob, "[.[]*");
    return fnmatch(glob.data, path, 0) == 0;
}

bool results_ignore(const struct string_list *ignored, const char *tool, const char *path)
{
    for (size_t i = 0; i < ignored->count; i++) {
        if (covers(ignored->items[i], tool, path))
            return true;
    }
    return false;
}

json_t *difference_new(const char *path, const char *kind, json_t *live, json_t *simulated)
{
    return json_pack("{s:o, s:s, s:O*, s:O*, s:i}", "path", json_from_text(path), "kind", kind, "live", live,
                     "simulated", simulated, "count", 1);
}

static void note(struct walk *walk, const char *kind, json_t *live, json_t *simulated)
{
    if (walk->is_learning || results_ignore(walk->ignored, walk->tool, walk->path.data))
        return;

    AUTO_FREE char *key = format_string("%s %s", kind, buffer_string(&walk->outline));
    json_t *count = json_object_get(json_object_get(walk->differences, key), "count");

    if (count)
        json_integer_set(count, json_integer_value(count) + 1);
    else
        json_object_set_new_nocheck(walk->differences, key,
                                    difference_new(walk->path.data, kind, live, simulated));
}

static void compare_member(struct walk *walk, struct place place, const char *key, json_t *live,
                           json_t *simulated)
{
    size_t path_size = walk->path.size;
    size_t outline_size = walk->outline.size;

    if (key[0] && !key[strspn(key, NAME_CHARACTERS)]) {
        buffer_printf(&walk->path, ".%s", key);
    } else {
        buffer_append_string(&walk->path, "[");
        json_write_string(&walk->path, key, strlen(key));
        buffer_append_string(&walk->path, "]");
    }
    buffer_append_string(&walk->outline, walk->path.data + path_size);
    if (live && simulated)
        compare(walk, (struct place){key, place.key[0] ? place.key : place.parent}, live, simulated);
    else
        note(walk, live ? "missing" : "extra", live, simulated);
    buffer_resize(&walk->path, path_size);
    buffer_resize(&walk->outline, outline_size);
}

/* A key may itself be an id. */
static void compare_objects(struct walk *walk, struct place place, json_t *live, json_t *simulated)
{
    AUTO_JSON json_t *unmatched = json_copy(simulated);
    const char *key;
    json_t *value;

    json_object_foreach (live, key, value) {
        AUTO_FREE char *id =
            json_object_get(simulated, key) ? NULL : scalar_text(id_map_find(walk->ids, key, place.key));

        compare_member(walk, place, key, value, json_object_get(simulated, id ? id : key));
        json_object_del(unmatched, id ? id : key);
    }
    json_object_foreach (unmatched, key, value)
        compare_member(walk, place, key, NULL, value);
}

static void compare_arrays(struct walk *walk, struct place place, const json_t *live, const json_t *simulated)
{
    AUTO_JSON json_t *live_size = json_integer((json_int_t)json_array_size(live));
    AUTO_JSON json_t *simulated_size = json_integer((json_int_t)json_array_size(simulated));
    size_t path_size = walk->path.size;
    size_t outline_size = walk->outline.size;

    if (!json_equal(live_size, simulated_size))
        note(walk, "length", live_size, simulated_size);
    buffer_append_string(&walk->outline, "[]");
    for (size_t i = 0; i < json_array_size(live) && i < json_array_size(simulated); i++) {
        buffer_printf(&walk->path, "[%zu]", i);
        compare(walk, place, json_array_get(live, i), json_array_get(simulated, i));
        buffer_resize(&walk->path, path_size);
    }
    buffer_resize(&walk->outline, outline_size);
}

/* What a call itself gave must come back as it was. */
static bool may_differ(const struct walk *walk, const char *live, const char *simulated)
{
    return strcmp(live, simulated) == 0 || id_map_has(walk->ids, live, simulated) ||
           (text_is_time(live) && text_is_time(simulated) && !id_map_was_sent(walk->ids, live));
}

/* In a sentence, an id has letters and digits, or follows "#" or "id". */
static bool is_id_in_text(const char *text, const char *at, const char *piece)
{
    const char *before = at;

    while (before > text && strchr(" :=", before[-1]))
        before--;

    bool is_announced =
        (before > text && before[-1] == '#') || (before - text >= 2 && strncasecmp(before - 2, "id", 2) == 0);

    return strpbrk(piece, "0123456789") && !text_is_time(piece) &&
           (is_announced || isalpha((unsigned char)piece[0]) || text_is_opaque(piece));
}

/* Piece by piece. Ids are learnt only from a result that is all text, which has no keys to show them. */
static bool texts_agree(struct walk *walk, const char *live, const char *simulated)
{
    const char *start = live;

    while (*live || *simulated) {
        AUTO_FREE char *one = copy_bytes(live, next_piece(live));
        AUTO_FREE char *other = copy_bytes(simulated, next_piece(simulated));

        if (walk->path.size == 1 && strpbrk(other, "0123456789") && is_id_in_text(start, live, one) &&
            !id_map_was_sent(walk->ids, one)) {
            AUTO_JSON json_t *id = json_from_text(other);

            id_map_learn(walk->ids, one, id, walk->tool);
        }
        if (!may_differ(walk, one, other))
            return false;
        live += strlen(one);
        simulated += strlen(other);
    }
    return true;
}

static void learn(struct walk *walk, struct place place, const char *live, json_t *simulated)
{
    bool is_bare = strcasecmp(place.key, "id") == 0 || !place.key[0];
    bool is_own = key_holds_ids(place.key) || text_is_opaque(live) ||
                  results_ignore(walk->ignored, walk->tool, walk->path.data);

    if (is_own && live[0] && !id_map_was_sent(walk->ids, live))
        id_map_learn(walk->ids, live, simulated, is_bare ? place.parent : place.key);
}

static bool are_times(const struct walk *walk, struct place place, const json_t *live,
                      const json_t *simulated)
{
    AUTO_FREE char *text = json_to_string(live);

    return key_holds_times(place.key) && json_number_value(live) >= EARLIEST_TIME &&
           json_number_value(simulated) >= EARLIEST_TIME && !id_map_was_sent(walk->ids, text);
}

static bool scalars_agree(struct walk *walk, struct place place, json_t *live, json_t *simulated)
{
    AUTO_FREE char *one = scalar_text(live);
    AUTO_FREE char *other = scalar_text(simulated);

    if (json_equal(live, simulated) || are_times(walk, place, live, simulated))
        return true;
    if (!one || !other)
        return json_is_number(live) && json_number_value(live) == json_number_value(simulated);
    /* A count that happens to equal an id is no id. */
    if (json_is_integer(live))
        return id_map_takes_for_id(walk->ids, one, place.key) && id_map_has(walk->ids, one, other);
    return strcmp(one, other) != 0 && (may_differ(walk, one, other) || texts_agree(walk, one, other));
}

static bool have_same_type(const json_t *one, const json_t *other)
{
    return json_typeof(one) == json_typeof(other) || (json_is_number(one) && json_is_number(other)) ||
           (json_is_boolean(one) && json_is_boolean(other));
}

static void compare(struct walk *walk, struct place place, json_t *live, json_t *simulated)
{
    AUTO_FREE char *text = walk->is_learning ? scalar_text(live) : NULL;

    if (text && (json_is_string(simulated) || json_is_integer(simulated)))
        learn(walk, place, text, simulated);
    if (!have_same_type(live, simulated))
        note(walk, "type", live, simulated);
    else if (json_is_object(live))
        compare_objects(walk, place, live, simulated);
    else if (json_is_array(live))
        compare_arrays(walk, place, live, simulated);
    else if (!scalars_agree(walk, place, live, simulated))
        note(walk, "value", live, simulated);
}

json_t *results_compare(struct id_map *ids, const struct string_list *ignored, const char *tool, json_t *live,
                        json_t *simulated)
{
    AUTO_JSON json_t *differences = json_object();
    struct walk walk = {
        .ids = ids, .ignored = ignored, .tool = tool, .is_learning = true, .differences = differences};
    json_t *list = json_array();
    const char *key;
    json_t *difference;

    buffer_append_string(&walk.path, "$");
    buffer_append_string(&walk.outline, "$");
    compare(&walk, (struct place){"", tool}, live, simulated);
    walk.is_learning = false;
    compare(&walk, (struct place){"", tool}, live, simulated);
    buffer_free(&walk.path);
    buffer_free(&walk.outline);
    json_object_foreach (differences, key, difference)
        json_array_append(list, difference);
    return list;
}
