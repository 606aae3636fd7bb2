#include "task/task.h"

#include <math.h>
#include <string.h>

#include "task/step_kind.h"

struct task *task_new(const char *name)
{
    struct task *task = allocate(sizeof *task);

    task->name = copy_string(name);
    task->references = 1;
    return task;
}

struct step *task_add_step(struct task *task, enum step_type type, const char *id)
{
    task->steps = grow_array(task->steps, task->step_count, sizeof *task->steps);

    struct step *step = &task->steps[task->step_count];

    step->id = copy_string(id);
    step->type = type;
    step->timeout = INFINITY;
    step->retry_from = task->step_count;
    if (task->step_count > 0) {
        step->needs = allocate(sizeof *step->needs);
        step->needs[step->need_count++] = task->step_count - 1;
    }
    task->step_count++;
    return step;
}

const struct step *task_find_step(const struct task *task, enum step_type type)
{
    for (size_t i = 0; i < task->step_count; i++) {
        if (task->steps[i].type == type)
            return &task->steps[i];
    }
    return NULL;
}

bool step_involves_agents(const struct step *step)
{
    return step->type == STEP_AGENT || step->type == STEP_PROMPT || step->type == STEP_TURNS;
}

size_t task_step_index(const struct task *task, const char *id)
{
    size_t index = 0;

    while (strcmp(task->steps[index].id, id) != 0)
        index++;
    return index;
}

json_t *task_needs_to_json(const struct task *task, const struct step *step)
{
    size_t index = (size_t)(step - task->steps);
    AUTO_FREE bool *is_direct = allocate((index + 1) * sizeof *is_direct);
    json_t *ids = json_array();

    for (size_t i = 0; i < step->need_count; i++)
        is_direct[step->needs[i]] = true;
    /* A graph's step lists all its ancestors. The latest come first here, and strike out their own. */
    while (index-- > 0) {
        const struct step *need = &task->steps[index];

        if (!is_direct[index])
            continue;
        json_array_insert_new(ids, 0, json_from_text(need->id));
        for (size_t i = 0; i < need->need_count; i++)
            is_direct[need->needs[i]] = false;
    }
    return ids;
}

void task_mark_ancestors(const struct task *task, size_t index, bool *marks)
{
    marks[index] = true;
    for (size_t i = index + 1; i-- > 0;) {
        for (size_t j = 0; marks[i] && j < task->steps[i].need_count; j++)
            marks[task->steps[i].needs[j]] = true;
    }
}

struct task *task_retain(struct task *task)
{
    task->references++;
    return task;
}

void custom_step_free(struct custom_step *custom)
{
    file_tree_free(&custom->files);
    free(custom->name);
    free(custom->main);
    free(custom->label);
    free(custom->place);
}

static void free_step(struct step *step)
{
    if (step_kind_of(step)->free)
        step_kind_of(step)->free(step);
    free(step->id);
    free(step->needs);
    free(step->sandbox);
    free(step->user);
    network_policy_free(&step->network);
    json_decref(step->fields);
    json_decref(step->when);
}

void task_release(struct task *task)
{
    if (!task || --task->references > 0)
        return;
    for (size_t i = 0; i < task->step_count; i++)
        free_step(&task->steps[i]);
    free(task->steps);
    free(task->scoring.reward_key);
    free(task->name);
    json_decref(task->manifest);
    json_decref(task->versions);
    json_decref(task->waivers);
    json_decref(task->row);
    string_list_free(&task->warnings);
    free(task);
}
