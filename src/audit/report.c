#include "audit/report.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "base/redaction.h"

/* A name such as test[1] also matches itself. */
static bool matches(const char *pattern, const char *name)
{
    return strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

struct audit_report audit_report_new(const char *task, json_t *waivers)
{
    struct audit_report report = {copy_string(task), json_array(), json_array(), json_array(),
                                  .waivers = json_array()};
    size_t index;
    json_t *waiver;

    json_array_foreach (waivers, index, waiver) {
        const char *tasks = json_member_string(waiver, "tasks");

        if (!tasks || matches(tasks, task))
            json_array_append(report.waivers, waiver);
    }
    return report;
}

void audit_report_free(struct audit_report *report)
{
    free(report->task);
    json_decref(report->findings);
    json_decref(report->waived);
    json_decref(report->notes);
    json_decref(report->waivers);
    string_list_free(&report->probes);
    free(report->error);
    *report = (struct audit_report){0};
}

const char *audit_report_waiver(const struct audit_report *report, const char *id)
{
    size_t index;
    json_t *waiver;

    json_array_foreach (report->waivers, index, waiver) {
        if (matches(json_member_string(waiver, "finding"), id))
            return json_member_string(waiver, "reason");
    }
    return NULL;
}

static int compare_findings(const json_t *one, const json_t *other)
{
    double gap = json_member_number(one, "flaw", 0) - json_member_number(other, "flaw", 0);

    return gap != 0 ? (int)gap : strcmp(json_member_string(one, "id"), json_member_string(other, "id"));
}

void audit_report_find(struct audit_report *report, const struct finding *finding)
{
    const char *reason = audit_report_waiver(report, finding->id);
    json_t *list = reason ? report->waived : report->findings;
    AUTO_JSON json_t *entry =
        json_pack("{s:s, s:o, s:o, s:o}", "probe", finding->probe, "detail", json_from_text(finding->detail),
                  "fix", json_from_text(finding->fix), "id", json_from_text(finding->id));
    size_t place = json_array_size(list);

    json_object_set_new(entry, "flaw", finding->flaw > 0 ? json_integer(finding->flaw) : json_null());
    if (finding->more)
        json_object_update(entry, finding->more);
    if (reason)
        json_object_set_new(entry, "reason", json_from_text(reason));
    while (place > 0 && compare_findings(json_array_get(list, place - 1), entry) > 0)
        place--;
    if (place == 0 || compare_findings(json_array_get(list, place - 1), entry) != 0)
        json_array_insert(list, place, entry);
}

void audit_report_note(struct audit_report *report, const char *probe, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *detail = format_string_va(format, arguments);
    va_end(arguments);

    AUTO_JSON json_t *note = json_pack("{s:s, s:o}", "probe", probe, "detail", json_from_text(detail));

    for (size_t i = 0; i < json_array_size(report->notes); i++) {
        if (json_equal(json_array_get(report->notes, i), note))
            return;
    }
    json_array_append(report->notes, note);
}

void audit_report_ran(struct audit_report *report, const char *probe)
{
    if (!string_list_has(&report->probes, probe))
        string_list_add(&report->probes, probe);
    string_list_sort(&report->probes);
}

static json_t *soundness(const struct audit_report *report)
{
    if (json_array_size(report->findings) > 0)
        return json_false();
    return report->is_incomplete || report->error ? json_null() : json_true();
}

json_t *audit_report_to_json(const struct audit_report *report)
{
    json_t *object = json_pack(
        "{s:o, s:o, s:O, s:O, s:O, s:o, s:o, s:I, s:f}", "task", json_from_text(report->task), "sound",
        soundness(report), "findings", report->findings, "waived", report->waived, "notes", report->notes,
        "probes", json_from_strings(&report->probes), "error", json_from_text(report->error), "episodes",
        (json_int_t)report->episodes, "seconds", round(report->seconds * 1e3) / 1e3);

    redact_json(&object);
    return object;
}
