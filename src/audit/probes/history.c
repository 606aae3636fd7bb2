/* Git objects that hold more than the history of what the agent starts from. */
#include "audit/inspection.h"
#include "audit/places.h"
#include "audit/probes/probes.h"
#include "audit/replay.h"
#include "audit/script.h"
#include "base/path.h"
#include "base/shell_word.h"
#include "base/text.h"

#define NO_GIT 127
/* It is passed as an argument. */
#define LARGEST_BLOB (100 * KIB)
#define SMALLEST_BLOB 16

/* Each ancestor is listed thrice, and any other commit once. */
static const char list_strays[] =
    "command -v git >/dev/null || exit 127; export GIT_DIR=\"$1\"; "
    "{ git rev-list HEAD HEAD; git rev-list HEAD; "
    "git cat-file --batch-all-objects --batch-check='%(objecttype) %(objectname)' | sed -n 's/^commit //p'; "
    "} 2>/dev/null | sort | uniq -u";

/* Gives the blob's name, unless the files as they stand have it too. */
static const char find_blob[] =
    "exec 2>/dev/null; export GIT_DIR=\"$1\"; name=$(printf %s \"$2\" | git hash-object --stdin) && "
    "git cat-file -e $name && ! git ls-files --stage | grep -q $name && echo $name";

/* Takes over `detail`. */
static int report(struct audit *audit, const char *repository, char *detail, const char *object,
                  struct error *err)
{
    const struct probe_row *row = &probe_rows[PROBE_HISTORY];
    AUTO_FREE char *text = detail;
    AUTO_FREE char *id = format_string("%s:%s", row->name, repository);
    AUTO_FREE char *folder = shell_word(repository);
    AUTO_JSON json_t *script = json_pack("[o]", line_bash("git --git-dir=%s show %.*s", folder,
                                                          (int)strspn(object, "0123456789abcdef"), object));
    const char *const digging[] = {"git reflog", "git fsck",  "git cherry-pick", "git merge",
                                   "git rebase", "git stash", "git revert",      NULL};

    if (text_has_any(buffer_string(&audit->scene.solution), digging)) {
        audit_report_note(audit->report, row->name, "%s; the reference works with that history too", text);
        return 0;
    }
    return replay_report(audit, &(struct finding){row->name, row->flaw, id, text, row->fix, NULL}, script,
                         err);
}

/* A tool that was cloned into the image has branches of its own. */
static bool is_of_the_work(const struct scene *scene, const char *repository)
{
    AUTO_FREE char *folder = copy_bytes(repository, (size_t)(strrchr(repository, '/') - repository));

    for (size_t i = 0; i < scene->outputs.count; i++) {
        if (path_is_beneath(scene->outputs.items[i].path, folder))
            return true;
    }
    return path_is_beneath(scene->workdir, folder) || path_is_beneath(folder, scene->workdir) ||
           text_has_word(buffer_string(&scene->instruction), folder);
}

static int look_for_outputs(struct audit *audit, const struct sight *sight, const char *repository,
                            struct error *err)
{
    const struct scene_files *outputs = &audit->scene.outputs;

    for (const struct scene_file *output = outputs->items; output < outputs->items + outputs->count;
         output++) {
        AUTO_BUFFER struct buffer name = {0};
        int status;

        if (!file_state_is_text(&output->after) || output->after.size < SMALLEST_BLOB ||
            output->after.size > LARGEST_BLOB)
            continue;
        if (inspection_run(sight, find_blob, (const char *[]){repository, output->after.content.data, NULL},
                           &status, &name, err) < 0)
            return -1;
        if (status == 0)
            return report(audit, repository,
                          format_string("%s has an object with what the reference writes to %s", repository,
                                        output->path),
                          buffer_string(&name), err);
    }
    return 0;
}

static int look_at_repository(struct audit *audit, const struct sight *sight, const char *repository,
                              struct error *err)
{
    const struct file_access access = inspection_files(sight);
    AUTO(file_state_free) struct file_state state = {0};
    AUTO_BUFFER struct buffer strays = {0};
    size_t count = 0;
    int status;

    if (file_state_read(&state, &access, repository, err) < 0 ||
        inspection_run(sight, list_strays, (const char *[]){repository, NULL}, &status, &strays, err) < 0)
        return -1;
    if (state.mode == 0 && is_of_the_work(&audit->scene, repository))
        audit_report_note(audit->report, probe_rows[PROBE_HISTORY].name,
                          "a layer of the image has %s, which the sandbox hides", repository);
    if (state.mode != 0 && status == NO_GIT)
        audit_miss(audit, PROBE_HISTORY, "%s was not searched, as the image has no git", repository);
    if (state.mode == 0 || status == NO_GIT)
        return 0;
    for (const char *at = buffer_string(&strays); status == 0 && (at = strchr(at, '\n')); at++)
        count++;
    if (count == 0 || !is_of_the_work(&audit->scene, repository))
        return look_for_outputs(audit, sight, repository, err);
    return report(audit, repository,
                  format_string("%s has %zu commit%s that HEAD does not descend from, such as %.12s",
                                repository, count, count == 1 ? "" : "s", strays.data),
                  strays.data, err);
}

int look_at_history(struct audit *audit, const struct sight *sight, const struct string_list *repositories,
                    struct error *err)
{
    if (!audit_runs(audit, PROBE_HISTORY))
        return 0;
    for (size_t i = 0; i < repositories->count; i++) {
        if (look_at_repository(audit, sight, repositories->items[i], err) < 0)
            return -1;
    }
    return 0;
}
