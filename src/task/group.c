#include "task/group.h"

#include <string.h>
#include <sys/queue.h>

#include "base/fiber.h"
#include "episode/token_record.h"
#include "task/schedule.h"
#include "task/steps/sandbox.h"

#define MOST_IDLE 8

/* What a shared step left. */
struct remnant {
    json_t *value;
    json_t *memory;
    struct checkpoint *files;
};

struct group {
    char *task;
    char version[HASH_SIZE];
    size_t users;
    bool is_building;

    struct remnant *remnants; /* One for each step. NULL until the shared steps have run. */
    size_t step_count;
    struct world *world;
    struct episode record; /* Their events and warnings. */
    TAILQ_ENTRY(group) siblings;
};

struct groups {
    TAILQ_HEAD(group_list, group) list; /* The last to be used comes first. */
    size_t idle;
    struct condition built;
};

struct groups *groups_new(void)
{
    struct groups *groups = allocate(sizeof *groups);

    TAILQ_INIT(&groups->list);
    return groups;
}

static void empty(struct group *group)
{
    for (size_t i = 0; group->remnants && i < group->step_count; i++) {
        json_decref(group->remnants[i].value);
        json_decref(group->remnants[i].memory);
        checkpoint_release(&group->remnants[i].files);
    }
    free(take_pointer(&group->remnants));
    world_free(take_pointer(&group->world));
    episode_free(&group->record);
    group->record = (struct episode){0};
}

/* Freeing may suspend, so each is looked for afresh. */
static void trim(struct groups *groups, size_t most_idle)
{
    while (groups->idle > most_idle) {
        struct group *oldest = TAILQ_LAST(&groups->list, group_list);

        while (oldest->users > 0)
            oldest = TAILQ_PREV(oldest, group_list, siblings);
        TAILQ_REMOVE(&groups->list, oldest, siblings);
        groups->idle--;
        empty(oldest);
        free(oldest->task);
        free(oldest);
    }
}

void groups_free(struct groups *groups)
{
    if (groups)
        trim(groups, 0);
    free(groups);
}

static struct group *hold(struct groups *groups, const struct task *task)
{
    struct group *group = TAILQ_FIRST(&groups->list);

    while (group && (strcmp(group->version, task->version) != 0 || strcmp(group->task, task->name) != 0))
        group = TAILQ_NEXT(group, siblings);
    if (group) {
        TAILQ_REMOVE(&groups->list, group, siblings);
        groups->idle -= group->users == 0;
    } else {
        group = allocate(sizeof *group);
        group->task = copy_string(task->name);
        memcpy(group->version, task->version, HASH_SIZE);
        group->step_count = task->step_count;
    }
    TAILQ_INSERT_HEAD(&groups->list, group, siblings);
    group->users++;
    return group;
}

void group_release(struct groups *groups, struct group *group)
{
    groups->idle += --group->users == 0;
    trim(groups, MOST_IDLE);
}

static int keep_remnants(struct group *group, struct play *shared, struct error *err)
{
    group->remnants = allocate(group->step_count * sizeof *group->remnants);
    for (size_t i = 0; i < group->step_count; i++) {
        struct slot *slot = &shared->slots[i];
        struct remnant *remnant = &group->remnants[i];

        remnant->value = take_pointer(&slot->value);
        remnant->memory = take_pointer(&slot->memory);
        if (slot->box &&
            !(remnant->files = checkpoint_take(shared->runner->store->checkpoints, slot->box, err)))
            return error_wrap(err, "cannot fork the sandbox %s", shared->task->steps[i].id);
    }
    group->world = take_pointer(&shared->world);
    return 0;
}

static void copy_record(struct episode *episode, const struct episode *record)
{
    trajectory_extend(&episode->trajectory, &record->trajectory);
    for (size_t i = 0; i < record->outcome.warnings.count; i++)
        episode_warn(episode, record->outcome.warnings.items[i]);
}

static int run_shared_steps(struct group *group, const struct play *play, struct error *err)
{
    struct outcome *outcome = &group->record.outcome;
    struct outcome *payer = &play->episode->outcome;
    AUTO(play_free)
    struct play shared = {play->runner, play->task,  &group->record,
                          play->images, play->stage, .is_shared_part = true};

    memcpy(outcome->run, payer->run, ID_SIZE);
    memcpy(outcome->episode, payer->episode, ID_SIZE);
    outcome->task = copy_string(play->task->name);
    outcome->seed = seed_derive(play->runner->seed, play->task->name, 0);
    group->record.lane = play->episode->lane;
    play_begin(&shared);
    play->episode->play = &shared;

    int result = schedule_run(&shared, err) < 0 ? -1 : keep_remnants(group, &shared, err);

    play->episode->play = play;
    token_records_inherit(&group->record.trajectory);
    /* What they spent was spent once. */
    if (!play->without_agent)
        payer->usage = outcome->usage;
    if (result < 0 && !play->without_agent)
        copy_record(play->episode, &group->record);
    return result;
}

static int build(struct groups *groups, struct group *group, const struct play *play, struct error *err)
{
    while (group->is_building) {
        if (condition_wait(&groups->built, NO_DEADLINE, err) < 0)
            return -1;
    }
    if (group->remnants)
        return 0;
    group->is_building = true;

    int result = run_shared_steps(group, play, err);

    if (result < 0)
        empty(group);
    group->is_building = false;
    condition_wake_all(&groups->built);
    return result;
}

static int copy(const struct group *group, struct play *play, struct error *err)
{
    if (!play->without_agent)
        copy_record(play->episode, &group->record);
    if (group->world && !(play->world = world_fork(group->world, err)))
        return -1;
    for (size_t i = 0; i < group->step_count; i++) {
        const struct remnant *remnant = &group->remnants[i];
        struct slot *slot = &play->slots[i];

        if (!play->task->steps[i].is_shared)
            continue;
        slot->state = SLOT_DONE;
        slot->value = json_incref(remnant->value);
        slot->memory = json_deep_copy(remnant->memory);
        if (remnant->files && play_start_sandbox(play, &play->task->steps[i], remnant->files, err) < 0)
            return -1;
    }
    return 0;
}

int group_join(struct play *play, struct error *err)
{
    struct groups *groups = play->runner->groups;

    /* A checkpoint takes the place of what would be shared. */
    if (play->origin || !task_find_step(play->task, STEP_FORK))
        return 0;
    play->group = hold(groups, play->task);
    play->failed_to_prepare = build(groups, play->group, play, err) < 0 || copy(play->group, play, err) < 0;
    return play->failed_to_prepare ? -1 : 0;
}
