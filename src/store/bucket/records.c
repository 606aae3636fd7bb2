#include "store/bucket/records.h"

#include <stdatomic.h>

#include "base/fiber.h"
#include "base/text.h"
#include "store/objects.h"

#define RECORD_VERSION 1
#define LARGEST_RECORD (2 * GIB)
#define FETCH_TRIES 2
#define BUSY_PAUSE_MICROSECONDS 20000

static atomic_bool is_distrusted;

void bucket_distrust(void)
{
    is_distrusted = true;
}

int bucket_damaged(const char *what, const char *problem, struct error *err)
{
    error_fill(err, ERROR_SYSTEM,
               "%s in the store %s %s; `rollcage store send --all` mends that, in a home that has it", what,
               bucket_settings()->store.objects, problem);
    err->code = BUCKET_IS_DAMAGED;
    return -1;
}

char *bucket_spread_key(const char *folder, const char *name)
{
    return strlen(name) < 2 ? format_string("%s/%s", folder, name)
                            : format_string("%s/%.2s/%s", folder, name, name);
}

char *bucket_hashed_key(const char *folder, const char *name)
{
    char hash[HASH_SIZE];

    hash_bytes(name, strlen(name), hash);
    return format_string("%s/%s", folder, hash);
}

void bucket_record_free(struct bucket_record *record)
{
    json_decref(record->head);
    buffer_free(&record->rest);
    while (record->hold_count > 0)
        close(record->holds[--record->hold_count]);
    free(record->holds);
    *record = (struct bucket_record){0};
}

int bucket_record_put(const char *key, const struct bucket_record *record, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};

    buffer_printf(&text, "{\"version\":%d,\"sha256\":\"", RECORD_VERSION);

    size_t hash_at = text.size;

    buffer_printf(&text, "%*s\"}\n", HASH_SIZE - 1, "");

    size_t start = text.size;
    char hash[HASH_SIZE];

    json_write(&text, record->head);
    buffer_append_string(&text, "\n");
    buffer_append(&text, record->rest.data, record->rest.size);
    hash_bytes(text.data + start, text.size - start, hash);
    memcpy(text.data + hash_at, hash, HASH_SIZE - 1);
    return bucket_put(key, &(struct bucket_body){text.data, .size = text.size}, err);
}

static int append_to_text(void *context, const void *bytes, size_t size, struct error *err)
{
    struct buffer *text = context;

    if (text->size + size > LARGEST_RECORD)
        return error_set(err, ERROR_SYSTEM, "it is larger than any record");
    buffer_append(text, bytes, size);
    return 0;
}

static int empty_text(void *text, struct error *err)
{
    (void)err;
    buffer_resize(text, 0);
    return 0;
}

/* Takes a line of JSON off the front. */
static json_t *take_line(struct buffer *text)
{
    const char *end = memchr(buffer_string(text), '\n', text->size);
    json_t *value = end ? json_loadb(text->data, (size_t)(end - text->data), JSON_ALLOW_NUL, NULL) : NULL;

    if (end)
        buffer_consume(text, (size_t)(end - text->data) + 1);
    return value;
}

int bucket_record_get(const char *key, struct bucket_record *record, struct error *err)
{
    int found = bucket_get(key, &(struct bucket_sink){append_to_text, empty_text, &record->rest}, err);

    if (found <= 0)
        return found;

    AUTO_JSON json_t *seal = take_line(&record->rest);
    const char *expected = json_member_string(seal, "sha256");
    char hash[HASH_SIZE];

    if (json_member_number(seal, "version", 0) > RECORD_VERSION)
        return error_set(err, ERROR_SYSTEM, "a newer Rollcage wrote %s in the store %s; upgrade to use it",
                         key, bucket_settings()->store.objects);
    hash_bytes(buffer_string(&record->rest), record->rest.size, hash);
    if (expected && strcmp(hash, expected) == 0)
        record->head = take_line(&record->rest);
    return json_is_object(record->head) ? 1 : bucket_damaged(key, "does not match its hash", err);
}

static const char *key_of_object(const struct bucket_record *record, const char *hash)
{
    const json_t *keys = json_object_get(record->head, "objects");

    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *key = json_string_value(json_array_get(keys, i));

        if (key && ends_with(key, hash))
            return key;
    }
    return NULL;
}

