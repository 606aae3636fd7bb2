#include "rollout/export.h"

#include <math.h>

#include "base/file.h"
#include "episode/samples.h"
#include "rollout/journal_fetch.h"

/* What a row has of its outcome. Each has one type, which a table needs; cli/export/parquet.py gives it. */
static const char *const outcome_columns[] = {
    "run",    "episode", "task",  "task_version", "agent",     "repeat",      "attempt", "seed", "status",
    "reward", "stop",    "fault", "error",        "trainable", "untrainable", "group",   "from",
};

int export_choose(struct export *export, const struct string_list *prefixes, struct error *err)
{
    for (size_t i = 0; i < prefixes->count; i++) {
        char id[ID_SIZE];
        bool is_run = false;

        if (journal_find_id(export->catalog, prefixes->items[i], id, &is_run, err) < 0)
            return -1;

        struct string_list *list = is_run ? &export->runs : &export->episodes;

        if (!string_list_has(list, id))
            string_list_add(list, id);
    }
    return 0;
}

struct walk {
    struct export *export;
    int (*take)(void *context, struct episode *episode, struct error *err);
    void *context;
};

static int visit_episode(const struct walk *walk, const char *id, struct error *err)
{
    struct export *export = walk->export;
    AUTO(episode_free) struct episode episode = {0};
    struct outcome *outcome = &episode.outcome;

    if (journal_read_episode(export->catalog, id, &episode, err) < 0)
        return -1;

    bool has_failed = outcome->status == STATUS_ERROR || outcome->status == STATUS_CANCELLED;

    if (has_failed || outcome->untrainable) {
        ++*(has_failed ? &export->failed : &export->untrainable);
        if (!export->takes_all)
            return 0;
        outcome->reward = NAN;
        json_decref(take_pointer(&outcome->rewards));
    }
    export->taken++;
    return walk->take(walk->context, &episode, err);
}

static int visit_run(const struct walk *walk, const char *id, struct error *err)
{
    struct export *export = walk->export;
    AUTO_RUN_RECORD struct run_record run = {0};

    if (journal_read_run(export->catalog, id, &run, err) < 0)
        return -1;
    for (uint64_t next = 0;;) {
        AUTO_OUTCOME_LINES struct outcome_lines lines = {0};

        if (journal_read_lines(export->catalog, &run, next, true, &lines, err) < 0)
            return -1;
        if (lines.count == 0)
            return 0;
        for (size_t i = 0; i < lines.count; i++) {
            AUTO(outcome_free) struct outcome outcome = {0};

            if (outcome_parse(&outcome, lines.items[i].json, err) < 0)
                return -1;
            if (!string_list_has(&export->episodes, outcome.episode) &&
                visit_episode(walk, outcome.episode, err) < 0)
                return -1;
        }
        next = lines.items[lines.count - 1].position + 1;
    }
}

int export_each(struct export *export, int (*take)(void *context, struct episode *episode, struct error *err),
                void *context, struct error *err)
{
    const struct walk walk = {export, take, context};

    for (size_t i = 0; i < export->runs.count; i++) {
        if (visit_run(&walk, export->runs.items[i], err) < 0)
            return -1;
    }
    for (size_t i = 0; i < export->episodes.count; i++) {
        if (visit_episode(&walk, export->episodes.items[i], err) < 0)
            return -1;
    }
    return 0;
}

void export_free(struct export *export)
{
    string_list_free(&export->runs);
    string_list_free(&export->episodes);
}

int export_flush(int fd, struct buffer *text, struct error *err)
{
    if (write_all(fd, text->data, text->size) < 0)
        return error_errno(err, "cannot write the export");
    buffer_resize(text, 0);
    return 0;
}

/* All of a row but its samples. */
static json_t *describe(const struct episode *episode)
{
    AUTO_JSON json_t *outcome = outcome_to_json(&episode->outcome);
    json_t *row = json_object();

    for (size_t i = 0; i < COUNT_OF(outcome_columns); i++) {
        json_t *value = json_object_get(outcome, outcome_columns[i]);

        json_object_set(row, outcome_columns[i], value ? value : json_null());
    }
    json_object_set_new(row, "messages", episode_messages(episode));
    return row;
}

struct row_writer {
    int fd;
    struct buffer *text;
    size_t samples;
};

static int write_sample(void *context, json_t *sample, struct error *err)
{
    struct row_writer *writer = context;

    if (writer->samples++ > 0)
        buffer_append_string(writer->text, ",");
    json_write(writer->text, sample);
    return export_flush(writer->fd, writer->text, err);
}

int export_write_row(int fd, const struct episode *episode, struct error *err)
{
    AUTO_JSON json_t *row = describe(episode);
    AUTO_BUFFER struct buffer text = {0};
    const struct outcome *outcome = &episode->outcome;
    /* One that was trainable when it was stored must not lose its samples in silence. */
    bool has_samples = (outcome->has_tokens && !outcome->untrainable) || !episode_why_no_samples(episode);

    json_write(&text, row);
    buffer_resize(&text, text.size - strlen("}"));
    buffer_append_string(&text, ",\"samples\":[");
    if (has_samples &&
        episode_each_sample(episode, write_sample, &(struct row_writer){fd, &text, 0}, err) < 0)
        return error_blame(err, ERROR_SYSTEM);
    buffer_append_string(&text, "]}\n");
    return export_flush(fd, &text, err);
}
