#include "rollout/live/flights.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "task/play.h"
#include "task/step_kind.h"

#define MOST_DESCRIBED 200
#define MOST_COMPLETIONS 2

struct flight *flight_begin(struct flights *flights, const struct episode *episode)
{
    struct flight *flight = allocate(sizeof *flight);

    flight->flights = flights;
    flight->episode = episode;
    flight->began = clock_now();
    if (flights->count++ == 0)
        TAILQ_INIT(&flights->list);
    TAILQ_INSERT_TAIL(&flights->list, flight, siblings);
    return flight;
}

void flight_land(struct flight *flight)
{
    flight->landed = *flight->episode;
    flight->episode = &flight->landed;
}

void flight_end(struct flight *flight)
{
    TAILQ_REMOVE(&flight->flights->list, flight, siblings);
    flight->flights->count--;
    free(flight);
}

const struct flight *flights_find(const struct flights *flights, const char *episode)
{
    const struct flight *flight = TAILQ_FIRST(&flights->list);

    while (flight && strcmp(flight->episode->outcome.episode, episode) != 0)
        flight = TAILQ_NEXT(flight, siblings);
    return flight;
}

json_t *flights_complete_id(const struct flights *flights, const char *prefix)
{
    json_t *ids = json_array();
    const struct flight *flight;

    TAILQ_FOREACH (flight, &flights->list, siblings) {
        const char *id = flight->episode->outcome.episode;

        if (json_array_size(ids) < MOST_COMPLETIONS && starts_with(id, prefix))
            json_array_append_new(ids, json_string(id));
    }
    return ids;
}

static double seconds_since(int64_t start)
{
    return round(clock_seconds_since(start) * 1e3) / 1e3;
}

/* These two accept NULL, which an episode has before and after its steps. */
static json_t *describe_steps(const struct play *play)
{
    json_t *steps = json_array();

    for (size_t i = 0; play && i < play->task->step_count; i++) {
        const struct step *step = &play->task->steps[i];

        if (play->slots[i].state == SLOT_RUNNING)
            json_array_append_new(steps, json_pack("{s:o, s:s, s:f, s:o}", "id", json_from_text(step->id),
                                                   "type", step_type_name(step), "seconds",
                                                   seconds_since(play->slots[i].started), "needs",
                                                   task_needs_to_json(play->task, step)));
    }
    return steps;
}

static json_t *describe_sandboxes(const struct play *play)
{
    json_t *sandboxes = json_array();

    for (size_t i = 0; play && i < play->task->step_count; i++) {
        const struct step *step = &play->task->steps[i];

        if (play->slots[i].box)
            json_array_append_new(sandboxes,
                                  json_pack("{s:o, s:o}", "step", json_from_text(step->id), "image",
                                            json_from_text(play_image(play, step)->name)));
    }
    return sandboxes;
}

json_t *flight_describe(const struct flight *flight)
{
    const struct episode *episode = flight->episode;
    const struct outcome *outcome = &episode->outcome;
    double seconds = seconds_since(flight->began);
    char started[TIMESTAMP_SIZE];

    /* The outcome has no time while the episode waits for its images or its turn point. */
    clock_format(outcome->started ? outcome->started : clock_wall() - (int64_t)(seconds * 1000), started);
    return json_pack("{s:s, s:o, s:o, s:I, s:I, s:o, s:s, s:f, s:I, s:o, s:o}", "episode", outcome->episode,
                     "task", json_from_text(outcome->task), "agent", json_from_text(outcome->agent), "repeat",
                     (json_int_t)outcome->repeat, "attempt", (json_int_t)outcome->attempt, "group",
                     json_from_text(outcome->group), "started", started, "seconds", seconds, "events",
                     (json_int_t)episode->trajectory.count, "steps", describe_steps(episode->play),
                     "sandboxes", describe_sandboxes(episode->play));
}

static size_t count_sandboxes(const struct play *play)
{
    size_t count = 0;

    for (size_t i = 0; play && i < play->task->step_count; i++)
        count += play->slots[i].box != NULL;
    return count;
}

json_t *flights_describe(const struct flights *flights)
{
    json_t *episodes = json_array();
    size_t sandboxes = 0;
    const struct flight *flight;

    TAILQ_FOREACH (flight, &flights->list, siblings) {
        sandboxes += count_sandboxes(flight->episode->play);
        if (json_array_size(episodes) < MOST_DESCRIBED)
            json_array_append_new(episodes, flight_describe(flight));
    }
    return json_pack("{s:I, s:I, s:o}", "in_flight", (json_int_t)flights->count, "sandboxes",
                     (json_int_t)sandboxes, "episodes", episodes);
}
