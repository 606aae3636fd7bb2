/* The tool by which an agent asks one of its peers. */
#include <string.h>

#include "agent/tool.h"
#include "model/policy.h"

static void list_peers(const struct assignment *assignment, struct buffer *doc)
{
    const json_t *ids = assignment->peers->ids;

    for (size_t i = 0; i < json_array_size(ids); i++)
        buffer_printf(doc, "%s%s", i > 0 ? ", " : " ", json_string_value(json_array_get(ids, i)));
}

static bool is_peer(const struct peers *peers, const json_t *id)
{
    for (size_t i = 0; i < json_array_size(peers->ids); i++) {
        if (json_equal(json_array_get(peers->ids, i), id))
            return true;
    }
    return false;
}

static int ask(struct toolbox *toolbox, const json_t *arguments, struct observation *observation,
               struct error *err)
{
    const struct peers *peers = toolbox->assignment->peers;
    const char *id = json_member_string(arguments, "agent");
    const struct lane *lane = toolbox->assignment->episode->lane;
    int64_t waited = lane_waited(lane);
    AUTO_WORLD_REPLY struct reply reply = {0};
    AUTO_JSON json_t *answer = NULL;
    const char *message = tool_string(arguments, "message", err);

    if (!is_peer(peers, json_object_get(arguments, "agent"))) {
        buffer_printf(&reply.text, "there is no agent \"%.200s\" to ask; there is:", id);
        list_peers(toolbox->assignment, &reply.text);
        observe_error(observation, reply.text.data);
        return 0;
    }
    if (!message) {
        observe_error(observation, err->message);
        return 0;
    }
    if (peers->ask(peers->context, id, message, toolbox->deadline, &answer, err) < 0)
        return -1;
    if (toolbox->deadline != NO_DEADLINE)
        toolbox->deadline += lane_waited(lane) - waited;
    buffer_append(&reply.text, json_string_value(answer), json_string_length(answer));
    observe_reply(observation, &reply, toolbox->output_limit);
    if (reply.text.size == 0)
        observe_note(observation, "no answer");
    return 0;
}

const struct tool ask_agent_tool = {
    .name = "ask_agent",
    .doc = "Send another agent a message, and wait for its answer. It remembers what you have asked. "
           "The agents are:",
    .parameters =
        (const struct parameter[]){
            {"agent", PARAMETER_FILLED_TEXT, true, "Whom to ask."},
            {"message", PARAMETER_FILLED_TEXT, true, "What to say."},
            {0},
        },
    .run = ask,
    .finish_doc = list_peers,
    .fails_for_good = true,
};
