#include "explorer/points.h"

#include <math.h>

#define BINS 10
/* 0.3 is a little less than three tenths, and still belongs in the bin that starts there. */
#define ROUNDING 1e-9

struct bin {
    json_int_t count;
    double lowest;
    double highest;
};

void points_add(struct points *points, double key, double value)
{
    points->items = grow_array(points->items, points->count, sizeof *points->items);
    points->items[points->count++] = (struct point){key, value};
}

static int compare_points(const void *one, const void *other)
{
    const struct point *first = one;
    const struct point *second = other;

    if (first->key != second->key)
        return first->key < second->key ? -1 : 1;
    return (first->value > second->value) - (first->value < second->value);
}

void points_sort(struct points *points)
{
    if (points->count > 1)
        qsort(points->items, points->count, sizeof *points->items, compare_points);
}

void points_free(struct points *points)
{
    free(points->items);
    *points = (struct points){0};
}

json_t *points_histogram(const struct points *points)
{
    struct bin bins[BINS] = {0};
    json_t *list = json_array();
    double from = 0;
    double to = 1;

    for (size_t i = 0; i < points->count; i++) {
        from = fmin(from, floor(points->items[i].key));
        to = fmax(to, ceil(points->items[i].key));
    }

    /* Divided first, since the whole range may be more than a double holds. */
    double width = to / BINS - from / BINS;

    for (size_t i = 0; i < points->count; i++) {
        double key = points->items[i].key;
        struct bin *bin = &bins[(size_t)fmin(key / width - from / width + ROUNDING, BINS - 1)];

        bin->lowest = bin->count ? fmin(bin->lowest, key) : key;
        bin->highest = bin->count ? fmax(bin->highest, key) : key;
        bin->count++;
    }
    for (int i = 0; i < BINS; i++) {
        json_array_append_new(list,
                              json_pack("{s:f, s:f, s:I, s:f, s:f}", "from", fma(width, i, from), "to",
                                        i == BINS - 1 ? to : fma(width, i + 1, from), "count", bins[i].count,
                                        "lowest", bins[i].lowest, "highest", bins[i].highest));
    }
    return list;
}

json_t *points_means(const struct points *points, size_t most)
{
    const struct point *items = points->items;
    json_t *list = json_array();
    size_t keys = 0;

    for (size_t i = 0; i < points->count; i++)
        keys += i == 0 || items[i].key != items[i - 1].key;
    for (size_t i = 0; i < points->count;) {
        size_t first = i;
        long double sum = 0;

        for (size_t taken = 0; i < points->count && taken * most < keys; taken++) {
            for (double key = items[i].key; i < points->count && items[i].key == key; i++)
                sum += items[i].value;
        }
        json_array_append_new(list, json_pack("{s:f, s:f, s:I, s:f}", "first", items[first].key, "last",
                                              items[i - 1].key, "count", (json_int_t)(i - first), "mean",
                                              (double)(sum / (i - first))));
    }
    return list;
}

double points_covered(const struct points *points)
{
    double covered = 0;
    double reached = -INFINITY;

    for (size_t i = 0; i < points->count; i++) {
        const struct point *span = &points->items[i];

        covered += fmax(span->value - fmax(span->key, reached), 0);
        reached = fmax(reached, span->value);
    }
    return covered;
}
