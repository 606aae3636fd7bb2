#include "task/world_steps.h"

static const struct function *function_of(const struct agent_step *step, const struct stage *stage)
{
    if (stage && step->function)
        return stage_find_player(stage, step->function);
    return stage && !step->has_own_solution && !step->is_supporting ? stage->solution : NULL;
}

struct solution solution_of(const struct agent_step *step, const struct stage *stage)
{
    return (struct solution){
        .files = &step->solution,
        .env = &step->solution_env,
        .calls = step->solution_calls,
        .program = stage ? stage->program : NULL,
        .function = function_of(step, stage),
        .parameters = stage ? stage->parameters : NULL,
        .is_player = step->function != NULL,
        .rules = step->rules,
    };
}

int play_record_world(struct play *play, struct error *err)
{
    AUTO_JSON json_t *diff = world_control(play->world, "data/diff", NULL, err);
    AUTO_JSON json_t *inputs = diff ? world_control(play->world, "log/inputs", NULL, err) : NULL;

    if (!inputs)
        return error_wrap(err, "cannot record the world");

    json_t *record = json_pack("{s:O, s:O}", "changes", json_object_get(diff, "changes"), "inputs", inputs);

    world_add_timeline(play->world, record);
    trajectory_add(&play->episode->trajectory, EVENT_WORLD, ROLE_ENGINE, record);
    return 0;
}
