/* A node's share of a run on a cluster. */
#pragma once

#include "net/link.h"
#include "rollout/served/state.h"

struct share {
    LIST_ENTRY(share) siblings;
    struct link *link;
    const struct settings *settings;
    const struct identity *identity;

    struct served_run *run; /* From the driver's first call on. It has no groups and no journal. */
    bool is_open;
    struct settings reading; /* For its tasks: the home is the one that has the driver's stored versions. */
    char *node;              /* The driver's name for this one. */
    LIST_HEAD(, guest) guests;

    struct fiber *helper; /* It reports the images that are here, and then retires turn points. */
    bool has_reported;
    json_t *retired; /* Those that it has yet to. */
    struct condition changed;
};

/* Answers a driver until the link ends or the fiber is cancelled. `share` has its settings and identity. */
void share_serve(struct share *share, struct connection *connection, const struct buffer *unread);
/* As served_record_episode(), in the driver's journal. */
json_t *share_record_episode(struct share *share, struct journal_entry *entry);
