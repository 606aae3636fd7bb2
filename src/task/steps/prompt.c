/* Sends an agent a message. With another agent as its user, the two go on until the user ends it. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "task/steps/agent.h"
#include "task/turn_points.h"

#define DEFAULT_TURNS 10
#define END_MARK "[END]"

#define USER_BRIEFING                                                                                       \
    "You play the user in a conversation with an assistant. Each message that you get is the assistant's. " \
    "Reply with the user's next message and nothing else. When the user would have no more to say, reply "  \
    "with " END_MARK "."

struct dialogue {
    struct cue to_agent;
    const struct step *user; /* Or NULL. */
    uint64_t turns;          /* The messages that the agent has had. */
    struct response last;    /* The agent's. */
    char *said;              /* The user's last message. */
    bool was_ended;          /* By the user. */
};

/* Sets `said`, which is NULL if there is nothing to pass on. */
static int hear_user(struct play *play, struct dialogue *dialogue, struct error *err)
{
    AUTO_FREE char *text =
        dialogue->turns > 0 ? cast_relay(dialogue->last.answer) : copy_string("How can I help?");
    AUTO_FREE char *briefing =
        dialogue->turns > 0 && !dialogue->said
            ? format_string(USER_BRIEFING " You began the conversation with:\n\n%s", dialogue->to_agent.text)
            : copy_string(USER_BRIEFING);
    AUTO_CAST_RESPONSE struct response response = {0};
    const struct cue cue = {dialogue->to_agent.sender, dialogue->user, text, .briefing = briefing};

    if (cast_prompt(play, &cue, &response, err) < 0)
        return -1;
    free(dialogue->said);
    dialogue->said = copy_trimmed(response.answer ? json_string_value(response.answer) : "");
    dialogue->was_ended = response.has_left || response.stop != STOP_DONE || !*dialogue->said ||
                          ends_with(dialogue->said, END_MARK);
    dialogue->to_agent.text = dialogue->said;
    return 0;
}

static int converse(struct play *play, struct dialogue *dialogue, uint64_t most_turns, struct error *err)
{
    const json_t *resumed = turn_point_loop(play, dialogue->to_agent.sender);

    dialogue->turns = (uint64_t)json_member_number(resumed, "turns", 0);
    dialogue->said = copy_string(json_member_string(resumed, "said"));
    if (dialogue->said)
        dialogue->to_agent.text = dialogue->said;
    if (!dialogue->to_agent.text && hear_user(play, dialogue, err) < 0)
        return -1;
    while (!dialogue->was_ended) {
        AUTO_JSON json_t *loop = json_pack("{s:I, s:o}", "turns", (json_int_t)dialogue->turns, "said",
                                           json_from_text(dialogue->said));
        struct cue cue = dialogue->to_agent;

        cue.loop = loop;
        cast_response_free(&dialogue->last);
        if (cast_prompt(play, &cue, &dialogue->last, err) < 0)
            return -1;
        dialogue->to_agent.images = NULL;
        if (++dialogue->turns == most_turns || dialogue->last.stop != STOP_DONE ||
            (dialogue->last.has_left && play->episode->reins))
            return 0;
        if (hear_user(play, dialogue, err) < 0)
            return -1;
    }
    return 0;
}

static const char *message_of(const struct play *play, const struct step *step, const json_t *fields)
{
    const char *own = json_member_string(fields, "message");

    if (own || !step->fields)
        return own ? own : step->agent.instruction;
    return play->stage && play->stage->instruction ? play->stage->instruction : step->agent.instruction;
}

static int run(struct play *play, const struct step *step, struct error *err)
{
    if (play->without_agent)
        return 0;

    AUTO_JSON json_t *fields = play_fields(play, step, err);
    const struct string_list *ids = &step->agent.others;
    struct dialogue dialogue = {
        .to_agent = {step, cast_member(play->task, ids->items[0]), message_of(play, step, fields),
                     .images = step->agent.images,
                     .solution = step->agent.has_own_solution ? &step->agent : NULL,
                     .timeout = isfinite(step->timeout) ? step->timeout : 0},
        .user = ids->count > 1 ? cast_member(play->task, ids->items[1]) : NULL,
    };

    if (!fields)
        return -1;
    if (!dialogue.to_agent.text && !dialogue.user)
        return error_set(err, ERROR_INPUT, "has no message, and the task has no instruction");

    int result =
        converse(play, &dialogue,
                 dialogue.user ? (uint64_t)json_member_number(fields, "turns", DEFAULT_TURNS) : 1, err);

    play_give(play, step,
              json_pack("{s:O?, s:s?, s:I, s:b}", "answer", dialogue.last.answer, "stop",
                        stop_name(dialogue.last.stop), "turns", (json_int_t)dialogue.turns, "ended",
                        dialogue.was_ended));
    cast_response_free(&dialogue.last);
    free(dialogue.said);
    return result < 0 ? -1 : cast_finish(play, step, err);
}

