#include "base/settings.h"

#include <libgen.h>
#include <linux/magic.h>
#include <pwd.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/settings_keys.h"
#include "base/text.h"

#define BCACHEFS_MAGIC 0xca451a4e

static const struct settings defaults = {
    .file_size = 16 * MIB,
    .nesting_depth = 128,
    .body_size = 64 * MIB,
    .header_size = 64 * KIB,
    .output_size = 1 * MIB,
    .bundle_size = 2 * GIB,
    .bundle_files = 200000,
    .limits = {.memory = 2 * GIB, .disk = 10 * GIB, .processes = 1024},
    .build_limits = {.memory = 8 * GIB, .disk = 50 * GIB, .processes = 4096},
    .use_cgroups = true,
    .criu_seconds = 120,
    .network.connections = 256,
    .parallel_fetches = 4,
    .largest_version = 1 * GIB,
    .version_days = 30,
    .store = {.part_size = 16 * MIB, .metadata = true, .retry_seconds = 60},
    .cluster = {.min_nodes = 1,
                .max_nodes = 256,
                .copy_size = 1 * GIB,
                .wait_seconds = 600,
                .idle_seconds = 60,
                .silence_seconds = 60},
    .judge.record_size = 256 * KIB,
    .serve = {.worlds = 16384,
              .queue_length = 1024,
              .queue_seconds = 30,
              .lease_seconds = 600,
              .drain_seconds = 30,
              .repeat_seconds = 10},
    .world = {.call_instructions = 500000000,
              .call_memory = 64 * MIB,
              .call_seconds = 10,
              .data_size = 1 * GIB,
              .log_size = 1 * GIB,
              .turn_firings = 100000},
};

/* An empty variable counts as unset. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && value[0] ? value : NULL;
}

char *in_user_home(const char *path)
{
    const char *home = variable("HOME");
    const struct passwd *account = home ? NULL : getpwuid(geteuid());

    if (account)
        home = account->pw_dir;
    return home ? format_string("%s/%s", home, path) : NULL;
}

/* The XDG specification has a relative path ignored. */
static char *xdg_path(const char *name, const char *fallback, const char *path)
{
    const char *base = variable(name);

    if (base && base[0] == '/')
        return format_string("%s/%s", base, path);

    AUTO_FREE char *relative = format_string("%s/%s", fallback, path);

    return in_user_home(relative);
}

static int read_settings_file(struct settings *settings, const char *path, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    if (read_file(AT_FDCWD, path, defaults.file_size, &text, err) < 0 || text_decode(&text, path, err) < 0)
        return error_blame(err, ERROR_INPUT);

    struct toml_value *root = toml_parse(buffer_string(&text), path, defaults.nesting_depth, err);
    int result = root ? toml_read_table(root, settings_keys, settings, err) : -1;

    toml_free(root);
    settings->text = buffer_take(&text);
    return result;
}

static int find_and_read_file(struct settings *settings, const char *path, struct error *err)
{
    if (!path)
        path = variable("ROLLCAGE_CONFIG");
    if (path)
        return read_settings_file(settings, path, err);

    AUTO_FREE char *usual = xdg_path("XDG_CONFIG_HOME", ".config", "rollcage/config.toml");

    return usual && access(usual, F_OK) == 0 ? read_settings_file(settings, usual, err) : 0;
}

/* Replaces `*path` with an absolute one that has no final slash. */
static int make_absolute(char **path, struct error *err)
{
    if (**path != '/') {
        AUTO_FREE char *relative = take_pointer(path);
        AUTO_FREE char *current = getcwd(NULL, 0);

        if (!current)
            return error_errno(err, "cannot tell where %s is", relative);
        *path = format_string("%s/%s", current, relative);
    }
    for (size_t length = strlen(*path); length > 1 && (*path)[length - 1] == '/'; length--)
        (*path)[length - 1] = '\0';
    return 0;
}

static int choose_home(struct settings *settings, struct error *err)
{
    const char *given = variable("ROLLCAGE_HOME");

    settings->home = given ? copy_string(given) : xdg_path("XDG_STATE_HOME", ".local/state", "rollcage");
    if (!settings->home)
        return error_set(err, ERROR_INPUT, "this user has no home folder; set ROLLCAGE_HOME");
    return make_absolute(&settings->home, err);
}

/* Whether an overlay's upper layer could be made at `path`, judging by the nearest folder that exists. */
bool can_hold_upper_layer(const char *path)
{
    static const uint32_t suitable[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                        F2FS_SUPER_MAGIC, BCACHEFS_MAGIC,  TMPFS_MAGIC};
    AUTO_FREE char *copy = copy_string(path);
    char *existing = copy;
    struct statfs system;

    for (; statfs(existing, &system) < 0; existing = dirname(existing)) {
        if (errno != ENOENT || strcmp(existing, "/") == 0)
            return false;
    }
    for (size_t i = 0; i < COUNT_OF(suitable); i++) {
        if ((uint32_t)system.f_type == suitable[i])
            return access(existing, W_OK) == 0 || errno != EROFS;
    }
    return false;
}

