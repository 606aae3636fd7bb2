#include "audit/world/course.h"

#include "audit/mutant.h"
#include "audit/script.h"
#include "audit/world/effects.h"
#include "base/text.h"
#include "world/profile.h"

/* One watched episode. */
struct tour {
    struct course *course; /* NULL if it only looks at the end. */
    const json_t *profiles;
    json_t *script;
    uint64_t logged; /* Before the agent began. */
    json_t *log;     /* Since then. */
    json_t *data;    /* Of the outside servers, at the end. */
    json_t *changes; /* NULL unless it passed. */
    bool failed;
    struct error failure;
};

#define AUTO_TOUR AUTO(tour_free)

static void tour_free(struct tour *tour)
{
    json_decref(tour->script);
    json_decref(tour->log);
    json_decref(tour->data);
    json_decref(tour->changes);
}

static int look_at_start(struct tour *tour, struct world *world, struct error *err)
{
    struct course *course = tour->course;
    AUTO_JSON json_t *log = world_log_after(world, 0, err);

    tour->logged = json_array_size(log);
    if (!log || course->start)
        return log ? 0 : -1;
    tour->profiles = course->profiles = world_profiles(world);
    course->has_servers = world_has_outside_apps(world);
    course->start = world_fork(world, err);
    course->start_data = course->start ? world_outside_data(world, course->profiles, err) : NULL;
    return course->start_data ? 0 : -1;
}

static int look_at_end(struct tour *tour, struct world *world, struct error *err)
{
    json_decref(tour->data);
    json_decref(take_pointer(&tour->log));
    tour->data = world_outside_data(world, tour->profiles, err);
    if (tour->data && tour->course)
        tour->log = world_log_after(world, tour->logged, err);
    return tour->data && (tour->log || !tour->course) ? 0 : -1;
}

static void see(void *context, const struct sight *sight)
{
    struct tour *tour = context;

    if (tour->failed || !sight->world)
        return;
    if (sight->moment == BEFORE_STEP && tour->course && sight->step == tour->course->audit->lead)
        tour->failed = look_at_start(tour, sight->world, &tour->failure) < 0;
    if (sight->moment == AFTER_SCORING)
        tour->failed = look_at_end(tour, sight->world, &tour->failure) < 0;
}

const json_t *episode_changes(const struct episode *episode)
{
    for (size_t i = episode->trajectory.count; i > 0; i--) {
        if (episode->trajectory.events[i - 1].kind == EVENT_WORLD)
            return json_object_get(episode->trajectory.events[i - 1].data, "changes");
    }
    return NULL;
}

static int play_watched(const struct course *course, struct tour *tour, struct attempt *attempt,
                        struct error *err)
{
    attempt->watcher = (struct watcher){see, tour};
    if (attempt_play(course->audit, attempt, err) < 0)
        return -1;
    if (tour->failed) {
        *err = tour->failure;
        return -1;
    }
    if (!attempt_earns_all(course->audit, attempt))
        return 0;
    tour->changes = json_array();
    json_array_extend(tour->changes, (json_t *)episode_changes(&attempt->episode));
    outside_data_compare(tour->changes, course->start_data, tour->data);
    return 0;
}

int course_play(const struct course *course, json_t *script, size_t position, struct attempt *attempt,
                json_t **changes, struct error *err)
{
    AUTO_TOUR struct tour tour = {.profiles = course->profiles};
    char name[] = "reference";
    const struct episode_checkpoint origin = {.episode = name,
                                              .live_world = course->steps[position].stand.world};

    tour.script = script_slice(script, course->can_fork ? position : 0, SIZE_MAX);
    *attempt = (struct attempt){tour.script, &course->audit->hurried, .may_fork = !course->has_servers,
                                .origin = course->can_fork ? &origin : NULL};

    int result = play_watched(course, &tour, attempt, err);

    attempt->script = script;
    attempt->origin = NULL;
    attempt->watcher = (struct watcher){0};
    *changes = take_pointer(&tour.changes);
    return result;
}

