/* What watchers see of a run that this process holds: it answers the calls of live.h. */
#pragma once

#include "model/policy.h"
#include "rollout/live/flights.h"

/* A zeroed struct is closed. It must not move. */
struct window {
    struct flights flights;
    const struct policy *policy; /* Borrowed, in a served run. Otherwise NULL. */
    struct listener *listener;
};

/* Suspends. If it cannot listen it warns, and the run goes on unseen. */
void window_open(struct window *window, const char *home, const char *run);
/* Suspends. Every flight must have ended. */
void window_close(struct window *window);
