/* The keys of config.toml, and how each is checked. */
#pragma once

#include "base/toml_keys.h"

/* They fill a struct settings. */
extern const struct toml_key settings_keys[];

/* A path under the user's home folder, which the caller frees, or NULL for a user who has none. */
char *in_user_home(const char *path);

/* Each of these three gives a string that the settings own. */
toml_reader settings_read_text;
toml_reader settings_read_folder_path;
toml_reader settings_read_url;
toml_reader settings_read_providers;
