/* How a world describes itself: AgentEnv's card and its interface manifest. */
#include <string.h>

#include "base/text.h"
#include "world/serve/tools.h"

static const char intake[] =
    "{\"uri\":\"urn:agentenv:intake/v1\",\"description\":\"What data/add takes and data/get gives.\","
    "\"required\":false,\"params\":{\"add\":["
    "{\"part\":\"data\",\"format\":\"json\",\"load\":\"additive\"},"
    "{\"part\":\"text\",\"format\":\"json\",\"load\":\"additive\"},"
    "{\"part\":\"file\",\"format\":\"json\",\"mimeTypes\":[\"application/json\"],\"load\":\"additive\"},"
    "{\"part\":\"file\",\"format\":\"jsonl\",\"mimeTypes\":[\"application/jsonl\",\"application/x-ndjson\"],"
    "\"load\":\"additive\"},"
    "{\"part\":\"file\",\"format\":\"csv\",\"mimeTypes\":[\"text/csv\"],\"load\":\"additive\"},"
    "{\"part\":\"file\",\"format\":\"tsv\",\"mimeTypes\":[\"text/tab-separated-values\"],"
    "\"load\":\"additive\"}],"
    "\"get\":[{\"part\":\"data\",\"format\":\"json\"}]}}";

static json_t *describe_method(const struct world_route *route, const char *prefix)
{
    json_t *request = json_pack("{s:s,s:{}}", "type", "object", "properties");

    if (route->request)
        json_object_update_new(request, json_loads(route->request, 0, NULL));
    return json_pack("{s:s,s:s+,s:o}", "method", route->method, "endpoint", prefix, route->path, "request",
                     request);
}

static json_t *describe_extensions(const struct visit *visit, bool of_child, const char *prefix)
{
    const struct extension *last = NULL;
    json_t *extensions = json_array();
    json_t *methods = NULL;

    for (const struct world_route *route = world_routes; route->method; route++) {
        if (!route->extension || !route_is_offered(route, visit, of_child))
            continue;
        if (route->extension != last) {
            last = route->extension;
            methods = json_object();
            json_array_append_new(extensions,
                                  json_pack("{s:s,s:s,s:b,s:{s:s+,s:o}}", "uri", last->uri, "description",
                                            last->description, "required", false, "params", "endpoint",
                                            prefix, route->path, "methods", methods));
        }
        json_object_set_new(methods, route->name, describe_method(route, prefix));
    }
    if (visit->is_harness)
        json_array_append_new(extensions, json_loads(intake, 0, NULL));
    return extensions;
}

struct card {
    const char *name;
    const char *description;
    bool is_child;
    const char *prefix; /* Of its paths, from where the card was fetched. */
    bool is_deterministic;
    json_t *tools;
    json_t *children; /* Or NULL. */
};

static json_t *write_card(const struct visit *visit, const struct card *card)
{
    json_t *operations =
        visit->is_harness ? json_pack("[s,s,s]", "data/reset", "data/add", "data/get") : json_array();
    json_t *capabilities = json_pack("{s:O,s:o,s:o}", "tools", card->tools, "operations", operations,
                                     "extensions", describe_extensions(visit, card->is_child, card->prefix));
    /* Agents reach a nested child's tools through its parent. */
    json_t *interfaces =
        *card->prefix ? json_array() : json_pack("[{s:s,s:s}]", "url", MCP_PATH, "transport", "mcp");

    return json_pack("{s:o,s:o,s:s,s:s+,s:s,s:o,s:b,s:o,s:O?}", "name", json_from_text(card->name),
                     "description", json_from_text(card->description), "protocolVersion", "1.0", "url",
                     card->prefix, DATA_PATH, "preferredTransport", "JSONRPC", "additionalInterfaces",
                     interfaces, "deterministic", card->is_deterministic, "capabilities", capabilities,
                     "children_environments", card->children);
}

static json_t *write_child(const struct visit *visit, const json_t *app, bool clock_runs)
{
    const char *name = json_member_string(app, "name");
    AUTO_FREE char *prefix = visit->app ? copy_string("") : format_string(CHILD_PREFIX "%s", name);
    const struct card card = {
        .name = name,
        .description = json_member_string(app, "description"),
        .is_child = true,
        .prefix = prefix,
        .is_deterministic = !clock_runs && !json_member_switch(app, "outside", false),
        .tools = json_object_get(app, "tools"),
    };
    json_t *child = write_card(visit, &card);

    json_object_set_new(child, "environment_name", json_from_text(name));
    return child;
}

static int ask_if_clock_runs(struct world *world, bool *runs, struct error *err)
{
    AUTO_JSON json_t *clock = clock_catch_up(world, err);

    *runs = json_member_number(clock, "virtual_seconds_per_real_second", 0) > 0;
    return clock ? 0 : -1;
}

