/* Runs, episodes and audits. */
#include <math.h>
#include <string.h>

#include "api/explorer/routes.h"
#include "base/fiber.h"
#include "explorer/questions.h"
#include "rollout/live/live.h"

#define USUAL_PAGE 50
#define LARGEST_PAGE 500

struct writing {
    json_t *answer;
    struct buffer text;
};

/* Offloaded, since a trajectory can be large. */
static int write_answer(void *argument, struct error *err)
{
    struct writing *writing = argument;

    (void)err;
    json_write(&writing->text, writing->answer);
    json_decref(writing->answer);
    return 0;
}

/* Takes over `answer`, which is NULL after a failure. */
static int send_records(struct call *call, json_t *answer, struct error *err)
{
    struct writing writing = {.answer = answer};

    if (!answer)
        return -1;
    fiber_offload(write_answer, &writing, err);
    http_add_header(call->http, "Cache-Control", "no-store");
    http_answer(call->http, 200, "application/json", writing.text.data, writing.text.size);
    buffer_free(&writing.text);
    return 0;
}

static int ask(struct call *call, explorer_question *question, const void *argument, struct error *err)
{
    return send_records(call, explorer_ask(call->api->explorer, question, argument, err), err);
}

static uint64_t count_in(const struct call *call, const char *name, double otherwise)
{
    return (uint64_t)json_member_number(call->input, name, otherwise);
}

static struct page page_in(const struct call *call)
{
    return (struct page){count_in(call, "offset", 0), count_in(call, "limit", USUAL_PAGE)};
}

static struct episode_filter filter_in(const struct call *call)
{
    const json_t *input = call->input;

    return (struct episode_filter){
        .run = json_member_string(input, "run"),
        .task = json_member_string(input, "task"),
        .group = json_member_string(input, "group"),
        .status = json_member_string(input, "status"),
        .stop = json_member_string(input, "stop"),
        .fault = json_member_string(input, "fault"),
        .flag = json_member_string(input, "flag"),
        .search = json_member_string(input, "search"),
        .agent = json_member_number(input, "agent", NAN),
        .policy = json_member_number(input, "policy", NAN),
        .least_reward = json_member_number(input, "least", NAN),
        .most_reward = json_member_number(input, "most", NAN),
        .latest_only = json_member_switch(input, "latest", false),
        .order = json_member_string(input, "order"),
        .page = page_in(call),
        .episode = call->path[0],
    };
}

static int list_runs(struct call *call, struct error *err)
{
    const struct page page = page_in(call);

    return ask(call, ask_runs, &page, err);
}

static int get_run(struct call *call, struct error *err)
{
    return ask(call, ask_run, call->path[0], err);
}

static int get_live_run(struct call *call, struct error *err)
{
    return send_records(call, live_read_run(call->api->settings->home, call->path[0], err), err);
}

static int compare_runs(struct call *call, struct error *err)
{
    const struct pair_of_runs pair = {
        .runs = {json_member_string(call->input, "a"), json_member_string(call->input, "b")},
        .agents = {count_in(call, "agent_a", 0), count_in(call, "agent_b", 0)},
        .page = page_in(call),
    };

    return ask(call, ask_comparison, &pair, err);
}

static int list_episodes(struct call *call, struct error *err)
{
    const struct episode_filter filter = filter_in(call);

    return ask(call, ask_episodes, &filter, err);
}

static int get_place(struct call *call, struct error *err)
{
    const struct episode_filter filter = filter_in(call);

    return ask(call, ask_place, &filter, err);
}

/* NULL unless it is in flight, and its run answers. */
static json_t *read_in_flight(const struct call *call, const char *run, const char *episode)
{
    struct error ignored;
    AUTO_JSON json_t *live = live_read_episode(call->api->settings->home, run, episode,
                                               count_in(call, "first_event", 0), &ignored);

    return json_object_set_new(live, "run", json_from_text(run)) == 0 ? take_pointer(&live) : NULL;
}

