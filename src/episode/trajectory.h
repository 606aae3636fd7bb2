/*
 * What happened in an episode: an append-only log of events.
 *
 * The members of `data` by kind, where ? marks an optional one:
 *   message      text, reasoning?, tool_calls? [{id, name, arguments, raw_arguments?}], model?,
 *                usage? {input_tokens, cached_tokens, output_tokens, cost}, images? (as below),
 *                tokens? (token_record.h),
 *                copied? (an agent in a sandbox sent it as history; a tool_result can have it too)
 *   tool_result  call_id, name, text (what the agent is shown), is_error, exit_status?, timed_out?,
 *                restarted?, size? (of the whole output), raw_base64? (the kept bytes, when they are not
 *                plain UTF-8 text), code? (of a world's failed call), images? [{mime_type, base64}]
 *   step         id, type, seconds, needs? [ID], value?, files? (sandbox/file_survey.h), skipped?, error?
 *   grade        state ("final", or "start" for the untouched start state), output, exit_status?, timed_out?,
 *                rewards?, problem? (why there is no verdict). A world's has no output, and scores for
 *                rewards
 *   world        changes (each row that differs from the start), inputs (for a replay), clock? {start, end},
 *                firings? [{time, trigger, after_inputs, tool?, role?, actions, error?}], more_firings?
 *   note         text
 *   network      phase (a step's id), name, address, port (each may be null), refused, cause, count, mended,
 *                text
 */
#pragma once

#include <stdint.h>

#include "base/json.h"

enum event_kind {
    EVENT_MESSAGE,
    EVENT_TOOL_RESULT,
    EVENT_STEP,
    EVENT_GRADE,
    EVENT_NOTE,
    EVENT_NETWORK,
    EVENT_WORLD,
};

enum event_role {
    ROLE_SYSTEM,
    ROLE_USER,
    ROLE_AGENT,
    ROLE_TOOL,
    ROLE_GRADER,
    ROLE_ENGINE,
};

/* An event's id is its index. */
struct event {
    int64_t parent; /* The event that this one follows, or -1. */
    enum event_kind kind;
    enum event_role role;
    uint32_t segment;   /* An agent's events of one segment extend one model context. */
    bool is_supporting; /* Its agent is part of the task. */
    json_t *agent;      /* The id of its agent's step, in an episode with several. Otherwise NULL. */
    int64_t time;       /* clock_wall(). */
    json_t *data;
};

/* A zeroed struct is empty. */
struct trajectory {
    struct event *events;
    size_t count;

    /* Given to new events. */
    uint32_t segment;
    bool is_supporting;
    json_t *agent;

    /* In a part. */
    struct trajectory *whole;
    size_t *places;   /* Each event's id in the whole. */
    size_t first_new; /* Those before it are of earlier messages. */
};

/* Appends an event after the last one. Takes over `data`. */
void trajectory_add(struct trajectory *trajectory, enum event_kind kind, enum event_role role, json_t *data);
/* Appends an event whose data is only `text`. */
void trajectory_add_text(struct trajectory *trajectory, enum event_kind kind, enum event_role role,
                         const char *text);
/* Gives the last event another parent and segment. */
void trajectory_place_last(struct trajectory *trajectory, int64_t parent, uint32_t segment);
/* Appends another's events as they are, sharing their data, and goes on in its segment. */
void trajectory_extend(struct trajectory *trajectory, const struct trajectory *more);
/*
 * A part is one agent's own log, whose new events go into the whole too. It starts with the events at
 * `places`, to which closing adds the new ones; that may be NULL.
 */
void trajectory_open_part(struct trajectory *part, struct trajectory *whole, const json_t *places);
/* Gives a part that has just been opened the new events that it had at a turn point. */
void trajectory_reopen_part(struct trajectory *part, const json_t *places);
void trajectory_close_part(const struct trajectory *part, json_t *places);
/* The text of the last message of the run's agent, or of a part's new ones. Borrowed, or NULL if it sent
 * none. */
json_t *trajectory_answer(const struct trajectory *trajectory);
/* A new object with the last record of each step, by its id. */
json_t *trajectory_steps(const struct trajectory *trajectory);
void trajectory_free(struct trajectory *trajectory);
