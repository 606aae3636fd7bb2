#include "world/outside/server_plan.h"

#include <string.h>

#include "base/path.h"
#include "base/text.h"
#include "base/toml_json.h"
#include "sandbox/declared.h"

#define HTTP_PORT 8000
#define AGENTENV_PORT 18765
#define MOST_MEGABYTES (1ULL << 40)

static int read_protocol(const struct toml_value *value, void *field, struct error *err)
{
    static const char *const names[] = {
        [PROTOCOL_STDIO] = "stdio", [PROTOCOL_HTTP] = "http", [PROTOCOL_AGENTENV] = "agentenv"};

    for (size_t i = 0; value->type == TOML_STRING && i < COUNT_OF(names); i++) {
        if (strcmp(value->string, names[i]) == 0) {
            *(enum server_protocol *)field = (enum server_protocol)i;
            return 0;
        }
    }
    return toml_fail(value, err, "must be \"stdio\", \"http\" or \"agentenv\"");
}

static int read_command(const struct toml_value *value, void *field, struct error *err)
{
    if (value->type != TOML_ARRAY || value->count == 0)
        return toml_fail(value, err, "must be a list of words, such as [\"python3\", \"server.py\"]");
    for (size_t i = 0; i < value->count; i++) {
        if (toml_expect(&value->items[i], TOML_STRING, "a string", err) < 0)
            return -1;
        string_list_add(field, value->items[i].string);
    }
    return 0;
}

static int read_port(const struct toml_value *value, void *field, struct error *err)
{
    if (value->type != TOML_INTEGER || value->integer < 1 || value->integer > UINT16_MAX)
        return toml_fail(value, err, "must be a number from 1 to 65535");
    *(uint16_t *)field = (uint16_t)value->integer;
    return 0;
}

static int read_absolute(const struct toml_value *value, void *field, struct error *err)
{
    if (toml_read_string(value, field, err) < 0)
        return -1;
    return value->string[0] == '/' ? 0 : toml_fail(value, err, "must start with \"/\"");
}

static int read_folder(const struct toml_value *value, void *field, struct error *err)
{
    if (read_absolute(value, field, err) < 0)
        return -1;

    AUTO_FREE char *plain = path_absolute("/", value->string);

    if (strcmp(plain, "/") == 0)
        return toml_fail(value, err, "must be a folder below \"/\"");
    return strcmp(plain, value->string) == 0 ? 0 : toml_fail(value, err, "write it as \"%s\"", plain);
}

static int read_seconds(const struct toml_value *value, void *field, struct error *err)
{
    if (toml_read_number(value, field, err) < 0)
        return -1;
    return value->real > 0 ? 0 : toml_fail(value, err, "must be above 0 seconds");
}

static int read_megabytes(const struct toml_value *value, void *field, struct error *err)
{
    uint64_t megabytes;

    if (toml_read_count(value, &megabytes, err) < 0)
        return -1;
    if (megabytes > MOST_MEGABYTES)
        return toml_fail(value, err, "is too large");
    *(uint64_t *)field = megabytes * MIB;
    return 0;
}

static int check_table(const struct toml_value *value, void *field, struct error *err)
{
    (void)field;
    return toml_expect(value, TOML_TABLE, "a table", err);
}

#define FIELD(name) offsetof(struct outside_plan, name)

static const struct toml_key server_keys[] = {
    {"protocol", read_protocol, FIELD(protocol), NULL},
    {"command", read_command, FIELD(command), NULL},
    {"env", check_table, 0, NULL},
    {"settings", toml_read_object, FIELD(settings), NULL},
    {"hidden_tools", toml_read_strings, FIELD(hidden_tools), NULL},
    {"image", toml_read_string, FIELD(image), NULL},
    {"host_check", read_command, FIELD(host_check), NULL},
    {"port", read_port, FIELD(port), NULL},
    {"path", read_absolute, FIELD(path), NULL},
    {"user", toml_read_string, FIELD(user), NULL},
    {"workdir", read_absolute, FIELD(workdir), NULL},
    {"app_folder", read_folder, FIELD(app_folder), NULL},
    {"data_folder", read_folder, FIELD(data_folder), NULL},
    {"data_in_files", toml_read_boolean, FIELD(data_in_files), NULL},
    {"referee", toml_read_boolean, FIELD(is_referee), NULL},
    {"cpus", toml_read_amount, FIELD(limits.cpus), NULL},
    {"memory_mb", read_megabytes, FIELD(limits.memory), NULL},
    {"storage_mb", read_megabytes, FIELD(limits.disk), NULL},
    {"processes", toml_read_count, FIELD(limits.processes), NULL},
    {"network_mode", toml_read_anything, 0, NULL},
    {"allowed_hosts", toml_read_anything, 0, NULL},
    {"build_timeout_sec", read_seconds, FIELD(build_seconds), NULL},
    {"start_timeout_sec", read_seconds, FIELD(start_seconds), NULL},
    {"call_timeout_sec", read_seconds, FIELD(call_seconds), NULL},
    {"data_timeout_sec", read_seconds, FIELD(data_seconds), NULL},
    {0},
};

