/*
 * The catalog's rows within records. A row is an object with a member for each column that is not NULL. A
 * blob is {"blob": BASE64}, and text that is not UTF-8 is {"text": BASE64}. All of it blocks.
 */
#pragma once

#include "store/bucket/records.h"
#include "store/catalog.h"

/* An array of all the rows of what catalog_query() gave, which it resets. */
json_t *record_rows_read(struct catalog *catalog, sqlite3_stmt *prepared, struct error *err);
/* Whether the row has that text in that column. */
bool record_row_has(const json_t *row, const char *column, const char *text);
/* Runs a literal statement with each :NAME bound to that member of the row. */
int record_row_write(struct catalog *catalog, const char *sql, const json_t *row, struct error *err);

/*
 * Puts stored changes, and all that lie below them, in the head's "changes", and sends their objects. `owner`
 * is as for bucket_record_add_object(), and is only for the topmost. Accepts a NULL `id`. Changes that are
 * gone have the code ENOENT.
 */
int record_add_changes(struct catalog *catalog, struct bucket_record *record, const char *id,
                       const char *owner, struct error *err);
/* The reverse: first fetch, and then write in the transaction that adds the rows that refer to them. */
int record_fetch_changes(struct bucket_record *record, struct error *err);
int record_write_changes(struct catalog *catalog, const struct bucket_record *record, struct error *err);
