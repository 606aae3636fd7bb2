/*
 * An agent step's slot has this memory:
 *   mind     what the agent's type keeps, as the assignment's `memory`
 *   usage    what it has spent, for its budget
 *   segment  that of its last event
 *   places   the ids of its events
 * In a task with retries, the slot of a step that prompts also has `before`: the memory of each agent as it
 * was.
 */
#include "task/cast.h"

#include <math.h>
#include <string.h>

#include "agent/casting.h"
#include "agent/speaker.h"
#include "base/capture.h"
#include "base/text.h"
#include "task/turn_points.h"
#include "task/world_steps.h"

/* So that no answer can fill another agent's context. */
#define RELAY_LIMIT (32 * KIB)

void cast_response_free(struct response *response)
{
    json_decref(response->answer);
    *response = (struct response){0};
}

char *cast_relay(const json_t *answer)
{
    AUTO_CAPTURE struct capture capture = {.limit = RELAY_LIMIT};
    AUTO_BUFFER struct buffer kept = {0};

    capture_add(&capture, json_string_value(answer), json_string_length(answer));
    capture_render(&capture, &kept);

    AUTO_FREE char *trimmed = copy_trimmed(buffer_string(&kept));

    return copy_string(*trimmed ? buffer_string(&kept) : "(no answer)");
}

const struct step *cast_lead(const struct task *task)
{
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (step->type == STEP_AGENT && !step->agent.is_supporting)
            return step;
    }
    return NULL;
}

const struct step *cast_member(const struct task *task, const char *id)
{
    return &task->steps[task_step_index(task, id)];
}

bool cast_is_recalled(const struct task *task, const struct step *agent)
{
    for (const struct step *step = agent + 1; step < task->steps + task->step_count; step++) {
        if (step_involves_agents(step) && string_list_has(&step->agent.others, agent->id))
            return true;
    }
    return false;
}

static const char *part_of(const struct step *agent)
{
    const char *part = json_member_string(agent->fields, "part");

    return part ? part : agent->id;
}

struct agent *cast_player(const struct runner *runner, const struct step *agent)
{
    struct agent *chosen = casting_find(runner->casting, part_of(agent));

    if (chosen)
        return chosen;
    if (json_member_switch(agent->fields, "rules_first", false))
        return runner->agent;
    return agent->agent.is_supporting && agent->agent.has_own_solution ? NULL : runner->agent;
}

bool cast_has_spoken(const struct play *play, const struct step *agent)
{
    return json_object_get(play_slot(play, agent)->memory, "usage") != NULL;
}

static bool is_supporting(const struct play *play, const struct step *agent)
{
    return agent->agent.is_supporting || casting_find(play->runner->casting, part_of(agent));
}

static bool has_company(const struct play *play, const struct step *agent)
{
    const struct task *task = play->task;

    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (step->type == STEP_AGENT && step != agent)
            return true;
    }
    return is_supporting(play, agent);
}

static int wait_until_free(struct slot *slot, struct error *err)
{
    while (slot->is_busy) {
        if (condition_wait(&slot->freed, NO_DEADLINE, err) < 0)
            return -1;
    }
    return 0;
}

int cast_enter(struct play *play, const struct step *agent, const struct step *from, struct error *err)
{
    struct slot *source = from ? play_slot(play, from) : NULL;

    if (source && wait_until_free(source, err) < 0)
        return -1;
    if (source && cast_player(play->runner, from) != cast_player(play->runner, agent))
        return error_set(err, ERROR_INPUT, "cannot take over the memory of %s, which another agent plays",
                         from->id);
    if (!source && !cast_is_recalled(play->task, agent))
        return 0;

    json_t *mind = source ? json_deep_copy(json_object_get(source->memory, "mind")) : NULL;

    /* A proxy's memory is of the other's events. */
    json_object_del(mind, "proxy");
    play_slot(play, agent)->memory = json_pack("{s:o, s:[]}", "mind", mind ? mind : json_object(), "places");
    return 0;
}

static bool has_retries(const struct task *task)
{
    for (size_t i = 0; i < task->step_count; i++) {
        if (task->steps[i].retries > 0)
            return true;
    }
    return false;
}

