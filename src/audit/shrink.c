#include "audit/shrink.h"

#include "audit/script.h"
#include "base/text.h"

#define MOST_TRIES_IN_SANDBOXES 48
#define MOST_TRIES_IN_A_WORLD 600

struct shrinking {
    struct audit *audit;
    const struct mutant *mutant;
    json_t *script;
    size_t tries_left;
};

/* Takes over `smaller`, and keeps it if it survives. Returns 1 then, 0 or -1. */
static int adopt(struct shrinking *shrinking, json_t *smaller, struct error *err)
{
    AUTO_JSON json_t *script = smaller;
    AUTO_ATTEMPT struct attempt attempt = {script, &shrinking->audit->hurried, .may_fork = true};

    if (shrinking->tries_left == 0)
        return 0;
    shrinking->tries_left--;

    int survives = mutant_play(shrinking->audit, shrinking->mutant, &attempt, err);

    if (survives > 0) {
        json_decref(shrinking->script);
        shrinking->script = take_pointer(&script);
    }
    return survives;
}

/* Without the lines of a range that are not pinned. NULL if they all are. */
static json_t *cut(const struct shrinking *shrinking, size_t first, size_t end)
{
    AUTO_JSON json_t *rest = json_array();
    size_t index;
    json_t *line;

    json_array_foreach (shrinking->script, index, line) {
        if (index < first || index >= end || script_has_line(shrinking->mutant->pinned, line))
            json_array_append(rest, line);
    }
    return json_array_size(rest) < json_array_size(shrinking->script) ? take_pointer(&rest) : NULL;
}

/* From the end, since later calls may need earlier ones but not the reverse. */
static int drop_runs(struct shrinking *shrinking, size_t length, struct error *err)
{
    for (size_t end = json_array_size(shrinking->script); end > 0;) {
        size_t first = end > length ? end - length : 0;
        json_t *smaller = cut(shrinking, first, end);

        if (smaller && adopt(shrinking, smaller, err) < 0)
            return -1;
        end = first;
    }
    return 0;
}

/* Halves what the first pinned line writes for as long as that survives. */
static int shorten(struct shrinking *shrinking, struct error *err)
{
    const json_t *line = json_array_get(shrinking->mutant->pinned, 0);
    const json_t *arguments = json_object_get(line, "arguments");
    const json_t *content = json_object_get(arguments, "content");
    const char *text = json_string_value(content);
    size_t place = 0;
    int survives = 1;

    while (json_array_get(shrinking->script, place) != line)
        place++;
    for (size_t size = json_string_length(content) / 2; survives > 0 && size > 0; size /= 2) {
        json_t *smaller = json_copy(shrinking->script);

        json_array_set_new(
            smaller, place,
            line_write(json_member_string(arguments, "path"), text, utf8_valid_prefix(text, size)));
        survives = adopt(shrinking, smaller, err);
    }
    return survives < 0 ? -1 : 0;
}

json_t *mutant_shrink(struct audit *audit, const struct mutant *mutant, struct error *err)
{
    bool has_sandbox = task_find_step(audit->task, STEP_SANDBOX) != NULL;
    struct shrinking shrinking = {audit, mutant, json_incref(mutant->script),
                                  has_sandbox ? MOST_TRIES_IN_SANDBOXES : MOST_TRIES_IN_A_WORLD};
    int result = 0;

    for (size_t length = json_array_size(mutant->script); length > 0 && result == 0;
         length = length == 1 ? 0 : (length + 1) / 2)
        result = drop_runs(&shrinking, length, err);
    if (result == 0 && mutant->shortens)
        result = shorten(&shrinking, err);
    if (result < 0)
        json_decref(take_pointer(&shrinking.script));
    return shrinking.script;
}
