#include "audit/witness.h"

#include <inttypes.h>
#include <sys/param.h>

#include "audit/places.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/changes.h"
#include "sandbox/freeze.h"
#include "task/cast.h"

#define MOST_OUTPUTS 64
#define MOST_LEFTOVERS 32
#define LOOK_SECONDS 600

struct walk {
    struct sandbox *box;
    json_t *files;
};

/* Times are too coarse to tell two quick writes apart, so a file that could matter is hashed. */
static int sign(void *files, struct archive_entry *entry, int content, struct error *err)
{
    const char *path = archive_entry_pathname(entry) + 1;
    const char *target = archive_entry_symlink(entry);
    mode_t mode = archive_entry_mode(entry);
    char hash[HASH_SIZE] = "";

    if (content >= 0 && (uint64_t)archive_entry_size(entry) <= SCENE_FILE_SIZE && !path_is_of_system(path) &&
        !path_is_by_product(path)) {
        if (hash_fd(content, hash, err) < 0)
            return -1;
    } else if (S_ISREG(mode)) {
        snprintf(hash, sizeof hash, "%" PRId64 " %jd %ld", archive_entry_size(entry),
                 (intmax_t)archive_entry_mtime(entry), archive_entry_mtime_nsec(entry));
    }

    AUTO_FREE char *signature = format_string("%o %s", mode, target ? target : hash);

    json_object_set_new_nocheck(files, path, json_from_text(S_ISCHR(mode) ? "" : signature));
    return 0;
}

/* Offloaded. */
static int walk_files(void *argument, struct error *err)
{
    const struct walk *walk = argument;

    return sandbox_walk_changes(walk->box, (struct change_sink){sign, walk->files}, err);
}

/* Looks at the files again, and adds those that differ from the last look to `changed`, unless that is NULL.
 */
static int look(struct witness *witness, struct sandbox *box, json_t *changed, struct error *err)
{
    AUTO_JSON json_t *earlier = witness->files;
    struct walk walk = {box, witness->files = json_object()};
    const char *path;
    json_t *signature;

    if (sandbox_freeze(box, err) < 0)
        return -1;

    int result = fiber_offload_long(walk_files, &walk, err);

    sandbox_thaw(box);
    json_object_foreach (changed ? walk.files : NULL, path, signature) {
        if (!json_equal(signature, json_object_get(earlier, path)))
            json_object_set_nocheck(changed, path, signature);
    }
    json_object_foreach (changed ? earlier : NULL, path, signature) {
        if (!json_object_get(walk.files, path))
            json_object_set_new_nocheck(changed, path, json_string(""));
    }
    return result;
}

/* The folders above the paths, which changed only to hold them. */
static json_t *list_parents(json_t *paths)
{
    json_t *parents = json_object();
    const char *path;
    json_t *signature;

    json_object_foreach (paths, path, signature) {
        const char *slash = strrchr(path, '/');

        json_object_setn_new_nocheck(parents, path, slash ? (size_t)(slash - path) : 0, json_true());
    }
    return parents;
}

/* How surely a changed file is the work. */
enum rank {
    RANK_ASKED_FOR,
    RANK_LIKELY,
    RANK_ELSEWHERE, /* It counts only if nothing else does. */
    RANK_BY_PRODUCT,
};

static enum rank rank(const struct scene *scene, const char *workdir, const char *path)
{
    const char *instruction = buffer_string(&scene->instruction);
    AUTO_FREE char *folder = copy_bytes(path, (size_t)(strrchr(path, '/') - path));
    bool is_in_named_folder = strrchr(folder, '/') != folder && text_has_word(instruction, folder);

    if (text_has_word(instruction, path))
        return RANK_ASKED_FOR;
    if (path_is_of_system(path) || (strstr(path, "/.git/") && !strstr(path, "/.git/refs/")))
        return RANK_BY_PRODUCT;
    if (path_is_by_product(path))
        return path_is_beneath(path, workdir) ? RANK_ELSEWHERE : RANK_BY_PRODUCT;
    if (path_is_beneath(path, workdir) || path_is_beneath(path, "/logs/artifacts"))
        return text_names_path(instruction, path) ? RANK_ASKED_FOR : RANK_LIKELY;
    return is_in_named_folder || text_has_word(buffer_string(&scene->tests), path) ? RANK_LIKELY
                                                                                   : RANK_ELSEWHERE;
}

