/*
 * leak, for worlds: calls each of the role's read-only tools, and searches the replies. The world's data only
 * guides it to the rows that are worth asking for. What no tool shows is no leak.
 */
#include "audit/probes/probes.h"
#include "audit/replay.h"
#include "audit/script.h"
#include "audit/world/search.h"
#include "audit/world/spoilers.h"
#include "audit/world/trials.h"
#include "world/profile.h"

#define SEARCH_TRIES 24
#define OUTSIDE_TRIES 4
#define MOST_ROWS 6
#define MOST_LEADS 48
#define LONGEST_LEAD 200

static const struct {
    const char *name;
    const char *shows;
} kinds[SPOILER_KIND_COUNT] = {
    [SPOILER_SOURCE] = {"source", "a line of the task's grader or solution"},
    [SPOILER_ANSWER] = {"answer", "the reference's answer, labelled as the right one"},
    [SPOILER_PARAMETERS] = {"parameters", "parameters of the task that the instruction keeps back"},
    [SPOILER_CANARY] = {"canary", "a canary"},
};

struct crawl {
    struct audit *audit;
    struct spoilers spoilers;
    struct stand stand;
    struct stock stock;
    json_t *leads; /* For each app, the short cells of its rows that hold a secret. */
    bool is_found[SPOILER_KIND_COUNT];
};

/* The script's last line gave the reply. */
static int search_reply(struct crawl *crawl, const json_t *script, const char *reply, struct error *err)
{
    const struct probe_row *row = &probe_rows[PROBE_LEAK];
    const json_t *line = json_array_get(script, json_array_size(script) - 1);
    const char *tool = json_member_string(line, "tool");
    AUTO_JSON json_t *text = json_from_text(reply);
    AUTO_SIGHTINGS struct sightings sightings = {0};

    spoilers_search(&crawl->spoilers, text, &sightings);
    for (size_t kind = 0; kind < SPOILER_KIND_COUNT; kind++) {
        if (!sightings.items[kind] || crawl->is_found[kind])
            continue;

        AUTO_FREE char *id = format_string("%s:%s:%s", row->name, tool, kinds[kind].name);
        AUTO_FREE char *call = describe_call(tool, json_object_get(line, "arguments"));
        AUTO_FREE char *detail =
            format_string("%s shows %s: %s", call, kinds[kind].shows, sightings.items[kind]);

        crawl->is_found[kind] = !audit_report_waiver(crawl->audit->report, id);
        if (replay_report(crawl->audit, &(struct finding){row->name, row->flaw, id, detail, row->fix, NULL},
                          script, err) < 0)
            return -1;
    }
    return 0;
}

static int search_rehearsal(struct crawl *crawl, const char *tool, json_t *arguments,
                            const struct rehearsal *rehearsal, struct error *err)
{
    AUTO_JSON json_t *script = json_pack("[o]", line_call(tool, json_incref(arguments)));
    AUTO_SIGHTINGS struct sightings sightings = {0};

    /* The reply may only repeat a value that came from the data, and that an agent would not have. */
    if (spoilers_search(&crawl->spoilers, arguments, &sightings))
        return 0;
    return search_reply(crawl, script, rehearsal->reply, err);
}

static int ask(struct crawl *crawl, const char *tool, const json_t *base, const struct slot *slot,
               json_t *value, struct error *err)
{
    AUTO_JSON json_t *arguments = slot_takes(slot, value) ? arguments_with(base, slot->path, value) : NULL;
    AUTO_REHEARSAL struct rehearsal rehearsal = {0};

    if (!arguments)
        return 0;
    if (stand_rehearse(&crawl->stand, tool, arguments, &rehearsal, err) < 0)
        return -1;
    return search_rehearsal(crawl, tool, arguments, &rehearsal, err);
}