static json_t *find_in_flight(const struct call *call)
{
    struct error ignored;
    AUTO_JSON json_t *answer = explorer_ask(call->api->explorer, ask_live_runs, NULL, &ignored);
    const json_t *ids = json_object_get(answer, "runs");
    AUTO_STRINGS struct string_list runs = {0};
    struct live_place place;

    for (size_t i = 0; i < json_array_size(ids); i++)
        string_list_add(&runs, json_string_value(json_array_get(ids, i)));
    if (live_find_episode(call->api->settings->home, &runs, call->path[0], &place, &ignored) <= 0)
        return NULL;
    return read_in_flight(call, place.run, place.episode);
}

/* An episode is in flight until it is in the journal, so one that ends meanwhile is found at the last. */
static int get_episode(struct call *call, struct error *err)
{
    const char *run = json_member_string(call->input, "run");
    json_t *answer = explorer_ask(call->api->explorer, ask_episode, call->path[0], err);

    if (answer || err->code != ENOENT)
        return send_records(call, answer, err);
    answer = run ? read_in_flight(call, run, call->path[0]) : find_in_flight(call);
    return answer ? send_records(call, answer, err) : ask(call, ask_episode, call->path[0], err);
}

static int get_relatives(struct call *call, struct error *err)
{
    return ask(call, ask_relatives, call->path[0], err);
}

static int list_audits(struct call *call, struct error *err)
{
    const struct page page = page_in(call);

    return ask(call, ask_audits, &page, err);
}

static int get_audit(struct call *call, struct error *err)
{
    const struct audit_page wanted = {call->path[0], page_in(call)};

    return ask(call, ask_audit, &wanted, err);
}

static const struct field page_fields[] = {
    {"offset", FIELD_INTEGER, .most = FIELD_LARGEST},
    {"limit", FIELD_INTEGER, .least = 1, .most = LARGEST_PAGE},
    {0},
};

static const struct field filter_fields[] = {
    {"run", .type = FIELD_TEXT},
    {"task", .type = FIELD_TEXT},
    {"group", .type = FIELD_TEXT},
    {"status", FIELD_TEXT, .choices = "scored|unscored|error|cancelled"},
    {"stop", FIELD_TEXT, .choices = "done|timeout|max_turns|max_tokens|crash|out_of_memory"},
    {"fault", FIELD_TEXT, .choices = "any|agent|task|model|infra"},
    {"flag", .type = FIELD_TEXT},
    {"search", .type = FIELD_TEXT},
    {"agent", .type = FIELD_INTEGER},
    {"policy", .type = FIELD_INTEGER},
    {"least", FIELD_NUMBER, .least = -INFINITY},
    {"most", FIELD_NUMBER, .least = -INFINITY},
    {"latest", .type = FIELD_SWITCH},
    {"order", FIELD_TEXT, .choices = EPISODE_ORDERS},
    {.more = page_fields},
};

static const struct field pair_fields[] = {
    {"a", FIELD_TEXT, .required = true},
    {"b", FIELD_TEXT, .required = true},
    {"agent_a", FIELD_INTEGER, .most = FIELD_LARGEST},
    {"agent_b", FIELD_INTEGER, .most = FIELD_LARGEST},
    {.more = page_fields},
};

static const struct field episode_fields[] = {
    {"run", .type = FIELD_TEXT},
    {"first_event", FIELD_INTEGER, .most = FIELD_LARGEST},
    {0},
};

const struct route record_routes[] = {
    {"GET", "/explorer/runs", "explorer_runs", .input = page_fields, .run = list_runs},
    {"GET", "/explorer/runs/{id}", "explorer_run", .run = get_run},
    {"GET", "/explorer/runs/{id}/live", "explorer_live_run", .run = get_live_run},
    {"GET", "/explorer/comparison", "explorer_comparison", .input = pair_fields, .run = compare_runs},
    {"GET", "/explorer/episodes", "explorer_episodes", .input = filter_fields, .run = list_episodes},
    {"GET", "/explorer/episodes/{id}", "explorer_episode", .input = episode_fields, .run = get_episode},
    {"GET", "/explorer/episodes/{id}/place", "explorer_place", .input = filter_fields, .run = get_place},
    {"GET", "/explorer/episodes/{id}/relatives", "explorer_relatives", .run = get_relatives},
    {"GET", "/explorer/audits", "explorer_audits", .input = page_fields, .run = list_audits},
    {"GET", "/explorer/audits/{id}", "explorer_audit", .input = page_fields, .run = get_audit},
    {0},
};
