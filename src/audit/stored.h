/* The audits that a home keeps. docs/audit.md says what is kept, and for how long. All of it blocks. */
#pragma once

#include "base/json.h"
#include "store/catalog.h"

/*
 * {"total": N, "audits": [AUDIT]}, the newest first. An AUDIT is
 *
 *     {"audit": ID, "created": "2026-01-31T09:00:00.000Z", "targets": [TEXT], "against": [FILE],
 *      "folder": PATH, "seconds": S, "complete": BOOL,
 *      "tasks": N, "sound": N, "flawed": N, "unknown": N, "findings": N}
 *
 * `targets` and `against` are as they were typed, in `folder`. `complete` is false if the audit was
 * interrupted or broke off. `findings` leaves out those that are waived.
 */
json_t *audits_list(struct catalog *catalog, uint64_t offset, uint64_t limit, struct error *err);

/*
 * {"audit": AUDIT, "total": N, "reports": [REPORT]}: the flawed tasks, then the unknown, then the sound, each
 * kind by name. `total` counts what `flawed_only` lets through. A REPORT is a line of `audit --json`:
 *
 *     {"task": NAME, "sound": BOOL or null, "findings": [FINDING], "waived": [FINDING with "reason"],
 *      "notes": [{"probe", "detail"}], "probes": [NAME], "error": TEXT or null, "episodes": N, "seconds": S}
 *
 * A FINDING is {"id", "probe", "flaw": N or null, "detail", "fix", "replay"?: COMMAND, "script"?: PATH}, and
 * some probes add members. The command works from any folder. An unknown id is ERROR_INPUT with ENOENT.
 */
json_t *audits_read(struct catalog *catalog, const char *id, bool flawed_only, uint64_t offset,
                    uint64_t limit, struct error *err);
