#include "cli/store.h"

#include <inttypes.h>
#include <signal.h>

#include "base/log.h"
#include "rollout/journal_fetch.h"
#include "service/backlog.h"
#include "store/bucket/records.h"
#include "store/bucket/unsent.h"

struct send_options {
    bool all;
};

int command_needs_store(struct error *err)
{
    return bucket_is_set()
               ? 0
               : error_set(err, ERROR_INPUT, "there is no store; set store.objects in config.toml");
}

int command_finish_sending(int status)
{
    uint64_t sent = 0;
    struct error err;

    if (!unsent_were_added())
        return status;
    /* This can take long, and stopping it loses nothing. */
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    if (backlog_send(&sent, &err) == 0)
        return status;
    log_line("%s", err.message);
    return status == EXIT_SUCCESS ? EXIT_FAILURE : status;
}

static int print_count(const struct invocation *call, const char *verb, const char *noun, uint64_t count,
                       struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (call->json)
        buffer_printf(&text, "{\"%ss\":%" PRIu64 "}\n", noun, count);
    else
        buffer_printf(&text, "%s %" PRIu64 " %s%s\n", verb, count, noun, count == 1 ? "" : "s");
    return command_print(&text, err);
}

static int run_send(struct invocation *call, struct error *err)
{
    const struct send_options *options = call->options;
    uint64_t sent = 0;

    if (command_needs_store(err) < 0 || settings_make_folders(&call->settings, err) < 0)
        return -1;
    if (options->all)
        bucket_distrust();
    if ((options->all && backlog_add_everything(err) < 0) || backlog_send(&sent, err) < 0)
        return -1;
    return print_count(call, "sent", "record", sent, err);
}

static int fetch_runs(struct catalog *catalog, const struct string_list *prefixes, uint64_t *count,
                      struct error *err)
{
    for (size_t i = 0; i < prefixes->count; i++) {
        if (journal_fetch_run(catalog, prefixes->items[i], count, err) < 0)
            return -1;
    }
    return prefixes->count > 0 ? 0 : journal_fetch_all(catalog, count, err);
}

static int run_fetch(struct invocation *call, struct error *err)
{
    struct catalog *catalog = command_needs_store(err) < 0 ? NULL : command_open_catalog(call, err);
    uint64_t count = 0;
    int result = catalog ? fetch_runs(catalog, &call->arguments, &count, err) : -1;

    catalog_close(catalog);
    return result < 0 ? -1 : print_count(call, "fetched", "episode", count, err);
}

static const struct parameter send_flags[] = {
    {.name = "all",
     .offset = offsetof(struct send_options, all),
     .help =
         "Send all that the home has, in place of what the store has. This fills a new store, and mends a "
         "damaged one."},
    {0},
};

const struct command store_send_command = {
    .name = "store send",
    .summary = "Send the store what an outage or a crash kept from it.",
    .flags = send_flags,
    .options_size = sizeof(struct send_options),
    .json_help = "Print how many records were sent, as a line of JSON.",
    .needs = NEEDS_SETTINGS,
    .run = run_send,
};

const struct command store_fetch_command = {
    .name = "store fetch",
    .arguments = "[RUN...]",
    .most_arguments = ANY_NUMBER,
    .summary = "Bring runs from the store into this home.",
    .details =
        "With no RUN it brings all of them, for `rollcage runs` and `rollcage view`. A command that is "
        "given an id fetches what it needs by itself.",
    .json_help = "Print how many episodes were fetched, as a line of JSON.",
    .needs = NEEDS_SETTINGS,
    .run = run_fetch,
};
