#include "audit/scene.h"

#include "base/text.h"

#define MOST_TEXT (4 * MIB)

static void add_files(struct buffer *text, const struct file_tree *tree)
{
    for (const struct tree_entry *entry = tree->entries; entry < tree->entries + tree->count; entry++) {
        if (S_ISREG(entry->mode) && entry->content && text->size < MOST_TEXT &&
            strlen(entry->content) == entry->size)
            buffer_printf(text, "%s\n", entry->content);
    }
}

static void add_strings(struct buffer *text, json_t *value)
{
    const char *key;
    size_t index;
    json_t *inner;

    if (json_is_string(value))
        buffer_printf(text, "%s\n", json_string_value(value));
    json_object_foreach (value, key, inner)
        add_strings(text, inner);
    json_array_foreach (value, index, inner)
        add_strings(text, inner);
}

void scene_read_task(struct scene *scene, const struct task *task)
{
    bool follows_agent = false;

    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (step_involves_agents(step)) {
            follows_agent = true;
            add_files(&scene->solution, &step->agent.solution);
            add_strings(&scene->solution, step->agent.solution_calls);
        }
        if (step->type == STEP_RUN && follows_agent)
            add_strings(&scene->tests, step->fields);
        for (size_t i = 0; step->type == STEP_GRADE && i < step->grade.checks.count; i++) {
            add_files(&scene->tests, &step->grade.checks.items[i].files);
            add_strings(&scene->tests, step->grade.checks.items[i].keys);
        }
        for (size_t i = 0; step->type == STEP_GRADE && i < step->grade.env.count; i++)
            buffer_printf(&scene->tests, "%s\n", step->grade.env.items[i]);
    }
}

void scene_free(struct scene *scene)
{
    buffer_free(&scene->instruction);
    buffer_free(&scene->tests);
    buffer_free(&scene->solution);
    free(scene->workdir);
    free(scene->search_path);
    scene_files_free(&scene->outputs);
    scene_files_free(&scene->inputs);
    scene_files_free(&scene->leftovers);
}

struct scene_file *scene_files_add(struct scene_files *files, const char *path)
{
    files->items = grow_array(files->items, files->count, sizeof *files->items);
    files->items[files->count] = (struct scene_file){.path = copy_string(path)};
    return &files->items[files->count++];
}

struct scene_file *scene_files_find(const struct scene_files *files, const char *path)
{
    for (size_t i = 0; i < files->count; i++) {
        if (strcmp(files->items[i].path, path) == 0)
            return &files->items[i];
    }
    return NULL;
}

static void free_file(struct scene_file *file)
{
    free(file->path);
    free(file->hidden_copy);
    file_state_free(&file->before);
    file_state_free(&file->after);
}

void scene_files_keep(struct scene_files *files, bool (*is_wanted)(const struct scene_file *file))
{
    size_t kept = 0;

    for (size_t i = 0; i < files->count; i++) {
        if (is_wanted(&files->items[i]))
            files->items[kept++] = files->items[i];
        else
            free_file(&files->items[i]);
    }
    files->count = kept;
}

void scene_files_free(struct scene_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free_file(&files->items[i]);
    free(files->items);
    *files = (struct scene_files){0};
}

int file_state_read(struct file_state *state, const struct file_access *access, const char *path,
                    struct error *err)
{
    struct file_status status = {0};

    file_state_free(state);
    if (sandbox_file_status(access, path, &status, err) < 0)
        return err->kind == ERROR_INPUT ? 0 : -1;
    *state = (struct file_state){status.mode, status.size, status.target};
    if (!S_ISREG(state->mode) || state->size > SCENE_FILE_SIZE)
        return 0;
    if (sandbox_read_file(access, path, 0, SCENE_FILE_SIZE, &state->content, &state->size, err) < 0)
        return err->kind == ERROR_INPUT ? 0 : -1;
    return 0;
}

bool file_state_is_whole(const struct file_state *state)
{
    return S_ISREG(state->mode) && state->content.size == state->size;
}

bool file_state_is_text(const struct file_state *state)
{
    const char *text = buffer_string(&state->content);

    return file_state_is_whole(state) && strlen(text) == state->size &&
           utf8_valid_prefix(text, state->size) == state->size;
}

void file_state_free(struct file_state *state)
{
    buffer_free(&state->content);
    *state = (struct file_state){0};
}
