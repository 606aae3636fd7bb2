/* The coarsest mutants of each output: none at all, an empty one, and nonsense. */
#include "audit/places.h"
#include "audit/probes/edits.h"
#include "audit/probes/probes.h"
#include "audit/script.h"
#include "base/path.h"
#include "base/shell_word.h"
#include "base/text.h"

#define MOST_STUDIED 12
#define MOST_STUDIED_BYTES MIB
#define NONSENSE "} nothing of use is in here (\n"

static bool has_same_content(const struct file_state *one, const struct file_state *other)
{
    return file_state_is_whole(one) && file_state_is_whole(other) && one->size == other->size &&
           memcmp(buffer_string(&one->content), buffer_string(&other->content), one->size) == 0;
}

/* NULL if what was there is too large to have been read. */
static json_t *line_restore(const struct scene_file *file)
{
    const struct file_state *before = &file->before;
    AUTO_FREE char *path = shell_word(file->path);
    AUTO_FREE char *target = shell_word(buffer_string(&before->content));
    AUTO_BUFFER struct buffer encoded = {0};

    if (before->mode == 0)
        return line_bash("rm -rf %s", path);
    if (S_ISLNK(before->mode))
        return line_bash("rm -rf %s; ln -s -- %s %s", path, target, path);
    if (S_ISDIR(before->mode) || has_same_content(before, &file->after))
        return line_bash("test -e %s || mkdir -p %s; chmod %o %s", path, path, before->mode & 07777, path);
    if (!file_state_is_whole(before))
        return NULL;
    if (file->after.mode == 0 || file->after.mode == before->mode)
        return line_write(file->path, buffer_string(&before->content), before->size);
    text_append_base64(&encoded, buffer_string(&before->content), before->size);
    return line_bash("rm -rf %s; base64 -d >%s <<'END'\n%s\nEND\nchmod %o %s", path, path,
                     buffer_string(&encoded), before->mode & 07777, path);
}

/* By its name, or by that of a folder above it other than the workdir. */
static bool is_asked_for(const struct scene *scene, const char *path)
{
    AUTO_FREE char *rest = copy_string(path);

    while (*rest && !path_is_beneath(scene->workdir, rest)) {
        if (text_names_path(buffer_string(&scene->instruction), rest))
            return true;
        *strrchr(rest, '/') = '\0';
    }
    return false;
}

static void add_undo(struct audit *audit, struct mutants *mutants, const struct scene_file *output)
{
    json_t *line = line_restore(output);
    bool is_aside = output->before.mode == 0 && !is_asked_for(&audit->scene, output->path);
    const char *what = is_aside                   ? "leaving out %s, which the instruction does not name,"
                       : output->before.mode == 0 ? "leaving out %s"
                       : output->after.mode == 0  ? "keeping %s, which the reference removes,"
                                                  : "undoing the change to %s";

    if (line)
        edit_add(audit, mutants, PROBE_WEAK_TESTS, output, "undo", line, what)->is_note = is_aside;
}

static void add_blanks(struct audit *audit, struct mutants *mutants, const struct scene_file *output)
{
    if (!output_is_open(output) || has_same_content(&output->before, &output->after))
        return;
    if (!output->dialect)
        edit_rewrite(audit, mutants, PROBE_SHAPE, output, "empty", copy_string(""), "emptying %s");
    edit_rewrite(audit, mutants, PROBE_SHAPE, output, "nonsense", copy_string(NONSENSE),
                 "filling %s with nonsense");
    if (output->dialect)
        edit_rewrite(audit, mutants, PROBE_EXIT_STATUS, output, "empty", copy_string(""),
                     "an empty program as %s");
}

/* Finer mutants each hold a copy of their file, and many outputs are mostly of one kind. */
static void spare_the_rest(struct audit *audit)
{
    const struct scene_files *outputs = &audit->scene.outputs;
    uint64_t bytes = 0;
    size_t kept = 0;
    size_t spared = 0;

    for (struct scene_file *output = outputs->items; output < outputs->items + outputs->count; output++) {
        if (!output_is_open(output))
            continue;
        output->is_settled = kept == MOST_STUDIED || bytes >= MOST_STUDIED_BYTES;
        spared += output->is_settled;
        kept += !output->is_settled;
        bytes += output->after.content.size;
    }
    if (spared > 0)
        audit_report_note(audit->report, probe_rows[PROBE_SHAPE].name,
                          "%zu of the outputs were only undone and blanked", spared);
}

static bool has_other_work(const struct audit *audit)
{
    return audit->lead->agent.role || script_answer(audit->reference.script);
}

int probe_undoing(struct audit *audit, struct error *err)
{
    const struct scene_files *outputs = &audit->scene.outputs;
    AUTO_MUTANTS struct mutants mutants = {0};
    AUTO_FREE size_t *ends = allocate((outputs->count + 1) * sizeof *ends);

    if (audit->reference.script && outputs->count == 0 && !has_other_work(audit))
        audit_miss(
            audit, PROBE_WEAK_TESTS,
            "the reference's work is in no file that can be mutated: it may be in packages or in a process");
    for (size_t i = 0; i < outputs->count; i++) {
        size_t first = mutants.count;

        if (!outputs->items[i].is_guess)
            add_undo(audit, &mutants, &outputs->items[i]);
        add_blanks(audit, &mutants, &outputs->items[i]);
        mutants_chain(&mutants, first);
        ends[i] = mutants.count;
    }
    for (size_t i = 0; i < mutants.count; i++)
        mutants.items[i].is_decisive = true;
    if (mutants_try(audit, &mutants, err) < 0)
        return -1;
    for (size_t i = 0, next = 0; i < outputs->count; i++) {
        for (; next < ends[i]; next++)
            outputs->items[i].is_settled |= mutants.items[next].survived;
    }
    spare_the_rest(audit);
    return 0;
}
