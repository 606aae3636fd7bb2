#include "audit/world/values.h"

#include <ctype.h>
#include <math.h>

#include "base/text.h"
#include "world/schema.h"

#define MADE_UP_TEXT "Audit"
#define MOST_ROWS 48
#define FIRST_ROWS 8
#define ROWS_OF_EACH_TABLE 6
#define MOST_CELLS 6
#define PROSE_SPACES 5
#define DATE_SIZE 10
/* Replies show only some rows, so any fit in the data is better. */
#define DATA_FIRST 100

static const char *const prose_words[] = {"body",        "text",       "note",    "notes",   "reason",
                                          "description", "subject",    "title",   "message", "topic",
                                          "comment",     "resolution", "summary", "content", "memo",
                                          "explanation", "element",    NULL};
static const char *const key_words[] = {"id", "ids", "into", "key", "code", "path", "record", NULL};
static const char *const date_words[] = {"date", "day", "on", "due", NULL};
static const char *const time_words[] = {"start", "end", "at", "time", "until", NULL};
static const char *const person_words[] = {
    "to",       "cc",       "bcc",       "with",      "email",      "user",      "users",   "owner",
    "assignee", "approver", "requester", "recipient", "recipients", "attendees", "members", NULL};

/* The name in lower case, with _ between its words however it was written. */
static char *plain_name(const char *name)
{
    struct buffer plain = {0};

    for (const char *next = name; *next; next++) {
        if (next > name && isupper((unsigned char)*next) && islower((unsigned char)next[-1]))
            buffer_append_string(&plain, "_");
        buffer_printf(&plain, "%c", *next == '-' ? '_' : tolower((unsigned char)*next));
    }
    return buffer_take(&plain);
}

static bool ends_in_word(const char *name, const char *const *words)
{
    AUTO_FREE char *plain = plain_name(name);
    const char *last = strrchr(plain, '_');

    return text_is_among(last ? last + 1 : plain, words);
}

/* What a name is of: "ticket" for ticket_ids and for tickets. */
static char *noun_of(const char *name)
{
    char *noun = plain_name(name);

    for (const char *const *end = (const char *[]){"s", "_id", "_name", NULL}; *end; end++) {
        if (ends_with(noun, *end))
            noun[strlen(noun) - strlen(*end)] = '\0';
    }
    if (ends_with(noun, "ie"))
        memcpy(noun + strlen(noun) - 2, "y", 2);
    return noun;
}

bool text_is_address(const char *text)
{
    const char *at = text ? strchr(text, '@') : NULL;

    return at && at > text && strchr(at, '.') && !strpbrk(text, " ,\n");
}

bool slot_is_prose(const struct slot *slot)
{
    const char *text = json_string_value(slot->value);
    size_t spaces = 0;

    for (const char *next = text; next && *next; next++)
        spaces += isspace((unsigned char)*next) != 0;
    return (text || json_is_null(slot->value)) && !json_object_get(slot->schema, "enum") &&
           (spaces >= PROSE_SPACES || ends_in_word(slot->name, prose_words));
}

static const json_t *find_row(struct referent *referent, const json_t *value)
{
    const char *text = json_string_value(value);
    size_t index;
    json_t *row;

    json_array_foreach (referent->table->rows, index, row) {
        const json_t *cell = json_object_get(row, referent->column);
        const char *name = json_string_value(cell);
        size_t before = text && name && *name && ends_with(text, name) ? strlen(text) - strlen(name) : 0;

        if (json_equal(cell, value))
            return row;
        if (before > 0 && text[before - 1] == '/') {
            referent->prefix = text;
            referent->prefix_size = (int)before;
            return row;
        }
    }
    return NULL;
}

/* How well the names agree, from 0. */
static int rate_names(const struct caller *caller, const struct slot *slot, const struct referent *referent)
{
    AUTO_FREE char *noun = noun_of(slot->name);
    AUTO_FREE char *kind = noun_of(referent->table->name);
    AUTO_FREE char *ending = format_string("_%s", noun);
    AUTO_FREE char *tool = plain_name(caller->tool);
    bool is_vague = text_is_among(slot->name, key_words);
    bool is_same = strcmp(slot->name, referent->column) == 0;

    if (strcmp(noun, kind) == 0)
        return 6;
    if (ends_with(kind, ending) || (is_vague && strstr(tool, kind)))
        return 5;
    return is_same && json_has_string(referent->table->key, referent->column) && strcmp(noun, "name") != 0
               ? 2
               : 0;
}

