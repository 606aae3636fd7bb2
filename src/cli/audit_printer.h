/* Prints the audit's reports of tasks, as JSON Lines or for a reader, and counts them. */
#pragma once

#include "audit/report.h"
#include "cli/command.h"

/* Start one as `{.json = ...}`. */
struct audit_printer {
    bool json;
    uint64_t tasks;
    uint64_t flawed;
    uint64_t unknown; /* Those that broke off are among them. */
    uint64_t broken_off;
    uint64_t waived; /* Findings. */
};

/* Suspends the calling fiber, if there is one. */
int audit_printer_add(struct audit_printer *printer, const struct audit_report *report, struct error *err);
/* Prints the totals. Returns the exit status, or -1. */
int audit_printer_finish(const struct audit_printer *printer, const struct invocation *call,
                         struct error *err);
