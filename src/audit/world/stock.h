/* The rows that a world holds and that its tools have shown, from which arguments are made. */
#pragma once

#include "world/world.h"

struct stock_table {
    char *app;
    char *name;
    json_t *key;    /* Its columns. */
    json_t *rows;   /* Those unlike any before them come first. */
    json_t *states; /* The columns that hold a flag or one of a few words, a status first. */
    json_t *names;  /* The columns, the key apart, in which no two rows are alike. */
    bool is_shown;  /* It comes from replies, and not from the data. */
};

/* A zeroed struct is empty. */
struct stock {
    struct stock_table *tables;
    size_t count;
    moment_t now;
};

#define AUTO_STOCK AUTO(stock_free)

/* Adds each SQL table, or a sample of a large one, after the rows that are among `changes`. */
int stock_add_world(struct stock *stock, struct world *world, const json_t *profiles, const json_t *changes,
                    struct error *err);
/* Adds each list of objects in a value as a table, named for its member. Text that is JSON counts too. */
void stock_add_json(struct stock *stock, const char *app, json_t *value, bool is_shown);
/* After the last addition: fills in the rest of each table. */
void stock_finish(struct stock *stock);
void stock_free(struct stock *stock);

/* Its key's one column, or NULL. */
const char *stock_sole_key(const struct stock_table *table);
/* Whether a change is to this row. */
bool stock_row_has_change(const struct stock_table *table, const json_t *row, const json_t *change);
/* Adds the row's states, and which of its cells are empty, to a set. Returns whether any was new. */
bool stock_row_adds_state(const struct stock_table *table, const json_t *row, json_t *seen);
/* Such as "status is disputed", which the caller frees. NULL if no column is named as a status. */
char *stock_row_state(const struct stock_table *table, const json_t *row);
