#include "audit/live/ids.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"
#include "world/lower_case.h"

#define DIGITS "0123456789"
#define SHORTEST_OPAQUE 16
/* A number with fewer digits may be a count, or the id of something else. */
#define SHORTEST_UNIQUE_NUMBER 7
#define SHORTEST_UNIQUE_TEXT 4

struct id_map id_map_new(void)
{
    return (struct id_map){json_object(), json_object()};
}

void id_map_free(struct id_map *map)
{
    json_decref(map->pairs);
    json_decref(map->sent);
}

char *scalar_text(const json_t *value)
{
    return json_is_integer(value) ? json_to_string(value) : copy_string(json_string_value(value));
}

/* The last word of `ticket_id` and of `ticketId` is "id". */
static const char *last_word(const char *key)
{
    const char *word = key;

    for (const char *at = key; *at; at++) {
        if (at > key && (at[-1] == '_' || at[-1] == '-' ||
                         (isupper((unsigned char)*at) && islower((unsigned char)at[-1]))))
            word = at;
    }
    return word;
}

static bool ends_in_one_of(const char *key, const char *const *words)
{
    for (; *words; words++) {
        if (strcasecmp(last_word(key), *words) == 0)
            return true;
    }
    return false;
}

bool key_holds_ids(const char *key)
{
    static const char *const words[] = {"id", "ids",    "uuid",  "guid", "gid", "sid",
                                        "ts", "cursor", "token", "etag", NULL};

    return ends_in_one_of(key, words);
}

bool key_holds_times(const char *key)
{
    static const char *const words[] = {"at",      "time",    "timestamp", "date",
                                        "created", "updated", "modified",  NULL};

    return ends_in_one_of(key, words);
}

bool text_is_opaque(const char *text)
{
    size_t digits = 0;
    size_t letters = 0;

    for (const char *at = text; *at; at++) {
        if (!isalnum((unsigned char)*at) && *at != '-' && *at != '_')
            return false;
        digits += isdigit((unsigned char)*at) != 0;
        letters += isalpha((unsigned char)*at) != 0;
    }
    return digits + letters >= SHORTEST_OPAQUE && digits >= 3 && letters > 0;
}

/* In the form, 9 stands for a digit. */
static bool starts_in_form(const char *text, const char *form)
{
    for (; *form; text++, form++) {
        if (*form == '9' ? !isdigit((unsigned char)*text) : *text != *form)
            return false;
    }
    return true;
}

bool text_is_time(const char *text)
{
    const char *rest = starts_in_form(text, "9999-99-99") || starts_in_form(text, "99:99") ? text : NULL;

    /* As in mail: "Mon, 02 Mar 2026 09:00:00 GMT". */
    if (strlen(text) > 4 && text[3] == ',' && strlen(text) < 40 && strchr(text, ':'))
        return starts_in_form(strchr(text, ':') - 1, "9:99:99");
    return rest && (!rest[strspn(rest, DIGITS "-+:.TZ ")] ||
                    strcmp(rest + strspn(rest, DIGITS "-+:.TZ "), "UTC") == 0);
}

size_t next_piece(const char *text)
{
    size_t size = 0;

    while (isalnum((unsigned char)text[size]) ||
           (size > 0 && text[size] && strchr("-_", text[size]) && isalnum((unsigned char)text[size + 1])) ||
           (size > 0 && text[size] && strchr(":.+", text[size]) && isdigit((unsigned char)text[size - 1]) &&
            isdigit((unsigned char)text[size + 1])))
        size++;
    return size > 0 ? size : text[0] != '\0';
}

static bool is_unique(const char *id)
{
    return strlen(id) >= (id[strspn(id, DIGITS)] ? SHORTEST_UNIQUE_TEXT : SHORTEST_UNIQUE_NUMBER);
}

static bool is_pair(const json_t *pair, const char *simulated)
{
    AUTO_FREE char *text = scalar_text(json_object_get(pair, "simulated"));

    return strcmp(text, simulated) == 0;
}

/* What a key or a tool's name is about: "ticket" for `ticketId`, `tickets` and `create_ticket`. The caller
 * frees it. */
static char *subject_of(const char *name)
{
    static const char *const others[] = {"id",  "ids",  "add",    "create", "delete", "find",   "get",
                                         "new", "list", "remove", "search", "read",   "update", NULL};
    char *subject = copy_string(name);

    while (last_word(subject) != subject && (ends_in_one_of(subject, others) || !last_word(subject)[0]))
        subject[last_word(subject) - subject - (strchr("_-", last_word(subject)[-1]) != NULL)] = '\0';
    memmove(subject, last_word(subject), strlen(last_word(subject)) + 1);
    lower_case(subject, strlen(subject));
    if (ends_with(subject, "s"))
        subject[strlen(subject) - 1] = '\0';
    return subject;
}

