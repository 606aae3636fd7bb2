#include "task/sidecars.h"

#include "base/fiber.h"
#include "sandbox/subnet.h"
#include "task/entrypoint.h"
#include "task/group.h"
#include "task/reward.h"
#include "task/schedule.h"

/* How long a server is watched, to see whether it dies again with no agent. */
#define LONGEST_VIGIL_SECONDS 120
#define VIGIL_FACTOR 1.25
#define VIGIL_MARGIN_SECONDS 0.5

static const struct service *service_of(const struct step *step)
{
    return step->type == STEP_SANDBOX ? step->start.service : NULL;
}

static struct member *add_member(struct subnet *subnet, const struct step *step)
{
    const struct service *service = step->start.service;
    const struct string_list none = {0};
    AUTO_STRINGS struct string_list networks = {0};

    /* A separate grader has sidecars of its own, under the same names. */
    for (size_t i = 0; service && i < service->networks.count; i++)
        string_list_addf(&networks, "%s/%s", step->start.leader ? step->start.leader : "",
                         service->networks.items[i]);
    if (!service)
        string_list_add(&networks, "/" DEFAULT_NETWORK);
    return subnet_add(subnet, service ? &service->names : &none, &networks);
}

void sidecars_seat(struct play *play, const struct step *start)
{
    const struct step *first = play->task->steps;
    const struct step *end = first + play->task->step_count;

    for (const struct step *step = first; !play->subnet && step < end; step++) {
        if (service_of(step))
            play->subnet = subnet_new();
    }
    if (!play->subnet)
        return;
    for (const struct step *step = first; step < end; step++) {
        if (step->type == STEP_SANDBOX && !play_slot(play, step)->member)
            play_slot(play, step)->member = add_member(play->subnet, step);
    }
    member_seat(play_slot(play, start)->member, play_slot(play, start)->box);
}

const struct network_policy *sidecars_policy(const struct step *start, const struct network_policy *policy)
{
    static const struct network_policy none;

    return start->start.service && start->start.service->is_cut_off ? &none : policy;
}

static bool belongs_to(const struct step *step, const char *sandbox)
{
    return step->type == STEP_SANDBOX && (strcmp(step->id, sandbox) == 0 ||
                                          (step->start.leader && strcmp(step->start.leader, sandbox) == 0));
}

void sidecars_set_network(const struct play *play, const struct step *step)
{
    if (!play->subnet) {
        sandbox_set_network(play_sandbox(play, step), &step->network);
        return;
    }
    for (size_t i = 0; i < play->task->step_count; i++) {
        const struct step *start = &play->task->steps[i];

        if (play->slots[i].box && belongs_to(start, step->sandbox))
            sandbox_set_network(play->slots[i].box, sidecars_policy(start, &step->network));
    }
}

void sidecars_end(struct play *play, const char *sandbox)
{
    sidecars_inspect(play);
    for (size_t i = play->task->step_count; i-- > 0;) {
        if (belongs_to(&play->task->steps[i], sandbox))
            play_end_sandbox(play, i);
    }
}

static bool shares_a_volume(const struct service *service)
{
    for (size_t i = 0; i < service->placement_count; i++) {
        if (service->placements[i].volume)
            return true;
    }
    return false;
}

/* What is written to a volume is not seen, so a service that shares any may have its leader's work. */
static bool is_within_reach(const struct play *play, const struct step *server)
{
    const struct step *steps = play->task->steps;

    for (size_t i = 0; i < play->task->step_count; i++) {
        bool is_touched = slot_bears_agents_work(&play->slots[i]);

        if (steps[i].type == STEP_SANDBOX && steps[i].start.leader && shares_a_volume(steps[i].start.service))
            is_touched |= slot_bears_agents_work(play_slot_named(play, steps[i].start.leader));
        if (is_touched && play->slots[i].member &&
            members_were_linked(play->slots[i].member, play_slot(play, server)->member))
            return true;
    }
    return false;
}

void sidecars_inspect(struct play *play)
{
    for (size_t i = 0; play->subnet && !play->casualty && i < play->task->step_count; i++) {
        const struct step *step = &play->task->steps[i];
        struct slot *slot = &play->slots[i];
        struct casualty casualty = {.step = i};

        if (!slot->entrypoint || (step->start.leader && !play_slot_named(play, step->start.leader)->box) ||
            !entrypoint_has_died(slot->entrypoint, clock_now(), &casualty.lived, &casualty.cause))
            continue;
        /* Another step may have looked in the meantime. */
        if (play->casualty)
            return;
        error_prefix(&casualty.cause, "the service %s", step->start.service->name);
        casualty.was_within_reach = is_within_reach(play, step);
        play->casualty = allocate(sizeof casualty);
        *play->casualty = casualty;
    }
}

static int begin_rehearsal(const struct play *real, struct play *play, struct error *err)
{
    play->task = real->task;
    play->images = real->images;
    play->stage = real->stage;
    play_begin(play);
    return group_join(play, err) < 0 ? -1 : schedule_run(play, err);
}

/* These two return 1 if the server dies again, 0 if not, or -1 for an outage. */

static int dies_when_left_alone(const struct play *real, struct error *err)
{
    const struct casualty *casualty = real->casualty;
    struct episode episode = {.outcome.seed = real->episode->outcome.seed};
    struct play play = {real->runner, .episode = &episode, .without_agent = true, .stops_before_agent = true};
    int result = begin_rehearsal(real, &play, err);
    struct entrypoint *server = play.slots[casualty->step].entrypoint;
    double patience = casualty->lived * VIGIL_FACTOR + VIGIL_MARGIN_SECONDS;
    double lived;

    if (server && entrypoint_has_died(server, deadline_in(result < 0 ? 0 : patience), &lived, err))
        result = 1;
    play_free(&play);
    episode_free(&episode);
    return result;
}

/* Stopping a server may be the very task, and then the solution does better than the agent did. */
static int dies_under_solution(const struct play *real, struct error *err)
{
    struct runner runner = *real->runner;
    struct episode episode = {.outcome.seed = real->episode->outcome.seed};
    struct play play = {&runner, .episode = &episode};

    runner.agent = agent_open(&(struct agent_options){.name = "oracle"}, runner.settings, err);
    if (!runner.agent)
        return -1;

    int result = begin_rehearsal(real, &play, err);

    if (result == 0)
        reward_settle(&play);

    bool does_better = result == 0 && play.verdict.reward > real->verdict.reward;

    play_end(&play);
    if (result == 0 || err->kind == ERROR_INPUT)
        result = play.casualty && play.casualty->step == real->casualty->step && !does_better;
    play_free(&play);
    agent_close(runner.agent);
    episode_free(&episode);
    return result;
}

int sidecars_judge(const struct play *play, struct error *err)
{
    const struct casualty *casualty = play->casualty;
    int recurs = casualty->cause.kind == ERROR_LOST || !casualty->was_within_reach;

    if (recurs == 0 && casualty->lived < LONGEST_VIGIL_SECONDS)
        recurs = dies_when_left_alone(play, err);
    if (recurs == 0)
        recurs = dies_under_solution(play, err);
    if (fiber_cancelled())
        return error_set(err, ERROR_CANCELLED, "cancelled");
    if (recurs <= 0)
        return recurs;
    *err = casualty->cause;
    return error_wrap(err, "a service died by itself, so there is no fair grade");
}
