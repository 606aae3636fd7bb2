/* The worlds that the explorer offers, and their trials. */
#include "explorer/worlds.h"
#include "scenario.h"
#include "world/session.h"

#define IN_FIBER(function)                                        \
    {                                                             \
#function, run_in_fiber, NULL, NULL, &(struct fiber_test) \
        {                                                         \
            function                                              \
        }                                                         \
    }

struct fiber_test {
    void (*play)(void *unused);
};

static void run_in_fiber(void **state)
{
    fiber_main(((struct fiber_test *)*state)->play, NULL);
}

static void put(const char *path, const char *text)
{
    AUTO_FREE char *folder = copy_bytes(path, (size_t)(strrchr(path, '/') - path));
    struct error err;

    check(make_folders(AT_FDCWD, folder, 0755, &err), &err);
    check(write_file(AT_FDCWD, path, text, strlen(text), 0644, &err), &err);
}

/* Goes to the home folder, and writes a bundle with two worlds there. */
static void write_bundle(void)
{
    assert_int_equal(chdir(settings.home), 0);
    put("shop/apps/tally/schema.sql", "CREATE TABLE marks (id INTEGER PRIMARY KEY, note TEXT);");
    put("shop/apps/tally/tools.lua",
        "tool { name = 'mark', description = 'Mark.', parameters = {{ name = 'count', type = 'integer' }},\n"
        "  run = function(arguments)\n"
        "    for _ = 1, arguments.count do db.insert('marks', { note = 'x' }) end\n"
        "    return 'marked'\n"
        "  end }\n");
    put("shop/worlds/whist/world.toml", "description = 'Not the built-in one.'\n[apps.tally]\n");
    put("shop/worlds/till/world.toml", "description = 'A till.'\n"
                                       "[apps.tally]\n"
                                       "[clock]\n"
                                       "start = 2030-01-02T03:04:05Z\n"
                                       "[roles.guest]\n"
                                       "deny = ['*']\n");
}

static struct offered_worlds *offer(const char *target)
{
    AUTO_STRINGS struct string_list targets = {0};
    struct error err;

    write_bundle();
    if (target)
        string_list_add(&targets, target);
    return checked(offered_worlds_open(&targets, &settings, &identity, &err), &err);
}

static json_t *named(const json_t *list, const char *name)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (strcmp(json_member_string(json_array_get(list, i), "name"), name) == 0)
            return json_array_get(list, i);
    }
    return NULL;
}

static json_t *begin(struct offered_worlds *offered, const char *name)
{
    struct error err;

    return checked(world_trial_begin(offered, name, 0, &err), &err);
}

static json_t *try_call(struct offered_worlds *offered, const json_t *trial, const char *role,
                        const char *tool, int count, struct error *err)
{
    AUTO_JSON json_t *arguments = json_pack("{s:i}", "count", count);

    return world_trial_call(offered, json_member_string(trial, "trial"), role, tool, arguments, err);
}

static json_t *mark(struct offered_worlds *offered, const json_t *trial, const char *role, int count)
{
    struct error err;

    return checked(try_call(offered, trial, role, "tally_mark", count, &err), &err);
}

static void only_offered_names_open(void *unused)
{
    static const char *const refused[] = {"shop", "shop/worlds/till", "tally", "mail+chat", "till:9", ""};
    static const char *const expected[][2] = {
        {"till", "given"}, {"whist", "given"}, {"whist (2)", "built-in"}, {"mail", "app"}};
    struct offered_worlds *offered = offer("shop");
    struct error err;
    AUTO_JSON json_t *list = checked(offered_worlds_list(offered, &err), &err);

    (void)unused;
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        const json_t *entry = named(json_object_get(list, "worlds"), expected[i][0]);
        AUTO_JSON json_t *trial = begin(offered, expected[i][0]);

        assert_string_equal(json_member_string(entry, "source"), expected[i][1]);
        assert_string_equal(json_member_string(entry, "description"),
                            json_member_string(trial, "description"));
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        expect_code(!world_trial_begin(offered, refused[i], 0, &err), &err, ENOENT);
    put("apps/chat/tools.lua", "error('the working folder was read')");
    json_decref(begin(offered, "chat"));
    offered_worlds_close(offered);
}

static void a_bad_target_is_refused(void *unused)
{
    AUTO_STRINGS struct string_list targets = {0};
    struct error err;

    (void)unused;
    string_list_add(&targets, "suport-desk");
    assert_null(offered_worlds_open(&targets, &settings, &identity, &err));
    assert_non_null(strstr(err.message, "did you mean support-desk?"));
}

