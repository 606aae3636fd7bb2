#include "explorer/index.h"

#include <stdbool.h>
#include <string.h>

#include "explorer/digest.h"

/* A new number goes with any change to the tables, or to what a digest makes of an episode, such as its
 * flags. */
#define INDEX_FILE "explorer-1.db"
#define BATCH_EPISODES 512
/* Where the catalog has no WAL, a batch holds up the journal's writers. */
#define BATCH_BYTES (4 * MIB)

#define ADD_TO_TOTALS(sign, row)                                      \
    "UPDATE totals SET attempted = attempted " sign " 1,"             \
    " scored = scored " sign " (" row ".status = 'scored'),"          \
    " errors = errors " sign " (" row ".status = 'error'),"           \
    " cancelled = cancelled " sign " (" row ".status = 'cancelled')," \
    " rewards = rewards " sign " ifnull(" row ".reward, 0)"           \
    " WHERE run = " row ".run AND agent = " row ".agent"

/* clang-format off */
static const char schema[] =
    /* Its one row has the last episode that was seen. Those up to it are indexed, or else in a gap. */
    "CREATE TABLE IF NOT EXISTS explorer.progress (one INTEGER PRIMARY KEY, seen INTEGER NOT NULL, id TEXT);"
    "INSERT OR IGNORE INTO progress VALUES (1, 0, NULL);"
    "CREATE TABLE IF NOT EXISTS explorer.gaps (first INTEGER PRIMARY KEY, last INTEGER NOT NULL);"

    /* In the order in which summaries and comparisons read them. */
    "CREATE TABLE IF NOT EXISTS explorer.digests ("
    "  run INTEGER, task TEXT, repeat INTEGER, agent INTEGER, attempt INTEGER,"
    "  number INTEGER NOT NULL,"
    "  is_latest INTEGER NOT NULL,"
    "  status TEXT NOT NULL, reward REAL, stop TEXT, fault TEXT,"
    "  flags INTEGER NOT NULL," /* A bit for each `enum conduct_flag`. */
    "  started INTEGER NOT NULL, seconds REAL NOT NULL,"
    "  policy INTEGER," /* The oldest version. */
    "  group_key TEXT,"
    "  version TEXT NOT NULL," /* The start of the task's. */
    "  PRIMARY KEY (run, task, repeat, agent, attempt)"
    ") WITHOUT ROWID;"
    "CREATE VIRTUAL TABLE IF NOT EXISTS explorer.words USING fts5(text, content = '', columnsize = 0);"
    /* The episode that another started from, or is a new grade of. */
    "CREATE TABLE IF NOT EXISTS explorer.origins ("
    "  origin TEXT, number INTEGER, PRIMARY KEY (origin, number)"
    ") WITHOUT ROWID;"
    "CREATE TABLE IF NOT EXISTS explorer.phases ("
    "  run INTEGER, type TEXT, seconds REAL NOT NULL, PRIMARY KEY (run, type)"
    ") WITHOUT ROWID;"

    /* The first two counts are of all attempts, and the rest of last ones. */
    "CREATE TABLE IF NOT EXISTS explorer.totals ("
    "  run INTEGER, agent INTEGER, indexed DEFAULT 0, flagged DEFAULT 0, attempted DEFAULT 0,"
    "  scored DEFAULT 0, errors DEFAULT 0, cancelled DEFAULT 0, rewards DEFAULT 0.0,"
    "  PRIMARY KEY (run, agent)"
    ") WITHOUT ROWID;"
    "CREATE TRIGGER IF NOT EXISTS explorer.added AFTER INSERT ON digests BEGIN"
    "  INSERT OR IGNORE INTO totals (run, agent) VALUES (new.run, new.agent);"
    "  UPDATE totals SET indexed = indexed + 1, flagged = flagged + (new.flags != 0)"
    "    WHERE run = new.run AND agent = new.agent;"
    ADD_TO_TOTALS("+", "new") " AND new.is_latest;"
    "END;"
    "CREATE TRIGGER IF NOT EXISTS explorer.superseded AFTER UPDATE OF is_latest ON digests BEGIN "
    ADD_TO_TOTALS("-", "old") ";"
    "END;";
/* clang-format on */

/* Gives the first column of the one row, or 0 if there is none. */
static int read_number(struct catalog *catalog, const char *sql, int64_t *number, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(catalog, err, sql, "");
    int found = catalog_step(catalog, query, err);

    *number = found > 0 ? sqlite3_column_int64(query, 0) : 0;
    return found < 0 ? -1 : 0;
}

