#include "explorer/offers.h"

#include <string.h>

const struct offer *offers_find(const struct offers *offers, const char *name)
{
    for (size_t i = 0; i < offers->count; i++) {
        if (strcmp(offers->items[i].name, name) == 0)
            return &offers->items[i];
    }
    return NULL;
}

/* A name must come back from a page as it went there, so it is made UTF-8 first. */
static char *unused_name(const struct offers *offers, const char *wanted)
{
    AUTO_JSON json_t *text = json_from_text(wanted);
    char *name = copy_string(json_string_value(text));

    for (size_t number = 2; offers_find(offers, name); number++) {
        free(name);
        name = format_string("%s (%zu)", json_string_value(text), number);
    }
    return name;
}

static void add(struct offers *offers, const char *name, const char *source, const char *description,
                const struct world_address *address)
{
    const struct offer offer = {
        .name = unused_name(offers, name),
        .source = source,
        .description = copy_string(description),
        .origin = address->origin,
        .reference = copy_string(address->reference),
        .bundle = copy_string(address->bundle),
    };

    offers->items = grow_array(offers->items, offers->count, sizeof *offers->items);
    offers->items[offers->count++] = offer;
}

static int read_and_add(struct offers *offers, const struct world_address *address,
                        const struct settings *settings, struct error *err)
{
    struct plan_reader *reader = plan_reader_new(settings);
    struct world_plan *plan = plan_find_at(reader, address, err);

    plan_reader_free(reader);
    if (!plan)
        return -1;
    add(offers, plan->name, "given", plan->description, address);
    plan_release(plan);
    return 0;
}

int offers_add_given(struct offers *offers, const char *target, const struct settings *settings,
                     struct error *err)
{
    AUTO_FREE char *bundle = realpath(target, NULL);
    AUTO_STRINGS struct string_list names = {0};

    if (bundle && plan_list_bundle(bundle, &names, err) < 0)
        return -1;
    if (names.count == 0)
        return read_and_add(offers, &(struct world_address){.reference = target}, settings, err);
    for (size_t i = 0; i < names.count; i++) {
        const struct world_address address = {ORIGIN_BUNDLE, names.items[i], bundle};

        if (read_and_add(offers, &address, settings, err) < 0)
            return -1;
    }
    return 0;
}

static void add_built_in(struct offers *offers, const char *source, json_t *descriptions)
{
    const char *name;
    json_t *description;

    json_object_foreach (descriptions, name, description)
        add(offers, name, source, json_string_value(description),
            &(struct world_address){.origin = ORIGIN_BUILT_IN, .reference = name});
}

void offers_add_built_in(struct offers *offers, const struct settings *settings)
{
    AUTO_JSON json_t *worlds = json_object();
    AUTO_JSON json_t *apps = json_object();

    plan_describe_built_in(settings, worlds, apps);
    add_built_in(offers, "built-in", worlds);
    add_built_in(offers, "app", apps);
}

int offers_add_stored(struct offers *offers, const struct settings *settings, struct error *err)
{
    AUTO_STRINGS struct string_list references = {0};

    if (access(settings->home, F_OK) < 0)
        return 0;

    struct catalog *catalog = catalog_open(settings->home, err);
    int result = catalog ? versions_list_newest(catalog, VERSION_WORLD, &references, err) : -1;

    catalog_close(catalog);
    for (size_t i = 0; i < references.count; i++)
        add(offers, references.items[i], "stored", NULL,
            &(struct world_address){.origin = ORIGIN_STORED, .reference = references.items[i]});
    return result;
}

void offers_extend(struct offers *offers, const struct offers *more)
{
    for (size_t i = 0; i < more->count; i++) {
        const struct offer *offer = &more->items[i];

        add(offers, offer->name, offer->source, offer->description,
            &(struct world_address){offer->origin, offer->reference, offer->bundle});
    }
}

void offers_free(struct offers *offers)
{
    for (size_t i = 0; i < offers->count; i++) {
        free(offers->items[i].name);
        free(offers->items[i].description);
        free(offers->items[i].reference);
        free(offers->items[i].bundle);
    }
    free(offers->items);
    *offers = (struct offers){0};
}
