/* What an audit says of one task. Its JSON form is part of the public contract; docs/audit.md describes it.
 */
#pragma once

#include "task/task.h"

/* All of it is borrowed. */
struct finding {
    const char *probe;
    int flaw;       /* Its number in docs/audit.md, or 0. */
    const char *id; /* What a waiver names. It starts with the probe, and is the same in each audit. */
    const char *detail;
    const char *fix;
    json_t *more; /* Further members, such as `replay`. Or NULL. */
};

struct audit_report {
    char *task;
    json_t *findings;
    json_t *waived;
    json_t *notes;
    struct string_list probes; /* Those that ran. */
    bool is_incomplete;        /* Finding nothing then does not make the task sound. */
    char *error;               /* Why the audit broke off, or NULL. */
    uint64_t episodes;
    double seconds;

    json_t *waivers; /* Those of the task's that are for this row or variant. */
};

#define AUTO_AUDIT_REPORT AUTO(audit_report_free)

/* `waivers` is the task's, or NULL. */
struct audit_report audit_report_new(const char *task, json_t *waivers);
void audit_report_free(struct audit_report *report);

/* The reason of the waiver that covers an id, or NULL. */
const char *audit_report_waiver(const struct audit_report *report, const char *id);
/* Adds it to the findings, or to those that are waived. One with the id of an earlier one is dropped. */
void audit_report_find(struct audit_report *report, const struct finding *finding);
/* Something to know that is no flaw. The same note is kept once. */
PRINTF_LIKE(3)
void audit_report_note(struct audit_report *report, const char *probe, const char *format, ...);
void audit_report_ran(struct audit_report *report, const char *probe);

/* Its findings are in the order of their flaws, and then of their ids. */
json_t *audit_report_to_json(const struct audit_report *report);
