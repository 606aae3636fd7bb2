/* The reference's way through its world: a script that passes, what each line did, and the world before each.
 */
#pragma once

#include "audit/attempt.h"
#include "audit/world/rehearsal.h"

struct course_step {
    struct stand stand; /* Before the line. */
    const char *tool;   /* These three are borrowed, and NULL unless the line is a call of an app. */
    const char *app;
    json_t *arguments;
    json_t *changes; /* Without bookkeeping. Those of an outside server are not known. */
    bool is_action;  /* It changed something, or it is a call of an outside server that may have. */
};

struct course {
    struct audit *audit;
    json_t *profiles;
    json_t *tools;  /* The listing of each, by name. */
    json_t *script; /* Without the calls that only read, if it passes without them. */
    struct course_step *steps;
    size_t end;      /* The place after its last call. That has a step too, with only a stand. */
    json_t *changes; /* From the start to the end. */
    struct stock stock;
    json_t *examples; /* For each app, as in a caller. */

    struct world *start;
    json_t *start_data; /* Of the outside servers. */
    bool has_servers;
    bool can_fork; /* An episode may start from a step's world, in place of the lines before it. */
};

#define AUTO_COURSE AUTO(course_free)

/* Returns 1, or 0 after a note that says why there is none, or -1. */
int course_chart(struct course *course, struct audit *audit, struct error *err);
void course_free(struct course *course);

/* The tool must be an app's. */
struct caller course_caller(const struct course *course, const char *tool);
/*
 * Plays a script that is the course's own up to `position`. If it earns the full reward, `changes` gets all
 * that it changed.
 */
int course_play(const struct course *course, json_t *script, size_t position, struct attempt *attempt,
                json_t **changes, struct error *err);
/* What an episode changed in the apps that have SQL. Borrowed, or NULL. */
const json_t *episode_changes(const struct episode *episode);