static const char *type_of_image(const struct buffer *bytes)
{
    static const struct {
        const char *type;
        size_t offset;
        const char *mark;
    } formats[] = {{"image/png", 0, "\x89PNG"},
                   {"image/jpeg", 0, "\xff\xd8\xff"},
                   {"image/gif", 0, "GIF8"},
                   {"image/webp", 8, "WEBP"}};

    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (bytes->size > formats[i].offset &&
            starts_with(buffer_string(bytes) + formats[i].offset, formats[i].mark))
            return formats[i].type;
    }
    return NULL;
}

static int read_image(struct step_reading *reading, const struct toml_value *path, json_t *images,
                      struct error *err)
{
    AUTO(file_tree_free) struct file_tree tree = {0};
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_BUFFER struct buffer encoded = {0};

    if (reading_files(reading, path, NULL, &tree, err) < 0)
        return -1;
    if (tree.count == 1 && S_ISREG(tree.entries[0].mode) &&
        file_tree_content(&tree, tree.entries, reading->harbor->folder.settings->file_size, &bytes, err) < 0)
        return -1;
    if (!type_of_image(&bytes))
        return toml_fail(path, err, "must be a PNG, JPEG, GIF or WebP file");
    text_append_base64(&encoded, bytes.data, bytes.size);
    json_array_append_new(
        images, json_pack("{s:s, s:s}", "mime_type", type_of_image(&bytes), "base64", encoded.data));
    return 0;
}

static int read_step(struct step_reading *reading, struct step *step, struct error *err)
{
    const struct harbor_task *harbor = reading->harbor;
    const struct toml_value *images = toml_get(reading->table, "images");
    const struct step *agent = cast_member(reading->task, json_member_string(step->fields, "agent"));
    const char *user = json_member_string(step->fields, "with");

    harbor_fill_agent(&step->agent, harbor, reading->row, NULL);
    string_list_add(&step->agent.others, agent->id);
    if (user)
        string_list_add(&step->agent.others, user);
    step->sandbox = copy_string(agent->sandbox);
    network_policy_free(&step->network);
    network_policy_copy(&step->network, &agent->network);
    if (user && strcmp(user, agent->id) == 0)
        return toml_fail(toml_get(reading->table, "with"), err, "must name another agent");
    if (!user && toml_get(reading->table, "turns"))
        return toml_fail(toml_get(reading->table, "turns"), err,
                         "needs `with`, the agent that plays the user");
    if (!user && !toml_get(reading->table, "message") && !harbor->instruction &&
        harbor->config.world.variants == 0)
        return toml_fail(reading->table, err, "needs a message, or an instruction.md in the task's folder");
    step->agent.images = images && images->count > 0 ? json_array() : NULL;
    for (size_t i = 0; images && i < images->count; i++) {
        if (read_image(reading, &images->items[i], step->agent.images, err) < 0)
            return -1;
    }
    return agent_read_solution(reading, &step->agent, err);
}

static const struct step_field fields[] = {
    {"agent", FIELD_STEP, .required = true, .refers = STEP_AGENT, .doc = "Who gets the message."},
    {"message", FIELD_TEXT,
     .doc = "By default the task's `instruction.md`. If there is none, the user begins."},
    {"images", FIELD_NAMES, .doc = "Files of the task that go with it."},
    {"with", FIELD_STEP, .refers = STEP_AGENT,
     .doc = "The agent that plays the user, and replies to each answer."},
    {"turns", FIELD_COUNT, .doc = "The most messages in that conversation, by default 10."},
    {"solution", FIELD_NAME, .doc = "What the oracle plays for it, in place of the agent's solution."},
    {0},
};

const struct step_kind prompt_kind = {
    .name = "prompt",
    .doc = "Sends an agent a message, or lets it talk with a user.",
    .fields = fields,
    .gives = (const char *const[]){"answer", "stop", "turns", "ended", NULL},
    .read = read_step,
    .run = run,
    .undo = cast_undo,
    .free = cast_free_step,
};
