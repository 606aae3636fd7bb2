/* What the files of this folder share. */
#pragma once

#include "rollout/cluster/cluster.h"

#define DOING_WITHOUT "the run does without "

struct seats {
    TAILQ_HEAD(, seat) list;
    size_t count;
};

enum node_state {
    NODE_OPENING,
    NODE_READY,
    NODE_LEAVING, /* It takes no more episodes, and is given back after its last. */
    NODE_UNFIT,   /* It could not open the run. It is held for a while, so that Ray gives others. */
    NODE_GONE,
};

/* One start of a server, by an actor. */
struct node {
    LIST_ENTRY(node) siblings;
    struct cluster *cluster;
    json_t *greeting; /* The bridge's notice of it. */
    const char *host;
    struct fiber *fiber;
    enum node_state state;
    char *refusal; /* Why it is unfit. */
    bool is_done;  /* Its fiber may be joined. */

    struct link *link;
    size_t callers; /* That use the link without a seat. */
    struct condition changed;

    uint64_t room;
    struct seats seated;
    struct seats pinned; /* They wait for this node alone. */
    json_t *images;      /* Their names, as keys. */
    uint64_t failures;   /* How many of its last episodes, in a row, were errors with the fault infra. */
    int64_t last_seated; /* clock_now(). */
};

/* What the nodes need, to read the run as the driver does. */
struct luggage {
    struct string_list flags; /* NAME=VALUE, with the targets. */
    struct string_list paths; /* To copy. */
    char *versions;           /* A home with the stored versions that the run reads, or NULL. */
    int versions_lock;
};

struct cluster {
    struct cluster_order order;
    const struct cluster_settings *settings;
    const char *address;
    struct luggage luggage;
    char token[HASH_SIZE];

    struct fiber *bridge_keeper;
    struct link *bridge; /* Or NULL. */
    bool has_given_up;
    struct error trouble; /* The last reason for a lack of nodes. Its message may be empty. */

    struct fiber *scaler;
    LIST_HEAD(, node) nodes;
    uint64_t usual_room;
    uint64_t wanted;    /* As the bridge was last told. */
    int64_t had_node;   /* These two are clock_now(): when it last had one, or gave up. */
    int64_t needed_all; /* When it last needed all its ready nodes. */
    uint64_t terms_serial;
    bool is_open;
    struct condition changed;

    struct seats waiting;
    struct condition line_moved;
    uint64_t in_flight;
    uint64_t most_in_flight;
    json_t *holders; /* By the name of images, how many nodes have them. */
    json_t *pins;    /* By group, the address of its pin. */
};

/* Fills a zeroed struct, which the caller frees even on failure. Blocks. */
int luggage_pack(struct luggage *luggage, const struct cluster_order *order, struct error *err);
/* The flags for a node that has the copies under `root`. */
json_t *luggage_flags(const struct luggage *luggage, const struct settings *settings, const char *root);
/* The variables that nodes get, as an object. */
json_t *luggage_variables(const struct settings *settings);
void luggage_free(struct luggage *luggage);

/* A fiber, for a cluster. It runs the bridge to Ray, again if need be, until it is cancelled. */
void bridge_keep(void *argument);

/* Begins to open the run on the server that the bridge has announced. */
void node_add(struct cluster *cluster, json_t *greeting);
/* Ends the use of a node, whose seats are then lost. */
void node_drop(struct node *node, const char *cause);
/* Frees those that are done. */
void nodes_sweep(struct cluster *cluster);
size_t nodes_count(const struct cluster *cluster, enum node_state state);
/* Makes the paths of its copies, within a text, the driver's own. The caller frees the result. */
char *node_translate(const struct node *node, const char *text);
/* Gives it the terms as they are now. */
int node_send_terms(struct node *node, enum pause_manner manner, struct error *err);

void seats_begin(struct seats *seats);
/* Seats those that wait, as far as there is room. */
void seats_fill(struct cluster *cluster);
/* Fails those that wait. */
void seats_give_up(struct cluster *cluster);
void seats_note_images(struct node *node, const char *name);
/* For each episode that it sends back. */
void seats_note_outcome(struct node *node, const struct outcome *outcome);
/* For a node that takes no more episodes. */
void seats_forget_node(struct node *node);
/* The failure of a wait of cluster.wait_seconds. */
int cluster_lacks_nodes(const struct cluster *cluster, struct error *err);
