/*
 * A point's state has:
 *   task, task_version, seed, world (its identity), usage, warnings, connections, policy, grades
 *   loss      why it is less than all of its episode, if it is
 *   slots     each step's id and type, and what its slot holds
 *   sender    the index of the step under way, with its own `loop`
 *   part      the agent's events, usage and segment in the message in hand
 *   progress  what the agent's type needs to go on
 */
#include "task/turn_points.h"

#include <string.h>

#include "episode/token_record.h"
#include "model/policy.h"
#include "sandbox/freeze.h"
#include "task/step_kind.h"
#include "task/steps/sandbox.h"

static uint64_t count_turns(const struct message_in_hand *message)
{
    const struct play *play = message->play;
    const json_t *before = json_object_get(play_slot(play, message->cue->agent)->memory, "usage");

    return play->episode->outcome.usage.turns + message->part->outcome.usage.turns -
           usage_from_json(before).turns;
}

static bool runs_alone(const struct play *play, const struct step *sender)
{
    for (size_t i = 0; i < play->task->step_count; i++) {
        if (play->slots[i].state == SLOT_RUNNING && &play->task->steps[i] != sender)
            return false;
    }
    return true;
}

static bool is_point_wanted(void *context)
{
    const struct message_in_hand *message = context;
    const struct turn_listener *listener = message->play->turns;

    return runs_alone(message->play, message->cue->sender) &&
           listener->wants(listener->context, count_turns(message));
}

static json_t *describe_slots(const struct play *play)
{
    json_t *slots = json_array();

    for (size_t i = 0; i < play->task->step_count; i++) {
        const struct step *step = &play->task->steps[i];
        const struct slot *slot = &play->slots[i];

        json_array_append_new(
            slots, json_pack("{s:o, s:s, s:b, s:I, s:b, s:b, s:b, s:O*, s:o*}", "id",
                             json_from_text(step->id), "type", step_type_name(step), "is_done",
                             slot->state == SLOT_DONE, "retries", (json_int_t)slot->retries, "follows_agent",
                             slot->follows_agent, "was_worked_in", slot->was_worked_in, "is_swayed",
                             slot->is_swayed, "value", slot->value, "memory", json_deep_copy(slot->memory)));
    }
    return slots;
}

static json_t *describe_part(const struct episode *part)
{
    const struct trajectory *own = &part->trajectory;
    json_t *places = json_array();

    for (size_t i = own->first_new; i < own->count; i++)
        json_array_append_new(places, json_integer((json_int_t)own->places[i]));
    return json_pack("{s:o, s:I, s:o, s:o}", "places", places, "segment", (json_int_t)own->segment, "usage",
                     usage_to_json(&part->outcome.usage), "warnings",
                     json_from_strings(&part->outcome.warnings));
}

static json_t *describe_state(const struct message_in_hand *message, json_t *progress)
{
    const struct play *play = message->play;
    const struct outcome *outcome = &play->episode->outcome;
    const struct lane *lane = play->episode->lane;

    return json_pack(
        "{s:o, s:s, s:I, s:s*, s:o, s:o, s:[I, I], s:o*, s:o*, s:b, s:o, s:I, s:O*, s:o, s:O}", "task",
        json_from_text(play->task->name), "task_version", play->task->version, "seed",
        (json_int_t)outcome->seed, "world", play->world ? world_plan_of(play->world)->identity : NULL,
        "usage", usage_to_json(&outcome->usage), "warnings", json_from_strings(&outcome->warnings),
        "connections", (json_int_t)outcome->connections_refused, (json_int_t)outcome->connections_failed,
        "policy", lane ? version_span_to_json(lane->versions) : NULL, "grades", json_deep_copy(play->grades),
        "agent_has_acted", play->agent_has_acted, "slots", describe_slots(play), "sender",
        (json_int_t)(message->cue->sender - play->task->steps), "loop", message->cue->loop, "part",
        describe_part(message->part), "progress", progress);
}

static void note_loss(struct turn_point *point, const char *loss)
{
    json_object_set_new(point->state, "loss", json_string(loss));
}

/* Freezes the sandboxes from `index` on, so that all of them and the world are copied as of one moment. */
static int copy_while_frozen(const struct message_in_hand *message, size_t index, size_t own_processes,
                             struct turn_point *point, struct error *err)
{
    struct play *play = message->play;

    while (index < point->step_count && !play->slots[index].box)
        index++;
    if (index == point->step_count)
        return play->world ? world_save(play->world, &point->world, err) : 0;

    struct sandbox *box = play->slots[index].box;
    size_t expected = box == play_sandbox(play, message->cue->agent) ? own_processes : 0;
    int processes = sandbox_freeze(box, err);

    if (processes < 0)
        return -1;
    if ((size_t)processes > expected)
        note_loss(point, "processes were running");

    int result = copy_while_frozen(message, index + 1, own_processes, point, err);

    if (result == 0 && play->task->steps[index].type == STEP_SANDBOX &&
        !(point->files[index] = checkpoint_take(play->turns->checkpoints, box, err)))
        result = -1;
    sandbox_thaw(box);
    return result;
}

static int take_point(void *context, json_t *progress, size_t own_processes, struct error *err)
{
    const struct message_in_hand *message = context;
    const struct play *play = message->play;
    AUTO(turn_point_free)
    struct turn_point point = {
        .turn = count_turns(message),
        .state = describe_state(message, progress),
        .files = allocate(play->task->step_count * sizeof(struct checkpoint *)),
        .step_count = play->task->step_count,
    };

    memcpy(point.episode, play->episode->outcome.episode, ID_SIZE);
    trajectory_extend(&point.trajectory, &play->episode->trajectory);
    if (play->volumes)
        note_loss(&point, "services shared a volume");
    if (copy_while_frozen(message, 0, own_processes, &point, err) < 0)
        return -1;
    return play->turns->take(play->turns->context, &point, err);
}

