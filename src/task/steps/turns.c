/* Lets agents take turns, in order or as the world says, until a condition holds. */
#include <math.h>
#include <string.h>

#include "agent/occasion.h"
#include "base/text.h"
#include "base/toml_json.h"
#include "task/steps/agent.h"
#include "task/turn_points.h"

#define DEFAULT_TURNS 100
#define DEFAULT_MESSAGE "It is your turn."

struct seat {
    const struct step *agent;
    struct buffer unheard; /* What the others have said since its last turn. */
};

struct circle {
    struct play *play;
    const struct step *step;
    const json_t *fields;
    struct seat *seats;
    size_t count;

    uint64_t turns;
    struct seat *speaker; /* Of `last`, or NULL. */
    struct response last;
    bool has_ended; /* As the task meant it to. */
};

static void circle_free(struct circle *circle)
{
    for (size_t i = 0; i < circle->count; i++)
        buffer_free(&circle->seats[i].unheard);
    free(circle->seats);
    cast_response_free(&circle->last);
}

/* An id comes before a role of the same name. */
static struct seat *find_seat(const struct circle *circle, const char *name)
{
    struct seat *by_role = NULL;

    for (struct seat *seat = circle->seats; name && seat < circle->seats + circle->count; seat++) {
        const char *role = seat->agent->agent.role;

        if (strcmp(seat->agent->id, name) == 0)
            return seat;
        if (!by_role && role && strcmp(role, name) == 0)
            by_role = seat;
    }
    return by_role;
}

static struct seat *next_in_order(const struct circle *circle)
{
    bool starts_round = !circle->speaker || circle->speaker == &circle->seats[circle->count - 1];

    return starts_round ? circle->seats : circle->speaker + 1;
}

/* Sets `*seat` to whose turn it is, or to NULL at the end. */
static int choose(const struct circle *circle, struct seat **seat, struct error *err)
{
    const json_t *until = json_object_get(circle->fields, "until");
    const json_t *next = json_object_get(circle->fields, "next");
    const struct scene scene = {circle->turns, json_string_value(circle->last.answer), circle->play->world};
    int holds = until ? occasion_holds(until, &scene, err) : 0;

    if (holds < 0)
        return error_wrap(err, "until");
    *seat = holds || circle->last.has_left ? NULL : next_in_order(circle);
    if (!*seat || !next)
        return 0;

    AUTO_JSON json_t *name = query_cell(circle->play->world, next, err);

    if (!name)
        return error_wrap(err, "next");
    *seat = find_seat(circle, json_string_value(name));
    if (*seat || json_is_null(name))
        return 0;

    AUTO_FREE char *shown = json_to_string(name);

    return error_set(err, ERROR_INPUT,
                     "next gave %.200s, which is neither the id nor the role of one of the agents", shown);
}

static char *write_message(const struct circle *circle, const struct seat *seat)
{
    const char *own = json_member_string(circle->fields, "message");
    const struct stage *stage = circle->play->stage;
    const char *instruction =
        stage && stage->instruction ? stage->instruction : circle->step->agent.instruction;
    bool is_new = !cast_has_spoken(circle->play, seat->agent);
    AUTO_FREE char *opening = copy_trimmed(is_new && instruction ? instruction : "");
    AUTO_FREE char *news = join_paragraphs(opening, buffer_string(&seat->unheard));

    return join_paragraphs(news, own ? own : DEFAULT_MESSAGE);
}

/* Each line is marked, so that no answer can pass for another's, or for the task's own words. */
static void pass_on(struct circle *circle)
{
    AUTO_FREE char *said = cast_relay(circle->last.answer);
    AUTO_BUFFER struct buffer quoted = {0};

    buffer_printf(&quoted, "%s said:", circle->speaker->agent->id);
    for (char *rest = said; rest;)
        buffer_printf(&quoted, "\n> %s", strsep(&rest, "\n"));
    for (struct seat *seat = circle->seats; seat < circle->seats + circle->count; seat++) {
        if (seat != circle->speaker)
            buffer_printf(&seat->unheard, "%s%s", seat->unheard.size > 0 ? "\n\n" : "", quoted.data);
    }
}

/* As `seat` is about to be given its turn. */
static json_t *describe_loop(const struct circle *circle, const struct seat *seat)
{
    json_t *unheard = json_array();

    for (size_t i = 0; i < circle->count; i++)
        json_array_append_new(unheard, json_from_text(buffer_string(&circle->seats[i].unheard)));
    return json_pack("{s:I, s:I, s:o}", "turns", (json_int_t)circle->turns, "seat",
                     (json_int_t)(seat - circle->seats), "unheard", unheard);
}

/* The reverse, which returns that seat. */
static struct seat *restore_loop(struct circle *circle, const json_t *loop)
{
    const json_t *unheard = json_object_get(loop, "unheard");
    size_t seat = (size_t)json_member_number(loop, "seat", 0);

    for (size_t i = 0; i < circle->count && i < json_array_size(unheard); i++)
        buffer_append_string(&circle->seats[i].unheard, json_string_value(json_array_get(unheard, i)));
    circle->turns = (uint64_t)json_member_number(loop, "turns", 0);
    return &circle->seats[seat < circle->count ? seat : 0];
}

