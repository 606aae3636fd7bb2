/*
 * A node reads the run as its driver did, plays what it is sent, and sends each episode back whole. It
 * journals nothing, so a node that is cut off can add nothing to the run. cluster/ is the other end.
 */
#include "rollout/served/share.h"

#include <stdio.h>
#include <string.h>

#include "rollout/served/episode.h"
#include "rollout/turn_keeper.h"
#include "task/images.h"

/* For which the run's opening waits for the list of images. The rest of it follows. */
#define REPORT_SECONDS 2

/* An episode of the driver's that calls its policy. */
struct guest {
    LIST_ENTRY(guest) siblings;
    struct lane lane;
};

/* Borrows from the message. */
static struct turn_keeper read_keeper(const struct run *run, const json_t *message)
{
    const json_t *keeper = json_object_get(message, "keeper");

    return (struct turn_keeper){
        .options = &run->options,
        .store = &run->engine.store,
        .agent = (size_t)json_member_number(keeper, "agent", 0) % run->plan.player_count,
        .is_resumable = true,
        .has_past = json_member_switch(keeper, "has_past", false),
        .lineage = json_member_string(keeper, "lineage"),
        .first_repeat = (uint64_t)json_member_number(keeper, "first_repeat", 0),
    };
}

static void report_images(struct share *share)
{
    const struct served_run *run = share->run;
    const struct runner *runner = &run->run.engine.runner;
    AUTO_JSON json_t *seen = json_pack("{s:b}", "", true);

    for (size_t i = 0; i < run->task_count && !fiber_cancelled(); i++) {
        struct task_images images = {0};
        char name[HASH_SIZE];
        struct error unused;

        name_task_images(run->tasks[i].task, name);
        if (json_object_get(seen, name))
            continue;
        json_object_set_new(seen, name, json_true());
        if (task_images_get(runner, run->tasks[i].task, true, &images, &unused) == 0)
            link_notify(share->link, "images", json_string(name));
        task_images_release(runner, &images);
    }
}

static void help(void *argument)
{
    struct share *share = argument;
    const struct run *run = &share->run->run;
    struct error unused;

    report_images(share);
    share->has_reported = true;
    condition_wake_all(&share->changed);
    do {
        while (json_array_size(share->retired) > 0) {
            AUTO_JSON json_t *which = json_incref(json_array_get(share->retired, 0));
            const struct turn_keeper keeper = read_keeper(run, which);

            json_array_remove(share->retired, 0);
            turn_keeper_retire(&keeper, run->record.id, json_member_string(which, "task"),
                               (uint64_t)json_member_number(which, "repeat", 0));
        }
    } while (condition_wait(&share->changed, NO_DEADLINE, &unused) == 0 ||
             json_array_size(share->retired) > 0);
}

/* The driver bounds what is in flight. */
static void take_terms(struct served_run *run, json_t *terms)
{
    json_decref(run->stored_terms);
    run->stored_terms = terms ? json_copy(terms) : json_object();
    json_object_set_new(run->stored_terms, "parallel", json_integer(MOST_SERVED_PARALLEL));
}

static int open_for_driver(struct share *share, json_t *order, struct link_message *reply, struct error *err)
{
    const char *version = json_member_string(order, "version");
    const char *id = json_member_string(order, "run");
    const char *versions = json_member_string(order, "versions");
    json_t *terms = json_object_get(order, "terms");
    struct error unused;

    if (!version || strcmp(version, ROLLCAGE_VERSION) != 0)
        return error_set(err, ERROR_SYSTEM, "it has Rollcage " ROLLCAGE_VERSION ", and the driver %.20s",
                         version ? version : "another");
    if (share->run || !id)
        return error_set(err, ERROR_SYSTEM, "a share is of one run");
    link_set_silence(share->link, json_member_number(order, "silence", 0));
    share->node = copy_string(json_member_string(order, "node"));
    share->reading = *share->settings;
    share->reading.home = copy_string(versions ? versions : share->settings->home);

    struct served_run *run = share->run = allocate(sizeof *run);

    run->run =
        (struct run){.settings = share->settings, .identity = share->identity, .reading = &share->reading};
    run->share = share;
    snprintf(run->run.record.id, ID_SIZE, "%s", id);
    take_terms(run, terms);
    if (served_begin_share(run, json_object_get(order, "flags"), err) < 0)
        return -1;
    share->is_open = true;
    share->helper = fiber_start(help, share);
    for (deadline_t deadline = deadline_in(REPORT_SECONDS);
         !share->has_reported && condition_wait(&share->changed, deadline, &unused) == 0;)
        continue;
    reply->body = json_pack("{s:I}", "room",
                            (json_int_t)run_options_room(&run->run.options, share->settings, terms != NULL));
    return 0;
}

