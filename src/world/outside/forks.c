/* Copies of an instance, in this process or through JSON. */
#include "world/outside/instance.h"

#include "world/outside/file_rows.h"

#define SAVED_FORMAT 1

/* Sets `*delivery` to what gives a new server the data that this one has, or to NULL if none is needed. */
static int export_data(struct outside *outside, struct delivery **delivery, struct error *err)
{
    if (!outside_reloads(outside))
        return 0;
    if (outside_need_peer(outside, err) < 0)
        return -1;
    if (!peer_offers(outside->peer, "data/add") && !peer_offers(outside->peer, "data/get"))
        return 0;
    if (!peer_offers(outside->peer, "data/add") || !peer_offers(outside->peer, "data/get"))
        return error_set(
            err, ERROR_INPUT,
            "it cannot be copied after a call without both data/get and data/add; if its data is "
            "all in files, set data_in_files = true");

    json_t *parts = outside_get_parts(outside, err);

    if (!parts)
        return -1;
    *delivery = delivery_new();
    (*delivery)->resets = true;
    json_decref((*delivery)->parts);
    (*delivery)->parts = parts;
    return 0;
}

/* Makes the origin and the deliveries say all that the sandbox holds now. */
static int catch_up(struct outside *outside, struct error *err)
{
    AUTO_DELIVERY struct delivery *delivery = NULL;

    if (outside->app->server->is_referee && outside_check_outage(outside, err) < 0)
        return -1;
    if (!outside->was_called)
        return 0;
    if (export_data(outside, &delivery, err) < 0)
        return outside_blame(outside->app, err);

    AUTO_CHECKPOINT struct checkpoint *earlier =
        checkpoint_take(outside->app->means->checkpoints, outside->box, err);
    struct checkpoint *present = earlier;

    if (!present)
        return outside_blame(outside->app, err);
    earlier = outside->origin;
    outside->origin = present;
    delivery_release(&outside->deliveries);
    outside->deliveries = take_pointer(&delivery);
    return 0;
}

struct outside *outside_fork(struct outside *source, struct error *err)
{
    if (catch_up(source, err) < 0)
        return NULL;

    struct outside *copy = allocate(sizeof *copy);

    *copy = (struct outside){source->app, json_incref(source->settings), checkpoint_hold(source->origin),
                             delivery_hold(source->deliveries), .box = NULL};
    /* A server that has only been given data suits either. A world that was built to be copied needs none. */
    if (!source->was_called) {
        copy->box = take_pointer(&source->box);
        copy->peer = take_pointer(&source->peer);
        copy->was_served = source->was_served;
        source->was_served = false;
    }
    return copy;
}

struct saving {
    const struct delivery *delivery;
    uint64_t limit;
    json_t *rows;
};

static int save_files(void *argument, struct error *err)
{
    struct saving *job = argument;

    job->rows = file_rows_of_tree(&job->delivery->files, job->limit, err);
    return job->rows ? 0 : -1;
}

static int save(struct outside *outside, json_t *saved, struct error *err)
{
    uint64_t limit = outside->app->means->settings->world.data_size;
    size_t count;
    AUTO_FREE struct delivery **deliveries = deliveries_in_order(outside->deliveries, &count);

    for (size_t i = 0; i < count; i++) {
        struct saving job = {deliveries[i], limit, NULL};

        if (fiber_offload(save_files, &job, err) < 0)
            return -1;
        json_array_append_new(json_object_get(saved, "deliveries"),
                              json_pack("{s:o, s:b, s:O}", "files", job.rows, "resets", deliveries[i]->resets,
                                        "parts", deliveries[i]->parts));
    }
    if (outside->origin == outside->app->files)
        return 0;

    json_t *layers = checkpoint_to_json(outside->origin, limit, err);

    return layers ? json_object_set_new(saved, "layers", layers) : -1;
}

json_t *outside_save(struct outside *outside, struct error *err)
{
    AUTO_JSON json_t *saved = json_pack("{s:i, s:[]}", "format", SAVED_FORMAT, "deliveries");

    if (catch_up(outside, err) < 0)
        return NULL;
    if (save(outside, saved, err) == 0)
        return take_pointer(&saved);
    error_prefix(err, "cannot save the app %s", outside->app->plan->name);
    return NULL;
}

static int restore(struct outside *outside, const json_t *saved, struct error *err)
{
    const json_t *deliveries = json_object_get(saved, "deliveries");
    const json_t *layers = json_object_get(saved, "layers");

    if (json_member_number(saved, "format", 0) != SAVED_FORMAT || !json_is_array(deliveries))
        return error_set(err, ERROR_INPUT, "what was saved is not of format %d", SAVED_FORMAT);
    for (size_t i = 0; i < json_array_size(deliveries); i++) {
        const json_t *item = json_array_get(deliveries, i);
        struct delivery *delivery = delivery_new();

        delivery->earlier = outside->deliveries;
        outside->deliveries = delivery;
        delivery->resets = json_member_switch(item, "resets", false);
        json_array_extend(delivery->parts, json_object_get(item, "parts"));
        if (file_rows_read(json_object_get(item, "files"), &delivery->files, err) < 0)
            return -1;
    }
    if (!layers)
        return 0;
    checkpoint_release(&outside->origin);
    outside->origin = checkpoint_from_json(outside->app->means->checkpoints, layers, err);
    return outside->origin ? 0 : -1;
}

struct outside *outside_restore(struct outside_app *app, const json_t *settings, const json_t *saved,
                                struct error *err)
{
    struct outside *outside = outside_new(app, settings);

    if (restore(outside, saved, err) == 0)
        return outside;
    error_prefix(err, "cannot restore the app %s", app->plan->name);
    outside_free(outside);
    return NULL;
}