static int attach(struct catalog *catalog, const char *path, struct error *err)
{
    int64_t has_log;
    int64_t is_stale;

    if (read_number(catalog, "SELECT journal_mode = 'wal' FROM pragma_journal_mode", &has_log, err) < 0 ||
        catalog_change(catalog, err, "ATTACH ? AS explorer", "s", path) < 0 ||
        catalog_execute(catalog,
                        has_log ? "PRAGMA explorer.journal_mode = WAL; PRAGMA explorer.synchronous = NORMAL"
                                : "PRAGMA explorer.journal_mode = TRUNCATE",
                        err) < 0 ||
        catalog_execute(catalog, "PRAGMA explorer.cache_size = -32768", err) < 0 ||
        catalog_execute(catalog, schema, err) < 0 ||
        read_number(catalog, "SELECT id IS NOT (SELECT id FROM episodes WHERE number = seen) FROM progress",
                    &is_stale, err) < 0)
        return -1;
    if (!is_stale)
        return 0;
    error_fill(err, ERROR_SYSTEM, "%s is the index of another catalog", path);
    err->code = CATALOG_IS_DAMAGED;
    return -1;
}

static void remove_index(const char *path)
{
    static const char *const endings[] = {"-wal", "-shm", "-journal", ""};

    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        AUTO_FREE char *file = format_string("%s%s", path, endings[i]);

        unlink(file);
    }
}

struct catalog *index_open(const char *home, struct error *err)
{
    AUTO_FREE char *path = format_string("%s/" INDEX_FILE, home);

    for (bool is_fresh = false;; is_fresh = true) {
        struct catalog *catalog = catalog_open(home, err);

        if (!catalog || attach(catalog, path, err) == 0)
            return catalog;
        catalog_close(catalog);
        if (is_fresh || err->code != CATALOG_IS_DAMAGED) {
            error_prefix(err, "cannot open the explorer's index, %s, which may be deleted", path);
            return NULL;
        }
        remove_index(path);
    }
}

int index_count_pending(struct catalog *catalog, int64_t *count, struct error *err)
{
    return read_number(catalog,
                       "SELECT (SELECT ifnull(max(number), 0) FROM episodes) - seen"
                       " + (SELECT total(last - first + 1) FROM gaps) FROM progress",
                       count, err);
}

/* Its first statement writes, so that it waits for another process's batch instead of failing. */
static int note_new_episodes(struct catalog *catalog, struct error *err)
{
    return catalog_execute(catalog,
                           "INSERT INTO gaps SELECT seen + 1, newest FROM progress,"
                           " (SELECT max(number) AS newest FROM episodes) WHERE newest > seen;"
                           "UPDATE progress SET (seen, id) ="
                           " (SELECT number, id FROM episodes ORDER BY number DESC LIMIT 1)"
                           " WHERE EXISTS (SELECT 1 FROM episodes WHERE number > seen)",
                           err);
}

/* Takes the end of the last gap. */
static int take_batch(struct catalog *catalog, int64_t *first, int64_t *last, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err,
                      "SELECT episode, length(events) FROM trajectories,"
                      " (SELECT first, last FROM gaps ORDER BY first DESC LIMIT 1)"
                      " WHERE episode BETWEEN first AND last ORDER BY episode DESC LIMIT ?",
                      "i", (int64_t)BATCH_EPISODES);
    int found = 0;

    if (read_number(catalog, "SELECT last FROM gaps ORDER BY first DESC", last, err) < 0 ||
        read_number(catalog, "SELECT max(first) FROM gaps", first, err) < 0)
        return -1;
    for (uint64_t bytes = 0; bytes < BATCH_BYTES && (found = catalog_step(catalog, query, err)) > 0;) {
        *first = sqlite3_column_int64(query, 0);
        bytes += (uint64_t)sqlite3_column_int64(query, 1);
    }
    if (found < 0 || catalog_change(catalog, err, "DELETE FROM gaps WHERE first >= ?", "i", *first) < 0)
        return -1;
    return catalog_change(catalog, err, "UPDATE gaps SET last = ?1 - 1 WHERE last >= ?1", "i", *first);
}

static int add_batch(struct catalog *catalog, struct error *err)
{
    int64_t first;
    int64_t last;

    if (note_new_episodes(catalog, err) < 0 || take_batch(catalog, &first, &last, err) < 0)
        return -1;
    /* Upwards, since FTS5 writes out all that it holds whenever a row's number falls. */
    for (int64_t number = first; number <= last; number++) {
        if (digest_add(catalog, number, err) < 0)
            return -1;
    }
    return 0;
}

int index_advance(struct catalog *catalog, struct error *err)
{
    int64_t pending;
    struct error ignored;

    if (index_count_pending(catalog, &pending, err) < 0)
        return -1;
    if (pending == 0)
        return 0;
    /* BEGIN IMMEDIATE would lock the catalog too. */
    if (catalog_execute(catalog, "BEGIN", err) == 0 && add_batch(catalog, err) == 0 &&
        catalog_execute(catalog, "COMMIT", err) == 0)
        return 1;
    catalog_execute(catalog, "ROLLBACK", &ignored);
    return error_wrap(err, "cannot write the explorer's index, " INDEX_FILE);
}

void index_explain(struct error *err)
{
    if (err->code == CATALOG_IS_DAMAGED)
        error_fill(err, ERROR_SYSTEM,
                   "the explorer's index or the catalog is damaged; stop the server, delete " INDEX_FILE
                   "* in the home folder, and start it again");
}