static int choose_scratch(struct settings *settings, struct error *err)
{
    const char *given = variable("ROLLCAGE_SCRATCH");

    if (given) {
        free(settings->scratch);
        settings->scratch = copy_string(given);
    }
    if (settings->scratch)
        return make_absolute(&settings->scratch, err);

    AUTO_STRINGS struct string_list candidates = {0};
    size_t chosen = 0;

    string_list_addf(&candidates, "%s/scratch", settings->home);
    string_list_addf(&candidates, "/var/tmp/rollcage-%u", geteuid());
    string_list_addf(&candidates, "/dev/shm/rollcage-%u", geteuid());
    while (chosen < candidates.count && !can_hold_upper_layer(candidates.items[chosen]))
        chosen++;

    /* With no good one, commands that start no sandbox still work, and the kernel has the last word on the
     * rest. */
    settings->scratch = copy_string(candidates.items[chosen < candidates.count ? chosen : 0]);
    return 0;
}

static int choose_offline(struct settings *settings, struct error *err)
{
    const char *given = variable("ROLLCAGE_OFFLINE");

    if (!given)
        return 0;
    settings->offline = strcmp(given, "1") == 0 || strcasecmp(given, "true") == 0;
    if (!settings->offline && strcmp(given, "0") != 0 && strcasecmp(given, "false") != 0)
        return error_set(err, ERROR_INPUT, "ROLLCAGE_OFFLINE must be 1 or 0, not \"%s\"", given);
    return 0;
}

int settings_load(struct settings *settings, const char *path, struct error *err)
{
    *settings = defaults;
    if (find_and_read_file(settings, path, err) < 0 || choose_home(settings, err) < 0 ||
        choose_scratch(settings, err) < 0 || choose_offline(settings, err) < 0) {
        settings_free(settings);
        return -1;
    }
    return 0;
}

/* Anyone may have put something at a path in a folder such as /var/tmp. */
static bool is_link_in_shared_folder(const char *path)
{
    AUTO_FREE char *copy = copy_string(path);
    struct stat status;

    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode) && stat(dirname(copy), &status) == 0 &&
           (status.st_mode & S_IWOTH);
}

static const char *scratch_flaw(const char *path)
{
    struct stat status;

    if (is_link_in_shared_folder(path))
        return "is a link in a folder that all users share";
    if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        return "is not a folder";
    if (status.st_uid != geteuid())
        return "belongs to another user";
    return status.st_mode & S_IWOTH ? "can be written by all users" : NULL;
}

int settings_make_folders(const struct settings *settings, struct error *err)
{
    if (make_folders(AT_FDCWD, settings->home, 0700, err) < 0)
        return error_wrap(err, "the home folder (ROLLCAGE_HOME)");
    if (make_folders(AT_FDCWD, settings->scratch, 0700, err) < 0)
        return error_wrap(err, "the scratch folder (ROLLCAGE_SCRATCH)");

    const char *flaw = scratch_flaw(settings->scratch);

    if (flaw)
        return error_set(err, ERROR_INPUT,
                         "the scratch folder %s %s; set ROLLCAGE_SCRATCH to a folder of your own",
                         settings->scratch, flaw);
    return 0;
}

static void free_providers(struct provider_settings *providers)
{
    free(providers->vm.kernel);
    free(providers->vm.modules);
    free(providers->vm.qemu);
    free(providers->vm.accelerator);
    free(providers->docker.socket);
    free(providers->e2b.api_url);
    free(providers->e2b.sandbox_url);
    free(providers->e2b.template);
    string_list_free(&providers->e2b.templates);
    for (size_t i = 0; i < providers->program_count; i++) {
        free(providers->programs[i].name);
        string_list_free(&providers->programs[i].command);
        free(providers->programs[i].options);
    }
    free(providers->programs);
}

void settings_free(struct settings *settings)
{
    free(settings->home);
    free(settings->shared_folder);
    string_list_free(&settings->substitutes);
    string_list_free(&settings->trusted_registries);
    string_list_free(&settings->plain_registries);
    free(settings->registry_mirror);
    free(settings->harbor_registry);
    free(settings->scratch);
    free(settings->criu);
    free(settings->provider);
    free_providers(&settings->providers);
    string_list_free(&settings->allow_env);
    string_list_free(&settings->network.allow_private);
    string_list_free(&settings->network.hosts);
    free(settings->network.ca_bundle);
    string_list_free(&settings->serve.allowed_hosts);
    string_list_free(&settings->serve.allowed_origins);
    free(settings->serve.ports_host);
    free(settings->store.objects);
    free(settings->store.endpoint);
    free(settings->store.region);
    free(settings->store.profile);
    free(settings->store.addressing);
    string_list_free(&settings->secrets);
    free(settings->text);
    free(settings->cluster.address);
    string_list_free(&settings->cluster.resources);
    string_list_free(&settings->cluster.pass_env);
    free(settings->judge.model);
    free(settings->judge.base_url);
    free(settings->judge.api);
    free(settings->judge.extra_body);
    *settings = (struct settings){0};
}