/* Puts each lead in the place of each value, or of each that is missing. */
static int follow_leads(struct crawl *crawl, const struct caller *caller, json_t *arguments, bool fills_gaps,
                        struct error *err)
{
    const json_t *leads = json_object_get(crawl->leads, caller->app);
    AUTO_SLOTS struct slots slots = slots_of(caller->schema, arguments);

    for (const struct slot *slot = slots.items; slot < slots.items + slots.count; slot++) {
        bool is_wanted = slot_is_leaf(slot) && (!fills_gaps || json_is_null(slot->value));

        for (size_t i = 0; is_wanted && i < json_array_size(leads); i++) {
            if (ask(crawl, caller->tool, arguments, slot, json_array_get(leads, i), err) < 0)
                return -1;
        }
    }
    return 0;
}

static int follow_leads_in_options(struct crawl *crawl, const struct caller *caller, json_t *arguments,
                                   struct error *err)
{
    AUTO_STRINGS struct string_list optional = {0};

    arguments_list_optional(caller->schema, &optional);
    for (size_t i = 0; i < optional.count; i++) {
        AUTO_JSON json_t *form = arguments_required(caller->schema, optional.items[i]);

        json_object_update(form, arguments);
        if (follow_leads(crawl, caller, form, true, err) < 0)
            return -1;
    }
    return 0;
}

static int ask_for_rows(struct crawl *crawl, const struct caller *caller, json_t *arguments,
                        struct error *err)
{
    AUTO_SLOTS struct slots slots = slots_of(caller->schema, arguments);
    struct referent referent;
    const struct slot *slot = search_subject(caller, &slots, NULL, &referent);

    for (size_t i = 0; slot && i < MOST_ROWS && i < json_array_size(referent.table->rows); i++) {
        AUTO_JSON json_t *value = referent_value(&referent, json_array_get(referent.table->rows, i));

        if (ask(crawl, caller->tool, arguments, slot, value, err) < 0)
            return -1;
    }
    return 0;
}

static int crawl_tool(struct crawl *crawl, const struct caller *caller, struct error *err)
{
    AUTO_JSON json_t *form = arguments_required(caller->schema, NULL);
    size_t tries = profiles_say(crawl->stand.profiles, caller->app, "outside") ? OUTSIDE_TRIES : SEARCH_TRIES;
    AUTO_REHEARSAL struct rehearsal rehearsal = {0};
    AUTO_JSON json_t *arguments = NULL;
    int found = search_call(&(struct search){&crawl->stand, caller, form, NULL, false, tries}, &arguments,
                            &rehearsal, err);

    if (found <= 0)
        return found < 0 ? -1 : follow_leads(crawl, caller, form, true, err);
    if (search_rehearsal(crawl, caller->tool, arguments, &rehearsal, err) < 0 ||
        ask_for_rows(crawl, caller, arguments, err) < 0)
        return -1;
    if (!json_object_get(crawl->leads, caller->app))
        return 0;
    return follow_leads(crawl, caller, arguments, false, err) < 0
               ? -1
               : follow_leads_in_options(crawl, caller, arguments, err);
}

static void add_leads(struct crawl *crawl, const struct stock_table *table, json_t *row)
{
    const char *column;
    json_t *cell;

    if (!json_object_get(crawl->leads, table->app))
        json_object_set_new(crawl->leads, table->app, json_array());

    json_t *leads = json_object_get(crawl->leads, table->app);

    json_object_foreach (row, column, cell) {
        AUTO_SIGHTINGS struct sightings sightings = {0};
        bool is_new =
            json_is_integer(cell) || (json_is_string(cell) && json_string_length(cell) <= LONGEST_LEAD);

        for (size_t i = 0; is_new && i < json_array_size(leads); i++)
            is_new = !json_equal(json_array_get(leads, i), cell);
        if (is_new && json_array_size(leads) < MOST_LEADS &&
            !spoilers_search(&crawl->spoilers, cell, &sightings))
            json_array_append(leads, cell);
    }
}

