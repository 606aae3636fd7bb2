/* What the files that read a Compose file share. Each failure names the line and the key. */
#pragma once

#include "base/toml_keys.h"
#include "task/compose/compose.h"

/* What ${MAIN_IMAGE_NAME} gives. */
#define MAIN_IMAGE "harbor-main"

/* variables.c */

/* Fills `variables`, and then each ${NAME} in the file's values. */
int compose_interpolate(struct compose *compose, const struct harbor_config *config, struct error *err);
/* Reads a mapping, or a list of NAME=VALUE. A name without a value takes that of the variable, if there is
 * one. */
int compose_read_variables(struct compose *compose, const struct toml_value *value, struct string_list *list,
                           struct error *err);
/* Reads `env_file`. */
int compose_read_env_files(struct compose *compose, const struct toml_value *value, struct string_list *list,
                           struct error *err);

/* values.c. The readers suit struct toml_key, with the field's type. */

bool compose_is_null(const struct toml_value *value);
/* toml_read_table(), but for keys that start with "x-". */
int compose_read_table(const struct toml_value *table, const struct toml_key *keys, void *target,
                       struct error *err);
/*
 * The path from the task folder, "." for that itself, of one that is relative to `base`, which is such a path
 * too. One that leaves the folder is refused at `place`. The caller frees it.
 */
char *compose_path(const char *base, const char *path, const struct toml_value *place, struct error *err);

toml_reader compose_read_text;     /* const char *, left alone by null and "". */
toml_reader compose_read_flag;     /* bool. */
toml_reader compose_read_count;    /* uint64_t. */
toml_reader compose_read_amount;   /* double. */
toml_reader compose_read_size;     /* uint64_t. */
toml_reader compose_read_duration; /* int64_t, in nanoseconds. */
toml_reader compose_read_list;     /* struct string_list, from a list or one string. */
toml_reader compose_read_words;   /* struct string_list, from a list or a line that is split as by a shell. */
toml_reader compose_refuse;       /* No field: it accepts only what is empty or false. */
toml_reader compose_refuse_grant; /* The same, for what would reach into the host. */

/* service_keys.c */

int compose_read_service(struct compose *compose, struct compose_service *service, struct error *err);

/* volumes.c */

/* Either value may be NULL. */
int compose_read_mounts(struct compose *compose, struct compose_service *service,
                        const struct toml_value *volumes, const struct toml_value *tmpfs, struct error *err);

/* sharing.c */

/* Makes a real volume of whatever one service could change for another. */
int compose_share_mounts(struct compose *compose, struct error *err);

/* networks.c */

/* Either value may be NULL. */
int compose_read_networks(const struct compose *compose, struct service *service,
                          const struct toml_value *networks, const struct toml_value *mode,
                          struct error *err);
