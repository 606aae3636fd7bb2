/* The part of `rollcage show` that is about episodes in flight. */
#pragma once

#include "base/json.h"
#include "store/catalog.h"

/* Prints the episode in flight whose id starts with `prefix`. Returns 1, 0 if there is none, or -1. */
int show_live_episode(struct catalog *catalog, const char *home, const char *prefix, const char *format,
                      struct error *err);
/* As live_read_run(), but NULL if no process plays it, and also after a failure, of which it warns. */
json_t *show_live_read_run(const char *home, const char *run);
/* Appends that, for people. */
void show_live_write_run(struct buffer *page, const json_t *live);