static int take_stock(struct crawl *crawl, struct error *err)
{
    struct stock *stock = &crawl->stock;
    AUTO_JSON json_t *data = world_outside_data(crawl->stand.world, crawl->stand.profiles, err);
    const char *app;
    size_t index;
    json_t *item;

    if (!data || stock_add_world(stock, crawl->stand.world, crawl->stand.profiles, NULL, err) < 0)
        return -1;
    json_object_foreach (data, app, item)
        stock_add_json(stock, app, item, false);
    stock_finish(stock);
    for (const struct stock_table *table = stock->tables; table < stock->tables + stock->count; table++) {
        json_array_foreach (table->rows, index, item) {
            AUTO_SIGHTINGS struct sightings sightings = {0};

            if (spoilers_search(&crawl->spoilers, item, &sightings))
                add_leads(crawl, table, item);
        }
    }
    return 0;
}

static int crawl_tools(struct crawl *crawl, struct error *err)
{
    AUTO_JSON json_t *listings = world_tools(crawl->stand.world, crawl->stand.role);
    AUTO_JSON json_t *examples = json_object();
    size_t index;
    json_t *listing;

    json_array_foreach (listings, index, listing) {
        const char *tool = json_member_string(listing, "name");
        const char *app = profiles_app_of(crawl->stand.profiles, tool);

        if (!app || !listing_is_read_only(listing))
            continue;
        if (profiles_say(crawl->stand.profiles, app, "connected")) {
            audit_report_note(crawl->audit->report, probe_rows[PROBE_LEAK].name,
                              "%s has a network, so only its replies to the reference were searched", app);
            continue;
        }
        if (!json_object_get(examples, app))
            json_object_set_new(examples, app, json_object());

        const struct caller caller = {&crawl->stock, app, tool, json_object_get(listing, "inputSchema"),
                                      json_object_get(examples, app)};

        if (crawl_tool(crawl, &caller, err) < 0)
            return -1;
    }
    return 0;
}

/* These include what actions reply, and what arrives while the agent works. */
static int search_references_replies(struct crawl *crawl, struct error *err)
{
    const struct trajectory *trajectory = &crawl->audit->reference.episode.trajectory;
    const json_t *script = crawl->audit->reference.script;
    size_t next = 0;

    for (const struct event *event = trajectory->events; event < trajectory->events + trajectory->count;
         event++) {
        const char *tool = json_member_string(event->data, "name");
        size_t end = next;

        if (event->kind != EVENT_TOOL_RESULT || event->is_supporting || !tool ||
            !profiles_app_of(crawl->stand.profiles, tool))
            continue;
        while (end < json_array_size(script) &&
               !json_equal(json_object_get(json_array_get(script, end), "tool"),
                           json_object_get(event->data, "name")))
            end++;
        if (end == json_array_size(script))
            continue;
        next = end + 1;

        AUTO_JSON json_t *so_far = script_slice(script, 0, next);

        if (search_reply(crawl, so_far, json_member_string(event->data, "text"), err) < 0)
            return -1;
    }
    return 0;
}

int look_for_world_leaks(struct audit *audit, const struct sight *sight, struct error *err)
{
    if (!sight->world || !audit->lead->agent.role || !audit_runs(audit, PROBE_LEAK))
        return 0;

    AUTO_JSON json_t *profiles = world_profiles(sight->world);
    AUTO_JSON json_t *leads = json_object();
    struct world *world = world_fork(sight->world, err);
    struct crawl crawl = {
        .audit = audit,
        .spoilers = spoilers_of(audit),
        .stand = {.world = world, .profiles = profiles, .role = audit->lead->agent.role, .start = world},
        .leads = leads,
    };
    int result = !world || take_stock(&crawl, err) < 0 || crawl_tools(&crawl, err) < 0
                     ? -1
                     : search_references_replies(&crawl, err);

    stand_rest(&crawl.stand);
    world_free(world);
    stock_free(&crawl.stock);
    spoilers_free(&crawl.spoilers);
    return result;
}
