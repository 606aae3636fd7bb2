/* Finds and lists stored versions. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/versions_state.h"

/* Digits alone are a version's number, unless there are more than this. */
#define LONGEST_NUMBER 6

#define COLUMNS "id, kind, name, hash, is_built_in, folder, number, created, used, saved, size"

enum {
    COLUMN_ID,
    COLUMN_KIND,
    COLUMN_NAME,
    COLUMN_HASH,
    COLUMN_IS_BUILT_IN,
    COLUMN_FOLDER,
    COLUMN_NUMBER,
    COLUMN_CREATED,
    COLUMN_USED,
    COLUMN_SAVED,
    COLUMN_SIZE,
};

struct reference reference_parse(const char *text)
{
    const char *colon = strrchr(text, ':');
    const char *version = colon ? colon + 1 : "";
    size_t length = strlen(version);

    if (length == 0 || strspn(version, "0123456789abcdef") < length)
        return (struct reference){copy_string(text), -1, "", true};

    char *name = copy_bytes(text, (size_t)(colon - text));

    if (length <= LONGEST_NUMBER && strspn(version, "0123456789") == length)
        return (struct reference){name, strtoll(version, NULL, 10), "", false};
    return (struct reference){name, -1, version, false};
}

void reference_free(struct reference *reference)
{
    free(reference->name);
}

int reference_refuse_ambiguous(const char *text, struct error *err)
{
    return error_set(err, ERROR_INPUT,
                     "%s: more than one version fits; give more of its hash, which `rollcage versions` lists",
                     text);
}

static const char *column_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column);
}

static enum version_kind kind_of(sqlite3_stmt *row)
{
    enum version_kind kind = VERSION_TASK;

    while (kind < VERSION_DATA && strcmp(version_kind_name(kind), column_text(row, COLUMN_KIND)) != 0)
        kind <<= 1;
    return kind;
}

static int unpack(struct versions *versions, int64_t id, struct stored_version *found, struct error *err)
{
    for (size_t i = 0; i < versions->unpacked_count; i++) {
        *found = versions->unpacked[i];
        if (found->id == id)
            return 1;
    }

    AUTO_QUERY sqlite3_stmt *row = catalog_query(
        versions->catalog, err, "SELECT " COLUMNS " FROM versions WHERE is_kept AND id = ?", "i", id);
    int exists = catalog_step(versions->catalog, row, err);

    if (exists <= 0)
        return exists < 0 ? -1 : error_set(err, ERROR_INPUT, "`rollcage gc` has just freed that version");
    *found = (struct stored_version){
        .id = id, .kind = kind_of(row), .is_built_in = sqlite3_column_int(row, COLUMN_IS_BUILT_IN)};
    snprintf(found->hash, HASH_SIZE, "%s", column_text(row, COLUMN_HASH));
    /* The open row holds this view of the catalog, whatever a collector does meanwhile. */
    if (version_unpack(versions, found, column_text(row, COLUMN_FOLDER), err) < 0)
        return error_wrap(err, "cannot unpack %s:%d", column_text(row, COLUMN_NAME),
                          sqlite3_column_int(row, COLUMN_NUMBER));
    found->name = copy_string(column_text(row, COLUMN_NAME));
    found->reference = format_string("%s:%s", found->name, found->hash);
    versions->unpacked = grow_array(versions->unpacked, versions->unpacked_count, sizeof *versions->unpacked);
    versions->unpacked[versions->unpacked_count++] = *found;
    return 1;
}

/* Returns the id of the best row, 0, or -1. A world comes before an app, as it does among folders. */
static int64_t choose(struct catalog *catalog, unsigned kinds, const char *text, bool is_typed,
                      struct error *err)
{
    AUTO_REFERENCE struct reference reference = reference_parse(text);
    AUTO_QUERY sqlite3_stmt *row =
        catalog_query(catalog, err,
                      "SELECT " COLUMNS " FROM versions WHERE " IS_REFERRED_TO
                      " AND (saved OR ?4) ORDER BY kind DESC, saved DESC, number DESC",
                      "sisi", reference.name, reference.number, reference.prefix,
                      (int64_t)(is_typed || !reference.is_bare));
    int found;

    do
        found = catalog_step(catalog, row, err);
    while (found > 0 && !(kind_of(row) & kinds));
    if (found <= 0)
        return found;

    int64_t id = sqlite3_column_int64(row, COLUMN_ID);
    enum version_kind kind = kind_of(row);

    if (reference.is_bare) {
        if (!sqlite3_column_int64(row, COLUMN_SAVED))
            log_warning("there is no %s %s here, so its newest version is used, %s:%d",
                        version_kind_name(kind), text, text, sqlite3_column_int(row, COLUMN_NUMBER));
        return id;
    }
    found = catalog_step(catalog, row, err);
    if (found > 0 && kind_of(row) == kind)
        return reference_refuse_ambiguous(text, err);
    return found < 0 ? -1 : id;
}

