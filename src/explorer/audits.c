/* Stored audits, which need no index. */
#include "audit/stored.h"
#include "explorer/questions.h"

json_t *ask_audits(const struct records *records, const void *argument, struct error *err)
{
    const struct page *page = argument;

    return audits_list(records->catalog, page->offset, page->limit, err);
}

json_t *ask_audit(const struct records *records, const void *argument, struct error *err)
{
    const struct audit_page *wanted = argument;

    return audits_read(records->catalog, wanted->audit, false, wanted->page.offset, wanted->page.limit, err);
}
