/* Lists of episodes. Any filter is one pass over the digests and one sort, which gives a page and a place
 * alike. */
#include <string.h>

#include "audit/conduct.h"
#include "explorer/points.h"
#include "explorer/questions.h"
#include "explorer/rows.h"
#include "explorer/words.h"

/* Each point is an episode: its key in the order, and its number negated, so that of equals the newest is
 * first. */
static int64_t number_at(const struct points *matches, size_t index)
{
    return (int64_t)-matches->items[index].value;
}

static int64_t wanted_flags(const char *flag)
{
    if (!flag)
        return 0;
    return strcmp(flag, "any") == 0 ? -1 : 1 << conduct_flag_from_name(flag);
}

static int find_matches(struct points *matches, struct catalog *catalog, const struct episode_filter *filter,
                        struct error *err)
{
    const char *task = filter->task;
    size_t length = task ? strlen(task) : 0;
    AUTO_FREE char *whole_task =
        length >= 2 && task[0] == '"' && task[length - 1] == '"' ? copy_bytes(task + 1, length - 2) : NULL;
    bool searches = filter->search && filter->search[strspn(filter->search, " \t\r\n")];
    AUTO_RUN_RECORD struct run_record run = {0};
    AUTO(hits_free) struct hits hits = {0};

    if (wanted_flags(filter->flag) == 1 << CONDUCT_FLAG_COUNT)
        return error_set(err, ERROR_INPUT, "there is no flag \"%.100s\"", filter->flag);
    if ((filter->run && row_find_run(catalog, filter->run, &run, err) < 0) ||
        (searches && words_find(catalog, filter->search, &hits, err) < 0))
        return -1;

    /* A NAN is bound as NULL, and 9e999 is infinity. */
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT number, CASE ?1 WHEN 'newest' THEN 0 WHEN 'oldest' THEN number WHEN 'slowest' THEN -seconds"
        " WHEN 'lowest' THEN ifnull(reward, 9e999) ELSE ifnull(-reward, 9e999) END"
        " FROM digests WHERE run BETWEEN ?2 AND ?3 AND (?4 IS NULL OR task = ?4)"
        " AND (?5 IS NULL OR instr(lower(task), lower(?5))) AND (?6 IS NULL OR group_key = ?6)"
        " AND (?7 IS NULL OR status = ?7) AND (?8 IS NULL OR stop = ?8)"
        " AND (?9 IS NULL OR fault = ?9 OR (?9 = 'any' AND fault NOT NULL)) AND (?10 = 0 OR flags & ?10)"
        " AND (?11 IS NULL OR agent = ?11) AND (?12 IS NULL OR policy = ?12) AND (?13 IS NULL OR reward >= "
        "?13)"
        " AND (?14 IS NULL OR reward <= ?14) AND (NOT ?15 OR is_latest)",
        "siissssssiddddi", filter->order ? filter->order : "newest", run.number,
        filter->run ? run.number : INT64_MAX, whole_task, whole_task ? NULL : task, filter->group,
        filter->status, filter->stop, filter->fault, wanted_flags(filter->flag), filter->agent,
        filter->policy, filter->least_reward, filter->most_reward, (int64_t)filter->latest_only);
    int found = 0;

    while ((found = catalog_step(catalog, query, err)) > 0) {
        int64_t number = sqlite3_column_int64(query, 0);

        if (!searches || hits_have(&hits, number))
            points_add(matches, sqlite3_column_double(query, 1), (double)-number);
    }
    points_sort(matches);
    return found;
}

json_t *ask_episodes(const struct records *records, const void *argument, struct error *err)
{
    const struct episode_filter *filter = argument;
    const struct page *page = &filter->page;
    AUTO(points_free) struct points matches = {0};
    AUTO_JSON json_t *rows = json_array();

    if (find_matches(&matches, records->catalog, filter, err) < 0)
        return NULL;
    for (size_t i = page->offset; i < matches.count && i - page->offset < page->limit; i++) {
        if (row_add_episode(rows, records->catalog, number_at(&matches, i), err) < 0)
            return NULL;
    }
    return json_pack("{s:I, s:O}", "total", (json_int_t)matches.count, "episodes", rows);
}

json_t *ask_place(const struct records *records, const void *argument, struct error *err)
{
    const struct episode_filter *filter = argument;
    struct catalog *catalog = records->catalog;
    AUTO(points_free) struct points matches = {0};
    AUTO_JSON json_t *before = json_array();
    AUTO_JSON json_t *after = json_array();
    char id[ID_SIZE];
    int64_t number;
    size_t at = 0;

    if (row_find_episode(catalog, filter->episode, &number, id, err) < 0 ||
        find_matches(&matches, catalog, filter, err) < 0)
        return NULL;
    while (at < matches.count && number_at(&matches, at) != number)
        at++;

    bool is_listed = at < matches.count;

    if ((is_listed && at > 0 && row_add_episode(before, catalog, number_at(&matches, at - 1), err) < 0) ||
        (at + 1 < matches.count && row_add_episode(after, catalog, number_at(&matches, at + 1), err) < 0))
        return NULL;
    return json_pack("{s:I, s:o?, s:O?, s:O?}", "total", (json_int_t)matches.count, "position",
                     is_listed ? json_integer((json_int_t)at) : NULL, "previous", json_array_get(before, 0),
                     "next", json_array_get(after, 0));
}
