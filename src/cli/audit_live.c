/* `rollcage audit --against-live`. */
#include "audit/live.h"
#include "audit/live/results.h"
#include "base/fiber.h"
#include "base/spelling.h"
#include "cli/audit.h"
#include "episode/view.h"
#include "world/session.h"

#define VALUE_LIMIT 200

struct session {
    const struct invocation *call;
    struct recording recording;
    struct world_session world;
    struct live_replay replay;
    size_t differing; /* Calls. */
    size_t unanswered;
};

static void session_close(struct session *session)
{
    id_map_free(&session->replay.ids);
    world_session_close(&session->world);
    recording_free(&session->recording);
}

/* Offloaded. */
static int read_recording(void *argument, struct error *err)
{
    struct session *session = argument;
    const struct audit_options *options = session->call->options;

    return recording_read(&session->recording, options->live, &session->call->settings, err);
}

static int session_open(struct session *session, struct error *err)
{
    const struct invocation *call = session->call;
    const struct audit_options *options = call->options;
    const struct session_spec spec = {&call->settings,
                                      &call->identity,
                                      {.reference = call->arguments.items[0]},
                                      .seed = options->run.source.seed};
    AUTO_STRINGS struct string_list roles = {0};

    for (size_t i = 0; i < options->ignored.count; i++) {
        if (results_check_ignored(options->ignored.items[i], err) < 0)
            return -1;
    }
    if (fiber_offload(read_recording, session, err) < 0 ||
        world_session_open(&session->world, &spec, err) < 0)
        return -1;
    session->replay = (struct live_replay){session->world.world, options->role ? options->role : DEFAULT_ROLE,
                                           &options->ignored, id_map_new()};
    world_roles(session->world.world, &roles);
    return string_list_has(&roles, session->replay.role)
               ? 0
               : refuse_misspelt(session->replay.role, "role", &roles, err);
}

static void describe_value(struct buffer *page, const json_t *difference, const char *key)
{
    const json_t *value = json_object_get(difference, key);
    AUTO_FREE char *text = value ? json_to_string(value) : NULL;

    if (!text)
        return;
    buffer_printf(page, "    %-11s", key);
    view_inline(page, text, VALUE_LIMIT);
    buffer_append_string(page, "\n");
}

static void describe(struct buffer *page, size_t number, const struct recorded_call *recorded,
                     const json_t *differences)
{
    size_t index;
    json_t *difference;

    buffer_printf(page, "call %zu (line %zu): ", number, recorded->line);
    view_inline(page, recorded->tool, VALUE_LIMIT);
    buffer_append_string(page, "\n");
    json_array_foreach (differences, index, difference) {
        double more = json_member_number(difference, "count", 1) - 1;

        buffer_printf(page, "  %s at ", json_member_string(difference, "kind"));
        view_inline(page, json_member_string(difference, "path"), VALUE_LIMIT);
        buffer_printf(page, more > 0 ? " (and in %.0f more items)\n" : "\n", more);
        describe_value(page, difference, "live");
        describe_value(page, difference, "simulated");
    }
}

static void write_lines(struct buffer *page, size_t number, const struct recorded_call *recorded,
                        const json_t *differences)
{
    for (size_t i = 0; i < json_array_size(differences); i++) {
        AUTO_JSON json_t *line =
            json_pack("{s:I, s:I, s:o}", "call", (json_int_t)number, "line", (json_int_t)recorded->line,
                      "tool", json_from_text(recorded->tool));

        json_object_update(line, json_array_get(differences, i));
        json_write(page, line);
        buffer_append_string(page, "\n");
    }
}

static int replay_call(struct session *session, size_t index, struct error *err)
{
    const struct recorded_call *recorded = &session->recording.calls[index];
    AUTO_JSON json_t *differences = live_replay_call(&session->replay, recorded, err);
    AUTO_BUFFER struct buffer page = {0};

    session->unanswered += !recorded->ending.result && !recorded->ending.error;
    if (json_array_size(differences) == 0)
        return differences ? 0 : -1;
    session->differing++;
    (session->call->json ? write_lines : describe)(&page, index + 1, recorded, differences);
    return command_print_aside(&page, err);
}

int audit_live(struct invocation *call, struct error *err)
{
    AUTO(session_close) struct session session = {.call = call};
    AUTO_BUFFER struct buffer line = {0};

    if (session_open(&session, err) < 0)
        return -1;
    for (size_t i = 0; i < session.recording.count; i++) {
        fiber_yield();
        if (fiber_cancelled())
            return error_set(err, ERROR_CANCELLED, "cancelled");
        if (replay_call(&session, i, err) < 0)
            return -1;
    }
    buffer_printf(&line, "%zu of %zu calls differ", session.differing, session.recording.count);
    if (session.unanswered > 0)
        buffer_printf(&line, "; %zu had no recorded answer", session.unanswered);
    return audit_conclude(call, line.data, session.differing > 0, err);
}
