/* rollcage image pull, import, list and rm. Nothing else runs meanwhile, so they may block the loop. */
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/image.h"
#include "cli/interrupt.h"
#include "cli/store.h"
#include "image/image.h"
#include "image/manage.h"
#include "image/pull.h"
#include "store/catalog.h"

/* "sha256:" and twelve digits. */
#define SHORT_DIGEST 19
/* Up to the minutes. */
#define SHORT_TIMESTAMP 16

struct import_options {
    struct string_list env;
    const char *workdir;
    const char *user;
};

static const struct parameter import_flags[] = {
    {.name = "env",
     .type = PARAMETER_LIST,
     .offset = offsetof(struct import_options, env),
     .placeholder = "NAME=VALUE",
     .help = "A variable for every command, like a Dockerfile's ENV. May be repeated."},
    {.name = "workdir",
     .type = PARAMETER_TEXT,
     .offset = offsetof(struct import_options, workdir),
     .placeholder = "DIR",
     .help = "Where commands start, like WORKDIR."},
    {.name = "user",
     .type = PARAMETER_TEXT,
     .offset = offsetof(struct import_options, user),
     .placeholder = "USER[:GROUP]",
     .help = "Who runs commands, by name or number, like USER."},
    {0},
};

static void close_catalog(struct catalog **catalog)
{
    catalog_close(*catalog);
}

static struct catalog *open_catalog(const struct settings *settings, struct error *err)
{
    return settings_make_folders(settings, err) < 0 ? NULL : catalog_open(settings->home, err);
}

/* An OCI configuration is JSON, which holds no other encoding. */
static bool is_utf8(const char *text)
{
    return utf8_valid_prefix(text, strlen(text)) == strlen(text);
}

static bool is_user(const char *text)
{
    const char *colon = strchr(text, ':');

    return *text && !strpbrk(text, " \t\r\n") && colon != text &&
           (!colon || (colon[1] && !strchr(colon + 1, ':')));
}

static int read_config(const struct import_options *options, struct image_config *config, struct error *err)
{
    for (size_t i = 0; i < options->env.count; i++) {
        const char *entry = options->env.items[i];

        if (entry[0] == '=' || !strchr(entry, '=') || !is_utf8(entry))
            return error_set(err, ERROR_INPUT, "--env: expected NAME=VALUE in UTF-8, not \"%s\"", entry);
    }
    if (options->workdir && (options->workdir[0] != '/' || !is_utf8(options->workdir)))
        return error_set(err, ERROR_INPUT, "--workdir: expected an absolute path in UTF-8, not \"%s\"",
                         options->workdir);
    if (options->user && (!is_user(options->user) || !is_utf8(options->user)))
        return error_set(err, ERROR_INPUT, "--user: expected USER or USER:GROUP, not \"%s\"", options->user);
    environment_merge(&config->env, &options->env);
    config->workdir = copy_string(options->workdir);
    config->user = copy_string(options->user);
    return 0;
}

static uint64_t stored_size(const struct image_record *record)
{
    uint64_t size = 0;

    for (size_t i = 0; i < record->layer_count; i++)
        size += record->layers[i].size;
    return size;
}

static json_t *describe_healthcheck(const struct image_healthcheck *check)
{
    if (check->test.count == 0 || strcmp(check->test.items[0], "NONE") == 0)
        return json_null();
    return json_pack("{s:o, s:f, s:f, s:f, s:I}", "test", json_from_strings(&check->test), "interval",
                     (double)check->interval / 1e9, "timeout", (double)check->timeout / 1e9, "start_period",
                     (double)check->start_period / 1e9, "retries", (json_int_t)check->retries);
}

static void add_json_line(void *text, const struct image_record *record)
{
    char created[TIMESTAMP_SIZE];

    clock_format(record->created_at, created);

    AUTO_JSON json_t *line =
        json_pack("{s:o, s:o, s:I, s:s, s:o, s:o, s:o}", "name", json_from_text(record->name), "digest",
                  json_from_text(record->digest), "size", (json_int_t)stored_size(record), "created", created,
                  "env", json_from_strings(&record->config.env), "workdir",
                  json_from_text(record->config.workdir), "user", json_from_text(record->config.user));

    json_object_set_new(line, "entrypoint", json_from_strings(&record->config.entrypoint));
    json_object_set_new(line, "cmd", json_from_strings(&record->config.cmd));
    json_object_set_new(line, "healthcheck", describe_healthcheck(&record->config.healthcheck));
    json_write(text, line);
    buffer_append_string(text, "\n");
}

int print_stored_image(const struct invocation *call, const struct image_record *record, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (call->json)
        add_json_line(&text, record);
    else
        buffer_printf(&text, "%s %s\n", record->name, record->digest);
    return command_print(&text, err);
}

struct pulling {
    const struct invocation *call;
    struct image_store *store;
    const char *name;
    int status;
};

static int pull_one(struct image_store *store, void *argument, struct error *err)
{
    const struct pulling *pulling = argument;
    AUTO_RECORD struct image_record record = {0};
    struct pull_request request = {
        .cache = image_store_cache(store),
        .catalog = image_store_catalog(store),
        .name = pulling->name,
        .named_by_user = true,
        .show_progress = true,
    };

    return image_pull(&request, &record, err) < 0 ? -1 : print_stored_image(pulling->call, &record, err);
}

