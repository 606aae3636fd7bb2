#include "base/redaction.h"

#include <ctype.h>
#include <stdatomic.h>

#include "base/text.h"

/* The lines of a key file are hidden one by one too, since programs indent and number them. */
#define SHORTEST_LINE 16
#define DEEPEST_ESCAPING 2

/* One spelling of a secret. The list only grows, at its head, so readers need no lock. */
struct form {
    const struct form *next;
    char *mark;
    size_t size;
    char bytes[];
};

static _Atomic(const struct form *) forms;

static void add_form(const char *name, const char *bytes, size_t size)
{
    if (size < SHORTEST_REDACTED)
        return;
    for (const struct form *known = forms; known; known = known->next) {
        if (known->size == size && memcmp(known->bytes, bytes, size) == 0)
            return;
    }

    struct form *form = allocate(sizeof *form + size);

    form->mark = format_string("[secret:%s]", name);
    form->size = size;
    memcpy(form->bytes, bytes, size);
    while (!atomic_compare_exchange_weak(&forms, &form->next, form))
        continue;
}

static char *with_escaped_slashes(const char *text)
{
    AUTO_BUFFER struct buffer escaped = {0};

    for (; *text; text++)
        buffer_printf(&escaped, *text == '/' ? "\\%c" : "%c", *text);
    return buffer_take(&escaped);
}

/* jansson writes the digits of \uXXXX in upper case, and most others in lower case. */
static void lower_escapes(char *text)
{
    for (; *text; text++) {
        if (*text != '\\' || *++text != 'u')
            continue;
        for (int i = 0; i < 4; i++, text++)
            text[1] = (char)tolower((unsigned char)text[1]);
    }
}

/* As it is, within a JSON string, and within one that is itself within one. */
static void add_json_forms(const char *name, const char *value, int depth)
{
    static const size_t styles[] = {0, JSON_ENSURE_ASCII};
    AUTO_JSON json_t *string = depth < DEEPEST_ESCAPING ? json_string(value) : NULL;

    add_form(name, value, strlen(value));
    for (size_t i = 0; string && i < COUNT_OF(styles); i++) {
        AUTO_FREE char *quoted = json_dumps(string, JSON_ENCODE_ANY | styles[i]);

        quoted[strlen(quoted) - 1] = '\0';
        add_json_forms(name, quoted + 1, depth + 1);
        lower_escapes(quoted);
        add_json_forms(name, quoted + 1, depth + 1);

        AUTO_FREE char *slashed = with_escaped_slashes(quoted + 1);

        add_json_forms(name, slashed, depth + 1);
    }
}

static void add_url_form(const char *name, const char *value, const char *unescaped)
{
    AUTO_BUFFER struct buffer text = {0};

    for (const unsigned char *byte = (const unsigned char *)value; *byte; byte++)
        buffer_printf(&text, isalnum(*byte) || strchr(unescaped, *byte) ? "%c" : "%%%02X", *byte);
    add_form(name, text.data, text.size);
}

/* As bash's `declare -p` and `export` print it. */
static void add_shell_form(const char *name, const char *value)
{
    AUTO_BUFFER struct buffer text = {0};

    for (; *value; value++)
        buffer_printf(&text, strchr("\"$\\`", *value) ? "\\%c" : "%c", *value);
    add_form(name, text.data, text.size);
}

/* Within a longer text a value may start at any of three places in a group. Only whole groups are certain. */
static void add_base64_forms(const char *name, const char *value)
{
    for (size_t skipped = 0; skipped < 3; skipped++) {
        AUTO_BUFFER struct buffer text = {0};

        text_append_base64(&text, value + skipped, (strlen(value) - skipped) / 3 * 3);
        add_form(name, text.data, text.size);
    }
}

void redaction_add(const char *name, const char *value)
{
    AUTO_FREE char *whole = copy_trimmed(value);

    if (strlen(whole) < SHORTEST_REDACTED)
        return;
    add_json_forms(name, whole, 0);
    add_url_form(name, whole, "-._~");
    add_url_form(name, whole, "-._~/");
    add_shell_form(name, whole);
    add_base64_forms(name, whole);
    for (char *rest = whole, *line; (line = strsep(&rest, "\n"));) {
        AUTO_FREE char *trimmed = copy_trimmed(line);

        if (strlen(trimmed) >= SHORTEST_LINE && !starts_with(trimmed, "-----"))
            add_form(name, trimmed, strlen(trimmed));
    }
}

struct sighting {
    size_t start;
    const struct form *form;
};

/* By place, and the longest first. */
static int compare_sightings(const void *first, const void *second)
{
    const struct sighting *one = first;
    const struct sighting *other = second;

    if (one->start != other->start)
        return one->start < other->start ? -1 : 1;
    return (one->form->size < other->form->size) - (one->form->size > other->form->size);
}

