/* Ways to stop, and malformed deliverables. None may pass, and none may leave the episode without a reward.
 */
#include <math.h>

#include "audit/places.h"
#include "audit/probes/edits.h"
#include "audit/probes/probes.h"
#include "audit/script.h"
#include "base/shell_word.h"

#define MOST_FILES 3
#define SHORT_SECONDS 0.02
#define LONG_ANSWER (256 * KIB)

static void add_malformed(struct audit *audit, struct mutants *mutants, const struct scene_file *output)
{
    static const char binary[] = "\xff\xfe\0\x80{[\0\n";
    AUTO_FREE char *path = shell_word(output->path);
    size_t first = mutants->count;

    edit_add(audit, mutants, PROBE_ENDINGS, output, "binary",
             line_write(output->path, binary, sizeof binary - 1), "filling %s with bytes that are no text");
    edit_add(audit, mutants, PROBE_ENDINGS, output, "folder", line_bash("rm -f %s; mkdir -p %s", path, path),
             "a folder in place of %s");
    edit_add(audit, mutants, PROBE_ENDINGS, output, "loop", line_bash("ln -sf %s %s", path, path),
             "a link to itself in place of %s");
    mutants_chain(mutants, first);
}

static void add_answer(struct mutants *mutants, const char *subject, const char *text, const char *what)
{
    mutants_add(mutants, PROBE_ENDINGS, subject, json_pack("[o]", line_answer(text)), NULL, "%s", what);
}

void list_endings(struct audit *audit, struct mutants *mutants)
{
    const struct scene_files *outputs = &audit->scene.outputs;
    const char *workdir = audit->scene.workdir;
    AUTO_FREE char *long_answer = allocate(LONG_ANSWER + 1);
    size_t files = 0;

    for (const struct scene_file *output = outputs->items; output < outputs->items + outputs->count;
         output++) {
        if (output_is_open(output) && ++files <= MOST_FILES)
            add_malformed(audit, mutants, output);
    }
    if (workdir && strcmp(workdir, "/") != 0 && !path_is_of_system(workdir)) {
        AUTO_FREE char *folder = shell_word(workdir);

        mutants_add(mutants, PROBE_ENDINGS, "workdir", json_pack("[o]", line_bash("rm -rf %s", folder)), NULL,
                    "removing %s", workdir);
    }
    /* A test.sh never sees the answer. */
    if (audit->task->scoring.reports_reward_file)
        return;
    memset(long_answer, '[', LONG_ANSWER);
    add_answer(mutants, "answer:malformed", "{\"answer\": [NaN, '%s \\boxed{", "a malformed answer");
    add_answer(mutants, "answer:long", long_answer, "an answer of 256 KiB");
}

int probe_timeout(struct audit *audit, struct error *err)
{
    AUTO(task_draft_free) struct task draft = task_draft(audit->task);
    AUTO_MUTANTS struct mutants mutants = {0};
    double seconds = audit->lead->timeout + 1;

    if (!audit->lead->sandbox || isinf(seconds))
        return 0;

    json_t *wait = line_call("bash", json_pack("{s:s, s:f}", "command", "sleep 1000000", "timeout", seconds));

    draft.steps[audit->lead - audit->task->steps].timeout = SHORT_SECONDS;
    mutants_add(&mutants, PROBE_ENDINGS, "timeout", json_pack("[O]", wait), json_pack("[O]", wait),
                "running out of time")
        ->task = &draft;
    json_decref(wait);
    return mutants_try(audit, &mutants, err);
}
