#include "store/catalog.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "store/schema.h"

#define BUSY_SECONDS 60
#define BUSY_PAUSE_MILLISECONDS 2

/* In order. Each text belongs to the format version that introduced it. */
static const struct migration {
    int version;
    const char *sql;
} migrations[] = {
    {1, schema_images_v1},   {1, schema_runs_v1},   {2, schema_checkpoints_v2},
    {3, schema_episodes_v3}, {4, schema_agents_v4}, {5, schema_versions_v5},
    {6, schema_served_v6},   {7, schema_audits_v7}, {8, schema_bucket_v8},
};

#define FORMAT_VERSION (migrations[COUNT_OF(migrations) - 1].version)
/* Only images are read from another home, so its format need be no newer than their tables. */
#define LAST_IMAGES_CHANGE 1

struct prepared {
    const char *sql;
    sqlite3_stmt *statement;
};

struct catalog {
    sqlite3 *database;
    char *home;
    char *path;
    struct prepared *prepared;
    size_t prepared_count;
};

static int fail(struct catalog *catalog, struct error *err)
{
    int code = sqlite3_errcode(catalog->database);
    bool is_damaged = code == SQLITE_NOTADB || code == SQLITE_CORRUPT;
    const char *advice = "";

    if (code == SQLITE_BUSY)
        advice = "; another process has held it for too long";
    else if (is_damaged)
        advice = "; restore it, or move it aside to start afresh";
    error_fill(err, ERROR_SYSTEM, "%s: %s%s", catalog->path, sqlite3_errmsg(catalog->database), advice);
    err->code = code == SQLITE_FULL ? ENOSPC : is_damaged ? CATALOG_IS_DAMAGED : 0;
    return -1;
}

