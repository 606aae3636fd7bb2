/*
 * Plays one group of a served run. Each member is a fiber that tries until it has an episode that can be
 * used. What the group knows of its members comes from their outcomes alone, so after a restart the journal
 * brings it back to where it was.
 */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "rollout/served/episode.h"
#include "rollout/served/rows.h"
#include "rollout/turn_keeper.h"
#include "task/images.h"
#include "task/turn_points.h"

/* Keeps rewards that differ only by rounding from getting whole advantages. */
#define DEVIATION_FLOOR 1e-6
#define REWRITE_SECONDS 1

struct group_member {
    struct group_play *play;
    struct fiber *fiber;
    const struct lane *lane; /* While an episode is under way. */
    uint64_t attempts;
    uint64_t failures;
    bool has_turn_point; /* It may have one that nothing will go on from. */

    /* Of its episode that counts, if it has one. */
    char episode[ID_SIZE];
    double reward;
    struct version_span versions;
};

struct group_play {
    struct served_group *group;
    struct served_task *task;
    struct task_images images;
    struct turn_point start; /* Or empty. */
    size_t size;
    size_t scored;
    size_t given_up;
    uint64_t replaced;
    bool is_tasks_fault;
};

const char *group_status_name(enum group_status status)
{
    static const char *const names[] = {NULL,     "ready",       "filtered", "stale",
                                        "failed", "quarantined", "cancelled"};

    return names[status];
}

void served_group_settle(struct served_group *group, enum group_status status, const char *reason)
{
    if (group->status != GROUP_UNSETTLED)
        return;
    group->status = status;
    group->reason = copy_string(reason);
    condition_wake_all(&group->changed);
}

static bool is_evaluation(const struct served_group *group)
{
    return json_member_switch(group->wish, "evaluation", false);
}

static struct version_span find_versions(const struct served_group *group)
{
    struct version_span span = NO_VERSIONS;

    for (size_t i = 0; group->members && i < group->member_count; i++) {
        const struct group_member *member = &group->members[i];

        version_span_add(&span, member->lane ? member->lane->versions : member->versions);
    }
    return span;
}

void served_group_check_staleness(struct served_group *group)
{
    if (!is_evaluation(group) && served_is_stale(group->run, find_versions(group)))
        served_group_settle(group, GROUP_STALE, STALE_REASON);
}

static bool has_given_up(const struct group_member *member)
{
    return member->failures > member->play->group->run->terms.max_replacements;
}

static void note_failure(struct group_member *member, const char *fault, const char *cause)
{
    struct group_play *play = member->play;

    member->failures++;
    if (!has_given_up(member)) {
        play->replaced++;
        return;
    }
    if (play->group->member_count - ++play->given_up >= play->size)
        return;

    AUTO_FREE char *reason = format_string("an episode failed %" PRIu64 " time%s: %s", member->failures,
                                           member->failures == 1 ? "" : "s", cause);

    play->is_tasks_fault = fault && strcmp(fault, "task") == 0;
    served_group_settle(play->group, GROUP_FAILED, reason);
}

static void note_outcome(struct group_member *member, const json_t *outcome)
{
    struct group_play *play = member->play;
    struct served_group *group = play->group;
    enum outcome_status status = status_from_name(json_member_string(outcome, "status"));
    const char *untrainable = is_evaluation(group) ? NULL : json_member_string(outcome, "untrainable");

    member->attempts = (uint64_t)json_member_number(outcome, "attempt", 0) + 1;
    if (group->status != GROUP_UNSETTLED || status == STATUS_CANCELLED)
        return;
    if (status == STATUS_UNSCORED) {
        play->is_tasks_fault = true;
        served_group_settle(group, GROUP_FAILED, "the task has no grader");
    } else if (status == STATUS_ERROR || untrainable) {
        note_failure(member, json_member_string(outcome, "fault"),
                     status == STATUS_ERROR ? json_member_string(outcome, "error") : untrainable);
    } else {
        memcpy(member->episode, json_member_string(outcome, "episode"), ID_SIZE);
        member->reward = json_member_number(outcome, "reward", NAN);
        member->versions = version_span_from_json(json_object_get(outcome, "policy"));
        group->run->successes++;
        served_group_check_staleness(group);
        if (++play->scored == play->size)
            served_group_settle(group, GROUP_READY, NULL);
    }
}

