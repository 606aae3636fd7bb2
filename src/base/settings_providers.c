/* [providers] in config.toml: a table for each built-in provider, and for any that is a program. */
#include "base/json.h"
#include "base/settings.h"
#include "base/settings_keys.h"
#include "base/toml_json.h"

#define FIELD(name) offsetof(struct provider_settings, name)

static int read_accelerator(const struct toml_value *value, void *field, struct error *err)
{
    if (settings_read_text(value, field, err) < 0)
        return -1;
    if (strcmp(value->string, "kvm") != 0 && strcmp(value->string, "tcg") != 0)
        return toml_fail(value, err, "must be \"kvm\", or \"tcg\" for software emulation");
    return 0;
}

static int read_templates(const struct toml_value *table, void *field, struct error *err)
{
    if (toml_expect(table, TOML_TABLE, "a table of images and their templates", err) < 0)
        return -1;
    for (const struct toml_value *item = table->items; item < table->items + table->count; item++) {
        const char *template;

        if (item->type == TOML_TABLE)
            return toml_fail(item, err, "put a name that holds a dot in quotes");
        if (toml_read_string(item, &template, err) < 0)
            return -1;
        environment_set(field, item->key, template);
    }
    return 0;
}

static const struct toml_key vm_keys[] = {
    {"kernel", settings_read_folder_path, FIELD(vm.kernel), NULL},
    {"modules", settings_read_folder_path, FIELD(vm.modules), NULL},
    {"qemu", settings_read_folder_path, FIELD(vm.qemu), NULL},
    {"accelerator", read_accelerator, FIELD(vm.accelerator), NULL},
    {0},
};

static const struct toml_key docker_keys[] = {
    {"socket", settings_read_folder_path, FIELD(docker.socket), NULL},
    {0},
};

static const struct toml_key e2b_keys[] = {
    {"api_url", settings_read_url, FIELD(e2b.api_url), NULL},
    {"sandbox_url", settings_read_url, FIELD(e2b.sandbox_url), NULL},
    {"template", settings_read_text, FIELD(e2b.template), NULL},
    {"templates", read_templates, FIELD(e2b.templates), NULL},
    {0},
};

static const struct toml_key built_in[] = {
    {.name = "vm", .keys = vm_keys},
    {.name = "docker", .keys = docker_keys},
    {.name = "e2b", .keys = e2b_keys},
};

static int read_program(const struct toml_value *table, struct program_settings *program, struct error *err)
{
    const struct toml_value *command = toml_get(table, "command");

    program->name = copy_string(table->key);
    if (toml_expect(table, TOML_TABLE, "a table", err) < 0 ||
        (command && toml_read_strings(command, &program->command, err) < 0))
        return -1;
    if (command && program->command.count == 0)
        return toml_fail(command, err, "must name a program");

    AUTO_JSON json_t *options = toml_to_json(table, err);

    if (!options)
        return -1;
    json_object_del(options, "command");
    program->options = json_to_string(options);
    return 0;
}

static int read_provider(const struct toml_value *table, struct provider_settings *providers,
                         struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(built_in); i++) {
        if (strcmp(table->key, built_in[i].name) == 0)
            return toml_read_table(table, built_in[i].keys, providers, err);
    }
    if (strcmp(table->key, "native") == 0)
        return toml_fail(table, err, "has its settings under [sandbox]");
    providers->programs =
        grow_array(providers->programs, providers->program_count, sizeof *providers->programs);
    return read_program(table, &providers->programs[providers->program_count++], err);
}

int settings_read_providers(const struct toml_value *value, void *field, struct error *err)
{
    if (toml_expect(value, TOML_TABLE, "a table", err) < 0)
        return -1;
    for (size_t i = 0; i < value->count; i++) {
        if (read_provider(&value->items[i], field, err) < 0)
            return -1;
    }
    return 0;
}
