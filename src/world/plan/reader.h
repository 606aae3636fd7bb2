/* The inside of a plan reader. */
#pragma once

#include "base/toml_keys.h"
#include "world/plan.h"

#define WORLD_FILE "world.toml"

struct known_app {
    char *path; /* Real, or the name of a built-in app. */
    struct app_plan *plan;
};

struct known_world {
    char *path;
    struct world_plan *plan; /* NULL while it is being read. */
};

struct plan_reader {
    const struct settings *settings;
    struct string_list paths;
    struct known_app *apps;
    size_t app_count;
    struct known_world *worlds;
    size_t world_count;
    size_t depth;

    struct versions *versions;
    struct version *holder;          /* Of the file that is being read, or NULL. */
    const struct toml_value *server; /* In place of the [server] of the app that is being looked for. */
    bool is_typed;                   /* The outermost names are the user's, and no file's. */
};

/* places.c: where a bundle's files may be. Strings that these return are the caller's. */

bool folder_has(const char *folder, const char *name);
/* The real path of what a file in `folder` names. It must be in that folder, or in its bundle's apps/,
 * worlds/ or data/. */
char *place_resolve(const char *folder, const char *path, struct error *err);
/* Sets `*found` to the folder of the app or world of this name beside `folder`, or to NULL. `kind` is "apps"
 * or "worlds". */
int place_find(const char *folder, const char *kind, const char *name, char **found, struct error *err);
/* Reads and parses a TOML file of a folder. */
struct toml_value *place_read_toml(const char *folder, const char *name, const struct settings *settings,
                                   struct error *err);
/* Refuses a version of the format that is not ours. It has no field. */
toml_reader plan_read_format;

/* apps.c: these give a plan that the caller releases. */
struct app_plan *app_plan_in_folder(struct plan_reader *reader, const char *folder, struct error *err);
/* Sets `*app` to NULL if no built-in app has the name. */
int app_plan_built_in(struct plan_reader *reader, const char *name, struct app_plan **app, struct error *err);
void list_built_in_apps(struct string_list *names);
void app_plan_set_version(struct app_plan *app, const char *version);

/* built_in.c: NAME from BUNDLE/worlds/NAME/world.toml, which the caller frees, or NULL. */
char *built_in_world_name(const char *path);

/* stored.c: the searches return 1, 0 or -1. */
int plan_find_stored(struct plan_reader *reader, unsigned kinds, const char *text,
                     struct stored_version *found, struct error *err);
struct app_plan *app_plan_stored(struct plan_reader *reader, const struct stored_version *stored,
                                 struct error *err);

/* find.c: as a file in `folder` names them. */
struct app_plan *plan_find_app(struct plan_reader *reader, const char *folder, const char *name,
                               struct error *err);
struct world_plan *plan_find_world(struct plan_reader *reader, const char *folder, const char *name,
                                   struct error *err);

/* plan.c */
struct world_plan *plan_new(const char *name);
/* These take over the plan that they are given. */
void plan_include(struct world_plan *plan, struct world_plan *included);
struct instance_plan *plan_add_instance(struct world_plan *plan, const char *name, const char *place,
                                        struct app_plan *app);
/* Reads the rules in `table`, and works out the version. */
int plan_finish(struct world_plan *plan, const struct toml_value *table, struct error *err);
