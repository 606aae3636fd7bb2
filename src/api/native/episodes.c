/* Routes for episodes whose turns the client takes. */
#include "api/native/runs.h"

#define EPISODE_PATH RUN_PATH "/episodes/{episode}"
#define MOST_EPISODE_FORKS 1000

static int start_episode(struct call *call, struct error *err)
{
    AUTO_SERVED_RUN struct served_run *run = hold_run_of_call(call, err);

    call->reply = run ? stepped_start(run, call->input, err) : NULL;
    return call->reply ? 0 : -1;
}

static int get_episode(struct call *call, struct error *err)
{
    AUTO_SERVED_RUN struct served_run *run = hold_run_of_call(call, err);

    call->reply = run ? stepped_describe(run, call->path[1], err) : NULL;
    return call->reply ? 0 : -1;
}

static int step_episode(struct call *call, struct error *err)
{
    AUTO_SERVED_RUN struct served_run *run = hold_run_of_call(call, err);

    call->reply = run ? stepped_step(run, call->path[1], call->input, err) : NULL;
    return call->reply ? 0 : -1;
}

static int fork_episode(struct call *call, struct error *err)
{
    AUTO_SERVED_RUN struct served_run *run = hold_run_of_call(call, err);
    size_t count = (size_t)json_member_number(call->input, "count", 1);
    json_t *children = run ? stepped_fork(run, call->path[1], count, err) : NULL;

    call->reply = children ? json_pack("{s:o}", "episodes", children) : NULL;
    return children ? 0 : -1;
}

static int cancel_episode(struct call *call, struct error *err)
{
    AUTO_SERVED_RUN struct served_run *run = hold_run_of_call(call, err);

    call->reply = run ? stepped_cancel(run, call->path[1], err) : NULL;
    return call->reply ? 0 : -1;
}

static const struct field start_input[] = {
    {"task", FIELD_TEXT, "Its name. By default the seed chooses one.", .required = false},
    {"seed", FIELD_INTEGER, "A random one by default.", .required = false},
    {"ttl", FIELD_NUMBER, "It is cancelled after so many seconds with no request. 600 by default.",
     .least = 0.1, .most = LONGEST_SECONDS},
    {"from", FIELD_TEXT, "A turn point, as EPISODE@TURN, which brings its own task and seed.",
     .required = false},
    {0},
};

static const struct field tool_call_fields[] = {
    {"name", FIELD_BYTES, NULL, .required = true},
    {"arguments", FIELD_OBJECT, NULL, .required = false},
    {"arguments_text", FIELD_BYTES,
     "In its place: as a model wrote them. If they are bad, the result says so.", .required = false},
    {0},
};

static const struct field step_input[] = {
    {"calls", FIELD_OBJECTS, "They are made in order. With none, the turn is the agent's answer.",
     .members = tool_call_fields},
    {"text", FIELD_BYTES, "What the agent says.", .required = false},
    {"last", FIELD_SWITCH, "After this answer, any further message goes unanswered.", .required = false},
    {"turn", FIELD_INTEGER, "If it is given, the step is refused unless the episode has taken so many.",
     .required = false},
    {0},
};

static const struct field result_fields[] = {
    {"name", FIELD_TEXT, NULL, .required = true},
    {"text", FIELD_BYTES, "What a model would be shown.", .required = true},
    {"is_error", FIELD_SWITCH, NULL, .required = true},
    {"images", FIELD_OBJECTS, "Each has a `mime_type` and `base64`.", .required = true},
    {"details", FIELD_OBJECT, "The other members of its event.", .required = true},
    {0},
};

static const struct field message_fields[] = {
    {"text", FIELD_BYTES, NULL, .required = true},
    {"system_prompt", FIELD_BYTES, NULL, .required = false},
    {"images", FIELD_OBJECTS, NULL, .required = true},
    {"agent", FIELD_TEXT, "The step that it is for, in a task with several agents.", .required = false},
    {0},
};

static const struct field episode_fields[] = {
    {"id", FIELD_TEXT, NULL, .required = true},
    {"task", FIELD_TEXT, NULL, .required = true},
    {"turn", FIELD_INTEGER, "How many steps it has taken.", .required = true},
    {"results", FIELD_OBJECTS, "Of this step's calls.", .required = true, .members = result_fields},
    {"message", FIELD_OBJECT, "For the agent. After a step, only if it is new.", .members = message_fields},
    {"tools", FIELD_OBJECTS, "Until it ends: each one's `name`, `description` and `parameters`.",
     .required = false},
    {"outcome", FIELD_OBJECT, "Once it has ended, which a fault makes it do with no reward.",
     .required = false},
    {0},
};

static const struct field fork_input[] = {
    {"count", FIELD_INTEGER, "1 by default.", .least = 1, .most = MOST_EPISODE_FORKS},
    {0},
};

static const struct field fork_output[] = {
    {"episodes", FIELD_OBJECTS, NULL, .required = true, .members = episode_fields},
    {0},
};

const struct route episode_routes[] = {
    {"POST", RUN_PATH "/episodes", "start_episode",
     "Brings an episode of the agent `step` to its first turn.", 0, 201, start_input, episode_fields,
     .run = start_episode},
    {"GET", EPISODE_PATH, "get_episode", "Describes an episode, once any step of it has ended.",
     .output = episode_fields, .run = get_episode},
    {"POST", EPISODE_PATH "/step", "step_episode",
     "Takes a turn, and answers at the next one or with the outcome.", .input = step_input,
     .output = episode_fields, .run = step_episode},
    {"POST", EPISODE_PATH "/fork", "fork_episode", "Starts episodes that go on from this turn.", 0, 201,
     fork_input, fork_output, .run = fork_episode},
    {"DELETE", EPISODE_PATH, "cancel_episode", "Ends an episode with no grade, unless it has ended.",
     .output = episode_fields, .run = cancel_episode},
    {0},
};