static const json_t *find_pair(const struct id_map *map, const char *live, const char *kind)
{
    const json_t *pairs = json_object_get(map->pairs, live);
    AUTO_FREE char *subject = pairs ? subject_of(kind) : NULL;

    for (size_t i = 0; subject && i < json_array_size(pairs); i++) {
        if (is_unique(live) || strcmp(json_member_string(json_array_get(pairs, i), "subject"), subject) == 0)
            return json_array_get(pairs, i);
    }
    return NULL;
}

void id_map_learn(struct id_map *map, const char *live, json_t *simulated, const char *kind)
{
    if (find_pair(map, live, kind))
        return;

    AUTO_FREE char *subject = subject_of(kind);

    if (!json_object_get(map->pairs, live))
        json_object_set_new_nocheck(map->pairs, live, json_array());
    json_array_append_new(json_object_get(map->pairs, live), json_pack("{s:O, s:o}", "simulated", simulated,
                                                                       "subject", json_from_text(subject)));
}

bool id_map_has(const struct id_map *map, const char *live, const char *simulated)
{
    const json_t *pairs = json_object_get(map->pairs, live);

    for (size_t i = 0; i < json_array_size(pairs); i++) {
        if (is_pair(json_array_get(pairs, i), simulated))
            return true;
    }
    return false;
}

bool id_map_was_sent(const struct id_map *map, const char *text)
{
    return json_object_get(map->sent, text) != NULL;
}

json_t *id_map_find(const struct id_map *map, const char *live, const char *kind)
{
    const json_t *pairs = json_object_get(map->pairs, live);
    const json_t *pair = find_pair(map, live, kind);

    return json_object_get(pair ? pair : json_array_get(pairs, json_array_size(pairs) - 1), "simulated");
}

bool id_map_takes_for_id(const struct id_map *map, const char *live, const char *key)
{
    return key_holds_ids(key) || find_pair(map, live, key);
}

static json_t *translate_text(const struct id_map *map, const char *text)
{
    AUTO_BUFFER struct buffer translated = {0};

    for (size_t size = 0; (size = next_piece(text)) > 0; text += size) {
        AUTO_FREE char *piece = copy_bytes(text, size);
        AUTO_FREE char *id =
            is_unique(piece) && strpbrk(piece, DIGITS) ? scalar_text(id_map_find(map, piece, "")) : NULL;

        buffer_append_string(&translated, id ? id : piece);
    }
    return json_from_bytes(buffer_string(&translated), translated.size);
}

static json_t *translate_scalar(struct id_map *map, const char *tool, const char *key, json_t *value)
{
    AUTO_FREE char *text = scalar_text(value);

    if (!text || (json_is_string(value) && strlen(text) < json_string_length(value)))
        return json_incref(value);

    bool is_id = id_map_takes_for_id(map, text, key);
    json_t *simulated =
        is_id ? id_map_find(map, text, last_word(key) == key && key_holds_ids(key) ? tool : key) : NULL;

    if (!simulated) {
        if (is_unique(text))
            json_object_set_new_nocheck(map->sent, text, json_true());
        else if (key_holds_ids(key))
            id_map_learn(map, text, value, last_word(key) == key ? tool : key);
        return json_is_string(value) ? translate_text(map, text) : json_incref(value);
    }

    /* An id that a client passes as text stays text. */
    bool was_quoted = json_is_string(value) && !text[strspn(text, DIGITS)] && !is_unique(text);
    AUTO_FREE char *quoted = was_quoted ? scalar_text(simulated) : NULL;

    return quoted ? json_from_text(quoted) : json_incref(simulated);
}

static json_t *translate(struct id_map *map, const char *tool, const char *key, json_t *value)
{
    json_t *copy = json_is_object(value) ? json_object() : json_is_array(value) ? json_array() : NULL;
    const char *name;
    size_t index;
    json_t *inner;

    json_object_foreach (value, name, inner)
        json_object_set_new(copy, name, translate(map, tool, name, inner));
    json_array_foreach (value, index, inner)
        json_array_append_new(copy, translate(map, tool, key, inner));
    return copy ? copy : translate_scalar(map, tool, key, value);
}

json_t *id_map_translate(struct id_map *map, const char *tool, json_t *arguments)
{
    return translate(map, tool, "", arguments);
}
