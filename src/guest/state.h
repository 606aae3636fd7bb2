/* What the parts of the guest share. */
#pragma once

#include <sys/types.h>

#include "guest/frames.h"
#include "guest/guest.h"
#include "guest/relay.h"

struct child;
struct conduit;
struct watches;

struct guest {
    struct guest_setup setup;
    struct guest_side current; /* The namespaces that files are opened in and children are born in. */
    struct child *children;
    struct conduit *conduits;
    struct watches *watches; /* NULL while there is none. */
    struct relay relay;
    int signals;
    bool frozen;
    bool may_lose_agent_init;
};

/* Moves the guest to the grader's side or the agent's. Returns -1 with errno. */
int guest_change_side(struct guest *guest, bool for_grader);