static int change_terms(struct share *share, json_t *order, struct link_message *reply, struct error *err)
{
    struct served_run *run = share->run;
    enum pause_manner manner = (enum pause_manner)json_member_number(order, "pause", PAUSE_LEAVE);
    const struct guest *guest;

    take_terms(run, json_object_get(order, "terms"));
    if (served_apply_terms(run, err) < 0)
        return -1;
    if (manner != PAUSE_LEAVE && policy_is_paused(run->policy)) {
        policy_pause(run->policy, manner);
        if (policy_await_quiet(run->policy, err) < 0)
            return -1;
    }
    reply->body = json_object();
    LIST_FOREACH (guest, &share->guests, siblings)
        json_object_set_new(reply->body, guest->lane.session, version_span_to_json(guest->lane.versions));
    return 0;
}

static struct task *find_posted_task(const struct served_run *run, const json_t *posting, struct error *err)
{
    const char *name = json_member_string(posting, "task");
    const char *version = json_member_string(posting, "task_version");
    const struct served_task *entry = name ? served_find_task(run, name, err) : NULL;

    if (entry && version && strcmp(entry->task->version, version) == 0)
        return entry->task;
    error_fill(err, ERROR_SYSTEM,
               "the node's copy of the task is not the driver's; it may have changed since the run began");
    return NULL;
}

static void play_guest(struct share *share, const json_t *posting, const struct task *task,
                       struct turn_keeper *keeper, struct episode *episode)
{
    struct served_run *run = share->run;
    struct runner runner = plan_runner(&run->run.plan, &run->run.engine.runner, keeper->agent);
    const char *from = json_member_string(posting, "from");
    AUTO(turn_point_free) struct turn_point start = {0};
    struct task_images images = {0};
    struct error err;

    if ((from && turn_point_load(&start, keeper->store, from, &err) < 0) ||
        served_get_images(run, task, &images, &err) < 0) {
        runner_give_up(task, &err, episode);
        return;
    }
    runner.point = from ? &start : runner.point;
    turn_keeper_play(keeper, &runner, task, &images, episode);
    task_images_release(&runner, &images);
}

static int play_posting(struct share *share, json_t *posting, struct link_message *reply, struct error *err)
{
    struct served_run *run = share->run;
    const json_t *lane = json_object_get(posting, "lane");
    struct turn_keeper keeper = read_keeper(&run->run, posting);
    const struct ticket ticket = {find_posted_task(run, posting, err),
                                  (uint64_t)json_member_number(posting, "repeat", 0),
                                  (uint64_t)json_member_number(posting, "attempt", 0), keeper.agent};

    if (!ticket.task)
        return -1;

    AUTO(journal_entry_free)
    struct journal_entry entry =
        plan_begin_entry(&run->run.plan, &ticket, run->run.record.id, json_member_string(posting, "agent"),
                         (uint64_t)json_member_number(posting, "seed", 0));
    struct outcome *outcome = &entry.episode.outcome;

    snprintf(outcome->episode, ID_SIZE, "%s", json_member_string(posting, "episode"));
    outcome->group = copy_string(json_member_string(posting, "group"));
    outcome->node = copy_string(share->node);

    struct guest guest = {
        .lane = lane_new(run->policy, outcome->episode, (uint64_t)json_member_number(lane, "number", 0))};

    lane_prefer_server(&guest.lane, json_member_string(lane, "server"));
    entry.episode.lane = lane ? &guest.lane : NULL;
    LIST_INSERT_HEAD(&share->guests, &guest, siblings);
    play_guest(share, posting, ticket.task, &keeper, &entry.episode);
    LIST_REMOVE(&guest, siblings);
    lane_close(&guest.lane);
    outcome->policy = version_span_to_json(guest.lane.versions);
    episode_pack(&entry.episode, &reply->bytes);
    reply->body = json_pack("{s:b, s:f}", "has_turn_point", keeper.has_stored, "slowest_start",
                            policy_slowest_start(run->policy));
    return 0;
}

