#include "base/fiber.h"
#include "base/file.h"
#include "cli/cards.h"
#include "task/share/archive.h"
#include "task/share/fetch.h"

struct bundle_copy {
    const char *from;
    const char *to;
    struct parcel *parcel;
};

/* Offloaded. It passes through a tar, and so is checked as it was when it came. */
static int copy_bundle(void *argument, struct error *err)
{
    const struct bundle_copy *copy = argument;
    const struct parcel *parcel = copy->parcel;
    AUTO(bundle_contents_free) struct bundle_contents contents = {0};
    AUTO_FREE char *from = format_string("%s/.", copy->from);
    struct error ignored;

    if (bundle_archive_write(from, &(struct ignore_rules){0}, parcel->settings, parcel->tar, &contents, err) <
        0)
        return -1;
    if (mkdir(copy->to, 0777) < 0)
        return error_set(err, ERROR_INPUT, "cannot create %s: %s", copy->to, strerror(errno));
    lseek(parcel->tar, 0, SEEK_SET);
    if (bundle_archive_read(parcel->tar, copy->to, parcel->settings, err) == 0)
        return 0;
    remove_tree(AT_FDCWD, copy->to, &ignored);
    return -1;
}

static int copy_out(json_t *card, const char *folder, const struct settings *settings, struct error *err)
{
    AUTO_PARCEL struct parcel *parcel = parcel_open(settings, err);
    struct bundle_copy copy = {json_member_string(card, "folder"), folder, parcel};

    if (!parcel || fiber_offload_long(copy_bundle, &copy, err) < 0)
        return -1;

    AUTO_FREE char *real = realpath(folder, NULL);

    return json_object_set_new(card, "folder", json_from_text(real));
}

static int pull_bundle(struct invocation *call, struct error *err)
{
    const char *folder = call->arguments.count > 1 ? call->arguments.items[1] : NULL;
    AUTO_BUNDLE_REFERENCE struct bundle_reference reference = {0};

    if (folder && access(folder, F_OK) == 0)
        return error_set(err, ERROR_INPUT, "%s exists; name a new folder", folder);
    if (bundle_reference_parse(&reference, call->arguments.items[0], err) < 0 ||
        bundle_fetch(&reference, false, &call->settings, err) < 0)
        return -1;

    AUTO_JSON json_t *card = shelf_describe(&reference, &call->settings);

    if (!card)
        return error_set(err, ERROR_SYSTEM, "the bundle has just been removed from this home");
    if (folder && copy_out(card, folder, &call->settings, err) < 0)
        return -1;
    return card_print_result(call, card, err);
}

static int run_pull(struct invocation *call, struct error *err)
{
    return run_until_interrupted(pull_bundle, call, err);
}

const struct command pull_command = {
    .name = "pull",
    .arguments = "REFERENCE [FOLDER]",
    .least_arguments = 1,
    .most_arguments = 2,
    .summary = "Fetch a bundle from a registry or git, and print its pinned reference.",
    .details = "REFERENCE is oci://HOST/REPOSITORY with a :TAG or an @DIGEST, or a git URL with any "
               "#REVISION:PATH. A new FOLDER gets a copy to edit. For an image, use `image pull`.",
    .json_help = "Print the bundle's card as a line of JSON.",
    .needs = NEEDS_SETTINGS,
    .run = run_pull,
};
