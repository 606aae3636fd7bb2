#include "store/bucket/backend.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "base/fiber.h"
#include "base/id.h"
#include "base/text.h"

#define KEY_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-./"
#define FIRST_PAUSE_SECONDS 0.1
#define LONGEST_PAUSE_SECONDS 5
#define PROBE_SECONDS 15
#define NAP_MICROSECONDS 10000
#define MOST_THREADS 32

static const struct bucket_backend *const backends[] = {&folder_bucket, &s3_bucket, &gcs_bucket};

const char *const bucket_folders[] = {"objects/", "images/",   "checkpoints/", "kept/", "resumes/",
                                      "runs/",    "outcomes/", "episodes/",    NULL};

static struct {
    const struct settings *settings;
    const struct bucket_backend *backend;
    char *name;
    char *prefix;
    atomic_bool is_hurried;

    pthread_mutex_t lock; /* For the rest. */
    bool is_down;
    deadline_t next_probe;
    struct error outage;
} bucket = {.lock = PTHREAD_MUTEX_INITIALIZER};

void bucket_open(const struct settings *settings)
{
    bucket.settings = settings;
    for (size_t i = 0; settings->store.objects && i < COUNT_OF(backends); i++) {
        if (starts_with(settings->store.objects, backends[i]->scheme))
            bucket.backend = backends[i];
    }
    if (!bucket.backend || bucket.backend == &folder_bucket)
        return;

    AUTO_FREE char *path = copy_string(settings->store.objects + strlen(bucket.backend->scheme));
    AUTO_BUFFER struct buffer prefix = {0};
    char *rest = path;

    bucket.name = copy_string(strsep(&rest, "/"));
    for (const char *part; (part = strsep(&rest, "/"));)
        buffer_printf(&prefix, *part ? "%s/" : "%s", part);
    bucket.prefix = buffer_take(&prefix);
}

const char *bucket_name(void)
{
    return bucket.name;
}

const char *bucket_prefix(void)
{
    return bucket.prefix;
}

void bucket_close(void)
{
    bucket.backend = NULL;
    free(take_pointer(&bucket.name));
    free(take_pointer(&bucket.prefix));
}

bool bucket_is_set(void)
{
    return bucket.backend != NULL;
}

const struct settings *bucket_settings(void)
{
    return bucket.settings;
}

void bucket_try_again(void)
{
    pthread_mutex_lock(&bucket.lock);
    bucket.next_probe = 0;
    pthread_mutex_unlock(&bucket.lock);
}

void bucket_hurry(void)
{
    bucket.is_hurried = true;
}

static deadline_t next_probe(void)
{
    return deadline_in(fmin(PROBE_SECONDS, bucket.settings->store.retry_seconds));
}

/* Returns the seconds for which a request may be retried, or -1 if it is not to be made. */
static double admit(struct error *err)
{
    double seconds = bucket.settings->store.retry_seconds;

    pthread_mutex_lock(&bucket.lock);
    if (bucket.is_down && clock_now() < bucket.next_probe) {
        *err = bucket.outage;
        seconds = -1;
    } else if (bucket.is_down) {
        bucket.next_probe = next_probe();
        seconds = 0;
    }
    pthread_mutex_unlock(&bucket.lock);
    return seconds;
}

/* `outage` is NULL if the bucket answered. */
static void note_state(const struct error *outage)
{
    pthread_mutex_lock(&bucket.lock);
    bucket.is_down = outage != NULL;
    if (outage) {
        bucket.outage = *outage;
        bucket.next_probe = next_probe();
    }
    pthread_mutex_unlock(&bucket.lock);
}

/* For between half of `seconds` and all, so that the nodes of a cluster do not come back in step. */
static void nap(double seconds, deadline_t latest)
{
    uint8_t share;

    random_bytes(&share, sizeof share);

    deadline_t end = deadline_first(deadline_in(seconds * (0.5 + share / 512.0)), latest);

    while (clock_now() < end && !fiber_offload_cancelled() && !bucket.is_hurried)
        usleep(NAP_MICROSECONDS);
}

int bucket_persist(int (*attempt)(void *argument, struct error *err), void *argument, struct error *err)
{
    double seconds = admit(err);
    double pause = FIRST_PAUSE_SECONDS;
    deadline_t deadline = 0;

    while (seconds >= 0) {
        int result = attempt(argument, err);

        if (result < 0 && fiber_offload_cancelled())
            return error_set(err, ERROR_CANCELLED, "cancelled");
        if (result >= 0 || err->code != EAGAIN) {
            note_state(NULL);
            return result;
        }
        /* From the first failure, since a large request may have taken long before that. */
        deadline = deadline ? deadline : deadline_in(seconds);
        if (clock_now() >= deadline || bucket.is_hurried) {
            note_state(err);
            break;
        }
        nap(pause, deadline);
        pause = fmin(2 * pause, LONGEST_PAUSE_SECONDS);
    }
    return -1;
}

static bool is_key(const char *key)
{
    return key[strspn(key, KEY_LETTERS)] == '\0' && !strchr("./", key[0]) && !strstr(key, "/.") &&
           !strstr(key, "//");
}

