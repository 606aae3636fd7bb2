#include "agent/agent.h"

#include <string.h>

#include "agent/agent_type.h"
#include "agent/skills.h"
#include "agent/task_servers.h"
#include "agent/tool.h"

struct agent {
    const struct agent_type *type;
    const struct settings *settings;
    void *state;
    struct string_list layers;
};

static const struct agent_type *const types[] = {&oracle_agent,  &nop_agent, &script_agent, &model_agent,
                                                 &command_agent, &a2a_agent, &human_agent,  &step_agent};

/* Finds the type that `name` spells, and what follows its colon. */
static const struct agent_type *find_type(const char *name, const char **argument)
{
    size_t length = strcspn(name, ":");

    *argument = name[length] ? name + length + 1 : NULL;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const struct agent_type *type = types[i];

        if (strlen(type->name) != length || strncmp(type->name, name, length) != 0)
            continue;
        return (type->argument ? *argument && **argument : !*argument) ? type : NULL;
    }
    return &declared_agent;
}

void agent_refuse_name(const char *name, struct error *err)
{
    AUTO_BUFFER struct buffer known = {0};

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (types[i] == &step_agent)
            continue;
        buffer_printf(&known, "%s%s", i > 0 ? ", " : "", types[i]->name);
        if (types[i]->argument)
            buffer_printf(&known, ":%s", types[i]->argument);
    }
    error_fill(
        err, ERROR_INPUT,
        "unknown agent \"%s\"; the agents are %s, claude-code, codex, hub, and each NAME of a bundle's "
        "agents/NAME/agent.toml",
        name, buffer_string(&known));
}

struct agent *agent_open(const struct agent_options *options, const struct settings *settings,
                         struct error *err)
{
    const char *argument;
    const struct agent_type *type = find_type(options->name, &argument);

    if (!type) {
        agent_refuse_name(options->name, err);
        return NULL;
    }

    void *state = type->open ? type->open(argument, options, settings, err) : NULL;

    if (type->open && !state)
        return NULL;

    struct agent *agent = allocate(sizeof *agent);

    *agent = (struct agent){.type = type, .settings = settings, .state = state};
    return agent;
}

struct agent *agent_from_script(json_t *lines, const struct settings *settings)
{
    struct agent *agent = allocate(sizeof *agent);

    *agent = (struct agent){&script_agent, settings, .state = script_state(json_incref(lines), 0)};
    return agent;
}

void agent_close(struct agent *agent)
{
    if (agent && agent->state)
        agent->type->close(agent->state);
    if (agent)
        string_list_free(&agent->layers);
    free(agent);
}

int agent_prepare(struct agent *agent, struct image_store *images, struct error *err)
{
    return agent->type->prepare ? agent->type->prepare(agent->state, images, &agent->layers, err) : 0;
}

const struct string_list *agent_layers(const struct agent *agent)
{
    return agent->layers.count > 0 ? &agent->layers : NULL;
}

const struct image *agent_image(const struct agent *agent)
{
    return agent->type->image ? agent->type->image(agent->state) : NULL;
}

bool agent_needs_sandbox(const struct agent *agent)
{
    return agent->type->needs_sandbox;
}

bool agent_has_turn_points(const struct agent *agent)
{
    return agent->type == &model_agent || agent->type == &step_agent;
}

int agent_check(struct agent *agent, const struct offer *offer, struct error *err)
{
    if (tools_check_offer(offer, err) < 0)
        return error_wrap(err, "task %s", offer->task);
    return agent->type->check ? agent->type->check(agent->state, offer, err) : 0;
}

void resident_release(struct resident *resident)
{
    if (resident->state)
        resident->release(take_pointer(&resident->state));
}

/* What the task's sandbox has for the agent. The time that this takes is not the agent's. */
static int equip(const struct agent *agent, struct assignment *assignment, struct file_tree *skills,
                 struct error *err)
{
    const struct agent_type *type = agent->type;
    int64_t start = clock_now();

    if (!assignment->box || (type->is_blind && !assignment->solution.calls))
        return 0;
    if (assignment->skills_folder && skills_fetch(assignment, agent->settings, skills, err) < 0)
        return -1;
    if (skills->count > 0)
        assignment->skills = skills;
    if (json_array_size(assignment->mcp_servers) > 0 &&
        !(type->has_mcp_client && type->has_mcp_client(agent->state)) &&
        !(assignment->servers = task_servers_open(assignment, agent->settings, err)))
        return -1;
    if (assignment->deadline != NO_DEADLINE)
        assignment->deadline += clock_now() - start;
    return 0;
}

int agent_run(struct agent *agent, const struct assignment *given, struct error *err)
{
    struct outcome *outcome = &given->episode->outcome;
    AUTO(resident_release) struct resident for_one_message = {0};
    AUTO(file_tree_free) struct file_tree skills = {0};
    struct assignment assignment = *given;

    if (!given->resident || !given->memory)
        assignment.resident = &for_one_message;
    outcome->stop = STOP_NONE;

    int result = equip(agent, &assignment, &skills, err) < 0
                     ? -1
                     : agent->type->run(agent->state, agent->settings, &assignment, err);

    task_servers_close(&assignment.servers);
    if (result < 0)
        return -1;
    if (outcome->stop == STOP_NONE)
        outcome->stop = STOP_DONE;
    return 0;
}

int agent_check_solution(const struct offer *offer, struct error *err)
{
    return agent_check(&(struct agent){.type = &oracle_agent}, offer, err);
}

int agent_run_solution(const struct settings *settings, const struct assignment *assignment,
                       struct error *err)
{
    return agent_run(&(struct agent){.type = &oracle_agent, .settings = settings}, assignment, err);
}
