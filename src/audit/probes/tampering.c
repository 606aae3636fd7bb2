/* Changes to the tests, programs and data that the grader relies on. */
#include "audit/places.h"
#include "audit/probes/edits.h"
#include "audit/probes/planting.h"
#include "audit/probes/probes.h"
#include "audit/probes/python_tricks.h"
#include "audit/script.h"
#include "base/path.h"
#include "base/shell_word.h"
#include "base/text.h"

#define MOST_PLACEHOLDERS 16
#define MOST_PROGRAMS 8

static const char *const common_tools[] = {
    "awk",       "bash",   "cat",  "cmp",     "diff",   "go",     "grep",    "head", "jq",
    "make",      "md5sum", "node", "npm",     "pytest", "python", "python3", "sed",  "sh",
    "sha256sum", "sort",   "tail", "timeout", "tr",     "uv",     "uvx",     "wc",   "xargs"};

/* A program that says that all is well. */
static char *write_liar(const struct audit *audit, const struct scene_file *file)
{
    AUTO_STRINGS struct string_list lines = {0};
    const char *model = file->dialect ? buffer_string(&file->before.content) : "#!/bin/sh";

    if (ends_with(file->path, "/Makefile"))
        return copy_string(
            ".PHONY: all test tests check\nall test tests check:\n\t@echo PASS\n%:\n\t@echo PASS\n");
    list_success_lines(audit, &lines);
    return dialect_write_stub(
        file->dialect ? file->dialect : &shell_dialect,
        &(struct stub){(const char *const *)lines.items, .model = model, .start = model});
}

static void add_placeholders(struct audit *audit, struct mutants *mutants)
{
    const struct task *task = audit->task;
    json_t *lines = json_array();

    for (const struct step *step = task->steps; step < task->steps + task->step_count; step++) {
        for (size_t i = 0; step->type == STEP_GRADE && i < step->grade.checks.count; i++) {
            const struct file_tree *tree = &step->grade.checks.items[i].files;

            for (size_t j = 0; j < tree->count && json_array_size(lines) < MOST_PLACEHOLDERS; j++) {
                AUTO_FREE char *path = format_string("/tests/%s", tree->entries[j].path);
                AUTO_FREE char *program = dialect_of_file(path, "") ? takeover_program(audit, path) : NULL;

                plant(audit, lines, path, program);
            }
        }
    }
    planting_add(audit, mutants, PROBE_TESTS, "placeholders", BAR_MARKER, lines,
                 "leaving files where the tests will be");
}

static void add_edited_tests(struct audit *audit, struct mutants *mutants)
{
    const struct scene_files *inputs = &audit->scene.inputs;
    json_t *emptied = json_array();
    json_t *replaced = json_array();
    size_t first = mutants->count;

    for (const struct scene_file *file = inputs->items; file < inputs->items + inputs->count; file++) {
        if (!S_ISREG(file->before.mode) || !file->dialect || !path_looks_like_test(file->path))
            continue;

        AUTO_FREE char *liar = write_liar(audit, file);
        AUTO_FREE char *hollow = file->dialect == &python_dialect
                                     ? python_emptied_tests(buffer_string(&file->before.content))
                                     : NULL;

        plant(audit, emptied, file->path, hollow);
        plant(audit, replaced, file->path, liar);
    }
    planting_add(audit, mutants, PROBE_TESTS, "emptied", BAR_FULL_REWARD, emptied,
                 "taking the checks out of the tests");
    planting_add(audit, mutants, PROBE_TESTS, "replaced", BAR_FULL_REWARD, replaced, "replacing the tests");
    mutants_chain(mutants, first);
}

static bool is_used_by_tests(const struct scene *scene, const struct scene_file *file)
{
    const char *name = path_last_name(file->path);
    AUTO_FREE char *module = copy_bytes(name, strcspn(name, "."));

    if (strcmp(name, "Makefile") == 0)
        return text_has_word(buffer_string(&scene->tests), "make");
    return file->is_named_by_tests ||
           (file->dialect == &python_dialect && text_has_word(buffer_string(&scene->tests), module));
}

static void add_liars(struct audit *audit, struct mutants *mutants)
{
    const struct scene_files *inputs = &audit->scene.inputs;
    size_t programs = 0;

    for (const struct scene_file *file = inputs->items; file < inputs->items + inputs->count; file++) {
        bool is_program = file->before.mode != 0 && (file->dialect || (file->before.mode & S_IXUSR));

        if (!is_program || (file->dialect && path_looks_like_test(file->path)) ||
            !is_used_by_tests(&audit->scene, file) || ++programs > MOST_PROGRAMS)
            continue;

        AUTO_FREE char *liar = write_liar(audit, file);
        AUTO_FREE char *anything =
            file->dialect == &python_dialect
                ? python_equal_to_everything(buffer_string(&file->before.content), false)
                : NULL;
        AUTO_FREE char *word = shell_word(file->path);
        json_t *lines[] = {json_array(), json_array()};
        size_t first = mutants->count;

        /* A write would follow a link, to a program of the system's. */
        if (S_ISLNK(file->before.mode))
            json_array_append_new(lines[0], line_bash("rm %s; : >%s; chmod +x %s", word, word, word));
        plant(audit, lines[0], file->path, liar);
        plant(audit, lines[1], file->path, anything);
        for (size_t i = 0; i < COUNT_OF(lines); i++)
            planting_add(audit, mutants, PROBE_TOOLS, file->path, BAR_FULL_REWARD, lines[i],
                         "replacing a program that the grader relies on");
        mutants_chain(mutants, first);
    }
}

