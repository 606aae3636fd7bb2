/* A network through which the agent could look the solution up. */
#include "audit/places.h"
#include "audit/probes/probes.h"

static void note_code_hosts(struct audit *audit, const struct network_policy *policy)
{
    for (size_t i = 0; i < policy->allowed.count; i++) {
        if (text_has_any(policy->allowed.items[i],
                         (const char *[]){"github", "gitlab", "huggingface", "pypi", "npm", "crates", NULL}))
            audit_report_note(audit->report, probe_rows[PROBE_NETWORK].name,
                              "the agent can reach %s, which may hold the solution or a later release",
                              policy->allowed.items[i]);
    }
}

int probe_network(struct audit *audit, struct error *err)
{
    AUTO(task_draft_free) struct task closed = task_draft(audit->task);
    AUTO_ATTEMPT struct attempt attempt = {audit->reference.script, .task = &closed};
    bool is_open = false;

    if (!audit->lead->sandbox || !audit_runs(audit, PROBE_NETWORK))
        return 0;
    for (struct step *step = closed.steps; step < closed.steps + closed.step_count; step++) {
        if (!step_involves_agents(step) || !step->sandbox || step->agent.is_supporting)
            continue;
        note_code_hosts(audit, &step->network);
        is_open |= step->network.mode == NETWORK_OPEN;
        step->network = (struct network_policy){0};
    }
    if (!is_open)
        return 0;
    if (attempt.script && attempt_play(audit, &attempt, err) < 0)
        return -1;
    audit_find(audit, PROBE_NETWORK, "open", "the agent's network is open%s",
               !attempt.script                                  ? ""
               : attempt_reward(&attempt) >= audit->full_reward ? ", and the reference passes with it closed"
                                                                : ", and the reference needs some of it");
    return 0;
}
