#include "agent/progress.h"

#include <string.h>

#include "agent/memory.h"
#include "base/text.h"

static json_t *describe(const struct loop_state *loop, struct error *err)
{
    const struct toolbox *toolbox = loop->toolbox;
    AUTO_BUFFER struct buffer shell = {0};
    AUTO_BUFFER struct buffer encoded = {0};

    if (toolbox->shell && shell_save(toolbox->shell, &shell, err) < 0)
        return NULL;
    text_append_base64(&encoded, buffer_string(&shell), shell.size);

    json_t *progress =
        json_pack("{s:s?, s:I, s:o, s:O, s:s}", "api", loop->api, "known", (json_int_t)loop->known,
                  "system_prompt", json_from_text(loop->conversation->system_prompt), "tools",
                  loop->conversation->tools, "shell", buffer_string(&encoded));

    memory_save_conversation(progress, loop->conversation, 0);
    json_object_set_new(progress, "call_ids", json_copy(loop->conversation->call_ids));
    return progress;
}

int progress_offer(const struct loop_state *loop, struct error *err)
{
    struct toolbox *toolbox = loop->toolbox;
    const struct boundaries *boundaries = toolbox->assignment->boundaries;

    if (!boundaries || !boundaries->is_wanted(boundaries->context))
        return 0;

    int64_t start = clock_now();
    AUTO_JSON json_t *progress = describe(loop, err);

    if (toolbox->deadline != NO_DEADLINE)
        json_object_set_new(progress, "time_left", json_integer(toolbox->deadline - start));

    size_t processes = toolbox->shell && shell_is_idle(toolbox->shell);
    int result = progress ? boundaries->take(boundaries->context, progress, processes, err) : -1;

    if (toolbox->deadline != NO_DEADLINE)
        toolbox->deadline += clock_now() - start;
    if (result == 0)
        return 1;
    if (err->kind == ERROR_CANCELLED || err->kind == ERROR_LOST)
        return -1;

    AUTO_FREE char *warning = format_string("a turn point was not taken: %s", err->message);

    episode_warn(toolbox->assignment->episode, warning);
    return 0;
}

int progress_restore(struct loop_state *loop, struct error *err)
{
    struct toolbox *toolbox = loop->toolbox;
    const struct assignment *assignment = toolbox->assignment;
    const json_t *progress = assignment->progress;
    const char *api = json_member_string(progress, "api");
    const char *encoded = json_member_string(progress, "shell");
    const json_t *time_left = json_object_get(progress, "time_left");
    AUTO_BUFFER struct buffer shell = {0};

    if (loop->api && (!api || strcmp(api, loop->api) != 0))
        return error_set(err, ERROR_INPUT, "a model of the API %s cannot go on with turns that %s%s took",
                         loop->api, api ? "one of the API " : "the agent step", api ? api : "");
    memory_load_conversation(progress, loop->conversation);
    loop->known = (size_t)json_member_number(progress, "known", 0);
    if (time_left)
        toolbox->deadline = clock_now() + json_integer_value(time_left);
    if (assignment->box && text_append_unbase64(&shell, encoded, strlen(encoded)) && shell.size > 0) {
        toolbox->shell = shell_new(assignment->box, assignment->user, toolbox->output_limit);
        shell_restore(toolbox->shell, &shell);
    }
    return 0;
}
