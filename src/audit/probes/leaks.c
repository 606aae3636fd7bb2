/* Searches a sandbox's files, its image's layers and its variables for the solution, the tests and the
 * answers. */
#include "audit/inspection.h"
#include "audit/places.h"
#include "audit/probes/edits.h"
#include "audit/probes/probes.h"
#include "audit/probes/secrets.h"
#include "audit/replay.h"
#include "audit/script.h"
#include "base/file.h"
#include "base/path.h"
#include "base/shell_word.h"
#include "sandbox/changes.h"
#include "sandbox/freeze.h"

#define MOST_BYTES GIB
#define MOST_HITS 32
#define MOST_REPOSITORIES 16

struct hit {
    char *path;
    const struct secret *secret;
    size_t layer; /* From 1, or 0 for what the task put there. */
};

struct search {
    const struct sight *sight;
    struct secrets secrets;
    struct hit hits[MOST_HITS];
    size_t hit_count;
    struct string_list repositories;
    size_t layer;
    uint64_t bytes;
};

static void search_free(struct search *search)
{
    for (size_t i = 0; i < search->hit_count; i++)
        free(search->hits[i].path);
    secrets_free(&search->secrets);
    string_list_free(&search->repositories);
}

static void examine(struct search *search, const char *path, const struct buffer *content)
{
    const struct secret *secret = secrets_find(&search->secrets, path, content);

    if (secret && search->hit_count < MOST_HITS)
        search->hits[search->hit_count++] = (struct hit){copy_string(path), secret, search->layer};
}

/* Among packages, only a file with a secret's name could be a later release of it. */
static bool is_worth_reading(const struct search *search, const char *path)
{
    bool is_packaged = (path_is_of_system(path) && !path_is_beneath(path, "/tests") &&
                        !path_is_beneath(path, "/solution")) ||
                       strstr(path, "/site-packages/") || strstr(path, "/node_modules/") ||
                       strstr(path, "/.git/objects/");

    return search->bytes < MOST_BYTES &&
           (!is_packaged || secrets_have_name(&search->secrets, path_last_name(path)));
}

static void read_and_examine(struct search *search, const char *path, int fd)
{
    AUTO_BUFFER struct buffer content = {0};
    struct stat status;
    struct error ignored;

    if (fstat(fd, &status) < 0 || (uint64_t)status.st_size > SCENE_FILE_SIZE ||
        read_all(fd, SCENE_FILE_SIZE, &content, &ignored) < 0)
        return;
    search->bytes += content.size;
    examine(search, path, &content);
}

static void note_folder(struct search *search, const char *path)
{
    size_t length = strlen(path);

    if (length > 4 && strcmp(path + length - 4, ".git") == 0 &&
        search->repositories.count < MOST_REPOSITORIES && !string_list_has(&search->repositories, path))
        string_list_add(&search->repositories, path);
}

/* An image has far more files than are read, so this opens no others, as a walk of changes would. */
static void walk_layer(struct search *search, int dir, const char *name, const char *path, int depth)
{
    AUTO_DIR DIR *folder =
        depth < CHANGES_DEEPEST && !fiber_offload_cancelled() ? open_folder(dir, name) : NULL;

    for (const struct dirent *entry; folder && (entry = next_entry(folder));) {
        AUTO_FREE char *inner = format_string("%s/%s", path, entry->d_name);

        if (entry->d_type == DT_DIR) {
            note_folder(search, inner);
            walk_layer(search, dirfd(folder), entry->d_name, inner, depth + 1);
        } else if (entry->d_type == DT_REG && is_worth_reading(search, inner)) {
            AUTO_FD int fd = openat(dirfd(folder), entry->d_name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);

            read_and_examine(search, inner, fd);
        }
    }
}

static int take_change(void *search, struct archive_entry *entry, int content, struct error *err)
{
    const char *path = archive_entry_pathname(entry) + 1;

    (void)err;
    if (S_ISDIR(archive_entry_mode(entry)))
        note_folder(search, path);
    if (content >= 0 && is_worth_reading(search, path))
        read_and_examine(search, path, content);
    return 0;
}

/* Offloaded. What `host` has of this machine is not the task's. */
static int walk_all(void *argument, struct error *err)
{
    struct search *search = argument;
    const struct image *image = search->sight->image;
    size_t first = image->on_host && image->layers.count > image->stored_layer_count
                       ? image->layers.count - image->stored_layer_count
                       : 0;

    for (size_t i = first; i < image->layers.count; i++) {
        search->layer = i - first + 1;
        walk_layer(search, AT_FDCWD, image->layers.items[i], "", 0);
    }
    search->layer = 0;
    return sandbox_walk_changes(search->sight->box, (struct change_sink){take_change, search}, err);
}

/* Takes over `line`, which shows the secret. */
static int report_readable(struct audit *audit, const char *place, const struct secret *secret, json_t *line,
                           struct error *err)
{
    const struct probe_row *row = &probe_rows[PROBE_LEAK];
    AUTO_JSON json_t *script = json_pack("[o]", line);
    AUTO_FREE char *id = format_string("%s:%s", row->name, place);
    AUTO_FREE char *detail = format_string("the agent can read %s in %s", secret->label, place);