static int take_turn(struct circle *circle, struct seat *seat, struct error *err)
{
    const struct step *step = circle->step;
    AUTO_FREE char *text = write_message(circle, seat);
    AUTO_JSON json_t *loop = circle->play->turns ? describe_loop(circle, seat) : NULL;
    const struct cue cue = {step, seat->agent, text, .timeout = isfinite(step->timeout) ? step->timeout : 0,
                            .loop = loop};

    buffer_free(&seat->unheard);
    cast_response_free(&circle->last);
    circle->speaker = seat;
    circle->turns++;
    if (cast_prompt(circle->play, &cue, &circle->last, err) < 0)
        return -1;
    if (json_member_switch(circle->fields, "relay", false))
        pass_on(circle);
    return 0;
}

static int go_round(struct circle *circle, struct error *err)
{
    uint64_t most = (uint64_t)json_member_number(circle->fields, "turns", DEFAULT_TURNS);
    const json_t *resumed = turn_point_loop(circle->play, circle->step);
    struct seat *seat;

    if (resumed && take_turn(circle, restore_loop(circle, resumed), err) < 0)
        return -1;
    for (;;) {
        if (choose(circle, &seat, err) < 0)
            return -1;
        circle->has_ended = !seat;
        /* Without the agents it has still shown that its statements run. */
        if (!seat || circle->play->without_agent || circle->turns == most ||
            (circle->turns > 0 && circle->last.stop != STOP_DONE))
            return 0;
        if (fiber_cancelled())
            return error_set(err, ERROR_CANCELLED, "cancelled");
        fiber_yield();
        if (take_turn(circle, seat, err) < 0)
            return -1;
    }
}

static int run(struct play *play, const struct step *step, struct error *err)
{
    AUTO_JSON json_t *fields = play_fields(play, step, err);
    const struct string_list *ids = &step->agent.others;
    AUTO(circle_free)
    struct circle circle = {play, step, fields, allocate(ids->count * sizeof *circle.seats),
                            .count = ids->count};

    for (size_t i = 0; i < ids->count; i++)
        circle.seats[i].agent = cast_member(play->task, ids->items[i]);

    int result = fields ? go_round(&circle, err) : -1;

    if (result < 0 || play->without_agent)
        return result;
    play_give(play, step,
              json_pack("{s:s?, s:O?, s:s?, s:I, s:b}", "agent",
                        circle.speaker ? circle.speaker->agent->id : NULL, "answer", circle.last.answer,
                        "stop", stop_name(circle.last.stop), "turns", (json_int_t)circle.turns, "ended",
                        circle.has_ended));
    return cast_finish(play, step, err);
}

static int check_next(const struct toml_value *next, struct error *err)
{
    static const struct toml_key keys[] = {
        {"app", toml_read_string, 0, NULL}, {"sql", toml_read_string, 0, NULL}, {0}};
    const char *unused;

    if (next->type == TOML_TABLE && toml_read_table(next, keys, (void *)&unused, err) < 0)
        return -1;
    return toml_get(next, "app") && toml_get(next, "sql")
               ? 0
               : toml_fail(next, err, "must be a table with app and sql");
}

/* They take no placeholders, so that no value is ever read as SQL or as a pattern. */
static int keep_as_written(struct step *step, const struct toml_value *value, struct error *err)
{
    if (!value)
        return 0;

    AUTO_JSON json_t *shared = step->fields;

    step->fields = json_copy(shared);
    return json_object_set_new(step->fields, value->key, toml_to_json(value, err));
}

static int read_step(struct step_reading *reading, struct step *step, struct error *err)
{
    const struct toml_value *agents = toml_get(reading->table, "agents");
    const struct toml_value *until = toml_get(reading->table, "until");
    const struct toml_value *next = toml_get(reading->table, "next");
    bool needs_world = next != NULL;

    harbor_fill_agent(&step->agent, reading->harbor, reading->row, NULL);
    if (agents->count == 0)
        return toml_fail(agents, err, "must name an agent");
    for (size_t i = 0; i < agents->count; i++) {
        if (string_list_has(&step->agent.others, agents->items[i].string))
            return toml_fail(&agents->items[i], err, "is named twice");
        string_list_add(&step->agent.others, agents->items[i].string);
    }
    if ((until && occasion_check(until, &needs_world, err) < 0) || (next && check_next(next, err) < 0) ||
        keep_as_written(step, until, err) < 0 || keep_as_written(step, next, err) < 0)
        return -1;
    return needs_world ? reading_need_world(reading, err) : 0;
}

static const struct step_field fields[] = {
    {"agents", FIELD_STEPS, .required = true, .refers = STEP_AGENT, .doc = "Who plays, in order."},
    {"message", FIELD_TEXT,
     .doc =
         "What begins each turn. An agent's very first message has the task's `instruction.md` before it."},
    {"until", FIELD_OWN,
     .doc = "A [condition](several-agents.md#conditions) that ends it. It is tested before each turn."},
    {"next", FIELD_OWN,
     .doc =
         "`{app, sql}`: a statement that gives the id or the role whose turn it is, or at the end nothing."},
    {"turns", FIELD_COUNT, .doc = "The most turns of all the agents together, by default 100."},
    {"relay", FIELD_FLAG, .doc = "Each agent is told what the others have answered."},
    {0},
};

const struct step_kind turns_kind = {
    .name = "turns",
    .doc = "Lets agents take turns. Its `timeout_sec` is for each turn.",
    .fields = fields,
    .gives = (const char *const[]){"agent", "answer", "stop", "turns", "ended", NULL},
    .meets_world = true,
    .read = read_step,
    .run = run,
    .undo = cast_undo,
    .free = cast_free_step,
};
