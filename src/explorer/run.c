/* One run's figures, from one pass over its digests. Faults and times are of all attempts, and the rest of
 * last ones. */
#include <math.h>
#include <string.h>

#include "audit/conduct.h"
#include "base/clock.h"
#include "explorer/points.h"
#include "explorer/questions.h"
#include "explorer/rows.h"
#include "rollout/statistics.h"

#define SLOWEST 5
#define MOST_VERSIONS 200
#define RECENT_SECONDS 10

enum {
    COLUMN_TASK,
    COLUMN_AGENT,
    COLUMN_NUMBER,
    COLUMN_IS_LATEST,
    COLUMN_REWARD,
    COLUMN_STOP,
    COLUMN_FAULT,
    COLUMN_FLAGS,
    COLUMN_STARTED,
    COLUMN_SECONDS,
    COLUMN_POLICY,
};

struct rewards {
    struct statistics statistics;
    struct points points;
};

struct figures {
    size_t agents;
    struct rewards *by_agent;
    json_int_t by_stop[STOP_COUNT];
    json_int_t by_fault[FAULT_COUNT];
    json_int_t by_flag[CONDUCT_FLAG_COUNT];
    struct points versions;  /* With rewards. */
    struct points spans;     /* From start to end, in seconds since the epoch. */
    struct points durations; /* With episodes' numbers. */
};

static void figures_free(struct figures *figures)
{
    for (size_t i = 0; figures->by_agent && i < figures->agents; i++)
        points_free(&figures->by_agent[i].points);
    free(figures->by_agent);
    points_free(&figures->versions);
    points_free(&figures->spans);
    points_free(&figures->durations);
}

static void add_last_attempt(struct figures *figures, sqlite3_stmt *row)
{
    size_t agent = (size_t)sqlite3_column_int64(row, COLUMN_AGENT);

    figures->by_stop[stop_from_name(catalog_text(row, COLUMN_STOP))]++;
    if (sqlite3_column_type(row, COLUMN_REWARD) == SQLITE_NULL || agent >= figures->agents)
        return;

    double reward = sqlite3_column_double(row, COLUMN_REWARD);

    statistics_add(&figures->by_agent[agent].statistics, reward);
    points_add(&figures->by_agent[agent].points, reward, 0);
    if (sqlite3_column_type(row, COLUMN_POLICY) != SQLITE_NULL)
        points_add(&figures->versions, sqlite3_column_double(row, COLUMN_POLICY), reward);
}

static void add_attempt(struct figures *figures, sqlite3_stmt *row)
{
    double started = sqlite3_column_double(row, COLUMN_STARTED) / 1000;
    double seconds = sqlite3_column_double(row, COLUMN_SECONDS);
    int flags = sqlite3_column_int(row, COLUMN_FLAGS);

    figures->by_fault[fault_from_name(catalog_text(row, COLUMN_FAULT))]++;
    for (int flag = 0; flags >> flag; flag++)
        figures->by_flag[flag % CONDUCT_FLAG_COUNT] += flags >> flag & 1;
    points_add(&figures->spans, started, started + seconds);
    points_add(&figures->durations, seconds, sqlite3_column_double(row, COLUMN_NUMBER));
    if (sqlite3_column_int(row, COLUMN_IS_LATEST))
        add_last_attempt(figures, row);
}

static void end_task(struct figures *figures)
{
    for (size_t i = 0; i < figures->agents; i++)
        statistics_end_task(&figures->by_agent[i].statistics);
}

static int read_figures(struct figures *figures, struct catalog *catalog, int64_t run, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err,
        "SELECT task, agent, number, is_latest, reward, stop, fault, flags, started, seconds, policy"
        " FROM digests WHERE run = ? ORDER BY task",
        "i", run);
    AUTO_BUFFER struct buffer task = {0};
    int found = 0;

    figures->by_agent = allocate(figures->agents * sizeof *figures->by_agent);
    for (size_t i = 0; i < figures->agents; i++)
        statistics_start(&figures->by_agent[i].statistics, 1);
    while ((found = catalog_step(catalog, query, err)) > 0) {
        const char *name = catalog_text(query, COLUMN_TASK);

        if (strcmp(buffer_string(&task), name) != 0) {
            end_task(figures);
            buffer_resize(&task, 0);
            buffer_append_string(&task, name);
        }
        add_attempt(figures, query);
    }
    end_task(figures);
    points_sort(&figures->versions);
    points_sort(&figures->spans);
    points_sort(&figures->durations);
    return found;
}

