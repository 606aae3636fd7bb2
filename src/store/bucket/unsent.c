#include "store/bucket/unsent.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/fiber.h"
#include "base/log.h"

#define MOST_AT_ONCE 32
#define WARNING_SECONDS 60

static atomic_bool were_added;

static struct {
    pthread_mutex_t lock;
    struct catalog *idle[MOST_AT_ONCE];
    size_t idle_count;

    size_t at_work; /* These two are the loop's. */
    struct condition has_place;
} workers = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct job {
    catalog_work *work;
    void *argument;
};

static struct catalog *take_connection(struct error *err)
{
    pthread_mutex_lock(&workers.lock);

    struct catalog *idle = workers.idle_count > 0 ? workers.idle[--workers.idle_count] : NULL;

    pthread_mutex_unlock(&workers.lock);
    return idle ? idle : catalog_open(bucket_settings()->home, err);
}

static void return_connection(struct catalog *catalog)
{
    pthread_mutex_lock(&workers.lock);
    if (workers.idle_count < COUNT_OF(workers.idle))
        workers.idle[workers.idle_count++] = take_pointer(&catalog);
    pthread_mutex_unlock(&workers.lock);
    catalog_close(catalog);
}

static int run_job(void *argument, struct error *err)
{
    const struct job *job = argument;
    struct catalog *catalog = take_connection(err);

    if (!catalog)
        return -1;

    int result = job->work(catalog, job->argument, err);

    return_connection(catalog);
    return result;
}

int bucket_work(catalog_work *work, void *argument, struct error *err)
{
    struct job job = {work, argument};

    if (fiber_stack_left() == SIZE_MAX)
        return run_job(&job, err);
    while (workers.at_work == MOST_AT_ONCE) {
        if (condition_wait(&workers.has_place, NO_DEADLINE, err) < 0) {
            /* It may have been woken for a place that it now leaves to the next. */
            condition_wake_one(&workers.has_place);
            return -1;
        }
    }
    workers.at_work++;

    int result = fiber_offload_long(run_job, &job, err);

    workers.at_work--;
    condition_wake_one(&workers.has_place);
    return result;
}

void bucket_work_close(void)
{
    while (workers.idle_count > 0)
        catalog_close(workers.idle[--workers.idle_count]);
}

int unsent_add(struct catalog *catalog, const struct sent_kind *kind, const char *key, struct error *err)
{
    if (!bucket_is_set())
        return 0;
    were_added = true;
    return catalog_change(catalog, err, "INSERT OR REPLACE INTO unsent (kind, key) VALUES (?, ?)", "ss",
                          kind->name, key);
}

bool unsent_were_added(void)
{
    return were_added;
}

/* Returns the note's number, which is new each time that it is added; or 0 or -1. */
static int64_t find_note(struct catalog *catalog, const struct sent_kind *kind, const char *key,
                         struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err, "SELECT number FROM unsent WHERE kind = ? AND key = ?", "ss", kind->name, key);
    int found = catalog_step(catalog, query, err);

    return found > 0 ? sqlite3_column_int64(query, 0) : found;
}

int unsent_has(struct catalog *catalog, const struct sent_kind *kind, const char *key, struct error *err)
{
    int64_t number = find_note(catalog, kind, key, err);

    return number > 0 ? 1 : (int)number;
}

struct sending {
    const struct sent_kind *kind;
    const struct string_list *wanted;

    struct catalog *catalog;
    struct string_list keys; /* Those that are noted, */
    int64_t *numbers;        /* and their notes. */
    bool was_overtaken;
};

static void sending_free(struct sending *sending)
{
    string_list_free(&sending->keys);
    free(sending->numbers);
}

static int delete_notes(void *argument, struct error *err)
{
    struct sending *sending = argument;

    for (size_t i = 0; i < sending->keys.count; i++) {
        AUTO_QUERY sqlite3_stmt *query =
            catalog_query(sending->catalog, err, "DELETE FROM unsent WHERE number = ? RETURNING 1", "i",
                          sending->numbers[i]);
        int found = catalog_step(sending->catalog, query, err);

        if (found < 0)
            return -1;
        sending->was_overtaken |= !found;
    }
    return 0;
}

/* What the home has lost can never be sent, and must not hold up the rest. */
static int send_keys(const struct sending *sending, struct error *err)
{
    if (sending->kind->send(sending->catalog, &sending->keys, err) == 0 || err->code == ENOENT)
        return 0;
    if (err->code != EUCLEAN || sending->keys.count > 1)
        return -1;
    log_warning("the %s %s is not sent to the store: %s", sending->kind->name, sending->keys.items[0],
                err->message);
    return 0;
}

static int send_noted(struct catalog *catalog, void *argument, struct error *err)
{
    struct sending *sending = argument;

    sending->catalog = catalog;
    sending->numbers = allocate((sending->wanted->count + 1) * sizeof *sending->numbers);
    for (size_t i = 0; i < sending->wanted->count; i++) {
        int64_t number = find_note(catalog, sending->kind, sending->wanted->items[i], err);

        if (number < 0)
            return -1;
        sending->numbers[sending->keys.count] = number;
        if (number > 0)
            string_list_add(&sending->keys, sending->wanted->items[i]);
    }
    if (sending->keys.count == 0)
        return 0;
    if (send_keys(sending, err) < 0 || catalog_transaction(catalog, delete_notes, sending, err) < 0)
        return -1;
    /* Another has sent something newer meanwhile, which this may have overwritten. */
    return sending->was_overtaken ? send_keys(sending, err) : 0;
}

int unsent_send(const struct sent_kind *kind, const struct string_list *keys, struct error *err)
{
    AUTO(sending_free) struct sending sending = {kind, .wanted = keys};

    return bucket_is_set() ? bucket_work(send_noted, &sending, err) : 0;
}

int unsent_send_one(const struct sent_kind *kind, const char *key, struct error *err)
{
    return unsent_send(kind, &(struct string_list){(char *[]){(char *)key, NULL}, 1}, err);
}

void unsent_warn(const struct error *err)
{
    static _Atomic deadline_t quiet_until;

    if (err->kind == ERROR_CANCELLED || clock_now() < quiet_until)
        return;
    quiet_until = deadline_in(WARNING_SECONDS);
    log_warning("what the store cannot take waits in the home: %s", err->message);
}

void unsent_offer(const struct sent_kind *kind, const char *key)
{
    struct error err;

    if (unsent_send_one(kind, key, &err) < 0)
        unsent_warn(&err);
}
