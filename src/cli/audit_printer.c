#include "cli/audit_printer.h"

#include <inttypes.h>

#include "base/fiber.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/audit.h"

/* Tasks and what runs in them choose much of this text, so none of it may start a line or move the cursor. */
static void add_line(struct buffer *page, const char *label, const char *text)
{
    if (!text)
        return;

    AUTO_FREE char *flat = copy_string(text);

    for (char *at = flat; (at = strchr(at, '\n'));)
        *at = ' ';
    buffer_append_string(page, label);
    text_append_printable(page, flat, strlen(flat));
    buffer_append_string(page, "\n");
}

static void describe_findings(struct buffer *page, const json_t *findings)
{
    size_t index;
    json_t *finding;

    json_array_foreach (findings, index, finding) {
        add_line(page, "  ", json_member_string(finding, "id"));
        add_line(page, "    found   ", json_member_string(finding, "detail"));
        add_line(page, "    fix     ", json_member_string(finding, "fix"));
        add_line(page, "    replay  ", json_member_string(finding, "replay"));
    }
}

/* From the report's JSON, in which secrets are hidden. */
static void describe(struct buffer *page, const char *task, const json_t *report)
{
    const json_t *sound = json_object_get(report, "sound");
    size_t count = json_array_size(json_object_get(report, "findings"));
    AUTO_FREE char *heading =
        count > 0 ? format_string("%s: %zu finding%s", task, count, count == 1 ? "" : "s")
                  : format_string("%s: %s", task, json_is_true(sound) ? "sound" : "not known");
    size_t index;
    json_t *entry;

    add_line(page, "", heading);
    describe_findings(page, json_object_get(report, "findings"));
    json_array_foreach (json_object_get(report, "waived"), index, entry) {
        AUTO_FREE char *text =
            format_string("%s: %s", json_member_string(entry, "id"), json_member_string(entry, "reason"));

        add_line(page, "  waived  ", text);
    }
    json_array_foreach (json_object_get(report, "notes"), index, entry)
        add_line(page, "  note    ", json_member_string(entry, "detail"));
    add_line(page, "  error   ", json_member_string(report, "error"));
}

struct audit_printer audit_printer_new(const struct invocation *call)
{
    const struct audit_options *options = call->options;

    return (struct audit_printer){
        .json = call->json,
        .record = {.targets = &call->arguments, .against = &options->against, .start = clock_now()},
    };
}

void audit_printer_keep(struct audit_printer *printer, const struct audit_report *report)
{
    AUTO_JSON json_t *object = audit_report_to_json(report);

    audit_record_add(&printer->record, object);
}

int audit_printer_add(struct audit_printer *printer, const struct audit_report *report, struct error *err)
{
    AUTO_JSON json_t *object = audit_report_to_json(report);
    const json_t *sound = json_object_get(object, "sound");
    AUTO_BUFFER struct buffer page = {0};

    printer->tasks++;
    printer->flawed += json_is_false(sound);
    printer->unknown += json_is_null(sound);
    printer->broken_off += report->error != NULL;
    printer->waived += json_array_size(report->waived);
    if (printer->json) {
        json_write(&page, object);
        buffer_append_string(&page, "\n");
    } else {
        describe(&page, report->task, object);
    }
    return command_print_aside(&page, err);
}

int audit_printer_finish(const struct audit_printer *printer, const struct invocation *call,
                         struct error *err)
{
    AUTO_BUFFER struct buffer line = {0};

    buffer_printf(&line, "audited %" PRIu64 " task%s: %" PRIu64 " sound, %" PRIu64 " with findings",
                  printer->tasks, printer->tasks == 1 ? "" : "s",
                  printer->tasks - printer->flawed - printer->unknown, printer->flawed);
    if (printer->unknown > 0)
        buffer_printf(&line, ", %" PRIu64 " not known", printer->unknown);
    if (printer->waived > 0)
        buffer_printf(&line, "; %" PRIu64 " waived", printer->waived);
    return audit_conclude(call, line.data, printer->flawed > 0 || printer->broken_off > 0, err);
}

struct storing {
    const struct audit_record *record;
    const struct settings *settings;
};

/* Offloaded. */
static int store(void *argument, struct error *err)
{
    const struct storing *storing = argument;

    if (settings_make_folders(storing->settings, err) < 0)
        return -1;

    struct catalog *catalog = catalog_open(storing->settings->home, err);
    int result = catalog ? audits_store(catalog, storing->record, err) : -1;

    catalog_close(catalog);
    return result;
}

void audit_printer_close(struct audit_printer *printer, const struct settings *settings, bool is_complete)
{
    struct audit_record *record = &printer->record;
    struct error err;

    record->is_complete = is_complete;
    if ((is_complete || record->report_count > 0) &&
        fiber_offload(store, &(struct storing){record, settings}, &err) < 0)
        log_warning("the audit is not stored: %s", err.message);
    audit_record_free(record);
}
