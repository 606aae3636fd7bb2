/* Prints the audit's reports of tasks, as JSON Lines or for a reader, counts them and stores them. */
#pragma once

#include "audit/report.h"
#include "audit/stored.h"
#include "cli/command.h"

struct audit_printer {
    bool json;
    uint64_t tasks;
    uint64_t flawed;
    uint64_t unknown; /* Those that broke off are among them. */
    uint64_t broken_off;
    uint64_t waived; /* Findings. */
    struct audit_record record;
};

/* End it with audit_printer_close(). */
struct audit_printer audit_printer_new(const struct invocation *call);
/* Keeps a report for the catalog, and prints nothing. */
void audit_printer_keep(struct audit_printer *printer, const struct audit_report *report);
/* Prints a report and counts it. Suspends the calling fiber, if there is one. */
int audit_printer_add(struct audit_printer *printer, const struct audit_report *report, struct error *err);
/* Prints the totals. Returns the exit status, or -1. */
int audit_printer_finish(const struct audit_printer *printer, const struct invocation *call,
                         struct error *err);
/* Stores the audit, unless it broke off before its first report. It works in a cancelled fiber too, and a
 * failure is only a warning. */
void audit_printer_close(struct audit_printer *printer, const struct settings *settings, bool is_complete);
