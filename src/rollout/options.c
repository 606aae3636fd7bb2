#include "rollout/options.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/fiber.h"
#include "base/file.h"
#include "base/redaction.h"
#include "base/text.h"
#include "rollout/flag_rows.h"

#define SCRIPT_PREFIX "script:"
#define AGENT_ENTRY "agent="
#define COMMAND_PREFIX "command:"
#define TARGET_ENTRY "target="
#define WITHHELD_ENTRY "withheld="

/* A local episode leaves its core idle while the kernel makes and ends processes; a model's mostly waits. */
#define LOCAL_EPISODES_PER_CORE 2
#define MODEL_EPISODES_PER_CORE 4
#define FEWEST_MODEL_EPISODES 16
#define SERVED_EPISODES_PER_CORE 16

const struct parameter prepare_parameters[] = {TASK_FLAGS, {0}};

const struct parameter run_parameters[] = {
    {FLAG("agent", LIST, agents, "AGENT"),
     .help = "Who acts: oracle (the reference solution, and the default), nop, script:FILE, model:NAME, "
             "claude-code, codex, hub, command:FILE, a2a:URL, human or a bundle's agent. "
             "If it is repeated, each agent plays every episode."},
    {FLAG("cast", LIST, cast, "ID=AGENT"),
     .help = "Who plays the agent step with this id, as a supporting part. It may be repeated."},
    {FLAG("repeats", COUNT, repeats, "N"), .letter = 'n', .fallback = "1", .least = 1, .most = 1e9,
     .help = "Episodes of each task."},
    {FLAG("parallel", COUNT, parallel, "N"), .letter = 'j', .least = 1, .most = MOST_PARALLEL,
     .help = "Episodes at once. Otherwise 2 a core, or for a model 4 a core and at least 16."},
    {FLAG("cluster", TEXT, cluster, "ADDRESS"),
     .help = "Play on a Ray cluster: its HOST:PORT, auto, or none. Otherwise the setting cluster.address."},
    {FLAG("node-parallel", COUNT, node_parallel, "N"), .least = 1, .most = MOST_PARALLEL,
     .help = "There, episodes at once on each node. -j then bounds their sum."},
    TASK_FLAGS,
    {MULTIPLIER("agent-timeout-multiplier", agent), .help = "The same for the agent alone."},
    {MULTIPLIER("grader-timeout-multiplier", grader), .help = "The same for grading alone."},
    GRADING_FLAGS,
    {FLAG("keep", SWITCH, keep, NULL), .help = "Store each episode's world and files when its agent stops."},
    {FLAG("keep-turns", SWITCH, keep_turns, NULL),
     .help = "Store the whole of each episode before each turn of its model."},
    {FLAG("checkpoint-seconds", NUMBER, checkpoint_seconds, "SECONDS"), .fallback = "300",
     .help = "How often a model's episode stores a turn, from which it goes on if the run is resumed."},
    {FLAG("from", TEXT, from, "EPISODE"), .help = "Start every episode from what --keep stored for this one, "
                                                  "from EPISODE/STEP, or from EPISODE@TURN."},

    {FLAG("model", TEXT, agent.model, "NAME"), .help = "The model, for an agent whose name gives none."},
    {FLAG("base-url", TEXT, agent.base_url, "URL"),
     .help = "The model server. Otherwise $OPENAI_BASE_URL or $ANTHROPIC_BASE_URL."},
    {FLAG("cast-base-url", TEXT, cast_base_url, "URL"),
     .help = "The same for the agents of --cast, in its place."},
    {FLAG("a2a-listen", TEXT, agent.a2a_listen, "HOST:PORT"),
     .help = "Where an A2A agent on another machine finds the task's tools. Otherwise on loopback."},
    {FLAG("api", TEXT, agent.api, "openai|anthropic|responses"),
     .help = "The server's protocol. Otherwise it follows from the model's name and the variables."},
    {FLAG("system-prompt", TEXT, agent.system_prompt, "TEXT"), .help = "The model's system prompt."},
    {FLAG("extra-body", TEXT, agent.extra_body, "JSON"),
     .help = "An object to merge into each model request."},
    {FLAG("temperature", NUMBER, agent.temperature, "X"), .help = "The sampling temperature."},
    {FLAG("top-p", NUMBER, agent.top_p, "X"), .most = 1, .help = "Sample from this much of the probability."},
    {FLAG("top-k", COUNT, agent.top_k, "N"), .least = 1,
     .help = "Sample from this many of the likeliest tokens."},
    {FLAG("max-output-tokens", COUNT, agent.max_output_tokens, "N"), .least = 1,
     .help = "The most tokens in one reply."},
    {FLAG("send-seed", SWITCH, agent.send_seed, NULL),
     .help = "Seed the model server from the episode's seed."},
    {FLAG("tokens", SWITCH, agent.tokens, NULL),
     .help = "Keep the token ids and log-probabilities that vLLM or SGLang reports, for training."},
    {FLAG("max-turns", COUNT, agent.max_turns, "N"), .least = 1, .help = "An episode's budget of turns."},
    {FLAG("max-tokens", COUNT, agent.max_tokens, "N"), .least = 1, .help = "An episode's budget of tokens."},
    {FLAG("max-cost", NUMBER, agent.max_cost, "DOLLARS"),
     .help = "An episode's budget of money, at the prices below."},
    {FLAG("input-price", NUMBER, agent.input_price, "DOLLARS"),
     .help = "The price of a million input tokens."},
    {FLAG("output-price", NUMBER, agent.output_price, "DOLLARS"),
     .help = "The price of a million output tokens."},
    {FLAG("max-retries", WHOLE, agent.max_retries, "N"), .most = 1e6,
     .help = "How often to repeat a model call that failed."},
    {FLAG("request-timeout", NUMBER, agent.request_timeout, "SECONDS"), .least = 0.001,
     .help = "How long one model call may take."},
    {0},
};

