#include "task/share/fetch.h"

#include "base/fiber.h"
#include "base/log.h"
#include "store/bundles.h"
#include "store/versions.h"
#include "task/registry/registry.h"
#include "task/share/oci_bundle.h"
#include "task/share/repository.h"

struct fetching {
    struct bundle_reference *reference;
    const struct settings *settings;
    struct bundle_repository repository;
    char *last_pin; /* What its version meant last, if that is still on the shelf. */
    bool is_shelved;
};

struct target_question {
    const char *target;
    const struct settings *settings;
    bool is_reference;
};

static void fetching_free(struct fetching *fetching)
{
    bundle_repository_close(&fetching->repository);
    free(fetching->last_pin);
}

/* Offloaded. */
static int look_on_shelf(void *argument, struct error *err)
{
    struct fetching *fetching = argument;
    struct bundle_reference known = *fetching->reference;
    AUTO_FREE char *last = known.pin ? NULL : shelf_recall_pin(&known, fetching->settings);

    (void)err;
    known.pin = known.pin ? known.pin : last;

    AUTO_FREE char *folder = known.pin ? shelf_find(&known, fetching->settings) : NULL;

    fetching->is_shelved = folder != NULL;
    if (folder && last)
        fetching->last_pin = take_pointer(&last);
    return 0;
}

/* Offloaded. */
static int note_pin(void *argument, struct error *err)
{
    const struct fetching *fetching = argument;

    return shelf_note_pin(fetching->reference, fetching->settings, err);
}

static int pin_version(struct fetching *fetching, bool may_be_stale, struct error *err)
{
    struct bundle_reference *reference = fetching->reference;
    bool has_fallback = may_be_stale && fetching->last_pin;

    reference->pin =
        reference->origin == BUNDLE_FROM_GIT
            ? repository_resolve(reference, fetching->settings, err)
            : oci_bundle_resolve(fetching->repository.registry, reference->version, !has_fallback, err);
    if (reference->pin)
        return fiber_offload(look_on_shelf, fetching, err);
    if (err->code == ENOENT && reference->origin == BUNDLE_FROM_REGISTRY)
        return error_set(err, ERROR_INPUT,
                         "the registry has no such version; `rollcage list --in " OCI_SCHEME
                         "%s` shows those that it has",
                         reference->place);
    if (!has_fallback || err->code != EAGAIN)
        return -1;
    log_warning("%s did not answer, so what was pulled before is used: %s", reference->place, err->message);
    reference->pin = take_pointer(&fetching->last_pin);
    return 0;
}

static int pull_pinned(const struct fetching *fetching, struct error *err)
{
    AUTO_FREE char *shown = bundle_reference_format(fetching->reference);

    log_line("pulling %s", shown);
    if (fetching->reference->origin == BUNDLE_FROM_GIT)
        return repository_pull(fetching->reference, fetching->settings, err);
    return oci_bundle_pull(fetching->repository.registry, fetching->reference, fetching->settings, err);
}

static int bring(struct fetching *fetching, bool may_be_stale, struct error *err)
{
    struct bundle_reference *reference = fetching->reference;
    bool was_pinned = reference->pin != NULL;

    if (fiber_offload(look_on_shelf, fetching, err) < 0)
        return -1;
    if (was_pinned && fetching->is_shelved)
        return 0;
    if (reference->origin == BUNDLE_FROM_UPLOAD)
        return error_set(err, ERROR_INPUT, "this home has no such upload; send the folder again");
    if (fetching->settings->offline && !repository_is_local(reference)) {
        reference->pin = was_pinned ? reference->pin : take_pointer(&fetching->last_pin);
        return fetching->is_shelved
                   ? 0
                   : error_set(err, ERROR_INPUT, "it has not been pulled, and Rollcage is offline");
    }
    if ((reference->origin == BUNDLE_FROM_REGISTRY &&
         bundle_repository_open(&fetching->repository, reference->place, true, fetching->settings, err) <
             0) ||
        (!was_pinned && pin_version(fetching, may_be_stale, err) < 0) ||
        (!fetching->is_shelved && pull_pinned(fetching, err) < 0))
        return -1;
    return was_pinned ? 0 : fiber_offload(note_pin, fetching, err);
}

/* Offloaded. */
static int check_folder(void *argument, struct error *err)
{
    const struct fetching *fetching = argument;
    AUTO_FREE char *folder = shelf_find(fetching->reference, fetching->settings);

    if (!fetching->reference->folder || (folder && access(folder, F_OK) == 0))
        return 0;
    return error_set(err, ERROR_INPUT, "it has no folder %s", fetching->reference->folder);
}

int bundle_fetch(struct bundle_reference *reference, bool may_be_stale, const struct settings *settings,
                 struct error *err)
{
    AUTO(fetching_free) struct fetching fetching = {.reference = reference, .settings = settings};

    if (reference->origin == BUNDLE_FROM_REGISTRY && !reference->version && !reference->pin)
        reference->version = copy_string("latest");

    AUTO_FREE char *shown = bundle_reference_format(reference);

    if (bring(&fetching, may_be_stale, err) < 0 || fiber_offload(check_folder, &fetching, err) < 0)
        return error_wrap(err, "%s", shown);
    return 0;
}

bool target_may_be_reference(const char *target)
{
    return (bundle_reference_has_scheme(target) || bundle_reference_is_short(target)) &&
           access(target, F_OK) < 0;
}

/* Offloaded. A stored task keeps its name, even one that could be a reference. */
static int rule_out_stored(void *argument, struct error *err)
{
    struct target_question *question = argument;
    struct versions *versions = versions_open(question->settings);
    struct stored_version stored;

    question->is_reference = versions_find(versions, VERSION_TASK, question->target, true, &stored, err) == 0;
    versions_close(versions);
    return 0;
}

int target_fetch(char **target, const struct settings *settings, struct error *err)
{
    struct target_question question = {*target, settings, target_may_be_reference(*target)};
    AUTO_BUNDLE_REFERENCE struct bundle_reference reference = {0};

    if (question.is_reference && !bundle_reference_has_scheme(*target) &&
        fiber_offload(rule_out_stored, &question, err) < 0)
        return -1;
    if (!question.is_reference)
        return 0;
    if (bundle_reference_parse(&reference, *target, err) < 0 ||
        bundle_fetch(&reference, true, settings, err) < 0)
        return -1;
    free(*target);
    *target = bundle_reference_format(&reference);
    return 0;
}

int targets_fetch(struct string_list *targets, const struct settings *settings, struct error *err)
{
    for (size_t i = 0; i < targets->count; i++) {
        if (target_fetch(&targets->items[i], settings, err) < 0)
            return -1;
    }
    return registry_fetch(targets, settings, err);
}

char *target_fetched_folder(const char *target, const struct settings *settings)
{
    AUTO_BUNDLE_REFERENCE struct bundle_reference reference = {0};
    struct error ignored;

    if (target_may_be_reference(target) && bundle_reference_parse(&reference, target, &ignored) == 0 &&
        reference.pin)
        return shelf_find(&reference, settings);
    return registry_folder(target, settings);
}

char *target_find_folder(const char *target, const struct settings *settings, struct error *err)
{
    AUTO_STRINGS struct string_list built_in = {0};
    AUTO_FREE char *fetched = target_fetched_folder(target, settings);
    char *real = realpath(fetched ? fetched : target, NULL);

    bundle_names(&built_in);
    if (!real && string_list_has(&built_in, target))
        return bundle_unpack(target, settings, err);
    if (!real)
        error_fill(err, ERROR_INPUT, "%s is neither a folder nor a built-in bundle", target);
    return real;
}
