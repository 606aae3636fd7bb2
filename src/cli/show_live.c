#include "cli/show_live.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/command.h"
#include "episode/trajectory_json.h"
#include "episode/view.h"
#include "rollout/live/live.h"

#define NAME_LIMIT 200
#define MOST_LISTED 20

static size_t count_at(const json_t *object, const char *key)
{
    return (size_t)json_integer_value(json_object_get(object, key));
}

/* As live_read_episode(), with all the events that it had when it was first asked. */
static json_t *read_whole(const char *home, const struct live_place *place, struct error *err)
{
    AUTO_JSON json_t *whole = live_read_episode(home, place->run, place->episode, 0, err);
    json_t *events = json_object_get(whole, "events");

    while (json_array_size(events) < count_at(json_object_get(whole, "episode"), "events")) {
        AUTO_JSON json_t *more =
            live_read_episode(home, place->run, place->episode, json_array_size(events), err);

        if (!json_is_object(more))
            return take_pointer(&more);
        json_array_extend(events, json_object_get(more, "events"));
    }
    return take_pointer(&whole);
}

static void write_steps(struct buffer *page, const json_t *episode)
{
    const json_t *steps = json_object_get(episode, "steps");

    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);

        buffer_append_string(page, i == 0 ? ", in step " : " and ");
        view_inline(page, json_member_string(step, "id"), NAME_LIMIT);
        buffer_printf(page, " for %.1f s", json_member_number(step, "seconds", 0));
    }
    buffer_append_string(page, "\n");
}

static int write_episode(struct buffer *page, const struct live_place *place, const json_t *whole,
                         struct error *err)
{
    const json_t *episode = json_object_get(whole, "episode");
    const json_t *events = json_object_get(whole, "events");
    const char *started = json_member_string(episode, "started");
    AUTO(trajectory_free) struct trajectory trajectory = {0};

    for (size_t i = 0; i < json_array_size(events); i++) {
        if (!event_from_json(&trajectory, json_array_get(events, i)))
            return error_set(err, ERROR_SYSTEM, "episode %s has an event that this Rollcage does not know",
                             place->episode);
    }
    buffer_printf(page, "episode   %s\nrun       %s, repeat %zu, attempt %zu\ntask      ", place->episode,
                  place->run, count_at(episode, "repeat"), count_at(episode, "attempt"));
    view_inline(page, json_member_string(episode, "task"), NAME_LIMIT);
    buffer_append_string(page, "\nagent     ");
    view_inline(page, json_member_string(episode, "agent"), NAME_LIMIT);
    buffer_printf(page, "\nstatus    still running\ntime      %.3f s so far, from %s\n",
                  json_member_number(episode, "seconds", 0), started);
    view_events(page, &trajectory, clock_parse(started));
    buffer_append_string(page, "\nstill running");
    write_steps(page, episode);
    return 0;
}

int show_live_episode(struct catalog *catalog, const char *home, const char *prefix, const char *format,
                      struct error *err)
{
    AUTO_STRINGS struct string_list runs = {0};
    struct live_place place;
    int found = live_list_runs(catalog, home, &runs, err) < 0
                    ? -1
                    : live_find_episode(home, &runs, prefix, &place, err);

    if (found <= 0)
        return found;
    if (strcmp(format, "atif") == 0)
        return error_set(
            err, ERROR_INPUT,
            "the episode %s is still running, and ATIF holds one that has ended; --format json has its "
            "events so far",
            place.episode);

    AUTO_JSON json_t *whole = read_whole(home, &place, err);
    AUTO_BUFFER struct buffer page = {0};

    if (!json_is_object(whole))
        return whole ? 0 : -1;
    if (strcmp(format, "json") == 0) {
        AUTO_JSON json_t *document =
            json_pack("{s:n, s:O, s:O}", "outcome", "live", json_object_get(whole, "episode"), "events",
                      json_object_get(whole, "events"));

        json_write(&page, document);
        buffer_append_string(&page, "\n");
    } else if (write_episode(&page, &place, whole, err) < 0) {
        return -1;
    }
    return command_print(&page, err) < 0 ? -1 : 1;
}

json_t *show_live_read_run(const char *home, const char *run)
{
    struct error err;
    json_t *live = live_read_run(home, run, &err);

    if (!live)
        log_warning("%s", err.message);
    return json_is_null(live) ? NULL : live;
}

void show_live_write_run(struct buffer *page, const json_t *live)
{
    const json_t *episodes = json_object_get(live, "episodes");
    const json_t *policy = json_object_get(live, "policy");
    size_t count = count_at(live, "in_flight");
    size_t sandboxes = count_at(live, "sandboxes");

    buffer_printf(page, "still running: %zu episode%s in flight, with %zu sandbox%s", count,
                  count == 1 ? "" : "s", sandboxes, sandboxes == 1 ? "" : "es");
    if (policy)
        buffer_printf(page, "; policy version %zu%s", count_at(policy, "version"),
                      json_member_switch(policy, "paused", false) ? ", paused" : "");
    buffer_append_string(page, "\n");
    for (size_t i = 0; i < json_array_size(episodes) && i < MOST_LISTED; i++) {
        const json_t *episode = json_array_get(episodes, i);

        buffer_printf(page, "  %s %8.1f s  ", json_member_string(episode, "episode"),
                      json_member_number(episode, "seconds", 0));
        view_inline(page, json_member_string(episode, "task"), NAME_LIMIT);
        write_steps(page, episode);
    }
    if (count > MOST_LISTED)
        buffer_printf(page, "  and %zu more, which began later\n", count - MOST_LISTED);
}
