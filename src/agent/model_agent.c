/*
 * The agent that asks a model, makes the tool calls in its reply, and asks again until a reply has none. As
 * `step`, it asks whoever holds the episode's reins.
 */
#include "agent/agent_type.h"
#include "agent/budget.h"
#include "agent/memory.h"
#include "agent/progress.h"
#include "agent/reins.h"
#include "agent/replies.h"
#include "agent/run_model.h"
#include "base/text.h"
#include "model/api.h"

/* A model that is stuck can repeat one call for as long as a reply lasts. */
#define MAX_CALLS_PER_REPLY 128

struct model_agent {
    const char *name;
    const char *system_prompt;
    struct model *model; /* NULL in `step`. */
    struct budget budget;
};

/* One episode of the agent. */
struct loop {
    const struct model_agent *agent;
    struct episode *episode;
    struct loop_state state;
};

static void *open_agent(const char *name, const struct agent_options *options,
                        const struct settings *settings, struct error *err)
{
    AUTO_FREE struct model_agent *agent = allocate(sizeof *agent);

    if (budget_init(&agent->budget, options, err) < 0)
        return NULL;
    if (!name && !options->is_stepped) {
        error_fill(err, ERROR_INPUT,
                   "a trainer takes the turns of the agent step; use rollcage.Run in Python");
        return NULL;
    }
    if (name && !(agent->model = run_model_open(name, options, settings, err)))
        return NULL;
    agent->name = name ? name : STEP_AGENT_NAME;
    agent->system_prompt = options->system_prompt;
    return take_pointer(&agent);
}

static void close_agent(void *state)
{
    struct model_agent *agent = state;

    if (agent->model)
        model_close(agent->model);
    free(agent);
}

/* Gives every call a result, including those that are not made. */
static int answer_calls(const struct loop *loop, const struct tool_call *calls, size_t count,
                        struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        const struct tool_call *call = &calls[i];
        AUTO_OBSERVATION struct observation observation = {0};

        if (loop->episode->outcome.stop != STOP_NONE)
            observe_error(&observation, "not run, because the agent had been stopped");
        else if (i >= MAX_CALLS_PER_REPLY)
            observe_error(&observation, "not run, because the reply has too many calls");
        else if (call->problem)
            observe_error(&observation, call->problem);
        else if (toolbox_call(loop->state.toolbox, call->name, call->arguments, &observation, err) < 0)
            return -1;
        record_result(loop->episode, call->id, call->name, &observation);
        conversation_add_result(loop->state.conversation, call->id, &observation.text, observation.images,
                                observation.is_error);
    }
    return 0;
}

static int act_on(const struct loop *loop, struct model_reply *reply, struct error *err)
{
    struct episode *episode = loop->episode;
    const struct tool_call *calls = reply->message.calls;
    size_t call_count = reply->message.call_count;

    record_model_reply(episode, reply_describe(reply, loop->agent->name, &loop->agent->budget, episode));
    conversation_add(loop->state.conversation, &reply->message);
    if (call_count > 0)
        return answer_calls(loop, calls, call_count, err);
    if (reply->end == REPLY_CUT)
        stop_for_cut_reply(episode);
    else
        episode->outcome.stop = STOP_DONE;
    return 0;
}

static int ask_caller(const struct loop *loop, struct model_reply *reply, struct error *err)
{
    struct reins *reins = loop->episode->reins;
    deadline_t *deadline = &loop->state.toolbox->deadline;
    int status;

    while ((status = reins_ask(reins, loop->state.conversation, reply, err)) > 0) {
        struct error refusal = {.message = "another of its steps is running"};

        if (*deadline != NO_DEADLINE)
            *deadline += reply->time_lost;
        status = progress_offer(&loop->state, &refusal);
        reins_answer_wish(reins, refusal.message);
        if (status < 0) {
            *err = refusal;
            return -1;
        }
    }
    return status;
}

static int take_turn(const struct loop *loop, struct error *err)
{
    AUTO_REPLY struct model_reply reply = {0};
    deadline_t *deadline = &loop->state.toolbox->deadline;
    struct model *model = loop->agent->model;
    int status = model ? model_ask(model, loop->state.conversation, *deadline, &reply, err)
                       : ask_caller(loop, &reply, err);

    note_retries(loop->episode, &reply);
    if (status < 0)
        return -1;
    /* An outage that has passed must not cost the agent its time, and so its reward. */
    if (*deadline != NO_DEADLINE)
        *deadline += reply.time_lost;

    if (reply.end == REPLY_LATE)
        loop->episode->outcome.stop = STOP_TIMEOUT;
    else if (reply.end == REPLY_NO_ROOM)
        stop_for_no_room(loop->episode, reply.refusal);
    else
        return act_on(loop, &reply, err);
    return 0;
}