/* Takes over `script`. If that passes, it takes the place of `best`. Returns 1 then, 0 or -1. */
static int try_script(struct course *course, json_t *script, struct tour *best, struct error *err)
{
    AUTO_TOUR struct tour tour = {course, course->profiles, script, .logged = 0};
    AUTO_ATTEMPT struct attempt attempt = {.script = script};

    if (play_watched(course, &tour, &attempt, err) < 0)
        return -1;
    if (!tour.changes || !tour.log || !course->start)
        return 0;

    struct tour earlier = *best;

    *best = tour;
    tour = earlier;
    return 1;
}

static bool has_source(const json_t *entry, const char *const *sources)
{
    return text_is_among(json_member_string(entry, "source"), sources);
}

static bool is_leads_call(const struct course *course, const json_t *entry)
{
    const char *role = json_member_string(entry, "role");

    return role && strcmp(role, course->audit->lead->agent.role) == 0 && json_object_get(entry, "source") &&
           !has_source(entry, (const char *[]){SOURCE_TRIGGER, "step", NULL});
}

/* A line of the script made it, and no command in the sandbox. */
static bool is_direct(const json_t *entry)
{
    return has_source(entry, (const char *[]){"agent", NULL});
}

/* For each line of its script, the entry of that call or null. */
static json_t *match_lines(const struct course *course, const struct tour *tour)
{
    json_t *entries = json_array();
    size_t next = 0;
    size_t index;
    json_t *line;

    json_array_foreach (tour->script, index, line) {
        json_t *entry;

        while ((entry = json_array_get(tour->log, next)) &&
               !(is_leads_call(course, entry) && is_direct(entry)))
            next++;

        bool is_its = entry && json_equal(json_object_get(entry, "name"), json_object_get(line, "tool"));

        json_array_append(entries, is_its ? entry : json_null());
        next += is_its;
    }
    return entries;
}

/* The files that the reference wrote, then its calls of the world. NULL if its lines are those calls already.
 */
static json_t *recite(const struct course *course, const struct tour *tour)
{
    const struct scene_files *outputs = &course->audit->scene.outputs;
    AUTO_JSON json_t *script = json_array();
    bool is_needed = false;
    size_t index;
    json_t *entry;

    for (const struct scene_file *file = outputs->items; file < outputs->items + outputs->count; file++) {
        if (file_state_is_whole(&file->after))
            json_array_append_new(script, line_write(file->path, buffer_string(&file->after.content),
                                                     file->after.content.size));
    }
    json_array_foreach (tour->log, index, entry) {
        json_t *arguments = json_object_get(entry, "arguments");

        if (!is_leads_call(course, entry) || json_object_get(entry, "error") || !json_is_object(arguments))
            continue;
        is_needed |= !is_direct(entry);
        json_array_append_new(script, line_call(json_member_string(entry, "name"), json_incref(arguments)));
    }
    if (script_answer(tour->script))
        json_array_append_new(script, line_answer(script_answer(tour->script)));
    return is_needed ? take_pointer(&script) : NULL;
}

static bool is_action(const struct course *course, const json_t *entry, const json_t *changes)
{
    const char *app = json_member_string(entry, "app");

    if (!app || json_object_get(entry, "error"))
        return false;
    if (profiles_say(course->profiles, app, "outside"))
        return !listing_is_read_only(json_object_get(course->tools, json_member_string(entry, "name")));
    return json_array_size(changes) > 0;
}

static json_t *changes_of(const struct course *course, const json_t *entry)
{
    AUTO_JSON json_t *changes = entry_effects(entry);

    return effects_sift(course->profiles, changes, (struct sieve){0});
}

/* The clock's tools stay, since waiting lets things happen. */
static json_t *without_reads(const struct course *course, const struct tour *tour)
{
    AUTO_JSON json_t *entries = match_lines(course, tour);
    json_t *script = json_array();
    size_t index;
    json_t *entry;

    json_array_foreach (entries, index, entry) {
        AUTO_JSON json_t *changes = changes_of(course, entry);

        if (!json_object_get(entry, "app") || is_action(course, entry, changes))
            json_array_append(script, json_array_get(tour->script, index));
    }
    return script;
}