static void remember_before(struct play *play, const struct cue *cue)
{
    struct slot *sender = play_slot(play, cue->sender);

    if (cue->sender == cue->agent || !has_retries(play->task))
        return;
    if (!sender->memory)
        sender->memory = json_object();
    if (!json_object_get(sender->memory, "before"))
        json_object_set_new(sender->memory, "before", json_object());

    json_t *before = json_object_get(sender->memory, "before");

    if (!json_object_get(before, cue->agent->id))
        json_object_set_new(before, cue->agent->id, json_deep_copy(play_slot(play, cue->agent)->memory));
}

void cast_undo(struct play *play, const struct step *step)
{
    const char *id;
    json_t *memory;

    json_object_foreach (json_object_get(play_slot(play, step)->memory, "before"), id, memory) {
        struct slot *agent = play_slot_named(play, id);
        struct error cancellation;

        /* Another branch's message may be under way, and is using this memory. */
        if (wait_until_free(agent, &cancellation) < 0)
            return;

        json_t *now = agent->memory;
        double segment = json_member_number(now, "segment", 0);

        json_object_clear(now);
        json_object_update(now, memory);
        /* What comes next does not extend what was taken back. */
        json_object_set_new(now, "segment", json_integer((json_int_t)segment + 1));
    }
}

/* The agent works in an episode of its own, whose events go on to the real one. */
static struct episode open_part(const struct play *play, const struct step *agent)
{
    const struct outcome *whole = &play->episode->outcome;
    const json_t *memory = play_slot(play, agent)->memory;
    bool is_tagged = has_company(play, agent);
    struct episode part = {
        .outcome = {.task = copy_string(whole->task),
                    .agent = copy_string(whole->agent),
                    .repeat = whole->repeat,
                    .attempt = whole->attempt,
                    .seed =
                        agent == cast_lead(play->task) ? whole->seed : seed_derive(whole->seed, agent->id, 0),
                    .usage = usage_from_json(json_object_get(memory, "usage"))},
        .trajectory = {.segment = (uint32_t)json_member_number(memory, "segment", 0),
                       .agent = is_tagged ? json_from_text(agent->id) : NULL,
                       .is_supporting = is_supporting(play, agent)},
        .lane = play->episode->lane,
        .reins = play->episode->reins,
        .most_turns = (uint64_t)json_member_number(agent->fields, "max_turns", 0),
        .most_tokens = (uint64_t)json_member_number(agent->fields, "max_tokens", 0),
    };

    trajectory_open_part(&part.trajectory, &play->episode->trajectory, json_object_get(memory, "places"));
    memcpy(part.outcome.run, whole->run, ID_SIZE);
    memcpy(part.outcome.episode, whole->episode, ID_SIZE);
    return part;
}

static void close_part(struct play *play, const struct step *agent, const struct episode *part)
{
    struct outcome *whole = &play->episode->outcome;
    json_t *memory = play_slot(play, agent)->memory;
    const struct usage before = usage_from_json(json_object_get(memory, "usage"));
    const struct usage *after = &part->outcome.usage;

    trajectory_close_part(&part->trajectory, json_object_get(memory, "places"));
    for (size_t i = 0; i < part->outcome.warnings.count; i++)
        episode_warn(play->episode, part->outcome.warnings.items[i]);
    if (!part->trajectory.is_supporting) {
        whole->stop = part->outcome.stop;
        whole->usage.turns += after->turns - before.turns;
        whole->usage.input_tokens += after->input_tokens - before.input_tokens;
        whole->usage.cached_tokens += after->cached_tokens - before.cached_tokens;
        whole->usage.output_tokens += after->output_tokens - before.output_tokens;
        whole->usage.cost += after->cost - before.cost;
    }
    if (!memory)
        return;
    json_object_set_new(memory, "usage", usage_to_json(after));
    json_object_set_new(memory, "segment", json_integer(part->trajectory.segment));
}

static char *write_system_prompt(const json_t *fields, const struct cue *cue)
{
    const char *own = json_member_string(fields, "system_prompt");

    return own || cue->briefing ? join_paragraphs(own, cue->briefing) : NULL;
}

/* What its peers' answers go through. */
struct asker {
    struct play *play;
    const struct cue *cue;
};

static int ask_peer(void *context, const char *id, const char *text, deadline_t deadline, json_t **answer,
                    struct error *err)
{
    const struct asker *asker = context;
    AUTO_CAST_RESPONSE struct response response = {0};
    const struct cue cue = {asker->cue->sender, cast_member(asker->play->task, id), text, .latest = deadline};

