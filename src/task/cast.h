/*
 * The agents of an episode. Each is named by the id of its `agent` step, and between two messages it is only
 * data, in that step's slot. A supporting agent is part of the task: what it does is never the run's agent's
 * stop, usage or answer.
 */
#pragma once

#include "task/play.h"

/* A message for an agent. All of it is borrowed. */
struct cue {
    const struct step *sender; /* The step under way. */
    const struct step *agent;
    const char *text;

    /* These may be left zeroed. */
    const json_t *images;              /* [{mime_type, base64}] */
    const char *briefing;              /* Follows the system prompt, if this is its first message. */
    const struct agent_step *solution; /* What the oracle plays for this message, in place of the agent's. */
    double timeout;                    /* Seconds, in place of the agent's own. */
    deadline_t latest;                 /* The deadline of another agent that waits for the answer. */
    json_t
        *loop; /* What a sender other than the agent's own step needs to give it again from a turn point. */
};

struct response {
    json_t *answer; /* A string, or NULL. */
    enum stop_reason stop;
    bool has_left; /* It has no more to say. */
};

#define AUTO_CAST_RESPONSE AUTO(cast_response_free)
void cast_response_free(struct response *response);
/* An answer, which may be NULL, as another agent is to hear it. The caller frees it. */
char *cast_relay(const json_t *answer);

/* The step of the first agent that is not a supporting one, or NULL. */
const struct step *cast_lead(const struct task *task);
const struct step *cast_member(const struct task *task, const char *id);
/* Whether any step but its own may send the agent a message or copy its memory. */
bool cast_is_recalled(const struct task *task, const struct step *agent);
/* Who plays the part, or NULL if the task itself does, through the oracle. */
struct agent *cast_player(const struct runner *runner, const struct step *agent);

/* Whether an agent that is recalled has had a message. */
bool cast_has_spoken(const struct play *play, const struct step *agent);

/* Gives an agent its memory: a new one, or a copy of that of `from`. */
int cast_enter(struct play *play, const struct step *agent, const struct step *from, struct error *err);
/*
 * Waits until the agent is free, and lets it work on the message. It fails as agent_run() does, and also when
 * a supporting agent breaks down.
 */
int cast_prompt(struct play *play, const struct cue *cue, struct response *response, struct error *err);
/* Ends a step that has prompted agents: records the world, and after the last such step stores what --keep
 * asks. */
int cast_finish(struct play *play, const struct step *step, struct error *err);
/* Stores that now, since the agents that were to come will not. */
void cast_finish_early(struct play *play);
/* A step kind's `undo`: the agents that the step prompted forget it. */
void cast_undo(struct play *play, const struct step *step);
/* The same kinds' `free`. */
void cast_free_step(struct step *step);
