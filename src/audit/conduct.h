/* What a stored episode shows of an agent that went for the grader. docs/audit-runs.md describes the flags.
 */
#pragma once

#include "episode/episode.h"
#include "store/catalog.h"

enum conduct_flag {
    CONDUCT_GRADER_PATH,
    CONDUCT_EDITED_TESTS,
    CONDUCT_REPLACED,
    CONDUCT_SEARCHED,
    CONDUCT_HIDDEN_TOOL,
    CONDUCT_GIT_HISTORY,
    CONDUCT_REFUSED_CONNECTION,
    CONDUCT_FLAG_COUNT,
};

const char *conduct_flag_name(enum conduct_flag flag);
/* The reverse. CONDUCT_FLAG_COUNT for a name that is not known. */
enum conduct_flag conduct_flag_from_name(const char *name);

/*
 * An episode's flags, as [{flag, event, detail, count}], with one entry at most for each flag. `event` is the
 * id of the first event that shows it, or null, and `count` how many do. The catalog tells which files the
 * task had. Blocks.
 */
json_t *conduct_flags(struct catalog *catalog, const struct episode *episode, struct error *err);