    if (cast_prompt(asker->play, &cue, &response, err) < 0)
        return -1;
    *answer = take_pointer(&response.answer);
    return 0;
}

static deadline_t deadline_of(const struct cue *cue)
{
    deadline_t own = deadline_in(cue->timeout > 0 ? cue->timeout : cue->agent->timeout);

    return cue->latest ? deadline_first(own, cue->latest) : own;
}

/* The slot that has the agent's sandbox, if it has one. */
static struct slot *place_of(const struct play *play, const struct step *agent)
{
    return agent->sandbox ? play_slot_named(play, agent->sandbox) : play_slot(play, agent);
}

/*
 * For a program whose step has no sandbox, or that has an image of its own: a sandbox with no network, which
 * lasts as long as the pass.
 */
static int lodge(struct play *play, struct slot *slot, const struct agent *agent, struct error *err)
{
    const struct runner *runner = play->runner;
    const struct sandbox_spec spec = {
        .image = agent_image(agent) ? agent_image(agent) : image_store_get(runner->images, HOST_IMAGE, err),
        .added_layers = agent_layers(agent),
        .limits = runner->settings->limits};

    if (spec.image)
        slot->box = sandbox_create(runner->provider, &spec, err);
    return slot->box ? 0 : -1;
}

static int run_player(struct play *play, const struct cue *cue, struct episode *part, struct error *err)
{
    const struct step *step = cue->agent;
    AUTO_JSON json_t *fields = play_fields(play, step, err);
    AUTO_FREE char *system_prompt = write_system_prompt(fields, cue);
    struct agent *player = cast_player(play->runner, step);
    struct asker asker = {play, cue};
    const struct peers peers = {json_object_get(fields, "peers"), ask_peer, &asker};
    struct message_in_hand message = {play, cue, part};
    struct boundaries boundaries;
    struct assignment assignment = {
        .episode = part,
        .box = place_of(play, step)->box,
        .user = step->user,
        .world = step->agent.role ? play->world : NULL,
        .role = step->agent.role,
        .instruction = cue->text,
        .images = cue->images,
        .deadline = deadline_of(cue),
        .solution = solution_of(cue->solution ? cue->solution : &step->agent, play->stage),
        .memory = json_object_get(play_slot(play, step)->memory, "mind"),
        .system_prompt = system_prompt,
        .skills = step->agent.skills.count > 0 ? &step->agent.skills : NULL,
        .skills_folder = step->agent.skills_folder,
        .mcp_servers = step->agent.mcp_servers,
        .peers = json_array_size(peers.ids) > 0 ? &peers : NULL,
        .is_asked = cue->latest != 0,
        .resident = &play_slot(play, step)->resident,
        .lodging = play_slot(play, step)->box,
        .watched_world = play->world,
        .boundaries = turn_points_offer(&message, &boundaries) ? &boundaries : NULL,
        .progress = turn_point_reenter(play, cue, part),
    };

    if (!fields)
        return -1;
    assignment.solution.is_for_one_message = cue->solution != NULL;
    if (json_member_switch(fields, "rules_first", false) && !assignment.progress) {
        if (speaker_run(&assignment, err) < 0)
            return -1;
        part->outcome.stop = STOP_DONE;
        if (part->has_left || trajectory_answer(&part->trajectory))
            return 0;
        assignment.solution.rules = NULL;
    }
    if (player)
        return agent_run(player, &assignment, err);
    return agent_run_solution(play->runner->settings, &assignment, err);
}

static int run_with_door(struct play *play, const struct cue *cue, struct episode *part, struct error *err)
{
    const struct step *step = cue->agent;
    const struct agent *player = cast_player(play->runner, step);
    struct slot *place = place_of(play, step);
    struct slot *own = play_slot(play, step);

    if (!own->box && player && agent_needs_sandbox(player) && (!step->sandbox || agent_image(player)) &&
        lodge(play, own, player, err) < 0)
        return -1;

    bool has_door = place->box && step->agent.role;

    if (step->sandbox && (!cue->sender->sandbox || strcmp(cue->sender->sandbox, step->sandbox) != 0))
        sandbox_set_network(place->box, &step->network);
    if (has_door && doorway_enter(&place->doorway, place->box, play->world, step->agent.role, err) < 0)
        return error_wrap(err, "cannot give the sandbox its world");

    int result = run_player(play, cue, part, err);

    if (has_door)
        doorway_leave(&place->doorway);
    /* ERROR_INPUT here means that the agent could not even begin. */
    if (!part->trajectory.is_supporting)
        play->agent_has_acted |= result == 0 || err->kind != ERROR_INPUT;
    if (step->sandbox && !part->trajectory.is_supporting)
        place->was_worked_in = true;
    return result;
}

