/* The places in a call's arguments, each with its part of the tool's schema. */
#pragma once

#include "base/json.h"

struct slot {
    json_t *path;         /* Members' names and items' indexes. */
    char *label;          /* The names alone, as in "lines.quantity". */
    const char *name;     /* The last of them. */
    const json_t *schema; /* Borrowed, as is the next. NULL allows anything. */
    json_t *value;
    bool is_optional; /* A member that may be left out. */
    bool is_item;
};

/* A zeroed struct is empty. */
struct slots {
    struct slot *items;
    size_t count;
};

#define AUTO_SLOTS AUTO(slots_free)

/* Each value in the arguments, lists and objects included. Of a long list it takes an even sample. */
struct slots slots_of(const json_t *schema, json_t *arguments);
void slots_free(struct slots *slots);
/* Whether it is neither a list nor an object. */
bool slot_is_leaf(const struct slot *slot);
/* Whether its schema lets it have a value of this one's type. */
bool slot_takes(const struct slot *slot, const json_t *value);
/* The values that its schema lists, or both flags. Otherwise an empty array. */
json_t *slot_members(const struct slot *slot);

/* A copy with another value at a path, or for NULL without what is there. It shares what is unchanged. */
json_t *arguments_with(const json_t *arguments, const json_t *path, json_t *value);
/* The least that a schema requires, with null for each value, and also its member `extra` unless that is
 * NULL. */
json_t *arguments_required(const json_t *schema, const char *extra);
/* The names of the schema's members that are not required. */
void arguments_list_optional(const json_t *schema, struct string_list *names);

/* Whether the item at `index` is in an even sample of `most` from `count`. */
bool is_in_sample(size_t index, size_t count, size_t most);
