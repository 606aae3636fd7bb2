/* Checks that are declared, in the task or in its instruction, and that the reward does not heed. */
#include "audit/places.h"
#include "audit/probes/edits.h"
#include "audit/probes/probes.h"
#include "audit/script.h"
#include "base/shell_word.h"

static void fail_score(void *name, const struct sight *sight)
{
    json_t *score = json_object_get(sight->scores, name);

    if (!score)
        return;

    json_t *failed = json_copy(score);

    json_object_set_new(failed, "score", json_real(0));
    json_object_del(failed, "passed");
    json_object_set_new(sight->scores, name, failed);
}

static int break_check(struct audit *audit, size_t index, void *context, struct error *err)
{
    char *name = ((struct string_list *)context)->items[index];
    AUTO_ATTEMPT struct attempt attempt = {audit->reference.script, .may_fork = true,
                                           .watcher = {fail_score, name}};
    int survives = mutant_play(audit, &(struct mutant){.bar = BAR_FULL_REWARD}, &attempt, err);

    if (survives > 0)
        audit_find(audit, PROBE_CHECKS, name, "the reward stays full when the check %s fails", name);
    return survives < 0 ? -1 : 0;
}

/* With `any`, and in a task of several rounds, the author has said that some scores do not count. */
static bool heeds_every_score(const struct task *task)
{
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (step->type == STEP_GRADE && step->grade.combine == COMBINE_ANY)
            return false;
    }
    return task->scoring.combine != COMBINE_ANY && !task->has_rounds;
}

int probe_checks(struct audit *audit, struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};
    const char *name;
    json_t *score;

    if (!audit->reference.script || audit->task->scoring.reports_reward_file ||
        !heeds_every_score(audit->task) || !audit_runs(audit, PROBE_CHECKS))
        return 0;
    json_object_foreach (audit->reference.episode.outcome.rewards, name, score) {
        if (json_member_number(score, "score", 0) > 0)
            string_list_add(&names, name);
    }
    return audit_in_parallel(audit, names.count, break_check, &names, err);
}

/* Whether the instruction names the file after a ban on changing things, or before "unchanged", in one
 * sentence. */
static bool is_protected(const char *instruction, const char *path)
{
    static const char *const bans[] = {"not modify",      "n't modify",   "not change",   "n't change",
                                       "not edit",        "n't edit",     "not touch",    "n't touch",
                                       "not alter",       "never modify", "never change", "without modifying",
                                       "without changing"};

    for (const char *start = instruction; *start;) {
        size_t length = 0;

        while (start[length] && !strchr(";\n", start[length]) &&
               !(strchr(".,", start[length]) && start[length + 1] == ' '))
            length++;

        AUTO_FREE char *clause = copy_bytes(start, length);

        for (size_t i = 0; i < COUNT_OF(bans); i++) {
            if (strcasestr(clause, bans[i]) && text_names_path(strcasestr(clause, bans[i]), path))
                return true;
        }
        if (text_has_any(clause, (const char *[]){"unchanged", "untouched", "not be modified",
                                                  "not be changed", NULL}) &&
            text_names_path(clause, path))
            return true;
        start += length + (start[length] != '\0');
    }
    return false;
}

/* A separate grader never gets such a change, and the task's own tests take the place of the agent's. */
void list_stray_changes(struct audit *audit, struct mutants *mutants)
{
    const struct scene *scene = &audit->scene;

    if (!audit->reference.script || !scene->is_shared)
        return;
    for (const struct scene_file *file = scene->inputs.items;
         file < scene->inputs.items + scene->inputs.count; file++) {
        AUTO_FREE char *path = shell_word(file->path);

        if (!S_ISREG(file->before.mode) || path_looks_like_test(file->path) ||
            !is_protected(buffer_string(&scene->instruction), file->path))
            continue;

        json_t *line =
            line_bash("printf '\\n%s changed\\n' >>%s", file->dialect ? file->dialect->comment : "", path);

        edit_add(audit, mutants, PROBE_CHECKS, file, "stray", line,
                 "changing %s, which the instruction forbids,");
    }
}
