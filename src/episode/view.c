#include "episode/view.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "episode/trajectory_json.h"

#define LABEL_WIDTH 10
#define BODY_INDENT 4
#define NAME_LIMIT 200
#define ERROR_LIMIT 300
#define ROW_LIMIT 400
#define MOST_ROWS 200

void view_inline(struct buffer *page, const char *text, size_t limit)
{
    size_t start = page->size;
    size_t size = text ? strlen(text) : 0;
    bool cut = size > limit;

    if (cut) {
        for (size = limit; size > 0 && (text[size] & 0xc0) == 0x80;)
            size--;
    }
    text_append_printable(page, text, size);
    for (size_t i = start; i < page->size; i++) {
        if (page->data[i] == '\n' || page->data[i] == '\t')
            page->data[i] = ' ';
    }
    buffer_append_string(page, cut ? "..." : "");
}

/* Finishes a line. Further lines are indented, so that untrusted text cannot pass for a heading. */
static void write_lines(struct buffer *page, const char *bytes, size_t size, int indent)
{
    for (size_t start = 0; start < size;) {
        const char *end = memchr(bytes + start, '\n', size - start);
        size_t length = end ? (size_t)(end - bytes) - start : size - start;

        if (start > 0)
            buffer_printf(page, "\n%*s", length ? indent : 0, "");
        text_append_printable(page, bytes + start, length);
        start += length + 1;
    }
    buffer_append_string(page, "\n");
}

/* Writes a string as it is and any other value as JSON, under an optional label. */
static void write_value(struct buffer *page, int indent, const char *label, const json_t *value)
{
    if (!value || (json_is_string(value) && json_string_length(value) == 0))
        return;
    buffer_printf(page, "%*s", indent, "");
    if (label) {
        view_inline(page, label, NAME_LIMIT);
        buffer_append_string(page, ": ");
        indent += 2;
    }
    if (json_is_string(value)) {
        write_lines(page, json_string_value(value), json_string_length(value), indent);
    } else {
        AUTO_FREE char *text = json_to_string(value);

        write_lines(page, text, strlen(text), indent);
    }
}

static void write_field(struct buffer *page, const char *label, const char *text)
{
    if (!text)
        return;
    buffer_printf(page, "%-*s", LABEL_WIDTH, label);
    write_lines(page, text, strlen(text), LABEL_WIDTH);
}

void view_usage(struct buffer *page, const struct usage *usage)
{
    buffer_printf(page, "%" PRIu64 " turn%s, %" PRIu64 " tokens in (%" PRIu64 " cached), %" PRIu64 " out",
                  usage->turns, usage->turns == 1 ? "" : "s", usage->input_tokens, usage->cached_tokens,
                  usage->output_tokens);
    if (usage->cost > 0)
        buffer_printf(page, ", $%.4f", usage->cost);
}

/* Those are shown where the grader gave them, with their reasons. */
static bool has_named_scores(const struct outcome *outcome)
{
    const json_t *first = json_object_iter_value(json_object_iter(outcome->rewards));

    return json_object_get(first, "score") && json_object_get(first, "weight");
}

static void write_outcome(struct buffer *page, const struct outcome *outcome)
{
    AUTO_FREE char *reward = format_string("%.10g", outcome->reward);
    AUTO_FREE char *rewards = outcome->rewards ? json_to_string(outcome->rewards) : NULL;
    char started[TIMESTAMP_SIZE];

    write_field(page, "episode", outcome->episode);
    buffer_printf(page, "%-*s%s, repeat %" PRIu64 ", attempt %" PRIu64 ", seed %" PRIu64 "\n", LABEL_WIDTH,
                  "run", outcome->run, outcome->repeat, outcome->attempt, outcome->seed);
    write_field(page, "task", outcome->task);
    write_field(page, "agent", outcome->agent);
    write_field(page, "world", outcome->world);
    write_field(page, "image", outcome->image);
    write_field(page, "from", outcome->from);
    write_field(page, "regraded", outcome->regraded);
    for (size_t i = 0; i < outcome->substitutions.count; i++)
        write_field(page, "mapped", outcome->substitutions.items[i]);
    write_field(page, "status", status_name(outcome->status));
    write_field(page, "reward", outcome->status == STATUS_SCORED ? reward : NULL);
    write_field(page, "rewards",
                json_object_size(outcome->rewards) > 1 && !has_named_scores(outcome) ? rewards : NULL);
    write_field(page, "stop", stop_name(outcome->stop));
    write_field(page, "fault", fault_name(outcome->fault));
    write_field(page, "error", outcome->error);
    write_field(page, "grading", grading_name(outcome->grading));
    write_field(page, "kept", outcome->kept ? "its checkpoint, for `rollcage run --from`" : NULL);
    for (size_t i = 0; i < outcome->replaced.count; i++)
        write_field(page, "replaced", outcome->replaced.items[i]);
    for (size_t i = 0; i < outcome->warnings.count; i++)
        write_field(page, "warning", outcome->warnings.items[i]);
    if (outcome->usage.input_tokens > 0 || outcome->usage.output_tokens > 0) {
        buffer_printf(page, "%-*s", LABEL_WIDTH, "usage");
        view_usage(page, &outcome->usage);
        buffer_append_string(page, "\n");
    }
    clock_format(outcome->started, started);
    buffer_printf(page, "%-*s%.3f s from %s\n", LABEL_WIDTH, "time", outcome->seconds, started);
}

