/* Works out which agents of which runs to compare. */
#include <string.h>

#include "cli/command.h"
#include "cli/compare_report.h"
#include "rollout/journal_fetch.h"
#include "rollout/options.h"

struct compare_options {
    uint64_t limit;
};

/* What one argument names: the agents from `first` to before `end`. */
struct choice {
    struct run_record run;
    struct string_list agents;
    size_t first;
    size_t end;
};

static void choice_free(struct choice *choice)
{
    run_record_free(&choice->run);
    string_list_free(&choice->agents);
}

static int choose_agent(struct choice *choice, const char *name, struct error *err)
{
    AUTO_BUFFER struct buffer known = {0};

    for (size_t i = 0; i < choice->agents.count; i++) {
        AUTO_FREE char *number = format_string("%zu", i + 1);

        if (strcmp(name, number) == 0 || strcmp(name, choice->agents.items[i]) == 0) {
            choice->first = i;
            choice->end = i + 1;
            return 0;
        }
        buffer_printf(&known, "%s%s (%s)", i > 0 ? ", " : "", choice->agents.items[i], number);
    }
    return error_set(err, ERROR_INPUT, "run %s has no agent \"%s\"; it has %s", choice->run.id, name,
                     buffer_string(&known));
}

static int choose(struct choice *choice, struct catalog *catalog, const char *argument, struct error *err)
{
    AUTO_FREE char *prefix = copy_bytes(argument, strcspn(argument, ":"));
    const char *agent = strchr(argument, ':');
    char id[ID_SIZE];

    if (journal_find_id(catalog, prefix, id, NULL, err) < 0 ||
        journal_read_run(catalog, id, &choice->run, err) < 0)
        return -1;
    run_options_agents(&choice->run.options, &choice->agents);
    choice->end = choice->agents.count;
    return agent ? choose_agent(choice, agent + 1, err) : 0;
}

static int write_comparison(struct buffer *page, struct compared compared, struct catalog *catalog,
                            const struct invocation *call, struct error *err)
{
    int result = comparison_read(&compared.comparison, catalog, compared.sides[0], compared.sides[1], err);

    if (result == 0 && call->json) {
        AUTO_JSON json_t *object = comparison_to_json(&compared);

        json_write(page, object);
        buffer_append_string(page, "\n");
    } else if (result == 0) {
        buffer_append_string(page, page->size > 0 ? "\n" : "");
        compare_report_text(page, &compared, ((const struct compare_options *)call->options)->limit);
    }
    comparison_free(&compared.comparison);
    return result;
}

static int compare(struct buffer *page, struct catalog *catalog, const struct invocation *call,
                   struct error *err)
{
    const struct string_list *arguments = &call->arguments;
    AUTO(choice_free) struct choice a = {0};
    AUTO(choice_free) struct choice b = {0};

    if (choose(&a, catalog, arguments->items[0], err) < 0 ||
        choose(&b, catalog, arguments->items[arguments->count - 1], err) < 0)
        return -1;
    if (arguments->count == 1) {
        a.end = a.first + 1;
        b.first = 0;
        b.end = b.agents.count;
    }

    bool by_name = a.end - a.first > 1 && b.end - b.first > 1;

    for (size_t i = a.first; i < a.end; i++) {
        for (size_t j = b.first; j < b.end; j++) {
            struct compared compared = {.sides = {{&a.run, i}, {&b.run, j}},
                                        .agents = {a.agents.items[i], b.agents.items[j]}};
            bool is_itself = a.run.number == b.run.number && i == j;

            if (is_itself || (by_name && strcmp(compared.agents[0], compared.agents[1]) != 0))
                continue;
            if (write_comparison(page, compared, catalog, call, err) < 0)
                return -1;
        }
    }
    if (page->size > 0)
        return 0;
    if (a.run.number == b.run.number)
        return error_set(
            err, ERROR_INPUT,
            "that compares an agent of run %s only with itself; name another run, or repeat --agent in one",
            a.run.id);
    return error_set(err, ERROR_INPUT,
                     "runs %s and %s have no agent in common; choose one of each, as in %s:1 %s:2", a.run.id,
                     b.run.id, a.run.id, b.run.id);
}

static int run_compare(struct invocation *call, struct error *err)
{
    struct catalog *catalog = command_open_catalog(call, err);
    AUTO_BUFFER struct buffer page = {0};

    if (!catalog)
        return -1;

    int result = compare(&page, catalog, call, err);

    catalog_close(catalog);
    return result < 0 ? -1 : command_print(&page, err);
}

static const struct parameter compare_flags[] = {
    {.name = "limit",
     .type = PARAMETER_COUNT,
     .offset = offsetof(struct compare_options, limit),
     .placeholder = "TASKS",
     .fallback = "20",
     .help = "How many tasks to list, the largest differences first."},
    {0},
};

const struct command compare_command = {
    .name = "compare",
    .arguments = "RUN [RUN]",
    .least_arguments = 1,
    .most_arguments = 2,
    .summary = "Compare two runs, or the agents of one, pair by pair.",
    .details = "A pair is two episodes of the same task and repeat. With one run, each agent is compared "
               "with the first. "
               "RUN:AGENT chooses one of a run's agents, by its name or its number from 1.",
    .flags = compare_flags,
    .options_size = sizeof(struct compare_options),
    .json_help = "Print each comparison as a line of JSON, with every task.",
    .needs = NEEDS_SETTINGS,
    .run = run_compare,
};
