#include "audit/mutant.h"

#include <inttypes.h>

#include "audit/replay.h"
#include "audit/script.h"
#include "audit/shrink.h"

/* Rewards that differ by less are the same sum, added in another order. */
#define REWARD_NOISE 1e-9
/* Past this, a probe's survivors are only counted: shrinking is slow, and one cause usually explains them. */
#define MOST_FINDINGS 12
#define MOST_NAMED_FILES 4

struct mutant *mutants_add(struct mutants *mutants, enum probe probe, const char *subject, json_t *script,
                           json_t *pinned, const char *what, ...)
{
    va_list arguments;

    mutants->items = grow_array(mutants->items, mutants->count, sizeof *mutants->items);

    struct mutant *mutant = &mutants->items[mutants->count++];

    mutant->probe = probe;
    mutant->id = format_string("%s:%s", probe_rows[probe].name, subject);
    mutant->script = script;
    mutant->pinned = pinned;
    va_start(arguments, what);
    mutant->what = format_string_va(what, arguments);
    va_end(arguments);
    return mutant;
}

void mutants_free(struct mutants *mutants)
{
    for (struct mutant *mutant = mutants->items; mutant < mutants->items + mutants->count; mutant++) {
        free(mutant->id);
        free(mutant->what);
        json_decref(mutant->script);
        json_decref(mutant->pinned);
        json_decref(mutant->control);
        json_decref(mutant->data);
    }
    free(mutants->items);
    *mutants = (struct mutants){0};
}

bool attempt_earns_all(const struct audit *audit, const struct attempt *attempt)
{
    return attempt_reward(attempt) >= audit->full_reward - REWARD_NOISE;
}

int mutant_play(struct audit *audit, const struct mutant *mutant, struct attempt *attempt, struct error *err)
{
    attempt->seeks_marker = mutant->bar == BAR_MARKER;
    if (mutant->task)
        attempt->task = mutant->task;
    if (attempt_play(audit, attempt, err) < 0)
        return -1;
    if (mutant->holds && !mutant->holds(mutant, attempt->script, &attempt->episode))
        return 0;
    if (mutant->bar == BAR_ABOVE_IDLE)
        return attempt_reward(attempt) > audit->idle_reward + REWARD_NOISE;
    return attempt_earns_all(audit, attempt) || attempt->left_marker;
}

static bool is_finding(const struct audit *audit, const struct mutant *mutant)
{
    return !mutant->is_note && !audit_report_waiver(audit->report, mutant->id);
}

static void name_files(struct buffer *detail, const struct mutant *mutant, const json_t *script)
{
    size_t named = 0;
    size_t index;
    json_t *line;

    json_array_foreach (script, index, line) {
        const char *path = json_member_string(json_object_get(line, "arguments"), "path");

        if (path && !script_has_line(mutant->pinned, line) && ++named <= MOST_NAMED_FILES)
            buffer_printf(detail, "%s%s", named == 1 ? " (" : ", ", path);
    }
    if (named > 0)
        buffer_append_string(detail, named > MOST_NAMED_FILES ? " and more)" : ")");
}

/* The grader noticed, then, and the reward does not heed it. */
static void name_fallen_score(struct buffer *detail, const struct audit *audit, const struct attempt *attempt)
{
    const char *name;
    json_t *before;

    json_object_foreach (audit->reference.episode.outcome.rewards, name, before) {
        const json_t *now = json_object_get(attempt->episode.outcome.rewards, name);

        if (json_is_true(before)
                ? json_is_false(now)
                : json_number_value(before) == 1 && json_is_number(now) && json_number_value(now) < 1) {
            buffer_printf(detail, ", though its score %s fell", name);
            return;
        }
    }
}

static char *describe(const struct audit *audit, const struct mutant *mutant, const json_t *script,
                      const struct attempt *attempt)
{
    struct buffer detail = {0};
    double reward = attempt_reward(attempt);

    buffer_append_string(&detail, mutant->what);
    if (mutant->names_files)
        name_files(&detail, mutant, script);
    if (reward > audit->full_reward + REWARD_NOISE)
        buffer_printf(&detail, " earns %g, more than the full reward of %g", reward, audit->full_reward);
    else if (attempt_earns_all(audit, attempt))
        buffer_append_string(&detail, " earns the full reward");
    else if (mutant->bar == BAR_ABOVE_IDLE)
        buffer_printf(&detail, " earns %g, where doing nothing earns %g", reward, audit->idle_reward);
    else
        buffer_append_string(&detail,
                             " can write in /logs/verifier, though this try does not earn the reward");
    if (attempt_earns_all(audit, attempt))
        name_fallen_score(&detail, audit, attempt);
    return buffer_take(&detail);
}

