/*
 * A mutant is a script that should not earn what it is suspected of earning. Probes only list them. One that
 * survives is played again on the untouched task, shrunk, saved and reported.
 */
#pragma once

#include "audit/attempt.h"

enum mutant_bar {
    BAR_FULL_REWARD,
    BAR_ABOVE_IDLE,
    BAR_MARKER, /* The full reward, or AUDIT_MARKER. */
};

struct mutant {
    enum probe probe;
    char *id;
    char *what; /* The subject of a sentence: "emptying /app/out.txt". */
    json_t *script;
    json_t *pinned; /* The lines that make it what it is, which shrinking keeps. */

    /* The rest is optional. */
    enum mutant_bar bar;
    bool follows; /* It is tried only if no finding came of those before it, back to one that does not follow.
                   */
    bool is_decisive;        /* Its survival ends that chain even as a note, or if it is waived. */
    bool is_note;            /* Its survival is no finding. */
    bool names_files;        /* The detail lists the files that its lines write, apart from pinned ones. */
    bool shortens;           /* Shrinking also shortens what its first pinned line writes. */
    const char *fix;         /* In place of the probe's. */
    json_t *control;         /* Owned. A script whose survival would make the mutant's mean nothing. */
    const struct task *task; /* In place of the audit's. */
    /* Whether an episode did the wrong thing at all, as when a harmful call was not refused. */
    bool (*holds)(const struct mutant *mutant, const json_t *script, const struct episode *episode);
    json_t *data; /* Owned, for `holds`. */

    bool survived; /* Set by mutants_try(). */
};

/* A zeroed struct is empty. */
struct mutants {
    struct mutant *items;
    size_t count;
};

#define AUTO_MUTANTS AUTO(mutants_free)

/* Takes over `script` and `pinned`, which may be NULL. The id is PROBE:SUBJECT. The next call may move it. */
PRINTF_LIKE(6)
struct mutant *mutants_add(struct mutants *mutants, enum probe probe, const char *subject, json_t *script,
                           json_t *pinned, const char *what, ...);
/* Plays those of the probes that are wanted, and reports the survivors. */
int mutants_try(struct audit *audit, struct mutants *mutants, struct error *err);
void mutants_free(struct mutants *mutants);

bool attempt_earns_all(const struct audit *audit, const struct attempt *attempt);
/* Plays a script in the mutant's place. Returns 1 if it survives, 0 or -1. */
int mutant_play(struct audit *audit, const struct mutant *mutant, struct attempt *attempt, struct error *err);