size_t run_options_agent_count(const struct run_options *options)
{
    return MAX(options->agents.count, 1);
}

const char *run_options_agent(const struct run_options *options, size_t index)
{
    if (options->agents.count > 0)
        return options->agents.items[index];
    return options->agent.name ? options->agent.name : "oracle";
}

const char *agent_file(const char *agent)
{
    return starts_with(agent, SCRIPT_PREFIX) || starts_with(agent, COMMAND_PREFIX) ? strchr(agent, ':') + 1
                                                                                   : NULL;
}

static bool may_hold_secret(const char *name, const char *value)
{
    static const char *const secret_keys[] = {"api_key\"", "api-key\"",  "apikey\"",       "authorization\"",
                                              "secret\"",  "password\"", "access_token\"", "auth_token\""};

    if ((ends_with(name, "base-url") || strcmp(name, "extra-body") == 0) && has_secret(value))
        return true;
    if (ends_with(name, "base-url"))
        return strpbrk(value, "@?") != NULL;
    for (size_t i = 0; strcmp(name, "extra-body") == 0 && i < COUNT_OF(secret_keys); i++) {
        if (strcasestr(value, secret_keys[i]))
            return true;
    }
    return false;
}

/* Links are left as they are, so that the path means on resuming what it would mean if typed again. */
static int store_path(struct string_list *stored, const char *prefix, const char *path, struct error *err)
{
    if (path[0] == '/') {
        string_list_addf(stored, "%s%s", prefix, path);
        return 0;
    }
    AUTO_FREE char *folder = getcwd(NULL, 0);

    if (!folder)
        return error_errno(err, "cannot find the current folder, which %s is relative to", path);
    string_list_addf(stored, "%s%s/%s", prefix, strcmp(folder, "/") == 0 ? "" : folder, path);
    return 0;
}

static int store_agents(const struct run_options *options, struct string_list *stored, struct error *err)
{
    AUTO_STRINGS struct string_list entries = {0};

    for (size_t i = 0; i < run_options_agent_count(options); i++) {
        const char *agent = run_options_agent(options, i);
        const char *file = agent_file(agent);
        AUTO_FREE char *prefix = format_string(AGENT_ENTRY "%.*s", file ? (int)(file - agent) : 0, agent);

        if (!file)
            string_list_addf(&entries, AGENT_ENTRY "%s", agent);
        else if (store_path(&entries, prefix, file, err) < 0)
            return -1;
        if (string_list_has(stored, entries.items[i]))
            return error_set(err, ERROR_INPUT, "--agent %s is given twice; to play a task more often, use -n",
                             agent);
        string_list_add(stored, entries.items[i]);
    }
    return 0;
}

