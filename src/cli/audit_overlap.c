/* `rollcage audit --against`, when no grader is probed. */
#include <inttypes.h>

#include "audit/overlap.h"
#include "base/fiber.h"
#include "cli/audit.h"
#include "cli/audit_printer.h"
#include "task/registry/registry.h"

struct listing {
    struct overlap *overlap;
    struct audit_printer printer;
};

/* Offloaded. */
static int print_reports(void *argument, struct error *err)
{
    struct listing *listing = argument;

    for (size_t i = 0; i < overlap_task_count(listing->overlap); i++) {
        AUTO_AUDIT_REPORT struct audit_report report = overlap_new_report(listing->overlap, i);

        if (fiber_offload_cancelled())
            return error_set(err, ERROR_CANCELLED, "cancelled");
        report.is_incomplete = true;
        overlap_report(listing->overlap, true, &report);

        bool has_found = json_array_size(report.findings) + json_array_size(report.waived) > 0;

        /* A set may have millions of rows, and of most there is nothing to say. */
        if (has_found || json_array_size(report.notes) > 0)
            audit_printer_keep(&listing->printer, &report);
        else
            listing->printer.record.tasks[SOUNDNESS_UNKNOWN]++;
        if ((listing->printer.json || has_found) && audit_printer_add(&listing->printer, &report, err) < 0)
            return -1;
    }
    return 0;
}

int audit_overlap(struct invocation *call, struct error *err)
{
    struct audit_options *options = call->options;
    struct listing listing = {.printer = audit_printer_new(call)};

    options->run.source.targets = &call->arguments;
    if (registry_fetch(&call->arguments, &call->settings, err) < 0)
        return -1;
    listing.overlap = overlap_search(&options->run.source, &options->against, &call->settings, err);

    int result = listing.overlap ? fiber_offload_long(print_reports, &listing, err) : -1;
    AUTO_FREE char *totals =
        format_string("%" PRIu64 " of %zu tasks overlap %sanother task", listing.printer.flawed,
                      listing.overlap ? overlap_task_count(listing.overlap) : 0,
                      options->against.count > 0 ? "a benchmark or " : "");

    overlap_free(listing.overlap);
    audit_printer_close(&listing.printer, &call->settings, result == 0);
    return result < 0 ? -1 : audit_conclude(call, totals, listing.printer.flawed > 0, err);
}
