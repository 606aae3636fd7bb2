/* What the files of this folder share. */
#pragma once

#include <sys/queue.h>

#include "rollout/run.h"
#include "rollout/served/served.h"

#define PLACE_SECONDS 30
#define SWEEP_SECONDS 1
/* The code by which the API knows that the server is full. */
#define NO_PLACE EUSERS
#define NO_STALENESS_BOUND (-1)
#define STALE_REASON "its model calls are further from the policy's version than max_staleness"

/* The run's terms, read from their JSON. */
struct run_terms {
    uint64_t group_size;
    uint64_t oversample;
    uint64_t parallel;
    uint64_t queue_size;
    uint64_t ready_size;
    uint64_t max_replacements;
    uint64_t quarantine_after; /* Or 0 for never. */
    int64_t max_staleness;
    bool drop_equal;
    bool scales_advantages;
};

struct served_task {
    struct task *task;
    uint64_t strikes;
};

enum group_status {
    GROUP_UNSETTLED,
    GROUP_READY,
    GROUP_FILTERED,
    GROUP_STALE,
    GROUP_FAILED,
    GROUP_QUARANTINED,
    GROUP_CANCELLED,
};

struct served_group {
    TAILQ_ENTRY(served_group) siblings;
    struct served_run *run;
    json_t *wish; /* With its key, task, seed, size and oversample settled. */
    uint64_t first_repeat;
    bool has_past; /* Some of its episodes may be in the journal. */

    enum group_status status;
    char *reason;
    struct condition changed;

    struct fiber *fiber;
    struct group_member *members; /* While it plays. */
    size_t member_count;
};

TAILQ_HEAD(served_groups, served_group);

struct served_run {
    LIST_ENTRY(served_run) siblings;
    size_t holds;
    int64_t last_used;
    bool is_closing;
    bool is_draining; /* It closes because the server does. */
    struct condition changed;

    struct run run;
    struct string_list given;     /* The options that `run` borrows. */
    struct catalog_queue *queue;  /* The engine's. */
    struct catalog_queue *reader; /* So that reading groups holds up no commit. */
    char *name;                   /* Or NULL. */
    char *first_server;           /* Or NULL. */
    char request[HASH_SIZE];
    json_t *stored_terms;
    struct run_terms terms;
    struct policy *policy;
    bool is_stepped;

    struct served_task *tasks;
    size_t task_count;
    json_t *task_indexes; /* By name. */

    struct fiber *dispatcher;
    struct condition may_dispatch;
    struct served_groups waiting;
    struct served_groups running;
    struct served_groups ended; /* Their fibers are still to be joined. */
    uint64_t waiting_count;     /* With those on their way to the disk. */
    uint64_t running_count;
    uint64_t fetching; /* Groups that wait for images. */
    uint64_t fetchers;
    struct condition has_fetcher;
    uint64_t finished; /* These three are positions. */
    uint64_t taken;
    uint64_t acknowledged;

    uint64_t demand; /* Episodes that are in flight, or would be if there were places. */
    uint64_t in_flight;
    struct condition has_place;
    uint64_t successes; /* Episodes that could be used, since it was loaded. */

    LIST_HEAD(, stepped) episodes;
    LIST_HEAD(, relayed_episode) relayed_episodes; /* In their place, on a cluster. */
    json_t *episode_addresses;                     /* By id. */

    struct share *share; /* Set on a node. */
};

/* Fails once the run is closing. */
int served_check_open(const struct served_run *run, struct error *err);
/* Waits for `changed`. Returns 1, 0 at the deadline, or -1. */
int served_wait(struct served_run *run, deadline_t deadline, struct error *err);
/* None has the code ENOENT. */
struct served_task *served_find_task(const struct served_run *run, const char *name, struct error *err);
bool served_is_quarantined(const struct served_run *run, const struct served_task *task);
/* Whether calls of these versions are too far from the policy's to train on. */
bool served_is_stale(const struct served_run *run, struct version_span versions);
/* Makes `stored_terms` the run's. */
int served_apply_terms(struct served_run *run, struct error *err);
/* The members of an open request or a change that are terms. */
json_t *served_pick_terms(json_t *request);

/* Each fills a zeroed run, which the caller gives to served_unload() even on failure. */
int served_begin(struct served_run *run, json_t *wish, struct error *err);
/* For a node, whose run has its id and terms. `flags` has the targets too. */
int served_begin_share(struct served_run *run, const json_t *flags, struct error *err);
/* `wish` may be NULL. */
int served_load(struct served_run *run, const char *id, json_t *wish, struct error *err);
/* Fails unless it has the run's targets and flags. */
int served_check_request(const struct served_run *run, const json_t *wish, struct error *err);
void served_unload(struct served_run *run);

/* A fiber, for a run. It starts groups as there is room, until the run closes. */
void served_dispatch(void *argument);
/* Takes over `wish`. */
struct served_group *served_group_new(struct served_run *run, json_t *wish, uint64_t first_repeat);
void served_group_free(struct served_group *group);
/* Plays it and stores its result, unless the run closes first. */
void served_group_play(struct served_group *group);
/* The first status stands. Copies `reason`, which may be NULL. */
void served_group_settle(struct served_group *group, enum group_status status, const char *reason);
void served_group_check_staleness(struct served_group *group);
const char *group_status_name(enum group_status status);

/* In the place of served_dispatch(): ends the episodes that have been abandoned, and at the close all. */
void stepped_supervise(void *argument);
/* For a client's episodes. It gives up after PLACE_SECONDS, and then has none. */
int stepped_take_places(struct served_run *run, size_t count, struct error *err);

/* The same episodes on a cluster. This one takes over a place. */
json_t *relayed_start(struct served_run *run, struct task *task, uint64_t seed, const json_t *wish,
                      struct error *err);
/* Passes a request to an episode's node, and sets `*answer`, to NULL on failure. False if it has ended. */
bool relayed_ask(struct served_run *run, const char *verb, const char *id, json_t *input, json_t **answer,
                 struct error *err);
/* A cluster_order's `record`, for a run. */
json_t *relayed_record(void *context, const struct buffer *packed, struct error *err);
void relayed_supervise(void *argument);
