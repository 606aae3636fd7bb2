/* How a caller outside the engine takes an agent's turns, in place of a model. */
#pragma once

#include "base/fiber.h"
#include "model/model.h"

#define STEP_AGENT_NAME "step"

/* One episode's. A zeroed struct is ready. */
struct reins {
    /* Set by the caller while the agent waits, before it wakes `changed`. */
    json_t *turn;     /* {text?, calls?: [{name, arguments? or arguments_text?}]}. The agent takes it over. */
    bool has_quit;    /* After that turn, the agent says no more. */
    bool wants_point; /* The agent is to offer a turn point, and then clears this. */

    char *refusal; /* Why it gave none, if it did not. The caller frees it. */
    bool is_waiting;
    const json_t *tools; /* While it waits. */
    struct condition changed;
    bool is_held; /* By one of the task's agent steps. */
};

/* Agent steps that run side by side take the caller's turns one after the other. */
int reins_hold(struct reins *reins, struct error *err);
void reins_release(struct reins *reins);

/* As model_ask(). Returns 1, with no reply, if the caller wants a turn point instead. */
int reins_ask(struct reins *reins, struct conversation *conversation, struct model_reply *reply,
              struct error *err);
/* Ends such a wish. */
void reins_answer_wish(struct reins *reins, const char *refusal);
