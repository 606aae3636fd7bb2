/*
 * The catalog: the SQLite database in the home folder, which several processes may share. It uses WAL where
 * the file system allows, and a rollback journal on NFS and Lustre. Its format version is PRAGMA
 * user_version.
 *
 * One catalog is one connection, for one thread at a time. Calls block, so long ones belong in
 * fiber_offload().
 */
#pragma once

#include <sqlite3.h>

#include "base/memory.h"

/* An error's code. */
#define CATALOG_IS_DAMAGED EUCLEAN

struct catalog;

/* Creates the database or migrates it. A newer format is refused. */
struct catalog *catalog_open(const char *home, struct error *err);
/* Another connection to the same database, for another thread. `catalog` may be in use meanwhile. */
struct catalog *catalog_open_another(const struct catalog *catalog, struct error *err);
/* The catalog of another home, in whose folder nothing is written. Only its images may be read. */
struct catalog *catalog_open_read_only(const char *home, struct error *err);
void catalog_close(struct catalog *catalog);

/* Runs statements that have no parameters. */
int catalog_execute(struct catalog *catalog, const char *sql, struct error *err);

/*
 * Returns the statement for `sql`, which must be a literal, prepared once and bound to the arguments. `types`
 * has a letter for each: s (string, or NULL), i (int64_t), d (double), b (pointer, then size_t). Arguments
 * are borrowed. Declare the result AUTO_QUERY, so that it is reset.
 */
sqlite3_stmt *catalog_query(struct catalog *catalog, struct error *err, const char *sql, const char *types,
                            ...);
/* Returns 1 for a row, 0 at the end, or -1. The NULL of a failed catalog_query() gives -1 and keeps `err`. */
int catalog_step(struct catalog *catalog, sqlite3_stmt *query, struct error *err);
/* A column of the row, which lasts until the next step. "" for NULL. */
NEVER_NULL const char *catalog_text(sqlite3_stmt *query, int column);
/* catalog_query() and one step, for a statement that gives no rows. */
int catalog_change(struct catalog *catalog, struct error *err, const char *sql, const char *types, ...);

/* Runs `work` in one write transaction, which is durable on success and undone on failure. */
int catalog_transaction(struct catalog *catalog, int (*work)(void *argument, struct error *err),
                        void *argument, struct error *err);

#define AUTO_QUERY AUTO(catalog_reset)
void catalog_reset(sqlite3_stmt **query);
