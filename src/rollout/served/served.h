/*
 * Runs that a server holds for trainers. docs/rollouts.md gives their rules, and the members of the JSON
 * here, which the caller has checked against the routes' tables. Calls suspend the calling fiber.
 *
 * All that a client has been told is durable, so a run that is not in memory, after a restart or a close, is
 * simply loaded by its next use.
 */
#pragma once

#include "base/identity.h"
#include "base/settings.h"
#include "model/policy.h"
#include "net/connection.h"

#define MOST_SERVED_PARALLEL 20000

struct served_runs;
struct served_run;

/* Borrows its arguments. */
struct served_runs *served_runs_open(const struct settings *settings, const struct identity *identity,
                                     struct error *err);
/* Ends every wait, and refuses new calls. These two accept NULL. */
void served_runs_drain(struct served_runs *runs);
void served_runs_close(struct served_runs *runs);
/* Those in memory. */
json_t *served_runs_describe(const struct served_runs *runs);

/* Plays a driver's episodes until it leaves or the server drains. `unread` has come from it already. */
void served_runs_host_share(struct served_runs *runs, struct connection *connection,
                            const struct buffer *unread);

/* Begins a run, or takes up the one with that name. These two give a held run. */
struct served_run *served_run_open(struct served_runs *runs, json_t *wish, struct error *err);
/* By id or name. None has the code ENOENT. */
struct served_run *served_run_hold(struct served_runs *runs, const char *id, struct error *err);
#define AUTO_SERVED_RUN AUTO(served_run_release)
void served_run_release(struct served_run **address);
/* Stops its episodes and frees its memory, if it is in memory. The caller must not hold it. */
int served_run_close(struct served_runs *runs, const char *id, struct error *err);

json_t *served_run_describe(const struct served_run *run);
/* From the index `first`. Sets `*total`. */
json_t *served_run_list_tasks(const struct served_run *run, size_t first, size_t most, size_t *total);
/* Changes the terms that `changes` has, and takes the tasks in its `release` out of quarantine. */
int served_run_change(struct served_run *run, json_t *changes, struct error *err);
int served_run_pause(struct served_run *run, enum pause_manner manner, struct error *err);
/* `version` may be NULL. */
int served_run_resume(struct served_run *run, json_t *version, struct error *err);

/* Queues as many of the first groups as it can by the deadline, and returns their keys. */
json_t *served_run_submit(struct served_run *run, const json_t *given, deadline_t deadline,
                          struct error *err);
/* With NULL, all. */
void served_run_cancel(struct served_run *run, const json_t *keys);

struct take_request {
    uint64_t after; /* A position. */
    size_t most;
    deadline_t deadline;
    bool while_idle; /* It waits even if no group is unfinished. */
};

/* Appends the JSON text of {groups, unfinished}, once there is a group or the wait is over. */
int served_run_take(struct served_run *run, const struct take_request *request, struct buffer *text,
                    struct error *err);
int served_run_acknowledge(struct served_run *run, uint64_t position, struct error *err);
uint64_t served_run_acknowledged(const struct served_run *run);

/* For a run of the agent `step`. Each gives the episode as it then stands, at a turn or ended. */
json_t *stepped_start(struct served_run *run, const json_t *wish, struct error *err);
json_t *stepped_describe(struct served_run *run, const char *id, struct error *err);
json_t *stepped_step(struct served_run *run, const char *id, json_t *turn, struct error *err);
json_t *stepped_cancel(struct served_run *run, const char *id, struct error *err);
/* An array of them. */
json_t *stepped_fork(struct served_run *run, const char *id, size_t count, struct error *err);
