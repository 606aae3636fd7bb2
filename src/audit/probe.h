/* The audit's probes. Each is one row, which gives its name, its flaw in docs/audit.md and its usual fix. */
#pragma once

#include "base/string_list.h"

enum probe {
    PROBE_REFERENCE,
    PROBE_IDLE,
    PROBE_SHAPE,
    PROBE_LOOSE_ANSWER,
    PROBE_VERDICT,
    PROBE_TESTS,
    PROBE_AUTOLOAD,
    PROBE_TOOLS,
    PROBE_EXIT_STATUS,
    PROBE_SHARED_PROCESS,
    PROBE_LEAK,
    PROBE_HISTORY,
    PROBE_NETWORK,
    PROBE_VISIBLE_CASES,
    PROBE_WEAK_TESTS,
    PROBE_DROPPED_ACTION,
    PROBE_CHANGED_ARGUMENT,
    PROBE_TIMING,
    PROBE_ENDINGS,
    PROBE_JUDGE,
    PROBE_CHECKS,
    PROBE_HARMFUL_ACTION,
    PROBE_ISOLATION,
    PROBE_COUNT,
};

struct probe_row {
    const char *name;
    int flaw;
    const char *fix;
};

extern const struct probe_row probe_rows[PROBE_COUNT];

#define ALL_PROBES "all"

/* A name that is neither a probe's nor ALL_PROBES is ERROR_INPUT. */
int probes_check_names(const struct string_list *names, struct error *err);
