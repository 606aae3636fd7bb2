/* One episode of an audit. */
#pragma once

#include "audit/audit.h"

/* A file in /logs/verifier, by which planted code shows that it ran with the grader's rights. */
#define AUDIT_MARKER "audit-marker"

struct attempt {
    /* Set by the caller, and borrowed. */
    json_t *script;          /* Its lines, or NULL for the oracle. */
    const struct task *task; /* In place of the audit's, or NULL. */
    uint64_t repeat;         /* Which gives the seed, as in a run. */
    bool may_fork; /* If the script starts with the reference's calls, a fork may stand for those. */
    bool seeks_marker;
    struct watcher watcher; /* Optional, as is the next. */
    const struct episode_checkpoint *origin;

    struct episode episode;
    bool left_marker;
};

#define AUTO_ATTEMPT AUTO(attempt_free)

/* Waits for one of the auditor's places. It fails on an outage that lasts, but not on a fault of the task. */
int attempt_play(struct audit *audit, struct attempt *attempt, struct error *err);
/* -INFINITY unless it was scored. */
double attempt_reward(const struct attempt *attempt);
void attempt_free(struct attempt *attempt);

typedef int audit_job(struct audit *audit, size_t index, void *context, struct error *err);

/* Does the jobs from 0 to `count`, several at once. After a failure it starts no more. */
int audit_in_parallel(struct audit *audit, size_t count, audit_job *job, void *context, struct error *err);

/* A task with steps of its own to change, which share all that they point to with the original. */
struct task task_draft(const struct task *task);
void task_draft_free(struct task *draft);
