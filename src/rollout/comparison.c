#include "rollout/comparison.h"

#include <stdio.h>
#include <string.h>

#define SIDE(number)                                                              \
    "SELECT task, repeat, " number ", status, reward, task_version FROM episodes" \
    " WHERE run = ? AND agent = ? AND " IS_LATEST_ATTEMPT

enum column {
    COLUMN_TASK,
    COLUMN_REPEAT,
    COLUMN_SIDE,
    COLUMN_STATUS,
    COLUMN_REWARD,
    COLUMN_VERSION,
};

struct half {
    bool is_played;
    enum outcome_status status;
    double reward;
    char version[HASH_SIZE];
};

static bool has_status(const struct half *half, enum outcome_status status)
{
    return half->is_played && half->status == status;
}

static bool has_ended(const struct half *half)
{
    return half->is_played && half->status != STATUS_CANCELLED;
}

static void add_pair(struct pairing *task, const struct half pair[2])
{
    if (!has_ended(&pair[0]) || !has_ended(&pair[1])) {
        task->unpaired++;
        return;
    }
    task->changed |= strcmp(pair[0].version, pair[1].version) != 0;
    task->errors[0] += has_status(&pair[0], STATUS_ERROR);
    task->errors[1] += has_status(&pair[1], STATUS_ERROR);
    if (has_status(&pair[0], STATUS_ERROR) || has_status(&pair[1], STATUS_ERROR))
        task->broken++;
    else if (has_status(&pair[0], STATUS_SCORED) && has_status(&pair[1], STATUS_SCORED))
        differences_add_pair(&task->rewards, pair[0].reward, pair[1].reward);
    else
        task->unscored++;
}

static void add_task(struct pairing *all, const struct pairing *task)
{
    differences_add_task(&all->rewards, &task->rewards);
    all->broken += task->broken;
    all->errors[0] += task->errors[0];
    all->errors[1] += task->errors[1];
    all->unscored += task->unscored;
    all->unpaired += task->unpaired;
    all->changed += task->changed;
}

static bool is_at_task(sqlite3_stmt *query, const struct pairing *task)
{
    return strcmp(catalog_text(query, COLUMN_TASK), task->task) == 0;
}

/* These start at a row, and return what the last catalog_step() did. */
static int read_pair(struct pairing *task, struct catalog *catalog, sqlite3_stmt *query, struct error *err)
{
    int64_t repeat = sqlite3_column_int64(query, COLUMN_REPEAT);
    struct half pair[2] = {0};
    int found;

    do {
        struct half *half = &pair[sqlite3_column_int(query, COLUMN_SIDE)];

        half->is_played = true;
        half->status = status_from_name(catalog_text(query, COLUMN_STATUS));
        half->reward = sqlite3_column_double(query, COLUMN_REWARD);
        snprintf(half->version, HASH_SIZE, "%s", catalog_text(query, COLUMN_VERSION));
        found = catalog_step(catalog, query, err);
    } while (found > 0 && is_at_task(query, task) && sqlite3_column_int64(query, COLUMN_REPEAT) == repeat);
    add_pair(task, pair);
    return found;
}

static int read_task(struct pairing *task, struct catalog *catalog, sqlite3_stmt *query, struct error *err)
{
    int found;

    task->task = copy_string(catalog_text(query, COLUMN_TASK));
    do
        found = read_pair(task, catalog, query, err);
    while (found > 0 && is_at_task(query, task));
    return found;
}

int comparison_read(struct comparison *comparison, struct catalog *catalog, struct side first,
                    struct side second, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, SIDE("0") " UNION ALL " SIDE("1") " ORDER BY 1, 2", "iiii",
                      first.run->number, (int64_t)first.agent, second.run->number, (int64_t)second.agent);

    return comparison_read_rows(comparison, catalog, query, err);
}

int comparison_read_rows(struct comparison *comparison, struct catalog *catalog, sqlite3_stmt *query,
                         struct error *err)
{
    int found = catalog_step(catalog, query, err);

    while (found > 0) {
        comparison->tasks = grow_array(comparison->tasks, comparison->task_count, sizeof *comparison->tasks);

        struct pairing *task = &comparison->tasks[comparison->task_count++];

        found = read_task(task, catalog, query, err);
        add_task(&comparison->all, task);
    }
    return found;
}

void comparison_free(struct comparison *comparison)
{
    for (size_t i = 0; i < comparison->task_count; i++)
        free(comparison->tasks[i].task);
    free(comparison->tasks);
    *comparison = (struct comparison){0};
}

bool comparison_has_same_seed(const struct compared *compared)
{
    const char *first = environment_get(&compared->sides[0].run->options, "seed");
    const char *second = environment_get(&compared->sides[1].run->options, "seed");

    return strcmp(first ? first : "0", second ? second : "0") == 0;
}

static json_t *mean_to_json(const struct moments *moments)
{
    return moments->count > 0 ? json_real(moments->mean) : NULL;
}

static json_t *pairing_to_json(const struct pairing *pairing)
{
    const struct differences *rewards = &pairing->rewards;
    struct interval interval;

    return json_pack(
        "{s:o?, s:o?, s:o?, s:o?, s:I, s:I, s:I, s:I, s:I, s:I}", "difference",
        mean_to_json(&rewards->difference), "interval",
        differences_interval(rewards, &interval) ? json_pack("[f, f]", interval.low, interval.high) : NULL,
        "mean_a", mean_to_json(&rewards->first), "mean_b", mean_to_json(&rewards->second), "pairs",
        (json_int_t)rewards->pairs, "broken", (json_int_t)pairing->broken, "errors_a",
        (json_int_t)pairing->errors[0], "errors_b", (json_int_t)pairing->errors[1], "unscored",
        (json_int_t)pairing->unscored, "unpaired", (json_int_t)pairing->unpaired);
}

static json_t *side_to_json(const struct compared *compared, size_t side)
{
    return json_pack("{s:s, s:o}", "run", compared->sides[side].run->id, "agent",
                     json_from_text(compared->agents[side]));
}

json_t *comparison_to_json(const struct compared *compared)
{
    const struct comparison *comparison = &compared->comparison;
    json_t *object =
        json_pack("{s:o, s:o, s:b, s:b}", "a", side_to_json(compared, 0), "b", side_to_json(compared, 1),
                  "same_seed", comparison_has_same_seed(compared), "same_versions", !comparison->all.changed);
    json_t *tasks = json_array();

    for (const struct pairing *task = comparison->tasks; json_array_size(tasks) < comparison->task_count;
         task++) {
        json_t *entry =
            json_pack("{s:o, s:b}", "task", json_from_text(task->task), "same_versions", !task->changed);

        json_object_update_new(entry, pairing_to_json(task));
        json_array_append_new(tasks, entry);
    }
    json_object_update_new(object, pairing_to_json(&comparison->all));
    json_object_set_new(object, "tasks", tasks);
    return object;
}
