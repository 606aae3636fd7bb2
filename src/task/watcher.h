/* Lets a caller look into an episode while its steps run. The passes that only check a verdict are unseen. */
#pragma once

#include "task/task.h"
#include "world/world.h"

enum step_moment {
    BEFORE_STEP,
    AFTER_SCORING, /* In a grade step, with or without a verdict. Its sandbox is still there. */
    AFTER_STEP,
};

/* All of it is borrowed. */
struct sight {
    enum step_moment moment;
    const struct step *step;
    struct sandbox *box;       /* The step's, or NULL. */
    const struct image *image; /* Of that. */
    struct world *world;       /* Or NULL. */
    json_t *scores;            /* AFTER_SCORING. What the watcher changes in them counts. */
};

struct watcher {
    /* It may suspend. The time that it takes is not the step's. */
    void (*see)(void *context, const struct sight *sight);
    void *context;
};
