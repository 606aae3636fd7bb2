#include "audit/reference.h"

#include <inttypes.h>
#include <math.h>

#include "audit/attempt.h"
#include "audit/recital.h"
#include "audit/replay.h"
#include "audit/script.h"
#include "audit/witness.h"
#include "task/world_steps.h"

/* The repeats of one candidate. The first two are watched. */
struct series {
    json_t *script; /* NULL for the oracle. */
    struct witness witnesses[2];
    struct attempt first;
    uint64_t passes;
    double least;
    char *failure; /* How the episode with the least reward ended. */
};

static void series_free(struct series *series)
{
    witness_free(&series->witnesses[0]);
    witness_free(&series->witnesses[1]);
    attempt_free(&series->first);
    free(series->failure);
}

static char *describe_ending(const struct outcome *outcome)
{
    if (outcome->error)
        return format_string("ends in an error: %s", outcome->error);
    if (outcome->stop != STOP_DONE)
        return format_string("earns %g, and its stop is %s", outcome->reward, stop_name(outcome->stop));
    return format_string("earns %g", outcome->reward);
}

static int play_repeat(struct audit *audit, size_t index, void *context, struct error *err)
{
    struct series *series = context;
    AUTO_ATTEMPT struct attempt later = {0};
    struct attempt *attempt = index == 0 ? &series->first : &later;

    /* A script cannot follow the ids that another seed gives. */
    *attempt = (struct attempt){series->script, .repeat = series->script ? 0 : index};
    if (index < COUNT_OF(series->witnesses)) {
        series->witnesses[index] = (struct witness){audit, .is_thorough = index == 0};
        attempt->watcher = witness_watcher(&series->witnesses[index]);
    }
    if (attempt_play(audit, attempt, err) < 0)
        return -1;
    series->passes += attempt_reward(attempt) >= PASSING_REWARD;
    if (!series->failure || attempt_reward(attempt) < series->least) {
        free(series->failure);
        series->least = attempt_reward(attempt);
        series->failure = describe_ending(&attempt->episode.outcome);
    }
    return 0;
}

static int play_series(struct audit *audit, struct series *series, struct error *err)
{
    uint64_t repeats = audit->can_score ? audit->auditor->repeats : 1;

    scene_files_free(&audit->scene.outputs);
    scene_files_free(&audit->scene.leftovers);
    if (audit_in_parallel(audit, repeats, play_repeat, series, err) < 0)
        return -1;
    if (series->witnesses[0].failed) {
        *err = series->witnesses[0].failure;
        return error_wrap(err, "cannot list what the reference changed");
    }
    if (repeats > 1 && !series->witnesses[1].failed)
        witness_compare(&series->witnesses[0], &series->witnesses[1]);
    return 0;
}

static void adopt(struct audit *audit, struct series *series)
{
    audit->reference.exists = true;
    audit->full_reward = audit->can_score ? series->least : PASSING_REWARD;
    audit->reference.episode = series->first.episode;
    series->first.episode = (struct episode){0};
    if (series->witnesses[0].left_out > 0)
        audit_report_note(audit->report, probe_rows[PROBE_WEAK_TESTS].name,
                          "%zu of the files that the reference changes are not mutated, and %zu are",
                          series->witnesses[0].left_out, audit->scene.outputs.count);
}

static void report_failure(struct audit *audit, const struct series *series)
{
    const struct probe_row *row = &probe_rows[PROBE_REFERENCE];
    uint64_t repeats = audit->auditor->repeats;
    AUTO_FREE char *start = replay_command(audit, "oracle");
    AUTO_FREE char *command = format_string("%s -n %" PRIu64, start, series->passes > 0 ? repeats : 1);
    AUTO_JSON json_t *more = json_pack("{s:o}", "replay", json_from_text(command));
    AUTO_FREE char *detail = series->passes > 0 ? format_string("the reference solution passes only %" PRIu64
                                                                " times of %" PRIu64 "; at worst it %s",
                                                                series->passes, repeats, series->failure)
                                                : format_string("the reference solution %s", series->failure);

    audit_report_find(audit->report,
                      &(struct finding){row->name, row->flaw,
                                        series->passes > 0 ? "reference:varies" : "reference:fails", detail,
                                        row->fix, more});
}

