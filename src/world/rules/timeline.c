/* The clock's span and the triggers' firings, summed up from the log. */
#include <string.h>

#include "world/rules/inside.h"

#define MOST_FIRINGS 500
#define MOST_ACTIONS 20

struct timeline {
    json_t *firings;
    json_t *current; /* Borrowed. NULL once there is no room. */
    size_t left_out;
    size_t inputs;
};

static json_t *members_of(const struct entry *event)
{
    return event->arguments ? json_loads(event->arguments, JSON_ALLOW_NUL, NULL) : NULL;
}

static void begin_firing(struct timeline *timeline, const struct entry *event)
{
    timeline->current = NULL;
    if (json_array_size(timeline->firings) == MOST_FIRINGS) {
        timeline->left_out++;
        return;
    }

    AUTO_JSON json_t *members = members_of(event);
    const json_t *cause = json_object_get(members, "provoking");
    char time[MOMENT_SIZE];

    moment_format(event->time, time);
    timeline->current =
        json_pack("{s:s, s:O?, s:I, s:O*, s:O*, s:[]}", "time", time, "trigger",
                  json_object_get(members, "trigger_id"), "after_inputs", (json_int_t)timeline->inputs,
                  "tool", json_object_get(cause, "tool"), "role", json_object_get(cause, "role"), "actions");
    json_array_append_new(timeline->firings, timeline->current);
}

static void note_action(json_t *firing, const struct entry *event)
{
    json_t *actions = json_object_get(firing, "actions");

    if (json_array_size(actions) == MOST_ACTIONS)
        return;

    AUTO_JSON json_t *members = members_of(event);
    const json_t *detail = json_object_get(members, "detail");
    json_t *tool = json_object_get(detail, "tool");

    json_array_append(actions, tool ? tool : json_object_get(detail, "action"));
}

/* An action's own event comes before that of its trigger, and says more. */
static void note_failure(json_t *firing, const struct entry *event)
{
    if (json_object_get(firing, "error"))
        return;

    AUTO_JSON json_t *members = members_of(event);
    json_t *detail = json_object_get(members, "detail");

    json_object_set_new(firing, "error",
                        detail ? json_incref(detail) : json_string("an action's check did not hold"));
}

static void note_event(struct timeline *timeline, const struct entry *event)
{
    if (strcmp(event->name, "detected") == 0)
        begin_firing(timeline, event);
    else if (timeline->current && strcmp(event->name, "action_ok") == 0)
        note_action(timeline->current, event);
    else if (timeline->current &&
             (strcmp(event->name, "action_failed") == 0 || strcmp(event->name, "failed") == 0))
        note_failure(timeline->current, event);
}

void world_add_timeline(const struct world *world, json_t *record)
{
    struct timeline timeline = {.firings = json_array()};
    size_t count;
    AUTO_FREE const struct entry **entries = log_list(world->log, 0, &count);
    char start[MOMENT_SIZE];
    char end[MOMENT_SIZE];

    for (size_t i = 0; i < count; i++) {
        if (entries[i]->kind == ENTRY_EVENT)
            note_event(&timeline, entries[i]);
        timeline.inputs += entry_is_input(entries[i]);
    }
    moment_format(world->rules->clock.start, start);
    moment_format(world->rules->clock.now, end);
    json_object_set_new(record, "clock", json_pack("{s:s, s:s}", "start", start, "end", end));
    json_object_set_new(record, "firings", timeline.firings);
    if (timeline.left_out > 0)
        json_object_set_new(record, "more_firings", json_integer((json_int_t)timeline.left_out));
}