/* Outside servers are left out, so that forks stay cheap. */
static int repeat_entry(const struct course *course, struct world *world, const json_t *entry,
                        struct error *err)
{
    const char *kind = json_member_string(entry, "kind");
    const char *name = json_member_string(entry, "name");
    const char *app = json_member_string(entry, "app");
    json_t *arguments = json_object_get(entry, "arguments");
    AUTO_WORLD_REPLY struct reply reply = {0};

    if (strcmp(kind, "control") == 0) {
        AUTO_JSON json_t *result = world_control(world, name, arguments, err);

        return result || err->kind == ERROR_INPUT ? 0 : -1;
    }
    if (strcmp(kind, "call") != 0 || has_source(entry, (const char *[]){SOURCE_TRIGGER, NULL}) ||
        (app && profiles_say(course->profiles, app, "outside")))
        return 0;
    return world_call(world,
                      &(struct call){json_member_string(entry, "role"), json_member_string(entry, "user"),
                                     name, arguments, json_member_string(entry, "source")},
                      &reply, err);
}

static void describe_step(struct course *course, size_t position, const json_t *entry)
{
    struct course_step *step = &course->steps[position];
    const json_t *line = json_array_get(course->script, position);

    step->changes = changes_of(course, entry);
    step->is_action = is_action(course, entry, step->changes);
    if (!json_object_get(entry, "app"))
        return;
    step->tool = json_member_string(line, "tool");
    step->app = profiles_app_of(course->profiles, step->tool);
    step->arguments = json_object_get(line, "arguments");
}

/* The index in the log of the first entry that does not come before a line. */
static size_t first_entry_of(const struct course *course, const struct tour *tour, const json_t *entries,
                             size_t position)
{
    size_t next = json_array_size(tour->log);

    while (position < course->end && json_is_null(json_array_get(entries, position)))
        position++;
    if (position < course->end)
        return (size_t)json_member_number(json_array_get(entries, position), "number", 0) - tour->logged - 1;
    while (next > 0 && !is_leads_call(course, json_array_get(tour->log, next - 1)))
        next--;
    return next;
}

static int lay_steps(struct course *course, const struct tour *tour, struct error *err)
{
    AUTO_JSON json_t *entries = match_lines(course, tour);
    struct stand last = {course->start, tour->logged,   course->profiles, course->audit->lead->agent.role,
                         course->start, course->script, .position = 0};
    size_t next = 0;

    course->end = json_array_size(course->script) - (script_answer(course->script) ? 1 : 0);
    course->steps = allocate((course->end + 1) * sizeof *course->steps);
    for (size_t position = 0; position <= course->end; position++) {
        struct stand *stand = &course->steps[position].stand;

        *stand = last;
        stand->position = position;
        stand->world = world_fork(last.world, err);
        if (!stand->world)
            return -1;
        for (size_t end = first_entry_of(course, tour, entries, position); next < end; next++) {
            if (repeat_entry(course, stand->world, json_array_get(tour->log, next), err) < 0)
                return -1;
        }

        AUTO_JSON json_t *added = world_log_after(stand->world, last.logged, err);

        if (!added)
            return -1;
        stand->logged += json_array_size(added);
        describe_step(course, position, position < course->end ? json_array_get(entries, position) : NULL);
        last = *stand;
    }
    return 0;
}

struct caller course_caller(const struct course *course, const char *tool)
{
    const char *app = profiles_app_of(course->profiles, tool);

    if (!json_object_get(course->examples, app))
        json_object_set_new(course->examples, app, json_object());
    return (struct caller){&course->stock, app, tool,
                           json_object_get(json_object_get(course->tools, tool), "inputSchema"),
                           json_object_get(course->examples, app)};
}

/* `whole` has the reads, whose replies and arguments show what the tools take. */
static int take_stock(struct course *course, const json_t *whole, const json_t *data, struct error *err)
{
    const char *app;
    size_t index;
    json_t *entry;

    if (stock_add_world(&course->stock, course->steps[course->end].stand.world, course->profiles,
                        course->changes, err) < 0)
        return -1;
    json_object_foreach ((json_t *)data, app, entry)
        stock_add_json(&course->stock, app, entry, false);
    json_array_foreach (whole, index, entry) {
        app = json_member_string(entry, "app");
        if (!app || !is_leads_call(course, entry) || json_object_get(entry, "error"))
            continue;

        struct caller caller = course_caller(course, json_member_string(entry, "name"));

        stock_add_json(&course->stock, app, json_object_get(entry, "result"), true);
        values_learn(&caller, json_object_get(entry, "arguments"));
    }
    stock_finish(&course->stock);
    return 0;
}

