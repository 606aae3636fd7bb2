#include <math.h>
#include <string.h>

#include "grade/functions.h"
#include "sandbox/declared.h"
#include "sandbox/usage.h"
#include "task/cast.h"
#include "task/checks.h"
#include "task/connections.h"
#include "task/graph/reading.h"
#include "task/harbor_values.h"
#include "task/reward.h"
#include "task/sidecars.h"

#define DEFAULT_SECONDS 600

static void record_traces(struct episode *episode, const struct traces *traces)
{
    for (size_t i = 0; i < traces->replaced.count; i++) {
        if (!string_list_has(&episode->outcome.replaced, traces->replaced.items[i]))
            string_list_add(&episode->outcome.replaced, traces->replaced.items[i]);
    }
    for (size_t i = 0; i < traces->removed_links.count; i++) {
        AUTO_FREE char *warning = format_string(
            "the link %s led into the grader's own folders, and was removed", traces->removed_links.items[i]);

        episode_warn(episode, warning);
    }
}

/* An agent's services stay up for the grader, unless they leave it no room to run. */
static int make_room(struct play *play, struct sandbox *box, struct error *err)
{
    if (!play_note_exhaustion(play, box) && play->episode->outcome.stop != STOP_OUT_OF_MEMORY)
        return 0;
    play_note(play,
              "the sandbox was at one of its limits, so the agent's processes were ended before grading");
    return sandbox_kill_all(box, err);
}

static json_t *run_check(struct play *play, const struct check *check, struct evidence evidence,
                         struct error *err)
{
    const struct value_source source = play_values(play);
    AUTO_JSON json_t *keys = checks_fill(check, &source, err);
    AUTO(traces_free) struct traces traces = {0};

    if (!keys)
        return NULL;
    if (evidence.traces)
        evidence.traces = &traces;

    json_t *result = check->kind->run(check, keys, &evidence, err);

    record_traces(play->episode, &traces);
    return result;
}

static int run_checks(struct play *play, const struct step *step, struct evidence *evidence, json_t *scores,
                      struct error *err)
{
    const struct check_list *checks = &step->grade.checks;

    for (const struct check *check = checks->items; check < checks->items + checks->count; check++) {
        int64_t start = clock_now();
        AUTO_JSON json_t *result = run_check(play, check, *evidence, err);

        if (!result)
            return check->place ? error_wrap(err, "the check %s", check->name) : -1;
        /* Or a slow judge would leave the later checks no time, and so lower the reward. */
        if (check->kind->has_own_clock && evidence->deadline != NO_DEADLINE)
            evidence->deadline += clock_now() - start;
        if (check->kind == &scores_check)
            scores_add_listed(scores, check->name, result);
        else
            scores_add(scores, check->name, check->keys, result);
    }
    return 0;
}

static int run_functions(struct program *program, const struct evidence *evidence, json_t *scores,
                         struct error *err)
{
    AUTO_JSON json_t *task = program ? evidence_task(evidence) : NULL;
    size_t index = 0;

    for (const struct function *grader; (grader = functions_next_grader(program, &index));) {
        AUTO_JSON json_t *result = functions_run(program, grader, task, evidence, err);

        if (!result)
            return error_wrap(err, "the grader %s", grader->name);
        scores_add(scores, grader->name, grader->options, result);
    }
    return 0;
}

static int score(struct play *play, const struct step *step, struct program *program, json_t *scores,
                 struct error *err)
{
    const struct slot *place = step->sandbox ? play_slot_named(play, step->sandbox) : NULL;
    json_t *said = play->without_agent ? NULL : trajectory_answer(&play->episode->trajectory);
    AUTO_JSON json_t *answer = said ? json_incref(said) : json_string("");
    struct evidence evidence = {
        .settings = play->runner->settings,
        .tools = &play->runner->grading,
        .seed = play->episode->outcome.seed,
        .timeout = step->timeout,
        .deadline = deadline_in(step->timeout),
        .trajectory = &play->episode->trajectory,
        .start_state = play->without_agent,
        .answer = answer,
        .parameters = play_parameters(play),
        .world = play->world,
        .is_all_talk = !play->world && !task_find_step(play->task, STEP_SANDBOX),
        .box = place ? place->box : NULL,
        .user = step->user,
        .env = &step->grade.env,
        .traces = place && place->was_worked_in ? &(struct traces){.replaced.count = 0} : NULL,
    };

