/*
 * Finished groups on their way out. A client asks for those after a position, so a lost answer or a restart
 * of either side can neither drop a group nor repeat one, and the server keeps nothing for each client.
 */
#include <inttypes.h>
#include <sys/param.h>

#include "episode/samples.h"
#include "rollout/served/rows.h"

/* An answer takes no further group once it is this long. */
#define ENOUGH_BYTES (32 * MIB)

struct parcel_of_groups {
    json_t *results;
    struct buffer *text;
    size_t written;
};

/* Time in the queue counts too. */
static void spoil_if_stale(const struct served_run *run, json_t *result)
{
    if (json_array_size(json_object_get(result, "episodes")) > 0 &&
        !json_member_switch(result, "evaluation", false) &&
        served_is_stale(run, version_span_from_json(result)))
        json_object_update_new(result, json_pack("{s:s, s:s, s:[]}", "status", group_status_name(GROUP_STALE),
                                                 "reason", STALE_REASON, "episodes"));
}

static int fill_member(struct catalog *catalog, json_t *member, struct error *err)
{
    AUTO(episode_free) struct episode episode = {0};

    if (journal_read_episode(catalog, json_member_string(member, "episode"), &episode, err) < 0)
        return -1;

    json_t *samples = episode_why_untrainable(&episode) ? json_array() : episode_samples(&episode, err);

    if (!samples)
        return -1;
    json_object_del(member, "episode");
    json_object_set_new(member, "outcome", outcome_to_json(&episode.outcome));
    json_object_set_new(member, "samples", samples);
    json_object_set_new(member, "messages", episode_messages(&episode));
    return 0;
}

static int write_groups(struct catalog *catalog, void *argument, struct error *err)
{
    struct parcel_of_groups *parcel = argument;

    while (parcel->written < json_array_size(parcel->results) && parcel->text->size < ENOUGH_BYTES) {
        json_t *result = json_array_get(parcel->results, parcel->written);
        size_t index;
        json_t *member;

        json_array_foreach (json_object_get(result, "episodes"), index, member) {
            if (fill_member(catalog, member, err) < 0)
                return -1;
        }
        if (parcel->written++ > 0)
            buffer_append_string(parcel->text, ",");
        json_write(parcel->text, result);
        json_object_clear(result);
    }
    return 0;
}

static uint64_t count_unfinished(const struct served_run *run)
{
    return run->waiting_count + run->running_count;
}

static int check_position(const struct served_run *run, uint64_t position, struct error *err)
{
    if (position <= run->finished)
        return 0;
    return error_set(err, ERROR_INPUT, "no group has the position %" PRIu64 "; the last is %" PRIu64,
                     position, run->finished);
}

static void note_taken(struct served_run *run, uint64_t position)
{
    run->taken = MAX(run->taken, position);
    condition_wake_all(&run->may_dispatch);
}

int served_run_take(struct served_run *run, const struct take_request *request, struct buffer *text,
                    struct error *err)
{
    AUTO_JSON json_t *results = json_array();
    struct parcel_of_groups parcel = {.results = results, .text = text};
    int waited = 1;

    if (check_position(run, request->after, err) < 0)
        return -1;
    note_taken(run, request->after);
    while (waited > 0 && run->finished == request->after &&
           (request->while_idle || count_unfinished(run) > 0))
        waited = served_wait(run, request->deadline, err);

    uint64_t unfinished = count_unfinished(run);
    size_t most = MIN(request->most, run->finished - request->after);

    if (waited < 0 || (most > 0 && served_rows_read_results(run, request->after, most, results, err) < 0))
        return -1;
    for (size_t i = 0; i < json_array_size(results); i++)
        spoil_if_stale(run, json_array_get(results, i));
    buffer_append_string(text, "{\"groups\":[");
    if (most > 0 && catalog_queue_read(run->reader, write_groups, &parcel, err) < 0)
        return -1;
    buffer_printf(text, "],\"unfinished\":%" PRIu64 "}", unfinished);
    note_taken(run, request->after + parcel.written);
    return 0;
}

int served_run_acknowledge(struct served_run *run, uint64_t position, struct error *err)
{
    if (check_position(run, position, err) < 0 || served_rows_acknowledge(run, position, err) < 0)
        return -1;
    run->acknowledged = MAX(run->acknowledged, position);
    note_taken(run, position);
    return 0;
}

uint64_t served_run_acknowledged(const struct served_run *run)
{
    return run->acknowledged;
}