static json_t *write_world(const struct visit *visit, bool clock_runs)
{
    struct world *world = visit->face->world;
    AUTO_JSON json_t *apps = tools_by_app(visit, NULL);
    AUTO_JSON json_t *children = json_array();
    AUTO_JSON json_t *tools = world_tools(world, visit->is_harness ? NULL : visit->role);

    for (size_t i = 0; i < json_array_size(apps); i++)
        json_array_append_new(children, write_child(visit, json_array_get(apps, i), clock_runs));

    const struct card card = {
        .name = face_name(visit->face),
        .description = world_plan_of(world)->description,
        .prefix = "",
        .is_deterministic = !clock_runs && !world_has_outside_apps(world),
        .tools = tools,
        .children = json_array_size(children) > 0 ? children : NULL,
    };

    return write_card(visit, &card);
}

int run_card(struct visit *visit, struct error *err)
{
    bool clock_runs;

    if (ask_if_clock_runs(visit->face->world, &clock_runs, err) < 0)
        return -1;
    if (!visit->app)
        return visit_answer(visit, 200, write_world(visit, clock_runs));

    AUTO_JSON json_t *apps = tools_by_app(visit, visit->app);

    if (json_array_size(apps) == 0)
        return visit_refuse(visit, 404, "not_found", "there is no such instance; the card lists them");
    return visit_answer(visit, 200, write_child(visit, json_array_get(apps, 0), clock_runs));
}

static void drop_addresses(json_t *card)
{
    size_t index;
    json_t *item;

    json_object_del(card, "url");
    json_object_del(card, "preferredTransport");
    json_object_del(card, "additionalInterfaces");
    json_array_foreach (json_object_get(json_object_get(card, "capabilities"), "extensions"), index, item)
        json_object_del(item, "params");
    json_array_foreach (json_object_get(card, "children_environments"), index, item)
        drop_addresses(item);
}

json_t *card_without_addresses(struct world *world, const char *role, struct error *err)
{
    struct world_face face = {.world = world};
    bool clock_runs;

    if (ask_if_clock_runs(world, &clock_runs, err) < 0)
        return NULL;

    json_t *card = write_world(&(struct visit){.face = &face, .role = role}, clock_runs);

    drop_addresses(card);
    return card;
}

int run_manifest_index(struct visit *visit, struct error *err)
{
    (void)err;
    return visit_answer(visit, 200, json_pack("[s]", "cli"));
}

/* The first type other than null that a schema allows. Text is what a command line can always give. */
static const char *type_of(const json_t *schema)
{
    const json_t *type = json_object_get(schema, "type");
    const json_t *choices = json_is_array(type) ? type : json_object_get(schema, "anyOf");

    for (size_t i = 0; !json_is_string(type) && i < json_array_size(choices); i++) {
        const json_t *choice = json_array_get(choices, i);
        const char *name = json_is_string(choice) ? json_string_value(choice) : type_of(choice);

        if (strcmp(name, "null") != 0)
            return name;
    }
    return json_is_string(type) ? json_string_value(type) : "string";
}

static json_t *describe_parameter(const char *name, const json_t *schema, const json_t *required)
{
    json_t *choices = json_object_get(schema, "enum");
    bool is_required = false;
    bool all_text = json_array_size(choices) > 0;

    for (size_t i = 0; i < json_array_size(required); i++) {
        const char *one = json_string_value(json_array_get(required, i));

        is_required |= one && strcmp(one, name) == 0;
    }
    for (size_t i = 0; i < json_array_size(choices); i++)
        all_text &= json_is_string(json_array_get(choices, i));

    const json_t *items = json_object_get(schema, "items");

    return json_pack("{s:s,s:s,s:s*,s:b,s:O*}", "name", name, "type", type_of(schema), "item_type",
                     items ? type_of(items) : NULL, "required", is_required, "enum",
                     all_text ? choices : NULL);
}

static json_t *describe_action(const json_t *listing, const char *prefix)
{
    const json_t *schema = json_object_get(listing, "inputSchema");
    const char *tool = json_member_string(listing, "name");
    json_t *parameters = json_array();
    const char *name;
    json_t *property;

    json_object_foreach (json_object_get(schema, "properties"), name, property)
        json_array_append_new(parameters,
                              describe_parameter(name, property, json_object_get(schema, "required")));
    return json_pack("{s:s,s:s,s:s*,s:o}", "name", tool + strlen(prefix), "tool", tool, "description",
                     json_member_string(listing, "description"), "params", parameters);
}

int run_manifest(struct visit *visit, struct error *err)
{
    AUTO_JSON json_t *tools =
        tools_of(visit->face->world, visit->is_harness ? NULL : visit->role, visit->app);
    AUTO_FREE char *prefix = format_string("%s_", visit->app ? visit->app : "");
    bool is_shared = visit->app;
    json_t *actions = json_array();

    (void)err;
    /* An instance's own command needs no prefix, if that leaves the names apart. */
    for (size_t i = 0; i < json_array_size(tools); i++)
        is_shared &= starts_with(json_member_string(json_array_get(tools, i), "name"), prefix);
    for (size_t i = 0; i < json_array_size(tools); i++)
        json_array_append_new(actions, describe_action(json_array_get(tools, i), is_shared ? prefix : ""));
    return visit_answer(visit, 200,
                        json_pack("{s:o,s:s,s:s,s:[],s:o}", "service",
                                  json_from_text(visit->app ? visit->app : face_name(visit->face)),
                                  "manifest_version", "0.1.0", "interface", "cli", "entities", "actions",
                                  actions));
}