static void write_call(struct buffer *page, const json_t *call)
{
    json_t *arguments = json_object_get(call, "arguments");
    const char *key = NULL;
    json_t *value = NULL;

    buffer_printf(page, "%*scalls ", BODY_INDENT, "");
    view_inline(page, json_member_string(call, "name"), NAME_LIMIT);
    buffer_append_string(page, "\n");
    write_value(page, BODY_INDENT + 2, "unreadable arguments", json_object_get(call, "raw_arguments"));
    json_object_foreach (arguments, key, value)
        write_value(page, BODY_INDENT + 2, key, value);
}

static void write_message(struct buffer *page, const struct event *event)
{
    const json_t *calls = json_object_get(event->data, "tool_calls");

    buffer_printf(page, "%s\n", event->kind == EVENT_NOTE ? "note" : event_role_name(event->role));
    write_value(page, BODY_INDENT, "reasoning", json_object_get(event->data, "reasoning"));
    write_value(page, BODY_INDENT, NULL, json_object_get(event->data, "text"));
    for (size_t i = 0; i < json_array_size(calls); i++)
        write_call(page, json_array_get(calls, i));
}

/* Finishes the heading of something that ran a command. */
static void write_ending(struct buffer *page, const json_t *data)
{
    const json_t *status = json_object_get(data, "exit_status");

    if (json_is_integer(status))
        buffer_printf(page, ", exit status %" JSON_INTEGER_FORMAT, json_integer_value(status));
    else if (json_is_true(json_object_get(data, "is_error")))
        buffer_append_string(page, ", failed");
    if (json_is_true(json_object_get(data, "timed_out")))
        buffer_append_string(page, ", timed out");
    buffer_append_string(page, "\n");
}

static void write_tool_result(struct buffer *page, const json_t *data)
{
    const json_t *images = json_object_get(data, "images");

    buffer_append_string(page, "result of ");
    view_inline(page, json_member_string(data, "name"), NAME_LIMIT);
    if (json_object_get(data, "reward"))
        buffer_printf(page, ", reward %g", json_member_number(data, "reward", 0));
    write_ending(page, data);
    write_value(page, BODY_INDENT, NULL, json_object_get(data, "text"));
    for (size_t i = 0; i < json_array_size(images); i++)
        write_value(page, BODY_INDENT, "image", json_object_get(json_array_get(images, i), "mime_type"));
}

static void write_step(struct buffer *page, const json_t *data)
{
    const char *type = json_member_string(data, "type");

    buffer_append_string(page, "step ");
    view_inline(page, json_member_string(data, "id"), NAME_LIMIT);
    if (json_member_switch(data, "skipped", false))
        buffer_append_string(page, " was skipped\n");
    else
        buffer_printf(page, " took %.3f s\n", json_number_value(json_object_get(data, "seconds")));
    /* An agent's answer is in its last message already. */
    if (!type || strcmp(type, "agent") != 0)
        write_value(page, BODY_INDENT, "value", json_object_get(data, "value"));
    write_value(page, BODY_INDENT, "error", json_object_get(data, "error"));
}

static void write_scores(struct buffer *page, json_t *scores)
{
    const char *name;
    json_t *score;

    json_object_foreach (scores, name, score) {
        buffer_printf(page, "%*s", BODY_INDENT, "");
        view_inline(page, name, NAME_LIMIT);
        buffer_printf(page, ": %.10g (weight %.10g", json_member_number(score, "score", 0),
                      json_member_number(score, "weight", 0));
        if (json_object_get(score, "penalty"))
            buffer_printf(page, ", penalty %.10g", json_member_number(score, "penalty", 0));
        buffer_printf(page, "%s)\n", json_member_switch(score, "gate", false) ? ", gate" : "");
        if (json_member_string(score, "reason"))
            write_value(page, BODY_INDENT + 2, NULL, json_object_get(score, "reason"));
    }
}

static void write_grade(struct buffer *page, const json_t *data)
{
    const char *state = json_member_string(data, "state");

    buffer_append_string(page,
                         state && strcmp(state, "start") == 0 ? "grader, on the start state" : "grader");
    buffer_append_string(page, json_object_get(data, "check") ? ", for the check " : "");
    view_inline(page, json_member_string(data, "check"), NAME_LIMIT);
    write_ending(page, data);
    write_value(page, BODY_INDENT, NULL, json_object_get(data, "output"));
    write_value(page, BODY_INDENT, "rewards", json_object_get(data, "rewards"));
    write_scores(page, json_object_get(data, "scores"));
    write_value(page, BODY_INDENT, "no verdict", json_object_get(data, "problem"));
}

