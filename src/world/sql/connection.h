/* The inside of a database: its connections to SQLite, each of which holds one transaction at a time. */
#pragma once

#include <sqlite3.h>

#include "world/database.h"

#define STATEMENT_BUCKETS 128
#define LONGEST_LIKE_PATTERN 1000

struct database {
    const struct world_settings *limits;
    struct pages *empty;
    struct table *tables;
    size_t table_count;
    bool schema_can_fail_halfway; /* See undo_statement(). */
    struct transaction *idle;
    size_t idle_count;
};

enum authority {
    AUTHORITY_APP,
    AUTHORITY_SCHEMA,
    AUTHORITY_ENGINE,
};

/* A connection, and the transaction that it holds if it is not idle. */
struct transaction {
    struct database *database;
    struct transaction *next_idle;
    sqlite3 *sqlite;
    sqlite3_stmt *begin;
    sqlite3_stmt *commit;
    struct statement *statements[STATEMENT_BUCKETS];
    size_t statement_count;
    enum authority authority;
    bool reads_virtual_table;    /* Of the statement that is being prepared. */
    struct originals *originals; /* See searches.c. */
    size_t unreported_bytes;

    struct pages *pages; /* What SQLite sees as its file. They stay afterwards, as its cache holds them. */
    struct transaction_spec spec;
    uint64_t change_count;
    bool is_doomed;
    bool has_highest_rowid; /* After which SQLite picks rowids by chance, and not by the seed. */
    bool triggers_are_off;

    /* The statement under way, and how far the changes went before it. */
    sqlite3_stmt *current;
    bool may_search; /* It reads an FTS5 table, and has yet to take a step. */
    size_t changes_before;
    uint64_t count_before;
};

/* The transaction for which SQLite works on this thread right now, or NULL: its callbacks are not told. */
extern _Thread_local struct transaction *working_for;

/* connection.c */
struct transaction *sql_connect(struct database *database, struct error *err);
void sql_disconnect(struct transaction *connection);
void sql_set_limits(sqlite3 *sqlite, const struct world_settings *limits);
/* Runs the engine's own SQL, which may do anything. */
int sql_execute(struct transaction *connection, const char *sql, struct error *err);

/* pages_file.c */
#define PAGES_VFS "rollcage-pages"
void pages_file_register(void);
void pages_file_attach(struct transaction *connection);

/* functions.c */
int functions_register(struct transaction *connection);

/* searches.c */
int searches_register(struct transaction *connection);
void searches_close(struct transaction *connection);

/* memory.c: as allowance_spend(), from within SQLite. */
bool sql_spend(struct transaction *transaction, uint64_t instructions);

/* wording.c: what only a statement's text tells. */
/* Passes white space, comments and empty statements. */
const char *sql_skip_blanks(const char *sql);
bool sql_can_fail_halfway(const char *sql);
/* Refuses a chain of COLLATE so long that SQLite would overflow the stack on it. */
int sql_check_chains(const char *sql, struct error *err);
/* The same for NOT in an FTS5 query, which may be among the statement's values. */
int sql_check_search(sqlite3_stmt *statement, struct error *err);

/* changes.c */
void changes_watch(struct transaction *connection);

/* statement.c */
void statements_forget(struct transaction *connection);
