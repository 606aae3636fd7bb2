#include "audit/world/rehearsal.h"

#include "audit/world/effects.h"
#include "base/fiber.h"

const char *profiles_app_of(const json_t *profiles, const char *tool)
{
    const char *app;
    json_t *profile;

    json_object_foreach ((json_t *)profiles, app, profile) {
        if (json_has_string(json_object_get(profile, "tools"), tool))
            return app;
    }
    return NULL;
}

bool profiles_say(const json_t *profiles, const char *app, const char *flag)
{
    const char *name;
    json_t *profile;

    json_object_foreach ((json_t *)profiles, name, profile) {
        if ((!app || strcmp(app, name) == 0) && json_member_switch(profile, flag, false))
            return true;
    }
    return false;
}

bool listing_is_read_only(const json_t *listing)
{
    return json_member_switch(json_object_get(listing, "annotations"), "readOnlyHint", false);
}

json_t *world_log_after(struct world *world, uint64_t number, struct error *err)
{
    AUTO_JSON json_t *parameters = json_pack("{s:I}", "after", (json_int_t)number);
    AUTO_JSON json_t *result = world_control(world, "log/get", parameters, err);

    return json_incref(json_object_get(result, "entries"));
}

json_t *world_outside_data(struct world *world, const json_t *profiles, struct error *err)
{
    AUTO_JSON json_t *all = json_object();
    const char *app;
    json_t *profile;

    json_object_foreach ((json_t *)profiles, app, profile) {
        if (!json_member_switch(profile, "outside", false))
            continue;

        AUTO_JSON json_t *parameters = json_pack("{s:s}", "app", app);
        AUTO_JSON json_t *data = world_control(world, "data/get", parameters, err);

        if (!data && err->kind == ERROR_CANCELLED)
            return NULL;
        json_object_set(all, app, json_object_get(data, app));
    }
    return take_pointer(&all);
}

void outside_data_compare(json_t *changes, const json_t *before, const json_t *after)
{
    const char *app;
    json_t *data;

    json_object_foreach ((json_t *)after, app, data) {
        if (json_object_get(before, app))
            effects_add_data(changes, app, json_object_get(before, app), data);
    }
}

json_t *entry_effects(const json_t *entry)
{
    return effects_of_call(json_member_string(entry, "app"), json_object_get(entry, "changes"));
}

static int call(struct stand *stand, struct world *world, const char *tool, json_t *arguments,
                struct rehearsal *rehearsal, struct error *err)
{
    AUTO_WORLD_REPLY struct reply reply = {0};

    rehearsal_free(rehearsal);
    if (world_call(world, &(struct call){stand->role, NULL, tool, arguments, "agent"}, &reply, err) < 0)
        return -1;
    *rehearsal = (struct rehearsal){!reply.code, buffer_take(&reply.text), json_array()};
    return 0;
}

static int wake_servers(struct stand *stand, struct error *err)
{
    AUTO_REHEARSAL struct rehearsal ignored = {0};

    stand->live = world_fork(stand->start, err);
    for (size_t i = 0; stand->live && i < stand->position; i++) {
        const json_t *line = json_array_get(stand->script, i);
        const char *tool = json_member_string(line, "tool");

        if (tool && call(stand, stand->live, tool, json_object_get(line, "arguments"), &ignored, err) < 0)
            return -1;
    }
    stand->live_data = stand->live ? world_outside_data(stand->live, stand->profiles, err) : NULL;
    return stand->live_data ? 0 : -1;
}

static int rehearse_outside(struct stand *stand, const char *tool, json_t *arguments,
                            struct rehearsal *rehearsal, struct error *err)
{
    if ((!stand->live && wake_servers(stand, err) < 0) ||
        call(stand, stand->live, tool, arguments, rehearsal, err) < 0)
        return -1;

    AUTO_JSON json_t *data = world_outside_data(stand->live, stand->profiles, err);

    if (!data)
        return -1;
    outside_data_compare(rehearsal->changes, stand->live_data, data);
    if (!json_equal(data, stand->live_data))
        stand_rest(stand);
    return 0;
}

static int read_changes(const struct stand *stand, struct world *fork, struct rehearsal *rehearsal,
                        struct error *err)
{
    AUTO_JSON json_t *entries = world_log_after(fork, stand->logged, err);
    size_t index;
    json_t *entry;

    json_array_foreach (entries, index, entry) {
        const char *source = json_member_string(entry, "source");
        AUTO_JSON json_t *changes =
            source && strcmp(source, SOURCE_TRIGGER) != 0 ? entry_effects(entry) : NULL;

        json_array_extend(rehearsal->changes, changes);
    }
    return entries ? 0 : -1;
}

int stand_rehearse(struct stand *stand, const char *tool, json_t *arguments, struct rehearsal *rehearsal,
                   struct error *err)
{
    const char *app = profiles_app_of(stand->profiles, tool);

    /* A call may never wait, and signals are only heard between turns. */
    fiber_yield();
    if (fiber_cancelled())
        return error_set(err, ERROR_CANCELLED, "cancelled");
    if (app && profiles_say(stand->profiles, app, "outside"))
        return rehearse_outside(stand, tool, arguments, rehearsal, err);

    struct world *fork = world_fork(stand->world, err);
    int result = fork ? call(stand, fork, tool, arguments, rehearsal, err) : -1;

    if (result == 0 && world_change_count(fork) > world_change_count(stand->world))
        result = read_changes(stand, fork, rehearsal, err);
    world_free(fork);
    return result;
}

void rehearsal_free(struct rehearsal *rehearsal)
{
    free(rehearsal->reply);
    json_decref(rehearsal->changes);
    *rehearsal = (struct rehearsal){0};
}

void stand_rest(struct stand *stand)
{
    world_free(take_pointer(&stand->live));
    json_decref(take_pointer(&stand->live_data));
}
