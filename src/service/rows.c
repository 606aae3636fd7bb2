#include "service/rows.h"

#include "service/bucket_rows.h"

#include <stdio.h>
#include <string.h>

#define COLUMNS "id, parked, name, sandbox, token, image, changes, terms, created_at, ends_at, kept, reason"

enum column {
    COLUMN_ID,
    COLUMN_PARKED,
    COLUMN_NAME,
    COLUMN_SANDBOX,
    COLUMN_TOKEN,
    COLUMN_IMAGE,
    COLUMN_CHANGES,
    COLUMN_TERMS,
    COLUMN_CREATED_AT,
    COLUMN_ENDS_AT,
    COLUMN_KEPT,
    COLUMN_REASON,
    COLUMN_SHELL,
};

void row_free(struct row *row)
{
    sandbox_facts_free(&row->facts);
    free(row->name);
    free(row->image);
    free(row->reason);
    buffer_free(&row->shell);
    *row = (struct row){0};
}

void row_set_kept(struct row *row, const struct keeping *keeping, const struct buffer *shell)
{
    row->kept = keeping->kept;
    row->reason = keeping->reason[0] ? copy_string(keeping->reason) : NULL;
    buffer_append(&row->shell, shell->data, shell->size);
}

static char *format_terms(const struct terms *terms)
{
    AUTO_JSON json_t *json = terms_to_json(terms);

    return json_to_string(json);
}

int row_add(struct catalog *catalog, const char *changes, void *new_row, struct error *err)
{
    const struct new_row *adding = new_row;
    const struct row *row = adding->row;
    const char *image = held_image_keep(catalog, adding->image, err);
    AUTO_FREE char *terms = format_terms(&row->facts.terms);

    if (!image || (!row->facts.parked && unsent_add(catalog, &sent_checkpoints, row->facts.id, err) < 0) ||
        (row->name && catalog_change(catalog, err, "UPDATE checkpoints SET name = NULL WHERE name = ?", "s",
                                     row->name) < 0))
        return -1;
    return catalog_change(catalog, err,
                          "INSERT INTO checkpoints (" COLUMNS
                          ", shell) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                          "sissssssiiisb", row->facts.id, (int64_t)row->facts.parked, row->name, row->sandbox,
                          row->facts.token, image, changes, terms, row->facts.created_at, row->facts.ends_at,
                          (int64_t)row->kept, row->reason, buffer_string(&row->shell), row->shell.size);
}

static const char *text_of(sqlite3_stmt *query, enum column column)
{
    return (const char *)sqlite3_column_text(query, (int)column);
}

static int fill_row(sqlite3_stmt *query, struct row *row, struct error *err)
{
    const char *text = text_of(query, COLUMN_TERMS);
    AUTO_JSON json_t *terms = json_loads(text, 0, NULL);

    snprintf(row->facts.id, sizeof row->facts.id, "%s", text_of(query, COLUMN_ID));
    snprintf(row->facts.token, sizeof row->facts.token, "%s", text_of(query, COLUMN_TOKEN));
    snprintf(row->sandbox, sizeof row->sandbox, "%s", text_of(query, COLUMN_SANDBOX));
    snprintf(row->changes, sizeof row->changes, "%s", text_of(query, COLUMN_CHANGES));
    row->facts.parked = sqlite3_column_int(query, COLUMN_PARKED);
    row->facts.created_at = sqlite3_column_int64(query, COLUMN_CREATED_AT);
    row->facts.ends_at = sqlite3_column_int64(query, COLUMN_ENDS_AT);
    row->name = copy_string(text_of(query, COLUMN_NAME));
    row->image = copy_string(text_of(query, COLUMN_IMAGE));
    row->kept = sqlite3_column_int(query, COLUMN_KEPT) ? KEPT_PROCESSES : KEPT_FILES;
    row->reason = copy_string(text_of(query, COLUMN_REASON));
    if (sqlite3_column_count(query) > COLUMN_SHELL) {
        const void *shell = sqlite3_column_blob(query, COLUMN_SHELL);

        buffer_append(&row->shell, shell, (size_t)sqlite3_column_bytes(query, COLUMN_SHELL));
    }
    return terms_from_json(&row->facts.terms, terms, err);
}

