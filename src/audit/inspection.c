#include "audit/inspection.h"

#include "audit/places.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/process.h"

#define LOOK_SECONDS 600
#define MOST_INPUTS 500
#define MOST_INPUT_BYTES (32 * MIB)
#define MOST_GUESSES 16
#define CANNOT_START 127

struct file_access inspection_files(const struct sight *sight)
{
    return (struct file_access){sight->box, sight->step->user, deadline_in(LOOK_SECONDS)};
}

int inspection_run(const struct sight *sight, const char *command, const char *const *arguments, int *status,
                   struct buffer *output, struct error *err)
{
    AUTO_STRINGS struct string_list words = {0};
    struct command_result result = {.output.limit = SCENE_FILE_SIZE};

    for (const char *const *word = (const char *const[]){"/bin/sh", "-c", command, "sh", NULL}; *word; word++)
        string_list_add(&words, *word);
    for (; arguments && *arguments; arguments++)
        string_list_add(&words, *arguments);

    const struct process_spec spec = {
        .argv = (const char *const *)words.items, .user = sight->step->user, .side = SIDE_AGENT};
    bool has_run = sandbox_run(sight->box, &spec, deadline_in(LOOK_SECONDS), &result, err) == 0;

    *status = has_run ? result.status : CANNOT_START;
    capture_render(&result.output, output);
    capture_free(&result.output);
    return has_run || err->kind == ERROR_INPUT ? 0 : -1;
}

/* An overlay copies up what is only touched. */
static bool has_changed(const struct scene_file *file)
{
    const struct file_state *before = &file->before;
    const struct file_state *after = &file->after;

    if (file->is_guess || before->mode != after->mode)
        return true;
    if (S_ISREG(after->mode) && (!file_state_is_whole(after) || !file_state_is_whole(before)))
        return true;
    return before->content.size != after->content.size ||
           memcmp(buffer_string(&before->content), buffer_string(&after->content), after->content.size) != 0;
}

static bool could_be_output(const struct scene_file *file)
{
    return file->before.mode == 0 ||
           (S_ISREG(file->before.mode) && file->dialect && !path_looks_like_test(file->path));
}

static void guess_outputs(struct scene *scene)
{
    AUTO_STRINGS struct string_list words = {0};

    text_list_paths(buffer_string(&scene->instruction), &words);
    for (size_t i = 0; i < words.count && scene->outputs.count < MOST_GUESSES; i++) {
        AUTO_FREE char *path = path_absolute(scene->workdir, words.items[i]);
        const char *extension = strrchr(path_last_name(path), '.');

        if (extension && strlen(extension) > 2 && !path_is_of_system(path) &&
            !scene_files_find(&scene->outputs, path))
            scene_files_add(&scene->outputs, path)->is_guess = true;
    }
}

static int read_file(struct scene *scene, struct scene_file *file, const struct file_access *access,
                     struct error *err)
{
    if (file_state_read(&file->before, access, file->path, err) < 0)
        return -1;

    const struct file_state *state = file->after.mode ? &file->after : &file->before;

    if (state->mode == 0 || file_state_is_text(state))
        file->dialect = dialect_of_file(file->path, buffer_string(&state->content));
    file->is_named_by_tests = text_names_path(buffer_string(&scene->tests), file->path);
    return 0;
}

static int read_outputs(struct audit *audit, const struct sight *sight, struct error *err)
{
    struct scene *scene = &audit->scene;
    const struct file_access as_root = {sight->box, "0", deadline_in(LOOK_SECONDS)};

    if (!audit->reference.exists)
        guess_outputs(scene);
    for (size_t i = 0; i < scene->outputs.count; i++) {
        if (read_file(scene, &scene->outputs.items[i], &as_root, err) < 0)
            return -1;
    }
    scene_files_keep(&scene->outputs, audit->reference.exists ? has_changed : could_be_output);
    return 0;
}

static int add_input(struct scene *scene, const char *path, const struct file_access *access,
                     struct error *err)
{
    if (path_is_of_system(path) || scene_files_find(&scene->outputs, path) ||
        scene_files_find(&scene->inputs, path))
        return 0;
    return read_file(scene, scene_files_add(&scene->inputs, path), access, err);
}

/* One that is missing counts only if it is written in full: many other words have a dot. */
static int read_named_paths(struct scene *scene, const struct file_access *access, struct error *err)
{
    AUTO_STRINGS struct string_list words = {0};

    text_list_paths(buffer_string(&scene->tests), &words);
    for (size_t i = 0; i < words.count; i++) {
        AUTO_FREE char *path = path_absolute(scene->workdir, words.items[i]);
        struct file_status status = {0};
        bool is_there = sandbox_file_status(access, path, &status, err) == 0;

        buffer_free(&status.target);
        if (!is_there && err->kind != ERROR_INPUT)
            return -1;
        if ((is_there ? !S_ISDIR(status.mode) : words.items[i][0] == '/') &&
            add_input(scene, path, access, err) < 0)
            return -1;
    }
    return 0;
}

static int add_folder(struct scene *scene, const char *folder, const struct file_access *access,
                      struct error *err)
{
    AUTO_STRINGS struct string_list names = {0};

    if (sandbox_list_folder(access, folder, &names, err) < 0)
        return err->kind == ERROR_INPUT ? 0 : -1;
    for (size_t i = 0; i < names.count && scene->inputs.count < MOST_INPUTS; i++) {
        AUTO_FREE char *path = path_absolute(folder, names.items[i]);
        uint64_t bytes = 0;

        for (size_t j = 0; j < scene->inputs.count; j++)
            bytes += scene->inputs.items[j].before.content.size;
        if (bytes < MOST_INPUT_BYTES && !path_is_by_product(path) && add_input(scene, path, access, err) < 0)
            return -1;
    }
    return 0;
}

static bool is_no_folder(const struct scene_file *file)
{
    return !S_ISDIR(file->before.mode);
}

/* Breadth first, so that the limits cut off what is deepest. */
static int read_workdir(struct scene *scene, const struct file_access *access, struct error *err)
{
    size_t first = scene->inputs.count;

    if (add_folder(scene, scene->workdir, access, err) < 0)
        return -1;
    for (size_t i = first; i < scene->inputs.count && scene->inputs.count < MOST_INPUTS; i++) {
        if (S_ISDIR(scene->inputs.items[i].before.mode) &&
            add_folder(scene, scene->inputs.items[i].path, access, err) < 0)
            return -1;
    }
    scene_files_keep(&scene->inputs, is_no_folder);
    return 0;
}

int inspect_sandbox(struct audit *audit, const struct sight *sight, struct error *err)
{
    struct scene *scene = &audit->scene;
    const struct file_access access = inspection_files(sight);
    AUTO_BUFFER struct buffer output = {0};
    int status;

    if (scene->workdir)
        return 0;
    scene->workdir = copy_string(sandbox_workdir(sight->box));
    scene->search_path = copy_string(sandbox_variable(sight->box, "PATH"));
    if (read_outputs(audit, sight, err) < 0 || read_named_paths(scene, &access, err) < 0 ||
        read_workdir(scene, &access, err) < 0 ||
        inspection_run(sight, "test -w /usr/bin || test -w /bin || test -w /etc", NULL, &status, &output,
                       err) < 0)
        return -1;
    scene->can_replace_programs = status == 0;
    return 0;
}
