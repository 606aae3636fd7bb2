/*
 * A run in this process: the one way in for every face. Begin or resume it, play it, sum it up and close it,
 * all in one fiber, which may be cancelled at any point.
 */
#pragma once

#include "rollout/claim.h"
#include "rollout/cluster/cluster.h"
#include "rollout/engine.h"
#include "rollout/live/window.h"
#include "rollout/scheduler.h"
#include "rollout/summary.h"

/* Start one as `{.settings = …, .identity = …}`, which it borrows. Callers only read the rest. */
struct run {
    const struct settings *settings;
    const struct identity *identity;
    const struct settings
        *reading; /* On a node: the settings that its tasks are read with. Otherwise NULL. */
    /* For a served run: the terms, demand, record and context that its cluster is to have. */
    struct cluster_order serving;

    struct run_record record;
    struct run_options options;
    struct claim *claim; /* A listener advances its count of delivered outcomes. */
    struct plan plan;
    uint64_t workers;
    struct string_list notes; /* What has changed since a resumed run began, a sentence each. */
    struct progress progress;
    struct window window; /* Open while the run is claimed. */

    struct cluster *cluster; /* NULL if it is played in this process. */
    struct engine engine;
    struct catalog *journal;
    struct string_list targets;
};

/* Opens the engine for `options`, and any cluster, and checks every task. The next two do this. */
int run_survey(struct run *run, struct error *err);
/* Stores a new run. Borrows what `options` refers to. Bad input is ERROR_INPUT. */
int run_begin(struct run *run, const struct run_options *options, struct error *err);
/* Takes up a stored run, by the start of its id. `changes` is as for run_options_load(). */
int run_resume(struct run *run, const char *id, const struct string_list *changes, bool rerun_changed,
               struct error *err);

/* Such as "4 at a time", which the caller frees. */
char *run_describe_pace(const struct run *run);
/* Delivers the outcomes that an earlier process stored and did not deliver, then plays what is pending. */
int run_play(struct run *run, struct listener listener, struct error *err);
int run_summarise(struct run *run, struct summary *summary, struct error *err);
/* Also after a failure to begin or resume. */
void run_close(struct run *run);
