/* Logins for registries, from Docker's config.json and its credential helpers. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* A zeroed struct is no login. It owns its members, any of which may be NULL. */
struct registry_login {
    char *basic;          /* USER:PASSWORD in base 64. */
    char *identity_token; /* To be traded for a bearer token. */
    char *bearer_token;

    char *problem;          /* Why a helper gave none. */
    bool has_helper_failed; /* And it did not just lack one. */
};

/*
 * Looks for `registry`, HOST[:PORT] or DOCKER_HUB, in $DOCKER_CONFIG or ~/.docker. Having none is no failure,
 * and a helper that fails gives a warning. A malformed file is ERROR_INPUT. Blocks.
 */
int registry_login_find(const char *registry, struct registry_login *login, struct error *err);
void registry_login_free(struct registry_login *login);
