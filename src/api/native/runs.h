/* What the routes of served runs and of their episodes share. */
#pragma once

#include "api/native/native.h"

#define RUN_PATH "/v1/runs/{run}"
#define LONGEST_WAIT 3600
#define LARGEST_GROUP 4096

extern const struct route run_routes[];
extern const struct route group_routes[];
extern const struct route episode_routes[];
extern const struct route share_routes[];

/* The server's runs, or NULL if it serves none. */
struct served_runs *runs_of_call(const struct call *call, struct error *err);
/* The run that the path names, held. */
struct served_run *hold_run_of_call(const struct call *call, struct error *err);