static void change_demand(struct served_run *run, int64_t change)
{
    run->demand += (uint64_t)change;
    if (run->demand < run->terms.parallel)
        condition_wake_all(&run->may_dispatch);
}

static struct turn_keeper keeper_of(const struct served_group *group)
{
    const struct run *run = &group->run->run;
    const char *lineage = json_member_string(group->wish, "lineage");

    return (struct turn_keeper){.options = &run->options,
                                .store = &run->engine.store,
                                .is_resumable = true,
                                .has_past = group->has_past || lineage,
                                .lineage = lineage,
                                .first_repeat = group->first_repeat};
}

static struct seat seat_in(const struct group_play *play)
{
    return (struct seat){.task = play->task->task, .group = json_member_string(play->group->wish, "key")};
}

static void play_on_cluster(const struct group_play *play, struct posting *posting)
{
    struct seat seat = seat_in(play);
    struct error err;

    posting->from = json_member_string(play->group->wish, "from");
    if (cluster_take_seat(play->group->run->run.cluster, &seat, NO_DEADLINE, &err) < 0)
        runner_give_up(seat.task, &err, posting->episode);
    else
        cluster_play(&seat, posting);
    cluster_leave_seat(&seat);
}

static void play_episode(struct group_member *member, struct journal_entry *entry)
{
    struct group_play *play = member->play;
    struct served_group *group = play->group;
    struct served_run *run = group->run;
    struct outcome *outcome = &entry->episode.outcome;
    uint64_t index = (uint64_t)(member - group->members);
    const struct ticket ticket = {play->task->task, group->first_repeat + index, member->attempts, 0};

    *entry = served_begin_entry(run, &ticket, (uint64_t)json_member_number(group->wish, "seed", 0));
    outcome->group = copy_string(json_member_string(group->wish, "key"));

    struct lane lane =
        lane_new(run->policy, outcome->episode, index + member->failures * group->member_count);
    struct runner runner = run->run.engine.runner;
    struct turn_keeper keeper = keeper_of(group);

    keeper.has_past |= member->attempts > 0;
    runner.point = play->start.state ? &play->start : runner.point;
    member->lane = entry->episode.lane = &lane;
    entry->flight = flight_begin(&run->run.window.flights, &entry->episode);
    if (run->run.cluster)
        play_on_cluster(play,
                        &(struct posting){.episode = &entry->episode, .keeper = &keeper, .lane = &lane});
    else
        turn_keeper_play(&keeper, &runner, play->task->task, &play->images, &entry->episode);
    member->lane = entry->episode.lane = NULL;
    member->has_turn_point = keeper.has_stored;
    lane_close(&lane);
    json_decref(outcome->policy);
    outcome->policy = version_span_to_json(lane.versions);
}

static bool has_work(const struct group_member *member)
{
    return !member->episode[0] && !has_given_up(member) && member->play->group->status == GROUP_UNSETTLED;
}

/* It starts as part of the run's demand, which it leaves as soon as an episode no longer needs its place. */
static void run_member(void *argument)
{
    struct group_member *member = argument;
    struct served_run *run = member->play->group->run;
    struct error unused;

    while (has_work(member) && !fiber_cancelled() && served_take_place(run, NO_DEADLINE, &unused) == 0) {
        AUTO(journal_entry_free) struct journal_entry entry = {0};

        play_episode(member, &entry);
        served_leave_place(run);
        change_demand(run, -1);

        AUTO_JSON json_t *outcome = served_record_episode(run, &entry);

        note_outcome(member, outcome);
        change_demand(run, 1);
    }
    change_demand(run, -1);
}

