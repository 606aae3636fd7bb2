/* What the explorer can be asked. Each comment names the question's argument. An id may be cut short. */
#pragma once

#include "explorer/explorer.h"

struct page {
    uint64_t offset;
    uint64_t limit;
};

/* A text that is NULL, or a number that is NAN, lets every episode through. */
struct episode_filter {
    const char *run;
    const char *task; /* Part of its name, or all of it within double quotes. */
    const char *group;
    const char *status;
    const char *stop;
    const char *fault; /* These two may be "any". */
    const char *flag;
    const char *search; /* As for words_find(). */
    double agent;       /* Which of the run's, from 0. */
    double policy;
    double least_reward;
    double most_reward;
    bool latest_only;

    const char *order; /* One of EPISODE_ORDERS. */
    struct page page;
    const char *episode; /* For ask_place(). */
};

#define EPISODE_ORDERS "newest|oldest|lowest|highest|slowest"

struct pair_of_runs {
    const char *runs[2];
    uint64_t agents[2];
    struct page page;
};

struct audit_page {
    const char *audit;
    struct page page;
};

/* A struct page. {total, runs}, newest first. */
explorer_question ask_runs;
/* No argument. {runs}: the ids of those that are being played. */
explorer_question ask_live_runs;
/* An id. The run as in that list, with its figures. */
explorer_question ask_run;
/* A struct pair_of_runs. As `rollcage compare --json`, with `total` and a page of tasks, most changed first.
 */
explorer_question ask_comparison;

/* A struct episode_filter. {total, episodes}. */
explorer_question ask_episodes;
/* The same. {total, position, previous, next} of its `episode` in that list, with nulls for what there is
 * not. */
explorer_question ask_place;

/* An id. {outcome, flags, events}, with no tokens or raw bytes. */
explorer_question ask_episode;
/* An id. {group, group_size, family, family_size}: those beside it, and its tree of forks and new grades. */
explorer_question ask_relatives;

/* A struct page, and a struct audit_page. As audit/stored.h gives them. */
explorer_question ask_audits;
explorer_question ask_audit;
