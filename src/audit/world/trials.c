#include "audit/world/trials.h"

#include "audit/mutant.h"
#include "audit/script.h"

#define SHOWN_ARGUMENTS 160
#define SHOWN_STATES 8

char *describe_call(const char *tool, const json_t *arguments)
{
    struct buffer text = {0};

    buffer_printf(&text, "%s ", tool);
    effects_append_value(&text, arguments, SHOWN_ARGUMENTS);
    return buffer_take(&text);
}

struct world_trial *world_trials_add(struct world_trials *trials, size_t position, size_t removed,
                                     json_t *line, const char *cause, const char *detail, const char *what,
                                     ...)
{
    AUTO_JSON json_t *rest = script_slice(trials->course->script, position + removed, SIZE_MAX);
    va_list arguments;

    trials->items = grow_array(trials->items, trials->count, sizeof *trials->items);

    struct world_trial *trial = &trials->items[trials->count++];

    trial->cause = copy_string(cause);
    trial->subject = format_string("%s%s", cause, detail);
    AUTO_FREE char *id = format_string("%s:%s", probe_rows[trials->probe].name, trial->subject);

    trial->waiver = audit_report_waiver(trials->course->audit->report, id);
    trial->script = script_slice(trials->course->script, 0, position);
    trial->position = position;
    trial->line = line;
    json_array_append_new(trial->script, line);
    json_array_extend(trial->script, rest);
    va_start(arguments, what);
    trial->what = format_string_va(what, arguments);
    va_end(arguments);
    return trial;
}

static void trial_free(struct world_trial *trial)
{
    free(trial->cause);
    free(trial->subject);
    free(trial->what);
    free(trial->state);
    json_decref(trial->script);
}

void world_trials_free(struct world_trials *trials)
{
    for (size_t i = 0; i < trials->count; i++)
        trial_free(&trials->items[i]);
    free(trials->items);
}

static bool call_succeeded(const struct trajectory *trajectory, const json_t *line)
{
    bool is_awaited = false;

    for (const struct event *event = trajectory->events; event < trajectory->events + trajectory->count;
         event++) {
        const json_t *call = json_array_get(json_object_get(event->data, "tool_calls"), 0);

        if (event->kind == EVENT_TOOL_RESULT && is_awaited &&
            !json_member_switch(event->data, "is_error", false))
            return true;
        if (event->kind == EVENT_MESSAGE)
            is_awaited = json_equal(json_object_get(call, "name"), json_object_get(line, "tool")) &&
                         json_equal(json_object_get(call, "arguments"), json_object_get(line, "arguments"));
    }
    return false;
}

/* All that is needed to tell whether an episode is really unlike the reference's. */
static json_t *standard_for(const struct course *course, const struct world_trial *trial)
{
    return json_pack("{s:O, s:O, s:O*, s:b, s:b}", "profiles", course->profiles, "changes", course->changes,
                     "line", trial->line, "harmless", trial->sieve.harmless, "times", trial->sieve.times);
}

static bool departs(const json_t *standard, const struct episode *episode, const json_t *changes)
{
    const json_t *profiles = json_object_get(standard, "profiles");
    const json_t *line = json_object_get(standard, "line");
    struct sieve sieve = {json_member_switch(standard, "harmless", false),
                          json_member_switch(standard, "times", false)};

    if (line && !call_succeeded(&episode->trajectory, line))
        return false;

    AUTO_JSON json_t *wanted = effects_outline(profiles, json_object_get(standard, "changes"), sieve);
    AUTO_JSON json_t *found = effects_outline(profiles, changes, sieve);

    return !json_equal(wanted, found);
}

static bool holds(const struct mutant *mutant, const json_t *script, const struct episode *episode)
{
    (void)script;
    return departs(mutant->data, episode, episode_changes(episode));
}

static bool has_same_state(const struct world_trial *one, const struct world_trial *other)
{
    return !one->state || (other->state && strcmp(one->state, other->state) == 0);
}

