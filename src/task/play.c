#include "task/play.h"

#include <math.h>
#include <string.h>

#include "sandbox/subnet.h"
#include "task/connections.h"
#include "task/entrypoint.h"
#include "task/group.h"
#include "task/shared_volumes.h"
#include "task/sidecars.h"
#include "task/values.h"

/* For copies that the task puts no time limit on. */
#define COPY_SECONDS 3600

void play_begin(struct play *play)
{
    play->slots = allocate(play->task->step_count * sizeof *play->slots);
    play->episode->play = play;
}

void play_end(struct play *play)
{
    sidecars_inspect(play);
    for (size_t i = play->slots ? play->task->step_count : 0; i-- > 0;)
        play_clear_slot(play, i);
    world_free(take_pointer(&play->world));
    if (play->slots)
        play->episode->play = NULL;
    free(take_pointer(&play->slots));
    subnet_free(take_pointer(&play->subnet));
    shared_volumes_free(play);
    if (play->group)
        group_release(play->runner->groups, take_pointer(&play->group));
}

void play_free(struct play *play)
{
    play_end(play);
    free(take_pointer(&play->casualty));
    json_decref(take_pointer(&play->verdict.rewards));
    json_decref(take_pointer(&play->grades));
    traffic_free(&play->grading_traffic);
    string_list_free(&play->successes);
}

struct slot *play_slot(const struct play *play, const struct step *step)
{
    return &play->slots[step - play->task->steps];
}

struct slot *play_slot_named(const struct play *play, const char *id)
{
    return &play->slots[task_step_index(play->task, id)];
}

struct sandbox *play_sandbox(const struct play *play, const struct step *step)
{
    return step->sandbox ? play_slot_named(play, step->sandbox)->box : NULL;
}

struct file_access play_files(const struct play *play, const struct step *step)
{
    return (struct file_access){play_sandbox(play, step), step->user,
                                deadline_in(isfinite(step->timeout) ? step->timeout : COPY_SECONDS)};
}

const struct image *play_image(const struct play *play, const struct step *start)
{
    size_t earlier = 0;

    for (const struct step *step = play->task->steps; step < start; step++)
        earlier += step->type == STEP_SANDBOX;
    return play->images->items[earlier];
}

void play_end_sandbox(struct play *play, size_t index)
{
    const struct step *steps = play->task->steps;

    for (size_t i = index; i < play->task->step_count; i++) {
        if (play->slots[i].resident.state &&
            (i == index || (steps[i].sandbox && strcmp(steps[i].sandbox, steps[index].id) == 0)))
            resident_release(&play->slots[i].resident);
    }
    entrypoint_free(take_pointer(&play->slots[index].entrypoint));
    sandbox_destroy(take_pointer(&play->slots[index].box));
}

void play_clear_slot(struct play *play, size_t index)
{
    struct slot *slot = &play->slots[index];

    play_end_sandbox(play, index);
    json_decref(slot->value);
    json_decref(slot->memory);
    *slot = (struct slot){.retries = slot->retries, .member = slot->member};
}

bool slot_bears_agents_work(const struct slot *place)
{
    return place->was_worked_in || place->is_swayed;
}

bool play_has_met_agent(const struct play *play)
{
    const struct step *agent = task_find_step(play->task, STEP_AGENT);

    return agent && play_slot(play, agent)->state != SLOT_WAITING;
}

json_t *play_parameters(const struct play *play)
{
    return play->stage ? play->stage->parameters : play->task->row;
}

static int look_up(const void *context, const char *name, json_t **value, struct error *err)
{
    const struct play *play = context;
    const struct task *task = play->task;
    size_t length = strcspn(name, ".");

    *value = json_object_get(play_parameters(play), name);
    for (size_t i = 0; !*value && name[length] && i < task->step_count; i++) {
        if (strncmp(task->steps[i].id, name, length) == 0 && !task->steps[i].id[length])
            *value = value_member(play->slots[i].value, name + length);
    }
    if (!*value)
        return error_set(err, ERROR_INPUT, "{{%s}} is not a parameter of the task", name);
    return 0;
}

struct value_source play_values(const struct play *play)
{
    return (struct value_source){look_up, play, play->runner->settings->file_size};
}

json_t *play_fields(const struct play *play, const struct step *step, struct error *err)
{
    const struct value_source source = play_values(play);

    return values_fill_fields(step_kind_of(step)->fields, step->fields, &source, err);
}

json_t *play_fill(const struct play *play, json_t *template, struct error *err)
{
    const struct value_source source = play_values(play);

    return values_fill(template, &source, err);
}

void play_give(struct play *play, const struct step *step, json_t *value)
{
    struct slot *slot = play_slot(play, step);

    json_decref(slot->value);
    slot->value = value;
}

void play_show(struct play *play, const struct step *step, enum step_moment moment, json_t *scores)
{
    if (!play->watcher)
        return;

    struct sight sight = {moment, step, play_sandbox(play, step), .world = play->world, .scores = scores};

    if (sight.box)
        sight.image = play_image(play, &play->task->steps[task_step_index(play->task, step->sandbox)]);
    play->watcher->see(play->watcher->context, &sight);
}

void play_note(struct play *play, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *text = format_string_va(format, arguments);
    va_end(arguments);
    trajectory_add_text(&play->episode->trajectory, EVENT_NOTE, ROLE_ENGINE, text);
}

bool play_note_exhaustion(struct play *play, struct sandbox *box)
{
    enum exhaustion exhaustion = sandbox_exhaustion(box);
    enum stop_reason *stop = &play->episode->outcome.stop;

    if (exhaustion == EXHAUSTED_MEMORY && *stop == STOP_NONE)
        *stop = STOP_OUT_OF_MEMORY;
    return exhaustion != EXHAUSTED_NOTHING;
}
