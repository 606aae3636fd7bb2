/* Trying a call on a copy of a world, which costs far less than an episode. */
#pragma once

#include "audit/world/values.h"

/* A world at one moment of a script. The caller fills the first part, all of it borrowed. */
struct stand {
    struct world *world; /* In which no outside server has had the script's calls. */
    uint64_t logged;     /* The number of its log's last entry. */
    const json_t *profiles;
    const char *role;
    struct world *start;  /* With the next, the way to the same moment for outside servers. */
    const json_t *script; /* Its first `position` lines. */
    size_t position;

    /* A server loses its processes in a fork, so one copy serves until a call changes its data. */
    struct world *live;
    json_t *live_data;
};

struct rehearsal {
    bool succeeded;
    char *reply;
    json_t *changes; /* The call's own, and none of a trigger's. */
};

#define AUTO_REHEARSAL AUTO(rehearsal_free)

/* Replaces what `rehearsal` held. */
int stand_rehearse(struct stand *stand, const char *tool, json_t *arguments, struct rehearsal *rehearsal,
                   struct error *err);
void rehearsal_free(struct rehearsal *rehearsal);
/* Stops its outside servers. It can still be used. */
void stand_rest(struct stand *stand);

/* The instance that has a tool, or NULL for one of the clock's. */
const char *profiles_app_of(const json_t *profiles, const char *tool);
/* One of the flags that world_profiles() gives. With a NULL app, whether any has it. */
bool profiles_say(const json_t *profiles, const char *app, const char *flag);
bool listing_is_read_only(const json_t *listing);

/* The entries of its log after a number. */
json_t *world_log_after(struct world *world, uint64_t number, struct error *err);
/* {INSTANCE: DATA} for its outside servers, without those whose data cannot be had. */
json_t *world_outside_data(struct world *world, const json_t *profiles, struct error *err);
/* Appends how two of those differ. */
void outside_data_compare(json_t *changes, const json_t *before, const json_t *after);
/* What an entry of the log changed. */
json_t *entry_effects(const json_t *entry);
