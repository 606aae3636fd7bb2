/*
 * A run's nodes, as its driver sees them. The driver keeps the plan and the journal, and nodes only play, so
 * an episode counts once however often it was begun. docs/cluster.md has the rules. Calls suspend the fiber.
 */
#pragma once

#include <sys/queue.h>

#include "base/hash.h"
#include "episode/episode.h"
#include "model/policy.h"
#include "net/link.h"
#include "rollout/turn_keeper.h"

/* The value of --cluster that overrides the setting. */
#define NO_CLUSTER "none"
/* An episode that has lost so many nodes may be the cause, and ends as an error. */
#define MOST_LOST_NODES 3

struct cluster;
struct node;

/* All of it is borrowed. */
struct cluster_order {
    const struct settings *settings;
    const struct run_options *options;
    const struct task_source *source; /* Every task has been read. */
    const char *run;
    json_t *terms; /* A served run's, which may change. Otherwise NULL. */

    /* How many episodes the run would have in flight now, if there were room. */
    uint64_t (*demand)(const void *context);
    /* Takes an episode that ended of itself on a node, as episode_pack() wrote it, and gives its outcome. */
    json_t *(*record)(void *context, const struct buffer *packed, struct error *err);
    void *context;
};

/* One episode's place on a node. Start one as `{.task = …}`. It must not move while it is taken. */
struct seat {
    const struct task *task;
    const char *group;        /* Its key, in a served run. NULL if the task's episodes are all one group. */
    struct condition changed; /* Also woken when its node is lost. */

    TAILQ_ENTRY(seat) siblings;
    struct seats *queue; /* That it waits in, or NULL. */
    struct cluster *cluster;
    struct node *node;
    struct pin *pin;
    char images[HASH_SIZE];
    size_t passed_over;
    const struct posting *posting; /* While it plays. */
};

/* What a node is to play. All of it is borrowed. */
struct posting {
    struct episode *episode;    /* As plan_begin_entry() left it. */
    struct turn_keeper *keeper; /* The node's will be like it. It gets `has_stored`. */
    struct lane *lane;          /* Or NULL. It gets the versions of the episode's calls. */
    const char *from;           /* A turn point, or NULL. */
};

/* Ray's address, or NULL if the run is played in this process. */
const char *cluster_address(const struct run_options *options, const struct settings *settings);
/* Returns once cluster.min_nodes nodes have checked every task. What they all find wrong is ERROR_INPUT. */
struct cluster *cluster_open(const struct cluster_order *order, struct error *err);
/* Every seat must have been left. Accepts NULL. */
void cluster_close(struct cluster *cluster);
/* [{node, episodes, room}] */
json_t *cluster_describe(const struct cluster *cluster);

/* Waits until another seat would not only lengthen the line. */
int cluster_await_short_line(struct cluster *cluster, struct error *err);
/* Waits for room. It also fails when the run has had no node for cluster.wait_seconds. */
int cluster_take_seat(struct cluster *cluster, struct seat *seat, deadline_t deadline, struct error *err);
/* Takes no room, but until it is left, a group whose task has a fork stays on one node. */
void cluster_keep_together(struct cluster *cluster, struct seat *seat);
/* Takes one on the node of `other`, with or without room. */
void cluster_take_seat_beside(struct seat *seat, const struct seat *other);
/* Accepts one that is not taken. */
void cluster_leave_seat(struct seat *seat);
bool seat_is_lost(const struct seat *seat);
/* Its node's host. */
const char *seat_node(const struct seat *seat);
/* As link_call(), to the seat's node. */
int seat_call(const struct seat *seat, const char *name, json_t *body, struct link_message *reply,
              struct error *err);

/* As runner_play(). When its node is lost it takes another seat, and so may end without one. */
void cluster_play(struct seat *seat, struct posting *posting);
/* Has each node do turn_keeper_retire(). */
void cluster_retire_points(const struct cluster *cluster, const struct turn_keeper *keeper, const char *task,
                           uint64_t repeat);
/*
 * Returns when each node has the order's terms, or is lost. Unless `manner` is PAUSE_LEAVE, their model calls
 * have ended by then. The lanes of the episodes in flight are brought up to date.
 */
void cluster_spread_terms(struct cluster *cluster, enum pause_manner manner);

/* An episode between a node and its driver: its outcome's line, and then its stored trajectory. */
void episode_pack(const struct episode *episode, struct buffer *packed);
/* Fills a zeroed struct, which the caller frees even on failure. */
int episode_unpack(struct episode *episode, const struct buffer *packed, struct error *err);
/* Equal, on any node, for tasks that need the same images. Empty if it needs none. */
void name_task_images(const struct task *task, char name[HASH_SIZE]);