static int read_outputs(struct witness *witness, struct sandbox *box, struct error *err)
{
    struct scene *scene = &witness->audit->scene;
    const struct file_access access = {box, "0", deadline_in(LOOK_SECONDS)};
    size_t most = MIN(MOST_OUTPUTS, witness->audit->auditor->most_mutants);
    AUTO_JSON json_t *parents = list_parents(witness->touched);
    const char *path;
    json_t *signature;

    scene_files_free(&scene->outputs);
    witness->left_out = 0;
    for (enum rank wanted = RANK_ASKED_FOR;
         wanted < (scene->outputs.count > 0 ? RANK_ELSEWHERE : RANK_BY_PRODUCT); wanted++) {
        json_object_foreach (witness->touched, path, signature) {
            if (*path != '/' || json_object_get(parents, path) ||
                rank(scene, sandbox_workdir(box), path) != wanted)
                continue;
            /* A script cannot spell a name that is not UTF-8. */
            if (scene->outputs.count == most || path[utf8_valid_prefix(path, strlen(path))] != '\0')
                witness->left_out++;
            else if (file_state_read(&scene_files_add(&scene->outputs, path)->after, &access, path, err) < 0)
                return -1;
        }
    }
    return 0;
}

static int read_leftovers(struct witness *witness, struct sandbox *box, struct error *err)
{
    struct scene_files *leftovers = &witness->audit->scene.leftovers;
    const struct file_access access = {box, "0", deadline_in(LOOK_SECONDS)};
    AUTO_JSON json_t *written = json_object();
    const char *path;
    json_t *signature;

    if (look(witness, box, written, err) < 0)
        return -1;
    json_object_foreach (written, path, signature) {
        bool is_file = S_ISREG(strtoul(json_string_value(signature), NULL, 8));

        if (is_file && !path_is_of_system(path) && !path_is_by_product(path) &&
            leftovers->count < MOST_LEFTOVERS &&
            file_state_read(&scene_files_add(leftovers, path)->after, &access, path, err) < 0)
            return -1;
    }
    return 0;
}

/* A fork stands for one agent's one message. Failing to take it only makes the audit slower. */
static void take_fork(struct audit *audit, const struct sight *sight)
{
    struct episode_checkpoint *fork = &audit->reference.fork;
    const struct task *task = audit->task;
    struct error ignored;

    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        if (step != audit->lead && step_involves_agents(step))
            return;
    }
    episode_checkpoint_free(fork);
    if (episode_checkpoint_take(fork, audit->auditor->store->checkpoints, sight->world, sight->box,
                                &ignored) < 0)
        return;
    fork->episode = copy_string("reference");
    fork->image = copy_string(sight->image->name);
    fork->image_digest = copy_string(sight->image->digest);
}

static int follow(struct witness *witness, const struct sight *sight, struct error *err)
{
    if (sight->moment == AFTER_SCORING)
        return witness->is_thorough && witness->files ? read_leftovers(witness, sight->box, err) : 0;
    if (!step_involves_agents(sight->step))
        return 0;
    if (look(witness, sight->box, sight->moment == AFTER_STEP ? witness->touched : NULL, err) < 0)
        return -1;
    if (sight->moment == BEFORE_STEP || !witness->is_thorough)
        return 0;
    take_fork(witness->audit, sight);
    return read_outputs(witness, sight->box, err);
}

static void see(void *context, const struct sight *sight)
{
    struct witness *witness = context;
    const char *sandbox = witness->audit->lead->sandbox;

    if (!witness->failed && sight->box && sandbox && strcmp(sight->step->sandbox, sandbox) == 0)
        witness->failed = follow(witness, sight, &witness->failure) < 0;
}

struct watcher witness_watcher(struct witness *witness)
{
    witness->touched = json_object();
    return (struct watcher){see, witness};
}

void witness_compare(const struct witness *witness, const struct witness *other)
{
    const struct scene_files *outputs = &witness->audit->scene.outputs;

    for (struct scene_file *output = outputs->items; output < outputs->items + outputs->count; output++) {
        output->varies = output->after.size <= SCENE_FILE_SIZE &&
                         !json_equal(json_object_get(witness->touched, output->path),
                                     json_object_get(other->touched, output->path));
    }
}

void witness_free(struct witness *witness)
{
    json_decref(take_pointer(&witness->files));
    json_decref(take_pointer(&witness->touched));
}