static int note_retired(struct share *share, json_t *which, struct link_message *reply, struct error *err)
{
    (void)reply;
    (void)err;
    json_array_append(share->retired, which);
    condition_wake_all(&share->changed);
    return 0;
}

/* The driver passes on what its client asks of an episode whose turns that takes. */
static int take_request(struct share *share, json_t *request, struct link_message *reply, struct error *err)
{
    const char *verb = json_member_string(request, "verb");
    const char *id = json_member_string(request, "episode");
    json_t *input = json_object_get(request, "input");

    if (!id)
        reply->body = stepped_start(share->run, input, err);
    else if (strcmp(verb, "step") == 0)
        reply->body = stepped_step(share->run, id, input, err);
    else if (strcmp(verb, "fork") == 0)
        reply->body = stepped_fork(share->run, id, (size_t)json_member_number(input, "count", 1), err);
    else if (strcmp(verb, "cancel") == 0)
        reply->body = stepped_cancel(share->run, id, err);
    else
        reply->body = stepped_describe(share->run, id, err);
    return reply->body ? 0 : -1;
}

static int answer_driver(void *context, const char *name, struct link_message *request,
                         struct link_message *reply, struct error *err)
{
    static const struct {
        const char *name;
        int (*answer)(struct share *share, json_t *body, struct link_message *reply, struct error *err);
    } calls[] = {
        {"play", play_posting}, {"stepped", take_request}, {"terms", change_terms}, {"retire", note_retired}};
    struct share *share = context;

    if (strcmp(name, "open") == 0)
        return open_for_driver(share, request->body, reply, err);
    for (size_t i = 0; share->is_open && i < COUNT_OF(calls); i++) {
        if (strcmp(name, calls[i].name) == 0)
            return calls[i].answer(share, request->body, reply, err);
    }
    return error_set(err, ERROR_SYSTEM, "a node takes no \"%.100s\" now", name);
}

json_t *share_record_episode(struct share *share, struct journal_entry *entry)
{
    AUTO_BUFFER struct buffer packed = {0};
    AUTO_LINK_MESSAGE struct link_message reply = {0};
    struct error err;

    entry->episode.outcome.node = copy_string(share->node);
    episode_pack(&entry->episode, &packed);
    flight_end(take_pointer(&entry->flight));
    if (link_call(share->link, "record", NULL, &packed, &reply, &err) == 0)
        return take_pointer(&reply.body);
    error_blame(&err, ERROR_SYSTEM);
    episode_fail(&entry->episode, &err);
    return outcome_to_json(&entry->episode.outcome);
}

void share_serve(struct share *share, struct connection *connection, const struct buffer *unread)
{
    const struct link_options options = {answer_driver, share, share->settings->cluster.silence_seconds};
    struct error unused;

    share->retired = json_array();
    share->link = link_start(connection, unread, &options);
    link_await_end(share->link, &unused);
    /* First, so that the driver takes the episodes that are cancelled here for lost, and plays them again. */
    link_stop(share->link);
    if (share->helper) {
        fiber_cancel(share->helper);
        fiber_join(share->helper);
    }
    if (share->run)
        served_unload(share->run);
    link_free(share->link);
    json_decref(share->retired);
    free(share->reading.home);
    free(share->node);
    free(share->run);
}
