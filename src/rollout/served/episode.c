#include "rollout/served/episode.h"

#include "base/log.h"
#include "episode/samples.h"
#include "rollout/bucket_journal.h"
#include "rollout/served/rows.h"
#include "task/images.h"

int served_take_place(struct served_run *run, deadline_t deadline, struct error *err)
{
    while (run->in_flight >= run->terms.parallel && !run->is_closing) {
        if (condition_wait(&run->has_place, deadline, err) < 0) {
            /* It may have been woken for a place that it now leaves to the next. */
            condition_wake_one(&run->has_place);
            return -1;
        }
    }
    if (run->is_closing)
        return served_check_open(run, err);
    run->in_flight++;
    return 0;
}

void served_leave_place(struct served_run *run)
{
    run->in_flight--;
    condition_wake_one(&run->has_place);
}

struct journal_entry served_begin_entry(const struct served_run *run, const struct ticket *ticket,
                                        uint64_t seed)
{
    const struct run_record *record = &run->run.record;

    return plan_begin_entry(&run->run.plan, ticket, record->id, environment_get(&record->options, "agent"),
                            seed);
}

json_t *served_record_episode(struct served_run *run, struct journal_entry *entry)
{
    struct error err;

    if (run->run.options.agent.tokens && !run->is_stepped)
        episode_settle_trainable(&entry->episode);
    flight_land(entry->flight);

    int result = served_rows_add_episode(run, entry, &err);

    flight_end(take_pointer(&entry->flight));
    if (result < 0) {
        log_warning("%s", err.message);
        error_blame(&err, ERROR_SYSTEM);
        episode_fail(&entry->episode, &err);
    } else if (bucket_is_set()) {
        bucket_journal_offer(&(struct string_list){(char *[]){entry->episode.outcome.episode, NULL}, 1});
    }
    return outcome_to_json(&entry->episode.outcome);
}

int served_fetch_images(struct served_run *run, const struct task *task, struct task_images *images,
                        struct error *err)
{
    while (run->fetchers >= run->run.settings->parallel_fetches) {
        if (condition_wait(&run->has_fetcher, NO_DEADLINE, err) < 0)
            return -1;
    }
    run->fetchers++;

    int result = task_images_get(&run->run.engine.runner, task, false, images, err);

    run->fetchers--;
    condition_wake_all(&run->has_fetcher);
    return result;
}

int served_get_images(struct served_run *run, const struct task *task, struct task_images *images,
                      struct error *err)
{
    int result = task_images_get(&run->run.engine.runner, task, true, images, err);

    return result < 0 && err->code == CACHE_IS_BUSY ? served_fetch_images(run, task, images, err) : result;
}