/* Returns 1 if the bucket has it and no collector is about to take it, 0 or -1. */
static int is_fresh(const char *key, struct error *err)
{
    int64_t written_at = 0;
    int found = is_distrusted ? 0 : bucket_find(key, &written_at, err);

    return found <= 0 ? found : clock_wall() - written_at < BUCKET_GRACE_MILLISECONDS / 2;
}

static int send_object(const char *key, const char *kind, const char *hash, struct error *err)
{
    const char *home = bucket_settings()->home;
    AUTO_FD int fd = object_hold(home, kind, hash, err);
    char found[HASH_SIZE];

    if (fd < 0 || hash_fd(fd, found, err) < 0)
        return -1;
    if (strcmp(found, hash) == 0)
        return bucket_put(key, &(struct bucket_body){.fd = fd, .size = (uint64_t)lseek(fd, 0, SEEK_END)},
                          err);
    error_fill(err, ERROR_SYSTEM, "the object %s in %s is damaged", hash, home);
    err->code = EUCLEAN;
    return -1;
}

int bucket_record_add_object(struct bucket_record *record, const char *kind, const char *hash,
                             const char *owner, struct error *err)
{
    if (key_of_object(record, hash))
        return 0;

    AUTO_FREE char *key = format_string(BUCKET_OBJECTS "%s/%s", kind, hash);
    int is_there = is_fresh(key, err);

    if (is_there == 0 && owner) {
        free(key);
        key = format_string("%s.%s", owner, hash);
        is_there = is_fresh(key, err);
    }
    if (is_there < 0 || (!is_there && send_object(key, kind, hash, err) < 0))
        return -1;
    if (!json_object_get(record->head, "objects"))
        json_object_set_new(record->head, "objects", json_array());
    return json_array_append_new(json_object_get(record->head, "objects"), json_string(key));
}

static int append_to_draft(void *draft, const void *bytes, size_t size, struct error *err)
{
    if (fiber_offload_cancelled())
        return error_set(err, ERROR_CANCELLED, "cancelled");
    return object_draft_write(draft, bytes, size, err);
}

static int empty_draft(void *draft, struct error *err)
{
    return object_draft_restart(draft, err);
}

/* Bytes may be spoilt on the way, so a wrong hash gets a second look. */
static int fill_draft(struct object_draft *draft, const char *key, const char *hash, struct error *err)
{
    for (int tries = 0; tries < FETCH_TRIES; tries++) {
        int found = bucket_get(key, &(struct bucket_sink){append_to_draft, empty_draft, draft}, err);
        char actual[HASH_SIZE];
        uint64_t size;

        if (found == 0)
            return bucket_damaged(key, "is missing", err);
        if (found < 0 || object_draft_seal(draft, actual, &size, err) < 0)
            return -1;
        if (strcmp(actual, hash) == 0)
            return 0;
    }
    bucket_distrust();
    return bucket_damaged(key, "does not match its hash", err);
}

/* Returns a descriptor that holds the object. Fails with code EBUSY while another is fetching it. */
static int fetch_object(const char *key, const char *kind, const char *hash, struct error *err)
{
    const char *home = bucket_settings()->home;
    int held = object_hold(home, kind, hash, err);

    if (held >= 0 || err->code != ENOENT)
        return held;

    AUTO_OBJECT_DRAFT struct object_draft *draft = object_draft_resume(home, kind, hash, err);
    struct error ignored;

    if (!draft)
        return -1;
    /* Whoever had the draft before may have just finished. */
    held = object_hold(home, kind, hash, err);
    if (held >= 0)
        return held;
    if (fill_draft(draft, key, hash, err) == 0)
        return object_draft_commit_held(draft, err);
    object_draft_restart(draft, &ignored);
    return -1;
}

int bucket_record_take_object(struct bucket_record *record, const char *kind, const char *hash,
                              struct error *err)
{
    const char *key = is_hash(hash) ? key_of_object(record, hash) : NULL;
    int held;

    if (!key)
        return bucket_damaged("a record", "needs an object that it does not list", err);
    while ((held = fetch_object(key, kind, hash, err)) < 0) {
        if (fiber_offload_cancelled())
            return error_set(err, ERROR_CANCELLED, "cancelled");
        if (err->code != EBUSY)
            return -1;
        usleep(BUSY_PAUSE_MICROSECONDS);
    }
    record->holds = grow_array(record->holds, record->hold_count, sizeof *record->holds);
    record->holds[record->hold_count++] = held;
    return 0;
}
