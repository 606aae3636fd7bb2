/* Which of a simulation's ids stands for which of the real product's, and what else may differ between the
 * two. */
#pragma once

#include "base/json.h"

struct id_map {
    json_t *pairs; /* By the text of a live id: [{simulated, subject}], the newest last. */
    json_t *sent;  /* The text of each value among the calls' arguments, but for the short ones and the known
                      ids. */
};

struct id_map id_map_new(void);
void id_map_free(struct id_map *map);

/* The text of a string or an integer, which the caller frees. Otherwise NULL. */
char *scalar_text(const json_t *value);
bool key_holds_ids(const char *key);
bool key_holds_times(const char *key);
/* A UUID, or a long run of letters and digits. */
bool text_is_opaque(const char *text);
/* A date, a time of day, or both. */
bool text_is_time(const char *text);
/* The size of the word or of the other character at the start. Ids and times are words. */
size_t next_piece(const char *text);

/*
 * Short ids, such as 7, are told apart by their `kind`: a name that says what they are of, such as a tool's
 * name. An id that already stands for another keeps that.
 */
void id_map_learn(struct id_map *map, const char *live, json_t *simulated, const char *kind);
/* Whether it has learnt this pair. */
bool id_map_has(const struct id_map *map, const char *live, const char *simulated);
bool id_map_was_sent(const struct id_map *map, const char *text);
/* A short one is taken for an id only under a key that says so, or that names its kind. */
bool id_map_takes_for_id(const struct id_map *map, const char *live, const char *key);
/* What stands for a live id, borrowed; or NULL. */
json_t *id_map_find(const struct id_map *map, const char *live, const char *kind);
/* A call's arguments with the simulation's ids. It notes what was sent. */
json_t *id_map_translate(struct id_map *map, const char *tool, json_t *arguments);
