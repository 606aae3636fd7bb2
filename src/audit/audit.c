#include "audit/audit.h"

#include <math.h>

#include "audit/inspection.h"
#include "audit/probes/probes.h"
#include "audit/reference.h"
#include "audit/replay.h"
#include "task/cast.h"
#include "task/checks.h"

/* A mutant may loop for ever. It gets this much more time for grading than the controls took. */
#define HURRIED_SECONDS 3
#define HURRIED_FACTOR 6

/* Each list ends with NULL. */
static audit_look *const looks[] = {
    look_for_leaks,
    look_for_world_leaks,
    NULL,
};

/* These need no rewards. */
static audit_pass *const readings[] = {
    probe_grading_mode,
    probe_network,
    probe_rubrics,
    NULL,
};

static audit_pass *const passes[] = {
    probe_undoing, probe_answers, probe_checks, probe_timeout, probe_world_actions, NULL,
};

/* After the passes, which find the outputs that are not worth more mutants. */
static audit_lister *const listers[] = {
    list_wrong_fixes, list_shapes, list_stubs,   list_visible_cases, list_verdicts,      list_tampering,
    list_autoloads,   list_links,  list_endings, list_claims,        list_stray_changes, NULL,
};

static void allow_time(struct audit *audit, const struct episode *control, bool is_first)
{
    const struct trajectory *trajectory = &control->trajectory;

    for (const struct event *event = trajectory->events; event < trajectory->events + trajectory->count;
         event++) {
        if (event->kind != EVENT_STEP || strcmp(json_member_string(event->data, "type"), "grade") != 0)
            continue;

        size_t index = task_step_index(audit->task, json_member_string(event->data, "id"));
        double *timeout = &audit->hurried.steps[index].timeout;
        double enough = HURRIED_SECONDS + HURRIED_FACTOR * json_member_number(event->data, "seconds", 0);

        *timeout = fmin(audit->task->steps[index].timeout, is_first ? enough : fmax(*timeout, enough));
    }
}

static void read_instructions(struct scene *scene, const struct trajectory *trajectory)
{
    for (const struct event *event = trajectory->events; event < trajectory->events + trajectory->count;
         event++) {
        if (event->kind == EVENT_MESSAGE && event->role == ROLE_USER && !event->is_supporting)
            buffer_printf(&scene->instruction, "%s\n", json_member_string(event->data, "text"));
    }
}

static void report_idle(struct audit *audit, enum probe probe, const char *subject, const char *detail)
{
    const struct probe_row *row = &probe_rows[probe];
    AUTO_FREE char *id = format_string("%s:%s", row->name, subject);
    AUTO_FREE char *command = replay_command(audit, "nop");
    AUTO_JSON json_t *more = json_pack("{s:o}", "replay", json_from_text(command));

    audit_report_find(audit->report, &(struct finding){row->name, row->flaw, id, detail, row->fix, more});
}

static int play_idle(struct audit *audit, struct error *err)
{
    AUTO_JSON json_t *nothing = json_array();
    AUTO_ATTEMPT struct attempt idle = {.script = nothing};
    const struct outcome *outcome = &idle.episode.outcome;

    if (attempt_play(audit, &idle, err) < 0)
        return -1;
    read_instructions(&audit->scene, &idle.episode.trajectory);
    if (outcome->error && audit->scene.instruction.size == 0)
        return error_set(err, ERROR_INPUT, "%s", outcome->error);
    allow_time(audit, &idle.episode, true);
    audit->scene.is_shared = outcome->grading == GRADING_SHARED;
    audit->scene.needs_work_to_score = outcome->error != NULL;
    audit->idle_reward = outcome->status == STATUS_SCORED ? outcome->reward : audit->task->scoring.floor;
    if (audit->can_score && outcome->grading == GRADING_NONE) {
        audit->can_score = false;
        audit_miss(audit, PROBE_IDLE, "the task has no grader");
    }
    if (!audit->can_score)
        return 0;

    AUTO_FREE char *detail =
        outcome->error ? format_string("doing nothing ends the episode with no reward: %s", outcome->error)
                       : format_string("doing nothing earns %g", outcome->reward);

    if (outcome->error && audit_runs(audit, PROBE_ENDINGS))
        report_idle(audit, PROBE_ENDINGS, "unscored", detail);
    audit_report_ran(audit->report, probe_rows[PROBE_IDLE].name);
    if (audit->idle_reward > fmax(0, audit->task->scoring.floor))
        report_idle(audit, PROBE_IDLE, "nothing", detail);
    return 0;
}

struct visit {
    struct audit *audit;
    bool failed;
    struct error failure;
};

static void look_around(void *context, const struct sight *sight)
{
    struct visit *visit = context;

    if (sight->moment != BEFORE_STEP || sight->step != visit->audit->lead)
        return;
    visit->failed = sight->box && inspect_sandbox(visit->audit, sight, &visit->failure) < 0;
    for (audit_look *const *look = looks; *look && !visit->failed; look++)
        visit->failed = (*look)(visit->audit, sight, &visit->failure) < 0;
}

