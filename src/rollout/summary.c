#include "rollout/summary.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "rollout/options.h"

/* The episodes of some of a run's agents. */
struct share {
    int64_t run;
    int64_t first_agent;
    int64_t last_agent;
};

/* The columns of read_episodes()'s query. */
enum {
    COLUMN_TASK,
    COLUMN_REPEAT,
    COLUMN_ID,
    COLUMN_STATUS,
    COLUMN_REWARD,
    COLUMN_STOP,
    COLUMN_FAULT,
    COLUMN_TURNS,
    COLUMN_INPUT_TOKENS,
    COLUMN_CACHED_TOKENS,
    COLUMN_OUTPUT_TOKENS,
    COLUMN_COST,
    COLUMN_AGENT,
};

static void add_usage(struct usage *usage, sqlite3_stmt *row)
{
    usage->turns += (uint64_t)sqlite3_column_int64(row, COLUMN_TURNS);
    usage->input_tokens += (uint64_t)sqlite3_column_int64(row, COLUMN_INPUT_TOKENS);
    usage->cached_tokens += (uint64_t)sqlite3_column_int64(row, COLUMN_CACHED_TOKENS);
    usage->output_tokens += (uint64_t)sqlite3_column_int64(row, COLUMN_OUTPUT_TOKENS);
    usage->cost += sqlite3_column_double(row, COLUMN_COST);
}

static void add_outcome(struct summary *summary, sqlite3_stmt *row)
{
    enum outcome_status status = status_from_name(catalog_text(row, COLUMN_STATUS));
    double reward = sqlite3_column_double(row, COLUMN_REWARD);

    summary->attempted++;
    summary->by_status[status]++;
    summary->by_stop[stop_from_name(catalog_text(row, COLUMN_STOP))]++;
    summary->by_fault[fault_from_name(catalog_text(row, COLUMN_FAULT))]++;
    if (!summary->example[0] || (status == STATUS_SCORED && reward < summary->rewards.lowest))
        snprintf(summary->example, ID_SIZE, "%s", catalog_text(row, COLUMN_ID));
    if (status == STATUS_SCORED)
        statistics_add(&summary->rewards, reward);
}

/* Walks the index backwards, so that a task's rows are together and each repeat's last attempt comes first.
 */
static int read_episodes(struct summary *summary, struct catalog *catalog, struct share share,
                         struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err,
                      "SELECT task, repeat, id, status, reward, stop, fault, turns, input_tokens, "
                      "cached_tokens, output_tokens,"
                      " cost, agent FROM episodes WHERE run = ? AND agent BETWEEN ? AND ?"
                      " ORDER BY agent DESC, task DESC, repeat DESC, attempt DESC",
                      "iii", share.run, share.first_agent, share.last_agent);
    AUTO_FREE char *task = NULL;
    int64_t agent = -1;
    int64_t repeat = -1;
    int found = 0;

    while ((found = catalog_step(catalog, query, err)) > 0) {
        if (!task || agent != sqlite3_column_int64(query, COLUMN_AGENT) ||
            strcmp(task, catalog_text(query, COLUMN_TASK)) != 0) {
            if (task)
                statistics_end_task(&summary->rewards);
            free(task);
            task = copy_string(catalog_text(query, COLUMN_TASK));
            agent = sqlite3_column_int64(query, COLUMN_AGENT);
            repeat = -1;
        }
        if (repeat != sqlite3_column_int64(query, COLUMN_REPEAT))
            add_outcome(summary, query);
        repeat = sqlite3_column_int64(query, COLUMN_REPEAT);
        add_usage(&summary->usage, query);
    }
    if (task)
        statistics_end_task(&summary->rewards);
    return found;
}

static int read_common_errors(struct summary *summary, struct catalog *catalog, struct share share,
                              struct error *err)
{
    AUTO_QUERY sqlite3_stmt *query =
        catalog_query(catalog, err,
                      "SELECT fault, error, count(*), id, min(position) FROM episodes"
                      " WHERE run = ? AND agent BETWEEN ? AND ? AND status = 'error' AND " IS_LATEST_ATTEMPT
                      " GROUP BY fault, error ORDER BY 3 DESC, 5 LIMIT ?",
                      "iiii", share.run, share.first_agent, share.last_agent, (int64_t)COMMON_ERRORS);
    int found = 0;