static void write_network(struct buffer *page, const json_t *data)
{
    json_int_t count = json_integer_value(json_object_get(data, "count"));

    buffer_append_string(page, "network, in step ");
    view_inline(page, json_member_string(data, "phase"), NAME_LIMIT);
    if (count > 1)
        buffer_printf(page, ", %" JSON_INTEGER_FORMAT " times", count);
    buffer_append_string(page, "\n");
    write_value(page, BODY_INDENT, NULL, json_object_get(data, "text"));
}

static void write_cells(struct buffer *page, const char *before, const json_t *cells)
{
    AUTO_FREE char *text = cells ? json_to_string(cells) : NULL;

    buffer_append_string(page, text ? before : "");
    view_inline(page, text, ROW_LIMIT);
}

/* The cells of `row` that `other` does not have. */
static json_t *differing_cells(json_t *row, const json_t *other)
{
    json_t *cells = row ? json_object() : NULL;
    const char *column;
    json_t *cell;

    json_object_foreach (row, column, cell) {
        if (!json_equal(cell, json_object_get(other, column)))
            json_object_set(cells, column, cell);
    }
    return cells;
}

static void write_change(struct buffer *page, const json_t *change)
{
    json_t *old = json_object_get(change, "old");
    json_t *new = json_object_get(change, "new");
    AUTO_JSON json_t *before = differing_cells(old, new);
    AUTO_JSON json_t *after = differing_cells(new, old);

    buffer_printf(page, "%*s", BODY_INDENT, "");
    view_inline(page, json_member_string(change, "op"), NAME_LIMIT);
    buffer_append_string(page, " ");
    view_inline(page, json_member_string(change, "app"), NAME_LIMIT);
    buffer_append_string(page, ".");
    view_inline(page, json_member_string(change, "table"), NAME_LIMIT);
    write_cells(page, " ", old && new ? json_object_get(change, "key") : NULL);
    write_cells(page, ": ", before);
    write_cells(page, before ? " -> " : ": ", after);
    buffer_append_string(page, "\n");
}

static void write_world(struct buffer *page, const json_t *data)
{
    const json_t *changes = json_object_get(data, "changes");
    size_t count = json_array_size(changes);

    buffer_printf(page, "world, %zu row%s changed\n", count, count == 1 ? "" : "s");
    for (size_t i = 0; i < count && i < MOST_ROWS; i++)
        write_change(page, json_array_get(changes, i));
    if (count > MOST_ROWS)
        buffer_printf(page, "%*sand %zu more, which --format json has\n", BODY_INDENT, "", count - MOST_ROWS);
}

void view_events(struct buffer *page, const struct trajectory *trajectory, int64_t started)
{
    for (size_t id = 0; id < trajectory->count; id++) {
        const struct event *event = &trajectory->events[id];
        bool follows_step = id > 0 && event[-1].kind == EVENT_STEP;

        buffer_printf(page, "%s[%.3f s] ", follows_step && event->kind == EVENT_STEP ? "" : "\n",
                      (double)(event->time - started) / 1000);
        if (event->agent) {
            view_inline(page, json_string_value(event->agent), NAME_LIMIT);
            buffer_append_string(page, ": ");
        }
        switch (event->kind) {
        case EVENT_MESSAGE:
        case EVENT_NOTE:
            write_message(page, event);
            break;
        case EVENT_TOOL_RESULT:
            write_tool_result(page, event->data);
            break;
        case EVENT_STEP:
            write_step(page, event->data);
            break;
        case EVENT_NETWORK:
            write_network(page, event->data);
            break;
        case EVENT_WORLD:
            write_world(page, event->data);
            break;
        case EVENT_GRADE:
            write_grade(page, event->data);
            break;
        }
    }
}

void view_episode(struct buffer *page, const struct episode *episode)
{
    write_outcome(page, &episode->outcome);
    view_events(page, &episode->trajectory, episode->outcome.started);
}

void view_outcome_line(struct buffer *page, const struct outcome *outcome, bool with_agent)
{
    AUTO_FREE char *result = outcome->status == STATUS_SCORED ? format_string("reward %.4g", outcome->reward)
                                                              : copy_string(status_name(outcome->status));

    buffer_printf(page, "%s  %-13s %7.2f s  ", outcome->episode, result, outcome->seconds);
    view_inline(page, outcome->task, NAME_LIMIT);
    if (with_agent) {
        buffer_append_string(page, "  by ");
        view_inline(page, outcome->agent, NAME_LIMIT);
    }
    if (outcome->stop != STOP_NONE && outcome->stop != STOP_DONE)
        buffer_printf(page, "  (stop: %s)", stop_name(outcome->stop));
    if (outcome->fault != FAULT_NONE)
        buffer_printf(page, "  (fault: %s)", fault_name(outcome->fault));
    if (outcome->error) {
        buffer_append_string(page, "  ");
        view_inline(page, outcome->error, ERROR_LIMIT);
    }
    buffer_append_string(page, "\n");
}
