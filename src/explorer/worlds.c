#include "explorer/worlds.h"

#include <string.h>

#include "base/fiber.h"
#include "base/id.h"
#include "base/spelling.h"
#include "explorer/offers.h"
#include "world/serve/serve.h"
#include "world/session.h"

#define MOST_TRIALS 8
#define MOST_CHANGES 200
#define MOST_CHANGE_BYTES MIB

struct trial {
    char id[ID_SIZE];
    struct world_session session;
    uint64_t calls; /* Those that are under way. */
    deadline_t expiry;
};

struct offered_worlds {
    const struct settings *settings;
    const struct identity *identity;
    struct offers fixed;               /* All but the stored ones. It never changes once it is open. */
    struct trial *trials[MOST_TRIALS]; /* NULL where there is room. */
    size_t beginning;                  /* Trials that are being built, and have no place yet. */
    struct fiber *reaper;              /* From the first trial on. */
};

struct opening {
    struct offered_worlds *offered;
    const struct string_list *targets;
};

/* Offloaded. */
static int read_fixed(void *argument, struct error *err)
{
    const struct opening *opening = argument;
    struct offered_worlds *offered = opening->offered;

    for (size_t i = 0; opening->targets && i < opening->targets->count; i++) {
        if (offers_add_given(&offered->fixed, opening->targets->items[i], offered->settings, err) < 0)
            return -1;
    }
    offers_add_built_in(&offered->fixed, offered->settings);
    return 0;
}

struct offered_worlds *offered_worlds_open(const struct string_list *targets, const struct settings *settings,
                                           const struct identity *identity, struct error *err)
{
    struct offered_worlds *offered = allocate(sizeof *offered);

    offered->settings = settings;
    offered->identity = identity;
    if (fiber_offload(read_fixed, &(struct opening){offered, targets}, err) == 0)
        return offered;
    offered_worlds_close(offered);
    return NULL;
}

/* May suspend. Accepts NULL. */
static void trial_free(struct trial *trial)
{
    if (trial)
        world_session_close(&trial->session);
    free(trial);
}

/* A trial may hold sandboxes, and no page says when it has been left. */
static void end_idle_trials(void *argument)
{
    struct offered_worlds *offered = argument;
    deadline_t next;
    struct error ignored;

    do {
        next = deadline_in(offered->settings->serve.lease_seconds);
        for (struct trial **place = offered->trials; place < offered->trials + MOST_TRIALS; place++) {
            if (!*place || (*place)->calls > 0)
                continue;
            if ((*place)->expiry <= clock_now())
                trial_free(take_pointer(place));
            else if ((*place)->expiry < next)
                next = (*place)->expiry;
        }
    } while (fiber_sleep_until(next, &ignored) == 0);
}

void offered_worlds_close(struct offered_worlds *offered)
{
    if (!offered)
        return;
    if (offered->reaper) {
        fiber_cancel(offered->reaper);
        fiber_join(offered->reaper);
    }
    for (size_t i = 0; i < MOST_TRIALS; i++)
        trial_free(offered->trials[i]);
    offers_free(&offered->fixed);
    free(offered);
}

struct listing {
    const struct offered_worlds *offered;
    struct offers *all;
};

/* Offloaded. */
static int read_all(void *argument, struct error *err)
{
    const struct listing *listing = argument;

    offers_extend(listing->all, &listing->offered->fixed);
    return offers_add_stored(listing->all, listing->offered->settings, err);
}

json_t *offered_worlds_list(struct offered_worlds *offered, struct error *err)
{
    AUTO_OFFERS struct offers all = {0};

    if (fiber_offload(read_all, &(struct listing){offered, &all}, err) < 0)
        return NULL;

    json_t *worlds = json_array();

    for (size_t i = 0; i < all.count; i++)
        json_array_append_new(worlds, json_pack("{s:s, s:s, s:o}", "name", all.items[i].name, "source",
                                                all.items[i].source, "description",
                                                json_from_text(all.items[i].description)));
    return json_pack("{s:o}", "worlds", worlds);
}

static json_t *clock_to_json(const struct world *world)
{
    char text[MOMENT_SIZE];

    moment_format(world_now(world), text);
    return json_string(text);
}

static json_t *describe_trial(const struct trial *trial, const char *name, struct error *err)
{
    struct world *world = trial->session.world;
    AUTO_STRINGS struct string_list names = {0};
    AUTO_JSON json_t *roles = json_array();

    world_roles(world, &names);
    for (size_t i = 0; i < names.count; i++) {
        json_t *card = card_without_addresses(world, names.items[i], err);

        if (!card)
            return NULL;
        json_array_append_new(roles, json_pack("{s:o, s:o, s:o}", "name", json_from_text(names.items[i]),
                                               "card", card, "tools", world_tools(world, names.items[i])));
    }
    return json_pack("{s:s, s:s, s:o, s:o, s:o, s:O}", "trial", trial->id, "world", name, "description",
                     json_from_text(world_plan_of(world)->description), "clock", clock_to_json(world), "apps",
                     world_apps(world), "roles", roles);
}

/* An empty place, or else that of the trial that has been idle longest. NULL if each is in a call. */
static struct trial **find_place(struct offered_worlds *offered)
{
    struct trial **oldest = NULL;

    for (struct trial **place = offered->trials; place < offered->trials + MOST_TRIALS; place++) {
        if (!*place)
            return place;
        if ((*place)->calls == 0 && (!oldest || (*place)->expiry < (*oldest)->expiry))
            oldest = place;
    }
    return oldest;
}

