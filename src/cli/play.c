#include <string.h>

#include "base/fiber.h"
#include "base/text.h"
#include "cli/command.h"
#include "world/session.h"

#define EXAMPLE                                                                                          \
    "{\"tool\": NAME, \"arguments\": {...}}, {\"control\": NAME, \"parameters\": {...}} or {\"tools\": " \
    "ROLE}"
#define READ_SIZE (64 * KIB)

struct play_options {
    double seed;
};

struct input {
    struct buffer bytes;
    size_t limit;
    bool has_ended;
};

/* Until there is a whole line. */
static int read_input(void *argument, struct error *err)
{
    struct input *input = argument;

    for (size_t seen = 0;
         !input->has_ended && !memchr(buffer_string(&input->bytes) + seen, '\n', input->bytes.size - seen);) {
        ssize_t size = read(STDIN_FILENO, buffer_reserve(&input->bytes, READ_SIZE), READ_SIZE);

        if (size < 0 && errno != EINTR)
            return error_errno(err, "cannot read standard input");
        if (input->bytes.size > input->limit)
            return error_set(err, ERROR_INPUT, "a line is longer than %zu bytes (limits.body_size)",
                             input->limit);
        seen = input->bytes.size;
        buffer_resize(&input->bytes, seen + (size > 0 ? (size_t)size : 0));
        input->has_ended = size == 0;
    }
    return 0;
}

static json_t *refusal(const char *code, const char *message)
{
    return json_pack("{s:{s:s, s:o}}", "error", "code", code, "message", json_from_text(message));
}

static json_t *make_call(struct world *world, const json_t *request, struct error *err)
{
    const char *role = json_member_string(request, "role");
    const struct call call = {
        .role = role ? role : DEFAULT_ROLE,
        .user = json_member_string(request, "user"),
        .tool = json_member_string(request, "tool"),
        .arguments = json_object_get(request, "arguments"),
        .source = "play",
    };
    AUTO_WORLD_REPLY struct reply reply = {0};

    if (world_call(world, &call, &reply, err) < 0)
        return NULL;
    if (reply.code)
        return refusal(reply.code, buffer_string(&reply.text));
    return json_pack("{s:o, s:O*, s:O*}", "result", reply_value(&reply), "content", reply.content,
                     "structured", reply.structured);
}

static json_t *answer(struct world *world, const json_t *request, struct error *err)
{
    static const char *const keys[] = {"tool", "arguments", "role", "user", "control", "parameters", "tools"};
    const char *operation = json_member_string(request, "control");
    size_t known = 0;

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        known += json_object_get(request, keys[i]) != NULL;
    if (known == json_object_size(request) && json_member_string(request, "tool"))
        return make_call(world, request, err);
    if (known == json_object_size(request) && json_object_get(request, "tools"))
        return json_pack("{s:o}", "result", world_tools(world, json_member_string(request, "tools")));
    if (known < json_object_size(request) || !operation) {
        error_fill(err, ERROR_INPUT, "a line must be " EXAMPLE);
        return NULL;
    }

    json_t *result = world_control(world, operation, json_object_get(request, "parameters"), err);

    return result ? json_pack("{s:o}", "result", result) : NULL;
}

static int play_line(struct world *world, struct buffer *line, size_t number, struct error *err)
{
    text_normalize_lines(line);
    if (strspn(buffer_string(line), " \t\r") == line->size)
        return 0;

    AUTO_JSON json_t *request = json_parse(line->data, line->size, "standard input", number, err);
    AUTO_JSON json_t *reply = request ? answer(world, request, err) : NULL;
    AUTO_BUFFER struct buffer text = {0};

    if (!reply && err->kind != ERROR_INPUT)
        return -1;
    if (!reply)
        reply = refusal("invalid_request", err->message);
    json_write(&text, reply);
    buffer_append(&text, "\n", 1);
    return command_print(&text, err);
}

static int play_lines(struct world *world, struct input *input, struct error *err)
{
    for (size_t number = 1; !input->has_ended || input->bytes.size > 0; number++) {
        AUTO_BUFFER struct buffer line = {0};

        if (fiber_offload(read_input, input, err) < 0)
            return -1;

        const char *bytes = buffer_string(&input->bytes);
        const char *end = memchr(bytes, '\n', input->bytes.size);

        buffer_append(&line, bytes, end ? (size_t)(end - bytes) : input->bytes.size);
        buffer_consume(&input->bytes, line.size + (end != NULL));
        if (play_line(world, &line, number, err) < 0)
            return -1;
    }
    return 0;
}

static int run_play(struct invocation *call, struct error *err)
{
    const struct play_options *options = call->options;
    AUTO(world_session_close) struct world_session session = {0};
    struct input input = {.limit = call->settings.body_size};
    const struct session_spec spec = {&call->settings,
                                      &call->identity,
                                      {.reference = call->arguments.items[0]},
                                      .seed = (uint64_t)options->seed};
    int result = world_session_open(&session, &spec, err);

    if (result == 0)
        result = play_lines(session.world, &input, err);
    buffer_free(&input.bytes);
    return result;
}

static const struct parameter play_flags[] = {
    {.name = "seed",
     .type = PARAMETER_WHOLE,
     .offset = offsetof(struct play_options, seed),
     .placeholder = "S",
     .fallback = "0",
     .most = 0x1p53,
     .help = "Of the world's randomness."},
    {0},
};

const struct command play_command = {
    .name = "play",
    .arguments = "WORLD",
    .least_arguments = 1,
    .most_arguments = 1,
    .summary = "Try a world or an app, with a line of JSON for each call.",
    .details =
        "Each line of standard input is {\"tool\": NAME, \"arguments\": {...}}, with an optional \"role\" "
        "and \"user\";\n"
        "{\"control\": NAME, \"parameters\": {...}}; or {\"tools\": ROLE}, which lists a role's tools.\n"
        "Each gets a line that is {\"result\": ...} or {\"error\": {\"code\", \"message\"}}.",
    .flags = play_flags,
    .options_size = sizeof(struct play_options),
    .needs = NEEDS_IDENTITY,
    .run = run_play,
};
