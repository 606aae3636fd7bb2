/* What an audit needs to know of a world's apps, such as the changes that each app.toml declares to be
 * slight. */
#pragma once

#include "base/toml_keys.h"
#include "world/database.h"
#include "world/world.h"

/* Checks app.toml's [audit] table. It has no field. */
toml_reader profile_read_rules;
/* Checks that those rules name tables and columns which the app has. */
int profile_check_rules(const struct app_plan *app, const struct database *database, struct error *err);

/*
 * {INSTANCE: {tools: [NAME], keys: {TABLE: [COLUMN]}, outside, connected, bookkeeping?, harmless?}}. `keys`
 * has each table whose changes are logged. A connected instance is an outside server that has a network. The
 * last two are lists of {table, op?, where?, becomes?, columns?}.
 */
json_t *world_profiles(const struct world *world);
