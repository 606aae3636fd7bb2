#include "task/waivers.h"

#include "base/text.h"
#include "base/toml_json.h"

struct waiver {
    const char *finding;
    const char *reason;
    const char *tasks;
};

static const struct toml_key keys[] = {
    {"finding", toml_read_string, offsetof(struct waiver, finding), NULL},
    {"reason", toml_read_string, offsetof(struct waiver, reason), NULL},
    {"tasks", toml_read_string, offsetof(struct waiver, tasks), NULL},
    {0},
};

static int check_waiver(const struct toml_value *table, struct error *err)
{
    struct waiver waiver = {.reason = ""};

    if (toml_read_table(table, keys, &waiver, err) < 0)
        return -1;

    AUTO_FREE char *reason = copy_trimmed(waiver.reason);

    if (!waiver.finding)
        return toml_fail(table, err, "needs `finding`, the id that the audit printed");
    return *reason ? 0 : toml_fail(table, err, "needs a `reason` why the finding does no harm");
}

int waivers_read(const struct toml_value *value, void *field, struct error *err)
{
    if (toml_expect(value, TOML_ARRAY, "an array of tables, written [[rollcage.waiver]]", err) < 0)
        return -1;
    for (size_t i = 0; i < value->count; i++) {
        if (check_waiver(&value->items[i], err) < 0)
            return -1;
    }
    *(const struct toml_value **)field = value;
    return 0;
}

json_t *waivers_to_json(const struct toml_value *array)
{
    struct error cannot_fail;

    return array ? toml_to_json(array, &cannot_fail) : NULL;
}