static void the_newest_stored_version_is_offered(void *unused)
{
    const struct session_spec spec = {
        &settings, &identity, {.reference = "shop/worlds/till"}, .keeps_versions = true};
    struct offered_worlds *offered = offer(NULL);
    struct error err;

    (void)unused;
    for (int i = 0; i < 2; i++) {
        AUTO(world_session_close) struct world_session session = {0};

        check(world_session_open(&session, &spec, &err), &err);
        put("shop/worlds/till/world.toml", "description = 'Second.'\n[apps.tally]\n");
    }
    check(remove_tree(AT_FDCWD, "shop", &err), &err);

    AUTO_JSON json_t *list = checked(offered_worlds_list(offered, &err), &err);
    AUTO_JSON json_t *trial = begin(offered, "till:2");

    assert_null(named(json_object_get(list, "worlds"), "till:1"));
    assert_string_equal(json_member_string(named(json_object_get(list, "worlds"), "till:2"), "source"),
                        "stored");
    assert_string_equal(json_member_string(trial, "description"), "Second.");
    offered_worlds_close(offered);
}

static void calls_obey_roles_and_change_only_their_trial(void *unused)
{
    struct offered_worlds *offered = offer("shop/worlds/till");
    AUTO_JSON json_t *trial = begin(offered, "till");
    AUTO_JSON json_t *other = begin(offered, "till");
    AUTO_JSON json_t *refused = mark(offered, trial, "guest", 1);
    AUTO_JSON json_t *few = mark(offered, trial, NULL, 2);
    AUTO_JSON json_t *many = mark(offered, trial, "default", 300);
    AUTO_JSON json_t *apart = mark(offered, other, NULL, 1);
    const json_t *roles = json_object_get(trial, "roles");
    AUTO_FREE char *card = json_to_string(json_object_get(named(roles, "default"), "card"));
    struct error err;

    (void)unused;
    assert_non_null(named(json_object_get(named(roles, "default"), "tools"), "tally_mark"));
    assert_int_equal(json_array_size(json_object_get(named(roles, "guest"), "tools")), 0);
    assert_non_null(strstr(card, "\"environment_name\":\"tally\""));
    assert_null(strstr(card, ":\"/"));

    assert_true(json_is_true(json_object_get(refused, "is_error")));
    assert_int_equal(json_array_size(json_object_get(refused, "changes")), 0);
    assert_true(json_is_false(json_object_get(few, "is_error")));
    assert_string_equal(json_member_string(few, "text"), "marked");
    assert_string_equal(json_member_string(few, "clock"), "2030-01-02T03:04:05Z");
    assert_string_equal(json_member_string(json_array_get(json_object_get(few, "changes"), 1), "op"),
                        "insert");
    assert_int_equal(json_array_size(json_object_get(many, "changes")), 200);
    assert_int_equal(json_integer_value(json_object_get(many, "more_changes")), 102);
    assert_int_equal(json_array_size(json_object_get(apart, "changes")), 1);

    assert_null(try_call(offered, trial, "gest", "tally_mark", 1, &err));
    assert_non_null(strstr(err.message, "guest"));
    offered_worlds_close(offered);
}

static void the_trial_that_was_idle_longest_makes_room(void *unused)
{
    struct offered_worlds *offered = offer("shop/worlds/till");
    AUTO_JSON json_t *first = begin(offered, "till");
    AUTO_JSON json_t *second = begin(offered, "till");
    struct error err;

    (void)unused;
    json_decref(mark(offered, first, NULL, 1));
    for (int i = 0; i < 7; i++)
        json_decref(begin(offered, "till"));
    json_decref(mark(offered, first, NULL, 1));
    expect_code(!try_call(offered, second, NULL, "tally_mark", 1, &err), &err, ENOENT);
    assert_non_null(strstr(err.message, "start again"));
    offered_worlds_close(offered);
}

static void trials_with_sandboxes_live_side_by_side(void *unused)
{
    (void)unused;
    write_bundle();
    put("camera/tools.py",
        "from rollcage import content, tool\n"
        "@tool\n"
        "def snap(count: int):\n"
        "    'Take a picture.'\n"
        "    return content([{'type': 'image', 'data': 'cG5n', 'mimeType': 'image/png'}])\n");

    struct offered_worlds *offered = offer("camera");
    AUTO_JSON json_t *trials = json_pack("[o, o]", begin(offered, "camera"), begin(offered, "camera"));
    struct error err;

    for (size_t i = 0; i < json_array_size(trials); i++) {
        AUTO_JSON json_t *answer =
            checked(try_call(offered, json_array_get(trials, i), NULL, "camera_snap", 1, &err), &err);
        AUTO_FREE char *images = json_to_string(json_object_get(answer, "images"));

        assert_string_equal(images, "[{\"mime_type\":\"image/png\",\"base64\":\"cG5n\"}]");
    }
    offered_worlds_close(offered);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FIBER(only_offered_names_open),
        IN_FIBER(a_bad_target_is_refused),
        IN_FIBER(the_newest_stored_version_is_offered),
        IN_FIBER(calls_obey_roles_and_change_only_their_trial),
        IN_FIBER(the_trial_that_was_idle_longest_makes_room),
        IN_FIBER(trials_with_sandboxes_live_side_by_side),
    };

    return PLAY_ALL(tests);
}