int row_read(struct catalog *catalog, void *argument, struct error *err)
{
    const struct row_request *request = argument;
    /* The "+" keeps the planner on the two unique indexes. */
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT " COLUMNS
        ", shell FROM checkpoints WHERE (id = ?1 OR name = ?1) AND +parked = ?2 ORDER BY id = ?1 DESC",
        "si", request->key, (int64_t)request->parked);
    int found = catalog_step(catalog, query, err);

    return found > 0 && fill_row(query, request->row, err) < 0 ? -1 : found;
}

int row_delete(struct catalog *catalog, void *argument, struct error *err)
{
    const struct row_request *request = argument;
    const struct row *row = request->row;
    int found = row_read(catalog, argument, err);

    if (found <= 0)
        return found;
    if (request->ended_by && (row->facts.ends_at == 0 || row->facts.ends_at > request->ended_by))
        return 0;
    if (catalog_change(catalog, err, "DELETE FROM checkpoints WHERE id = ?", "s", row->facts.id) < 0 ||
        (!row->facts.parked && unsent_add(catalog, &sent_checkpoints, row->facts.id, err) < 0) ||
        kept_images_delete_unused(catalog, row->image, err) < 0)
        return -1;
    return 1;
}

int row_renew(struct catalog *catalog, void *argument, struct error *err)
{
    const struct row_request *request = argument;
    struct sandbox_facts *facts = &request->row->facts;
    int found = row_read(catalog, argument, err);

    if (found <= 0 || (facts->ends_at == 0 && request->ttl <= 0))
        return found;
    if (request->ttl > 0)
        facts->terms.ttl = request->ttl;
    if (facts->ends_at != 0)
        facts->ends_at = clock_wall() + (int64_t)(facts->terms.ttl * 1000);

    AUTO_FREE char *terms = format_terms(&facts->terms);

    if (catalog_change(catalog, err, "UPDATE checkpoints SET terms = ?, ends_at = ? WHERE id = ?", "sis",
                       terms, facts->ends_at, facts->id) < 0)
        return -1;
    return 1;
}

void row_page_free(struct row_page *page)
{
    while (page->count > 0)
        row_free(&page->rows[--page->count]);
    free(take_pointer(&page->rows));
}

int row_page_read(struct catalog *catalog, void *argument, struct error *err)
{
    static const char forwards[] = "SELECT " COLUMNS " FROM checkpoints WHERE parked = ? AND "
                                   "(created_at, id) > (?, ?) ORDER BY created_at, id LIMIT ?";
    static const char backwards[] = "SELECT " COLUMNS " FROM checkpoints WHERE parked = ? AND "
                                    "(created_at, id) < (?, ?) ORDER BY created_at DESC, id DESC LIMIT ?";
    struct row_page *page = argument;
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, page->newest_first ? backwards : forwards, "iisi", (int64_t)page->parked,
                      page->after.created_at, page->after.id, (int64_t)page->limit);
    int more;

    while ((more = catalog_step(catalog, query, err)) > 0) {
        page->rows = grow_array(page->rows, page->count, sizeof *page->rows);
        if (fill_row(query, &page->rows[page->count++], err) < 0)
            return -1;
    }
    return more;
}

int rows_list_ended(struct catalog *catalog, void *ids, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, "SELECT id FROM checkpoints WHERE ends_at > 0 AND ends_at <= ? LIMIT 256",
                      "i", clock_wall());
    int more;

    while ((more = catalog_step(catalog, query, err)) > 0)
        string_list_add(ids, text_of(query, COLUMN_ID));
    return more;
}

int rows_count_parked(struct catalog *catalog, void *count, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, "SELECT count(*) FROM checkpoints WHERE parked = 1", "");

    if (catalog_step(catalog, query, err) < 0)
        return -1;
    *(uint64_t *)count = (uint64_t)sqlite3_column_int64(query, 0);
    return 0;
}
