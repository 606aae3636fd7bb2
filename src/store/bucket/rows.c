#include "store/bucket/rows.h"

#include "base/text.h"
#include "store/stored_changes.h"

static json_t *column_to_json(sqlite3_stmt *query, int column)
{
    int type = sqlite3_column_type(query, column);

    if (type == SQLITE_NULL)
        return NULL;
    if (type == SQLITE_INTEGER)
        return json_integer(sqlite3_column_int64(query, column));
    if (type == SQLITE_FLOAT)
        return json_real(sqlite3_column_double(query, column));

    const char *bytes = sqlite3_column_blob(query, column);
    size_t size = (size_t)sqlite3_column_bytes(query, column);
    AUTO_BUFFER struct buffer encoded = {0};

    bytes = bytes ? bytes : "";
    if (type == SQLITE_TEXT && utf8_valid_prefix(bytes, size) == size)
        return json_stringn_nocheck(bytes, size);
    text_append_base64(&encoded, bytes, size);
    return json_pack("{s:s}", type == SQLITE_TEXT ? "text" : "blob", buffer_string(&encoded));
}

json_t *record_rows_read(struct catalog *catalog, sqlite3_stmt *prepared, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = prepared;
    AUTO_JSON json_t *rows = json_array();
    int found;

    while ((found = catalog_step(catalog, query, err)) > 0) {
        json_t *row = json_object();

        json_array_append_new(rows, row);
        for (int column = 0; column < sqlite3_column_count(query); column++) {
            json_t *value = column_to_json(query, column);

            if (value)
                json_object_set_new(row, sqlite3_column_name(query, column), value);
        }
    }
    return found < 0 ? NULL : take_pointer(&rows);
}

static int bind_value(sqlite3_stmt *query, int position, const json_t *value)
{
    const char *text = json_member_string(value, "text");
    const char *encoded = text ? text : json_member_string(value, "blob");
    AUTO_BUFFER struct buffer bytes = {0};

    if (!value)
        return SQLITE_OK;
    if (json_is_integer(value))
        return sqlite3_bind_int64(query, position, json_integer_value(value));
    if (json_is_real(value))
        return sqlite3_bind_double(query, position, json_real_value(value));
    if (json_is_string(value))
        return sqlite3_bind_text64(query, position, json_string_value(value), json_string_length(value),
                                   SQLITE_STATIC, SQLITE_UTF8);
    if (!encoded || !text_append_unbase64(&bytes, encoded, strlen(encoded)))
        return SQLITE_MISMATCH;

    size_t size = bytes.size;

    return text ? sqlite3_bind_text64(query, position, buffer_take(&bytes), size, free, SQLITE_UTF8)
                : sqlite3_bind_blob64(query, position, buffer_take(&bytes), size, free);
}

int record_row_write(struct catalog *catalog, const char *sql, const json_t *row, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(catalog, err, sql, "");

    for (int position = 1; query && position <= sqlite3_bind_parameter_count(query); position++) {
        const char *name = sqlite3_bind_parameter_name(query, position) + 1;

        if (bind_value(query, position, json_object_get(row, name)) != SQLITE_OK)
            return bucket_damaged("a record", "has a value that the catalog cannot hold", err);
    }
    return catalog_step(catalog, query, err) < 0 ? -1 : 0;
}

bool record_row_has(const json_t *row, const char *column, const char *text)
{
    const json_t *value = json_object_get(row, column);

    return text && json_is_string(value) && json_string_length(value) == strlen(text) &&
           strcmp(json_string_value(value), text) == 0;
}

/* Among the first `count`. */
static bool has_changes(const json_t *list, size_t count, const char *id)
{
    for (size_t i = 0; i < count; i++) {
        if (record_row_has(json_array_get(list, i), "id", id))
            return true;
    }
    return false;
}

int record_add_changes(struct catalog *catalog, struct bucket_record *record, const char *id,
                       const char *owner, struct error *err)
{
    if (!json_object_get(record->head, "changes"))
        json_object_set_new(record->head, "changes", json_array());

    json_t *list = json_object_get(record->head, "changes");

    if (!id || has_changes(list, json_array_size(list), id))
        return 0;

    AUTO_JSON json_t *rows = record_rows_read(
        catalog,
        catalog_query(catalog, err, "SELECT id, parent, object, tar FROM changes WHERE id = ?", "s", id),
        err);
    json_t *row = json_array_get(rows, 0);
    const char *object = json_member_string(row, "object");

    if (rows && !row) {
        error_fill(err, ERROR_SYSTEM, "the checkpoint has been removed");
        err->code = ENOENT;
    }
    if (!row || record_add_changes(catalog, record, json_member_string(row, "parent"), NULL, err) < 0 ||
        (object && bucket_record_add_object(record, CHANGES_OBJECTS, object, owner, err) < 0))
        return -1;
    return json_array_append(list, row);
}

/* Ids and objects' names go into paths. A parent comes first, so no changes lie below themselves. */
static bool are_sound(const json_t *list, size_t index)
{
    const json_t *row = json_array_get(list, index);

    return is_id(json_member_string(row, "id")) &&
           (!json_object_get(row, "object") || is_hash(json_member_string(row, "object"))) &&
           (!json_object_get(row, "parent") || has_changes(list, index, json_member_string(row, "parent")));
}

int record_fetch_changes(struct bucket_record *record, struct error *err)
{
    const json_t *list = json_object_get(record->head, "changes");

    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *object = json_member_string(json_array_get(list, i), "object");

        if (!are_sound(list, i))
            return bucket_damaged("a record", "describes no checkpoint's files", err);
        if (object && bucket_record_take_object(record, CHANGES_OBJECTS, object, err) < 0)
            return -1;
    }
    return 0;
}

int record_write_changes(struct catalog *catalog, const struct bucket_record *record, struct error *err)
{
    const json_t *list = json_object_get(record->head, "changes");

    for (size_t i = 0; i < json_array_size(list); i++) {
        if (record_row_write(catalog,
                             "INSERT INTO changes (id, parent, object, tar) "
                             "VALUES (:id, :parent, :object, :tar) ON CONFLICT DO NOTHING",
                             json_array_get(list, i), err) < 0)
            return -1;
    }
    return 0;
}
