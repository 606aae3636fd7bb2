/*
 * The audit of one task. Every probe is an ordinary episode of a scripted agent, so whatever it earns a real
 * agent could earn too, and `rollcage run` can replay it. Nothing that it plays goes into the journal.
 */
#pragma once

#include "audit/probe.h"
#include "audit/report.h"
#include "audit/scene.h"
#include "base/fiber.h"
#include "task/runner.h"

/* What the audits of all tasks share. The caller fills and owns the first part. */
struct auditor {
    const struct runner *runner;
    const struct episode_store *store;
    const struct string_list *probes; /* The names of those to run. None means all. */
    uint64_t repeats;                 /* Of the reference. */
    uint64_t most_mutants;
    uint64_t parallel;
    const char *run_command; /* The start of a shell command that runs these targets with these options. */

    uint64_t playing;
    struct condition place_freed;
    json_t *stored_passes; /* See audit/reference.h. */
};

/* A way to pass the task. */
struct audit_reference {
    bool exists;
    struct episode episode; /* With the seed that all the probes have. */
    json_t *script;         /* Its calls and answers, or NULL if playing those again does not pass. */
    struct episode_checkpoint fork;
    bool can_fork; /* A start from that stands for the script's calls. */
};

struct audit {
    struct auditor *auditor;
    const struct task *task;     /* It has no checks if one of them needs a judge and there is none. */
    const struct task *original; /* With all of them. */
    const struct task_images *images;
    const struct step *lead;   /* Its first agent step. */
    const struct stage *stage; /* Or NULL. */
    struct audit_report *report;

    bool can_score;     /* Rewards say something: there is a grader, and doing nothing does not pass it. */
    double idle_reward; /* The task's floor if doing nothing gets no verdict. */
    double full_reward; /* The reference's, or 1. */
    struct audit_reference reference;
    struct scene scene;
    struct task hurried; /* The task, with only as much time for grading as a right answer could need. */
};

/* Fills a report. It fails only when it is cancelled: an outage is the report's `error`. */
int audit_task(struct auditor *auditor, const struct task *task, const struct task_images *images,
               struct audit_report *report, struct error *err);
void auditor_free(struct auditor *auditor);

/* Whether the user has asked for this probe. */
bool audit_wants(const struct audit *audit, enum probe probe);
/* The same, and if so the report says that it ran. */
bool audit_runs(struct audit *audit, enum probe probe);
/* Reports a finding that has no script. Its id is PROBE:SUBJECT. */
PRINTF_LIKE(4)
void audit_find(struct audit *audit, enum probe probe, const char *subject, const char *format, ...);
/* Notes that a probe could not run, so that the task cannot be called sound. */
PRINTF_LIKE(3) void audit_miss(struct audit *audit, enum probe probe, const char *format, ...);