static void pull_each(void *argument)
{
    struct pulling *pulling = argument;
    const struct string_list *names = &pulling->call->arguments;
    struct error err;

    for (size_t i = 0; i < names->count && !interrupt_received(); i++) {
        pulling->name = names->items[i];
        if (image_store_job(pulling->store, pull_one, pulling, &err) == 0 || err.kind == ERROR_CANCELLED)
            continue;
        log_line("%s", err.message);
        pulling->status = MAX(pulling->status, err.kind == ERROR_INPUT ? EXIT_BAD_INPUT : EXIT_FAILURE);
    }
}

static int pull_images(struct invocation *call, struct error *err)
{
    AUTO(close_catalog) struct catalog *catalog = open_catalog(&call->settings, err);
    struct pulling pulling = {.call = call};

    pulling.store = catalog ? image_store_open(&call->settings, &call->identity, catalog, err) : NULL;
    if (!pulling.store)
        return -1;

    int signal_number = interrupt_guard(pull_each, &pulling);

    image_store_close(pulling.store);
    return signal_number == 0 ? pulling.status : EXIT_SIGNAL_BASE + signal_number;
}

static int import_image(struct invocation *call, struct error *err)
{
    struct layer_cache cache = {.settings = &call->settings, .identity = &call->identity};
    AUTO_RECORD struct image_record record = {.name = copy_string(call->arguments.items[0])};

    if (read_config(call->options, &record.config, err) < 0)
        return -1;

    AUTO(close_catalog) struct catalog *catalog = open_catalog(&call->settings, err);

    if (!catalog || image_import(&cache, catalog, call->arguments.items[1], &record, err) < 0)
        return -1;
    return print_stored_image(call, &record, err);
}

struct table {
    struct string_list names;
    struct string_list rests; /* The other columns, whose widths are fixed. */
};

static void add_table_row(void *argument, const struct image_record *record)
{
    struct table *table = argument;
    char created[TIMESTAMP_SIZE];

    clock_format(record->created_at, created);
    string_list_add(&table->names, record->name);
    string_list_addf(&table->rests, "%.*s  %8.1f MiB  %.*sZ", SHORT_DIGEST, record->digest,
                     (double)stored_size(record) / MIB, SHORT_TIMESTAMP, created);
}

static int format_table(struct catalog *catalog, struct buffer *text, struct error *err)
{
    struct table table = {0};
    size_t width = 0;

    string_list_add(&table.names, "NAME");
    string_list_addf(&table.rests, "%-*s  %12s  CREATED", SHORT_DIGEST, "DIGEST", "SIZE");

    int result = image_record_each(catalog, add_table_row, &table, err);

    for (size_t i = 0; i < table.names.count; i++)
        width = MAX(width, strlen(table.names.items[i]));
    for (size_t i = 0; i < table.names.count; i++)
        buffer_printf(text, "%-*s  %s\n", (int)width, table.names.items[i], table.rests.items[i]);
    string_list_free(&table.names);
    string_list_free(&table.rests);
    return result;
}

static int list_images(struct invocation *call, struct error *err)
{
    AUTO(close_catalog) struct catalog *catalog = open_catalog(&call->settings, err);
    AUTO_BUFFER struct buffer text = {0};

    if (!catalog)
        return -1;
    if ((call->json ? image_record_each(catalog, add_json_line, &text, err)
                    : format_table(catalog, &text, err)) < 0)
        return -1;
    return command_print(&text, err);
}

struct remove_options {
    bool store;
};

static const struct parameter remove_flags[] = {
    {.name = "store",
     .offset = offsetof(struct remove_options, store),
     .help = "Remove them from the store too."},
    {0},
};

static int remove_images(struct invocation *call, struct error *err)
{
    const struct remove_options *options = call->options;

    if (options->store && command_needs_store(err) < 0)
        return -1;

    struct layer_cache cache = {.settings = &call->settings, .identity = &call->identity};
    AUTO(close_catalog) struct catalog *catalog = open_catalog(&call->settings, err);

    return catalog ? image_remove(&cache, catalog, &call->arguments, options->store, err) : -1;
}

const struct command image_pull_command = {
    .name = "image pull",
    .arguments = "NAME...",
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .summary = "Fetch images from their registries.",
    .details =
        "Logins come from Docker's config.json. An image of the same name is replaced, unless the pull "
        "fails. A pull that was stopped carries on where it left off.",
    .json_help = "Print each image as one line of JSON.",
    .needs = NEEDS_IDENTITY,
    .run = pull_images,
};

const struct command image_import_command = {
    .name = "image import",
    .arguments = "NAME DIR|TAR",
    .least_arguments = 2,
    .most_arguments = 2,
    .summary = "Store a root file system or a saved image.",
    .details = "A saved image is what `docker save` writes, or an OCI layout. TAR may be compressed, or - "
               "for standard input. A task finds the image by its docker_image. An "
               "image of the same name is replaced, unless the import fails.",
    .flags = import_flags,
    .options_size = sizeof(struct import_options),
    .json_help = "Print the image as one line of JSON.",
    .needs = NEEDS_IDENTITY,
    .run = import_image,
};

const struct command image_list_command = {
    .name = "image list",
    .summary = "List the stored images.",
    .details = "The built-in image `host` is always there, and is not listed.",
    .json_help = "Print one line of JSON for each image.",
    .needs = NEEDS_SETTINGS,
    .run = list_images,
};

const struct command image_rm_command = {
    .name = "image rm",
    .arguments = "NAME...",
    .least_arguments = 1,
    .most_arguments = ANY_NUMBER,
    .summary = "Remove images and free their space.",
    .details = "A run that is using an image goes on with it. The next import or removal frees that space.",
    .flags = remove_flags,
    .options_size = sizeof(struct remove_options),
    .needs = NEEDS_IDENTITY,
    .run = remove_images,
};