static int recall(struct group_play *play, struct error *err)
{
    struct served_group *group = play->group;
    AUTO_JSON json_t *outcomes = group->has_past ? served_rows_read_outcomes(group, err) : json_array();
    size_t index;
    json_t *outcome;

    json_array_foreach (outcomes, index, outcome) {
        uint64_t repeat = (uint64_t)json_member_number(outcome, "repeat", 0);

        note_outcome(&group->members[repeat - group->first_repeat], outcome);
    }
    return outcomes ? 0 : -1;
}

/* While images are pulled or built, other groups have its places. */
static int get_images(struct group_play *play, struct error *err)
{
    struct served_run *run = play->group->run;
    const struct runner *runner = &run->run.engine.runner;
    int64_t count = (int64_t)play->group->member_count;
    int result = task_images_get(runner, play->task->task, true, &play->images, err);

    if (result == 0 || err->code != CACHE_IS_BUSY)
        return result;
    run->fetching++;
    change_demand(run, -count);
    result = served_fetch_images(run, play->task->task, &play->images, err);
    change_demand(run, count);
    run->fetching--;
    condition_wake_all(&run->may_dispatch);
    return result;
}

static int load_start(struct group_play *play, struct error *err)
{
    const char *from = json_member_string(play->group->wish, "from");

    return from ? turn_point_load(&play->start, &play->group->run->run.engine.store, from, err) : 0;
}

static void prepare(struct group_play *play)
{
    struct served_group *group = play->group;
    struct error err;

    play->task = served_find_task(group->run, json_member_string(group->wish, "task"), &err);
    if (play->task && served_is_quarantined(group->run, play->task))
        served_group_settle(group, GROUP_QUARANTINED, "the task's last groups failed");
    if (play->task && recall(play, &err) == 0 &&
        (group->status != GROUP_UNSETTLED || group->run->run.cluster ||
         (load_start(play, &err) == 0 && get_images(play, &err) == 0)))
        return;
    play->is_tasks_fault = err.kind == ERROR_INPUT;
    if (err.kind != ERROR_CANCELLED)
        served_group_settle(group, GROUP_FAILED, err.message);
}

static void play_members(struct group_play *play)
{
    struct served_group *group = play->group;
    struct error unused;

    if (group->status != GROUP_UNSETTLED || fiber_cancelled()) {
        change_demand(group->run, -(int64_t)group->member_count);
        return;
    }

    struct seat anchor = seat_in(play);

    if (group->run->run.cluster)
        cluster_keep_together(group->run->run.cluster, &anchor);
    for (size_t i = 0; i < group->member_count; i++)
        group->members[i].fiber = fiber_start(run_member, &group->members[i]);
    while (group->status == GROUP_UNSETTLED && condition_wait(&group->changed, NO_DEADLINE, &unused) == 0)
        continue;
    for (size_t i = 0; i < group->member_count; i++)
        fiber_cancel(group->members[i].fiber);
    for (size_t i = 0; i < group->member_count; i++)
        fiber_join(group->members[i].fiber);
    cluster_leave_seat(&anchor);
}

/* Sets `*all_equal`. */
static json_t *rank_members(const struct group_play *play, bool *all_equal)
{
    const struct served_group *group = play->group;
    const struct group_member *end = group->members + group->member_count;
    double lowest = INFINITY;
    double highest = -INFINITY;
    double mean = 0;
    double deviation = 0;
    json_t *list = json_array();

    for (const struct group_member *member = group->members; member < end; member++) {
        if (!member->episode[0])
            continue;
        mean += member->reward / (double)play->size;
        lowest = fmin(lowest, member->reward);
        highest = fmax(highest, member->reward);
    }
    *all_equal = lowest == highest;
    /* hypot() would need glibc 2.35, which RHEL 9 lacks. */
    for (const struct group_member *member = group->members; member < end; member++) {
        if (member->episode[0])
            deviation = (double)hypotl(deviation, (member->reward - mean) / sqrt((double)play->size));
    }

    double scale = group->run->terms.scales_advantages ? deviation + DEVIATION_FLOOR : 1;

    for (const struct group_member *member = group->members; member < end; member++) {
        double advantage = *all_equal ? 0 : (member->reward - mean) / scale;

        if (member->episode[0])
            json_array_append_new(list, json_pack("{s:s, s:f}", "episode", member->episode, "advantage",
                                                  fmax(-DBL_MAX, fmin(advantage, DBL_MAX))));
    }
    return list;
}

