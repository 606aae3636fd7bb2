#include "audit/overlap/benchmark.h"

#include "audit/overlap/documents.h"
#include "base/fiber.h"
#include "base/file.h"
#include "base/lines.h"
#include "base/rows.h"
#include "base/text.h"
#include "task/source.h"

#define BLANKS " \t\r\n"
/* One JSON value is parsed whole. */
#define LARGEST_JSON GIB
/* A longer name of a column is more likely a question, in a file that has no header. */
#define LONGEST_HEADING 40

struct reading {
    struct corpus *corpus;
    const char *path;
    uint32_t source;
    const struct settings *settings;
};

static void add_item(const struct reading *reading, json_t *row, const char *unit, size_t number)
{
    AUTO_FREE char *place = format_string("%s %zu", unit, number);

    document_add_row(reading->corpus, row, place, reading->source);
}

static int open_file(const struct reading *reading, struct error *err)
{
    int fd = open(reading->path, O_RDONLY | O_CLOEXEC);

    return fd >= 0 ? fd : error_set(err, ERROR_INPUT, "%s: %s", reading->path, strerror(errno));
}

static void add_headings(const struct reading *reading, json_t *row)
{
    AUTO_JSON json_t *headings = json_array();
    const char *column;
    json_t *value;

    json_object_foreach (row, column, value) {
        if (strlen(column) > LONGEST_HEADING || strchr(column, '?'))
            json_array_append_new(headings, json_from_text(column));
    }
    if (json_array_size(headings) > 0)
        add_item(reading, headings, "line", 1);
}

static int read_rows(const struct reading *reading, struct error *err)
{
    int fd = open_file(reading, err);
    struct rows *rows = fd < 0 ? NULL : rows_open(fd, reading->path, reading->settings, err);
    int more = rows ? 1 : -1;

    for (size_t count = 0; more > 0 && !fiber_offload_cancelled(); count++) {
        AUTO_JSON json_t *row = NULL;
        size_t line = 0;

        more = rows_next(rows, &row, &line, err);
        if (more > 0 && count == 0 && line > 1)
            add_headings(reading, row);
        if (more > 0)
            add_item(reading, row, "line", line);
    }
    rows_close(rows);
    return more < 0 ? -1 : 0;
}

static int read_plain_lines(const struct reading *reading, struct lines *lines, struct line *line,
                            struct error *err)
{
    int more = 1;

    for (; more > 0 && !fiber_offload_cancelled(); more = lines_next(lines, line, err)) {
        AUTO_JSON json_t *text = json_from_bytes(line->text.data, line->text.size);

        add_item(reading, text, "line", line->number);
    }
    return more < 0 ? -1 : 0;
}

/* The items are a list, the lists of objects that an object holds, or an object of objects by their ids. */
static void add_json_items(const struct reading *reading, json_t *value, size_t *count)
{
    bool holds_items = false;
    bool is_by_id = json_object_size(value) > 0;
    const char *key;
    size_t index;
    json_t *inner;

    json_array_foreach (value, index, inner)
        add_item(reading, inner, "item", ++*count);
    json_object_foreach (value, key, inner) {
        is_by_id = is_by_id && json_is_object(inner);
        if (json_is_object(json_array_get(inner, 0))) {
            holds_items = true;
            add_json_items(reading, inner, count);
        }
    }
    json_object_foreach (is_by_id ? value : NULL, key, inner)
        document_add_row(reading->corpus, inner, key, reading->source);
    if (json_is_object(value) && !holds_items && !is_by_id)
        add_item(reading, value, "item", ++*count);
}

static int read_json(const struct reading *reading, struct lines *lines, struct line *line, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    size_t first_line = line->number;
    size_t count = 0;
    int more = 1;

    for (; more > 0; more = lines_next(lines, line, err)) {
        if (text.size + line->text.size > LARGEST_JSON)
            return error_set(err, ERROR_INPUT,
                             "%s: one JSON value may have at most 1 GiB; convert it with jq -c '.[]'",
                             reading->path);
        buffer_append(&text, line->text.data, line->text.size);
    }

    AUTO_JSON json_t *value =
        more < 0 ? NULL : json_parse(text.data, text.size, reading->path, first_line, err);

    buffer_free(&text);
    add_json_items(reading, value, &count);
    return value ? 0 : -1;
}

