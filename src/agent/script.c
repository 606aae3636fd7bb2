/* The agent that makes the tool calls listed in a JSON Lines file, whatever their results. */
#include "agent/agent_type.h"
#include "agent/calls.h"
#include "base/fiber.h"
#include "base/file.h"
#include "base/text.h"

struct script {
    json_t *calls;
    uint64_t max_turns;
    bool suits_sandbox; /* It has passed for a task with only a sandbox, and all of those have the same tools.
                         */
};

struct loading {
    const char *path;
    size_t size_limit;
    json_t *calls;
};

static int load(void *argument, struct error *err)
{
    struct loading *loading = argument;
    AUTO_BUFFER struct buffer content = {0};

    if (read_file(AT_FDCWD, loading->path, loading->size_limit, &content, err) < 0) {
        if (err->code == EFBIG)
            return error_set(err, ERROR_INPUT, "%s: a script may have at most %zu bytes (limits.file_size)",
                             loading->path, loading->size_limit);
        return error_blame(err, ERROR_INPUT);
    }
    if (text_decode(&content, loading->path, err) < 0)
        return -1;
    loading->calls = calls_parse(buffer_string(&content), loading->path, err);
    return loading->calls ? 0 : -1;
}

void *script_state(json_t *calls, uint64_t max_turns)
{
    struct script *script = allocate(sizeof *script);

    script->calls = calls;
    script->max_turns = max_turns ? max_turns : UINT64_MAX;
    return script;
}

static void *open_script(const char *path, const struct agent_options *options,
                         const struct settings *settings, struct error *err)
{
    struct loading loading = {.path = path, .size_limit = settings->file_size};

    return fiber_offload(load, &loading, err) < 0 ? NULL : script_state(loading.calls, options->max_turns);
}

static void close_script(void *state)
{
    struct script *script = state;

    json_decref(script->calls);
    free(script);
}

static int check(void *state, const struct offer *offer, struct error *err)
{
    struct script *script = state;
    bool is_plain = offer->has_sandbox && !offer->world && !offer->is_recalled && !offer->has_peers &&
                    !offer->has_skills && !offer->mcp_servers;

    if ((!is_plain || !script->suits_sandbox) && calls_check(script->calls, offer, err) < 0)
        return -1;
    script->suits_sandbox |= is_plain;
    return 0;
}

static int run(void *state, const struct settings *settings, const struct assignment *assignment,
               struct error *err)
{
    const struct script *script = state;
    AUTO_TOOLBOX struct toolbox toolbox = toolbox_new(assignment, settings, settings->output_size);

    record_instruction(assignment);
    return calls_play(script->calls, &toolbox, script->max_turns, assignment->memory, err);
}

const struct agent_type script_agent = {
    .name = "script",
    .argument = "FILE",
    .open = open_script,
    .close = close_script,
    .check = check,
    .run = run,
};