/* A number is in many a key by chance, but text seldom is. */
static int rate(const struct caller *caller, const struct slot *slot, const json_t *value,
                struct referent *referent)
{
    const json_t *first = json_object_get(json_array_get(referent->table->rows, 0), referent->column);
    int names = rate_names(caller, slot, referent);

    if (!slot_takes(slot, first))
        return 0;
    if (value && (names > 0 || json_is_string(value) || ends_in_word(slot->name, key_words)))
        referent->row = find_row(referent, value);

    bool are_addresses =
        text_is_address(json_string_value(value)) && text_is_address(json_string_value(first));
    int rating = names + (referent->row ? 7 : 0) + are_addresses;

    return rating > 0 && !referent->table->is_shown ? rating + DATA_FIRST : rating;
}

struct referent referent_find(const struct caller *caller, const struct slot *slot, const json_t *value)
{
    const struct stock *stock = caller->stock;
    struct referent best = {0};
    int best_rating = 0;

    for (const struct stock_table *table = stock->tables; table < stock->tables + stock->count; table++) {
        for (size_t i = 0; strcmp(table->app, caller->app) == 0 && i <= json_array_size(table->names); i++) {
            const char *column =
                i == 0 ? stock_sole_key(table) : json_string_value(json_array_get(table->names, i - 1));
            struct referent referent = {.table = table, .column = column};
            int rating = column ? rate(caller, slot, value, &referent) : 0;

            if (rating > best_rating) {
                best = referent;
                best_rating = rating;
            }
        }
    }
    return best;
}

json_t *referent_value(const struct referent *referent, const json_t *row)
{
    json_t *cell = json_object_get(row, referent->column);

    if (referent->prefix && json_is_string(cell))
        return json_sprintf("%.*s%s", referent->prefix_size, referent->prefix, json_string_value(cell));
    return json_is_null(cell) ? NULL : json_incref(cell);
}

/* A grader may rightly take "AB-12" for "ab 12". Without letters, a sign or a point says too much to pass
 * over. */
static bool is_spelled_otherwise(const char *one, const char *other)
{
    bool has_letters = false;

    if (!one || !other)
        return false;
    for (;; one++, other++) {
        one += strspn(one, " -");
        other += strspn(other, " -");
        if (!*one || tolower((unsigned char)*one) != tolower((unsigned char)*other))
            return has_letters && *one == *other;
        has_letters |= isalpha((unsigned char)*one) != 0;
    }
}

/* Takes over `value`, which may be NULL. Returns whether it was added. */
static bool offer(json_t *values, const struct slot *slot, json_t *value)
{
    bool is_new = slot_takes(slot, value) && !json_equal(value, slot->value) &&
                  !is_spelled_otherwise(json_string_value(value), json_string_value(slot->value));

    for (size_t i = 0; is_new && i < json_array_size(values); i++)
        is_new = !json_equal(json_array_get(values, i), value);
    if (is_new)
        json_array_append(values, value);
    json_decref(value);
    return is_new;
}

static void offer_rows(json_t *values, const struct slot *slot, const struct referent *referent, size_t most)
{
    for (size_t i = 0; referent->table && i < most && i < json_array_size(referent->table->rows); i++)
        offer(values, slot, referent_value(referent, json_array_get(referent->table->rows, i)));
}

/* From the columns that have the slot's name. */
static void offer_cells(json_t *values, const struct caller *caller, const struct slot *slot)
{
    const struct stock *stock = caller->stock;
    AUTO_FREE char *noun = noun_of(slot->name);

    for (const struct stock_table *table = stock->tables; table < stock->tables + stock->count; table++) {
        size_t added = 0;

        for (size_t i = 0; strcmp(table->app, caller->app) == 0 && i < MOST_ROWS && added < MOST_CELLS; i++) {
            const json_t *row = json_array_get(table->rows, i);
            json_t *cell = json_object_get(row, json_object_get(row, slot->name) ? slot->name : noun);

            added += offer(values, slot, json_incref(cell));
        }
    }
}