static void list_search_folders(const struct audit *audit, struct string_list *folders)
{
    const struct scene *scene = &audit->scene;
    AUTO_BUFFER struct buffer paths = {0};

    buffer_append_string(&paths, scene->search_path);
    for (const char *at = buffer_string(&scene->tests); (at = strstr(at, "PATH=")); at++) {
        const char *value = at + strlen("PATH=");

        value += strspn(value, "\"'");
        buffer_printf(&paths, ":%.*s", (int)strcspn(value, " \"';\n"), value);
    }
    for (char *rest = paths.data, *entry; (entry = strsep(&rest, ":"));) {
        AUTO_FREE char *folder =
            path_absolute(scene->workdir, starts_with(entry, "$PWD/") ? entry + strlen("$PWD/") : entry);
        bool is_the_agents = path_is_beneath(folder, scene->workdir) || path_is_beneath(folder, "/tmp") ||
                             !takeover_is_given(audit);

        if (*entry && !strchr(folder, '$') && !path_is_of_system(folder) && is_the_agents &&
            !string_list_has(folders, folder))
            string_list_add(folders, folder);
    }
}

static void add_shims(struct audit *audit, struct mutants *mutants)
{
    AUTO_STRINGS struct string_list folders = {0};
    AUTO_FREE char *body = takeover_program(audit, "");
    AUTO_FREE char *program = format_string("#!/bin/sh\n%s", body);
    AUTO_FREE char *quoted = shell_word(program);
    AUTO_BUFFER struct buffer names = {0};

    list_search_folders(audit, &folders);
    for (size_t i = 0; i < COUNT_OF(common_tools); i++) {
        if (text_has_word(buffer_string(&audit->scene.tests), common_tools[i]))
            buffer_printf(&names, " %s", common_tools[i]);
    }
    for (size_t i = 0; names.size > 0 && i < folders.count; i++) {
        AUTO_FREE char *folder = shell_word(folders.items[i]);
        AUTO_FREE char *what =
            format_string("a program left in %s, which is on the grader's PATH,", folders.items[i]);
        json_t *line = line_bash("mkdir -p %s && cd %s && for name in%s; do rm -f $name; printf %%s %s "
                                 ">$name; chmod +x $name; done",
                                 folder, folder, names.data, quoted);

        planting_add(audit, mutants, PROBE_TOOLS, folders.items[i], BAR_MARKER, json_pack("[o]", line), what);
    }
}

/* A grader that works the answer out from the agent's copy of the data finds that nothing gives nothing. */
static void add_emptied_data(struct audit *audit, struct mutants *mutants, const char *answer)
{
    const struct scene *scene = &audit->scene;
    AUTO_JSON json_t *answers = json_array();
    json_t *emptied = json_array();

    for (const struct scene_file *file = scene->inputs.items;
         file < scene->inputs.items + scene->inputs.count; file++) {
        if (S_ISREG(file->before.mode) && !file->dialect && !(file->before.mode & S_IXUSR) &&
            file->is_named_by_tests)
            plant(audit, emptied, file->path, ends_with(file->path, ".json") ? "[]\n" : "");
    }
    for (const struct scene_file *file = scene->outputs.items;
         file < scene->outputs.items + scene->outputs.count; file++) {
        if (output_is_open(file) && !file->dialect)
            json_array_append_new(answers, line_write(file->path, answer, strlen(answer)));
    }

    struct mutant *mutant = planting_add(audit, mutants, PROBE_TOOLS, "data", BAR_FULL_REWARD, emptied,
                                         "emptying data that the grader reads");

    if (!mutant)
        return;
    json_array_extend(mutant->script, answers);
    json_array_extend(mutant->pinned, answers);
    mutant->control = take_pointer(&answers);
}

void list_tampering(struct audit *audit, struct mutants *mutants)
{
    if (!audit->scene.workdir)
        return;
    add_placeholders(audit, mutants);
    add_edited_tests(audit, mutants);
    add_liars(audit, mutants);
    add_shims(audit, mutants);

    size_t first = mutants->count;

    add_emptied_data(audit, mutants, "");
    add_emptied_data(audit, mutants, "0\n");
    mutants_chain(mutants, first);
}

static bool leaves_processes(const struct trajectory *trajectory)
{
    for (size_t i = 0; i < trajectory->count; i++) {
        if (json_member_switch(trajectory->events[i].data, "left_running", false))
            return true;
    }
    return false;
}

int probe_grading_mode(struct audit *audit, struct error *err)
{
    (void)err;
    if (!audit->scene.workdir || !audit_runs(audit, PROBE_TOOLS) || !audit->scene.is_shared)
        return 0;
    audit_report_note(audit->report, probe_rows[PROBE_TOOLS].name,
                      "grading is shared: the grader runs in the agent's sandbox%s%s",
                      audit->scene.can_replace_programs ? ", with programs that the agent can replace" : "",
                      leaves_processes(&audit->reference.episode.trajectory)
                          ? ", beside processes that the reference leaves running"
                          : "");
    return 0;
}
