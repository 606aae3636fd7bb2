#include "world/app.h"

#include "base/fiber.h"
#include "base/text.h"
#include "world/outside.h"
#include "world/profile.h"

struct schema_reading {
    const struct app_plan *plan;
    const char *name;
    size_t limit;
    struct buffer *text;
};

static int read_schema(void *argument, struct error *err)
{
    const struct schema_reading *reading = argument;
    const struct tree_entry *entry = file_tree_find(&reading->plan->files, "schema.sql");

    if (entry && file_tree_content(&reading->plan->files, entry, reading->limit, reading->text, err) < 0)
        return error_wrap(err, "%s", reading->name);
    return text_decode(reading->text, reading->name, err);
}

static int open_own(struct app *app, const struct world_means *means, struct error *err)
{
    const struct app_plan *plan = app->plan;
    AUTO_FREE char *name = format_string("%s/schema.sql", plan->label);
    AUTO_BUFFER struct buffer schema = {0};

    if (fiber_offload(read_schema, &(struct schema_reading){plan, name, means->settings->file_size, &schema},
                      err) < 0)
        return -1;
    app->database = database_open(buffer_string(&schema), name, &means->settings->world, err);
    if (!app->database || profile_check_rules(plan, app->database, err) < 0)
        return -1;
    app->program = program_open(&plan->files, plan->main, plan->label, means, err);
    if (!app->program)
        return -1;
    for (size_t i = 0; i < app->program->count; i++) {
        const struct function *function = &app->program->functions[i];

        if (function->kind != FUNCTION_TOOL && function->kind != FUNCTION_SEED)
            return error_set(err, ERROR_INPUT,
                             "%s/%s: %s belongs in a task; an app has only tools and seed loaders",
                             plan->label, plan->main, function->name);
    }
    return 0;
}

struct app *app_open(struct app_plan *plan, const struct world_means *means, struct error *err)
{
    struct app *app = allocate(sizeof *app);

    plan->references++;
    app->plan = plan;
    if (plan->outside)
        app->outside = outside_app_open(plan, means, err);
    if (plan->outside ? app->outside != NULL : open_own(app, means, err) == 0)
        return app;
    app_close(app);
    return NULL;
}

void app_close(struct app *app)
{
    if (!app)
        return;
    outside_app_close(app->outside);
    program_close(app->program);
    database_close(app->database);
    app_plan_release(app->plan);
    free(app);
}
