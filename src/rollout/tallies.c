#include "rollout/tallies.h"

#define PAGE_SIZE 500

int task_tallies_read(struct task_tallies *tallies, struct catalog *catalog, const struct run_record *run,
                      size_t agent, const char *after, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT task, count(*), count(reward), total(reward >= 1), min(reward), max(reward) FROM episodes"
        " WHERE run = ? AND agent = ? AND task > ? AND " IS_LATEST_ATTEMPT
        " GROUP BY task ORDER BY task LIMIT ?",
        "iisi", run->number, (int64_t)agent, after, (int64_t)PAGE_SIZE);
    int found = 0;

    while ((found = catalog_step(catalog, query, err)) > 0) {
        tallies->items = grow_array(tallies->items, tallies->count, sizeof *tallies->items);
        tallies->items[tallies->count++] = (struct task_tally){
            .task = copy_string((const char *)sqlite3_column_text(query, 0)),
            .episodes = (uint64_t)sqlite3_column_int64(query, 1),
            .scored = (uint64_t)sqlite3_column_int64(query, 2),
            .solved = (uint64_t)sqlite3_column_int64(query, 3),
            .lowest = sqlite3_column_double(query, 4),
            .highest = sqlite3_column_double(query, 5),
        };
    }
    return found;
}

void task_tallies_free(struct task_tallies *tallies)
{
    for (size_t i = 0; i < tallies->count; i++)
        free(tallies->items[i].task);
    free(tallies->items);
    *tallies = (struct task_tallies){0};
}

int task_gave_file(struct catalog *catalog, const char *episode, const char *name, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT 1 FROM episodes JOIN manifests ON manifests.number = manifest, json_each(files) AS file"
        " WHERE episodes.id = ?1 AND file.key GLOB 'environment/*'"
        " AND substr(file.key, -length(?2) - 1) = '/' || ?2",
        "ss", episode, name);

    return catalog_step(catalog, query, err);
}
