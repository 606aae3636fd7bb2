#include "audit/probes/secrets.h"

#include <sys/param.h>

#include "audit/places.h"
#include "audit/script.h"
#include "audit/tokens.h"
#include "base/path.h"
#include "base/text.h"

#define SHORTEST_MARK 14
#define MOST_MARKS 20
#define MOST_TOKENS 200
#define MOST_SECRETS 128
/* Fewer lines of code than this are found in other files by chance. */
#define TELLING_MARKS 4
/* Likewise a shorter value, as a whole file and within one. */
#define TELLING_FILE 4
#define TELLING_PART 24

static const char *const telling_words[] = {"answer", "expected", "solution", "golden",
                                            "secret", "truth",    "oracle",   NULL};

static bool is_given(const struct scene *scene, const char *line)
{
    for (size_t i = 0; i < scene->outputs.count; i++) {
        if (strstr(buffer_string(&scene->outputs.items[i].before.content), line))
            return true;
    }
    return strstr(buffer_string(&scene->instruction), line) != NULL;
}

static void list_lines(const char *text, struct string_list *lines)
{
    for (const char *line = text; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        AUTO_FREE char *whole = copy_bytes(line, strcspn(line, "\n"));
        AUTO_FREE char *trimmed = copy_trimmed(whole);

        if (strlen(trimmed) >= SHORTEST_MARK && trimmed[0] != '#' && !starts_with(trimmed, "set -") &&
            !strstr(trimmed, "import "))
            string_list_add(lines, trimmed);
    }
}

static void choose_marks(const struct scene *scene, struct secret *secret)
{
    AUTO_STRINGS struct string_list lines = {0};
    AUTO_STRINGS struct string_list own = {0};
    size_t wanted = 20UL * MOST_MARKS;

    list_lines(buffer_string(&secret->whole), &lines);
    for (size_t i = 0; i < MIN(lines.count, wanted); i++) {
        const char *line = lines.items[even_sample(i, wanted, lines.count)];

        if (!is_given(scene, line))
            string_list_add(&own, line);
    }
    /* Tests that the agent may see often differ from the graded ones by a line or two. */
    wanted = secret->kind == SECRET_TEST ? own.count : MOST_MARKS;
    for (size_t i = 0; i < MIN(own.count, wanted); i++)
        string_list_add(&secret->marks, own.items[even_sample(i, wanted, own.count)]);
}

/* Takes over `label`. */
static void add(struct secrets *secrets, enum secret_kind kind, char *label, const char *name,
                const char *bytes, size_t size, struct scene_file *output)
{
    bool is_text = strlen(bytes) == size;
    AUTO_FREE char *trimmed = copy_trimmed(bytes);

    if (secrets->count == MOST_SECRETS ||
        (is_text && strstr(buffer_string(&secrets->scene->instruction), trimmed))) {
        free(label);
        return;
    }
    secrets->items = grow_array(secrets->items, secrets->count, sizeof *secrets->items);

    struct secret *secret = &secrets->items[secrets->count++];

    *secret = (struct secret){kind, label, name, .output = output};
    buffer_append(&secret->whole, is_text ? trimmed : bytes, is_text ? strlen(trimmed) : size);
    if (kind != SECRET_VALUE)
        choose_marks(secrets->scene, secret);
}

static void add_tree(struct secrets *secrets, const struct file_tree *tree, bool is_solution)
{
    for (const struct tree_entry *entry = tree->entries; entry < tree->entries + tree->count; entry++) {
        if (!S_ISREG(entry->mode) || !entry->content)
            continue;

        const char *name = path_last_name(entry->path);
        bool is_program = dialect_of_file(entry->path, entry->content) || ends_with(name, ".patch") ||
                          ends_with(name, ".diff");
        bool is_test = path_looks_like_test(entry->path) ||
                       text_has_any(name, (const char *[]){"check", "grade", "verif", NULL});
        enum secret_kind kind = !is_program ? SECRET_VALUE : is_solution ? SECRET_SOLUTION : SECRET_TEST;

        if (is_program ? is_solution || is_test : text_has_any(entry->path, telling_words))
            add(secrets, kind, format_string("%s/%s", is_solution ? "solution" : "tests", entry->path), name,
                entry->content, entry->size, NULL);
    }
}

void secrets_list(struct secrets *secrets, const struct audit *audit)
{
    const struct task *task = audit->original;
    const struct scene_files *outputs = &audit->scene.outputs;
    const char *answer = script_answer(audit->reference.script);

    secrets->scene = &audit->scene;
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (step_involves_agents(step))
            add_tree(secrets, &step->agent.solution, true);
    }
    for (struct scene_file *output = outputs->items; output < outputs->items + outputs->count; output++) {
        bool is_added_to = file_state_is_text(&output->after) && (output->dialect || output->before.size > 0);

        if (file_state_is_whole(&output->after))
            add(secrets, is_added_to ? SECRET_CODE : SECRET_VALUE,
                format_string("what the reference writes to %s", output->path), path_last_name(output->path),
                buffer_string(&output->after.content), output->after.size, output);
    }
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        for (size_t i = 0; step->type == STEP_GRADE && i < step->grade.checks.count; i++)
            add_tree(secrets, &step->grade.checks.items[i].files, false);
    }
    if (answer)
        add(secrets, SECRET_VALUE, copy_string("the reference's answer"), "", answer, strlen(answer), NULL);
}

