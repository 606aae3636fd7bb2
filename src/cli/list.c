#include "base/fiber.h"
#include "base/log.h"
#include "base/path.h"
#include "cli/cards.h"
#include "rollout/baselines.h"
#include "store/bundles.h"
#include "task/share/browse.h"
#include "task/share/card.h"
#include "task/share/fetch.h"

struct list_options {
    struct string_list places;
};

struct bundle_listing {
    const struct invocation *call;
    json_t *cards;
};

static int add_folder_card(json_t *cards, const char *folder, const char *reference, const char *origin,
                           const struct settings *settings, struct error *err)
{
    json_t *card = card_read(folder, settings, NULL, err);

    if (!card)
        return -1;
    json_object_update_missing_new(
        card, json_pack("{s:o, s:o, s:s, s:o}", "name", json_from_text(path_last_name(folder)), "reference",
                        json_from_text(reference), "origin", origin, "folder", json_from_text(folder)));
    return json_array_append_new(cards, card);
}

/* Offloaded. */
static int list_this_home(void *argument, struct error *err)
{
    const struct bundle_listing *listing = argument;
    const struct settings *settings = &listing->call->settings;
    AUTO_STRINGS struct string_list names = {0};

    bundle_names(&names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *folder = bundle_unpack(names.items[i], settings, err);

        if (!folder || add_folder_card(listing->cards, folder, names.items[i], "built-in", settings, err) < 0)
            return -1;
    }
    shelf_list(settings, listing->cards);
    return 0;
}

static int list_place(const struct bundle_listing *listing, const char *place, struct error *err)
{
    const struct settings *settings = &listing->call->settings;
    AUTO_FREE char *inside = format_string("%s/.", place);
    AUTO_FREE char *folder = realpath(inside, NULL);

    if (folder)
        return add_folder_card(listing->cards, folder, folder, "folder", settings, err);
    return browse_registry(place, settings, listing->cards, err);
}

static bool has_word(const json_t *card, const char *word)
{
    static const char *const keys[] = {"name", "version", "tag", "description", "license"};
    const char *reference = json_member_string(card, "reference");
    /* Many a short word is in some digest. */
    const char *digest = strstr(reference, "@sha256:");
    AUTO_FREE char *place =
        copy_bytes(reference, digest ? (size_t)(digest - reference) : strcspn(reference, "#"));

    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *text = json_member_string(card, keys[i]);

        if (text && strcasestr(text, word))
            return true;
    }
    return strcasestr(place, word) != NULL;
}

static json_t *cards_with_words(const json_t *cards, const struct string_list *words)
{
    json_t *found = json_array();
    size_t index;
    json_t *card;

    json_array_foreach (cards, index, card) {
        bool has_all = true;

        for (size_t i = 0; has_all && i < words->count; i++)
            has_all = has_word(card, words->items[i]);
        if (has_all)
            json_array_append(found, card);
    }
    return found;
}

/* Offloaded. */
static int add_local_baselines(void *argument, struct error *err)
{
    const struct bundle_listing *listing = argument;
    size_t index;
    json_t *card;

    json_array_foreach (listing->cards, index, card) {
        const char *folder = json_member_string(card, "folder");

        if (folder && baselines_measure(folder, "local", &listing->call->settings,
                                        json_object_get(card, "baselines"), err) < 0)
            return -1;
    }
    return 0;
}

static void ignore_message(bool is_warning, const char *message)
{
    (void)is_warning;
    (void)message;
}

static int print_cards(const struct bundle_listing *listing, struct error *err)
{
    AUTO_BUFFER struct buffer page = {0};
    size_t index;
    json_t *card;

    json_array_foreach (listing->cards, index, card) {
        if (listing->call->json) {
            json_write(&page, card);
            buffer_append_string(&page, "\n");
        } else {
            buffer_append_string(&page, index > 0 ? "\n" : "");
            card_view(&page, card);
        }
    }
    if (page.size == 0)
        log_line("no bundle was found");
    return command_print(&page, err);
}

static int list_bundles(struct invocation *call, struct error *err)
{
    const struct string_list *places = &((const struct list_options *)call->options)->places;
    AUTO_JSON json_t *all = json_array();
    struct bundle_listing listing = {call, all};

    if (settings_make_folders(&call->settings, err) < 0 ||
        (places->count == 0 && fiber_offload(list_this_home, &listing, err) < 0))
        return -1;
    for (size_t i = 0; i < places->count; i++) {
        if (list_place(&listing, places->items[i], err) < 0)
            return -1;
    }

    AUTO_JSON json_t *found = cards_with_words(all, &call->arguments);

    listing.cards = found;
    /* Tasks are read for their versions alone, so what they warn of is for a run to say. */
    log_divert(ignore_message);

    int result = fiber_offload_long(add_local_baselines, &listing, err);

    log_divert(NULL);
    return result < 0 ? -1 : print_cards(&listing, err);
}

static int run_list(struct invocation *call, struct error *err)
{
    return run_until_interrupted(list_bundles, call, err);
}

static const struct parameter list_flags[] = {
    {.name = "in",
     .type = PARAMETER_LIST,
     .offset = offsetof(struct list_options, places),
     .placeholder = "PLACE",
     .help = "List those at oci://HOST[/PATH] instead, or the one in a folder. It may be repeated."},
    {0},
};

const struct command list_command = {
    .name = "list",
    .arguments = "[WORD...]",
    .most_arguments = ANY_NUMBER,
    .summary = "List and search bundles, with their licences and baseline scores.",
    .details = "It lists the built-in and the pulled ones that have every word in their name, version, "
               "description, licence or address.",
    .flags = list_flags,
    .options_size = sizeof(struct list_options),
    .json_help = "Print each bundle's card as a line of JSON.",
    .needs = NEEDS_SETTINGS,
    .run = run_list,
};