static json_t *write_result(const struct group_play *play)
{
    struct served_group *group = play->group;
    bool all_equal = false;
    json_t *episodes = group->status == GROUP_READY ? rank_members(play, &all_equal) : json_array();
    bool is_filtered = all_equal && group->run->terms.drop_equal && !is_evaluation(group);
    const char *reason = is_filtered ? "all its rewards are equal" : group->reason;
    json_t *result = json_pack(
        "{s:O, s:O, s:O, s:O, s:s, s:o*, s:I, s:o}", "key", json_object_get(group->wish, "key"), "task",
        json_object_get(group->wish, "task"), "seed", json_object_get(group->wish, "seed"), "evaluation",
        json_object_get(group->wish, "evaluation"), "status",
        group_status_name(is_filtered ? GROUP_FILTERED : group->status), "reason",
        reason ? json_from_text(reason) : NULL, "replaced", (json_int_t)play->replaced, "episodes", episodes);
    AUTO_JSON json_t *versions = version_span_to_json(find_versions(group));

    json_object_update(result, versions);
    return result;
}

/* A failure while nothing else succeeds is an outage, and says nothing about the task. */
static void count_strikes(const struct group_play *play, bool others_succeeded)
{
    struct served_task *task = play->task;
    const struct served_group *group = play->group;

    if (!task || served_is_quarantined(group->run, task))
        return;
    if (group->status == GROUP_READY)
        task->strikes = 0;
    if (group->status == GROUP_FAILED && (play->is_tasks_fault || others_succeeded))
        task->strikes++;
    if (served_is_quarantined(group->run, task))
        log_warning("the task %s is quarantined: %s", task->task->name, group->reason);
}

static void drop_turn_points(const struct group_play *play)
{
    const struct served_group *group = play->group;
    const struct run *run = &group->run->run;
    const struct turn_keeper keeper = keeper_of(group);
    const char *task = json_member_string(group->wish, "task");

    for (size_t i = 0; i < group->member_count; i++) {
        if (!group->members[i].has_turn_point && (!group->has_past || group->members[i].episode[0]))
            continue;
        if (run->cluster)
            cluster_retire_points(run->cluster, &keeper, task, group->first_repeat + i);
        turn_keeper_retire(&keeper, run->record.id, task, group->first_repeat + i);
    }
}

static void store_result(const struct group_play *play)
{
    struct served_run *run = play->group->run;
    AUTO_JSON json_t *result = write_result(play);
    uint64_t position;
    struct error err;

    while (served_rows_finish_group(play->group, result, play->task ? play->task->strikes : 0, &position,
                                    &err) < 0) {
        log_warning("cannot store a finished group, and will try again: %s", err.message);
        if (fiber_sleep_until(deadline_in(REWRITE_SECONDS), &err) < 0)
            return;
    }
    if (position > run->finished)
        run->finished = position;
}

void served_group_play(struct served_group *group)
{
    struct served_run *run = group->run;
    AUTO_FREE struct group_member *members = allocate(group->member_count * sizeof *members);
    struct group_play play = {group, .size = (size_t)json_member_number(group->wish, "size", 1)};
    uint64_t successes = run->successes;

    for (size_t i = 0; i < group->member_count; i++)
        members[i] = (struct group_member){&play, .versions = NO_VERSIONS};
    group->members = members;
    prepare(&play);
    play_members(&play);
    task_images_release(&run->run.engine.runner, &play.images);
    turn_point_free(&play.start);
    if (group->status != GROUP_UNSETTLED) {
        drop_turn_points(&play);
        count_strikes(&play, run->successes - successes > play.scored);
        store_result(&play);
    }
    group->members = NULL;
}