static bool has_extension(const char *path, const char *extension)
{
    AUTO_FREE char *compressed = format_string("%s.gz", extension);

    return ends_with(path, extension) || ends_with(path, compressed);
}

/* Moves to the next line that is not blank. Returns 1, 0 or -1. */
static int next_filled(struct lines *lines, struct line *line, struct error *err)
{
    int more = lines_next(lines, line, err);

    while (more > 0 && !line->text.data[strspn(line->text.data, BLANKS)])
        more = lines_next(lines, line, err);
    return more;
}

/* Returns 1 if it has been read, 0 if it is for read_rows(), or -1. */
static int read_unless_rows(const struct reading *reading, struct lines *lines, struct line *line,
                            struct error *err)
{
    const char *path = reading->path;
    int more = next_filled(lines, line, err);

    if (more <= 0 || has_extension(path, ".csv") || has_extension(path, ".tsv"))
        return more < 0 ? -1 : 0;

    char first = line->text.data[strspn(line->text.data, BLANKS)];

    if (first != '{' && has_extension(path, ".txt"))
        return read_plain_lines(reading, lines, line, err) < 0 ? -1 : 1;
    if (first == '[')
        return read_json(reading, lines, line, err) < 0 ? -1 : 1;
    if (first != '{' || has_extension(path, ".jsonl"))
        return 0;

    AUTO_JSON json_t *whole = json_parse(line->text.data, line->text.size, path, line->number, err);
    size_t count = 0;

    if (!whole)
        return read_json(reading, lines, line, err) < 0 ? -1 : 1;
    more = next_filled(lines, line, err);
    if (more == 0)
        add_json_items(reading, whole, &count);
    return more < 0 ? -1 : !more;
}

static int read_items(const struct reading *reading, struct error *err)
{
    int fd = open_file(reading, err);
    char start[4] = "";

    if (fd >= 0 && pread(fd, start, sizeof start, 0) > 0 && memcmp(start, "PAR1", sizeof start) == 0) {
        close(fd);
        return error_set(err, ERROR_INPUT, "%s: is Parquet; save it as JSON Lines or CSV", reading->path);
    }

    struct lines *lines = fd < 0 ? NULL : lines_open(fd, reading->path, LARGEST_JSON, err);
    struct line line = {0};
    int result = lines ? read_unless_rows(reading, lines, &line, err) : -1;

    lines_close(lines);
    buffer_free(&line.text);
    return result == 0 ? read_rows(reading, err) : result;
}

static int read_tasks(const struct reading *reading, struct error *err)
{
    AUTO_STRINGS struct string_list targets = {0};

    string_list_add(&targets, reading->path);

    const struct source_options options = {.targets = &targets};
    struct task_source *source = task_source_open(&options, reading->settings, err);
    int more = source ? 1 : -1;

    while (more > 0 && !fiber_offload_cancelled()) {
        struct task *task = NULL;

        more = task_source_next(source, &task, err);
        if (more > 0 && document_add_task(reading->corpus, task, reading->source, err) < 0)
            more = -1;
        task_release(task);
    }
    task_source_close(source);
    return more;
}

int benchmark_read(struct corpus *corpus, const char *path, uint32_t source, const struct settings *settings,
                   struct error *err)
{
    const struct reading reading = {corpus, path, source, settings};
    size_t tokens_before = corpus->token_counts[SIDE_BENCHMARKS];
    struct stat status;

    if (stat(path, &status) < 0)
        return error_set(err, ERROR_INPUT, "%s: %s", path, strerror(errno));
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return error_set(err, ERROR_INPUT, "%s: must be a regular file or a folder, since it is read twice",
                         path);
    if ((S_ISDIR(status.st_mode) ? read_tasks(&reading, err) : read_items(&reading, err)) < 0)
        return -1;
    if (corpus->token_counts[SIDE_BENCHMARKS] == tokens_before && !fiber_offload_cancelled())
        return error_set(err, ERROR_INPUT, "%s: has no text to compare with", path);
    return 0;
}