int catalog_execute(struct catalog *catalog, const char *sql, struct error *err)
{
    return sqlite3_exec(catalog->database, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : fail(catalog, err);
}

/* Statements are found by the address of their text, which is why that must be a literal. */
static sqlite3_stmt *prepare(struct catalog *catalog, const char *sql)
{
    sqlite3_stmt *statement;

    for (size_t i = 0; i < catalog->prepared_count; i++) {
        if (catalog->prepared[i].sql == sql)
            return catalog->prepared[i].statement;
    }
    if (sqlite3_prepare_v3(catalog->database, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL) !=
        SQLITE_OK)
        return NULL;
    catalog->prepared = grow_array(catalog->prepared, catalog->prepared_count, sizeof *catalog->prepared);
    catalog->prepared[catalog->prepared_count++] = (struct prepared){sql, statement};
    return statement;
}

static int bind_next(sqlite3_stmt *statement, int position, char type, va_list *arguments)
{
    switch (type) {
    case 's':
        return sqlite3_bind_text(statement, position, va_arg(*arguments, const char *), -1, SQLITE_STATIC);
    case 'i':
        return sqlite3_bind_int64(statement, position, va_arg(*arguments, int64_t));
    case 'd':
        return sqlite3_bind_double(statement, position, va_arg(*arguments, double));
    case 'b': {
        const void *bytes = va_arg(*arguments, const void *);
        size_t size = va_arg(*arguments, size_t);

        /* An empty buffer has no address, and SQLite would store that as NULL. */
        return sqlite3_bind_blob64(statement, position, bytes ? bytes : "", size, SQLITE_STATIC);
    }
    default:
        return SQLITE_MISUSE;
    }
}

static sqlite3_stmt *start_query(struct catalog *catalog, struct error *err, const char *sql,
                                 const char *types, va_list *arguments)
{
    sqlite3_stmt *statement = prepare(catalog, sql);

    if (!statement) {
        fail(catalog, err);
        return NULL;
    }
    for (int i = 0; types[i]; i++) {
        int code = bind_next(statement, i + 1, types[i], arguments);

        if (code != SQLITE_OK) {
            error_fill(err, ERROR_SYSTEM, "%s: cannot store a value: %s", catalog->path,
                       sqlite3_errstr(code));
            catalog_reset(&statement);
            return NULL;
        }
    }
    return statement;
}

sqlite3_stmt *catalog_query(struct catalog *catalog, struct error *err, const char *sql, const char *types,
                            ...)
{
    va_list arguments;

    va_start(arguments, types);
    sqlite3_stmt *query = start_query(catalog, err, sql, types, &arguments);

    va_end(arguments);
    return query;
}

int catalog_step(struct catalog *catalog, sqlite3_stmt *query, struct error *err)
{
    if (!query)
        return -1;

    int code = sqlite3_step(query);

    if (code != SQLITE_ROW && code != SQLITE_DONE)
        return fail(catalog, err);
    return code == SQLITE_ROW;
}

const char *catalog_text(sqlite3_stmt *query, int column)
{
    const unsigned char *text = sqlite3_column_text(query, column);

    return text ? (const char *)text : "";
}

int catalog_change(struct catalog *catalog, struct error *err, const char *sql, const char *types, ...)
{
    va_list arguments;

    va_start(arguments, types);
    AUTO_QUERY sqlite3_stmt *query = start_query(catalog, err, sql, types, &arguments);

    va_end(arguments);
    return catalog_step(catalog, query, err) < 0 ? -1 : 0;
}

void catalog_reset(sqlite3_stmt **query)
{
    if (!*query)
        return;
    sqlite3_reset(*query);
    sqlite3_clear_bindings(*query);
}

int catalog_transaction(struct catalog *catalog, int (*work)(void *argument, struct error *err),
                        void *argument, struct error *err)
{
    /* IMMEDIATE waits for other writers now. A later upgrade from reading would fail instead of waiting. */
    if (catalog_change(catalog, err, "BEGIN IMMEDIATE", "") < 0)
        return -1;
    if (work(argument, err) >= 0 && catalog_change(catalog, err, "COMMIT", "") == 0)
        return 0;
    sqlite3_exec(catalog->database, "ROLLBACK", NULL, NULL, NULL);
    return -1;
}

/* WAL needs memory that every user of the database shares, which users on other machines cannot. */
static bool may_be_shared_between_machines(const char *home)
{
    static const uint32_t kinds[] = {
        0x00006969, /* NFS */
        0x0bd00bd0, /* Lustre */
        0x47504653, /* GPFS */
        0x19830326, /* BeeGFS */
        0x00c36400, /* Ceph */
        0x18031977, /* WekaFS */
        0xff534d42, /* CIFS */
        0xfe534d42, /* SMB2 */
        0x01021997, /* 9P */
        0x65735546, /* FUSE */
    };
    struct statfs status;

    if (statfs(home, &status) < 0)
        return true;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if ((uint32_t)status.f_type == kinds[i])
            return true;
    }
    return false;
}

static int choose_journal(struct catalog *catalog, struct error *err)
{
    const char *sql = may_be_shared_between_machines(catalog->home) ? "PRAGMA journal_mode = TRUNCATE"
                                                                    : "PRAGMA journal_mode = WAL";
    deadline_t deadline = deadline_in(BUSY_SECONDS);

    /* When two processes change the mode at once, SQLite fails one without calling the busy handler. */
    while (catalog_execute(catalog, sql, err) < 0) {
        if (sqlite3_errcode(catalog->database) != SQLITE_BUSY || clock_now() > deadline)
            return -1;
        sqlite3_sleep(BUSY_PAUSE_MILLISECONDS);
    }
    return 0;
}

/* Returns the stored format version, which is 0 in a new database. */
static int read_version(struct catalog *catalog, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(catalog, err, "PRAGMA user_version", "");

    if (catalog_step(catalog, query, err) < 0)
        return -1;

    int version = sqlite3_column_int(query, 0);

    if (version < 0 || version > FORMAT_VERSION)
        return error_set(err, ERROR_SYSTEM,
                         "%s has format version %d, and this Rollcage knows versions up to %d; upgrade "
                         "Rollcage, or set ROLLCAGE_HOME to another folder",
                         catalog->path, version, FORMAT_VERSION);
    return version;
}