/* The server is started once with no instance, to list its tools, so the defaults must fill everything. */
static int check_placeholders(const struct toml_value *value, const struct string_list *words,
                              const struct outside_plan *plan, struct error *err)
{
    AUTO_STRINGS struct string_list expanded = {0};

    if (placeholders_expand(words, plan, plan->settings, &expanded, err) < 0)
        return toml_fail(value, err, "%s", err->message);
    return 0;
}

static int check_keys_agree(const struct toml_value *table, const struct outside_plan *plan,
                            struct error *err)
{
    const struct toml_value *port = toml_get(table, "port");
    const struct toml_value *address = port ? port : toml_get(table, "path");
    const struct toml_value *data_in_files = toml_get(table, "data_in_files");

    if (address && plan->protocol == PROTOCOL_STDIO)
        return toml_fail(address, err, "needs protocol = \"http\" or \"agentenv\"");
    if (data_in_files && plan->protocol != PROTOCOL_AGENTENV)
        return toml_fail(data_in_files, err, "needs protocol = \"agentenv\"");
    if (plan->host_check.count > 0 && plan->image)
        return toml_fail(toml_get(table, "host_check"), err, "has no use beside `image`; keep only one");
    if (plan->command.count == 0 && (plan->host_check.count > 0 || (!plan->image && !plan->has_dockerfile)))
        return toml_fail(table, err, "needs a command, such as [\"python3\", \"server.py\"]");
    if (check_placeholders(toml_get(table, "command"), &plan->command, plan, err) < 0 ||
        check_placeholders(toml_get(table, "host_check"), &plan->host_check, plan, err) < 0)
        return -1;
    return check_placeholders(toml_get(table, "env"), &plan->env, plan, err);
}

static int read_plan(const struct toml_value *table, const struct settings *settings,
                     struct outside_plan *plan, struct error *err)
{
    if (toml_read_table(table, server_keys, plan, err) < 0 ||
        declared_variables(toml_get(table, "env"), settings, &plan->env, err) < 0 ||
        declared_network(toml_get(table, "network_mode"), toml_get(table, "allowed_hosts"), &plan->network,
                         err) < 0)
        return -1;
    if (!plan->settings)
        plan->settings = json_object();
    if (!plan->port)
        plan->port = plan->protocol == PROTOCOL_AGENTENV ? AGENTENV_PORT : HTTP_PORT;
    return check_keys_agree(table, plan, err);
}

struct outside_plan *outside_plan_read(const struct toml_value *table, const struct app_plan *app,
                                       const struct settings *settings, struct error *err)
{
    struct outside_plan *plan = allocate(sizeof *plan);

    *plan = (struct outside_plan){
        .has_dockerfile = file_tree_find(&app->files, "Dockerfile") != NULL,
        .app_folder = "/srv/app",
        .data_folder = "/data",
        .limits = settings->limits,
        .build_seconds = 1800,
        .start_seconds = 60,
        .call_seconds = 60,
        .data_seconds = 600,
    };
    if (read_plan(table, settings, plan, err) == 0)
        return plan;
    outside_plan_free(plan);
    return NULL;
}

void outside_plan_free(struct outside_plan *plan)
{
    if (!plan)
        return;
    string_list_free(&plan->command);
    string_list_free(&plan->env);
    json_decref(plan->settings);
    string_list_free(&plan->hidden_tools);
    string_list_free(&plan->host_check);
    network_policy_free(&plan->network);
    free(plan);
}
