/* The audits that a home keeps. docs/audit.md says what is kept, and for how long. All of it blocks. */
#pragma once

#include "base/json.h"
#include "store/catalog.h"

/* The catalog holds these numbers. */
enum soundness {
    SOUNDNESS_FLAWED,
    SOUNDNESS_UNKNOWN,
    SOUNDNESS_SOUND,
    SOUNDNESS_COUNT,
};

/* An audit on its way to the catalog. The caller fills the first part, and zeroes the rest. */
struct audit_record {
    const struct string_list *targets; /* These two are borrowed. */
    const struct string_list *against;
    int64_t start; /* A clock_now(). */
    bool is_complete;

    uint64_t tasks[SOUNDNESS_COUNT]; /* The caller may count more, of which there is nothing to report. */
    uint64_t findings;
    uint64_t size;
    struct recorded_report *reports;
    size_t report_count;
};

/* Copies what audit_report_to_json() gave. */
void audit_record_add(struct audit_record *record, const json_t *report);
void audit_record_free(struct audit_record *record);
/* Stores it with the working folder, and drops the oldest audits, in one transaction. */
int audits_store(struct catalog *catalog, const struct audit_record *record, struct error *err);

/*
 * {"total": N, "audits": [AUDIT]}, the newest first. An AUDIT is
 *
 *     {"audit": ID, "created": "2026-01-31T09:00:00.000Z", "targets": [TEXT], "against": [FILE],
 *      "folder": PATH, "seconds": S, "complete": BOOL,
 *      "tasks": N, "sound": N, "flawed": N, "unknown": N, "findings": N}
 *
 * `created` is when it ended. `targets` and `against` are as they were typed, in `folder`, which is null if
 * it had been deleted. `complete` is false if the audit was interrupted or broke off. `findings` leaves out
 * those that are waived.
 */
json_t *audits_list(struct catalog *catalog, uint64_t offset, uint64_t limit, struct error *err);

/*
 * {"audit": AUDIT, "total": N, "reports": [REPORT]}: the flawed tasks, then the unknown, then the sound, each
 * kind by name. `total` counts what `flawed_only` lets through. An audit that only looked for overlap has no
 * report of a task that it found nothing in. A REPORT is a line of `audit --json`:
 *
 *     {"task": NAME, "sound": BOOL or null, "findings": [FINDING], "waived": [FINDING with "reason"],
 *      "notes": [{"probe", "detail"}], "probes": [NAME], "error": TEXT or null, "episodes": N, "seconds": S}
 *
 * A FINDING is {"id", "probe", "flaw": N or null, "detail", "fix", "replay"?: COMMAND, "script"?: PATH}, and
 * some probes add members. The command starts with "cd FOLDER && ", so it works anywhere. An unknown id is
 * ERROR_INPUT with ENOENT.
 */
json_t *audits_read(struct catalog *catalog, const char *id, bool flawed_only, uint64_t offset,
                    uint64_t limit, struct error *err);
