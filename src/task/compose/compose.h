/* A Harbor task's environment/docker-compose.yaml: reading it, and turning its services into steps. */
#pragma once

#include "task/folder.h"
#include "task/harbor_config.h"
#include "task/task.h"

#define COMPOSE_FILE "environment/docker-compose.yaml"
#define MAIN_SERVICE "main"

struct dependency {
    const char *name;
    const struct toml_value *place;
    bool until_healthy;
    bool until_finished;
    bool is_optional;
};

/* Strings that are const are borrowed from the file's tree, and may be NULL. */
struct compose_service {
    const struct toml_value *table; /* NULL for a `main` that the file leaves out. */
    struct service *service;
    const char *image;
    char *context; /* Absolute, or NULL. */
    struct string_list env;
    const char *user;
    struct resource_limits limits;
    struct dependency *dependencies;
    size_t dependency_count;
};

struct compose {
    struct task_folder *folder;
    struct toml_value *root;
    struct string_list variables;     /* The task's own, which come before the host's, */
    struct string_list defaults;      /* and those of .env, which come after. */
    bool has_outage;                  /* A secret could not be read, and not for the user's fault. */
    struct compose_service *services; /* Each comes after those that it depends on. */
    size_t count;
};

/* Blocks. Borrows its arguments. Failure has the line and the key, and is ERROR_INPUT but for an outage. */
struct compose *compose_read(struct task_folder *folder, const struct harbor_config *config,
                             struct error *err);
/* Accepts NULL. */
void compose_free(struct compose *compose);
/* NULL if there is none of this name. `compose` may be NULL. */
struct compose_service *compose_find(const struct compose *compose, const char *name);

/*
 * Adds a sandbox step and a health step for each service. The step that is added next follows them all.
 * `main` gets the id `leader`, and its step is returned without an image, for the caller to complete.
 */
struct step *compose_add_steps(const struct compose *compose, const struct harbor_config *config,
                               const char *leader, struct task *task);
/* The id of a service's sandbox step, which the caller frees. */
char *compose_step_id(const char *leader, const char *service);
