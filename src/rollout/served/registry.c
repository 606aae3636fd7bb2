/* The served runs that are in memory. They are loaded and unloaded one at a time. */
#include <string.h>

#include "rollout/served/rows.h"
#include "rollout/served/share.h"

/* A run that no client has called for so long is closed. */
#define IDLE_SECONDS 3600
#define LOOK_SECONDS 60
#define LONGEST_NAME 200

struct served_runs {
    const struct settings *settings;
    const struct identity *identity;
    struct catalog_queue *queue;
    LIST_HEAD(, served_run) list;
    LIST_HEAD(, share) shares;
    struct fiber *janitor;
    bool is_draining;
    bool is_locked;
    struct condition unlocked;
};

static int lock(struct served_runs *runs, struct error *err)
{
    while (runs->is_locked) {
        if (condition_wait(&runs->unlocked, NO_DEADLINE, err) < 0)
            return -1;
    }
    if (runs->is_draining)
        return error_set(err, ERROR_CANCELLED, "the server is stopping");
    runs->is_locked = true;
    return 0;
}

static void unlock(struct served_runs *runs)
{
    runs->is_locked = false;
    condition_wake_all(&runs->unlocked);
}

static struct served_run *find_loaded(const struct served_runs *runs, const char *id)
{
    struct served_run *run;

    LIST_FOREACH (run, &runs->list, siblings) {
        if (strcmp(run->run.record.id, id) == 0 || (run->name && strcmp(run->name, id) == 0))
            return run;
    }
    return NULL;
}

static void remove_run(struct served_run *run)
{
    LIST_REMOVE(run, siblings);
    served_unload(run);
    free(run);
}

static struct served_run *find_idle(const struct served_runs *runs)
{
    struct served_run *run;

    LIST_FOREACH (run, &runs->list, siblings) {
        if (run->holds == 0 && LIST_EMPTY(&run->episodes) && LIST_EMPTY(&run->relayed_episodes) &&
            clock_seconds_since(run->last_used) > IDLE_SECONDS)
            return run;
    }
    return NULL;
}

static void close_idle_runs(void *argument)
{
    struct served_runs *runs = argument;
    struct error unused;

    while (fiber_sleep_until(deadline_in(LOOK_SECONDS), &unused) == 0 && lock(runs, &unused) == 0) {
        for (struct served_run *run; (run = find_idle(runs));)
            remove_run(run);
        unlock(runs);
    }
}

struct served_runs *served_runs_open(const struct settings *settings, const struct identity *identity,
                                     struct error *err)
{
    struct catalog *catalog = catalog_open(settings->home, err);

    if (!catalog)
        return NULL;

    struct served_runs *runs = allocate(sizeof *runs);

    *runs = (struct served_runs){settings, identity, .queue = catalog_queue_new(catalog)};
    runs->janitor = fiber_start(close_idle_runs, runs);
    return runs;
}

void served_runs_drain(struct served_runs *runs)
{
    struct served_run *run;
    struct share *share;

    if (!runs)
        return;
    runs->is_draining = true;
    LIST_FOREACH (share, &runs->shares, siblings)
        link_break(share->link, "the server is stopping");
    LIST_FOREACH (run, &runs->list, siblings) {
        run->is_draining = true;
        condition_wake_all(&run->changed);
    }
}

void served_runs_close(struct served_runs *runs)
{
    if (!runs)
        return;
    served_runs_drain(runs);
    fiber_cancel(runs->janitor);
    fiber_join(runs->janitor);
    while (!LIST_EMPTY(&runs->list))
        remove_run(LIST_FIRST(&runs->list));
    catalog_queue_free(runs->queue);
    free(runs);
}

json_t *served_runs_describe(const struct served_runs *runs)
{
    json_t *list = json_array();
    const struct served_run *run;

    LIST_FOREACH (run, &runs->list, siblings)
        json_array_insert_new(list, 0, served_run_describe(run));
    return list;
}

void served_runs_host_share(struct served_runs *runs, struct connection *connection,
                            const struct buffer *unread)
{
    struct share share = {.settings = runs->settings, .identity = runs->identity};

    if (runs->is_draining)
        return;
    LIST_INSERT_HEAD(&runs->shares, &share, siblings);
    share_serve(&share, connection, unread);
    LIST_REMOVE(&share, siblings);
}

static struct served_run *hold(struct served_run *run)
{
    if (run)
        run->holds++;
    return run;
}

void served_run_release(struct served_run **address)
{
    struct served_run *run = take_pointer(address);

    if (!run)
        return;
    run->last_used = clock_now();
    if (--run->holds == 0 && run->is_closing)
        condition_wake_all(&run->changed);
}

/* Under the lock. With a wish, a run that is not found is begun. */
static struct served_run *bring_in(struct served_runs *runs, const char *wanted, json_t *wish,
                                   struct error *err)
{
    struct served_run *run = wanted ? find_loaded(runs, wanted) : NULL;
    char id[ID_SIZE];
    int found = wanted && !run ? served_rows_find(runs->queue, wanted, id, err) : 0;

    if (run || found < 0)
        return run;
    if (!found && !wish) {
        error_fill(err, ERROR_INPUT, "no served run has the id or name \"%.200s\"", wanted);
        err->code = ENOENT;
        return NULL;
    }
    run = allocate(sizeof *run);
    run->run = (struct run){.settings = runs->settings, .identity = runs->identity};
    if ((found ? served_load(run, id, wish, err) : served_begin(run, wish, err)) < 0) {
        served_unload(run);
        free(run);
        return NULL;
    }
    LIST_INSERT_HEAD(&runs->list, run, siblings);
    return run;
}

static struct served_run *hold_under_lock(struct served_runs *runs, const char *wanted, json_t *wish,
                                          struct error *err)
{
    if (lock(runs, err) < 0)
        return NULL;

    struct served_run *run = hold(bring_in(runs, wanted, wish, err));

    unlock(runs);
    return run;
}

struct served_run *served_run_open(struct served_runs *runs, json_t *wish, struct error *err)
{
    const char *name = json_member_string(wish, "name");

    if (name && (!*name || strlen(name) > LONGEST_NAME)) {
        error_fill(err, ERROR_INPUT, "\"name\" must have from 1 to %d bytes", LONGEST_NAME);
        return NULL;
    }

    AUTO_SERVED_RUN struct served_run *run = hold_under_lock(runs, name, wish, err);

    if (!run || !name)
        return take_pointer(&run);
    if (served_check_request(run, wish, err) < 0 || served_run_change(run, wish, err) < 0)
        return NULL;
    return take_pointer(&run);
}

struct served_run *served_run_hold(struct served_runs *runs, const char *id, struct error *err)
{
    struct served_run *run = runs->is_draining ? NULL : find_loaded(runs, id);

    return run ? hold(run) : hold_under_lock(runs, id, NULL, err);
}

int served_run_close(struct served_runs *runs, const char *id, struct error *err)
{
    if (lock(runs, err) < 0)
        return -1;

    struct served_run *run = find_loaded(runs, id);

    if (run)
        remove_run(run);
    unlock(runs);
    return 0;
}
