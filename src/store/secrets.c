#include "store/secrets.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/fiber.h"
#include "base/file.h"
#include "base/log.h"
#include "base/redaction.h"
#include "base/settings_keys.h"
#include "base/text.h"
#include "store/cloud/secret_managers.h"

#define LARGEST_SECRET (64 * KIB)

struct source {
    const char *prefix;
    bool is_remote;
    /* Blocks. The caller frees the value. */
    char *(*read)(const struct settings *settings, const char *place, struct error *err);
};

struct named_secret {
    char *name;
    const char *reference;
    const struct source *source;
    _Atomic(char *) value; /* NULL until it has been read. */
};

static struct {
    const struct settings *settings;
    struct named_secret *items;
    size_t count;
} table;

/* It is held while a cloud is asked, which may itself need secrets. */
static pthread_mutex_t fetch_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static char *read_from_environment(const struct settings *settings, const char *name, struct error *err)
{
    (void)settings;
    if (!getenv(name))
        error_fill(err, ERROR_INPUT, "the variable %s is not set", name);
    return copy_string(getenv(name));
}

static char *read_from_file(const struct settings *settings, const char *place, struct error *err)
{
    AUTO_FREE char *path = starts_with(place, "~/") ? in_user_home(place + 2) : NULL;
    AUTO_BUFFER struct buffer text = {0};

    (void)settings;
    if (read_file(AT_FDCWD, path ? path : place, LARGEST_SECRET, &text, err) < 0 ||
        text_decode(&text, place, err) < 0) {
        error_blame(err, ERROR_INPUT);
        return NULL;
    }
    return copy_trimmed(buffer_string(&text));
}

static const struct source sources[] = {
    {"env:", false, read_from_environment},
    {"file:", false, read_from_file},
    {"aws:", true, aws_secret_read},
    {"gcp:", true, google_secret_read},
};

static int read_secret(struct named_secret *secret, struct error *err)
{
    const char *place = secret->reference + strlen(secret->source->prefix);
    AUTO_FREE char *value = secret->source->read(table.settings, place, err);

    if (value && !*value)
        error_fill(err, ERROR_INPUT, "it is empty");
    if (!value || !*value)
        return error_wrap(err, "the secret %s (%s)", secret->name, secret->reference);
    redaction_add(secret->name, value);
    secret->value = take_pointer(&value);
    return 0;
}

static int read_unless_known(void *argument, struct error *err)
{
    struct named_secret *secret = argument;

    pthread_mutex_lock(&fetch_lock);

    int result = secret->value ? 0 : read_secret(secret, err);

    pthread_mutex_unlock(&fetch_lock);
    return result;
}

void secrets_open(const struct settings *settings)
{
    table.settings = settings;
    for (size_t i = 0; i < settings->secrets.count; i++) {
        const char *entry = settings->secrets.items[i];
        const struct source *source = sources;
        struct error ignored;

        while (source < sources + COUNT_OF(sources) - 1 &&
               !starts_with(strchr(entry, '=') + 1, source->prefix))
            source++;
        table.items = grow_array(table.items, table.count, sizeof *table.items);

        struct named_secret *secret = &table.items[table.count++];

        secret->name = copy_bytes(entry, strcspn(entry, "="));
        secret->reference = strchr(entry, '=') + 1;
        secret->source = source;
        /* These are hidden even if nothing asks for them. One that is missing matters only if something does.
         */
        if (!source->is_remote)
            read_secret(secret, &ignored);
    }
}

void secrets_close(void)
{
    for (size_t i = 0; i < table.count; i++) {
        free(table.items[i].name);
        free(table.items[i].value);
    }
    free(take_pointer(&table.items));
    table.count = 0;
}

static struct named_secret *find_secret(const char *name)
{
    for (size_t i = 0; i < table.count; i++) {
        if (strcmp(table.items[i].name, name) == 0)
            return &table.items[i];
    }
    return NULL;
}

bool secret_is_in_cloud(const char *name)
{
    const struct named_secret *secret = find_secret(name);

    return secret && secret->source->is_remote;
}

bool secret_is_named(const char *name)
{
    return find_secret(name) != NULL;
}

int secret_or_variable(const char *name, const char **value, struct error *err)
{
    struct named_secret *secret = find_secret(name);

    *value = secret ? NULL : getenv(name);
    if (!secret)
        return 0;
    if (!secret->value && fiber_offload_long(read_unless_known, secret, err) < 0)
        return -1;
    *value = secret->value;
    if (strlen(*value) < SHORTEST_REDACTED)
        log_warning(
            "the secret %s has fewer than %d characters, so it is not hidden in logs and trajectories", name,
            SHORTEST_REDACTED);
    return 0;
}