static int store_cast(const struct string_list *cast, struct string_list *stored, struct error *err)
{
    for (size_t i = 0; i < cast->count; i++) {
        const char *entry = cast->items[i];
        const char *script = strchr(entry, '=') ? agent_file(strchr(entry, '=') + 1) : NULL;
        AUTO_FREE char *start =
            format_string("cast=%.*s", (int)(script ? (size_t)(script - entry) : strlen(entry)), entry);

        if (!script)
            string_list_add(stored, start);
        else if (store_path(stored, start, script, err) < 0)
            return -1;
    }
    return 0;
}

static int store_value(const char *name, const char *value, struct string_list *stored, struct error *err)
{
    /* What is not a file is a stored version. */
    if (strcmp(name, "data") == 0 && access(value, F_OK) == 0)
        return store_path(stored, "data=", value, err);

    AUTO_FREE char *shown = copy_string(value);

    /* A model gets it in just that form. */
    if (strcmp(name, "system-prompt") == 0)
        redact_string(&shown);
    if (may_hold_secret(name, value))
        string_list_addf(stored, WITHHELD_ENTRY "%s", name);
    else
        string_list_addf(stored, "%s=%s", name, shown);
    return 0;
}

static int store_option(const struct run_options *options, const struct parameter *parameter,
                        struct string_list *stored, struct error *err)
{
    AUTO_FREE char *value = parameter_format(parameter, options);

    if (strcmp(parameter->name, "agent") == 0)
        return store_agents(options, stored, err);
    if (strcmp(parameter->name, "cast") == 0)
        return store_cast(&options->cast, stored, err);
    if (parameter->type == PARAMETER_LIST) {
        const struct string_list *list = (const void *)((const char *)options + parameter->offset);

        for (size_t i = 0; i < list->count; i++)
            string_list_addf(stored, "%s=%s", parameter->name, list->items[i]);
    }
    if (!value)
        return 0;
    return store_value(parameter->name, value, stored, err);
}

static bool is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int store_targets(const struct string_list *targets, struct string_list *stored, struct error *err)
{
    for (size_t i = 0; i < targets->count; i++) {
        const char *target = targets->items[i];

        /* What is not a folder is the name of a built-in bundle or a stored version. */
        if (!is_folder(target))
            string_list_addf(stored, TARGET_ENTRY "%s", target);
        else if (store_path(stored, TARGET_ENTRY, target, err) < 0)
            return -1;
    }
    return 0;
}

int run_options_store(const struct run_options *options, struct string_list *stored, struct error *err)
{
    if (store_targets(options->source.targets, stored, err) < 0)
        return -1;
    for (const struct parameter *parameter = run_parameters; parameter->name; parameter++) {
        if (store_option(options, parameter, stored, err) < 0)
            return -1;
    }
    return 0;
}

static bool outlasts_revision(const char *entry, const struct string_list *changes)
{
    bool is_withheld = starts_with(entry, WITHHELD_ENTRY);
    const char *start = entry + (is_withheld ? strlen(WITHHELD_ENTRY) : 0);
    AUTO_FREE char *name = copy_bytes(start, strcspn(start, "="));

    if (environment_get(changes, name) || strcmp(name, REGRADE_OPTION) == 0 ||
        strcmp(name, SERVED_OPTION) == 0)
        return false;
    return !is_withheld || starts_with(name, "judge");
}

int run_options_revise(const struct string_list *stored, const struct string_list *targets,
                       const struct string_list *changes, struct string_list *revised, struct error *err)
{
    if (store_targets(targets, revised, err) < 0)
        return -1;
    for (size_t i = 0; i < stored->count; i++) {
        const char *entry = stored->items[i];

        if (starts_with(entry, TARGET_ENTRY) ? targets->count == 0 : outlasts_revision(entry, changes))
            string_list_add(revised, entry);
    }
    for (const struct parameter *parameter = run_parameters; parameter->name; parameter++) {
        const char *value = environment_get(changes, parameter->name);

        if (value && store_value(parameter->name, value, revised, err) < 0)
            return -1;
    }
    return 0;
}

