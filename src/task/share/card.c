#include "task/share/card.h"

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/toml_keys.h"

#define FORMAT_VERSION 1
#define LONGEST_TEXT 4096
#define MOST_BASELINES 256

struct written_baseline {
    const char *agent;
    const char *model;
    const char *note;
    double reward;
    uint64_t tasks;
    uint64_t scored;
    uint64_t attempted;
};

struct written_card {
    const char *name;
    const char *version;
    const char *description;
    const char *license;
    struct string_list exclude;
    json_t *baselines;
};

static int read_short_text(const struct toml_value *value, void *field, struct error *err)
{
    if (toml_read_string(value, field, err) < 0)
        return -1;
    return strlen(value->string) <= LONGEST_TEXT ? 0
                                                 : toml_fail(value, err, "may have %d bytes", LONGEST_TEXT);
}

static int read_card_format(const struct toml_value *value, void *field, struct error *err)
{
    (void)field;
    if (value->type != TOML_INTEGER || value->integer != FORMAT_VERSION)
        return toml_fail(value, err, "this release reads format %d; a later one needs a later Rollcage",
                         FORMAT_VERSION);
    return 0;
}

static json_t *count_if_given(uint64_t count)
{
    return count > 0 ? json_integer((json_int_t)count) : NULL;
}

static int read_baseline(const struct toml_value *table, json_t *baselines, struct error *err)
{
    static const struct toml_key keys[] = {
        {"agent", read_short_text, offsetof(struct written_baseline, agent), NULL},
        {"model", read_short_text, offsetof(struct written_baseline, model), NULL},
        {"note", read_short_text, offsetof(struct written_baseline, note), NULL},
        {"reward", toml_read_number, offsetof(struct written_baseline, reward), NULL},
        {"tasks", toml_read_count, offsetof(struct written_baseline, tasks), NULL},
        {"scored", toml_read_count, offsetof(struct written_baseline, scored), NULL},
        {"attempted", toml_read_count, offsetof(struct written_baseline, attempted), NULL},
        {0},
    };
    struct written_baseline given = {0};

    if (toml_expect(table, TOML_TABLE, "a table", err) < 0 || toml_read_table(table, keys, &given, err) < 0)
        return -1;
    if (!given.agent || !toml_get(table, "reward"))
        return toml_fail(table, err, "needs an agent and a reward");
    return json_array_append_new(baselines, json_pack("{s:s, s:s*, s:f, s:o*, s:o*, s:o*, s:s*}", "agent",
                                                      given.agent, "model", given.model, "reward",
                                                      given.reward, "tasks", count_if_given(given.tasks),
                                                      "scored", count_if_given(given.scored), "attempted",
                                                      count_if_given(given.attempted), "note", given.note));
}

static int read_baselines(const struct toml_value *value, void *field, struct error *err)
{
    if (toml_expect(value, TOML_ARRAY, "tables, each written [[baseline]]", err) < 0)
        return -1;
    if (value->count > MOST_BASELINES)
        return toml_fail(value, err, "there may be %d", MOST_BASELINES);
    for (size_t i = 0; i < value->count; i++) {
        if (read_baseline(&value->items[i], *(json_t **)field, err) < 0)
            return -1;
    }
    return 0;
}

static json_t *parse_card(const char *text, const char *path, const struct settings *settings,
                          struct string_list *exclude, struct error *err)
{
    static const struct toml_key keys[] = {
        {"format", read_card_format, 0, NULL},
        {"name", read_short_text, offsetof(struct written_card, name), NULL},
        {"version", read_short_text, offsetof(struct written_card, version), NULL},
        {"description", read_short_text, offsetof(struct written_card, description), NULL},
        {"license", read_short_text, offsetof(struct written_card, license), NULL},
        {"exclude", toml_read_strings, offsetof(struct written_card, exclude), NULL},
        {"baseline", read_baselines, offsetof(struct written_card, baselines), NULL},
        {0},
    };
    AUTO_JSON json_t *baselines = json_array();
    struct written_card given = {.baselines = baselines};
    struct toml_value *root = toml_parse(text, path, settings->nesting_depth, err);
    json_t *card = NULL;

    if (root && toml_read_table(root, keys, &given, err) == 0)
        card = json_pack("{s:s*, s:s*, s:s*, s:s*, s:O}", "name", given.name, "version", given.version,
                         "description", given.description, "license", given.license, "baselines", baselines);
    for (size_t i = 0; i < json_array_size(baselines); i++)
        json_object_set_new(json_array_get(baselines, i), "source", json_string("declared"));
    if (exclude)
        string_list_extend(exclude, &given.exclude);
    string_list_free(&given.exclude);
    toml_free(root);
    return card;
}

json_t *card_read(const char *folder, const struct settings *settings, struct string_list *exclude,
                  struct error *err)
{
    AUTO_FREE char *path = format_string("%s/" CARD_FILE, folder);
    AUTO_BUFFER struct buffer text = {0};
    struct stat status;

    if (lstat(path, &status) < 0)
        return card_clean(NULL);
    if (!S_ISREG(status.st_mode)) {
        error_fill(err, ERROR_INPUT, "%s: must be a real file, not a folder or a link", path);
        return NULL;
    }
    if (read_file(AT_FDCWD, path, settings->file_size, &text, err) < 0 || text_decode(&text, path, err) < 0)
        return NULL;
    return parse_card(buffer_string(&text), path, settings, exclude, err);
}

json_t *card_read_if_sound(const char *folder, const struct settings *settings)
{
    struct error err;
    json_t *card = card_read(folder, settings, NULL, &err);

    if (card)
        return card;
    log_warning("%s", strstr(err.message, CARD_FILE) ? strstr(err.message, CARD_FILE) : err.message);
    return card_clean(NULL);
}

static void copy_texts(json_t *to, const json_t *from, const char *const *keys)
{
    for (; *keys; keys++) {
        const char *text = json_member_string(from, *keys);

        if (text && strlen(text) <= LONGEST_TEXT)
            json_object_set_new(to, *keys, json_from_text(text));
    }
}

static json_t *clean_baseline(const json_t *given)
{
    static const char *const texts[] = {"agent", "model", "note", NULL};
    static const char *const counts[] = {"tasks", "scored", "attempted"};
    const char *source = json_member_string(given, "source");
    const json_t *reward = json_object_get(given, "reward");
    AUTO_JSON json_t *baseline = json_object();

    copy_texts(baseline, given, texts);
    if (!json_object_get(baseline, "agent") || !json_is_number(reward))
        return NULL;
    json_object_set_new(baseline, "reward", json_real(json_number_value(reward)));
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        json_int_t count = json_integer_value(json_object_get(given, counts[i]));

        if (count > 0)
            json_object_set_new(baseline, counts[i], json_integer(count));
    }
    json_object_set_new(baseline, "source",
                        json_string(source && strcmp(source, "measured") == 0 ? source : "declared"));
    return take_pointer(&baseline);
}

json_t *card_clean(const json_t *card)
{
    static const char *const texts[] = {"name", "version", "description", "license", NULL};
    const json_t *given = json_object_get(card, "baselines");
    json_t *baselines = json_array();
    json_t *clean = json_object();

    copy_texts(clean, card, texts);
    for (size_t i = 0; i < json_array_size(given) && i < MOST_BASELINES; i++) {
        json_t *baseline = clean_baseline(json_array_get(given, i));

        if (baseline)
            json_array_append_new(baselines, baseline);
    }
    json_object_set_new(clean, "baselines", baselines);
    return clean;
}