static json_t *refuse_for_now(struct error *err)
{
    error_fill(err, ERROR_INPUT, "%d trials of worlds are busy; try again when one has answered",
               MOST_TRIALS);
    err->code = EBUSY;
    return NULL;
}

/* The world is built before room is made, so one that fails costs nobody a trial. */
static json_t *begin(struct offered_worlds *offered, const struct offer *offer, uint64_t seed,
                     struct error *err)
{
    const struct session_spec spec = {
        .settings = offered->settings,
        .identity = offered->identity,
        .address = {offer->origin, offer->reference, offer->bundle},
        .seed = seed,
    };
    struct trial *trial = allocate(sizeof *trial);

    id_generate(trial->id);

    AUTO_JSON json_t *description =
        world_session_open(&trial->session, &spec, err) < 0 ? NULL : describe_trial(trial, offer->name, err);
    struct trial **place = description ? find_place(offered) : NULL;

    if (!place) {
        trial_free(trial);
        return description ? refuse_for_now(err) : NULL;
    }

    struct trial *dropped = *place;

    trial->expiry = deadline_in(offered->settings->serve.lease_seconds);
    if (!offered->reaper)
        offered->reaper = fiber_start(end_idle_trials, offered);
    *place = trial;
    trial_free(dropped);
    return json_incref(description);
}

json_t *world_trial_begin(struct offered_worlds *offered, const char *name, uint64_t seed, struct error *err)
{
    AUTO_OFFERS struct offers all = {0};

    if (fiber_offload(read_all, &(struct listing){offered, &all}, err) < 0)
        return NULL;

    const struct offer *offer = offers_find(&all, name);

    if (!offer) {
        error_fill(err, ERROR_INPUT, "no world \"%.100s\" is offered; choose one from the list of worlds",
                   name);
        err->code = ENOENT;
        return NULL;
    }
    if (offered->beginning == MOST_TRIALS)
        return refuse_for_now(err);
    offered->beginning++;

    json_t *description = begin(offered, offer, seed, err);

    offered->beginning--;
    return description;
}

static json_t *images_of(const struct reply *reply)
{
    json_t *images = json_array();
    size_t index;
    json_t *block;

    json_array_foreach (reply->content, index, block) {
        const char *type = json_member_string(block, "type");
        const char *mime_type = json_member_string(block, "mimeType");
        const char *data = json_member_string(block, "data");

        if (type && strcmp(type, "image") == 0 && mime_type && data)
            json_array_append_new(images, json_pack("{s:s, s:s}", "mime_type", mime_type, "base64", data));
    }
    return images;
}

static json_t *first_changes(const json_t *changes)
{
    json_t *first = json_array();
    AUTO_BUFFER struct buffer text = {0};

    for (size_t i = 0; i < json_array_size(changes) && i < MOST_CHANGES; i++) {
        json_write(&text, json_array_get(changes, i));
        if (text.size > MOST_CHANGE_BYTES)
            break;
        json_array_append(first, json_array_get(changes, i));
    }
    return first;
}

static json_t *make_call(struct world *world, const struct call *call, struct error *err)
{
    AUTO_STRINGS struct string_list roles = {0};
    AUTO_WORLD_REPLY struct reply reply = {0};
    int64_t start = clock_now();

    world_roles(world, &roles);
    if (!string_list_has(&roles, call->role)) {
        refuse_misspelt(call->role, "role", &roles, err);
        return NULL;
    }
    if (world_call(world, call, &reply, err) < 0)
        return NULL;

    double seconds = clock_seconds_since(start);
    AUTO_JSON json_t *difference = world_control(world, "data/diff", NULL, err);

    if (!difference)
        return NULL;

    const json_t *changes = json_object_get(difference, "changes");
    json_t *shown = first_changes(changes);
    size_t more = json_array_size(changes) - json_array_size(shown);

    return json_pack("{s:b, s:o, s:o, s:f, s:o, s:o, s:I, s:o, s:O?}", "is_error", reply.code != NULL, "text",
                     json_from_bytes(buffer_string(&reply.text), reply.text.size), "images",
                     images_of(&reply), "seconds", seconds, "clock", clock_to_json(world), "changes", shown,
                     "more_changes", (json_int_t)more, "tools", world_tools(world, call->role), "ruling",
                     reply.ruling);
}

static struct trial *find_trial(const struct offered_worlds *offered, const char *id, struct error *err)
{
    for (size_t i = 0; i < MOST_TRIALS; i++) {
        if (offered->trials[i] && strcmp(offered->trials[i]->id, id) == 0)
            return offered->trials[i];
    }
    error_fill(
        err, ERROR_INPUT,
        "that copy of the world is gone, since only the last %d are kept, for %g idle seconds; start again",
        MOST_TRIALS, offered->settings->serve.lease_seconds);
    err->code = ENOENT;
    return NULL;
}

json_t *world_trial_call(struct offered_worlds *offered, const char *trial, const char *role,
                         const char *tool, json_t *arguments, struct error *err)
{
    const struct call call = {
        .role = role ? role : DEFAULT_ROLE,
        .tool = tool,
        .arguments = json_is_null(arguments) ? NULL : arguments,
        .source = "explorer",
    };
    struct trial *found = find_trial(offered, trial, err);

    if (!found)
        return NULL;
    found->calls++;

    json_t *answer = make_call(found->session.world, &call, err);

    found->calls--;
    found->expiry = deadline_in(offered->settings->serve.lease_seconds);
    return answer;
}