static int migrate(void *argument, struct error *err)
{
    struct catalog *catalog = argument;
    /* Read again under the write lock: another process may have migrated it meanwhile. */
    int version = read_version(catalog, err);

    if (version < 0)
        return -1;
    if (version == FORMAT_VERSION)
        return 0;
    for (size_t i = 0; i < COUNT_OF(migrations); i++) {
        if (migrations[i].version > version && catalog_execute(catalog, migrations[i].sql, err) < 0)
            return error_wrap(err, "cannot move to format version %d", migrations[i].version);
    }

    AUTO_FREE char *stamp = format_string("PRAGMA user_version = %d", FORMAT_VERSION);

    return catalog_execute(catalog, stamp, err);
}

static int set_up(struct catalog *catalog, struct error *err)
{
    static const char options[] = "PRAGMA synchronous = FULL;"
                                  "PRAGMA foreign_keys = OFF;"
                                  "PRAGMA cache_size = -2048;" /* KiB. */
                                  "PRAGMA journal_size_limit = 16777216;";

    if (sqlite3_open_v2(catalog->path, &catalog->database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
                        NULL) != SQLITE_OK)
        return fail(catalog, err);
    sqlite3_busy_timeout(catalog->database, BUSY_SECONDS * 1000);
    if (choose_journal(catalog, err) < 0 || catalog_execute(catalog, options, err) < 0)
        return -1;

    int version = read_version(catalog, err);

    if (version < 0 || (version < FORMAT_VERSION && catalog_transaction(catalog, migrate, catalog, err) < 0))
        return -1;
    /* Only now, since a migration may replace a table that others refer to. */
    return catalog_execute(catalog, "PRAGMA foreign_keys = ON", err);
}

struct catalog *catalog_open(const char *home, struct error *err)
{
    struct catalog *catalog = allocate(sizeof *catalog);

    catalog->home = copy_string(home);
    catalog->path = format_string("%s/catalog.db", home);
    if (set_up(catalog, err) < 0) {
        catalog_close(catalog);
        return NULL;
    }
    return catalog;
}

struct catalog *catalog_open_another(const struct catalog *catalog, struct error *err)
{
    return catalog_open(catalog->home, err);
}

/* Unless a log shows that the database is in use, it is read without the files that locking would make. */
static int set_up_reading(struct catalog *catalog, struct error *err)
{
    AUTO_FREE char *log = format_string("%s-wal", catalog->path);
    AUTO_FREE char *journal = format_string("%s-journal", catalog->path);
    AUTO_BUFFER struct buffer uri = {0};

    buffer_append_string(&uri, "file://");
    for (const char *letter = catalog->path; *letter; letter++)
        buffer_printf(&uri, strchr("%?#", *letter) ? "%%%02X" : "%c", *letter);
    if (access(log, F_OK) < 0 && access(journal, F_OK) < 0)
        buffer_append_string(&uri, "?immutable=1");
    if (sqlite3_open_v2(uri.data, &catalog->database, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL) !=
        SQLITE_OK)
        return fail(catalog, err);
    sqlite3_busy_timeout(catalog->database, BUSY_SECONDS * 1000);

    int version = read_version(catalog, err);

    if (version >= 0 && version < LAST_IMAGES_CHANGE)
        return error_set(err, ERROR_SYSTEM,
                         "%s has the older format version %d; run `rollcage prepare` there again",
                         catalog->path, version);
    return version < 0 ? -1 : 0;
}

struct catalog *catalog_open_read_only(const char *home, struct error *err)
{
    struct catalog *catalog = allocate(sizeof *catalog);

    catalog->home = copy_string(home);
    catalog->path = format_string("%s/catalog.db", home);
    if (set_up_reading(catalog, err) < 0) {
        catalog_close(catalog);
        return NULL;
    }
    return catalog;
}

void catalog_close(struct catalog *catalog)
{
    if (!catalog)
        return;
    for (size_t i = 0; i < catalog->prepared_count; i++)
        sqlite3_finalize(catalog->prepared[i].statement);
    sqlite3_close(catalog->database);
    free(catalog->prepared);
    free(catalog->path);
    free(catalog->home);
    free(catalog);
}
