#include "task/step_files.h"

#include <string.h>

#include "agent/command/home.h"
#include "agent/solve_script.h"
#include "base/text.h"
#include "task/cast.h"

static bool is_part_of(const struct file_tree *solution, const char *path)
{
    return starts_with(path, SOLUTION_FOLDER "/") &&
           file_tree_find(solution, path + strlen(SOLUTION_FOLDER "/"));
}

/* What the engine puts there for an agent: its home, its door to the world, and the oracle's script. */
static bool is_the_engines(const void *context, const char *path)
{
    const struct step_files *files = context;
    const struct agent_step *agent = &files->agent->agent;

    return strcmp(path, AGENT_HOMES) == 0 ||
           (agent->role && (strcmp(path, DOOR_FOLDER) == 0 || strcmp(path, DOOR_LINK) == 0)) ||
           is_part_of(&agent->solution, path) || is_part_of(&files->step->agent.solution, path);
}

static const struct step *find_agent(const struct task *task, const struct step *step)
{
    if (step->type == STEP_AGENT)
        return step->sandbox && !step->agent.waits ? step : NULL;
    for (size_t i = 0; step_involves_agents(step) && i < step->agent.others.count; i++) {
        const struct step *agent = cast_member(task, step->agent.others.items[i]);

        if (agent->sandbox)
            return agent;
    }
    return NULL;
}

void step_files_begin(struct step_files *files)
{
    const struct play *play = files->play;

    if (play->without_agent || play->runner->skips_files)
        return;
    files->agent = find_agent(play->task, files->step);
    files->is_resumed = files->step == play->resumed_step;

    struct sandbox *box = files->agent ? play_sandbox(play, files->agent) : NULL;

    if (box)
        files->before = file_survey_take(box, (struct path_filter){is_the_engines, files});
}

json_t *step_files_end(struct step_files *files)
{
    AUTO(file_survey_free) struct file_survey *before = take_pointer(&files->before);
    struct sandbox *box = before && !fiber_cancelled() ? play_sandbox(files->play, files->agent) : NULL;
    json_t *changes = box ? file_survey_compare(before, box) : NULL;

    /* What it changed before its turn point was there from the start. */
    if (changes && files->is_resumed)
        json_object_set_new(changes, "partial", json_true());
    return changes;
}
