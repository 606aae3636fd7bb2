/* How stored audits are read back, and when they go. */
#include "audit/stored.h"
#include "base/id.h"
#include "scenario.h"

static void store(struct catalog *catalog, const char *reports, uint64_t padding)
{
    const struct string_list none = {0};
    AUTO(audit_record_free) struct audit_record record = {&none, &none, clock_now(), .size = padding};
    AUTO_JSON json_t *list = json_loads(reports, 0, NULL);
    struct error err;

    for (size_t i = 0; i < json_array_size(list); i++)
        audit_record_add(&record, json_array_get(list, i));
    check(audits_store(catalog, &record, &err), &err);
}

/* Gives how many there are. */
static json_int_t find_newest(struct catalog *catalog, char id[ID_SIZE])
{
    struct error err;
    AUTO_JSON json_t *list = checked(audits_list(catalog, 0, 1, &err), &err);

    memcpy(id, json_member_string(json_array_get(json_object_get(list, "audits"), 0), "audit"), ID_SIZE);
    return json_integer_value(json_object_get(list, "total"));
}

static void expect_tasks(struct catalog *catalog, const char *id, bool flawed_only, uint64_t offset,
                         uint64_t limit, const char *expected)
{
    struct error err;
    AUTO_JSON json_t *page = checked(audits_read(catalog, id, flawed_only, offset, limit, &err), &err);
    const json_t *reports = json_object_get(page, "reports");
    AUTO_BUFFER struct buffer names = {0};

    for (size_t i = 0; i < json_array_size(reports); i++)
        buffer_append_string(&names, json_member_string(json_array_get(reports, i), "task"));
    buffer_printf(&names, " of %lld", json_integer_value(json_object_get(page, "total")));
    assert_string_equal(buffer_string(&names), expected);
}

static void flawed_tasks_come_first_and_replays_name_their_folder(void **state)
{
    struct error err;
    struct catalog *catalog = checked(catalog_open(settings.home, &err), &err);
    AUTO_FREE char *home = realpath(settings.home, NULL);
    AUTO_FREE char *replay = format_string("cd '%s/my tasks' && rollcage run c", home);
    char id[ID_SIZE];

    (void)state;
    assert_true(chdir(home) == 0 && mkdir("my tasks", 0700) == 0 && chdir("my tasks") == 0);
    store(catalog,
          "[{\"task\": \"a\", \"sound\": true}, {\"task\": \"d\", \"sound\": false, \"findings\": [{}, {}]},"
          " {\"task\": \"b\", \"sound\": null},"
          " {\"task\": \"c\", \"sound\": false, \"findings\": [{\"replay\": \"rollcage run c\"}]}]",
          0);
    find_newest(catalog, id);
    expect_tasks(catalog, id, false, 0, UINT64_MAX, "cdba of 4");
    expect_tasks(catalog, id, false, 1, 2, "db of 4");
    expect_tasks(catalog, id, true, 0, 9, "cd of 2");
    expect_tasks(catalog, id, false, UINT64_MAX, 9, " of 4");

    AUTO_JSON json_t *page = checked(audits_read(catalog, id, true, 0, 1, &err), &err);
    const char *command = NULL;
    int counts[5] = {0};

    json_unpack(page, "{s:{s:i, s:i, s:i, s:i, s:i}, s:[{s:[{s:s}]}]}", "audit", "tasks", &counts[0], "sound",
                &counts[1], "flawed", &counts[2], "unknown", &counts[3], "findings", &counts[4], "reports",
                "findings", "replay", &command);
    assert_memory_equal(counts, ((int[]){4, 1, 2, 1, 3}), sizeof counts);
    assert_string_equal(command, replay);
    catalog_close(catalog);
}

static void the_oldest_audits_go_by_count_and_by_size(void **state)
{
    static const char one[] = "[{\"task\": \"a\", \"sound\": true}]";
    struct error err;
    struct catalog *catalog = checked(catalog_open(settings.home, &err), &err);
    char first[ID_SIZE];
    char last[ID_SIZE];

    (void)state;
    check(catalog_execute(catalog, "PRAGMA synchronous = OFF", &err), &err);
    store(catalog, one, 0);
    find_newest(catalog, first);
    for (int i = 0; i < 200; i++)
        store(catalog, one, 0);
    assert_int_equal(find_newest(catalog, last), 200);
    expect_code(!audits_read(catalog, first, false, 0, 1, &err), &err, ENOENT);

    store(catalog, "[{\"task\": \"z\", \"sound\": true}]", 300 * MIB);
    assert_int_equal(find_newest(catalog, last), 1);
    expect_tasks(catalog, last, false, 0, 9, "z of 1");

    sqlite3_stmt *row = catalog_query(catalog, &err, "SELECT count(*) FROM audit_reports", "");

    check(catalog_step(catalog, row, &err), &err);
    assert_int_equal(sqlite3_column_int(row, 0), 1);
    catalog_close(catalog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flawed_tasks_come_first_and_replays_name_their_folder),
        cmocka_unit_test(the_oldest_audits_go_by_count_and_by_size),
    };

    return PLAY_ALL(tests);
}