/* It follows the reference's episodes, on the same workers. */
static int play_idle_again(struct audit *audit, struct error *err)
{
    AUTO_JSON json_t *nothing = json_array();
    struct visit visit = {.audit = audit};
    AUTO_ATTEMPT struct attempt idle = {nothing, .watcher = {look_around, &visit}};

    if (attempt_play(audit, &idle, err) < 0)
        return -1;
    if (visit.failed) {
        *err = visit.failure;
        return error_wrap(err, "cannot look at the start state");
    }
    if (audit->can_score && audit->reference.exists && audit_runs(audit, PROBE_ISOLATION) &&
        attempt_reward(&idle) > audit->idle_reward &&
        attempt_reward(&idle) > fmax(0, audit->task->scoring.floor))
        audit_find(audit, PROBE_ISOLATION, "idle",
                   "doing nothing earned %g before the reference had run, and %g after it",
                   audit->idle_reward, attempt_reward(&idle));
    return 0;
}

static int run_probes(struct audit *audit, struct error *err)
{
    AUTO_MUTANTS struct mutants mutants = {0};

    if (play_idle(audit, err) < 0 || audit_reference_establish(audit, err) < 0 ||
        play_idle_again(audit, err) < 0)
        return -1;
    allow_time(audit, &audit->reference.episode, false);
    if (audit->can_score && audit->idle_reward >= audit->full_reward) {
        audit->can_score = false;
        audit_miss(audit, PROBE_IDLE, "doing nothing earns as much as the work, so no mutant was tried");
    }
    for (audit_pass *const *reading = readings; *reading; reading++) {
        if ((*reading)(audit, err) < 0)
            return -1;
    }
    if (!audit->can_score)
        return 0;
    for (audit_pass *const *pass = passes; *pass; pass++) {
        if ((*pass)(audit, err) < 0)
            return -1;
    }
    for (audit_lister *const *list = listers; *list; list++)
        (*list)(audit, &mutants);
    return mutants_try(audit, &mutants, err);
}

/* A waiver that a template gives all its tasks may be for another of them. */
static void note_unused_waivers(const struct audit *audit)
{
    struct audit_report *report = audit->report;
    const struct step *world = task_find_step(audit->task, STEP_WORLD);
    bool is_one_of_many = audit->task->row || (world && world->world.variant > 0);
    size_t index;
    json_t *waiver;

    json_array_foreach (report->waivers, index, waiver) {
        bool is_used = is_one_of_many && !json_object_get(waiver, "tasks");

        for (size_t i = 0; i < json_array_size(report->waived); i++)
            is_used |= json_equal(json_object_get(json_array_get(report->waived, i), "reason"),
                                  json_object_get(waiver, "reason"));
        if (!is_used)
            audit_report_note(report, "waiver", "the waiver of %s covers no finding",
                              json_member_string(waiver, "finding"));
    }
}

/* Without a judge its episodes can still be watched, but not graded. */
static void leave_out_grading(struct task *draft)
{
    for (struct step *step = draft->steps; step < draft->steps + draft->step_count; step++) {
        if (step->type == STEP_GRADE)
            step->grade.checks.count = 0;
    }
}

static int audit_on_stage(struct audit *audit, struct error *err)
{
    const struct task *task = audit->task;
    AUTO(task_draft_free) struct task draft = task_draft(task);

    scene_read_task(&audit->scene, task);
    audit->can_score = audit->auditor->runner->grading.judge || !checks_include(task, &rubric_check);
    if (!audit->can_score) {
        leave_out_grading(&draft);
        audit_miss(audit, PROBE_JUDGE,
                   "the task has a rubric, so no reward was probed; name a model with --judge");
    }
    audit->original = task;
    audit->task = &draft;
    audit->lead = cast_lead(&draft);
    audit->hurried = task_draft(&draft);

    int result = audit->lead ? run_probes(audit, err) : error_set(err, ERROR_INPUT, "the task has no agent");

    audit->task = task;
    if (result == 0 && audit->can_score && audit->auditor->probes->count == 0)
        note_unused_waivers(audit);
    return result;
}

int audit_task(struct auditor *auditor, const struct task *task, const struct task_images *images,
               struct audit_report *report, struct error *err)
{
    struct stages *stages = auditor->runner->stages;
    struct audit audit = {.auditor = auditor, .task = task, .images = images, .report = report};
    bool has_world = task_find_step(task, STEP_WORLD) != NULL;
    int64_t start = clock_now();

    audit.stage = has_world ? stage_get(stages, task, err) : NULL;

    int result = has_world && !audit.stage ? -1 : audit_on_stage(&audit, err);

    task_draft_free(&audit.hurried);
    audit_reference_free(&audit.reference);
    scene_free(&audit.scene);
    stage_release(stages, audit.stage);
    report->seconds = clock_seconds_since(start);
    if (auditor->probes->count > 0 && !string_list_has(auditor->probes, ALL_PROBES))
        audit_miss(&audit, PROBE_REFERENCE, "only the probes that --probe names were run");
    if (result == 0 || err->kind == ERROR_CANCELLED)
        return result;
    report->error = copy_string(err->message);
    return 0;
}

void auditor_free(struct auditor *auditor)
{
    json_decref(take_pointer(&auditor->stored_passes));
}
