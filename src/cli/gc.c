#include <inttypes.h>

#include "base/json.h"
#include "cli/command.h"
#include "cli/store.h"
#include "episode/bucket_checkpoints.h"
#include "rollout/journal_fetch.h"
#include "service/garbage.h"
#include "store/bucket/sweep.h"

struct gc_options {
    struct string_list forget;
    bool store;
};

static const struct parameter flags[] = {
    {.name = "forget",
     .type = PARAMETER_LIST,
     .offset = offsetof(struct gc_options, forget),
     .placeholder = "ID",
     .help = "Also free what `run --keep` stored for this run or episode, the version NAME:VERSION, or a "
             "pulled bundle. It "
             "may be repeated."},
    {.name = "store",
     .offset = offsetof(struct gc_options, store),
     .help = "Do the same in the store, where otherwise nothing is deleted."},
    {0},
};

static int collect_in_store(const struct invocation *call, struct bucket_garbage *freed, struct error *err)
{
    const struct string_list *names = &((const struct gc_options *)call->options)->forget;
    struct catalog *catalog = command_needs_store(err) < 0 ? NULL : command_open_catalog(call, err);
    bool is_sound = catalog != NULL;

    for (size_t i = 0; is_sound && i < names->count; i++) {
        char id[ID_SIZE];
        bool is_run;

        is_sound = strchr(names->items[i], ':') ||
                   (journal_find_id(catalog, names->items[i], id, &is_run, err) == 0 &&
                    bucket_kept_forget(id, err) == 0);
    }
    catalog_close(catalog);
    return is_sound ? bucket_sweep(freed, err) : -1;
}

static int run_gc(struct invocation *call, struct error *err)
{
    const struct gc_options *options = call->options;
    AUTO_BUFFER struct buffer text = {0};
    struct garbage freed = {0};
    struct bucket_garbage shared = {0};

    if (settings_make_folders(&call->settings, err) < 0 ||
        (options->store && collect_in_store(call, &shared, err) < 0) ||
        garbage_collect(&call->settings, &call->identity, &options->forget, &freed, err) < 0)
        return -1;
    buffer_printf(&text,
                  call->json ? "{\"bytes\":%" PRIu64 ",\"expired\":%" PRIu64 ",\"changes\":%" PRIu64
                               ",\"images\":%" PRIu64 ",\"episodes\":%" PRIu64 ",\"versions\":%" PRIu64
                             : "freed %" PRIu64 " bytes of objects; expired sandboxes: %" PRIu64
                               ", parts of checkpoints: %" PRIu64 ", images: %" PRIu64
                               ", kept episodes: %" PRIu64 ", versions: %" PRIu64,
                  freed.bytes, freed.expired, freed.changes, freed.images, freed.episodes, freed.versions);
    if (options->store)
        buffer_printf(&text,
                      call->json ? ",\"store_bytes\":%" PRIu64 ",\"store_objects\":%" PRIu64
                                 : "\nin the store, freed %" PRIu64 " bytes; objects: %" PRIu64,
                      shared.bytes, shared.objects);
    buffer_append_string(&text, call->json ? "}\n" : "\n");
    return command_print(&text, err);
}

const struct command gc_command = {
    .name = "gc",
    .summary = "Free the stored files that nothing refers to.",
    .details = "It is safe beside running servers and runs.",
    .flags = flags,
    .options_size = sizeof(struct gc_options),
    .json_help = "Print what was freed as a line of JSON.",
    .needs = NEEDS_IDENTITY,
    .run = run_gc,
};