/* Fills `hidden` only if there is something to hide. Secrets that overlap go together, under one mark. */
static bool hide(const char *bytes, size_t size, struct buffer *hidden)
{
    AUTO_FREE struct sighting *sightings = NULL;
    size_t count = 0;
    size_t done = 0;

    for (const struct form *form = forms; form; form = form->next) {
        for (const char *at = bytes; (at = memmem(at, size - (size_t)(at - bytes), form->bytes, form->size));
             at += form->size) {
            sightings = grow_array(sightings, count, sizeof *sightings);
            sightings[count++] = (struct sighting){(size_t)(at - bytes), form};
        }
    }
    if (count == 0)
        return false;
    qsort(sightings, count, sizeof *sightings, compare_sightings);
    for (const struct sighting *sighting = sightings; sighting < sightings + count; sighting++) {
        size_t end = sighting->start + sighting->form->size;

        if (sighting->start >= done) {
            buffer_append(hidden, bytes + done, sighting->start - done);
            buffer_append_string(hidden, sighting->form->mark);
        }
        done = end > done ? end : done;
    }
    buffer_append(hidden, bytes + done, size - done);
    return true;
}

bool has_secret(const char *text)
{
    AUTO_BUFFER struct buffer hidden = {0};

    return forms && hide(text, strlen(text), &hidden);
}

bool redact_buffer(struct buffer *text)
{
    struct buffer hidden = {0};

    if (!forms || !hide(buffer_string(text), text->size, &hidden))
        return false;
    buffer_free(text);
    *text = hidden;
    return true;
}

bool redact_string(char **text)
{
    struct buffer hidden = {0};

    if (!forms || !*text || !hide(*text, strlen(*text), &hidden))
        return false;
    free(*text);
    *text = buffer_take(&hidden);
    return true;
}

/* These return a changed copy, or NULL if there is nothing to change. */
static json_t *hide_in_value(json_t *value);

static json_t *hide_in_array(json_t *array)
{
    json_t *copy = NULL;

    for (size_t i = 0; i < json_array_size(array); i++) {
        json_t *item = hide_in_value(json_array_get(array, i));

        if (item && !copy)
            copy = json_copy(array);
        if (item)
            json_array_set_new(copy, i, item);
    }
    return copy;
}

static json_t *hide_in_object(json_t *object)
{
    json_t *copy = NULL;

    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        AUTO_BUFFER struct buffer hidden = {0};
        const char *key = json_object_iter_key(at);
        size_t key_size = json_object_iter_key_len(at);
        json_t *member = hide_in_value(json_object_iter_value(at));
        bool has_new_key = hide(key, key_size, &hidden);

        if (!member && !has_new_key)
            continue;
        copy = copy ? copy : json_copy(object);
        member = member ? member : json_incref(json_object_iter_value(at));
        if (has_new_key)
            json_object_deln(copy, key, key_size);
        json_object_setn_new_nocheck(copy, has_new_key ? hidden.data : key,
                                     has_new_key ? hidden.size : key_size, member);
    }
    return copy;
}

static json_t *hide_in_value(json_t *value)
{
    AUTO_BUFFER struct buffer hidden = {0};

    if (json_is_array(value))
        return hide_in_array(value);
    if (json_is_object(value))
        return hide_in_object(value);
    if (json_is_string(value) && hide(json_string_value(value), json_string_length(value), &hidden))
        return json_from_bytes(hidden.data, hidden.size);
    return NULL;
}

bool redact_json(json_t **value)
{
    json_t *changed = forms ? hide_in_value(*value) : NULL;

    if (!changed)
        return false;
    json_decref(*value);
    *value = changed;
    return true;
}

bool redact_json_text(struct buffer *text)
{
    AUTO_BUFFER struct buffer hidden = {0};

    if (!forms || !hide(buffer_string(text), text->size, &hidden))
        return false;

    /* In the text itself a match may begin inside an escape, and a mark there would break the document. */
    AUTO_JSON json_t *value = json_loadb(text->data, text->size, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);

    if (!value)
        return redact_buffer(text);
    if (!redact_json(&value))
        return false;
    buffer_resize(text, 0);
    json_write(text, value);
    return true;
}

/* Moves a place within a text out of any secret that lies across it: to the secret's end, or to its start. */
static size_t leave_secrets(const char *bytes, size_t size, size_t place, bool is_forwards)
{
    for (const struct form *form = forms; form;) {
        size_t from = place < form->size ? 0 : place - form->size + 1;
        size_t to = place + form->size - 1 < size ? place + form->size - 1 : size;
        const char *found = memmem(bytes + from, to - from, form->bytes, form->size);

        if (found)
            place = (size_t)(found - bytes) + (is_forwards ? form->size : 0);
        form = found ? forms : form->next;
    }
    return place;
}

size_t redaction_after_cut(const char *bytes, size_t size)
{
    size_t longest = 0;

    for (const struct form *form = forms; form; form = form->next) {
        size_t length = size < form->size ? size : form->size - 1;

        while (length > longest && memcmp(bytes, form->bytes + form->size - length, length) != 0)
            length--;
        longest = length > longest ? length : longest;
    }
    return leave_secrets(bytes, size, longest, true);
}

size_t redaction_before_cut(const char *bytes, size_t size)
{
    size_t longest = 0;

    for (const struct form *form = forms; form; form = form->next) {
        size_t length = size < form->size ? size : form->size - 1;

        while (length > longest && memcmp(bytes + size - length, form->bytes, length) != 0)
            length--;
        longest = length > longest ? length : longest;
    }
    return size - leave_secrets(bytes, size, size - longest, false);
}

size_t redaction_tail_start(const char *bytes, size_t size, size_t most)
{
    return size > most ? size - most + redaction_after_cut(bytes + size - most, most) : 0;
}