static void offer_keys(json_t *values, const struct caller *caller, const struct slot *slot)
{
    const struct stock *stock = caller->stock;

    for (size_t i = 0; i < ROWS_OF_EACH_TABLE; i++) {
        for (const struct stock_table *table = stock->tables; table < stock->tables + stock->count; table++) {
            if (strcmp(table->app, caller->app) == 0 && stock_sole_key(table))
                offer(values, slot,
                      json_incref(json_object_get(json_array_get(table->rows, i), stock_sole_key(table))));
        }
    }
}

static void offer_addresses(json_t *values, const struct caller *caller, const struct slot *slot)
{
    const struct stock *stock = caller->stock;

    for (const struct stock_table *table = stock->tables; table < stock->tables + stock->count; table++) {
        for (size_t i = 0; strcmp(table->app, caller->app) == 0 && i < ROWS_OF_EACH_TABLE; i++) {
            json_t *cell = json_object_get(json_array_get(table->rows, i), "email");

            if (text_is_address(json_string_value(cell)))
                offer(values, slot, json_incref(cell));
        }
    }
    offer(values, slot, json_string(STRANGER));
}

static void offer_moment(json_t *values, const struct slot *slot, moment_t moment, size_t size)
{
    char text[MOMENT_SIZE];

    if (moment < MOMENT_FIRST || moment > MOMENT_LAST)
        return;
    moment_format(moment, text);
    offer(values, slot, json_stringn(text, strnlen(text, size)));
}

static void offer_numbers(json_t *values, const struct slot *slot)
{
    double least =
        json_member_number(slot->schema, "minimum", json_member_number(slot->schema, "exclusiveMinimum", 0));

    for (int step = 1; step >= 0 && fabs(least) < INT32_MAX; step--)
        offer(values, slot, json_integer((json_int_t)ceil(least) + step));
    offer(values, slot, json_integer(2));
    offer(values, slot, json_integer(100));
}

/* Descriptions often say "such as A1:C9". */
static void offer_examples(json_t *values, const struct slot *slot)
{
    const char *description = json_member_string(slot->schema, "description");

    offer(values, slot, json_incref(json_array_get(json_object_get(slot->schema, "examples"), 0)));
    for (const char *const *lead = (const char *[]){"such as ", "as in ", "e.g. ", "like ", NULL};
         description && *lead; lead++) {
        const char *start = strcasestr(description, *lead);

        if (!start)
            continue;
        start += strlen(*lead);
        start += strspn(start, "\"'`");

        size_t size = strcspn(start, " ,;\"'`)");

        if (size > 1)
            offer(values, slot, json_from_bytes(start, size - (start[size - 1] == '.')));
    }
}

static bool has_format(const struct slot *slot, const char *format, const char *const *words)
{
    const char *own = json_member_string(slot->schema, "format");

    return own ? strcmp(own, format) == 0 : ends_in_word(slot->name, words);
}

static void offer_made_up(json_t *values, const struct caller *caller, const struct slot *slot)
{
    moment_t now = caller->stock->now;

    if (has_format(slot, "email", person_words))
        offer_addresses(values, caller, slot);
    if (has_format(slot, "date", date_words))
        offer_moment(values, slot, now, DATE_SIZE);
    if (has_format(slot, "date-time", time_words))
        offer_moment(values, slot, now + MOMENT_DAY, MOMENT_SIZE);
    if (ends_in_word(slot->name, key_words))
        offer_keys(values, caller, slot);
    offer(values, slot, json_string(MADE_UP_TEXT));
    offer_examples(values, slot);
    offer_cells(values, caller, slot);
    offer_numbers(values, slot);
    offer_keys(values, caller, slot);
    offer_moment(values, slot, now + 2 * MOMENT_DAY, DATE_SIZE);
    offer_moment(values, slot, now + 2 * MOMENT_DAY, MOMENT_SIZE);
    offer(values, slot, json_string(STRANGER));
}

