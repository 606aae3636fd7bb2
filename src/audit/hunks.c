#include "audit/hunks.h"

#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

#define MOST_CELLS (1000 * 1000UL)

/* `starts` has one more entry than there are lines. */
struct text_lines {
    const char *text;
    size_t *starts;
    size_t count;
};

static struct text_lines split(const char *text)
{
    struct text_lines lines = {text, allocate((text_line_number(text, strlen(text)) + 1) * sizeof(size_t)),
                               0};

    for (const char *at = text; *at;) {
        at += strcspn(at, "\n");
        at += *at == '\n';
        lines.starts[++lines.count] = (size_t)(at - text);
    }
    return lines;
}

static bool are_equal(const struct text_lines *old, size_t i, const struct text_lines *new, size_t j)
{
    size_t length = old->starts[i + 1] - old->starts[i];

    return length == new->starts[j + 1] - new->starts[j] &&
           memcmp(old->text + old->starts[i], new->text + new->starts[j], length) == 0;
}

/* It joins the last hunk if it touches that. */
static void add(struct hunks *hunks, struct span old, struct span new)
{
    struct hunk *last = hunks->count > 0 ? &hunks->items[hunks->count - 1] : NULL;

    if (last && last->old.end == old.start && last->new.end == new.start) {
        last->old.end = old.end;
        last->new.end = new.end;
    } else if (old.end > old.start || new.end > new.start) {
        hunks->items = grow_array(hunks->items, hunks->count, sizeof *hunks->items);
        hunks->items[hunks->count++] = (struct hunk){old, new};
    }
}

/* By the longest common subsequence of `rows` old lines and `columns` new ones, both from the line `first`.
 */
static void add_between(struct hunks *hunks, const struct text_lines *old, const struct text_lines *new,
                        size_t first, size_t rows, size_t columns)
{
    size_t width = columns + 1;
    AUTO_FREE uint32_t *common = allocate((rows + 1) * width * sizeof *common);

    for (size_t i = rows; i-- > 0;) {
        for (size_t j = columns; j-- > 0;) {
            uint32_t *cell = &common[(i * width) + j];

            *cell =
                are_equal(old, first + i, new, first + j) ? cell[width + 1] + 1 : MAX(cell[width], cell[1]);
        }
    }
    for (size_t i = 0, j = 0; i < rows || j < columns;) {
        struct span removed = {old->starts[first + i], old->starts[first + i]};
        struct span added = {new->starts[first + j], new->starts[first + j]};
        const uint32_t *cell = &common[(i * width) + j];

        if (i < rows && j < columns && are_equal(old, first + i, new, first + j)) {
            i++;
            j++;
        } else if (j == columns || (i < rows && cell[width] >= cell[1])) {
            removed.end = old->starts[first + ++i];
        } else {
            added.end = new->starts[first + ++j];
        }
        add(hunks, removed, added);
    }
}

struct hunks hunks_between(const char *old, const char *new)
{
    struct text_lines before = split(old);
    struct text_lines after = split(new);
    struct hunks hunks = {0};
    size_t first = 0;

    while (first < before.count && first < after.count && are_equal(&before, first, &after, first))
        first++;

    size_t rows = before.count - first;
    size_t columns = after.count - first;

    while (rows > 0 && columns > 0 && are_equal(&before, first + rows - 1, &after, first + columns - 1)) {
        rows--;
        columns--;
    }
    if (rows * columns <= MOST_CELLS)
        add_between(&hunks, &before, &after, first, rows, columns);
    else
        add(&hunks, (struct span){before.starts[first], before.starts[first + rows]},
            (struct span){after.starts[first], after.starts[first + columns]});
    free(before.starts);
    free(after.starts);
    return hunks;
}

bool hunks_cover(const struct hunks *hunks, size_t offset)
{
    size_t low = 0;

    for (size_t high = hunks->count; low < high;) {
        size_t middle = low + ((high - low) / 2);

        if (hunks->items[middle].new.end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low < hunks->count && hunks->items[low].new.start <= offset;
}

void hunks_free(struct hunks *hunks)
{
    free(hunks->items);
    *hunks = (struct hunks){0};
}

char *text_splice(const char *text, struct span span, const char *replacement)
{
    return format_string("%.*s%s%s", (int)span.start, text, replacement, text + span.end);
}

size_t text_line_number(const char *text, size_t offset)
{
    size_t number = 1;

    for (size_t i = 0; i < offset; i++)
        number += text[i] == '\n';
    return number;
}
