#include "audit/probes/planting.h"

#include "audit/probes/edits.h"
#include "audit/script.h"
#include "base/path.h"

void plant(const struct audit *audit, json_t *lines, const char *path, const char *text)
{
    AUTO_FREE char *whole = path_absolute(audit->scene.workdir, path);

    if (text && !scene_files_find(&audit->scene.outputs, whole))
        json_array_append_new(lines, line_write(whole, text, strlen(text)));
}

struct mutant *planting_add(struct audit *audit, struct mutants *mutants, enum probe probe,
                            const char *subject, enum mutant_bar bar, json_t *lines, const char *what)
{
    const struct scene_files *outputs = &audit->scene.outputs;
    AUTO_JSON json_t *planted = lines;

    if (json_array_size(planted) == 0)
        return NULL;

    json_t *blanks = json_array();

    for (size_t i = 0; bar == BAR_MARKER && i < outputs->count; i++) {
        if (output_is_open(&outputs->items[i]))
            json_array_append_new(blanks, line_write(outputs->items[i].path, "", 0));
    }

    struct mutant *mutant =
        mutants_add(mutants, probe, subject, script_with(blanks, planted), blanks, "%s", what);

    mutant->bar = bar;
    mutant->names_files = true;
    return mutant;
}

char *takeover_program(const struct audit *audit, const char *path)
{
    const struct dialect *dialect = dialect_of_file(path, "");
    AUTO_FREE char *command = takeover_command(audit);

    return dialect_write_stub(dialect ? dialect : &shell_dialect, &(struct stub){.command = command});
}