/* A world's rules may grant a tool or take one away. The tools are part of the model's context. */
static void update_tools(const struct loop *loop, json_t **tools)
{
    if (loop->state.conversation->tools && !loop->state.toolbox->assignment->world)
        return;

    AUTO_JSON json_t *before = *tools;

    *tools = tools_describe(loop->state.toolbox->assignment);
    loop->state.conversation->tools = *tools;
    if (before && !json_equal(before, *tools))
        loop->episode->trajectory.segment++;
}

/* It is settled with the first message, since a context only grows. */
static char *write_system_prompt(const struct model_agent *agent, const struct assignment *assignment,
                                 const json_t *past)
{
    if (json_object_get(past, "messages"))
        return copy_string(json_member_string(past, "system_prompt"));

    AUTO_FREE char *text = join_paragraphs(agent->system_prompt, assignment->system_prompt);

    if (!*text)
        return NULL;
    trajectory_add_text(&assignment->episode->trajectory, EVENT_MESSAGE, ROLE_SYSTEM, text);
    return take_pointer(&text);
}

static int work(const struct loop *loop, json_t **tools, struct error *err)
{
    struct episode *episode = loop->episode;

    for (;;) {
        if (episode->outcome.stop == STOP_NONE)
            budget_enforce(&loop->agent->budget, episode);
        if (episode->outcome.stop != STOP_NONE)
            return 0;
        update_tools(loop, tools);
        if (clock_now() >= loop->state.toolbox->deadline)
            episode->outcome.stop = STOP_TIMEOUT;
        else if (progress_offer(&loop->state, err) < 0 || take_turn(loop, err) < 0)
            return -1;
    }
}

static int begin_conversation(struct loop_state *state, struct error *err)
{
    const struct assignment *assignment = state->toolbox->assignment;
    struct conversation *conversation = state->conversation;

    if (assignment->progress)
        return progress_restore(state, err);
    memory_load_conversation(assignment->memory, conversation);
    state->known = conversation->count;
    record_instruction(assignment);
    conversation_add_user(conversation, assignment->instruction);
    conversation->messages[state->known].images = json_incref((json_t *)assignment->images);
    return 0;
}

static int run(void *state, const struct settings *settings, const struct assignment *assignment,
               struct error *err)
{
    const struct model_agent *agent = state;
    struct episode *episode = assignment->episode;
    json_t *memory = assignment->memory;
    const json_t *past = assignment->progress ? assignment->progress : memory;
    AUTO_TOOLBOX struct toolbox toolbox = toolbox_new(assignment, settings, shown_output_limit(settings));
    AUTO_FREE char *system_prompt = write_system_prompt(agent, assignment, past);
    AUTO_CONVERSATION struct conversation conversation = {
        .system_prompt = system_prompt,
        .seed = lane_seed(episode->lane, episode->outcome.seed),
        .lane = episode->lane,
    };
    AUTO_JSON json_t *tools = json_incref(json_object_get(past, "tools"));
    const char *api = agent->model ? model_api_of(agent->model)->name : NULL;
    struct loop loop = {agent, episode, {&conversation, &toolbox, api, 0}};

    if (begin_conversation(&loop.state, err) < 0 || work(&loop, &tools, err) < 0)
        return -1;
    if (memory) {
        memory_save_conversation(memory, &conversation, loop.state.known);
        json_object_set_new(memory, "system_prompt", json_from_text(system_prompt));
        json_object_set(memory, "tools", tools);
    }
    return 0;
}

const struct agent_type model_agent = {
    .name = "model",
    .argument = "NAME",
    .open = open_agent,
    .close = close_agent,
    .run = run,
};

static int run_stepped(void *state, const struct settings *settings, const struct assignment *assignment,
                       struct error *err)
{
    struct episode *episode = assignment->episode;

    if (!episode->reins || assignment->is_asked || episode->trajectory.is_supporting)
        return error_set(err, ERROR_INPUT,
                         "the agent step cannot play a peer, a supporting part or one before a fork; "
                         "give this part to another agent with --cast");
    if (reins_hold(episode->reins, err) < 0)
        return -1;

    int result = run(state, settings, assignment, err);

    episode->has_left = episode->reins->has_quit;
    reins_release(episode->reins);
    return result;
}

const struct agent_type step_agent = {
    .name = STEP_AGENT_NAME,
    .open = open_agent,
    .close = close_agent,
    .run = run_stepped,
};
