#include "episode/trajectory.h"

#include "base/clock.h"

static void append(struct trajectory *trajectory, const struct event *event)
{
    trajectory->events = grow_array(trajectory->events, trajectory->count, sizeof *trajectory->events);

    struct event *copy = &trajectory->events[trajectory->count];

    *copy = *event;
    copy->parent = (int64_t)trajectory->count++ - 1;
    json_incref(copy->agent);
    json_incref(copy->data);
}

/* Of a part's last event. */
static void note_place(struct trajectory *part, size_t place)
{
    part->places = grow_array(part->places, part->count - 1, sizeof *part->places);
    part->places[part->count - 1] = place;
}

/* Gives the whole's copy of a part's event the parent and the segment that it has in the part. */
static void pass_on_place(const struct trajectory *part, size_t id)
{
    const struct event *own = &part->events[id];
    struct event *copy = &part->whole->events[part->places[id]];

    copy->segment = own->segment;
    if (id > 0)
        copy->parent = own->parent < 0 ? -1 : (int64_t)part->places[own->parent];
}

void trajectory_add(struct trajectory *trajectory, enum event_kind kind, enum event_role role, json_t *data)
{
    const struct event event = {
        .kind = kind,
        .role = role,
        .segment = trajectory->segment,
        .is_supporting = trajectory->is_supporting,
        .agent = trajectory->agent,
        .time = clock_wall(),
        .data = data,
    };

    append(trajectory, &event);
    if (trajectory->whole) {
        note_place(trajectory, trajectory->whole->count);
        append(trajectory->whole, &event);
        pass_on_place(trajectory, trajectory->count - 1);
    }
    json_decref(data);
}

void trajectory_add_text(struct trajectory *trajectory, enum event_kind kind, enum event_role role,
                         const char *text)
{
    trajectory_add(trajectory, kind, role, json_pack("{s:o}", "text", json_from_text(text)));
}

void trajectory_place_last(struct trajectory *trajectory, int64_t parent, uint32_t segment)
{
    size_t id = trajectory->count - 1;

    trajectory->events[id].parent = parent;
    trajectory->events[id].segment = segment;
    if (trajectory->whole)
        pass_on_place(trajectory, id);
}

void trajectory_extend(struct trajectory *trajectory, const struct trajectory *more)
{
    int64_t first = (int64_t)trajectory->count;

    for (size_t i = 0; i < more->count; i++) {
        int64_t parent = more->events[i].parent;

        append(trajectory, &more->events[i]);
        if (i > 0)
            trajectory->events[trajectory->count - 1].parent = parent < 0 ? -1 : first + parent;
    }
    trajectory->segment = more->segment;
}

void trajectory_reopen_part(struct trajectory *part, const json_t *places)
{
    for (size_t i = 0; i < json_array_size(places); i++) {
        size_t place = (size_t)json_integer_value(json_array_get(places, i));

        append(part, &part->whole->events[place]);
        note_place(part, place);
    }
}

void trajectory_open_part(struct trajectory *part, struct trajectory *whole, const json_t *places)
{
    part->whole = whole;
    trajectory_reopen_part(part, places);
    part->first_new = part->count;
}

void trajectory_close_part(const struct trajectory *part, json_t *places)
{
    for (size_t i = part->first_new; i < part->count; i++) {
        pass_on_place(part, i);
        if (places)
            json_array_append_new(places, json_integer((json_int_t)part->places[i]));
    }
    if (!part->agent)
        part->whole->segment = part->segment;
}

json_t *trajectory_answer(const struct trajectory *trajectory)
{
    for (size_t i = trajectory->count; i-- > trajectory->first_new;) {
        const struct event *event = &trajectory->events[i];

        if (event->kind == EVENT_MESSAGE && event->role == ROLE_AGENT &&
            event->is_supporting == trajectory->is_supporting && !json_object_get(event->data, "copied"))
            return json_object_get(event->data, "text");
    }
    return NULL;
}

json_t *trajectory_steps(const struct trajectory *trajectory)
{
    json_t *steps = json_object();

    for (const struct event *event = trajectory->events; event < trajectory->events + trajectory->count;
         event++) {
        if (event->kind == EVENT_STEP)
            json_object_set(steps, json_member_string(event->data, "id"), event->data);
    }
    return steps;
}

void trajectory_free(struct trajectory *trajectory)
{
    for (size_t i = 0; i < trajectory->count; i++) {
        json_decref(trajectory->events[i].agent);
        json_decref(trajectory->events[i].data);
    }
    json_decref(trajectory->agent);
    free(trajectory->places);
    free(trajectory->events);
    *trajectory = (struct trajectory){0};
}
