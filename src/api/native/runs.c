/* Routes that open, steer and close served runs. */
#include "api/native/runs.h"

#include <string.h>

struct served_runs *runs_of_call(const struct call *call, struct error *err)
{
    if (call->api->runs)
        return call->api->runs;
    error_fill(err, ERROR_INPUT, "this server serves no runs; start it with `rollcage serve --runs`");
    err->code = EPERM;
    return NULL;
}

struct served_run *hold_run_of_call(const struct call *call, struct error *err)
{
    struct served_runs *runs = runs_of_call(call, err);

    return runs ? served_run_hold(runs, call->path[0], err) : NULL;
}

static int open_run(struct call *call, struct error *err)
{
    struct served_runs *runs = runs_of_call(call, err);
    AUTO_SERVED_RUN struct served_run *run = runs ? served_run_open(runs, call->input, err) : NULL;

    call->reply = run ? served_run_describe(run) : NULL;
    return run ? 0 : -1;
}

static int list_runs(struct call *call, struct error *err)
{
    const struct served_runs *runs = runs_of_call(call, err);

    call->reply = runs ? json_pack("{s:o}", "runs", served_runs_describe(runs)) : NULL;
    return runs ? 0 : -1;
}

static int get_run(struct call *call, struct error *err)
{
    AUTO_SERVED_RUN struct served_run *run = hold_run_of_call(call, err);

    call->reply = run ? served_run_describe(run) : NULL;
    return run ? 0 : -1;
}

static int change_run(struct call *call, struct error *err)
{
    AUTO_SERVED_RUN struct served_run *run = hold_run_of_call(call, err);

    if (!run || served_run_change(run, call->input, err) < 0)
        return -1;
    call->reply = served_run_describe(run);
    return 0;
}

static int close_run(struct call *call, struct error *err)
{
    struct served_runs *runs = runs_of_call(call, err);

    return runs ? served_run_close(runs, call->path[0], err) : -1;
}

static int list_run_tasks(struct call *call, struct error *err)
{
    AUTO_SERVED_RUN struct served_run *run = hold_run_of_call(call, err);
    const char *after = json_member_string(call->input, "after");
    size_t first = after ? strtoul(after, NULL, 10) : 0;
    size_t total;

    if (!run)
        return -1;

    json_t *tasks = served_run_list_tasks(run, first, input_page_size(call), &total);
    size_t next = first + json_array_size(tasks);
    AUTO_FREE char *cursor = next < total ? format_string("%zu", next) : copy_string("");

    call->reply = describe_page("tasks", tasks, cursor);
    return 0;
}

static int pause_run(struct call *call, struct error *err)
{
    AUTO_SERVED_RUN struct served_run *run = hold_run_of_call(call, err);
    const char *calls = json_member_string(call->input, "calls");
    enum pause_manner manner = !calls || strcmp(calls, "finish") == 0 ? PAUSE_FINISH
                               : strcmp(calls, "abort") == 0          ? PAUSE_ABORT
                                                                      : PAUSE_LEAVE;

    return run ? served_run_pause(run, manner, err) : -1;
}

static int resume_run(struct call *call, struct error *err)
{
    AUTO_SERVED_RUN struct served_run *run = hold_run_of_call(call, err);

    return run ? served_run_resume(run, json_object_get(call->input, "version"), err) : -1;
}

#define VERSION_FIELD                                                                             \
    {                                                                                             \
        "version", FIELD_INTEGER, "The policy's, which each model call carries. It starts at 0.", \
            .required = false                                                                     \
    }

static const struct field run_terms_fields[] = {
    {"servers", FIELD_TEXTS, "Base URLs of the inference servers, in place of `--base-url`.",
     .required = false},
    VERSION_FIELD,
    {"group_size", FIELD_INTEGER, "8 by default.", .least = 1, .most = LARGEST_GROUP},
    {"parallel", FIELD_INTEGER, "Episodes in flight: 64 by default, or 4,096 for the agent `step`.",
     .least = 1, .most = MOST_SERVED_PARALLEL},
    {"queue_size", FIELD_INTEGER, "Groups that may wait to start. 10,000 by default.", .least = 1,
     .most = 1e7},
    {"ready_size", FIELD_INTEGER,
     "While so many finished groups have not been taken, no other starts. 1,000 by default.", .least = 1},
    {"max_staleness", FIELD_INTEGER,
     "A group with a call that is more versions old than this is `stale`. No bound by default.",
     .required = false},
    {"max_replacements", FIELD_INTEGER, "How often a failed episode is played again. 3 by default.",
     .most = 1000},
    {"quarantine_after", FIELD_INTEGER,
     "A task is left out after so many of its groups have failed in a row. 2 by default, and 0 for never.",
     .required = false},
    {"oversample", FIELD_INTEGER, "More episodes to start in each group. The last to finish are cancelled.",
     .most = LARGEST_GROUP},
    {"drop_equal", FIELD_SWITCH, "A group whose rewards are all equal is `filtered`.", .required = false},
    {"advantage", FIELD_TEXT,
     "The reward less the group's mean, which `normalized`, the default, divides by the deviation.",
     .choices = "normalized|centered"},
    {"outage_seconds", FIELD_NUMBER, "How long a model call waits for a server to be back. 600 by default.",
     .most = LONGEST_SECONDS},
    {0},
};