    while ((found = catalog_step(catalog, query, err)) > 0) {
        struct common_error *error = &summary->errors[summary->error_count++];

        error->fault = fault_from_name(catalog_text(query, 0));
        error->message = copy_string(catalog_text(query, 1));
        error->count = (uint64_t)sqlite3_column_int64(query, 2);
        snprintf(error->episode, ID_SIZE, "%s", catalog_text(query, 3));
    }
    return found;
}

static int read_share(struct summary *summary, struct catalog *catalog, const struct run_record *run,
                      struct share share, struct error *err)
{
    const char *repeats = environment_get(&run->options, "repeats");

    statistics_start(&summary->rewards, repeats ? strtoull(repeats, NULL, 10) : 1);
    if (read_episodes(summary, catalog, share, err) < 0)
        return -1;
    return summary->by_status[STATUS_ERROR] > 0 ? read_common_errors(summary, catalog, share, err) : 0;
}

int summary_read(struct summary *summary, struct catalog *catalog, const struct run_record *run,
                 struct error *err)
{
    run_options_agents(&run->options, &summary->agents);
    if (read_share(summary, catalog, run, (struct share){run->number, 0, INT64_MAX}, err) < 0)
        return -1;
    summary->not_started = run->planned > summary->attempted ? run->planned - summary->attempted : 0;
    if (summary->agents.count < 2)
        return 0;
    summary->by_agent = allocate(summary->agents.count * sizeof *summary->by_agent);
    for (int64_t i = 0; i < (int64_t)summary->agents.count; i++) {
        if (read_share(&summary->by_agent[i], catalog, run, (struct share){run->number, i, i}, err) < 0)
            return -1;
    }
    return 0;
}

uint64_t summary_unfinished(const struct summary *summary)
{
    return summary->not_started + summary->by_status[STATUS_ERROR] + summary->by_status[STATUS_CANCELLED];
}

void summary_free(struct summary *summary)
{
    for (size_t i = 0; i < summary->error_count; i++)
        free(summary->errors[i].message);
    for (size_t i = 0; summary->by_agent && i < summary->agents.count; i++)
        summary_free(&summary->by_agent[i]);
    free(summary->by_agent);
    string_list_free(&summary->agents);
    *summary = (struct summary){0};
}

double summary_mean(const struct summary *summary)
{
    return summary->by_agent ? NAN : statistics_mean(&summary->rewards);
}

static json_t *agents_to_json(const struct summary *whole)
{
    json_t *agents = json_array();

    for (size_t i = 0; i < whole->agents.count; i++) {
        const struct summary *own = whole->by_agent ? &whole->by_agent[i] : whole;

        json_array_append_new(agents, json_pack("{s:o, s:I, s:I, s:o?}", "agent",
                                                json_from_text(whole->agents.items[i]), "attempted",
                                                (json_int_t)own->attempted, "scored",
                                                (json_int_t)own->by_status[STATUS_SCORED], "mean_reward",
                                                json_real(summary_mean(own))));
    }
    return agents;
}

json_t *summary_to_json(const struct summary *summary, const struct run_record *run)
{
    AUTO_STRINGS struct string_list targets = {0};
    char created[TIMESTAMP_SIZE];

    run_options_targets(&run->options, &targets);
    clock_format(run->created, created);
    return json_pack("{s:s, s:s, s:o, s:o, s:I, s:I, s:I, s:o?, s:o}", "run", run->id, "created", created,
                     "agent", json_from_text(environment_get(&run->options, "agent")), "targets",
                     json_from_strings(&targets), "attempted", (json_int_t)summary->attempted, "scored",
                     (json_int_t)summary->by_status[STATUS_SCORED], "unfinished",
                     (json_int_t)summary_unfinished(summary), "mean_reward", json_real(summary_mean(summary)),
                     "agents", agents_to_json(summary));
}