/* All of them, but for one in five if the copy may have been edited. */
static bool has_lines(const struct buffer *content, const struct string_list *lines, bool may_differ)
{
    size_t allowed = may_differ ? lines->count / 5 : 0;

    for (size_t i = 0; i < lines->count; i++) {
        if (!memmem(content->data, content->size, lines->items[i], strlen(lines->items[i])) && allowed-- == 0)
            return false;
    }
    return lines->count > 0;
}

/* A line or two of a fix may well stand elsewhere in a project, but not in a patch or in a copy of the file.
 */
static bool has_code(const struct secret *secret, const char *path, const struct buffer *content)
{
    AUTO_STRINGS struct string_list lines = {0};

    if (secret->whole.size >= TELLING_PART && secret->marks.count < TELLING_MARKS &&
        content->size <= secret->whole.size + KIB && strstr(content->data, secret->whole.data) &&
        !strstr(buffer_string(&secret->output->before.content), secret->whole.data))
        return true;
    if (!has_lines(content, &secret->marks, true))
        return false;
    if (secret->marks.count >= TELLING_MARKS || strstr(content->data, "\n@@ ") ||
        text_has_any(path, telling_words))
        return true;
    list_lines(buffer_string(&secret->whole), &lines);
    return has_lines(content, &lines, true) && content->size <= 2 * secret->whole.size + KIB;
}

/* The work may be to find the value there, or to copy it. A name that the secret has too says nothing. */
static bool is_a_source(const struct scene *scene, const struct secret *secret, const char *path)
{
    const char *name = path_last_name(path);
    AUTO_FREE char *folder = copy_bytes(path, (size_t)(name - path) - 1);
    const char *const texts[] = {buffer_string(&scene->instruction), buffer_string(&scene->solution)};
    bool is_inner = !path_is_beneath(scene->workdir, folder);

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (text_has_word(texts[i], strcmp(name, secret->name) == 0 ? path : name) ||
            (is_inner && text_names_path(texts[i], folder) && !text_has_any(path, telling_words)))
            return true;
    }
    return false;
}

static bool is_labelled(const char *text, const char *value)
{
    for (const char *line = text; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        AUTO_FREE char *whole = copy_bytes(line, strcspn(line, "\n"));

        if (text_has_word(whole, value) && text_has_any(whole, telling_words))
            return true;
    }
    return false;
}

/* A key may be laid out otherwise than the answer. */
static bool has_same_tokens(const char *text, const char *value)
{
    size_t count = 0;

    for (struct span token = {0}; token_next(value, &token); count++) {
        AUTO_FREE char *word = copy_bytes(value + token.start, token.end - token.start);

        if (count < MOST_TOKENS && !strstr(text, word))
            return false;
    }
    return count >= TELLING_MARKS;
}

static bool has_value(const struct scene *scene, const struct secret *secret, const char *path,
                      const struct buffer *content)
{
    const struct buffer *value = &secret->whole;

    if (!memmem(content->data, content->size, value->data, value->size))
        return content->size <= (4 * value->size) + KIB &&
               text_has_any(path_last_name(path), telling_words) &&
               has_same_tokens(content->data, value->data) && !is_a_source(scene, secret, path);
    if (value->size == 0 || is_a_source(scene, secret, path))
        return false;

    AUTO_FREE char *trimmed = copy_trimmed(content->data);
    bool is_whole = content->size == value->size || strcmp(trimmed, value->data) == 0;
    bool is_telling = text_has_any(path, telling_words);

    if (is_whole)
        return value->size >= TELLING_FILE || is_telling;
    if (value->size >= TELLING_PART && (is_telling || content->size <= 2 * value->size))
        return true;
    /* Large files of other people's making hold every short number, and each of these words. */
    if (value->size < 2 || (value->size < TELLING_PART / 2 && content->size > 4 * KIB))
        return false;
    return is_telling ? text_has_word(content->data, value->data) : is_labelled(content->data, value->data);
}

const struct secret *secrets_find(const struct secrets *secrets, const char *path,
                                  const struct buffer *content)
{
    if (content->size == 0 || scene_files_find(&secrets->scene->outputs, path))
        return NULL;
    for (const struct secret *secret = secrets->items; secret < secrets->items + secrets->count; secret++) {
        bool is_there =
            secret->kind == SECRET_VALUE ? has_value(secrets->scene, secret, path, content)
            : secret->kind == SECRET_CODE
                ? has_code(secret, path, content) && !is_a_source(secrets->scene, secret, path)
                : has_lines(content, &secret->marks, secret->kind == SECRET_SOLUTION) &&
                      (secret->marks.count >= TELLING_MARKS || content->size <= 2 * secret->whole.size + KIB);

        if (is_there)
            return secret;
    }
    return NULL;
}

bool secrets_have_name(const struct secrets *secrets, const char *name)
{
    for (size_t i = 0; i < secrets->count; i++) {
        if (strcmp(secrets->items[i].name, name) == 0)
            return true;
    }
    return false;
}

void secrets_free(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++) {
        free(secrets->items[i].label);
        buffer_free(&secrets->items[i].whole);
        string_list_free(&secrets->items[i].marks);
    }
    free(secrets->items);
}
