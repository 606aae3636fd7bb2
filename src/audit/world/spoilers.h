/* What no tool of a task's world should show, and how to tell it from facts that the agent is meant to look
 * up. */
#pragma once

#include "audit/audit.h"

enum spoiler_kind {
    SPOILER_SOURCE,
    SPOILER_ANSWER,
    SPOILER_PARAMETERS,
    SPOILER_CANARY,
    SPOILER_KIND_COUNT,
};

struct spoilers {
    struct string_list lines; /* Of the graders and the solution. */
    const char *answer;       /* The reference's last message, or NULL. Borrowed, as is the next. */
    json_t *parameters;       /* Of the variant or the row. */
    json_t *hidden;           /* Those of them that the instruction does not give. */
    json_t *given;            /* {NAME: [VALUE]}: the arguments of the reference's calls. */
    bool are_looked_up;       /* The reference itself reads all the parameters in one place. */
};

/* What was seen of each kind, such as `"expected_answer" with the value 7`, or NULL. Start with a zeroed one.
 */
struct sightings {
    char *items[SPOILER_KIND_COUNT];
};

#define AUTO_SPOILERS AUTO(spoilers_free)
#define AUTO_SIGHTINGS AUTO(sightings_free)

struct spoilers spoilers_of(const struct audit *audit);
void spoilers_free(struct spoilers *spoilers);
/* Searches a value, and any JSON that its text holds. Returns whether `sightings` has any. */
bool spoilers_search(const struct spoilers *spoilers, json_t *value, struct sightings *sightings);
void sightings_free(struct sightings *sightings);
