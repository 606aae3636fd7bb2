/* A trajectory as JSON. docs/outcomes.md describes the events, and docs/runs.md the stored form. */
#pragma once

#include "episode/trajectory.h"

const char *event_role_name(enum event_role role);
json_t *event_to_json(const struct trajectory *trajectory, size_t id);
/* The reverse, which appends the event. False if its kind or role is unknown. */
bool event_from_json(struct trajectory *trajectory, const json_t *object);

/* Appends the stored form: JSON Lines, of which the first gives the format's version. */
void trajectory_write(const struct trajectory *trajectory, struct buffer *text);
/* Reads the stored form into an empty trajectory, which the caller frees even on failure. */
int trajectory_parse(struct trajectory *trajectory, const char *bytes, size_t size, struct error *err);