/*
 * The run's agent can talk a supporting one out of its budget, or out of its own time, so those are no
 * errors: they would be a way around a low reward.
 */
static int judge_support(struct play *play, const struct cue *cue, enum stop_reason stop, struct error *err)
{
    if (stop == STOP_DONE || (stop == STOP_TIMEOUT && cue->latest && clock_now() >= cue->latest))
        return 0;

    AUTO_FREE char *text =
        format_string("the supporting agent %s stopped: %s", cue->agent->id, stop_name(stop));

    if (stop != STOP_MAX_TURNS && stop != STOP_MAX_TOKENS)
        return error_set(err, cast_player(play->runner, cue->agent) ? ERROR_MODEL : ERROR_INPUT, "%s", text);
    episode_warn(play->episode, text);
    return 0;
}

int cast_prompt(struct play *play, const struct cue *cue, struct response *response, struct error *err)
{
    struct slot *slot = play_slot(play, cue->agent);

    if (wait_until_free(slot, err) < 0)
        return -1;
    if (cue->sender != cue->agent && !slot->memory)
        return error_set(err, ERROR_INPUT, "the agent %s was not brought in", cue->agent->id);
    slot->is_busy = true;
    remember_before(play, cue);

    AUTO(episode_free) struct episode part = open_part(play, cue->agent);
    int result = run_with_door(play, cue, &part, err);

    close_part(play, cue->agent, &part);
    slot->is_busy = false;
    condition_wake_all(&slot->freed);
    *response =
        (struct response){json_incref(trajectory_answer(&part.trajectory)), part.outcome.stop, part.has_left};
    if (!part.trajectory.is_supporting)
        return result;
    if (result < 0)
        error_prefix(err, "the supporting agent %s", cue->agent->id);
    else
        result = judge_support(play, cue, response->stop, err);
    play_slot(play, cue->sender)->support_failed |= result < 0 && err->kind != ERROR_CANCELLED;
    return result;
}

/* An agent must not escape its grade by spoiling the checkpoint, so that is only a warning. */
static void keep(struct play *play)
{
    struct outcome *outcome = &play->episode->outcome;
    const struct step *lead = cast_lead(play->task);
    struct sandbox *box = lead ? play_sandbox(play, lead) : NULL;
    struct error err;

    outcome->kept = episode_checkpoint_store(play->kept, outcome, NULL, play->world, box, &err) == 0;
    if (outcome->kept || err.kind == ERROR_CANCELLED)
        return;

    AUTO_FREE char *warning = format_string("the episode was not kept: %s", err.message);

    episode_warn(play->episode, warning);
}

static bool is_last_to_prompt(const struct play *play, const struct step *last)
{
    const struct task *task = play->task;

    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (step != last && step_involves_agents(step) && play_slot(play, step)->state != SLOT_DONE &&
            !step->when)
            return false;
    }
    return true;
}

int cast_finish(struct play *play, const struct step *step, struct error *err)
{
    if (play->world && play_record_world(play, err) < 0)
        return -1;
    if (play->kept && is_last_to_prompt(play, step))
        keep(play);
    return 0;
}

void cast_finish_early(struct play *play)
{
    if (play->kept && !play->episode->outcome.kept)
        keep(play);
}

void cast_free_step(struct step *step)
{
    struct agent_step *agent = &step->agent;

    free(agent->instruction);
    free(agent->role);
    json_decref(agent->solution_calls);
    file_tree_free(&agent->solution);
    string_list_free(&agent->solution_env);
    json_decref(agent->rules);
    free(agent->function);
    file_tree_free(&agent->skills);
    free(agent->skills_folder);
    json_decref(agent->mcp_servers);
    json_decref(agent->images);
    string_list_free(&agent->others);
}
