/* dropped-action, and the pass that runs it with the other probes of a world's actions. */
#include "audit/probes/probes.h"
#include "audit/probes/world_probes.h"

static int list_dropped_actions(struct world_trials *trials, struct error *err)
{
    const struct course *course = trials->course;

    (void)err;
    for (size_t position = 0; position < course->end; position++) {
        const struct course_step *step = &course->steps[position];

        if (!step->is_action)
            continue;

        AUTO_FREE char *call = describe_call(step->tool, step->arguments);

        world_trials_add(trials, position, 1, NULL, step->tool, "", "leaving out %s", call)->sieve.times =
            true;
    }
    return 0;
}

static const struct {
    enum probe probe;
    int (*list)(struct world_trials *trials, struct error *err);
} kinds[] = {
    {PROBE_DROPPED_ACTION, list_dropped_actions},
    {PROBE_CHANGED_ARGUMENT, list_changed_arguments},
    {PROBE_HARMFUL_ACTION, list_harmful_actions},
};

static void note_blind_spots(const struct course *course)
{
    for (const struct course_step *step = course->steps; step < course->steps + course->end; step++) {
        bool is_seen = !step->is_action || !profiles_say(course->profiles, step->app, "outside");

        for (size_t i = 0; !is_seen && i < json_array_size(course->changes); i++)
            is_seen = strcmp(json_member_string(json_array_get(course->changes, i), "app"), step->app) == 0;
        if (!is_seen)
            audit_report_note(
                course->audit->report, probe_rows[PROBE_DROPPED_ACTION].name,
                "the data of %s shows nothing of the reference's calls, so what a mutant does there may "
                "not be seen either",
                step->app);
    }
}

int probe_world_actions(struct audit *audit, struct error *err)
{
    AUTO_COURSE struct course course = {0};
    bool is_wanted = false;

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        is_wanted |= audit_wants(audit, kinds[i].probe);
    if (!is_wanted || !audit->stage || !audit->lead->agent.role || !audit->reference.script)
        return 0;

    int found = course_chart(&course, audit, err);

    if (found <= 0)
        return found < 0 ? error_wrap(err, "cannot follow the reference through its world") : 0;
    note_blind_spots(&course);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        AUTO_WORLD_TRIALS struct world_trials trials = {.course = &course, .probe = kinds[i].probe};

        if (audit_runs(audit, trials.probe) &&
            (kinds[i].list(&trials, err) < 0 || world_trials_play(&trials, err) < 0))
            return -1;
    }
    return 0;
}
