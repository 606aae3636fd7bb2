/*
 * A bundle's card says what it is, and decides nothing about how it runs. It is a JSON object with any of
 * `name`, `version`, `description` and `license`, and with `baselines`.
 */
#pragma once

#include "base/json.h"
#include "base/settings.h"

#define CARD_FILE "bundle.toml"

/* Reads the folder's bundle.toml, if it has one, and adds its patterns to `exclude`, which may be NULL. Its
 * baselines are "declared". Blocks. */
json_t *card_read(const char *folder, const struct settings *settings, struct string_list *exclude,
                  struct error *err);
/* The same, but a bad file gives a warning and an empty card: the tasks can do without it. */
json_t *card_read_if_sound(const char *folder, const struct settings *settings);
/* A new card with what is well formed in an untrusted one, which may be NULL. */
json_t *card_clean(const json_t *card);