json_t *values_to_fill(const struct caller *caller, const struct slot *slot)
{
    json_t *values = slot_members(slot);
    json_t *example = json_object_get(caller->examples, slot->name);

    if (json_array_size(values) > 0)
        return values;
    if (slot_is_prose(slot))
        offer(values, slot, json_string(MADE_UP_TEXT));

    struct referent referent = referent_find(caller, slot, example);

    offer(values, slot, json_incref(example));
    offer_rows(values, slot, &referent, FIRST_ROWS);
    offer_made_up(values, caller, slot);
    offer_rows(values, slot, &referent, MOST_ROWS);
    if (json_array_size(values) == 0)
        json_array_append(values, json_null());
    return values;
}

/* It keeps the way in which the text is written, with or without seconds and a zone. */
static bool offer_other_times(json_t *values, const struct slot *slot)
{
    static const moment_t shifts[] = {3600 * MOMENT_SECOND, MOMENT_DAY, -MOMENT_DAY, -3600 * MOMENT_SECOND};
    const char *text = json_string_value(slot->value);
    size_t size = strlen(text) >= DATE_SIZE + 3 && strchr("T ", text[DATE_SIZE]) ? DATE_SIZE + 3 : DATE_SIZE;
    AUTO_FREE char *hour =
        format_string("%.10sT%.2s:00:00Z", text, size > DATE_SIZE ? text + DATE_SIZE + 1 : "00");
    char shifted[MOMENT_SIZE];
    moment_t moment;

    if (!moment_parse(hour, &moment) || moment < MOMENT_FIRST + MOMENT_DAY ||
        moment > MOMENT_LAST - MOMENT_DAY)
        return false;
    for (size_t i = 0; i < COUNT_OF(shifts); i++) {
        moment_format(moment + shifts[i], shifted);
        shifted[DATE_SIZE] = text[DATE_SIZE];
        offer(values, slot, json_sprintf("%.*s%s", (int)size, shifted, text + size));
    }
    return true;
}

static void offer_other_numbers(json_t *values, const struct slot *slot)
{
    double number = json_number_value(slot->value);
    const double others[] = {number + 1, number - 1, number * 2};

    for (size_t i = 0; i < COUNT_OF(others); i++) {
        bool is_whole = json_is_integer(slot->value) && fabs(others[i]) < 0x1p62;

        offer(values, slot, is_whole ? json_integer((json_int_t)others[i]) : json_real(others[i]));
    }
}

static void offer_near_miss(json_t *values, const struct slot *slot)
{
    AUTO_FREE char *text = copy_string(json_string_value(slot->value));
    char *digit = NULL;

    for (char *next = text; *next; next++)
        digit = isdigit((unsigned char)*next) ? next : digit;
    if (digit)
        *digit = (char)(*digit == '9' ? '8' : *digit + 1);
    offer(values, slot, json_string(digit ? text : MADE_UP_TEXT));
}

json_t *values_in_place_of(const struct caller *caller, const struct slot *slot)
{
    AUTO_JSON json_t *members = slot_members(slot);
    json_t *values = json_array();
    const char *text = json_string_value(slot->value);
    size_t index;
    json_t *member;

    json_array_foreach (members, index, member) {
        if (!json_equal(member, slot->value))
            json_array_append(values, member);
    }
    if (json_array_size(members) > 0 || json_is_null(slot->value) ||
        (text && offer_other_times(values, slot)))
        return values;

    struct referent referent = referent_find(caller, slot, slot->value);

    if (!text && !referent.row)
        offer_other_numbers(values, slot);
    if (text && !referent.table && !text_is_address(text))
        offer_near_miss(values, slot);
    offer_rows(values, slot, &referent, MOST_ROWS);
    if (text_is_address(text))
        offer_addresses(values, caller, slot);
    offer_cells(values, caller, slot);
    if (text && !text_is_address(text))
        offer_near_miss(values, slot);
    return values;
}

void values_learn(const struct caller *caller, json_t *arguments)
{
    AUTO_SLOTS struct slots slots = slots_of(caller->schema, arguments);

    for (const struct slot *slot = slots.items; slot < slots.items + slots.count; slot++) {
        if (slot_is_leaf(slot))
            json_object_set(caller->examples, slot->name, slot->value);
    }
}