bool bucket_is_own_key(const char *key)
{
    const char *const *folder = bucket_folders;

    while (*folder && !starts_with(key, *folder))
        folder++;
    return *folder && is_key(key);
}

/* Whatever the cause, no task or command line is to blame. */
static int conclude(int result, const char *action, const char *key, struct error *err)
{
    if (result >= 0 || err->kind == ERROR_CANCELLED)
        return result;
    error_prefix(err, "cannot %s %s in the store %s", action, key, bucket.settings->store.objects);
    err->code = BUCKET_FAILED;
    return error_blame(err, ERROR_SYSTEM);
}

static int refuse_key(struct error *err)
{
    return error_set(err, ERROR_SYSTEM, "no key has such a name");
}

int bucket_put(const char *key, const struct bucket_body *body, struct error *err)
{
    return conclude(is_key(key) ? bucket.backend->put(key, body, err) : refuse_key(err), "write", key, err);
}

int bucket_get(const char *key, const struct bucket_sink *sink, struct error *err)
{
    return is_key(key) ? conclude(bucket.backend->get(key, sink, err), "read", key, err) : 0;
}

int bucket_find(const char *key, int64_t *written_at, struct error *err)
{
    return is_key(key) ? conclude(bucket.backend->find(key, written_at, err), "look for", key, err) : 0;
}

static int by_key(const void *one, const void *other)
{
    return strcmp(((const struct bucket_entry *)one)->key, ((const struct bucket_entry *)other)->key);
}

int bucket_list(const char *prefix, struct bucket_listing *listing, struct error *err)
{
    if (is_key(prefix) && conclude(bucket.backend->list(prefix, listing, err), "list", prefix, err) < 0)
        return -1;
    if (listing->count > 0)
        qsort(listing->entries, listing->count, sizeof *listing->entries, by_key);
    return 0;
}

int bucket_remove(const char *key, struct error *err)
{
    return is_key(key) ? conclude(bucket.backend->remove(key, err), "remove", key, err) : 0;
}

int bucket_remove_unfinished(int64_t before, struct error *err)
{
    int result = bucket.backend->remove_unfinished ? bucket.backend->remove_unfinished(before, err) : 0;

    return conclude(result, "remove", "unfinished writes", err);
}

void bucket_listing_add(struct bucket_listing *listing, const char *key, uint64_t size, int64_t written_at)
{
    if (!is_key(key) || ends_with(key, "/"))
        return;
    listing->entries = grow_array(listing->entries, listing->count, sizeof *listing->entries);
    listing->entries[listing->count++] = (struct bucket_entry){copy_string(key), size, written_at};
}

void bucket_listing_free(struct bucket_listing *listing)
{
    while (listing->count > 0)
        free(listing->entries[--listing->count].key);
    free(take_pointer(&listing->entries));
}

int bucket_body_read(const struct bucket_body *body, uint64_t offset, uint64_t most, struct buffer *part,
                     struct error *err)
{
    size_t size = MIN(most, body->size - offset);

    buffer_resize(part, 0);
    if (fiber_offload_cancelled())
        return error_set(err, ERROR_CANCELLED, "cancelled");
    if (body->bytes)
        buffer_append(part, body->bytes + offset, size);
    while (part->size < size) {
        size_t rest = size - part->size;
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(body->fd, buffer_reserve(part, rest), rest, (off_t)(offset + part->size)));

        if (got <= 0)
            return error_set(err, ERROR_SYSTEM, "cannot read this home's copy: %s",
                             got < 0 ? strerror(errno) : "it has shrunk");
        buffer_resize(part, part->size + (size_t)got);
    }
    return 0;
}

struct crowd {
    size_t count;
    int (*work)(void *argument, size_t index, struct error *err);
    void *argument;
    struct error *err;

    atomic_size_t next;
    atomic_bool has_failed;
};

static void *take_turns(void *argument)
{
    struct crowd *crowd = argument;
    struct error err;

    for (size_t index; !crowd->has_failed && (index = crowd->next++) < crowd->count;) {
        int result = fiber_offload_cancelled() ? error_set(&err, ERROR_CANCELLED, "cancelled")
                                               : crowd->work(crowd->argument, index, &err);

        if (result < 0 && !atomic_exchange(&crowd->has_failed, true))
            *crowd->err = err;
    }
    return NULL;
}

int bucket_each(size_t count, int (*work)(void *argument, size_t index, struct error *err), void *argument,
                struct error *err)
{
    struct crowd crowd = {count, work, argument, .err = err};
    pthread_t threads[MOST_THREADS - 1];
    size_t started = 0;

    pthread_mutex_lock(&bucket.lock);

    bool is_down = bucket.is_down;

    pthread_mutex_unlock(&bucket.lock);
    /* Only one request at a time may find out whether an outage is over. */
    if (is_down && count > 0 && work(argument, crowd.next++, err) < 0)
        return -1;
    while (started < COUNT_OF(threads) && started + 1 < count &&
           pthread_create(&threads[started], NULL, take_turns, &crowd) == 0)
        started++;
    take_turns(&crowd);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    return crowd.has_failed ? -1 : 0;
}
