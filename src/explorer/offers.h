/* The worlds that the explorer offers, each under a name of its own. All of it blocks. */
#pragma once

#include "world/plan.h"

struct offer {
    char *name;         /* UTF-8, and no other offer's. */
    const char *source; /* As worlds.h lists them. */
    char *description;  /* Or NULL. */
    enum world_origin origin;
    char *reference; /* These two are those of a world_address. */
    char *bundle;
};

/* A zeroed struct is empty. */
struct offers {
    struct offer *items;
    size_t count;
};

#define AUTO_OFFERS AUTO(offers_free)

/* Adds the world that a user named, or each one of a bundle. Their files are read, but none is built. */
int offers_add_given(struct offers *offers, const char *target, const struct settings *settings,
                     struct error *err);
void offers_add_built_in(struct offers *offers, const struct settings *settings);
/* Adds the newest version of each stored world. */
int offers_add_stored(struct offers *offers, const struct settings *settings, struct error *err);
void offers_extend(struct offers *offers, const struct offers *more);

/* NULL if there is none of that name. */
const struct offer *offers_find(const struct offers *offers, const char *name);
void offers_free(struct offers *offers);
