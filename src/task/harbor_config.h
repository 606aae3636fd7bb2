/* What a task.toml says. Strings and values are borrowed from `root`, and NULL or 0 means that it says
 * nothing. */
#pragma once

#include "base/json.h"
#include "base/settings.h"
#include "base/toml.h"
#include "grade/scores.h"
#include "image/image.h"
#include "sandbox/network.h"

struct harbor_network {
    const struct toml_value *mode;
    const struct toml_value *allowed_hosts;
    const struct toml_value *allow_internet;

    bool is_set;
    struct network_policy policy; /* Unless it is set: open, or none in a task with a world. */
};

struct harbor_env {
    const struct toml_value *table;
    struct string_list variables; /* NAME=VALUE, with ${VAR} resolved. */
};

/* [environment] or [verifier.environment]. */
struct harbor_environment {
    const char *image;
    const char *workdir;
    double build_timeout;
    double cpus;
    uint64_t memory; /* Bytes. */
    uint64_t storage;
    struct harbor_env env;
    struct harbor_network network;
    struct image_healthcheck health; /* See harbor_read_healthcheck(). */
    const struct toml_value *mcp_servers;
    const char *skills_folder;
};

/* [agent], or the same keys of [verifier]. */
struct harbor_phase {
    double timeout;
    char *user;
    struct harbor_network network;
};

/* [[verifier.collect]]. */
struct harbor_hook {
    const char *command;
    const struct toml_value *service; /* NULL for main. */
    double timeout;
    char *user;
};

struct harbor_artifact {
    const char *source;
    const struct toml_value *destination;
    const struct toml_value *service; /* NULL for main. */
    struct string_list exclude;
};

struct harbor_dataset {
    const struct toml_value *table; /* NULL unless the task is a template. */
    const char *file;
    const char *id;
    const char *source;
    const struct toml_value *files; /* A table of strings. */
    const struct toml_value *image; /* See task/row_image.h. */
    struct string_list required;
    struct string_list paths;
    double setup_timeout;
};

struct harbor_world {
    const struct toml_value *value; /* NULL unless the task has a world. */
    const char *role;
    uint64_t variants;
};

struct harbor_config {
    struct toml_value *root; /* NULL in a round's, which borrows from its task's. */
    struct harbor_environment environment;
    struct harbor_phase agent;
    struct harbor_env solution_env;
    json_t *mcp_servers; /* As struct assignment has them, or NULL. Owned. */

    struct harbor_phase verifier;
    struct harbor_env verifier_env;
    bool separate;
    bool has_verifier_environment;
    struct harbor_environment verifier_environment;
    struct harbor_hook *hooks;
    size_t hook_count;
    struct harbor_artifact *artifacts;
    size_t artifact_count;

    /* [rollcage] */
    const char *reward_key;
    double floor;
    enum combination combine;
    uint64_t processes;
    double entrypoint_wait;
    const struct toml_value *waivers;

    struct harbor_dataset dataset;
    struct harbor_world world;
    const struct toml_value *checks; /* [[check]], or NULL. */
    const struct toml_value *graph;  /* [[step]], or NULL. */
    const struct toml_value *rounds; /* Harbor's [[steps]], or NULL. */

    /* Only in the config of one of those. */
    const char *round_name;
    const struct toml_value *min_reward;
    struct image_healthcheck round_health;
};

/* Refuses each key that Rollcage cannot honour. Free the config even after a failure. */
/* It takes over `root`, and fails if that is NULL. */
int harbor_config_read(struct harbor_config *config, struct toml_value *root, const struct settings *settings,
                       struct error *err);
/* The task's config as it is for one of its [[steps]]. Free it likewise. */
int harbor_config_read_round(struct harbor_config *config, const struct harbor_config *task,
                             const struct toml_value *round, const struct settings *settings,
                             struct error *err);
void harbor_config_free(struct harbor_config *config);
