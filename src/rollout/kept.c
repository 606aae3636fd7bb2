#include "rollout/kept.h"

#include "rollout/claim.h"
#include "rollout/journal.h"

#define ORPHANED           \
    "resumes IS NULL AND " \
    "NOT EXISTS (SELECT 1 FROM episodes WHERE episodes.id = substr(episode_checkpoints.episode, 1, 16))"

static int delete_rows(struct catalog *catalog, const char *sql, const char *id, uint64_t *count,
                       struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(catalog, err, sql, "s", id);

    if (catalog_step(catalog, query, err) < 0)
        return -1;
    *count += (uint64_t)sqlite3_changes(sqlite3_db_handle(query));
    return 0;
}

int kept_forget(struct catalog *catalog, const char *id, uint64_t *count, struct error *err)
{
    char whole[ID_SIZE];
    bool is_run;

    if (journal_complete_id(catalog, id, whole, &is_run, err) < 0)
        return -1;
    return delete_rows(
        catalog, "DELETE FROM episode_checkpoints WHERE (episode >= ?1 AND episode < ?1 || '0') OR run = ?1",
        whole, count, err);
}

static int list_runs_with_orphans(struct catalog *catalog, struct string_list *runs, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, "SELECT DISTINCT run FROM episode_checkpoints WHERE " ORPHANED, "");
    int found;

    while ((found = catalog_step(catalog, query, err)) > 0)
        string_list_add(runs, (const char *)sqlite3_column_text(query, 0));
    return found;
}

int kept_forget_orphans(struct catalog *catalog, const char *home, uint64_t *count, struct error *err)
{
    AUTO_STRINGS struct string_list runs = {0};

    if (list_runs_with_orphans(catalog, &runs, err) < 0)
        return -1;
    for (size_t i = 0; i < runs.count; i++) {
        if (!claim_is_held(home, runs.items[i]) &&
            delete_rows(catalog, "DELETE FROM episode_checkpoints WHERE run = ? AND " ORPHANED, runs.items[i],
                        count, err) < 0)
            return -1;
    }
    return 0;
}
