/* Routes that put groups into a served run and take them out. */
#include "api/native/runs.h"

#define MOST_TAKEN 1000

static deadline_t read_wait(const struct call *call)
{
    return deadline_in(json_member_number(call->input, "wait", 0));
}

static int submit_groups(struct call *call, struct error *err)
{
    AUTO_SERVED_RUN struct served_run *run = hold_run_of_call(call, err);
    json_t *keys =
        run ? served_run_submit(run, json_object_get(call->input, "groups"), read_wait(call), err) : NULL;

    if (!keys)
        return -1;
    call->reply = json_pack("{s:I, s:o}", "queued", (json_int_t)json_array_size(keys), "keys", keys);
    return 0;
}

static int take_groups(struct call *call, struct error *err)
{
    AUTO_SERVED_RUN struct served_run *run = hold_run_of_call(call, err);
    AUTO_BUFFER struct buffer text = {0};

    if (!run)
        return -1;

    const struct take_request request = {
        .after = (uint64_t)json_member_number(call->input, "after", (double)served_run_acknowledged(run)),
        .most = (size_t)json_member_number(call->input, "limit", 1),
        .deadline = read_wait(call),
        .while_idle = json_member_switch(call->input, "while_idle", false),
    };

    if (served_run_take(run, &request, &text, err) < 0)
        return -1;
    served_run_release(&run);
    http_answer(call->http, 200, "application/json", text.data, text.size);
    return 0;
}

static int acknowledge_groups(struct call *call, struct error *err)
{
    AUTO_SERVED_RUN struct served_run *run = hold_run_of_call(call, err);

    return run ? served_run_acknowledge(run, (uint64_t)json_member_number(call->input, "position", 0), err)
               : -1;
}

static int cancel_groups(struct call *call, struct error *err)
{
    AUTO_SERVED_RUN struct served_run *run = hold_run_of_call(call, err);

    if (run)
        served_run_cancel(run, json_object_get(call->input, "keys"));
    return run ? 0 : -1;
}

static const struct field wish_fields[] = {
    {"task", FIELD_TEXT, "Its name.", .required = true},
    {"key", FIELD_TEXT, "A key that the run has seen is not queued again. A random one by default.",
     .required = false},
    {"size", FIELD_INTEGER, "The run's `group_size` by default.", .least = 1, .most = LARGEST_GROUP},
    {"seed", FIELD_INTEGER, "Of all its episodes. By default it follows from the key and `--seed`.",
     .required = false},
    {"evaluation", FIELD_SWITCH, "It is never stale, filtered or oversampled, and needs no tokens.",
     .required = false},
    {"from", FIELD_TEXT, "A turn point, as EPISODE@TURN, from which all its episodes go on.",
     .required = false},
    {"lineage", FIELD_TEXT,
     "Its episodes go on from the turn points of an unfinished group that had this name, in any run of any "
     "home with the same store.",
     .required = false},
    {0},
};

static const struct field submit_input[] = {
    {"groups", FIELD_OBJECTS, NULL, .required = true, .members = wish_fields},
    {"wait", FIELD_NUMBER, "Seconds to wait for room in the queue. 0 by default.", .most = LONGEST_WAIT},
    {0},
};

static const struct field submit_output[] = {
    {"queued", FIELD_INTEGER, "How many of the first groups are stored. Submit the rest again.",
     .required = true},
    {"keys", FIELD_TEXTS, "Theirs.", .required = true},
    {0},
};

static const struct field take_input[] = {
    {"after", FIELD_INTEGER,
     "The position of the last group that you have. By default, the one acknowledged.", .required = false},
    {"limit", FIELD_INTEGER, "1 by default.", .least = 1, .most = MOST_TAKEN},
    {"wait", FIELD_NUMBER, "Seconds to wait for the first. 0 by default.", .most = LONGEST_WAIT},
    {"while_idle", FIELD_SWITCH, "Wait even if no group is unfinished.", .required = false},
    {0},
};

static const struct field member_fields[] = {
    {"outcome", FIELD_OBJECT, "As `rollcage run --json` prints it. It is scored.", .required = true},
    {"advantage", FIELD_NUMBER, NULL, .required = true, .least = -FIELD_LARGEST},
    {"samples", FIELD_OBJECTS, "One for each segment, with `tokens=true`. See [tokens](tokens.md).",
     .required = true},
    {"messages", FIELD_OBJECTS, "The conversation, as OpenAI's chat messages.", .required = true},
    {0},
};

static const struct field group_fields[] = {
    {"key", FIELD_TEXT, NULL, .required = true},
    {"position", FIELD_INTEGER, "From 1, in the order in which groups finished.", .required = true},
    {"task", FIELD_TEXT, NULL, .required = true},
    {"seed", FIELD_INTEGER, NULL, .required = true},
    {"evaluation", FIELD_SWITCH, NULL, .required = true},
    {"status", FIELD_TEXT, NULL, .required = true,
     .choices = "ready|filtered|stale|failed|quarantined|cancelled"},
    {"reason", FIELD_TEXT, "Why it is not ready.", .required = false},
    {"oldest_version", FIELD_INTEGER, "Of the policy, among its model calls.", .required = false},
    {"newest_version", FIELD_INTEGER, NULL, .required = false},
    {"replaced", FIELD_INTEGER, "Episodes that failed and were played again.", .required = true},
    {"episodes", FIELD_OBJECTS, "Empty unless it is ready or filtered.", .required = true,
     .members = member_fields},
    {0},
};

static const struct field take_output[] = {
    {"groups", FIELD_OBJECTS, NULL, .required = true, .members = group_fields},
    {"unfinished", FIELD_INTEGER, "Groups that are waiting or running.", .required = true},
    {0},
};

static const struct field acknowledge_input[] = {
    {"position", FIELD_INTEGER, "The groups up to it are dealt with.", .required = true},
    {0},
};

static const struct field cancel_input[] = {
    {"keys", FIELD_TEXTS, "All by default.", .required = false},
    {0},
};

const struct route group_routes[] = {
    {"POST", RUN_PATH "/groups", "submit_groups", "Stores groups and queues them, as far as there is room.",
     .input = submit_input, .output = submit_output, .run = submit_groups},
    {"POST", RUN_PATH "/take", "take_groups",
     "Gives the finished groups after a position. Asking again gives them again.", .input = take_input,
     .output = take_output, .run = take_groups},
    {"POST", RUN_PATH "/acknowledge", "acknowledge_groups",
     "Stores where a trainer that restarts is to go on.", .input = acknowledge_input,
     .run = acknowledge_groups},
    {"POST", RUN_PATH "/cancel", "cancel_groups",
     "Cancels unfinished groups, which then come back as `cancelled`.", .input = cancel_input,
     .run = cancel_groups},
    {0},
};
