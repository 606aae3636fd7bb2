/* [[rollcage.waiver]]: findings of the audit that a task's author accepts, and why. */
#pragma once

#include "base/json.h"
#include "base/toml_keys.h"

/* Checks the array, and keeps it as a const struct toml_value *. */
toml_reader waivers_read;
/* What that kept as [{finding, reason, tasks?}]. NULL gives NULL. */
json_t *waivers_to_json(const struct toml_value *array);
