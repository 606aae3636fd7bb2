#include "base/fiber.h"
#include "base/log.h"
#include "base/path.h"
#include "cli/cards.h"
#include "episode/view.h"
#include "image/usage.h"
#include "rollout/baselines.h"
#include "task/share/card.h"
#include "task/share/fetch.h"
#include "task/share/publish.h"

#define PATH_LIMIT 4096

struct push_options {
    bool dry_run;
    bool force;
    bool no_baselines;
};

struct pushing {
    const struct invocation *call;
    struct parcel *parcel;
    struct bundle_reference reference;
    struct bundle_contents contents;
    struct oci_bundle artifact;
};

static void pushing_free(struct pushing *pushing)
{
    parcel_close(&pushing->parcel);
    bundle_reference_free(&pushing->reference);
    bundle_contents_free(&pushing->contents);
    oci_bundle_free(&pushing->artifact);
}

/* Offloaded. The baselines are those of what is sent, which may lack some of the folder's files. */
static int make_artifact(void *argument, struct error *err)
{
    struct pushing *pushing = argument;
    const struct invocation *call = pushing->call;
    struct oci_bundle *artifact = &pushing->artifact;
    AUTO_FREE char *folder = target_find_folder(call->arguments.items[0], &call->settings, err);

    if (!folder || publish_pack(folder, pushing->parcel, artifact, &pushing->contents, err) < 0)
        return -1;
    if (!((const struct push_options *)call->options)->no_baselines &&
        baselines_measure(pushing->parcel->files, "measured", &call->settings,
                          json_object_get(artifact->card, "baselines"), err) < 0)
        return -1;
    oci_bundle_compose(artifact);
    return publish_choose_tag(&pushing->reference, artifact->card, err);
}

static json_t *describe_push(const struct pushing *pushing)
{
    const struct oci_bundle *artifact = &pushing->artifact;
    const struct bundle_reference pinned = {BUNDLE_FROM_REGISTRY, pushing->reference.place,
                                            .pin = artifact->digest};
    AUTO_FREE char *text = bundle_reference_format(&pinned);
    AUTO_FREE char *name = bundle_reference_name(&pinned);
    json_t *card = card_clean(artifact->card);

    json_object_update_missing_new(card, json_pack("{s:s, s:s, s:s, s:s, s:I, s:o, s:o}", "name",
                                                   artifact->task ? artifact->task : name, "reference", text,
                                                   "tag", pushing->reference.version, "origin", "folder",
                                                   "size", (json_int_t)artifact->layer_size, "files",
                                                   json_from_strings(&pushing->contents.files), "left_out",
                                                   json_from_strings(&pushing->contents.left_out)));
    return card;
}

static void list_paths(struct buffer *page, const char *label, const struct string_list *paths)
{
    for (size_t i = 0; i < paths->count; i++) {
        buffer_append_string(page, label);
        view_inline(page, paths->items[i], PATH_LIMIT);
        buffer_append_string(page, "\n");
    }
}

static int print_plan(const struct pushing *pushing, const json_t *card, struct error *err)
{
    AUTO_BUFFER struct buffer page = {0};

    list_paths(&page, "would send  ", &pushing->contents.files);
    list_paths(&page, "left out    ", &pushing->contents.left_out);
    card_view(&page, card);
    return command_print(&page, err);
}

static int push_bundle(struct invocation *call, struct error *err)
{
    const struct push_options *options = call->options;
    AUTO(pushing_free) struct pushing pushing = {.call = call};
    const struct oci_bundle *artifact = &pushing.artifact;

    if (bundle_reference_parse(&pushing.reference, call->arguments.items[1], err) < 0)
        return -1;
    if (pushing.reference.origin != BUNDLE_FROM_REGISTRY || pushing.reference.pin)
        return error_set(err, ERROR_INPUT, "push to " OCI_SCHEME "HOST/REPOSITORY, with a :TAG or with none");
    pushing.parcel = parcel_open(&call->settings, err);
    if (!pushing.parcel || fiber_offload_long(make_artifact, &pushing, err) < 0)
        return -1;

    AUTO_JSON json_t *card = describe_push(&pushing);
    AUTO_FREE char *size = usage_format_bytes(artifact->layer_size);

    if (!json_member_string(card, "license"))
        log_warning("the bundle states no licence; set `license` in its " CARD_FILE);
    if (options->dry_run)
        return call->json ? card_print_result(call, card, err) : print_plan(&pushing, card, err);
    log_line("pushing %s:%s (%s; files: %zu, baselines: %zu)", pushing.reference.place,
             pushing.reference.version, size, pushing.contents.files.count,
             json_array_size(json_object_get(card, "baselines")));
    if (publish_send(&pushing.reference, artifact, pushing.parcel, options->force, err) < 0)
        return -1;
    return card_print_result(call, card, err);
}

static int run_push(struct invocation *call, struct error *err)
{
    return run_until_interrupted(push_bundle, call, err);
}

#define SWITCH(flag, member) \
    .name = (flag), .type = PARAMETER_SWITCH, .offset = offsetof(struct push_options, member)

static const struct parameter push_flags[] = {
    {SWITCH("dry-run", dry_run), .help = "Show the files, the baselines and the digest, and send nothing."},
    {SWITCH("force", force), .help = "Move a tag that means something else."},
    {SWITCH("no-baselines", no_baselines), .help = "Leave out the scores of this home's runs."},
    {0},
};

const struct command push_command = {
    .name = "push",
    .arguments = "BUNDLE REFERENCE",
    .least_arguments = 2,
    .most_arguments = 2,
    .summary = "Put a bundle in an OCI registry, and print its pinned reference.",
    .details =
        "BUNDLE is a folder or a built-in bundle's name. REFERENCE is oci://HOST/REPOSITORY[:TAG], and "
        "the tag is otherwise the version in bundle.toml, or latest. It uses Docker's logins.",
    .flags = push_flags,
    .options_size = sizeof(struct push_options),
    .json_help = "Print the bundle's card as a line of JSON.",
    .needs = NEEDS_SETTINGS,
    .run = run_push,
};