/* Returns 0 if the name has no version at all, so that the caller may say what else it could have been. */
static int explain_absence(struct catalog *catalog, unsigned kinds, const char *text, struct error *err)
{
    AUTO_REFERENCE struct reference reference = reference_parse(text);
    AUTO_QUERY sqlite3_stmt *row =
        catalog_query(catalog, err, "SELECT " COLUMNS " FROM versions WHERE name = ?", "s", reference.name);
    int found = 0;

    while (!reference.is_bare && (found = catalog_step(catalog, row, err)) > 0) {
        if (kind_of(row) & kinds)
            return error_set(err, ERROR_INPUT,
                             "%s: there is no such version, or `rollcage gc` has freed it; `rollcage "
                             "versions %s` lists them",
                             text, reference.name);
    }
    return found;
}

int versions_find(struct versions *versions, unsigned kinds, const char *reference, bool is_typed,
                  struct stored_version *found, struct error *err)
{
    if (access(versions->settings->home, F_OK) < 0)
        return 0;
    if (versions_connect(versions, err) < 0)
        return -1;

    int64_t id = choose(versions->catalog, kinds, reference, is_typed, err);

    if (id == 0)
        return explain_absence(versions->catalog, kinds, reference, err);
    return id < 0 ? -1 : unpack(versions, id, found, err);
}

int versions_find_part(struct versions *versions, const char *folder, const char *mention,
                       struct stored_version *found, struct error *err)
{
    size_t holder = 0;

    while (holder < versions->unpacked_count && strcmp(versions->unpacked[holder].path, folder) != 0)
        holder++;
    if (holder == versions->unpacked_count)
        return 0;

    AUTO_QUERY sqlite3_stmt *row = catalog_query(
        versions->catalog, err, "SELECT part FROM version_parts WHERE version = ? AND mention = ?", "is",
        versions->unpacked[holder].id, mention);
    int exists = catalog_step(versions->catalog, row, err);

    /* The name must not come to mean whatever else now has it. */
    if (exists == 0)
        return error_set(err, ERROR_INPUT, "%s no longer has its %s; `rollcage gc` may have freed it",
                         versions->unpacked[holder].reference, mention);
    return exists < 0 ? -1 : unpack(versions, sqlite3_column_int64(row, 0), found, err);
}

static json_t *time_to_json(sqlite3_stmt *row, int column)
{
    char text[TIMESTAMP_SIZE];

    clock_format(sqlite3_column_int64(row, column), text);
    return sqlite3_column_int64(row, column) > 0 ? json_string(text) : json_null();
}

static int list_parts(struct catalog *catalog, int64_t id, json_t *parts, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *row =
        catalog_query(catalog, err,
                      "SELECT DISTINCT kind || ' ' || name || ':' || number FROM version_parts JOIN versions "
                      "ON id = part WHERE version = ? ORDER BY 1",
                      "i", id);
    int found;

    while ((found = catalog_step(catalog, row, err)) > 0)
        json_array_append_new(parts, json_from_text(column_text(row, 0)));
    return found;
}

static int list_rows(struct catalog *catalog, sqlite3_stmt *query, json_t *list, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *row = query;
    int found;

    while ((found = catalog_step(catalog, row, err)) > 0) {
        json_t *parts = json_array();

        json_array_append_new(
            list,
            json_pack("{s:s, s:o, s:I, s:s, s:I, s:o, s:o, s:o, s:o}", "kind", column_text(row, COLUMN_KIND),
                      "name", json_from_text(column_text(row, COLUMN_NAME)), "number",
                      sqlite3_column_int64(row, COLUMN_NUMBER), "hash", column_text(row, COLUMN_HASH), "size",
                      sqlite3_column_int64(row, COLUMN_SIZE), "created", time_to_json(row, COLUMN_CREATED),
                      "used", time_to_json(row, COLUMN_USED), "saved", time_to_json(row, COLUMN_SAVED),
                      "parts", parts));
        if (list_parts(catalog, sqlite3_column_int64(row, COLUMN_ID), parts, err) < 0)
            return -1;
    }
    return found;
}

int versions_list_saved(struct catalog *catalog, int64_t since, json_t *list, struct error *err)
{
    return list_rows(catalog,
                     catalog_query(catalog, err,
                                   "SELECT " COLUMNS
                                   " FROM versions WHERE is_kept AND saved >= ? ORDER BY name, kind, number",
                                   "i", since),
                     list, err);
}

int versions_list(struct catalog *catalog, const char *text, json_t *list, struct error *err)
{
    if (!text)
        return versions_list_saved(catalog, 0, list, err);

    AUTO_REFERENCE struct reference reference = reference_parse(text);

    return list_rows(catalog,
                     catalog_query(catalog, err,
                                   "SELECT " COLUMNS " FROM versions WHERE " IS_REFERRED_TO
                                   " ORDER BY kind, number",
                                   "sis", reference.name, reference.number, reference.prefix),
                     list, err);
}

int versions_list_newest(struct catalog *catalog, enum version_kind kind, struct string_list *references,
                         struct error *err)
{
    AUTO_QUERY sqlite3_stmt *row = catalog_query(catalog, err,
                                                 "SELECT name || ':' || max(number) FROM versions WHERE "
                                                 "is_kept AND kind = ? GROUP BY name ORDER BY name",
                                                 "s", version_kind_name(kind));
    int found;

    while ((found = catalog_step(catalog, row, err)) > 0)
        string_list_add(references, column_text(row, 0));
    return found;
}
