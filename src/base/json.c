#include "base/json.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/json_quick.h"
#include "base/spares.h"
#include "base/text.h"

#define PIECE_BYTES 512
#define LONGEST_ESCAPE 6

__attribute__((constructor)) static void use_spares(void)
{
    spares_open();
    json_set_alloc_funcs(spare_take, spare_give);
}

json_t *json_from_bytes(const char *bytes, size_t size)
{
    if (utf8_valid_prefix(bytes, size) == size)
        return json_stringn_nocheck(size ? bytes : "", size);

    AUTO_BUFFER struct buffer text = {0};

    text_append_lossy(&text, bytes, size);
    return json_stringn_nocheck(text.data, text.size);
}

json_t *json_from_text(const char *text)
{
    return text ? json_from_bytes(text, strlen(text)) : json_null();
}

json_t *json_from_strings(const struct string_list *list)
{
    json_t *array = json_array();

    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(array, json_from_text(list->items[i]));
    return array;
}

const char *json_member_string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

double json_member_number(const json_t *object, const char *key, double otherwise)
{
    const json_t *value = json_object_get(object, key);

    return json_is_number(value) ? json_number_value(value) : otherwise;
}

bool json_has_string(const json_t *list, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *item = json_string_value(json_array_get(list, i));

        if (item && strcmp(item, text) == 0)
            return true;
    }
    return false;
}

bool json_member_switch(const json_t *object, const char *key, bool otherwise)
{
    const json_t *value = json_object_get(object, key);

    return json_is_boolean(value) ? json_is_true(value) : otherwise;
}

json_t *json_parse(const char *bytes, size_t size, const char *name, size_t first_line, struct error *err)
{
    json_error_t problem;
    json_t *value = size ? json_parse_quickly(bytes, size) : NULL;

    if (!value)
        value = json_loadb(size ? bytes : "", size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    if (!value)
        error_fill(err, ERROR_INPUT, "%s:%zu: not valid JSON: %s", name,
                   first_line + (problem.line > 0 ? (size_t)problem.line - 1 : 0), problem.text);
    return value;
}

static char *put_escape(char *out, char byte)
{
    static const char letters[] = {['"'] = '"', ['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    static const char digits[] = "0123456789abcdef";
    unsigned char code = (unsigned char)byte;

    if (letters[code])
        return mempcpy(out, (char[]){'\\', letters[code]}, 2);
    return mempcpy(out, (char[]){'\\', 'u', '0', '0', digits[code >> 4], digits[code & 0xf]}, LONGEST_ESCAPE);
}

/* Copies a word at a time, and goes back for a byte that needs an escape. Gives the end of what it wrote. */
static char *put_escaped(char *out, const char *next, const char *end, uint64_t *seen)
{
    uint64_t bits = 0;

    for (uint64_t word; end - next >= 8;) {
        memcpy(&word, next, sizeof word);
        memcpy(out, &word, sizeof word);
        bits |= word;

        size_t plain = json_plain_in_word(word);

        next += plain;
        out += plain;
        if (plain < sizeof word)
            out = put_escape(out, *next++);
    }
    for (; next < end; next++) {
        bits |= (unsigned char)*next;
        if (json_is_plain(*next))
            *out++ = *next;
        else
            out = put_escape(out, *next);
    }
    *seen |= bits;
    return out;
}

/* Returns whether it was all ASCII. Inlined, its array would be in each frame of json_write()'s recursion. */
__attribute__((noinline)) static bool write_quoted(struct buffer *text, const char *bytes, size_t size)
{
    char piece[PIECE_BYTES * LONGEST_ESCAPE + 2];
    char *out = piece;
    uint64_t seen = 0;

    *out++ = '"';
    for (; size > PIECE_BYTES; size -= PIECE_BYTES, bytes += PIECE_BYTES, out = piece) {
        out = put_escaped(out, bytes, bytes + PIECE_BYTES, &seen);
        buffer_append(text, piece, (size_t)(out - piece));
    }
    if (size > 0)
        out = put_escaped(out, bytes, bytes + size, &seen);
    *out++ = '"';
    buffer_append(text, piece, (size_t)(out - piece));
    return !json_has_high_bits(seen);
}

void json_write_string(struct buffer *text, const char *bytes, size_t size)
{
    write_quoted(text, bytes, size);
}

void json_write_bytes(struct buffer *text, const char *bytes, size_t size)
{
    size_t start = text->size;

    if (write_quoted(text, bytes, size) || utf8_valid_prefix(bytes, size) == size)
        return;

    AUTO_BUFFER struct buffer valid = {0};

    text_append_lossy(&valid, bytes, size);
    buffer_resize(text, start);
    write_quoted(text, valid.data, valid.size);
}

void json_write_integer(struct buffer *text, int64_t value)
{
    char digits[20];
    size_t first = sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;

    do
        digits[--first] = (char)('0' + rest % 10);
    while ((rest /= 10) > 0);
    if (value < 0)
        digits[--first] = '-';
    buffer_append(text, digits + first, sizeof digits - first);
}

void json_write_real(struct buffer *text, double value)
{
    char digits[32];

    /* Most of a sample's log-probabilities. */
    if (value == 0 && !signbit(value)) {
        buffer_append_string(text, "0.0");
        return;
    }
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    buffer_append_string(text, digits);
    if (!strpbrk(digits, ".e"))
        buffer_append_string(text, ".0");
}

static void write_array(struct buffer *text, const json_t *array)
{
    buffer_append(text, "[", 1);
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (i > 0)
            buffer_append(text, ",", 1);
        json_write(text, json_array_get(array, i));
    }
    buffer_append(text, "]", 1);
}

static void write_object(struct buffer *text, json_t *object)
{
    const char *separator = "";

    buffer_append(text, "{", 1);
    for (void *member = json_object_iter(object); member; member = json_object_iter_next(object, member)) {
        buffer_append_string(text, separator);
        json_write_string(text, json_object_iter_key(member), json_object_iter_key_len(member));
        buffer_append(text, ":", 1);
        json_write(text, json_object_iter_value(member));
        separator = ",";
    }
    buffer_append(text, "}", 1);
}

void json_write(struct buffer *text, const json_t *value)
{
    if (json_is_object(value))
        write_object(text, (json_t *)value);
    else if (json_is_array(value))
        write_array(text, value);
    else if (json_is_string(value))
        json_write_string(text, json_string_value(value), json_string_length(value));
    else if (json_is_integer(value))
        json_write_integer(text, json_integer_value(value));
    else if (json_is_real(value))
        json_write_real(text, json_real_value(value));
    else
        buffer_append_string(text, json_is_true(value) ? "true" : json_is_false(value) ? "false" : "null");
}

char *json_to_string(const json_t *value)
{
    struct buffer text = {0};

    json_write(&text, value);
    return buffer_take(&text);
}
