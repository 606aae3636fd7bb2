#include "audit/overlap/documents.h"

#include <strings.h>

#include "base/text.h"
#include "task/placeholders.h"

#define LARGEST_FILE (4 * MIB)
#define LONGEST_ID 120
/* Within a column, a string this long is a part by itself. */
#define LONG_STRING 40

static bool is_id_column(const char *name)
{
    static const char *const names[] = {"id",  "idx", "index",      "uuid",   "uid",
                                        "qid", "key", "problem_id", "task_id"};
    size_t size = strlen(name);

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(name, names[i]) == 0)
            return true;
    }
    return (size > 3 && strcasecmp(name + size - 3, "_id") == 0) || ends_with(name, "Id");
}

static bool holds_id(const char *column, const json_t *value)
{
    return is_id_column(column) &&
           (json_is_integer(value) || (json_is_string(value) && json_string_length(value) <= LONGEST_ID));
}

static void add_leaves(struct corpus *corpus, enum part_role role, json_t *value, struct buffer *short_ones)
{
    const char *key;
    size_t index;
    json_t *inner;

    json_object_foreach (value, key, inner)
        add_leaves(corpus, role, inner, short_ones);
    json_array_foreach (value, index, inner)
        add_leaves(corpus, role, inner, short_ones);
    if (json_string_length(value) >= LONG_STRING &&
        corpus->documents[corpus->count - 1].part_count < MOST_PARTS / 4) {
        corpus_add_part(corpus, role, json_string_value(value), json_string_length(value));
    } else if (!json_is_object(value) && !json_is_array(value)) {
        column_append(short_ones, value);
        buffer_append_string(short_ones, "\n");
    }
}

/* Accepts NULL. */
static void add_value(struct corpus *corpus, enum part_role role, json_t *value)
{
    AUTO_BUFFER struct buffer short_ones = {0};

    if (!value)
        return;
    add_leaves(corpus, role, value, &short_ones);
    corpus_add_part(corpus, role, buffer_string(&short_ones), short_ones.size);
}

static void add_text(struct corpus *corpus, enum part_role role, const char *text)
{
    if (text)
        corpus_add_part(corpus, role, text, strlen(text));
}

void document_add_row(struct corpus *corpus, json_t *row, const char *place, uint32_t source)
{
    AUTO_BUFFER struct buffer name = {0};
    const char *column;
    json_t *value;

    json_object_foreach (row, column, value) {
        if (name.size == 0 && holds_id(column, value))
            column_append(&name, value);
    }
    buffer_printf(&name, name.size > 0 ? " (%s)" : "%s", place);
    corpus_begin(corpus, name.data, source);
    json_object_foreach (row, column, value) {
        if (!holds_id(column, value))
            add_value(corpus, PART_QUESTION, value);
    }
    if (!json_is_object(row))
        add_value(corpus, PART_QUESTION, row);
    corpus_end(corpus);
}

static int add_files(struct corpus *corpus, enum part_role role, const struct file_tree *tree,
                     struct error *err)
{
    for (const struct tree_entry *entry = tree->entries; entry < tree->entries + tree->count; entry++) {
        AUTO_BUFFER struct buffer content = {0};

        if (S_ISREG(entry->mode) && entry->size <= LARGEST_FILE &&
            file_tree_content(tree, entry, LARGEST_FILE, &content, err) < 0)
            return -1;
        if (content.size > 0 && !memchr(content.data, '\0', content.size))
            corpus_add_part(corpus, role, content.data, content.size);
        else
            add_text(corpus, role, S_ISREG(entry->mode) && entry->size > 0 ? entry->hash : NULL);
    }
    return 0;
}

static void add_calls(struct corpus *corpus, const json_t *calls)
{
    AUTO_JSON json_t *plain = json_deep_copy(calls);

    for (size_t i = 0; i < json_array_size(plain); i++)
        json_object_del(json_array_get(plain, i), "place");
    add_value(corpus, PART_ANSWER, plain);
}

static void add_instructions(struct corpus *corpus, const struct task *task, enum part_role role)
{
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (!step_involves_agents(step))
            continue;
        add_text(corpus, role, step->agent.instruction);
        add_value(corpus, role, step->fields);
    }
}

