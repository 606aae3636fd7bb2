/* The list of runs, and two of them compared. */
#include <math.h>
#include <string.h>

#include "explorer/questions.h"
#include "explorer/rows.h"
#include "rollout/comparison.h"
#include "rollout/live/live.h"
#include "rollout/options.h"

#define SIDE(number)               \
    "SELECT task, repeat, " number \
    ", status, reward, version FROM digests WHERE run = ? AND agent = ? AND is_latest"

json_t *ask_runs(const struct records *records, const void *argument, struct error *err)
{
    const struct page *page = argument;
    struct catalog *catalog = records->catalog;
    AUTO_QUERY sqlite3_stmt *count = catalog_query(catalog, err, "SELECT count(*) FROM runs", "");
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, "SELECT id FROM runs ORDER BY number DESC LIMIT ? OFFSET ?", "ii",
                      (int64_t)page->limit, (int64_t)page->offset);
    AUTO_JSON json_t *rows = json_array();
    int found = catalog_step(catalog, count, err);

    while (found > 0 && (found = catalog_step(catalog, query, err)) > 0) {
        AUTO_RUN_RECORD struct run_record run = {0};

        if (journal_read_run(catalog, catalog_text(query, 0), &run, err) < 0 ||
            json_array_append_new(rows, row_of_run(records, &run, err)) < 0)
            return NULL;
    }
    if (found < 0)
        return NULL;
    return json_pack("{s:I, s:O}", "total", (json_int_t)sqlite3_column_int64(count, 0), "runs", rows);
}

json_t *ask_live_runs(const struct records *records, const void *argument, struct error *err)
{
    AUTO_STRINGS struct string_list runs = {0};

    (void)argument;
    if (live_list_runs(records->catalog, records->home, &runs, err) < 0)
        return NULL;
    return json_pack("{s:o}", "runs", json_from_strings(&runs));
}

/* A task with no scored pair comes after those that did not change. */
static double size_of_change(const struct pairing *task)
{
    return task->rewards.pairs > 0 ? fabs(task->rewards.difference.mean) : -1;
}

static int by_change(const void *one, const void *other)
{
    const struct pairing *first = *(const struct pairing *const *)one;
    const struct pairing *second = *(const struct pairing *const *)other;

    if (size_of_change(first) != size_of_change(second))
        return size_of_change(first) > size_of_change(second) ? -1 : 1;
    return first < second ? -1 : first > second;
}

static json_t *page_to_json(const struct compared *whole, const struct page *page)
{
    size_t total = whole->comparison.task_count;
    AUTO_FREE const struct pairing **order = allocate((total + 1) * sizeof(const struct pairing *));
    AUTO_FREE struct pairing *shown = allocate(page->limit * sizeof *shown);
    struct compared part = *whole;
    json_int_t better = 0;
    json_int_t worse = 0;

    for (size_t i = 0; i < total; i++) {
        order[i] = &whole->comparison.tasks[i];
        better += order[i]->rewards.difference.mean > 0;
        worse += order[i]->rewards.difference.mean < 0;
    }
    qsort(order, total, sizeof(const struct pairing *), by_change);
    part.comparison.tasks = shown;
    part.comparison.task_count = 0;
    for (size_t i = page->offset; i < total && i - page->offset < page->limit; i++)
        shown[part.comparison.task_count++] = *order[i];

    json_t *object = comparison_to_json(&part);

    json_object_update_new(
        object, json_pack("{s:I, s:I, s:I}", "total", (json_int_t)total, "better", better, "worse", worse));
    return object;
}

static int find_side(struct catalog *catalog, const struct pair_of_runs *pair, size_t side,
                     struct run_record *run, struct string_list *agents, struct error *err)
{
    if (row_find_run(catalog, pair->runs[side], run, err) < 0)
        return -1;
    run_options_agents(&run->options, agents);
    if (pair->agents[side] >= agents->count)
        return error_set(err, ERROR_INPUT, "run %s has no such agent; it has %zu", run->id, agents->count);
    return 0;
}

json_t *ask_comparison(const struct records *records, const void *argument, struct error *err)
{
    const struct pair_of_runs *pair = argument;
    struct catalog *catalog = records->catalog;
    AUTO_RUN_RECORD struct run_record a = {0};
    AUTO_RUN_RECORD struct run_record b = {0};
    AUTO_STRINGS struct string_list agents_a = {0};
    AUTO_STRINGS struct string_list agents_b = {0};

    if (find_side(catalog, pair, 0, &a, &agents_a, err) < 0 ||
        find_side(catalog, pair, 1, &b, &agents_b, err) < 0)
        return NULL;

    struct compared compared = {.sides = {{&a, pair->agents[0]}, {&b, pair->agents[1]}},
                                .agents = {agents_a.items[pair->agents[0]], agents_b.items[pair->agents[1]]}};
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err, SIDE("0") " UNION ALL " SIDE("1") " ORDER BY 1, 2", "iiii", a.number,
                      (int64_t)pair->agents[0], b.number, (int64_t)pair->agents[1]);
    json_t *answer = comparison_read_rows(&compared.comparison, catalog, query, err) < 0
                         ? NULL
                         : page_to_json(&compared, &pair->page);

    comparison_free(&compared.comparison);
    return answer;
}