    if (evidence.traces) {
        play->episode->outcome.grading = GRADING_SHARED;
        if (make_room(play, evidence.box, err) < 0)
            return -1;
    }
    return run_checks(play, step, &evidence, scores, err) < 0
               ? -1
               : run_functions(program, &evidence, scores, err);
}

/* Whether an agent may work in the step's sandbox after it, if only through a retry. */
static bool may_be_worked_in_later(const struct play *play, const struct step *grade)
{
    for (const struct step *step = play->task->steps; step < play->task->steps + play->task->step_count;
         step++) {
        bool is_here = !step->sandbox || strcmp(step->sandbox, grade->sandbox) == 0;

        if (play_slot(play, step)->state != SLOT_DONE &&
            (step->retries > 0 || (step_involves_agents(step) && is_here)))
            return true;
    }
    return false;
}

/* Measuring takes a walk of the sandbox's files, so the last grading does without. */
static int score_on_loan(struct play *play, const struct step *step, struct program *program, json_t *scores,
                         struct error *err)
{
    struct sandbox *box = play_sandbox(play, step);
    struct sandbox_usage before;
    struct error ignored;

    if (!may_be_worked_in_later(play, step))
        return score(play, step, program, scores, err);
    if (sandbox_measure(box, &before, err) < 0)
        return -1;

    int result = score(play, step, program, scores, err);

    return sandbox_end_grading(box, before.disk, result < 0 ? &ignored : err) < 0 ? -1 : result;
}

/* A sandbox has one /tests and one /logs/verifier, so its grade steps take turns. */
static int score_in_turn(struct play *play, const struct step *step, struct program *program, json_t *scores,
                         struct error *err)
{
    if (!step->sandbox)
        return score(play, step, program, scores, err);

    struct slot *place = play_slot_named(play, step->sandbox);

    while (place->is_being_graded) {
        if (condition_wait(&place->was_graded, NO_DEADLINE, err) < 0)
            return -1;
    }
    place->is_being_graded = true;

    int result = score_on_loan(play, step, program, scores, err);

    place->is_being_graded = false;
    condition_wake_all(&place->was_graded);
    return result;
}

static void record_scores(struct play *play, json_t *scores, const struct error *failure)
{
    json_t *event =
        json_pack("{s:s, s:O}", "state", play->without_agent ? "start" : "final", "scores", scores);

    if (failure)
        json_object_set_new(event, "problem", json_from_text(failure->message));
    trajectory_add(&play->episode->trajectory, EVENT_GRADE, ROLE_GRADER, event);
}

/* The pass without an agent is there to try each grader, so nothing stops it. */
static void apply_thresholds(struct play *play, const struct step *step, const json_t *scores)
{
    const char *name = step->grade.checks.items[0].name;
    const json_t *rewards = json_object_get(json_object_get(scores, name), "rewards");
    const char *key;
    json_t *least;

    json_object_foreach (step->grade.thresholds, key, least) {
        if (play->without_agent || json_member_number(rewards, key, -INFINITY) >= json_number_value(least))
            continue;
        play_note(play, "the step %s ends the episode, as \"%s\" is %s its min_reward of %g", name, key,
                  json_object_get(rewards, key) ? "under" : "missing, and so under",
                  json_number_value(least));
        play->is_cut_short = true;
        cast_finish_early(play);
        return;
    }
}

static int run(struct play *play, const struct step *step, struct error *err)
{
    const struct check_list *checks = &step->grade.checks;
    struct program *program =
        play->stage && reward_runs_functions(play->task, step) ? play->stage->program : NULL;
    AUTO_JSON json_t *scores = json_object();
    int result = score_in_turn(play, step, program, scores, err);
    /* A test.sh that no table declares has said all in its own event. */
    bool is_recorded = checks->count == 1 && !checks->items[0].place;

    play_show(play, step, AFTER_SCORING, scores);
    if (result < 0 && err->kind == ERROR_TIMEOUT)
        error_blame(err, ERROR_INPUT);
    if (!is_recorded && (result < 0 || json_object_size(scores) > 0))
        record_scores(play, scores, result < 0 ? err : NULL);
    if (result < 0 || (json_object_size(scores) == 0 && !json_object_get(step->fields, "pool")))
        return result;

    double combined = reward_keep_scores(play, step, scores);

    play_give(play, step,
              json_pack("{s:f, s:b, s:O}", "score", combined, "passed", combined >= 1, "scores", scores));
    if (step->grade.thresholds)
        apply_thresholds(play, step, scores);
    if (step->grade.ends_sandbox) {
        connections_record(play, step);
        sidecars_end(play, step->sandbox);
    }
    return 0;
}