static int try_solution(struct audit *audit, struct error *err)
{
    AUTO(series_free) struct series series = {0};

    audit_report_ran(audit->report, probe_rows[PROBE_REFERENCE].name);
    if (play_series(audit, &series, err) < 0)
        return -1;
    if (audit->can_score && series.passes < audit->auditor->repeats) {
        report_failure(audit, &series);
        /* A mutant's reward would be chance too. */
        audit->can_score = series.passes == 0;
    }
    if (!audit->can_score || series.passes > 0 || series.least > audit->idle_reward)
        adopt(audit, &series);
    return 0;
}

static int try_stored_passes(struct audit *audit, struct error *err)
{
    AUTO_JSON json_t *recitals = recitals_of_stored_passes(audit->auditor, audit->task->name, err);
    size_t index;
    json_t *recital;

    json_array_foreach (recitals, index, recital) {
        AUTO(series_free) struct series series = {.script = json_object_get(recital, "script")};
        const char *episode = json_member_string(recital, "episode");

        if (play_series(audit, &series, err) < 0)
            return -1;
        if (series.passes < audit->auditor->repeats) {
            audit_report_note(audit->report, probe_rows[PROBE_REFERENCE].name,
                              "the calls of episode %s no longer pass each time: one try %s", episode,
                              series.failure);
            continue;
        }
        audit_report_ran(audit->report, probe_rows[PROBE_REFERENCE].name);
        audit_report_note(audit->report, probe_rows[PROBE_REFERENCE].name, "the reference is episode %s",
                          episode);
        adopt(audit, &series);
        json_write(&audit->scene.solution, series.script);
        return 0;
    }
    return recitals ? 0 : -1;
}

/* Returns 1 if the reference's script earns the full reward, 0 or -1. */
static int passes_again(struct audit *audit, struct error *err)
{
    AUTO_ATTEMPT struct attempt attempt = {audit->reference.script, .may_fork = true};

    return attempt_play(audit, &attempt, err) < 0 ? -1 : attempt_reward(&attempt) >= audit->full_reward;
}

/* A mutant's failure means something only if the same script passes unmutated, and likewise from a fork. */
static int check_script(struct audit *audit, struct error *err)
{
    struct audit_reference *reference = &audit->reference;

    reference->script = recital_of(&reference->episode.trajectory);

    int passes = passes_again(audit, err);

    if (passes == 0) {
        json_decref(take_pointer(&reference->script));
        audit_miss(audit, PROBE_REFERENCE,
                   "the reference's calls do not pass when they are made again, so they cannot be mutated");
    }
    if (passes <= 0 || !reference->fork.image ||
        json_array_size(reference->script) == (script_answer(reference->script) ? 1 : 0))
        return passes < 0 ? -1 : 0;
    reference->fork.steps = trajectory_steps(&reference->episode.trajectory);
    reference->can_fork = true;
    passes = passes_again(audit, err);
    reference->can_fork = passes > 0;
    return passes < 0 ? -1 : 0;
}

static bool has_solution(const struct audit *audit)
{
    const struct task *task = audit->task;

    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (!step_involves_agents(step) || step->agent.is_supporting || step->type == STEP_TURNS)
            continue;

        struct solution solution = solution_of(&step->agent, audit->stage);

        if (solution.files->count > 0 || solution.calls || solution.function || solution.rules)
            return true;
    }
    return false;
}

int audit_reference_establish(struct audit *audit, struct error *err)
{
    audit->full_reward = PASSING_REWARD;
    if (has_solution(audit) && try_solution(audit, err) < 0)
        return -1;
    if (!audit->reference.exists && audit->can_score && try_stored_passes(audit, err) < 0)
        return -1;
    if (audit->reference.exists)
        return audit->can_score ? check_script(audit, err) : 0;
    scene_files_free(&audit->scene.outputs);
    scene_files_free(&audit->scene.leftovers);
    if (audit->can_score)
        audit_miss(
            audit, PROBE_REFERENCE,
            "there is no solution that passes and no stored episode that does, so nothing was mutated");
    return 0;
}

void audit_reference_free(struct audit_reference *reference)
{
    episode_free(&reference->episode);
    json_decref(reference->script);
    episode_checkpoint_free(&reference->fork);
}