static void load_list(const struct string_list *stored, const char *prefix, struct string_list *list)
{
    for (size_t i = 0; i < stored->count; i++) {
        if (starts_with(stored->items[i], prefix))
            string_list_add(list, stored->items[i] + strlen(prefix));
    }
}

void run_options_targets(const struct string_list *stored, struct string_list *targets)
{
    load_list(stored, TARGET_ENTRY, targets);
}

void run_options_agents(const struct string_list *stored, struct string_list *agents)
{
    load_list(stored, AGENT_ENTRY, agents);
}

int run_options_load(struct run_options *options, struct string_list *targets,
                     const struct string_list *stored, const struct string_list *changes, struct error *err)
{
    parameters_reset(run_parameters, options);
    run_options_targets(stored, targets);
    options->source.targets = targets;
    for (size_t i = 0; i < targets->count; i++) {
        if (targets->items[i][0] != '/' && is_folder(targets->items[i]))
            return error_set(
                err, ERROR_INPUT,
                "the run plays the built-in bundle %s, which a folder here would hide; resume it elsewhere",
                targets->items[i]);
    }
    for (const struct parameter *parameter = run_parameters; parameter->name; parameter++) {
        AUTO_FREE char *withheld = format_string(WITHHELD_ENTRY "%s", parameter->name);
        const char *value = environment_get(changes, parameter->name);

        if (parameter->type == PARAMETER_LIST) {
            AUTO_FREE char *prefix = format_string("%s=", parameter->name);

            load_list(stored, prefix, (void *)((char *)options + parameter->offset));
            continue;
        }
        if (!value && string_list_has(stored, withheld))
            return error_set(err, ERROR_INPUT,
                             "the run's --%s may hold a secret, so it was not stored; give it again",
                             parameter->name);
        if (!value)
            value = environment_get(stored, parameter->name);
        if (value && parameter_parse(parameter, value, options, err) < 0)
            return error_wrap(err, "--%s", parameter->name);
    }
    return 0;
}

/* The `index`th number in a small file, or 0. */
static double read_number(const char *path, int index)
{
    AUTO_BUFFER struct buffer content = {0};
    struct error unused;
    double number = 0;

    if (read_file(AT_FDCWD, path, KIB, &content, &unused) < 0 || !content.data)
        return 0;
    for (char *rest = content.data; index >= 0; index--)
        number = strtod(rest, &rest);
    return number;
}

/* A container sees every core of its host, but finds its own quota at the root of the cgroup tree. */
static uint64_t usable_cores(void)
{
    double cores = uv_available_parallelism();
    double quota = read_number("/sys/fs/cgroup/cpu.max", 0);
    double period = read_number("/sys/fs/cgroup/cpu.max", 1);

    if (quota <= 0) {
        quota = read_number("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", 0);
        period = read_number("/sys/fs/cgroup/cpu/cpu.cfs_period_us", 0);
    }
    return (uint64_t)(quota > 0 && period > 0 ? fmin(cores, ceil(quota / period)) : cores);
}

bool run_options_have_human(const struct run_options *options)
{
    for (size_t i = 0; i < options->cast.count; i++) {
        if (strcmp(strchrnul(options->cast.items[i], '='), "=human") == 0)
            return true;
    }
    return string_list_has(&options->agents, "human");
}

uint64_t run_options_parallel(const struct run_options *options)
{
    if (run_options_have_human(options))
        return 1;
    if (options->parallel > 0)
        return options->parallel;

    uint64_t cores = usable_cores();

    for (size_t i = 0; i < run_options_agent_count(options); i++) {
        const char *agent = run_options_agent(options, i);

        if (starts_with(agent, "model:") || starts_with(agent, "a2a:"))
            return MAX(FEWEST_MODEL_EPISODES, cores * MODEL_EPISODES_PER_CORE);
    }
    return cores * LOCAL_EPISODES_PER_CORE;
}

uint64_t run_options_room(const struct run_options *options, const struct settings *settings, bool is_served)
{
    struct run_options alone = *options;

    alone.parallel = options->node_parallel ? options->node_parallel : settings->cluster.node_parallel;
    if (is_served && alone.parallel == 0)
        alone.parallel = usable_cores() * SERVED_EPISODES_PER_CORE;
    return MIN(run_options_parallel(&alone), MOST_PARALLEL);
}
