/* How probes write into their task's report. */
#include "audit/audit.h"

bool audit_wants(const struct audit *audit, enum probe probe)
{
    const struct string_list *names = audit->auditor->probes;

    return names->count == 0 || string_list_has(names, ALL_PROBES) ||
           string_list_has(names, probe_rows[probe].name);
}

bool audit_runs(struct audit *audit, enum probe probe)
{
    if (!audit_wants(audit, probe))
        return false;
    audit_report_ran(audit->report, probe_rows[probe].name);
    return true;
}

void audit_find(struct audit *audit, enum probe probe, const char *subject, const char *format, ...)
{
    const struct probe_row *row = &probe_rows[probe];
    AUTO_FREE char *id = format_string("%s:%s", row->name, subject);
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *detail = format_string_va(format, arguments);
    va_end(arguments);

    audit_report_find(audit->report, &(struct finding){row->name, row->flaw, id, detail, row->fix, NULL});
}

void audit_miss(struct audit *audit, enum probe probe, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    AUTO_FREE char *detail = format_string_va(format, arguments);
    va_end(arguments);

    audit->report->is_incomplete = true;
    audit_report_note(audit->report, probe_rows[probe].name, "%s", detail);
}