/* Whether an earlier survivor already says what this one could. With `by_state`, of its row's state too. */
static bool is_told(const struct world_trials *trials, const struct world_trial *trial, bool by_state)
{
    for (const struct world_trial *earlier = trials->items; earlier < trial; earlier++) {
        if (earlier->survived && earlier->waiver == trial->waiver &&
            strcmp(earlier->cause, trial->cause) == 0 &&
            (trial->waiver || !by_state || has_same_state(trial, earlier)))
            return true;
    }
    return false;
}

static int screen(struct audit *audit, size_t index, void *context, struct error *err)
{
    struct world_trials *trials = context;
    struct world_trial *trial = &trials->items[index];
    AUTO_ATTEMPT struct attempt attempt = {0};
    AUTO_JSON json_t *changes = NULL;

    (void)audit;
    if (is_told(trials, trial, true))
        return 0;
    if (course_play(trials->course, trial->script, trial->position, &attempt, &changes, err) < 0)
        return -1;

    AUTO_JSON json_t *standard = changes ? standard_for(trials->course, trial) : NULL;

    trial->survived = changes && departs(standard, &attempt.episode, changes);
    trial->is_unscored = attempt.episode.outcome.error != NULL;
    return 0;
}

static void take_sample(struct world_trials *trials)
{
    struct audit *audit = trials->course->audit;
    size_t most = audit->auditor->most_mutants;
    size_t kept = 0;

    if (trials->count <= most)
        return;
    audit_report_note(audit->report, probe_rows[trials->probe].name,
                      "%zu of %zu mutants were tried, evenly spread; raise --mutants for more", most,
                      trials->count);
    for (size_t i = 0; i < trials->count; i++) {
        if (is_in_sample(i, trials->count, most))
            trials->items[kept++] = trials->items[i];
        else
            trial_free(&trials->items[i]);
    }
    trials->count = kept;
}

static char *list_other_states(const struct world_trials *trials, const struct world_trial *first)
{
    AUTO_STRINGS struct string_list states = {0};
    struct buffer text = {0};

    for (const struct world_trial *trial = first; trial < trials->items + trials->count; trial++) {
        if (trial->survived && !first->waiver && strcmp(trial->cause, first->cause) == 0 &&
            !has_same_state(trial, first) && trial->waiver == first->waiver &&
            !string_list_has(&states, trial->state))
            string_list_add(&states, trial->state);
    }
    for (size_t i = 0; i < states.count && i < SHOWN_STATES; i++)
        buffer_printf(&text, "%s%s", i == 0 ? " like a call on a row whose " : " or whose ", states.items[i]);
    buffer_append_string(&text, states.count > 0 ? "," : "");
    return buffer_take(&text);
}

/* An episode does not record an outside server's data, so nothing could tell that a shrunk script still
 * departs. */
static void add_mutant(struct mutants *mutants, const struct world_trials *trials,
                       const struct world_trial *trial)
{
    const struct course *course = trials->course;
    AUTO_FREE char *others = list_other_states(trials, trial);
    json_t *pinned = course->has_servers ? json_incref(trial->script) : json_pack("[O*]", trial->line);
    struct mutant *mutant = mutants_add(mutants, trials->probe, trial->subject, json_incref(trial->script),
                                        pinned, "%s%s", trial->what, others);

    if (!course->has_servers) {
        mutant->holds = holds;
        mutant->data = standard_for(course, trial);
    }
}

int world_trials_play(struct world_trials *trials, struct error *err)
{
    struct audit *audit = trials->course->audit;
    AUTO_MUTANTS struct mutants mutants = {0};
    bool has_unscored = false;

    take_sample(trials);
    if (audit_in_parallel(audit, trials->count, screen, trials, err) < 0)
        return -1;
    for (const struct world_trial *trial = trials->items; trial < trials->items + trials->count; trial++) {
        if (trial->survived ? !is_told(trials, trial, false) : trial->is_unscored && !has_unscored)
            add_mutant(&mutants, trials, trial);
        has_unscored |= trial->is_unscored;
    }
    return mutants_try(audit, &mutants, err);
}