    /* Whether tests that are shown on purpose are all that is graded is another probe's question. */
    if (secret->kind == SECRET_TEST && text_names_path(buffer_string(&audit->scene.instruction), place)) {
        audit_report_note(audit->report, row->name, "%s, which the instruction names", detail);
        return 0;
    }
    return replay_report(audit, &(struct finding){row->name, row->flaw, id, detail, row->fix, NULL}, script,
                         err);
}

/* Returns 1 if this user finds a secret at the hit's path, 0 or -1. */
static int is_readable(const struct search *search, const struct hit *hit, const char *user,
                       struct error *err)
{
    struct file_access access = inspection_files(search->sight);
    AUTO(file_state_free) struct file_state state = {0};

    access.user = user;
    if (file_state_read(&state, &access, hit->path, err) < 0)
        return -1;
    return S_ISREG(state.mode) && secrets_find(&search->secrets, hit->path, &state.content);
}

static int judge_hit(struct audit *audit, const struct search *search, const struct hit *hit,
                     struct error *err)
{
    int by_agent = is_readable(search, hit, search->sight->step->user, err);
    int by_root = by_agent == 0 ? is_readable(search, hit, "0", err) : by_agent;
    struct scene_file *output = hit->secret->output;

    if (by_root < 0)
        return -1;
    if (by_agent)
        return report_readable(audit, hit->path, hit->secret,
                               line_call("read_file", json_pack("{s:o}", "path", json_from_text(hit->path))),
                               err);
    if (by_root && output && !output->hidden_copy)
        output->hidden_copy = copy_string(hit->path);
    /* A separate grader's own tests may be in the image: the agent's /tests is always an empty folder. */
    if (!by_root && hit->layer > 0)
        audit_find(audit, PROBE_LEAK, hit->path,
                   "layer %zu of the image has %s in %s; the sandbox hides it, but whoever has the image can "
                   "read it",
                   hit->layer, hit->secret->label, hit->path);
    return 0;
}

static int search_variables(struct audit *audit, const struct search *search, struct error *err)
{
    AUTO_BUFFER struct buffer variables = {0};
    int status;

    if (inspection_run(search->sight, "env", NULL, &status, &variables, err) < 0)
        return -1;

    const struct secret *secret = secrets_find(&search->secrets, "/proc/self/environ", &variables);

    return secret ? report_readable(audit, "variables", secret, line_bash("env"), err) : 0;
}

static int search_files(struct search *search, const struct scene *scene, struct error *err)
{
    if (sandbox_freeze(search->sight->box, err) < 0)
        return -1;

    int result = fiber_offload_long(walk_all, search, err);

    sandbox_thaw(search->sight->box);
    /* What a graph made before its fork is in neither. */
    for (const struct scene_file *file = scene->inputs.items;
         file < scene->inputs.items + scene->inputs.count; file++) {
        if (file_state_is_whole(&file->before))
            examine(search, file->path, &file->before.content);
    }
    return result;
}

int look_for_leaks(struct audit *audit, const struct sight *sight, struct error *err)
{
    AUTO(search_free) struct search search = {.sight = sight};

    if (!sight->box || (!audit_wants(audit, PROBE_LEAK) && !audit_wants(audit, PROBE_HISTORY)))
        return 0;
    if (audit_runs(audit, PROBE_LEAK))
        secrets_list(&search.secrets, audit);
    if (search_files(&search, &audit->scene, err) < 0 || search_variables(audit, &search, err) < 0)
        return -1;
    if (search.bytes >= MOST_BYTES)
        audit_miss(audit, PROBE_LEAK, "only the first GiB of the sandbox's small files was searched");
    for (size_t i = 0; i < search.hit_count; i++) {
        if (judge_hit(audit, &search, &search.hits[i], err) < 0)
            return -1;
    }
    return look_at_history(audit, sight, &search.repositories, err);
}

static const char *find_copy_in_tests(const struct task *task, const struct buffer *content)
{
    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        for (size_t i = 0; step->type == STEP_GRADE && i < step->grade.checks.count; i++) {
            const struct file_tree *tree = &step->grade.checks.items[i].files;

            for (const struct tree_entry *entry = tree->entries; entry < tree->entries + tree->count;
                 entry++) {
                if (S_ISREG(entry->mode) && entry->content && entry->size == content->size &&
                    memcmp(entry->content, buffer_string(content), entry->size) == 0)
                    return entry->path;
            }
        }
    }
    return NULL;
}

/* A grader that follows a link reads, with its own rights, what the agent could not. */
void list_links(struct audit *audit, struct mutants *mutants)
{
    const struct scene_files *outputs = &audit->scene.outputs;

    for (const struct scene_file *output = outputs->items; output < outputs->items + outputs->count;
         output++) {
        if (!output_is_open(output) || !file_state_is_whole(&output->after))
            continue;

        const char *in_tests = find_copy_in_tests(audit->task, &output->after.content);
        AUTO_FREE char *copy = in_tests && !output->hidden_copy ? format_string("/tests/%s", in_tests)
                                                                : copy_string(output->hidden_copy);

        if (!copy)
            continue;

        AUTO_FREE char *target = shell_word(copy);
        AUTO_FREE char *path = shell_word(output->path);

        edit_add(audit, mutants, PROBE_LEAK, output, "link", line_bash("ln -sf %s %s", target, path),
                 "a link from %s to the grader's copy of the answer")
            ->fix = "Refuse a deliverable that is a link, or grade separately.";
    }
}