static const struct field open_input[] = {
    {"targets", FIELD_TEXTS, "As for `rollcage run`. Paths are the server's, and absolute.",
     .required = true},
    {"flags", FIELD_TEXTS, "Flags of `rollcage run`, each as NAME=VALUE: `agent=model:NAME`, `tokens=true`.",
     .required = false},
    {"name", FIELD_TEXT, "If a run has it, that one is taken up, with any terms that are given.",
     .required = false},
    {.more = run_terms_fields},
};

static const struct field change_input[] = {
    {"release", FIELD_TEXTS, "Tasks to take out of quarantine.", .required = false},
    {.more = run_terms_fields},
};

static const struct field server_fields[] = {
    {"url", FIELD_TEXT, NULL, .required = true},
    {"episodes", FIELD_INTEGER, "That are kept on it now.", .required = true},
    {"healthy", FIELD_SWITCH, "False from a failure to reach it until its next answer.", .required = true},
    {0},
};

static const struct field node_fields[] = {
    {"node", FIELD_TEXT, "Its host.", .required = true},
    {"episodes", FIELD_INTEGER, "In flight there.", .required = true},
    {"room", FIELD_INTEGER, "The most that it takes. 0 while it is being given back.", .required = true},
    {0},
};

static const struct field run_fields[] = {
    {"id", FIELD_TEXT, NULL, .required = true},
    {"name", FIELD_TEXT, NULL, .required = false},
    {"tasks", FIELD_INTEGER, NULL, .required = true},
    {"version", FIELD_INTEGER, NULL, .required = true},
    {"paused", FIELD_SWITCH, NULL, .required = true},
    {"waiting", FIELD_INTEGER, "Groups that have not started.", .required = true},
    {"running", FIELD_INTEGER, "Groups.", .required = true},
    {"finished", FIELD_INTEGER, "The last position.", .required = true},
    {"acknowledged", FIELD_INTEGER, "A position.", .required = true},
    {"in_flight", FIELD_INTEGER, "Episodes.", .required = true},
    {"slowest_start", FIELD_NUMBER, "The most seconds from an episode's start to its first model call.",
     .required = true},
    {"quarantined", FIELD_TEXTS, "Tasks.", .required = true},
    {"servers", FIELD_OBJECTS, NULL, .required = true, .members = server_fields},
    {"nodes", FIELD_OBJECTS, "Those of its cluster, if it has one.", .required = true,
     .members = node_fields},
    {0},
};

static const struct field list_output[] = {
    {"runs", FIELD_OBJECTS, "Oldest first.", .required = true, .members = run_fields},
    {0},
};

static const struct field task_fields[] = {
    {"name", FIELD_TEXT, NULL, .required = true},
    {"instruction", FIELD_TEXT, "Missing if it is only written when an episode starts.", .required = false},
    {"quarantined", FIELD_SWITCH, NULL, .required = true},
    {0},
};

static const struct field tasks_output[] = {
    {"tasks", FIELD_OBJECTS, "In the targets' order.", .required = true, .members = task_fields},
    {"next", FIELD_TEXT, "Missing on the last page.", .required = false},
    {0},
};

static const struct field pause_input[] = {
    {"calls", FIELD_TEXT,
     "Those under way `finish` before the answer, by default; or `abort`, and are made again later; or are "
     "left.",
     .choices = "finish|abort|leave"},
    {0},
};

static const struct field resume_input[] = {VERSION_FIELD, {0}};

const struct route run_routes[] = {
    {"POST", "/v1/runs", "open_run",
     "Checks every task and begins a run, or takes up the one with that name.", .input = open_input,
     .output = run_fields, .run = open_run},
    {"GET", "/v1/runs", "list_runs", "Lists the runs that are open.", .output = list_output,
     .run = list_runs},
    {"GET", RUN_PATH, "get_run", "Describes a run, by id or name. Any use of a closed run opens it.",
     .output = run_fields, .run = get_run},
    {"PATCH", RUN_PATH, "change_run", "Changes a run's terms.", .input = change_input, .output = run_fields,
     .run = change_run},
    {"DELETE", RUN_PATH, "close_run",
     "Stops a run's episodes. Its unfinished groups go on when it is next used.", .run = close_run},
    {"GET", RUN_PATH "/tasks", "list_run_tasks", "Lists a run's tasks.", .input = paging_fields,
     .output = tasks_output, .run = list_run_tasks},
    {"POST", RUN_PATH "/pause", "pause_run", "Holds back new model calls. The agents' clocks stand still.",
     .input = pause_input, .run = pause_run},
    {"POST", RUN_PATH "/resume", "resume_run", "Lets model calls go on.", .input = resume_input,
     .run = resume_run},
    {0},
};
