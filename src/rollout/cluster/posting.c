/* One episode's way to a node and back. served/share.c is the other end. */
#include <string.h>

#include "episode/trajectory_json.h"
#include "rollout/cluster/state.h"

/* A smaller episode is read sooner than a thread could be given it. */
#define LARGEST_ON_THE_LOOP (32 * KIB)

struct unpacking {
    struct episode *episode;
    const struct buffer *packed;
};

void name_task_images(const struct task *task, char name[HASH_SIZE])
{
    const char *folder = json_member_string(task->versions, "task");
    AUTO_BUFFER struct buffer text = {0};

    /* A build's context has another path on each node, so its task's folder stands for it. */
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (step->type == STEP_SANDBOX)
            buffer_printf(&text, "%s\n", !step->start.context ? step->start.image : folder ? folder : "");
    }
    name[0] = '\0';
    if (text.size > 0)
        hash_bytes(text.data, text.size, name);
}

void episode_pack(const struct episode *episode, struct buffer *packed)
{
    AUTO_JSON json_t *outcome = outcome_to_json(&episode->outcome);

    json_write(packed, outcome);
    buffer_append(packed, "\n", 1);
    trajectory_write(&episode->trajectory, packed);
}

static int unpack_episode(void *argument, struct error *err)
{
    const struct unpacking *unpacking = argument;
    const char *text = buffer_string(unpacking->packed);
    size_t size = strcspn(text, "\n");
    AUTO_FREE char *line = copy_bytes(text, size);

    if (!text[size])
        return error_set(err, ERROR_SYSTEM, "a node sent half an episode");
    if (outcome_parse(&unpacking->episode->outcome, line, err) < 0)
        return -1;
    return trajectory_parse(&unpacking->episode->trajectory, text + size + 1,
                            unpacking->packed->size - size - 1, err);
}

int episode_unpack(struct episode *episode, const struct buffer *packed, struct error *err)
{
    struct unpacking unpacking = {episode, packed};

    return packed->size > LARGEST_ON_THE_LOOP ? fiber_offload(unpack_episode, &unpacking, err)
                                              : unpack_episode(&unpacking, err);
}

static json_t *write_keeper(const struct turn_keeper *keeper)
{
    return json_pack("{s:I, s:b, s:s*, s:I}", "agent", (json_int_t)keeper->agent, "has_past",
                     keeper->has_past, "lineage", keeper->lineage, "first_repeat",
                     (json_int_t)keeper->first_repeat);
}

static json_t *write_posting(const struct posting *posting)
{
    const struct outcome *outcome = &posting->episode->outcome;
    json_t *body =
        json_pack("{s:s, s:o, s:s, s:o, s:I, s:I, s:I, s:s*, s:s*, s:o}", "episode", outcome->episode, "task",
                  json_from_text(outcome->task), "task_version", outcome->task_version, "agent",
                  json_from_text(outcome->agent), "repeat", (json_int_t)outcome->repeat, "attempt",
                  (json_int_t)outcome->attempt, "seed", (json_int_t)outcome->seed, "group", outcome->group,
                  "from", posting->from, "keeper", write_keeper(posting->keeper));

    /* The driver alone sees all the episodes, so it spreads them over the inference servers. */
    if (posting->lane)
        json_object_set_new(body, "lane",
                            json_pack("{s:I, s:s*}", "number", (json_int_t)posting->lane->number, "server",
                                      lane_choose_server(posting->lane)));
    return body;
}

static void translate_paths(const struct node *node, char **text)
{
    AUTO_FREE char *given = *text;

    *text = given ? node_translate(node, given) : NULL;
}

static int play_there(struct seat *seat, struct posting *posting, struct error *err)
{
    AUTO_LINK_MESSAGE struct link_message reply = {0};
    AUTO(episode_free) struct episode played = {0};
    struct episode *episode = posting->episode;

    seat->posting = posting;

    int result = seat_call(seat, "play", write_posting(posting), &reply, err);

    seat->posting = NULL;
    if (result < 0 || episode_unpack(&played, &reply.bytes, err) < 0)
        return -1;
    translate_paths(seat->node, &played.outcome.error);
    seats_note_outcome(seat->node, &played.outcome);
    for (size_t i = 0; i < played.outcome.warnings.count; i++)
        translate_paths(seat->node, &played.outcome.warnings.items[i]);
    for (size_t i = 0; i < episode->outcome.warnings.count; i++)
        episode_warn(&played, episode->outcome.warnings.items[i]);
    episode_free(episode);
    *episode = played;
    played = (struct episode){0};
    posting->keeper->has_stored = json_member_switch(reply.body, "has_turn_point", false);
    if (posting->lane) {
        posting->lane->versions = version_span_from_json(episode->outcome.policy);
        policy_note_start(posting->lane->policy, json_member_number(reply.body, "slowest_start", 0));
    }
    return 0;
}

/* Nothing of the lost try is journaled. It may have stored points under its id, so the next has another. */
static int move_on(struct seat *seat, struct posting *posting, struct error *err)
{
    AUTO_FREE char *warning =
        format_string("it was played again, since the node %s was lost", seat_node(seat));

    episode_warn(posting->episode, warning);
    id_generate(posting->episode->outcome.episode);
    posting->keeper->has_past = posting->keeper->has_stored = true;
    if (posting->lane)
        posting->lane->versions = NO_VERSIONS;
    cluster_leave_seat(seat);
    return cluster_take_seat(seat->cluster, seat, NO_DEADLINE, err);
}

void cluster_play(struct seat *seat, struct posting *posting)
{
    struct episode *episode = posting->episode;
    struct error err;

    episode->outcome.started = clock_wall();
    for (int losses = 1; play_there(seat, posting, &err) < 0; losses++) {
        bool is_lost = err.code == LINK_IS_BROKEN;

        if (is_lost && fiber_cancelled())
            error_blame(&err, ERROR_CANCELLED);
        else if (is_lost && losses == MOST_LOST_NODES)
            error_prefix(&err, "%d nodes were lost while they played it; the last was %s", losses,
                         seat_node(seat));
        else if (is_lost && move_on(seat, posting, &err) == 0)
            continue;
        episode->outcome.node = seat->node ? copy_string(seat_node(seat)) : NULL;
        episode_fail(episode, &err);
        return;
    }
}

void cluster_retire_points(const struct cluster *cluster, const struct turn_keeper *keeper, const char *task,
                           uint64_t repeat)
{
    const struct node *node;

    LIST_FOREACH (node, &cluster->nodes, siblings) {
        if (node->state == NODE_READY || node->state == NODE_LEAVING)
            link_notify(node->link, "retire",
                        json_pack("{s:o, s:I, s:o}", "task", json_from_text(task), "repeat",
                                  (json_int_t)repeat, "keeper", write_keeper(keeper)));
    }
}
