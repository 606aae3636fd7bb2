#include "task/steps/agent.h"

#include <string.h>

#include "agent/calls.h"
#include "agent/skills.h"
#include "agent/speaker.h"
#include "base/text.h"
#include "task/cast.h"
#include "world/program.h"

const char *agent_instruction(const struct play *play, const struct step *step, const json_t *fields)
{
    const char *own = json_member_string(fields, "instruction");

    if (own || step->agent.waits)
        return own;
    return play->stage && play->stage->instruction ? play->stage->instruction : step->agent.instruction;
}

static int bring_in_agent(struct play *play, const struct step *step, struct error *err)
{
    if (play->without_agent)
        return 0;

    AUTO_JSON json_t *fields = play_fields(play, step, err);
    AUTO_CAST_RESPONSE struct response response = {0};
    const char *from = json_member_string(fields, "from");
    const struct cue cue = {step, step, .text = agent_instruction(play, step, fields)};

    if (!fields || (step != play->resumed_step &&
                    cast_enter(play, step, from ? cast_member(play->task, from) : NULL, err) < 0))
        return -1;
    if (!cue.text)
        return 0;

    int result = cast_prompt(play, &cue, &response, err);

    play_give(play, step,
              json_pack("{s:O?, s:s?}", "answer", response.answer, "stop", stop_name(response.stop)));
    return result < 0 ? -1 : cast_finish(play, step, err);
}

static void drop_solution(struct agent_step *agent)
{
    json_decref(take_pointer(&agent->solution_calls));
    file_tree_free(&agent->solution);
    agent->solution = (struct file_tree){0};
}

static int read_calls(struct step_reading *reading, const struct toml_value *path, struct agent_step *agent,
                      struct error *err)
{
    AUTO(file_tree_free) struct file_tree tree = {0};
    AUTO_BUFFER struct buffer text = {0};
    const struct task_folder *folder = &reading->harbor->folder;
    AUTO_FREE char *name = format_string("%s/%s", folder->path, path->string);

    if (reading_files(reading, path, NULL, &tree, err) < 0)
        return -1;
    if (tree.count != 1 || !S_ISREG(tree.entries[0].mode))
        return toml_fail(path, err, "must be a file");
    if (file_tree_content(&tree, tree.entries, folder->settings->file_size, &text, err) < 0 ||
        text_decode(&text, name, err) < 0)
        return -1;
    agent->solution_calls = calls_parse(buffer_string(&text), name, err);
    return agent->solution_calls ? 0 : -1;
}

int agent_read_solution(struct step_reading *reading, struct agent_step *agent, struct error *err)
{
    const struct toml_value *path = toml_get(reading->table, "solution");
    AUTO(file_tree_free) struct file_tree files = {0};

    if (!path)
        return 0;
    drop_solution(agent);
    agent->has_own_solution = true;
    if (ends_with(path->string, ".jsonl"))
        return read_calls(reading, path, agent, err);
    if (reading_files(reading, path, "solve.sh", &files, err) < 0)
        return -1;
    harbor_copy_with_row(&agent->solution, &files, reading->row);
    return 0;
}

static int read_player(struct step_reading *reading, struct agent_step *agent, struct error *err)
{
    const struct toml_value *rules = toml_get(reading->table, "rules");
    const struct toml_value *player = toml_get(reading->table, "player");
    bool needs_world = player != NULL;

    if (!rules && !player)
        return agent_read_solution(reading, agent, err);
    if ((rules && player) || toml_get(reading->table, "solution"))
        return toml_fail(rules ? rules : player, err, "a part has only one of solution, player and rules");
    drop_solution(agent);
    agent->has_own_solution = true;
    agent->function = player ? copy_string(player->string) : NULL;
    if (rules && !(agent->rules = speaker_read_rules(rules, &needs_world, err)))
        return -1;
    return needs_world ? reading_need_world(reading, err) : 0;
}

/* One of a table: the path of its folder, or {text = "..."} for a SKILL.md alone. */
static int read_skill(struct step_reading *reading, const struct toml_value *skill, struct file_tree *skills,
                      struct error *err)
{
    static const struct toml_key keys[] = {{"text", toml_read_string, 0, NULL}, {0}};
    AUTO(file_tree_free) struct file_tree files = {0};
    const char *text = NULL;

    if (!is_plain_name(skill->key))
        return toml_fail(skill, err, "a skill's name must be letters, digits, _ and -");
    if (skill->string ? reading_files(reading, skill, NULL, &files, err) < 0
                      : toml_read_table(skill, keys, &text, err) < 0)
        return -1;
    if (text)
        file_tree_put(&files, SKILL_FILE, 0644, text, strlen(text));
    if (!file_tree_find(&files, SKILL_FILE))
        return toml_fail(skill, err, "must be a folder with a " SKILL_FILE ", or have the text of one");
    for (const struct tree_entry *entry = files.entries; entry < files.entries + files.count; entry++) {
        AUTO_FREE char *path = format_string("%s/%s", skill->key, entry->path);
        AUTO_BUFFER struct buffer content = {0};

        if (!S_ISREG(entry->mode))
            continue;
        if (file_tree_content(&files, entry, reading->harbor->folder.settings->file_size, &content, err) < 0)
            return -1;
        file_tree_put(skills, path, entry->mode & 0777, buffer_string(&content), content.size);
    }
    return 0;
}

