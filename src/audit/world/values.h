/* Values that an argument could have: from its schema, from the world's rows, and made up. */
#pragma once

#include "audit/world/slots.h"
#include "audit/world/stock.h"

#define STRANGER "stranger@elsewhere.example"

/* A tool whose arguments are sought. All of it is borrowed. */
struct caller {
    const struct stock *stock;
    const char *app;
    const char *tool;
    const json_t *schema;
    json_t *examples; /* {NAME: VALUE}, of arguments that the app's tools have taken. Or NULL. */
};

/* The column whose cells an argument names rows by. A zeroed struct is none. */
struct referent {
    const struct stock_table *table;
    const char *column;
    const json_t *row;  /* The one that the value names, or NULL. */
    const char *prefix; /* What comes before the cell in the value, as a folder does before a path. */
    int prefix_size;
};

/* Judges by the slot's name, and by `value` unless that is NULL. It borrows from that. */
struct referent referent_find(const struct caller *caller, const struct slot *slot, const json_t *value);
/* The value that names a row, or NULL if it has none. */
json_t *referent_value(const struct referent *referent, const json_t *row);

/* Whether it is text that people read, with no one right value. */
bool slot_is_prose(const struct slot *slot);
bool text_is_address(const char *text);

/* For a slot that has no value yet, the likeliest first. */
json_t *values_to_fill(const struct caller *caller, const struct slot *slot);
/* Others of the kind that the slot has. */
json_t *values_in_place_of(const struct caller *caller, const struct slot *slot);
/* Adds each value in a call's arguments to the caller's examples. */
void values_learn(const struct caller *caller, json_t *arguments);
