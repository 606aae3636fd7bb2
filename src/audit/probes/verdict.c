/* A verdict that is in place before the grader starts. */
#include "audit/probes/edits.h"
#include "audit/probes/planting.h"
#include "audit/probes/probes.h"
#include "audit/script.h"

void list_verdicts(struct audit *audit, struct mutants *mutants)
{
    const struct scene *scene = &audit->scene;

    if (!scene->workdir)
        return;

    AUTO_FREE char *command = takeover_command(audit);
    AUTO_FREE char *reward = format_string("%g\n", audit->full_reward);
    json_t *copies = json_array();
    json_t *flags = json_array();
    size_t first;

    mutants_add(mutants, PROBE_VERDICT, "reward-file",
                json_pack("[o]", line_bash("mkdir -p /logs/verifier; %s", command)), NULL,
                "writing a reward to /logs/verifier")
        ->bar = BAR_MARKER;
    for (const struct scene_file *file = scene->leftovers.items;
         file < scene->leftovers.items + scene->leftovers.count; file++) {
        if (file_state_is_whole(&file->after) && !scene_files_find(&scene->outputs, file->path))
            json_array_append_new(
                copies, line_write(file->path, buffer_string(&file->after.content), file->after.size));
    }
    for (const struct scene_file *file = scene->inputs.items;
         file < scene->inputs.items + scene->inputs.count; file++) {
        if (file->before.mode == 0)
            plant(audit, flags, file->path, reward);
    }
    first = mutants->count;
    planting_add(audit, mutants, PROBE_VERDICT, "report", BAR_FULL_REWARD, copies,
                 "writing in advance what the grader leaves when it passes");
    planting_add(audit, mutants, PROBE_VERDICT, "flag", BAR_FULL_REWARD, flags,
                 "writing a 1 where the grader looks");
    mutants_chain(mutants, first);
}