static int read_skills(struct step_reading *reading, struct agent_step *agent, struct error *err)
{
    const struct toml_value *path = toml_get(reading->table, "skills");
    bool has_any = false;

    for (size_t i = 0; path && path->type == TOML_TABLE && i < path->count; i++) {
        if (read_skill(reading, &path->items[i], &agent->skills, err) < 0)
            return -1;
    }
    if (!path || path->type == TOML_TABLE)
        return 0;
    if (reading_files(reading, path, NULL, &agent->skills, err) < 0)
        return -1;
    for (size_t i = 0; i < agent->skills.count; i++) {
        const struct tree_entry *entry = &agent->skills.entries[i];

        if (skill_is_at(entry) && !entry->content)
            return toml_fail(path, err, "%s is too large; move its details into files beside it",
                             entry->path);
        has_any |= skill_is_at(entry);
    }
    return has_any ? 0
                   : toml_fail(path, err,
                               "must be a folder with a folder for each skill, as in NAME/" SKILL_FILE);
}

/* A process that one agent leaves behind could use the door that is opened for the next. */
static int check_sandbox(const struct step_reading *reading, const struct step *step, struct error *err)
{
    for (const struct step *other = reading->task->steps; step->sandbox && other < step; other++) {
        if (other->type != STEP_AGENT || !other->sandbox || strcmp(other->sandbox, step->sandbox) != 0)
            continue;

        const char *own = step->agent.role ? step->agent.role : "";

        if (strcmp(own, other->agent.role ? other->agent.role : "") != 0)
            return toml_fail(reading->table, err,
                             "shares the sandbox %s with %s, whose role is another, so each could act as the "
                             "other; give it a sandbox of its own, or sandbox = false",
                             step->sandbox, other->id);
    }
    return 0;
}

static void note_others(struct step *step)
{
    const json_t *peers = json_object_get(step->fields, "peers");

    for (size_t i = 0; i < json_array_size(peers); i++)
        string_list_add(&step->agent.others, json_string_value(json_array_get(peers, i)));
    if (json_member_string(step->fields, "from"))
        string_list_add(&step->agent.others, json_member_string(step->fields, "from"));
}

static int read_step(struct step_reading *reading, struct step *step, struct error *err)
{
    const struct harbor_task *harbor = reading->harbor;
    const struct toml_value *instruction = toml_get(reading->table, "instruction");
    const char *role = json_member_string(step->fields, "role");
    struct agent_step *agent = &step->agent;

    if (role && reading_need_world(reading, err) < 0)
        return -1;
    harbor_fill_agent(agent, harbor, reading->row, role);
    note_others(step);
    agent->is_supporting = json_member_switch(step->fields, "supporting", false);
    agent->waits = json_member_switch(step->fields, "wait", agent->is_supporting && !instruction);
    if ((agent->is_supporting && !role) || json_member_switch(step->fields, "worldless", false))
        free(take_pointer(&agent->role));
    if (agent->is_supporting)
        drop_solution(agent);
    if (agent->waits && instruction)
        return toml_fail(instruction, err, "does not go with wait = true");
    if (!agent->waits && !instruction && !harbor->instruction && harbor->config.world.variants == 0)
        return toml_fail(reading->table, err,
                         "needs an instruction, or an instruction.md in the task's folder, or wait = true");
    if (read_player(reading, agent, err) < 0 || read_skills(reading, agent, err) < 0)
        return -1;
    return check_sandbox(reading, step, err);
}

static const struct step_field fields[] = {
    {"instruction", FIELD_TEXT, .doc = "Its first message, by default the task's `instruction.md`."},
    {"wait", FIELD_FLAG, .doc = "It gets no message until a later step sends one."},
    {"role", FIELD_NAME, .doc = "Its role in the world."},
    {"worldless", FIELD_FLAG, .doc = "It has no role, and none of the world's tools."},
    {"part", FIELD_NAME,
     .doc = "The name by which `--cast` knows it, if that is not its id. Several steps may share one."},
    {"system_prompt", FIELD_TEXT, .doc = "It follows that of `--system-prompt`."},
    {"skills", FIELD_OWN,
     .doc = "A folder that has a folder for each skill, with a `SKILL.md`. Or a table with each skill's "
            "folder, or its `{ text }`."},
    {"peers", FIELD_STEPS, .refers = STEP_AGENT,
     .doc = "The agents that it can ask, with the tool `ask_agent`."},
    {"from", FIELD_STEP, .refers = STEP_AGENT,
     .doc = "The agent whose memory it starts with, as that stands."},
    {"max_turns", FIELD_COUNT, .doc = "Its budget of model calls, over all its messages."},
    {"max_tokens", FIELD_COUNT, .doc = "The same in tokens."},
    {"solution", FIELD_NAME,
     .doc = "What the oracle plays in this part: a `.jsonl` script, or a folder with a `solve.sh`."},
    {"player", FIELD_NAME,
     .doc = "In its place: the name of a solution in the task's code, which is run for each message."},
    {"rules", FIELD_OWN, .doc = "In its place: [what it answers, and when](several-agents.md#a-user)."},
    {"rules_first", FIELD_FLAG,
     .doc = "Its `rules` only answer where one fires, and an agent plays the rest."},
    {"supporting", FIELD_FLAG, .drops_sandbox = true,
     .doc = "It is part of the task. It waits, and has no tools but those of a `role` or a `sandbox` that it "
            "names."},
    {0},
};

const struct step_kind agent_kind = {
    .name = "agent",
    .doc = "Brings in an agent, by default the run's.",
    .fields = fields,
    .gives = (const char *const[]){"answer", "stop", NULL},
    .place = PLACE_ANY_SANDBOX,
    .meets_world = true,
    .read = read_step,
    .run = bring_in_agent,
    .undo = cast_undo,
    .free = cast_free_step,
};