static int check_forks(struct course *course, struct error *err)
{
    const struct task *task = course->audit->task;
    AUTO_ATTEMPT struct attempt attempt = {0};
    AUTO_JSON json_t *changes = NULL;

    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (step != course->audit->lead && step->type != STEP_WORLD && step->type != STEP_GRADE)
            return 0;
    }
    course->can_fork = !course->has_servers;
    if (course->can_fork && course_play(course, course->script, course->end, &attempt, &changes, err) < 0)
        return -1;
    course->can_fork = changes != NULL;
    return 0;
}

static void ignore_noise(struct course *course, const json_t *earlier)
{
    AUTO_STRINGS struct string_list names = {0};

    effects_ignore_noise(course->profiles, earlier, course->changes, &names);
    for (size_t i = 0; i < names.count; i++)
        audit_report_note(
            course->audit->report, probe_rows[PROBE_CHANGED_ARGUMENT].name,
            "the %s differs each time that the reference is played, so changes to it are not seen",
            names.items[i]);
}

static void list_tools(struct course *course)
{
    AUTO_JSON json_t *listings = world_tools(course->start, NULL);
    size_t index;
    json_t *listing;

    json_array_foreach (listings, index, listing)
        json_object_set(course->tools, json_member_string(listing, "name"), listing);
}

/* Gives the best script's tour, and the log and the changes of the reference's own. */
static int choose_script(struct course *course, struct tour *best, json_t **first, struct error *err)
{
    struct audit *audit = course->audit;
    int passes = try_script(course, json_incref(audit->reference.script), best, err);

    if (passes == 0)
        audit_miss(audit, PROBE_REFERENCE,
                   "the reference's calls did not pass once more, so they were not mutated");
    if (passes <= 0)
        return passes;
    list_tools(course);
    *first = json_pack("{s:O, s:O}", "log", best->log, "changes", best->changes);

    json_t *recital = recite(course, best);

    passes = recital ? try_script(course, recital, best, err) : 1;
    if (passes == 0)
        audit_miss(
            audit, PROBE_DROPPED_ACTION,
            "the calls that the reference's commands make of the world do not pass by themselves, so none "
            "was dropped or changed");
    if (passes < 0)
        return -1;

    AUTO_JSON json_t *lean = without_reads(course, best);
    bool is_worth_playing = course->has_servers || json_array_size(lean) < json_array_size(best->script);

    return is_worth_playing && try_script(course, take_pointer(&lean), best, err) < 0 ? -1 : 1;
}

int course_chart(struct course *course, struct audit *audit, struct error *err)
{
    AUTO_TOUR struct tour best = {0};
    AUTO_JSON json_t *first = NULL;

    *course = (struct course){.audit = audit, .tools = json_object(), .examples = json_object()};

    int found = choose_script(course, &best, &first, err);

    if (found <= 0)
        return found;
    course->script = json_incref(best.script);
    course->changes = json_incref(best.changes);
    if (course->has_servers)
        ignore_noise(course, json_object_get(first, "changes"));
    if (lay_steps(course, &best, err) < 0 ||
        take_stock(course, json_object_get(first, "log"), best.data, err) < 0)
        return -1;
    return check_forks(course, err) < 0 ? -1 : 1;
}

void course_free(struct course *course)
{
    for (size_t i = 0; course->steps && i <= course->end; i++) {
        stand_rest(&course->steps[i].stand);
        world_free(course->steps[i].stand.world);
        json_decref(course->steps[i].changes);
    }
    free(course->steps);
    world_free(course->start);
    stock_free(&course->stock);
    json_decref(course->profiles);
    json_decref(course->tools);
    json_decref(course->script);
    json_decref(course->changes);
    json_decref(course->examples);
    json_decref(course->start_data);
}