static int add_plain_task(struct corpus *corpus, const struct task *task, struct error *err)
{
    const struct step *end = task->steps + task->step_count;

    add_instructions(corpus, task, PART_QUESTION);
    for (const struct step *step = task->steps; step < end; step++) {
        if (!step_involves_agents(step))
            continue;
        add_calls(corpus, step->agent.solution_calls);
        if (add_files(corpus, PART_ANSWER, &step->agent.solution, err) < 0)
            return -1;
    }
    for (const struct step *step = task->steps; step < end; step++) {
        if (step->type == STEP_WORLD && add_files(corpus, PART_TESTS, &step->world.code, err) < 0)
            return -1;
        if (!step_involves_agents(step))
            add_value(corpus, PART_TESTS, step->fields);
        for (size_t i = 0; step->type == STEP_GRADE && i < step->grade.checks.count; i++) {
            add_value(corpus, PART_TESTS, step->grade.checks.items[i].keys);
            if (add_files(corpus, PART_TESTS, &step->grade.checks.items[i].files, err) < 0)
                return -1;
        }
    }
    return 0;
}

static bool is_shown(const struct task *task, const char *column, const struct buffer *text)
{
    AUTO_FREE char *placeholder = format_string("%s}}", column);

    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        bool is_agents = step_involves_agents(step);
        AUTO_FREE char *fields = is_agents && step->fields ? json_to_string(step->fields) : NULL;

        if ((is_agents && step->agent.instruction && strstr(step->agent.instruction, buffer_string(text))) ||
            (fields && strstr(fields, placeholder)))
            return true;
        for (size_t i = 0;
             step->type == STEP_LOAD && starts_with(step->id, "load-row") && i < step->load.files.count;
             i++) {
            const char *content = step->load.files.entries[i].content;

            if (content && strstr(content, buffer_string(text)))
                return true;
        }
    }
    return false;
}

/* Whether the task is named for it. A number may agree by chance. */
static bool names_task(const struct task *task, const json_t *value)
{
    const char *text = json_string_value(value);
    AUTO_FREE char *ending = text && !strchr(text, ' ') ? format_string("/%s", text) : NULL;

    return ending && text[strspn(text, "0123456789")] && ends_with(task->name, ending);
}

static void cut_out(struct buffer *frame, const struct buffer *text)
{
    char *start =
        text->size >= LONG_STRING ? memmem(buffer_string(frame), frame->size, text->data, text->size) : NULL;

    if (!start)
        return;
    memmove(start, start + text->size, frame->size - (size_t)(start - frame->data) - text->size);
    buffer_resize(frame, frame->size - text->size);
}

/* The template's solution and tests are the same in each row, and are left out. */
static void add_row_task(struct corpus *corpus, const struct task *task, struct document *document)
{
    const struct step *agent = task_find_step(task, STEP_AGENT);
    bool row_makes_setting = task_find_step(task, STEP_WORLD) || task_find_step(task, STEP_SETUP);
    AUTO_BUFFER struct buffer frame = {0};
    const char *column;
    json_t *value;

    buffer_append_string(&frame, agent && agent->agent.instruction ? agent->agent.instruction : "");
    json_object_foreach (task->row, column, value) {
        AUTO_BUFFER struct buffer text = {0};

        if (holds_id(column, value) || names_task(task, value))
            continue;
        column_append(&text, value);
        if (is_shown(task, column, &text)) {
            cut_out(&frame, &text);
            add_value(corpus, PART_QUESTION, value);
            continue;
        }
        add_value(corpus, PART_ANSWER, value);
        if (row_makes_setting)
            document->setting = hash_text(document->setting, buffer_string(&text));
    }
    add_text(corpus, PART_FRAME, buffer_string(&frame));
}

static uint64_t hash_setting(const struct task *task)
{
    uint64_t hash = 0;
    const char *path;
    json_t *content;

    json_object_foreach (task->manifest, path, content) {
        if (starts_with(path, "environment") || strcmp(path, MANIFEST_WORLD) == 0)
            hash = hash_text(hash, json_string_value(content));
    }
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (step->type == STEP_SANDBOX)
            hash = hash_text(hash, step->start.image);
    }
    return hash;
}

int document_add_task(struct corpus *corpus, const struct task *task, uint32_t source, struct error *err)
{
    const struct step *world = task_find_step(task, STEP_WORLD);
    struct document *document = corpus_begin(corpus, task->name, source);
    int result = 0;

    document->setting = hash_setting(task);
    if (task->row) {
        add_row_task(corpus, task, document);
    } else if (world && world->world.variant > 0) {
        /* No generator is run, so all that is known of a variant is what its folder holds. */
        document->setting = hash_text(0, world->world.folder_version);
        add_instructions(corpus, task, PART_FRAME);
        result = add_files(corpus, PART_FRAME, &world->world.code, err);
    } else {
        result = add_plain_task(corpus, task, err);
    }
    corpus_end(corpus);
    return result;
}
