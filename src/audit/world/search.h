/* Finds arguments that a tool takes, by trial. Each refusal hints at the argument to change. */
#pragma once

#include "audit/world/rehearsal.h"

struct search {
    struct stand *stand;
    const struct caller *caller;
    json_t *form;      /* Arguments, with null for each value to find. */
    const char *added; /* The optional member that it has, or NULL. */
    bool needs_change; /* A call that succeeds and changes nothing is not enough. */
    size_t most_tries;
};

/* Returns 1 with `arguments` and their rehearsal, 0 or -1. The caller's examples learn from it. */
int search_call(const struct search *search, json_t **arguments, struct rehearsal *rehearsal,
                struct error *err);
/* The first of the slots that names a row, or NULL. `changes` are what the call did. */
const struct slot *search_subject(const struct caller *caller, const struct slots *slots,
                                  const json_t *changes, struct referent *referent);