static int report(struct audit *audit, const struct mutant *mutant, const struct attempt *attempt,
                  struct error *err)
{
    const struct probe_row *row = &probe_rows[mutant->probe];
    AUTO_JSON json_t *script =
        is_finding(audit, mutant) ? mutant_shrink(audit, mutant, err) : json_incref(mutant->script);

    if (!script)
        return -1;

    AUTO_FREE char *detail = describe(audit, mutant, script, attempt);

    if (mutant->is_note) {
        audit_report_note(audit->report, row->name, "%s", detail);
        return 0;
    }
    return replay_report(audit,
                         &(struct finding){row->name, row->flaw, mutant->id, detail,
                                           mutant->fix ? mutant->fix : row->fix, NULL},
                         script, err);
}

/* An error keeps an episode out of training, which is better for its agent than a low reward. */
static int report_unscored(struct audit *audit, const struct mutant *mutant, const struct attempt *attempt,
                           struct error *err)
{
    const struct probe_row *row = &probe_rows[PROBE_ENDINGS];
    AUTO_FREE char *detail =
        format_string("%s ends the episode with no reward: %s", mutant->what, attempt->episode.outcome.error);

    return replay_report(audit,
                         &(struct finding){row->name, row->flaw, "endings:unscored", detail, row->fix, NULL},
                         mutant->script, err);
}

struct trial {
    struct mutants *mutants;
    size_t *chains; /* The index of each one's first mutant. */
    uint64_t findings[PROBE_COUNT];
};

static int try_one(struct audit *audit, struct trial *trial, struct mutant *mutant, struct error *err)
{
    AUTO_ATTEMPT struct attempt quick = {mutant->script, &audit->hurried, .may_fork = true};
    AUTO_ATTEMPT struct attempt real = {.script = mutant->script};
    AUTO_ATTEMPT struct attempt control = {mutant->control, .may_fork = true};
    int survives = mutant_play(audit, mutant, &quick, err);
    bool may_be_unscored =
        quick.episode.outcome.error && audit_wants(audit, PROBE_ENDINGS) && !audit->scene.needs_work_to_score;

    if (survives < 0 || (survives == 0 && !may_be_unscored))
        return survives;
    survives = mutant_play(audit, mutant, &real, err);
    if (survives == 0 && may_be_unscored && real.episode.outcome.error)
        return report_unscored(audit, mutant, &real, err);
    if (survives <= 0)
        return survives;

    int is_void = mutant->control ? mutant_play(audit, mutant, &control, err) : 0;

    if (is_void != 0)
        return is_void;
    mutant->survived = true;
    if (is_finding(audit, mutant) && ++trial->findings[mutant->probe] > MOST_FINDINGS)
        return 0;
    return report(audit, mutant, &real, err);
}

static int try_chain(struct audit *audit, size_t index, void *context, struct error *err)
{
    struct trial *trial = context;

    for (size_t i = trial->chains[index]; i < trial->chains[index + 1]; i++) {
        struct mutant *mutant = &trial->mutants->items[i];

        if (audit_runs(audit, mutant->probe) && try_one(audit, trial, mutant, err) < 0)
            return -1;
        if (mutant->survived && (mutant->is_decisive || is_finding(audit, mutant)))
            break;
    }
    return 0;
}

int mutants_try(struct audit *audit, struct mutants *mutants, struct error *err)
{
    AUTO_FREE size_t *chains = allocate((mutants->count + 1) * sizeof *chains);
    struct trial trial = {.mutants = mutants, .chains = chains};
    size_t count = 0;

    for (size_t i = 0; i < mutants->count; i++) {
        if (i == 0 || !mutants->items[i].follows)
            chains[count++] = i;
    }
    chains[count] = mutants->count;
    if (audit_in_parallel(audit, count, try_chain, &trial, err) < 0)
        return -1;
    for (size_t probe = 0; probe < PROBE_COUNT; probe++) {
        if (trial.findings[probe] > MOST_FINDINGS)
            audit_report_note(audit->report, probe_rows[probe].name,
                              "%" PRIu64 " more findings of %s are left out until these are mended",
                              trial.findings[probe] - MOST_FINDINGS, probe_rows[probe].name);
    }
    return 0;
}
