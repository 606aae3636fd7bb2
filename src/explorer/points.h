/* Pairs of numbers to be sorted, and the charts that are made of them. */
#pragma once

#include "base/json.h"

struct point {
    double key;
    double value;
};

/* A zeroed struct is empty. */
struct points {
    struct point *items;
    size_t count;
};

void points_add(struct points *points, double key, double value);
/* By key, and then by value. */
void points_sort(struct points *points);
void points_free(struct points *points);

/* Of the keys, in ten bins from 0 to 1, or wider if need be: [{from, to, count, lowest, highest}]. */
json_t *points_histogram(const struct points *points);
/* Of sorted points, the mean value at each key: [{first, last, count, mean}]. Neighbours merge to keep within
 * `most`. */
json_t *points_means(const struct points *points, size_t most);
/* Of sorted spans from key to value, the length that they cover together. */
double points_covered(const struct points *points);
