/* Watches an episode of the reference, to learn which files it changes and which its grader writes. */
#pragma once

#include "audit/audit.h"

/* Start one with `audit`, and `is_thorough` if it is to fill the scene's outputs and the reference's fork. */
struct witness {
    struct audit *audit;
    bool is_thorough;

    json_t *files;   /* What the sandbox has changed of its image so far: each path's signature. */
    json_t *touched; /* Those that changed while an agent worked. A removed one's signature is empty. */
    size_t left_out; /* Outputs past the limit, or with a name that is no text. */
    bool failed;
    struct error failure;
};

struct watcher witness_watcher(struct witness *witness);
/* Marks the outputs that another episode of the reference left otherwise. */
void witness_compare(const struct witness *witness, const struct witness *other);
void witness_free(struct witness *witness);
