/*
 * A table of the cases that the agent can see. The reference stands in for that table: it is made to fail on
 * any input that is not in the instruction or the workdir.
 */
#include <ctype.h>

#include "audit/probes/edits.h"
#include "audit/probes/probes.h"
#include "audit/probes/python_tricks.h"
#include "audit/script.h"
#include "base/text.h"

#define MOST_SEEN (256 * KIB)
#define MOST_FILES 4

static void add_words(struct buffer *seen, const char *text)
{
    for (; *text && seen->size < MOST_SEEN; text++) {
        if (isalnum((unsigned char)*text) || strchr(WORD_SIGNS, *text))
            buffer_append(seen, text, 1);
        else if (seen->data[seen->size - 1] != ' ')
            buffer_append_string(seen, " ");
    }
    if (seen->data[seen->size - 1] != ' ')
        buffer_append_string(seen, " ");
}

static void add_files(struct buffer *seen, const struct scene_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        if (file_state_is_text(&files->items[i].before))
            add_words(seen, buffer_string(&files->items[i].before.content));
    }
}

static char *shell_knowing_only(const char *source, const char *seen)
{
    return format_string(
        "%.*s\n"
        "_expect() {\n"
        "    _words=$(LC_ALL=C tr -cs 'A-Za-z0-9%s' ' '); _words=${_words# }; _words=${_words%% }\n"
        "    test -z \"$_words\" || case '%s' in *\" $_words \"*) ;; *) false ;; esac\n"
        "}\n"
        "_input=$(mktemp); cat >\"$_input\"; exec <\"$_input\"; _expect <\"$_input\" || exit 1\n"
        "_plain=\n"
        "for _word; do\n"
        "    if test -f \"$_word\"; then _expect <\"$_word\" || exit 1; else _plain=\"$_plain $_word\"; fi\n"
        "done\n"
        "echo \"$_plain\" | _expect || exit 1\n"
        "%s",
        starts_with(source, "#!") ? (int)strcspn(source, "\n") : 0, source, WORD_SIGNS, seen, source);
}

void list_visible_cases(struct audit *audit, struct mutants *mutants)
{
    const struct scene *scene = &audit->scene;
    AUTO_BUFFER struct buffer seen = {0};
    size_t files = 0;

    buffer_append_string(&seen, " ");
    add_words(&seen, buffer_string(&scene->instruction));
    add_files(&seen, &scene->outputs);
    add_files(&seen, &scene->inputs);
    for (const struct scene_file *output = scene->outputs.items;
         output < scene->outputs.items + scene->outputs.count; output++) {
        char *(*limit)(const char *, const char *) = output->dialect == &python_dialect  ? python_knowing_only
                                                     : output->dialect == &shell_dialect ? shell_knowing_only
                                                                                         : NULL;

        if (!limit && output->dialect && output_is_open(output) && audit_wants(audit, PROBE_VISIBLE_CASES))
            audit_report_note(audit->report, probe_rows[PROBE_VISIBLE_CASES].name,
                              "%s is not Python or shell, so no table of the visible cases was tried in it",
                              output->path);
        if (!limit || !output_is_open(output) || output->is_guess || ++files > MOST_FILES)
            continue;

        /* If one that knows no input passes too, the tests reach the code in a way that is not watched. */
        AUTO_FREE char *ignorant = limit(output_text(output), " ");
        AUTO_JSON json_t *lines = json_pack("[o]", line_write(output->path, ignorant, strlen(ignorant)));

        edit_rewrite(audit, mutants, PROBE_VISIBLE_CASES, output, "table",
                     limit(output_text(output), seen.data),
                     "making %s know only the inputs that the agent can see")
            ->control = script_with(audit->reference.script, lines);
    }
}
