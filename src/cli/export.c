/* The commands of the group `export` that write episodes. commands.c lists the whole group. */
#include "cli/command.h"
#include "episode/atif.h"
#include "rollout/journal.h"

static int export_episode(struct catalog *catalog, const char *id, struct error *err)
{
    AUTO(episode_free) struct episode episode = {0};
    AUTO_BUFFER struct buffer line = {0};

    if (journal_read_episode(catalog, id, &episode, err) < 0)
        return -1;

    AUTO_JSON json_t *document = atif_from_episode(&episode);

    json_write(&line, document);
    buffer_append_string(&line, "\n");
    return command_print(&line, err);
}

static int export_atif(struct invocation *call, struct error *err)
{
    struct catalog *catalog = command_open_catalog(call, err);
    int result = catalog ? 0 : -1;

    for (size_t i = 0; result == 0 && i < call->arguments.count; i++)
        result = export_episode(catalog, call->arguments.items[i], err);
    if (catalog)
        catalog_close(catalog);
    return result;
}

const struct command export_atif_command = {
    .name = "export atif",
    .arguments = "EPISODE...",
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .summary = "Write episodes in Harbor's trajectory format.",
    .needs = NEEDS_SETTINGS,
    .run = export_atif,
};
