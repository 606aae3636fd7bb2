#include "rollout/served/step_view.h"

static json_t *list_images(const json_t *data)
{
    json_t *images = json_object_get(data, "images");

    return images ? json_incref(images) : json_array();
}

static json_t *describe_result(json_t *data)
{
    static const char *const shown[] = {"name", "text", "is_error"};
    json_t *details = json_copy(data);
    json_t *result = json_pack("{s:o, s:o}", "images", list_images(data), "details", details);

    for (size_t i = 0; i < COUNT_OF(shown); i++) {
        json_object_set(result, shown[i], json_object_get(data, shown[i]));
        json_object_del(details, shown[i]);
    }
    json_object_del(details, "images");
    return result;
}

/* The last message with this role, from `first` on. With `like`, only one of that event's agent. */
static const struct event *find_message(const struct trajectory *trajectory, enum event_role role,
                                        size_t first, const struct event *like)
{
    for (size_t i = trajectory->count; i-- > first;) {
        const struct event *event = &trajectory->events[i];

        if (event->kind == EVENT_MESSAGE && event->role == role && !event->is_supporting &&
            (!like || !like->agent || json_equal(event->agent, like->agent)))
            return event;
    }
    return NULL;
}

static json_t *describe_message(const struct step_view *view)
{
    const struct trajectory *trajectory = &view->episode->trajectory;
    const struct event *message =
        find_message(trajectory, ROLE_USER, view->is_whole ? 0 : view->first_event, NULL);

    if (!message || view->outcome)
        return NULL;

    const struct event *system = find_message(trajectory, ROLE_SYSTEM, 0, message);

    return json_pack("{s:O, s:O*, s:o, s:O*}", "text", json_object_get(message->data, "text"),
                     "system_prompt", system ? json_object_get(system->data, "text") : NULL, "images",
                     list_images(message->data), "agent", message->agent);
}

json_t *step_view_to_json(const struct step_view *view)
{
    const struct trajectory *trajectory = &view->episode->trajectory;
    const struct outcome *outcome = &view->episode->outcome;
    json_t *results = json_array();

    for (size_t i = view->first_event; i < trajectory->count; i++) {
        const struct event *event = &trajectory->events[i];

        if (event->kind == EVENT_TOOL_RESULT && !event->is_supporting)
            json_array_append_new(results, describe_result(event->data));
    }
    return json_pack("{s:s, s:o, s:I, s:o, s:o*, s:O*, s:O*}", "id", outcome->episode, "task",
                     json_from_text(outcome->task), "turn", (json_int_t)view->turn, "results", results,
                     "message", describe_message(view), "tools", view->tools, "outcome", view->outcome);
}

json_t *step_view_of_outcome(json_t *outcome)
{
    return json_pack("{s:O, s:O, s:O, s:[], s:O}", "id", json_object_get(outcome, "episode"), "task",
                     json_object_get(outcome, "task"), "turn",
                     json_object_get(json_object_get(outcome, "usage"), "turns"), "results", "outcome",
                     outcome);
}