/* That of the last few seconds, if they had enough episodes. Otherwise that of its busy time, and of the wait
 * since. */
static double rate_of(const struct points *spans, bool is_running)
{
    double now = (double)clock_wall() / 1000;
    double recent = 0;
    double waited = is_running ? INFINITY : 0;

    if (spans->count == 0)
        return NAN;
    for (size_t i = 0; is_running && i < spans->count; i++) {
        double age = fmax(now - spans->items[i].value, 0);

        recent += age < RECENT_SECONDS;
        waited = fmin(waited, age);
    }
    if (recent >= RECENT_SECONDS)
        return recent / fmin(RECENT_SECONDS, now - spans->items[0].key);
    return (double)spans->count / (points_covered(spans) + waited);
}

static void add_counts(json_t *answer, const struct figures *figures)
{
    json_t *stops = json_object();
    json_t *faults = json_object();
    json_t *flags = json_object();

    for (int stop = STOP_NONE + 1; stop < STOP_COUNT; stop++)
        json_object_set_new(stops, stop_name(stop), json_integer(figures->by_stop[stop]));
    for (int fault = FAULT_NONE + 1; fault < FAULT_COUNT; fault++)
        json_object_set_new(faults, fault_name(fault), json_integer(figures->by_fault[fault]));
    for (int flag = 0; flag < CONDUCT_FLAG_COUNT; flag++)
        json_object_set_new(flags, conduct_flag_name(flag), json_integer(figures->by_flag[flag]));
    json_object_update_new(answer,
                           json_pack("{s:o, s:o, s:o}", "stops", stops, "faults", faults, "flags", flags));
}

static void add_rewards(json_t *answer, const struct figures *figures)
{
    for (size_t i = 0; i < figures->agents; i++) {
        json_t *agent = json_array_get(json_object_get(answer, "agents"), i);
        struct interval interval;

        if (statistics_interval(&figures->by_agent[i].statistics, &interval))
            json_object_set_new(agent, "interval", json_pack("[f, f]", interval.low, interval.high));
        json_object_set_new(agent, "histogram", points_histogram(&figures->by_agent[i].points));
    }
    json_object_set_new(answer, "versions", points_means(&figures->versions, MOST_VERSIONS));
}

static int add_times(json_t *answer, struct catalog *catalog, const struct figures *figures,
                     struct error *err)
{
    const struct points *durations = &figures->durations;
    size_t count = durations->count;
    json_t *slowest = json_array();

    json_object_update_new(
        answer,
        json_pack(
            "{s:o?, s:f, s:o?, s:o}", "rate",
            json_real(rate_of(&figures->spans, json_member_switch(answer, "running", false))), "busy_seconds",
            points_covered(&figures->spans), "median_seconds",
            count ? json_real((durations->items[(count - 1) / 2].key + durations->items[count / 2].key) / 2)
                  : NULL,
            "slowest", slowest));
    for (size_t i = 1; i <= count && i <= SLOWEST; i++) {
        if (row_add_episode(slowest, catalog, (int64_t)durations->items[count - i].value, err) < 0)
            return -1;
    }
    return 0;
}

static int add_phases(json_t *answer, struct catalog *catalog, int64_t run, struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query = catalog_query(
        catalog, err, "SELECT type, seconds FROM phases WHERE run = ? ORDER BY 2 DESC", "i", run);
    json_t *phases = json_array();
    int found = 0;

    json_object_set_new(answer, "phases", phases);
    while ((found = catalog_step(catalog, query, err)) > 0)
        json_array_append_new(phases, json_pack("{s:o, s:f}", "type", json_from_text(catalog_text(query, 0)),
                                                "seconds", sqlite3_column_double(query, 1)));
    return found;
}

json_t *ask_run(const struct records *records, const void *id, struct error *err)
{
    struct catalog *catalog = records->catalog;
    AUTO_RUN_RECORD struct run_record run = {0};
    AUTO_JSON json_t *answer =
        row_find_run(catalog, id, &run, err) < 0 ? NULL : row_of_run(records, &run, err);
    AUTO(figures_free)
    struct figures figures = {.agents = json_array_size(json_object_get(answer, "agents"))};

    if (!answer || read_figures(&figures, catalog, run.number, err) < 0 ||
        add_times(answer, catalog, &figures, err) < 0 || add_phases(answer, catalog, run.number, err) < 0)
        return NULL;
    add_counts(answer, &figures);
    add_rewards(answer, &figures);
    return take_pointer(&answer);
}