bool turn_points_offer(struct message_in_hand *message, struct boundaries *boundaries)
{
    const struct cue *cue = message->cue;

    *boundaries = (struct boundaries){is_point_wanted, take_point, message};
    return message->play->turns && !message->part->trajectory.is_supporting && !cue->latest &&
           (cue->sender == cue->agent || cue->loop);
}

int turn_point_check(const struct turn_point *point, const struct task *task, struct error *err)
{
    const json_t *slots = json_object_get(point->state, "slots");
    AUTO_FREE char *name = turn_point_name(point);
    bool fits = json_array_size(slots) == task->step_count;

    if (strcmp(turn_point_task(point), task->name) != 0)
        return error_set(err, ERROR_INPUT, "%s is of the task %s, not %s", name, turn_point_task(point),
                         task->name);
    for (size_t i = 0; fits && i < task->step_count; i++) {
        const json_t *slot = json_array_get(slots, i);

        fits = strcmp(json_member_string(slot, "id"), task->steps[i].id) == 0 &&
               strcmp(json_member_string(slot, "type"), step_type_name(&task->steps[i])) == 0;
    }
    return fits ? 0 : error_set(err, ERROR_INPUT, "the task %s had other steps at %s", task->name, name);
}

static void restore_warnings(struct episode *episode, const json_t *warnings)
{
    for (size_t i = 0; i < json_array_size(warnings); i++)
        episode_warn(episode, json_string_value(json_array_get(warnings, i)));
}

static void restore_record(struct episode *episode, const struct turn_point *point, bool is_resuming)
{
    struct outcome *outcome = &episode->outcome;
    const json_t *state = point->state;
    const json_t *connections = json_object_get(state, "connections");

    trajectory_extend(&episode->trajectory, &point->trajectory);
    free(outcome->from);
    outcome->from = turn_point_name(point);
    outcome->usage = usage_from_json(json_object_get(state, "usage"));
    outcome->connections_refused = (uint64_t)json_integer_value(json_array_get(connections, 0));
    outcome->connections_failed = (uint64_t)json_integer_value(json_array_get(connections, 1));
    restore_warnings(episode, json_object_get(state, "warnings"));
    if (!is_resuming)
        token_records_inherit(&episode->trajectory);
    else if (episode->lane)
        version_span_add(&episode->lane->versions, version_span_from_json(json_object_get(state, "policy")));
    if (!turn_point_loss(point))
        return;

    AUTO_FREE char *warning =
        format_string("it has only the files of %s, where %s", outcome->from, turn_point_loss(point));

    episode_warn(episode, warning);
}

static int restore_world(struct play *play, const struct turn_point *point, struct error *err)
{
    const char *identity = json_member_string(point->state, "world");

    if (!identity)
        return 0;
    if (!play->stage || strcmp(identity, world_plan_of(play->stage->world)->identity) != 0)
        return error_set(err, ERROR_INPUT, "the task had another world, or another version of it");
    play->world = world_restore(play->stage->world, point->world.data, point->world.size, err);
    return play->world ? 0 : -1;
}

static int restore_slot(struct play *play, const struct turn_point *point, size_t index, struct error *err)
{
    const json_t *saved = json_array_get(json_object_get(point->state, "slots"), index);

    play->slots[index] = (struct slot){
        .state = json_member_switch(saved, "is_done", false) ? SLOT_DONE : SLOT_WAITING,
        .retries = (uint64_t)json_member_number(saved, "retries", 0),
        .follows_agent = json_member_switch(saved, "follows_agent", false),
        .was_worked_in = json_member_switch(saved, "was_worked_in", false),
        .is_swayed = json_member_switch(saved, "is_swayed", false),
        .value = json_incref(json_object_get(saved, "value")),
        .memory = json_deep_copy(json_object_get(saved, "memory")),
        .member = play->slots[index].member,
    };
    return point->files[index] ? play_start_sandbox(play, &play->task->steps[index], point->files[index], err)
                               : 0;
}

int turn_point_restore(struct play *play, const struct turn_point *point, struct error *err)
{
    int result = turn_point_check(point, play->task, err);

    if (result == 0) {
        restore_record(play->episode, point, play->runner->is_resuming);
        result = restore_world(play, point, err);
    }
    for (size_t i = 0; result == 0 && i < play->task->step_count; i++)
        result = restore_slot(play, point, i, err);
    if (result < 0)
        return error_wrap(err, "cannot go on from a turn point");
    play->grades = json_deep_copy(json_object_get(point->state, "grades"));
    play->agent_has_acted = json_member_switch(point->state, "agent_has_acted", false);
    play->resumed_step = &play->task->steps[(size_t)json_member_number(point->state, "sender", 0)];
    return 0;
}

const json_t *turn_point_loop(const struct play *play, const struct step *step)
{
    return step == play->resumed_step ? json_object_get(play->point->state, "loop") : NULL;
}

const json_t *turn_point_reenter(struct play *play, const struct cue *cue, struct episode *part)
{
    if (cue->sender != play->resumed_step)
        return NULL;

    const json_t *saved = json_object_get(play->point->state, "part");

    play->resumed_step = NULL;
    trajectory_reopen_part(&part->trajectory, json_object_get(saved, "places"));
    part->trajectory.segment = (uint32_t)json_member_number(saved, "segment", 0);
    part->outcome.usage = usage_from_json(json_object_get(saved, "usage"));
    restore_warnings(part, json_object_get(saved, "warnings"));
    return json_object_get(play->point->state, "progress");
}