static void undo(struct play *play, const struct step *step)
{
    json_object_del(play->grades, step->id);
}

static int read_files(void *reading, const struct toml_value *path, const char *main_script,
                      struct file_tree *tree, struct error *err)
{
    return reading_files(reading, path, main_script, tree, err);
}

static int read_checks(struct step_reading *reading, struct step *step, struct error *err)
{
    const struct toml_value *array = toml_get(reading->table, "check");
    AUTO(check_list_free) struct check_list checks = {0};
    bool needs_sandbox = false;

    if (array && checks_read(&checks, array, step->id, read_files, reading, err) < 0)
        return -1;
    for (size_t i = 0; array && i < checks.count; i++) {
        struct check *check = &checks.items[i];
        const char *key = reading->harbor->reward_key;

        if (check->kind->needs_world && reading_need_world(reading, err) < 0)
            return -1;
        if (check->kind == &tests_check && key && !json_object_get(check->keys, "reward_key"))
            json_object_set_new(check->keys, "reward_key", json_from_text(key));
        needs_sandbox |= check_needs_sandbox(check);
    }
    if (needs_sandbox && !step->sandbox)
        return reading_refuse_placeless(reading, err);
    if (!needs_sandbox)
        free(take_pointer(&step->sandbox));
    if (checks.count == 0 && !reading->harbor->world.main && !toml_get(reading->table, "pool"))
        return toml_fail(reading->table, err, "grades nothing; add a [[step.check]]");
    checks_copy(&step->grade.checks, &checks, reading->row);
    return 0;
}

static int read_step(struct step_reading *reading, struct step *step, struct error *err)
{
    const struct toml_value *combine = toml_get(reading->table, "combine");
    const struct toml_value *env = toml_get(reading->table, "env");

    if (step->tolerated)
        return toml_fail(toml_get(reading->table, "tolerate"), err,
                         "would let an agent escape a low score by breaking the grader");
    if (!toml_get(reading->table, "timeout_sec"))
        step->timeout = DEFAULT_SECONDS;
    if (combine && scores_read_combination(combine, &step->grade.combine, err) < 0)
        return -1;
    if (combine && step->grade.combine > COMBINE_ANY)
        return toml_fail(combine, err, "is for the whole task; write it under [rollcage]");
    step->grade.counts_as_one =
        toml_get_any(reading->table, (const char *[]){"combine", "weight", "penalty", NULL});
    if (env && harbor_read_texts(env, &env, err) < 0)
        return -1;
    if (declared_variables(env, reading->harbor->folder.settings, &step->grade.env, err) < 0)
        return -1;
    return read_checks(reading, step, err);
}

static void free_step(struct step *step)
{
    check_list_free(&step->grade.checks);
    json_decref(step->grade.thresholds);
    string_list_free(&step->grade.env);
}

static const struct step_field fields[] = {
    {"check", FIELD_OWN, .doc = "Its [checks](checks.md), written `[[step.check]]`."},
    {"pool", FIELD_STEPS, .refers = STEP_GRADE,
     .doc = "Grade steps whose checks count here instead of there."},
    {"combine", FIELD_OWN, .doc = "`mean`, `all` or `any`. Its checks then count as one score."},
    {"relative", FIELD_FLAG,
     .doc = "With `combine`: penalties count against the sum of the weights, the score stays from 0 to 1, "
            "and `all` and `any` heed every check."},
    {"weight", FIELD_NUMBER, .doc = "Of that one score."},
    {"penalty", FIELD_NUMBER, .doc = "Of that one score."},
    {"gate", FIELD_FLAG, .doc = "If the step scores under 1, the reward is 0."},
    {"env", FIELD_OWN,
     .doc = "Variables for its commands. `${NAME}` is the host's, if the settings grant it."},
    {0},
};

const struct step_kind grade_kind = {
    .name = "grade",
    .doc = "Runs checks, within 600 seconds by default. The last one also runs the graders of `task.lua` or "
           "`task.py`. `passed` says whether `score` is at least 1, and `scores` has each check's, by name.",
    .fields = fields,
    .gives = (const char *const[]){"score", "passed", "scores", NULL},
    .place = PLACE_ANY_SANDBOX,
    .meets_world = true,
    .read = read_step,
    .run = run,
    .undo = undo,
    .free = free_step,
};
